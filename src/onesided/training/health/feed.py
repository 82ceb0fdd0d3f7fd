"""Whether outcomes still come in as they should. A feed that has stopped looks just like a book that does well."""

from typing import NamedTuple

import numpy as np

from onesided.training.health.latest import LatestReports
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import Status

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
        """A sentence for each thing that is amiss, by its notice's code."""
        silence = (
            f"No outcome has been reported for {self.silent_days:,.0f} days, though some were due. Open cases do not "
            "age until reports come again. Check the feed; if there was really nothing to report, send an empty report."
        )
        shortfall = (
            f"The latest reports hold {self.recent_bad:,} bad outcomes, where about {self.expected_bad:,.0f} were "
            "expected. The model takes that for a recovery. Check that the feed still holds all bad outcomes."
        )
        return ({"stalled-feed": silence} if self.stalled else {}) | (
            {"few-bad-outcomes": shortfall} if self.too_few_bad else {}
        )


def feed_health(latest: LatestReports, snapshot: TrainingSnapshot, maturity: float, now: float) -> FeedHealth:
    """Times are in days. `maturity` is the stated one, or else the age by which nearly all bad outcomes show."""
    at, status, known_at = (
        each[latest.rows] for each in (snapshot.store["decided_at"], snapshot.status, snapshot.known_at)
    )
    reported_at = float(at.min(initial=now) if np.isnan(snapshot.coverage.until) else snapshot.coverage.until)
    silent = max(now - reported_at, 0)
    gaps = np.diff(np.unique(np.floor(known_at[(status <= Status.GOOD) & ~np.isnan(known_at)]))[-12:])
    unusual = silent > max(min(_LONGEST_USUAL_GAP, maturity), 3 * np.median(gaps) if len(gaps) else maturity)
    overdue = latest.stands_for @ ((status > Status.GOOD) & (at + maturity > reported_at) & (at + maturity < now))
    due = overdue >= 50 if np.isnan(latest.to_come) else latest.to_come >= 5

    recent = round(latest.bad.sum())
    expected = float(latest.expected.sum())
    noise = np.sqrt(
        expected * (latest.bad.max(initial=1) + expected / max(int(np.count_nonzero(latest.bad_before)), 1))
    )
    too_few = recent < min(expected / 2, expected - 4 * noise)
    return FeedHealth(silent, bool(unusual and due), recent, expected, bool(too_few))
