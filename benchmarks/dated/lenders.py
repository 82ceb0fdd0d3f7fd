"""Lenders who take over a book: one of our policies, or a team with LightGBM. Each returns whom it accepted."""

from datetime import timedelta
from itertools import pairwise

import lightgbm
import numpy as np

CALLS, CALLS_PER_RETRAINING = 100, 4
SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.05,
    "num_leaves": 8,
    "min_data_in_leaf": 40,
    "lambda_l2": 10,
    "feature_fraction": 0.6,
    "cat_smooth": 30,
    "max_bin": 63,
    "num_threads": 1,
    "verbose": -1,
}


def calls(book):
    return np.array_split(np.arange(book.past, len(book.good)), CALLS)


def with_policy(make, book, funded, seed):
    def dates(days):
        return days.astype("datetime64[D]")

    stakes = {name: f"{getattr(book, name)} * amount" for name in ("gain", "loss")}
    policy = make(**stakes, maturity=timedelta(book.maturity), seed=seed)
    accepted = np.r_[funded, np.zeros(len(book.good) - book.past, dtype=bool)]
    told = accepted & (book.known < book.decided[book.past])
    still_open = np.flatnonzero(accepted & ~told)
    policy.fit(
        book.cases.filter(told),
        book.good[told],
        at=dates(book.decided[told]),
        known_at=dates(book.known[told]),
        pending=book.cases[still_open],
        pending_ids=still_open,
        pending_at=dates(book.decided[still_open]),
        rejected=book.cases[np.flatnonzero(~funded)],
    )
    for rows in calls(book):
        (news,) = (accepted & ~told & (book.known < book.decided[rows[0]])).nonzero()
        if len(news):
            policy.observe(news, book.good[news], at=dates(book.known[news]))
        told[news] = True
        accepted[rows] = policy.decide(book.cases[rows], ids=rows, at=dates(book.decided[rows])).accept
    return accepted


def with_lightgbm(book, funded, seed, *, test_share=0.0, half_life=np.inf):
    """Retrains 25 times. With `test_share` it also accepts at random, and with `half_life` it forgets old cases."""
    rng, (cells, texts) = np.random.default_rng(seed), book.numbers()
    accepted = np.r_[funded, np.zeros(len(book.good) - book.past, dtype=bool)]
    for call, rows in enumerate(calls(book)):
        if call % CALLS_PER_RETRAINING == 0:
            (held,) = accepted.nonzero()
            bad, weight = labels(book, held, today=book.decided[rows[0]])
            weight *= 0.5 ** ((rows[0] - held) / rows[0] / half_life)
            model = trained(cells[held], bad, weight, texts, rng)
        pays = 1 - model.predict(cells[rows], num_threads=1) >= book.break_even
        accepted[rows] = pays | (rng.random(len(rows)) < test_share)
    return accepted


def labels(book, held, today):
    """Which cases are known to be bad, and weights by which any other counts as good as far as it has matured.

    How much has matured by each age comes from development factors, as on an actuary's loss triangle.
    """
    age, bad = today - book.decided[held], ~book.good[held] & (book.known[held] < today)
    delay, steps = (book.known - book.decided)[held], np.linspace(0, book.maturity, 21)
    factors = []
    for younger, older in pairwise(steps):
        delays = delay[bad & (age > older)]
        enough = (delays <= older).sum() >= 15
        factors.append((delays <= younger).sum() / (delays <= older).sum() if enough else younger / older)
    matured = np.interp(age - 1, steps, np.r_[np.cumprod(factors[::-1])[::-1], 1])
    bad_rate = min(bad.sum() / matured.sum(), 0.99)
    return bad, np.where(bad, 1, matured * (1 - bad_rate) / (1 - bad_rate * matured))


def trained(cells, bad, weight, texts, rng):
    """Choose the number of trees on a random fifth of the cases, and then train on all."""

    def data(rows):
        return lightgbm.Dataset(cells[rows], bad[rows], weight=weight[rows], categorical_feature=texts)

    held_out, stop = rng.random(len(bad)) < 0.2, lightgbm.early_stopping(20, verbose=False)
    trial = lightgbm.train(SETTINGS, data(~held_out), 400, [data(held_out)], callbacks=[stop])
    return lightgbm.train(SETTINGS, data(slice(None)), trial.best_iteration)
