"""How far the feed of outcomes vouches for the open cases. A case ages only so far."""

from dataclasses import dataclass
from typing import NamedTuple

from onesided.training.case_store import CaseStore
from onesided.utils.arrays import Floats, Integers, Objects


@dataclass(frozen=True, eq=False)
class Listed:
    """A report has listed the cases that are still open, and so has left some out, or has found some again.

    Attributes:
        ids: The cases for which that is news.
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
        """For each of these rows that a book has left out, the last time that was vouched for it; otherwise NaN."""
        heard_until = store["heard_until"]
        if self.listed:
            heard_until = heard_until.copy()
            heard_until[store.find(self.listed.ids)] = self.listed.heard_until
        return heard_until[rows]
