"""The survival data of accepted cases: when each began, and how and when it ended or was censored."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from onesided.data.cases import Cases
from onesided.training.status import Status
from onesided.utils.arrays import Flags, Floats, Integers, Rows, thinned

_UNLIKELY = 1e-3


def is_unlikely_run(bads: int | np.integer[Any], bad_rate: float) -> bool:
    """Whether `bads` bad outcomes in a row, at least three, have a probability below 0.1% at this bad rate."""
    return bool(bads > 2 and bad_rate**bads < _UNLIKELY)


@dataclass(frozen=True, eq=False)
class Lives:
    """A row per accepted case. Times are in days since 1970, and NaN where unknown.

    A case that is presumed good is simply an open one that has grown old.

    Attributes:
        heard_until: The censoring time: had the case ended by then, the feed of outcomes would have reported it.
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
        return Lives(*(getattr(self, field.name)[rows] for field in fields(self)))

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
        """The days from decision to outcome. It is NaN for an open case, and for an undated outcome."""
        return np.where(self.ended, (self.known_at - self.decided_at).clip(min=0), np.nan)

    @cached_property
    def age(self) -> Floats:
        """The follow-up time in days, from the decision to `heard_until`; NaN if no report covers the case yet.

        It keeps growing after the case has ended, and is never less than its `delay`.
        """
        age = self.heard_until - self.decided_at
        age = np.where(self.ended, np.fmax(age.clip(min=0), self.delay), age)
        return np.where(age >= 0, age, np.nan)

    @cached_property
    def timed(self) -> Flags:
        """The ended and open cases of known age, which are those that the survival model can learn from."""
        return np.asarray((self.ended | self.open) & ~np.isnan(self.age))

    @cached_property
    def goods_have_stopped(self) -> bool:
        """Whether the feed has gone over to reporting only bad outcomes: too many have come since the last good one."""
        good_dates = self.known_at[self.good & self.timed]
        if np.isnan(good_dates).all() or not self.open.any():
            return False
        bad_dates = self.known_at[self.bad & self.timed]
        bads_since_last_good = np.count_nonzero(bad_dates > np.nanmax(good_dates))
        bad_rate = len(bad_dates) / (len(bad_dates) + len(good_dates))
        return is_unlikely_run(bads_since_last_good, bad_rate)

    def without_goods(self) -> "Lives":
        """Turn the good cases of known age back into open ones, as if the feed had only ever reported bad outcomes."""
        return replace(self, status=np.where(self.good & self.timed, Status.PENDING, self.status))

    def sample(self, most: int) -> "Lives":
        """A stratified sample of the `timed` cases: up to `most` each of bad, good and open, with sampling weights."""
        stands_for = np.zeros(len(self))
        for kind in (self.bad, self.good, self.open):
            members = np.flatnonzero(kind & self.timed)
            kept = members[thinned(members, most)]
            stands_for[kept] = len(members) / max(len(kept), 1)
        return replace(self, weight=self.weight * stands_for)[stands_for > 0]
