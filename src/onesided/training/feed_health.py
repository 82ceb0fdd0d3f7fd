"""Whether outcomes still come in as they should. A feed that has stopped looks just like a book that does well."""

from typing import NamedTuple

import numpy as np

from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import Status
from onesided.utils.arrays import Floats, thinned

_AGE_BINS = 12
_MAX_ROWS, _MAX_CHECKED = 5000, 50_000
_WINDOW = 1 / 6
"""The latest reports that are checked, as a share of the maturity; but at least a week of them."""
_LONGEST_USUAL_GAP = 45


class FeedHealth(NamedTuple):
    """What is known of the reports of outcomes.

    Attributes:
        silent_days: The time since outcomes were last reported.
        stalled: Whether that is far longer than usual, though outcomes were due.
        recent_bad, expected_bad: The bad outcomes among the latest reports, and as many as the past would suggest.
        too_few_bad: Whether they are far fewer than that.
    """

    silent_days: float
    stalled: bool
    recent_bad: int
    expected_bad: float
    too_few_bad: bool

    def warnings(self) -> dict[str, str]:
        """A sentence for each thing that is amiss, by its topic."""
        silence = (
            f"No outcome has been reported for {self.silent_days:,.0f} days, though some were due. Open cases do not "
            "age until reports come again. Check the feed; if there was really nothing to report, send an empty report."
        )
        shortfall = (
            f"The latest reports hold {self.recent_bad:,} bad outcomes, where about {self.expected_bad:,.0f} were "
            "expected. The model takes that for a recovery. Check that the feed still holds all bad outcomes."
        )
        return ({"stalled": silence} if self.stalled else {}) | ({"few bad": shortfall} if self.too_few_bad else {})


def feed_health(snapshot: TrainingSnapshot, maturity: float, now: float) -> FeedHealth:
    """Compare the reports with the rate at which cases of each age turned bad before. Times are in days.

    `maturity` is the stated one, or else the age by which nearly all bad outcomes show.
    """
    at, status, known_at = snapshot.store["decided_at"], snapshot.status, snapshot.known_at
    undated_bad = (status == Status.BAD) & np.isnan(known_at)
    dated = (status != Status.WITHDRAWN) & ~np.isnan(at) & ~undated_bad & np.isnan(snapshot.store["heard_until"])
    each = thinned(at, _MAX_CHECKED)
    rows = np.flatnonzero(dated[each]) * each.step
    status, at, known_at, weight = status[rows], at[rows], known_at[rows], snapshot.store["weight"][rows] * each.step
    reported_at = float(at.min(initial=now) if np.isnan(snapshot.coverage.until) else snapshot.coverage.until)
    start = reported_at - max(_WINDOW * maturity, 7)
    edges, some = np.linspace(0, maturity * (1 + 1e-6), _AGE_BINS + 1), thinned(at, _MAX_ROWS)

    def days_at_each_age(since: float, until: float) -> Floats:
        ages = (time - at[some, None] for time in (since, until))
        younger, older = (age.clip(edges[:-1], edges[1:]) for age in ages)
        return np.asarray(weight[some] @ (older - younger) * some.step)

    bad, long_ago = status == Status.BAD, start - 2 * max(maturity, 30)
    earlier = bad & (known_at > long_ago) & (known_at <= start)
    counts = np.histogram((known_at - at)[earlier], edges)[0]
    rate = np.histogram((known_at - at)[earlier], edges, weights=weight[earlier])[0]
    rate = rate / np.maximum(days_at_each_age(long_ago, start), 1e-9)
    expected, recent = float(rate @ days_at_each_age(start, reported_at)), round(weight @ (bad & (known_at > start)))
    noise = np.sqrt(expected * (each.step + expected / max(counts.sum(), 1)))

    silent = max(now - reported_at, 0)
    gaps = np.diff(np.unique(np.floor(known_at[(status <= Status.GOOD) & ~np.isnan(known_at)]))[-12:])
    unusual = silent > max(min(_LONGEST_USUAL_GAP, maturity), 3 * np.median(gaps) if len(gaps) else maturity)
    overdue = np.count_nonzero((status > Status.GOOD) & (at + maturity > reported_at) & (at + maturity < now))
    due = rate @ days_at_each_age(reported_at, now) >= 5 if counts.any() else overdue >= 50
    return FeedHealth(
        silent, bool(unusual and due), recent, expected, bool(recent < min(expected / 2, expected - 4 * noise))
    )
