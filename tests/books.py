"""Simulated books whose risk is known, and the ways in which a team may feed one to a policy."""

import numpy as np
import polars as pl
from scipy.special import expit

from onesided import Greedy

START = np.datetime64("2020-01-01")
TERM = 360
COLUMNS = ["x", "term"]


def _early(rng, count):
    return TERM * rng.beta(1, 6, count), np.full(count, TERM)


def _late(rng, count):
    return TERM * rng.beta(6, 1.5, count), np.full(count, TERM)


def _same_day(rng, count):
    wait = TERM * rng.beta(1.5, 4, count)
    return wait, wait


def _good_first(rng, count):
    return TERM * rng.beta(3, 3, count), rng.uniform(1, 30, count)


def _prepaid(rng, count):
    return TERM * rng.beta(2, 3, count), np.minimum(rng.exponential(600, count), TERM)


WAITS = {"early": _early, "late": _late, "same day": _same_day, "good first": _good_first, "prepaid": _prepaid}
"""For each kind of book, how long the bad outcomes take, and how long the good ones."""


def simulated(kind, days, *, growing=False, count=8000, seed=0):
    """A book that is a fifth bad, made over `days`. In "mixed terms" the hazard is flat, and a term cuts it off."""
    rng = np.random.default_rng(seed)
    made = np.sort(days * rng.random(count) ** (0.5 if growing else 1)).astype(int)
    x, term = rng.normal(size=count), np.full(count, TERM)
    risk = expit(-1.55 + 0.7 * x)
    if kind == "mixed terms":
        term = rng.choice([TERM // 2, TERM], count)
        risk, bad_wait, good_wait = risk * term / TERM, term * rng.random(count), term
    else:
        bad_wait, good_wait = WAITS[kind](rng, count)
    good = rng.random(count) > risk
    ended = made + np.ceil(np.where(good, good_wait, bad_wait)).astype(int)
    return pl.DataFrame(
        {"id": np.arange(count), "x": x, "term": term, "risk": risk, "good": good, "made": made, "ended": ended}
    )


def dates(days):
    return START + np.asarray(days)


def fitted(book, today, *, only_bad=False, undated=0.0, policy=Greedy, **options):
    """A policy that is given the book as it stood that day. A share `undated` of the outcomes lack their date."""
    book = book.filter(pl.col("made") <= today)
    told = (pl.col("ended") <= today) & ~(pl.col("good") & only_bad)
    done, waiting = book.filter(told), book.filter(~told)
    lacking = np.random.default_rng(0).random(len(done)) < undated
    return policy(**{"loss": 3} | options).fit(
        done[COLUMNS],
        done["good"],
        ids=done["id"],
        at=dates(done["made"]),
        known_at=np.where(lacking, np.datetime64("NaT", "D"), dates(done["ended"])),
        pending=waiting[COLUMNS],
        pending_ids=waiting["id"],
        pending_at=dates(waiting["made"]),
    )


def feed(policy, book, first, last, every, *, only_bad=False, own_dates=True, stalled_from=np.inf):
    """Accept the cases of the days after `first`, and report their outcomes every so many days."""
    for since in range(first, last, every):
        today = min(since + every, last)
        new = book.filter(pl.col("made").is_between(since, today, "right"))
        policy.record(new[COLUMNS], np.ones(len(new)), ids=new["id"], at=dates(new["made"]))
        if today < stalled_from:
            due = book.filter(pl.col("ended").is_between(since, today, "right"), ~(pl.col("good") & only_bad))
            at = dates(due["ended"]) if own_dates else None
            policy.observe(due["id"], due["good"], at=at, as_of=dates(today))
    return policy


def estimate_over_truth(policy, book):
    return policy.predict_proba(book[COLUMNS])[:, 0].mean() / book["risk"].mean()
