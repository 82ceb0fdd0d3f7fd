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
        recent_bad, expected_bad: The observed and the expected number of bad outcomes in the latest reports.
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
        warnings = {}
        if self.stalled:
            warnings["stalled-feed"] = silence
        if self.too_few_bad:
            warnings["few-bad-outcomes"] = shortfall
        return warnings


def feed_health(latest: LatestReports, snapshot: TrainingSnapshot, maturity: float, now: float) -> FeedHealth:
    """Check for a feed that has gone silent, and for one that reports far too few bad outcomes.

    Times are in days. `maturity` is the stated one, or else the age by which nearly all bad outcomes show.
    """
    decided_at = snapshot.store["decided_at"][latest.rows]
    status = snapshot.status[latest.rows]
    known_at = snapshot.known_at[latest.rows]
    reported_at = float(decided_at.min(initial=now) if np.isnan(snapshot.coverage.until) else snapshot.coverage.until)
    silent_days = max(now - reported_at, 0)

    # Is the silence long, beside the gaps between the last twelve days with outcomes?
    dated_outcome = (status <= Status.GOOD) & ~np.isnan(known_at)
    outcome_days = np.unique(np.floor(known_at[dated_outcome]))
    gaps = np.diff(outcome_days[-12:])
    long_gap = 3 * np.median(gaps) if len(gaps) else maturity
    unusual = silent_days > max(min(_LONGEST_USUAL_GAP, maturity), long_gap)

    # Were outcomes due during it? With no earlier bad rate to go by, count the open cases that matured.
    matures_at = decided_at + maturity
    matured_in_silence = (status > Status.GOOD) & (matures_at > reported_at) & (matures_at < now)
    overdue = latest.stands_for @ matured_in_silence
    due = overdue >= 50 if np.isnan(latest.to_come) else latest.to_come >= 5

    # The variance is that of a weighted Poisson count, plus that of the rate estimated from earlier reports.
    recent = round(latest.bad.sum())
    expected = float(latest.expected.sum())
    largest_weight = latest.bad.max(initial=1)
    earlier_bads = max(int(np.count_nonzero(latest.bad_before)), 1)
    sd = np.sqrt(expected * (largest_weight + expected / earlier_bads))
    too_few = recent < min(expected / 2, expected - 4 * sd)
    return FeedHealth(silent_days, bool(unusual and due), recent, expected, bool(too_few))
