"""Outcomes whose day is not known: those without a date, and those that bear the date of the load that held them."""

import numpy as np

from onesided.training.timing.bins import AgeBins
from onesided.training.timing.lives import Lives
from onesided.utils.arrays import Floats, Integers

_MIN_LOAD = 5
"""A date that this many outcomes share may be that of a load, and says only that they came since the date before."""
_ROUNDS = 100
_HASTE = 1.8
"""Each round goes this many times as far as the plain algorithm would, since that is slow on wide intervals."""
_GOLDEN = (5**0.5 - 1) / 2


def earliest_delays(lives: Lives, all_dates: Floats) -> Floats:
    """The least time that each outcome can have taken. `all_dates` are those of the whole book's outcomes."""
    dates, counts = np.unique(all_dates[~np.isnan(all_dates)], return_counts=True)
    since = np.where(counts >= _MIN_LOAD, np.r_[-np.inf, dates][:-1], dates)
    since = np.r_[since, -np.inf][dates.searchsorted(lives.known_at)]  # NaN sorts last.
    return np.asarray((since - lives.decided_at).clip(min=0))


def ending_bins(lives: Lives, earliest: Floats, bins: AgeBins) -> Integers:
    """Return the bin in which each case ended, with a likely one wherever only an interval is known.

    The spread of endings is Turnbull's self-consistent estimate for interval-censored competing risks. The outcomes of
    unknown day are dealt out evenly over its quantiles, each within its own interval.
    """
    undated = np.isnan(lives.delay)
    low = bins.place(earliest, lives.maturity)
    high = bins.place(np.where(undated, lives.age, lives.delay), lives.maturity)
    ended_in = (np.ceil(high) - 1).clip(min=0).astype(np.intp)
    vague = lives.ended & (np.floor(low) < ended_in) & (undated | (lives.delay - earliest > 1))
    if not vague.any():
        return ended_in

    low = np.select([vague, lives.open], [low, high], ended_in)
    high = np.select([vague, lives.open], [high, np.inf], ended_in + 1)
    within = (bins.exposure(high, lives.maturity) - bins.exposure(low, lives.maturity)).astype(np.float32)
    # The search starts from endings that come evenly up to the maturity, and many at it, but few later.
    start = np.r_[np.diff(bins.ages) / bins.ages[-1], 1, np.full(len(bins.shares) - 2, 1e-3)]
    chances = within[vague] * _spread(lives, within, start)[1 * lives.good[vague]]
    quantile = (np.arange(1, len(chances) + 1) * _GOLDEN % 1) * chances.sum(axis=1)
    ended_in[vague] = (chances.cumsum(axis=1) < quantile[:, None]).sum(axis=1).clip(max=ended_in[vague])
    return ended_in


def _spread(lives: Lives, within: Floats, start: Floats) -> Floats:
    """The share of all cases that ends in each bin: a row for the bad ending, and one for the good."""
    # The ways in which each case can have ended, or can still end: bad in some bin, good in some bin, or never.
    ways = np.column_stack([within * ~lives.good[:, None], within * ~lives.bad[:, None], lives.open])
    mass = np.r_[start, start, 1].astype(np.float32)
    weight = (lives.weight / lives.weight.sum()).astype(np.float32)
    for _ in range(_ROUNDS):
        mass = mass * (weight / (ways @ mass) @ ways) ** _HASTE + np.float32(1e-12)
    return np.asarray(mass[:-1].reshape(2, -1))
