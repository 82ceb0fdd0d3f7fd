"""The totals of the accepted cases that have left a store. A desk's ledger still has each of them."""

from dataclasses import dataclass, field

import numpy as np

from onesided.training.status import Status
from onesided.utils.arrays import Flags, Floats, Integers

_MINUTES_A_DAY = 1440
_ROUNDING = 1e-3


def is_silent(status: Integers) -> Flags:
    """Mark the cases on which no report stands: they are pending, or presumed good."""
    return np.asarray((status == Status.PENDING) | (status == Status.PRESUMED))


@dataclass(frozen=True, eq=False)
class Absent:
    """How many cases have left. The silent ones are counted by their minute, since they are presumed good as they age.

    Attributes:
        reported: How many have each `Status` that a report gives. It is 0 for the others.
        minutes: The minutes since 1970, rounded up, in which silent ones were decided. They rise.
        silent: How many were decided in each of those minutes.
    """

    reported: Integers = field(default_factory=lambda: np.zeros(len(Status.ALL), np.int64))
    minutes: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    silent: Integers = field(default_factory=lambda: np.empty(0, np.int64))

    def __bool__(self) -> bool:
        """Whether any case has ever left."""
        return bool(len(self.minutes) or self.reported.any())

    def counts(self, presumed_until: float) -> Integers:
        """How many have each `Status`, if the silent ones that were decided by this time are presumed good."""
        counts = self.reported.copy()
        counts[Status.PRESUMED] = self.silent_between(-np.inf, presumed_until)
        counts[Status.PENDING] = self.silent_between(presumed_until, np.inf)
        return counts

    def silent_between(self, after: float, until: float) -> int:
        """How many of the silent ones were decided between these times."""
        start, stop = self.minutes.searchsorted([after * _MINUTES_A_DAY, until * _MINUTES_A_DAY], side="right")
        return int(self.silent[start:stop].sum())

    def plus(self, status: Integers, decided_at: Floats, *, sign: int = 1) -> "Absent":
        """Count these cases in or, with a `sign` of -1, out."""
        theirs = _minutes(decided_at[is_silent(status)])
        minutes = np.union1d(self.minutes, theirs) if sign > 0 else self.minutes
        silent = np.zeros(len(minutes), np.int64)
        silent[minutes.searchsorted(self.minutes)] = self.silent
        np.add.at(silent, minutes.searchsorted(theirs), sign)
        reported = self.reported.copy()
        np.add.at(reported, status[~is_silent(status)], sign)
        return Absent(reported, minutes, silent)


def _minutes(times: Floats) -> Integers:
    return np.asarray(np.ceil(times * _MINUTES_A_DAY - _ROUNDING), dtype=np.int64)
