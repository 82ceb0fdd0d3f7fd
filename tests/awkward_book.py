"""A book whose names and categories would break an export that did not keep text as text, with rules of every kind."""

import copy
import datetime as dt

import numpy as np
import polars as pl
from numpy.testing import assert_allclose
from scipy.special import expit

PAY, JOB = 'net "pay" %s', "job's; --"
JOBS = ["cook", "O'Neil's", 'say "no"', "a\\b", "Ärztin", "x'); DROP TABLE t; --", None]
RULES = {
    "must_reject": {
        "it's thin": f"debt / `{PAY}` > 0.9",
        "job": f"""`{JOB}` in ("o'neil's", 'ärztin') and not owner""",
    },
    "must_refer": {"new": "since > '2023-12-01' or min(months, 5) == -8"},
    "must_accept": {"staff": "shop == 's7' and log(abs(debt) + 1) < exp(2) and months is not None"},
    "refer_band": (0.6, 0.63),
    "special": {"months": [-9, -8]},
}


def book(count, seed):
    rng = np.random.default_rng(seed)
    pay, debt = rng.lognormal(3, 0.5, count).round(1), rng.gamma(2, 3, count).round(2)
    months, job = (
        np.where(rng.random(count) < 0.2, rng.choice([-9, -8], count), rng.integers(60, size=count)),
        rng.integers(7, size=count),
    )
    shop, agent, owner = (
        rng.integers(150 + 20 * seed, size=count),
        rng.integers(60, size=count),
        rng.random(count) < 0.6,
    )
    score = (
        1 + np.log(pay / 20) * (1 + 2 * owner) - debt / 9 + (months == -9) + job / 5 + np.sin(shop) + np.cos(agent**2)
    )
    cases = pl.DataFrame(
        {
            PAY: pl.Series(np.where(rng.random(count) < 0.05, rng.choice([np.nan, 0], count), pay), nan_to_null=True),
            "debt": debt,
            "months": pl.Series(months).scatter(range(0, count, 23), None),
            JOB: [JOBS[each] if seed == 0 or i % 9 else "never seen" for i, each in enumerate(job)],
            "shop": [f"s{each}" for each in shop],
            "agent": agent,
            "owner": pl.Series(owner).scatter(range(0, count, 31), None),
            "since": [dt.date(2024, 1, 1) - dt.timedelta(int(day)) for day in rng.integers(900, size=count)],
        }
    )
    return cases, rng.random(count) < expit(score)


HISTORY, NEW = book(4000, 0), book(400, 1)[0]


def assert_decides_alike(found, policy, cases):
    """With no budget to spend, the policy does not explore either."""
    paused = copy.deepcopy(policy)
    paused.configure(budget=0)
    made = paused.decide(cases, shadow=True)
    assert_allclose(found["p_good"], made.p_good, atol=1e-6, rtol=0)
    assert found["accept"].cast(bool).to_list() == made.accept.tolist()
    assert found["referred"].cast(bool).to_list() == made.referred.tolist()
    assert found["settled_by"].to_list() == [each.replace("budget", "incumbent") for each in made.settled_by]
    return paused.explain(cases, made)
