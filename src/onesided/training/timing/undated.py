"""Interval-censored outcomes: those without a date, and those dated by the batch load that reported them."""

import numpy as np

from onesided.training.timing.bins import AgeBins
from onesided.training.timing.lives import Lives
from onesided.utils.arrays import Floats, Integers

_MIN_LOAD = 5
"""A date that this many outcomes share may be that of a load, and says only that they came since the date before."""
_ROUNDS = 100
_HASTE = 1.8
"""Over-relaxation: each EM update's factor is raised to this power, since plain EM is slow on wide intervals."""
_GOLDEN = (5**0.5 - 1) / 2


def earliest_delays(lives: Lives, all_dates: Floats) -> Floats:
    """A lower bound on the days from each decision to its outcome. `all_dates` are the whole book's outcome dates."""
    dates, counts = np.unique(all_dates[~np.isnan(all_dates)], return_counts=True)
    previous_dates = np.r_[-np.inf, dates][:-1]
    earliest_by_date = np.where(counts >= _MIN_LOAD, previous_dates, dates)
    # NaN sorts last, so an undated outcome gets the appended -inf.
    earliest_at = np.r_[earliest_by_date, -np.inf][dates.searchsorted(lives.known_at)]
    return np.asarray((earliest_at - lives.decided_at).clip(min=0))


def ending_bins(lives: Lives, earliest: Floats, bins: AgeBins) -> Integers:
    """Return the bin in which each case ended, imputing one wherever only an interval is known.

    The distribution of endings is Turnbull's self-consistent estimate for interval-censored competing risks. Each
    censored outcome gets a quantile of that distribution within its own interval. The quantiles follow the golden-ratio
    sequence, so they are evenly spread and need no random draws.
    """
    undated = np.isnan(lives.delay)
    low = bins.place(earliest, lives.maturity)
    high = bins.place(np.where(undated, lives.age, lives.delay), lives.maturity)
    ended_in = (np.ceil(high) - 1).clip(min=0).astype(np.intp)
    spans_bins = np.floor(low) < ended_in
    day_unknown = undated | (lives.delay - earliest > 1)
    censored = lives.ended & spans_bins & day_unknown
    if not censored.any():
        return ended_in

    # A censored case ended between its bounds, an open one will end after its age, and any other ended in its bin.
    low = np.select([censored, lives.open], [low, high], ended_in)
    high = np.select([censored, lives.open], [high, np.inf], ended_in + 1)
    within = (bins.exposure(high, lives.maturity) - bins.exposure(low, lives.maturity)).astype(np.float32)
    # EM starts from endings that come evenly up to the maturity, and many at it, but few later.
    start = np.r_[np.diff(bins.ages) / bins.ages[-1], 1, np.full(len(bins.shares) - 2, 1e-3)]
    mass_by_ending = _turnbull(lives, within, start)

    ending = lives.good[censored].astype(np.intp)
    mass = within[censored] * mass_by_ending[ending]
    quantile = np.arange(1, len(mass) + 1) * _GOLDEN % 1
    mass_to_pass = quantile * mass.sum(axis=1)
    imputed = (mass.cumsum(axis=1) < mass_to_pass[:, None]).sum(axis=1)
    ended_in[censored] = imputed.clip(max=ended_in[censored])
    return ended_in


def _turnbull(lives: Lives, within: Floats, start: Floats) -> Floats:
    """Estimate by EM the share of all cases that ends in each bin: a row for the bad ending, and one for the good.

    `within` is the fraction of each bin (columns) that lies in each case's interval (rows).
    """
    # The ways in which each case can have ended, or can still end: bad in some bin, good in some bin, or never.
    ways = np.column_stack([within * ~lives.good[:, None], within * ~lives.bad[:, None], lives.open])
    mass = np.r_[start, start, 1].astype(np.float32)
    weight = (lives.weight / lives.weight.sum()).astype(np.float32)
    for _ in range(_ROUNDS):
        likelihood = ways @ mass
        em_factor = (weight / likelihood) @ ways
        mass = mass * em_factor**_HASTE + np.float32(1e-12)
    return np.asarray(mass[:-1].reshape(2, -1))
