"""What another choice of accepts would have earned, as far as a log of decisions can tell."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from onesided.metrics.book import Book
from onesided.metrics.forecast import calibrated
from onesided.utils.arrays import Flags

MIN_AUDITED = 10
"""With fewer outcomes than this from the lots, its cases are only bounded, as those with no chance are."""


class Known(NamedTuple):
    """The sure accepts: what the ended ones earned, and what the open ones should, with a 95% interval."""

    cases: int
    ended: int
    bad: int
    profit: float
    open: int
    open_profit: float
    open_low: float
    open_high: float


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
    """What the log is silent on: its profit if all were bad, if all were good, and the model's guess.

    That is the `cases` with no chance of an accept, and what the `reduced` ones asked for beyond their offer.
    """

    cases: int
    low: float
    high: float
    guess: float
    reduced: int


def evaluated(book: Book, wanted: Flags) -> tuple[Known, Audited, Unseen]:
    """Split the `wanted` cases by what the book knows of them."""
    by_lot = (book.p_accept > 0) & (book.p_accept < 1)
    if np.count_nonzero(by_lot & wanted & book.accept & (book.ended | (book.shown > 0.5))) < MIN_AUDITED:
        by_lot = np.zeros(len(book), dtype=bool)
    unseen = wanted & ~book.accept & ~by_lot
    book = book.lending(np.where(by_lot & ~book.accept, book.trial_share, book.share))
    in_full = book.lending(np.maximum(book.share, 1))
    reduced = wanted & (book.share < 1)

    def beyond_the_log(name: str) -> float:
        whole = getattr(in_full, name)
        return float(whole[unseen].sum() + (whole - getattr(book, name))[reduced].sum())

    bounds = Unseen(
        cases=int(unseen.sum()),
        low=-beyond_the_log("loss"),
        high=beyond_the_log("gain"),
        guess=beyond_the_log("expected"),
        reduced=int(reduced.sum()),
    )
    return known_of(book, wanted & book.accept & ~by_lot), _doubly_robust(book, wanted & by_lot), bounds


def known_of(book: Book, accepts: Flags) -> Known:
    ended = accepts & book.ended
    still_open = accepts & book.open
    return Known(
        int(accepts.sum()),
        int(ended.sum()),
        int((ended & book.bad).sum()),
        float(book.profit[ended].sum()),
        int(still_open.sum()),
        *book.forecast.total_profit(1.0 * still_open),
    )


def _doubly_robust(book: Book, covered: Flags) -> Audited:
    """The model's estimate for every case, plus its errors on the tried ones, each divided by its chance of a try."""
    tried = covered & book.accept
    if not tried.any():
        return Audited(0, 0, 0, 0.0, 0.0, 0.0, 0.0)
    chance = np.where(covered, book.p_accept, 1)
    draw = book.draw
    stakes = book.gain + book.loss
    fit = calibrated(book.score, book.bad, book.shown, book.odds_ratio, (tried & book.followed) / chance)
    risk = fit.risk
    ends_bad = np.where(book.open, fit.if_open, book.bad)
    profit = replace(book.forecast, chance=ends_bad).profit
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
    low = max(estimate - margin, min(-book.loss[covered].sum(), estimate))
    high = min(estimate + margin, max(book.gain[covered].sum(), estimate))
    figures = (estimate, low, high, (profit / chance)[tried].sum())
    return Audited(int(covered.sum()), count, int((tried & book.open).sum()), *map(float, figures))
