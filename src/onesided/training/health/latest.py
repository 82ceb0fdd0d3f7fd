"""Observed against expected bad outcomes in the latest reports, at the rates of the earlier reports."""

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
        stands_for: The sampling weights: how many rows of the store each case represents.
        bad, expected: Each case's weighted count of bad outcomes in the latest reports, observed and expected.
        bad_before, expected_before: The same in the earlier reports, from which the rates are estimated.
        to_come: The number of bad outcomes expected between the latest report and now; NaN if there is no rate.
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
        """Indirect standardisation by age: expect each age's earlier rate of bad outcomes per case-day to go on.

        Times are in days.
        """
        store = snapshot.store
        is_bad = snapshot.status == Status.BAD
        dated = ~np.isnan(store["decided_at"]) & ~(is_bad & np.isnan(snapshot.known_at))
        rows, stands_for = _sample(snapshot, dated & np.isnan(store["heard_until"]))
        decided_at = store["decided_at"][rows]
        known_at, until = snapshot.report_dates
        known_at = known_at[rows]
        bad = is_bad[rows]
        weight = store["weight"][rows] * stands_for

        # The window starts at a report, since a monthly file holds all that has happened since the one before.
        until = float(decided_at.min(initial=now) if np.isnan(until) else until)
        start = until - max(_WINDOW * maturity, _MIN_DAYS)
        start = known_at[known_at <= start].max(initial=start - maturity)
        long_ago = start - 2 * max(maturity, 30)
        edges = np.linspace(0, maturity * (1 + 1e-6), _AGE_BINS + 1)

        def days_at_each_age(since: float, until: float) -> Floats:
            """The weighted days that each case (rows) spent in each bin of age (columns) between these times."""
            younger = (since - decided_at[:, None]).clip(edges[:-1], edges[1:])
            older = (until - decided_at[:, None]).clip(edges[:-1], edges[1:])
            return np.asarray(weight[:, None] * (older - younger))

        earlier = days_at_each_age(long_ago, start)
        latest = days_at_each_age(start, until)
        # An age that few cases had reached before says nothing of what to expect.
        familiar = earlier.sum(axis=0) > latest.sum(axis=0) / 2
        delay = np.nan_to_num(known_at - decided_at)
        age_bin = (edges.searchsorted(delay) - 1).clip(min=0)
        counted = weight * bad * np.r_[familiar, False][age_bin]  # The extra bin holds delays beyond the maturity.
        bad_before = counted * (known_at > long_ago) * (known_at <= start)
        bads_by_age = np.bincount(age_bin, bad_before, _AGE_BINS + 1)[:-1]
        rate = bads_by_age / earlier.sum(axis=0).clip(min=1e-9)
        to_come = float(days_at_each_age(until, now).sum(axis=0) @ rate) if bad_before.any() else np.nan
        return cls(
            rows,
            stands_for,
            bad=counted * (known_at > start),
            expected=latest @ rate,
            bad_before=bad_before,
            expected_before=earlier @ rate,
            to_come=to_come,
        )

    @classmethod
    def by_order(cls, snapshot: TrainingSnapshot) -> "LatestReports":
        """Expect the outcomes of the latest calls to be bad as often as the earlier ones were."""
        store = snapshot.store
        ended = snapshot.status <= Status.GOOD
        report_numbers = np.sort(store["reported"][ended])
        latest_count = max(int(_LATEST_SHARE * len(report_numbers)), _MIN_LATEST)
        first_latest = report_numbers[-latest_count:].min(initial=snapshot.reports + 1)
        first_latest = max(first_latest, 1)

        rows, stands_for = _sample(snapshot, ended)
        weight = store["weight"][rows] * stands_for
        is_latest = store["reported"][rows] >= first_latest
        bad = weight * (snapshot.status[rows] == Status.BAD)
        expected = weight * bad[~is_latest].sum() / max(weight[~is_latest].sum(), 1e-9)
        return cls(
            rows,
            stands_for,
            bad=bad * is_latest,
            expected=expected * is_latest,
            bad_before=bad * ~is_latest,
            expected_before=expected * ~is_latest,
        )


def _sample(snapshot: TrainingSnapshot, usable: Flags) -> tuple[Integers, Floats]:
    """Draw a sample stratified into bad cases and others. Returns the rows and their sampling weights."""
    usable = usable & (snapshot.status != Status.WITHDRAWN) & ~snapshot.store["erased"]
    stands_for = np.zeros(len(usable))
    for stratum in (snapshot.status == Status.BAD, snapshot.status != Status.BAD):
        (members,) = (usable & stratum).nonzero()
        stride = thinned(members, _MAX_ROWS)
        stands_for[members[stride]] = stride.step
    return np.flatnonzero(stands_for), stands_for[stands_for > 0]
