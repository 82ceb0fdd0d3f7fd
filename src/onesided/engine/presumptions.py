"""Which silent cases are presumed good, and which of those have given up their reserve.

Both follow from the reports and from the options in force. So they are taken back when those are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onesided.engine.events import ReservesReleased, ReservesRestored
from onesided.options.groups import PolicyOptions
from onesided.options.times import in_days
from onesided.training.case_store import CaseStore
from onesided.training.censoring import SLACK
from onesided.training.coverage import Coverage
from onesided.training.status import Presumed, Status, StatusChange, Unpresumed, status_change
from onesided.utils.arrays import Integers

LATE_REPORTS = 180
"""The default of the option `late_reports`, in days."""


class Presumptions(NamedTuple):
    """The ages in days at which a silent case is presumed good (0 for never), and at which its reserve is freed."""

    good_after: float
    released_after: float

    @classmethod
    def of(cls, options: PolicyOptions) -> "Presumptions":
        good_after = in_days(options.good_after)
        return cls(good_after, good_after + (in_days(options.late_reports) or LATE_REPORTS))

    def falling_due(
        self, store: CaseStore, changes: Sequence[StatusChange], coverage: Coverage
    ) -> tuple[list[StatusChange], list[ReservesReleased]]:
        """Plan what follows, besides `changes`, for the cases whose silence the feed has vouched for."""
        if not self.good_after or np.isnan(coverage.until):
            return [], []
        rows = _other_than(store, store.pending_since(coverage.until - self.good_after + SLACK), changes)
        rows = rows[np.isnan(coverage.left_out_since(store, rows))]
        presumed = status_change(
            Presumed, store["key"][rows], Status.PRESUMED, store["decided_at"][rows] + self.good_after
        )

        holding = np.union1d(_other_than(store, store.silent, changes), rows[store["reserved"][rows]])
        freed = holding[coverage.until - store["decided_at"][holding] >= self.released_after - SLACK]
        return presumed, [ReservesReleased(store["key"][freed])] if len(freed) else []

    def no_longer_holding(
        self, store: CaseStore, changes: Sequence[StatusChange], until: float
    ) -> tuple[list[StatusChange], list[ReservesRestored]]:
        """Plan to take back what was presumed, and would not be now that the feed vouches only `until` this time."""
        rows = _other_than(store, np.flatnonzero(store["status"] == Status.PRESUMED), changes)
        age = until - store["decided_at"][rows] + SLACK
        holds = (age >= self.good_after) & bool(self.good_after)
        too_young = rows[~holds]
        reopened = status_change(Unpresumed, store["key"][too_young], Status.PENDING, np.full(len(too_young), np.nan))

        freed_early = rows[holds & (age < self.released_after) & store["explored"][rows] & ~store["reserved"][rows]]
        return reopened, [ReservesRestored(store["key"][freed_early])] if len(freed_early) else []


def _other_than(store: CaseStore, rows: Integers, changes: Sequence[StatusChange]) -> Integers:
    for change in changes if len(rows) else ():
        rows = np.setdiff1d(rows, store.find(change.ids))
    return rows
