"""What another choice of accepts would have earned, as far as a log of decisions can tell."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit, stdtrit

from onesided.metrics.loan_book import LoanBook
from onesided.utils.arrays import Flags, Floats, Integers

MIN_AUDITED = 10
"""With fewer outcomes than this from the audit, its cases are only bounded, as those with no chance are."""
_PRIOR_SD = np.array([2.0, 0.3])
"""How far the level, and the slope, of the model's logit may be off among the cases that it is recalibrated on."""


class Known(NamedTuple):
    """The sure accepts: what the ended ones earned, and what the open ones should by their age."""

    cases: int
    ended: int
    bad: int
    profit: float
    open: int
    open_profit: float


class Audited(NamedTuple):
    """The cases that were accepted by lot, or not: a doubly robust estimate of their profit, with a 95% interval.

    Attributes:
        tried: How many of them were accepted. `open` of those have not ended, and count by their age.
        inverse_weighting: The plain estimate, which uses no model and is noisier.
    """

    cases: int
    tried: int
    open: int
    estimate: float
    low: float
    high: float
    inverse_weighting: float


class Unseen(NamedTuple):
    """The cases on which the log is silent: their profit if all were bad, if all were good, and the model's guess."""

    cases: int
    low: float
    high: float
    guess: float


def evaluated(
    book: LoanBook, wanted: Flags, p_accept: Floats, draw: Integers | None = None
) -> tuple[Known, Audited, Unseen]:
    """Split the `wanted` cases by what the log knows of them. Those with the same `draw` were drawn together."""
    by_lot = (p_accept > 0) & (p_accept < 1)
    if np.count_nonzero(by_lot & wanted & book.accept & (book.ended | (book.shown > 0.5))) < MIN_AUDITED:
        by_lot = np.zeros(len(book), dtype=bool)
    sure = book.accept & ~by_lot
    unseen = wanted & ~book.accept & ~by_lot
    ended = wanted & sure & book.ended
    still_open = wanted & sure & book.open
    profit = _profit_by_age(book, _risk(book, sure))
    known = Known(
        int((wanted & sure).sum()),
        int(ended.sum()),
        int((ended & book.bad).sum()),
        float(profit[ended].sum()),
        int(still_open.sum()),
        float(profit[still_open].sum()),
    )
    bounds = (float(-book.loss[unseen].sum()), float(book.gain[unseen].sum()), float(book.expected[unseen].sum()))
    return known, _doubly_robust(book, wanted & by_lot, p_accept, draw), Unseen(int(unseen.sum()), *bounds)


def _risk(book: LoanBook, rows: Flags, weight: Any = 1.0) -> Floats:
    """Each case's chance of being bad, by the model once that is recalibrated on the outcomes and ages of `rows`."""
    rows = rows & (book.ended | book.open)
    score = -logit(book.p_good.clip(1e-6, 1 - 1e-6))
    if not rows.any():
        return np.asarray(expit(score))
    design = np.column_stack([np.ones(len(book)), score - score[rows].mean()])
    z = design[rows]
    bad = book.bad[rows]
    shown = book.shown[rows]
    weight = np.broadcast_to(weight, len(book))[rows]
    weight = weight / weight.mean()
    change = np.zeros(2)
    for _ in range(25):  # Fisher scoring on the likelihood that a case has turned bad by now, which is risk * shown.
        risk = expit(score[rows] + z @ change).clip(1e-9, 1 - 1e-9)
        scale = weight * (1 - risk) / (1 - risk * shown)
        information = z.T * (scale * risk * (1 - risk) * shown) @ z + np.diag(_PRIOR_SD**-2)
        change += np.linalg.solve(information, (scale * (bad - risk * shown)) @ z - change / _PRIOR_SD**2).clip(-1, 1)
    return np.asarray(expit(score + design @ change))


def _profit_by_age(book: LoanBook, risk: Floats) -> Floats:
    """What each accepted case earned or, if it is open, should earn, given that it has lasted so long."""
    odds_ratio = book.curves.odds_ratio(book.lives.age) if book.curves else 1.0
    left = risk * odds_ratio / (1 - risk + risk * odds_ratio + 1e-12)
    return np.where(book.open, book.gain - left * (book.gain + book.loss), np.nan_to_num(book.profit))


def _doubly_robust(book: LoanBook, covered: Flags, p_accept: Floats, draw: Integers | None) -> Audited:
    """The model's estimate for every case, plus its errors on the tried ones, each divided by its chance of a try."""
    tried = covered & book.accept
    if not tried.any():
        return Audited(0, 0, 0, 0.0, 0.0, 0.0, 0.0)
    chance = np.where(covered, p_accept, 1)
    stakes = book.gain + book.loss
    risk = _risk(book, tried, 1 / chance)
    profit = _profit_by_age(book, risk)
    expected = book.gain - risk * stakes
    errors = np.where(tried, (profit - expected) / chance, 0)
    estimate = expected[covered].sum() + errors.sum()
    count = int(tried.sum())

    # A small audit may by luck have met few bad cases, so the variance is at least what the model expects. Open
    # cases have shown only a part of their outcomes, and the rest is scaled up from that.
    together = errors * np.sqrt(1 - chance)
    seen = (together**2).sum() if draw is None else (np.bincount(draw, together) ** 2).sum()
    shown = max(float(np.average(book.shown[tried], weights=risk[tried] + 1e-9)), 0.05)
    noise = (stakes**2 * risk * (1 - risk * shown))[covered] @ (1 / chance[covered] / shown - 1)
    margin = stdtrit(count - 2, 0.975) * np.sqrt(max(seen / shown**2 * count / (count - 2), noise))
    figures = (estimate, estimate - margin, estimate + margin, (profit / chance)[tried].sum())
    return Audited(int(covered.sum()), count, int((tried & book.open).sum()), *map(float, figures))
