"""The life of a book, cut into periods that are shorter the more recent they are."""

from typing import NamedTuple

import numpy as np

from onesided.models.dated import DatedRows
from onesided.models.protocols import Context
from onesided.utils.arrays import Floats, Integers

_PERIODS = 48
_SHORTEST, _SHORTEST_SHARE = 16, 0.002
"""The latest period holds this many cases, or this share of all if that is more."""
YOUNGEST = 200
"""A book's age is counted from this many cases, so that its first few cases are not a whole lifetime."""


class Timeline(NamedTuple):
    """Time is counted in cases: the history ends at 0, and the present is at the number of cases decided since.

    The last period is the present. It has no length and no rows.

    Attributes:
        starts: The time at which each period starts.
        of_row: The period of each row.
        growth: For each period, ln(the book's age at its end / the book's age at its start). The prior odds that a
            spell starts in a period are in proportion to this.
    """

    starts: Floats
    of_row: Integers
    growth: Floats

    @classmethod
    def of(cls, rows: DatedRows, context: Context, takeover: float) -> "Timeline":
        """Cut the book's life into periods whose lengths grow geometrically into the past.

        The first period after a history gets `takeover` added to its growth: a change of policy may start a spell.
        """
        now = max(context.position, int(rows.position.max(initial=0)))
        history = max(context.seen - context.position, 1)
        span = history + now
        ages = np.geomspace(max(_SHORTEST, _SHORTEST_SHARE * span), span + 1, _PERIODS)[:-1]
        cuts = np.r_[0, now - ages[ages < span]]

        # The history's rows all have position 0. If they have dates, they are spread out by the ranks of those.
        time = rows.position.astype(float)
        (past,) = (rows.position == 0).nonzero()
        history_is_dated = rows[past].dated
        if history_is_dated:
            dates = np.nan_to_num(rows.at[past], nan=-np.inf)
            rank = np.sort(dates).searchsorted(dates, side="right")
            time[past] = history * (rank / len(past) - 1)
        else:
            cuts = cuts[cuts >= 0]
        starts = np.r_[np.unique(np.r_[-history, cuts[cuts < now]]), now]

        book_age = np.r_[starts, now] + history + YOUNGEST
        growth = np.diff(np.log(book_age))
        if not history_is_dated:
            growth[0] = 0
        if history > 1:
            growth[starts.searchsorted(0)] += takeover
        period = (starts.searchsorted(time) - 1).clip(min=0)
        return cls(starts, period, growth)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def now(self) -> float:
        return float(self.starts[-1])

    @property
    def middles(self) -> Floats:
        ends = np.r_[self.starts[1:], self.now]
        return np.asarray((self.starts + ends) / 2)
