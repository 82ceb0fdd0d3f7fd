"""The latest reports of outcomes, beside what the earlier ones would suggest."""

from typing import NamedTuple

import numpy as np

from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import Status
from onesided.utils.arrays import Flags, Floats, Integers, thinned

_AGE_BINS = 24
_MAX_ROWS = 20_000
_WINDOW, _MIN_DAYS = 1 / 6, 7
"""The latest reports are those of this share of the maturity, but at least of this many days."""
_LATEST_SHARE, _MIN_LATEST = 0.05, 200
"""Where ages play no part, they are this share of all outcomes, but at least this many."""


class LatestReports(NamedTuple):
    """A sample of the accepted cases, with what each adds to the bad outcomes and to their expected number.

    Attributes:
        rows: The cases' rows in the store.
        stands_for: For how many rows of the store each stands.
        bad, expected: In the latest reports.
        bad_before, expected_before: In the reports before those, from which the rates come.
        to_come: The bad outcomes that were due since the latest report; NaN if nothing tells.
    """

    rows: Integers
    stands_for: Floats
    bad: Floats
    expected: Floats
    bad_before: Floats
    expected_before: Floats
    to_come: float = np.nan

    @classmethod
    def by_age(cls, snapshot: TrainingSnapshot, maturity: float, now: float) -> "LatestReports":
        """Expect the cases of each age to turn bad at the rate at which they did before. Times are in days."""
        store = snapshot.store
        is_bad = snapshot.status == Status.BAD
        dated = ~np.isnan(store["decided_at"]) & ~(is_bad & np.isnan(snapshot.known_at))
        rows, stands_for = _sample(snapshot, dated & np.isnan(store["heard_until"]))
        at = store["decided_at"][rows]
        known_at = snapshot.known_at[rows]
        bad = is_bad[rows]
        weight = store["weight"][rows] * stands_for

        # The window starts at a report, since a monthly file holds all that has happened since the one before.
        until = float(at.min(initial=now) if np.isnan(snapshot.coverage.until) else snapshot.coverage.until)
        start = until - max(_WINDOW * maturity, _MIN_DAYS)
        start = known_at[known_at <= start].max(initial=start - maturity)
        long_ago = start - 2 * max(maturity, 30)
        edges = np.linspace(0, maturity * (1 + 1e-6), _AGE_BINS + 1)

        def days_at_each_age(since: float, until: float) -> Floats:
            younger, older = ((time - at[:, None]).clip(edges[:-1], edges[1:]) for time in (since, until))
            return np.asarray(weight[:, None] * (older - younger))

        earlier = days_at_each_age(long_ago, start)
        latest = days_at_each_age(start, until)
        # An age that few cases had reached before says nothing of what to expect.
        familiar = earlier.sum(axis=0) > latest.sum(axis=0) / 2
        age_bin = (edges.searchsorted(np.nan_to_num(known_at - at)) - 1).clip(min=0)
        counted = weight * bad * np.r_[familiar, False][age_bin]
        before = counted * (known_at > long_ago) * (known_at <= start)
        rate = np.bincount(age_bin, before, _AGE_BINS + 1)[:-1] / earlier.sum(axis=0).clip(min=1e-9)
        to_come = float(days_at_each_age(until, now).sum(axis=0) @ rate) if before.any() else np.nan
        return cls(rows, stands_for, counted * (known_at > start), latest @ rate, before, earlier @ rate, to_come)

    @classmethod
    def by_order(cls, snapshot: TrainingSnapshot) -> "LatestReports":
        """Expect the outcomes of the latest calls to be bad as often as the earlier ones were."""
        store = snapshot.store
        ended = snapshot.status <= Status.GOOD
        calls = np.sort(store["reported"][ended])
        first = max(calls[-max(int(_LATEST_SHARE * len(calls)), _MIN_LATEST) :].min(initial=snapshot.reports + 1), 1)
        rows, stands_for = _sample(snapshot, ended)
        weight = store["weight"][rows] * stands_for
        is_latest = store["reported"][rows] >= first
        bad = weight * (snapshot.status[rows] == Status.BAD)
        expected = weight * bad[~is_latest].sum() / max(weight[~is_latest].sum(), 1e-9)
        return cls(rows, stands_for, bad * is_latest, expected * is_latest, bad * ~is_latest, expected * ~is_latest)


def _sample(snapshot: TrainingSnapshot, usable: Flags) -> tuple[Integers, Floats]:
    """Sample the bad cases and the others apart. Returns the rows, and for how many each stands."""
    usable = usable & (snapshot.status != Status.WITHDRAWN) & ~snapshot.store["erased"]
    stands_for = np.zeros(len(usable))
    for kind in (snapshot.status == Status.BAD, snapshot.status != Status.BAD):
        (members,) = (usable & kind).nonzero()
        some = thinned(members, _MAX_ROWS)
        stands_for[members[some]] = some.step
    return np.flatnonzero(stands_for), stands_for[stands_for > 0]
