"""The censoring times of open cases: up to when the feed of outcomes *vouches* that they have not ended.

A case's age is counted up to that time and not up to the present, so a stalled feed does not pass for survival.
"""

from dataclasses import dataclass
from typing import NamedTuple

from onesided.training.case_store import CaseStore
from onesided.utils.arrays import Floats, Integers, Objects


@dataclass(frozen=True, eq=False)
class Listed:
    """The event that a report's list of open cases leaves some out, or has some again that an earlier one left out.

    Attributes:
        ids: The cases that are newly left out, or newly back.
        heard_until: For each, the last time at which a report vouched for it: minus infinity if none ever has, and NaN
            if it follows the feed again.
        book_at: The time of the latest report that was the whole book.
        before: What `heard_until` and `book_at` were until now, so that a reversal can put them back.
    """

    ids: Objects
    heard_until: Floats
    book_at: float
    before: tuple[Floats, float]


class Coverage(NamedTuple):
    """What the feed will vouch for after a call: every open case up to `until`, except as `listed` says."""

    until: float
    listed: Listed | None = None

    def left_out_since(self, store: CaseStore, rows: Integers | slice) -> Floats:
        """The censoring time of each of these rows that a list of open cases has left out; NaN for the others."""
        heard_until = store["heard_until"]
        if self.listed:
            heard_until = heard_until.copy()
            heard_until[store.find(self.listed.ids)] = self.listed.heard_until
        return heard_until[rows]
