"""How the profits that were really made compare with the stated stakes.

A loan that ends early earns less, or loses more, than one that lasts. So only vintages that have run their course are
used, and an open case is compared with those of their cases that lasted at least as long as it has.
"""

from typing import NamedTuple

import numpy as np

from onesided.training.status import Status
from onesided.utils.arrays import Flags, Floats, Integers

_MAX_OPEN_SHARE = 0.02
_PRIOR_CASES = 10
"""The stated stakes count for as much as this many ended cases."""


class Ratio(NamedTuple):
    """For one ending: realised over stated, among the cases that ended at each of the rising `ages` or later.

    `ratios` has one more entry, for a case that is older than any of them.
    """

    ages: Floats
    ratios: Floats

    @classmethod
    def of(cls, age: Floats, stated: Floats, realised: Floats) -> "Ratio":
        if not stated.any():
            return cls(np.empty(0), np.ones(1))
        order = age.argsort()
        prior = _PRIOR_CASES * stated.mean()
        overall = (realised.sum() + prior) / (stated.sum() + prior)
        stated_later, realised_later = (np.r_[each[order][::-1].cumsum()[::-1], 0] for each in (stated, realised))
        return cls(age[order], (realised_later + prior * overall) / (stated_later + prior))

    def at(self, age: Floats) -> Floats:
        return self.ratios[self.ages.searchsorted(age)]


class Realised(NamedTuple):
    """The factors by which an open case's stated gain and loss are corrected."""

    gain: Ratio
    loss: Ratio

    @classmethod
    def of(
        cls, status: Integers, at: Floats, known_at: Floats, gain: Floats, loss: Floats, profit: Floats
    ) -> "Realised":
        """Learn them from past cases. `profit` is NaN where none was reported."""
        usable = _in_ended_vintages(status, at) & ~np.isnan(profit) & ~np.isnan(known_at)
        age = known_at - at
        good = usable & (status == Status.GOOD)
        bad = usable & (status == Status.BAD)
        return cls(Ratio.of(age[good], gain[good], profit[good]), Ratio.of(age[bad], loss[bad], -profit[bad]))


def _in_ended_vintages(status: Integers, at: Floats) -> Flags:
    """Mark the oldest cases, up to the last date by which nearly all that were decided have ended."""
    dated = ~np.isnan(at) & (status != Status.WITHDRAWN)
    dates, vintage = np.unique(at[dated], return_inverse=True)
    still_open = np.bincount(vintage, status[dated] == Status.PENDING).cumsum()
    ended_by = dates[still_open <= _MAX_OPEN_SHARE * np.bincount(vintage).cumsum()]
    return np.asarray(at <= ended_by.max(initial=-np.inf))
