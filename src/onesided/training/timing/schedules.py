"""A column that foretells when a case is due to end, as the days to an appointment or the date of an arrival do."""

from dataclasses import dataclass

import numpy as np

from onesided.data.cases import Cases
from onesided.training.timing.lives import Lives
from onesided.utils.arrays import Floats, thinned

_MIN_OUTCOMES, _MAX_OUTCOMES = 30, 1000
_WINDOW = 0.1
"""An outcome is on time if its delay is within a window of this width, on a log scale, round the wait that was due."""
_MIN_ON_TIME, _MIN_GAIN = 0.25, 0.03
"""A column is a schedule if this share of the outcomes is on time by it, and this much more than by any fixed wait."""


@dataclass(frozen=True)
class Schedule:
    """A column that serves as each case's maturity: a number of units, or a date.

    Attributes:
        unit: The days in one unit of the column.
    """

    column: str
    unit: float

    def maturity(self, cases: Cases, decided_at: Floats, stated: Floats) -> Floats:
        """The days until each case is due, and at least one. Where the column is empty, it is the `stated` maturity."""
        if self.column not in cases.schema.numeric:
            return stated
        days = (_wait(cases, self.column, decided_at) * self.unit).clip(min=1)
        return np.where(np.isfinite(days), days, stated)


def find_schedule(lives: Lives) -> Schedule | None:
    """Return the column by which most outcomes are on time, if that is clearly more than without it."""
    (rows,) = (lives.delay > 0).nonzero()
    if len(rows) < _MIN_OUTCOMES:
        return None
    ended = lives[rows[thinned(rows, _MAX_OUTCOMES)]]
    best = None
    most = max(_MIN_ON_TIME, _commonest(ended.delay)[1] / len(ended) + _MIN_GAIN)
    for column in ended.cases.schema.numeric:
        wait = _wait(ended.cases, column, ended.decided_at)
        given = np.isfinite(wait) & (wait > 0)
        if given.any():
            unit, on_time = _commonest(ended.delay[given] / wait[given])
            if on_time / len(ended) > most:
                best = Schedule(column, unit)
                most = on_time / len(ended)
    return best


def _commonest(ratios: Floats) -> tuple[float, int]:
    """The median of the fullest window among these positive numbers, and how many that window holds."""
    ordered = np.sort(ratios)
    counts = ordered.searchsorted(ordered * np.exp(_WINDOW), side="right") - np.arange(len(ordered))
    first = counts.argmax()
    return float(ordered[first + counts[first] // 2]), int(counts[first])


def _wait(cases: Cases, column: str, decided_at: Floats) -> Floats:
    cells: Floats = cases.column(column)
    return cells - decided_at if cases.schema.kind[column] == "date" else cells
