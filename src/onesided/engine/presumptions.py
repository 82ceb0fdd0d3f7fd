"""The option `good_after`: an accepted case with no reported outcome by that age is presumed good.

An explored case keeps its reserve in the budget for `late_reports` longer, in case a bad outcome still comes. Both
steps follow from the reports and from the options in force, so they are undone if a report or an option is.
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
        """Return the events that presume cases good, and those that free reserves, as of `coverage.until`.

        Cases that `changes` reports on are left out, and so are those that the feed no longer lists.
        """
        if not self.good_after or np.isnan(coverage.until):
            return [], []
        old_enough = store.pending_since(coverage.until - self.good_after + SLACK)
        rows = _other_than(store, old_enough, changes)
        rows = rows[np.isnan(coverage.left_out_since(store, rows))]
        presumed_at = store["decided_at"][rows] + self.good_after
        presumed = status_change(Presumed, store["key"][rows], Status.PRESUMED, presumed_at)

        reserving = np.union1d(_other_than(store, store.silent, changes), rows[store["reserved"][rows]])
        age = coverage.until - store["decided_at"][reserving]
        freed = reserving[age >= self.released_after - SLACK]
        released = [ReservesReleased(store["key"][freed])] if len(freed) else []
        return presumed, released

    def no_longer_holding(
        self, store: CaseStore, changes: Sequence[StatusChange], until: float
    ) -> tuple[list[StatusChange], list[ReservesRestored]]:
        """Return the events that undo presumptions and releases for which a case is too young as of `until`."""
        rows = _other_than(store, np.flatnonzero(store["status"] == Status.PRESUMED), changes)
        age = until - store["decided_at"][rows] + SLACK
        holds = (age >= self.good_after) & bool(self.good_after)
        too_young = rows[~holds]
        reopened = status_change(Unpresumed, store["key"][too_young], Status.PENDING, np.full(len(too_young), np.nan))

        was_freed = store["explored"][rows] & ~store["reserved"][rows]
        freed_early = rows[holds & was_freed & (age < self.released_after)]
        restored = [ReservesRestored(store["key"][freed_early])] if len(freed_early) else []
        return reopened, restored


def _other_than(store: CaseStore, rows: Integers, changes: Sequence[StatusChange]) -> Integers:
    if not len(rows):
        return rows
    for change in changes:
        rows = np.setdiff1d(rows, store.find(change.ids))
    return rows
