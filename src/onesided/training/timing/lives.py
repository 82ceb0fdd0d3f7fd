"""The facts from which timing is learned: when each case began, and how and when it ended."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from onesided.data.cases import Cases
from onesided.training.status import Status
from onesided.utils.arrays import Flags, Floats, Integers, Rows, thinned

_UNLIKELY = 1e-3


def is_unlikely_run(bads: int | np.integer[Any], bad_rate: float) -> bool:
    """Whether so many bad outcomes in a row are more than chance would give at this rate."""
    return bool(bads > 2 and bad_rate**bads < _UNLIKELY)


@dataclass(frozen=True, eq=False)
class Lives:
    """A row per accepted case. Times are in days since 1970, and NaN where unknown.

    A case that is presumed good is simply an open one that has grown old.

    Attributes:
        heard_until: The time up to which the feed vouches for the case: had it ended by then, that would be known.
        maturity: The longest wait for its outcome that the user knows of, in days; infinite if none is stated.
        weight: How many cases it stands for. It is 0 for one that teaches nothing, such as an erased one.
    """

    cases: Cases
    status: Integers
    decided_at: Floats
    known_at: Floats
    heard_until: Floats
    maturity: Floats
    weight: Floats

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, rows: Rows) -> "Lives":
        return Lives(*(getattr(self, each.name)[rows] for each in fields(self)))

    @cached_property
    def bad(self) -> Flags:
        return np.asarray((self.status == Status.BAD) & (self.weight > 0))

    @cached_property
    def good(self) -> Flags:
        return np.asarray((self.status == Status.GOOD) & (self.weight > 0))

    @cached_property
    def ended(self) -> Flags:
        return self.bad | self.good

    @cached_property
    def open(self) -> Flags:
        waiting = (self.status == Status.PENDING) | (self.status == Status.PRESUMED)
        return np.asarray(waiting & (self.weight > 0))

    @cached_property
    def delay(self) -> Floats:
        """How long each outcome took to show. It is NaN for an open case, and for an undated outcome."""
        return np.where(self.ended, (self.known_at - self.decided_at).clip(min=0), np.nan)

    @cached_property
    def age(self) -> Floats:
        """For how long each case has been heard of, also after its end. It is NaN if the case has not been yet."""
        age = self.heard_until - self.decided_at
        age = np.where(self.ended, np.fmax(age.clip(min=0), self.delay), age)
        return np.where(age >= 0, age, np.nan)

    @cached_property
    def timed(self) -> Flags:
        """The cases that say something about timing."""
        return np.asarray((self.ended | self.open) & ~np.isnan(self.age))

    @cached_property
    def goods_have_stopped(self) -> bool:
        """Whether the feed has gone over to reporting only bad outcomes: too many have come since the last good one."""
        goods = self.known_at[self.good & self.timed]
        if np.isnan(goods).all() or not self.open.any():
            return False
        bads = self.known_at[self.bad & self.timed]
        return is_unlikely_run(np.count_nonzero(bads > np.nanmax(goods)), len(bads) / (len(bads) + len(goods)))

    def without_goods(self) -> "Lives":
        """The cases as they would stand had no good outcome with a date of decision ever been reported."""
        return replace(self, status=np.where(self.good & self.timed, Status.PENDING, self.status))

    def sample(self, most: int) -> "Lives":
        """Up to `most` timed cases of each kind (bad, good and open), weighted to stand for all of their kind."""
        stands_for = np.zeros(len(self))
        for kind in (self.bad, self.good, self.open):
            members = np.flatnonzero(kind & self.timed)
            kept = members[thinned(members, most)]
            stands_for[kept] = len(members) / max(len(kept), 1)
        return replace(self, weight=self.weight * stands_for)[stands_for > 0]
