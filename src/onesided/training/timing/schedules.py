"""A column that foretells when a case is due to end, as the days to an appointment or the date of an arrival do."""

from dataclasses import dataclass

import numpy as np

from onesided.data.cases import Cases
from onesided.training.timing.lives import Lives
from onesided.utils.arrays import Floats, thinned

_MIN_OUTCOMES, _MAX_OUTCOMES = 30, 1000
_WINDOW = 0.1
"""An outcome is on time if ln(its delay / the wait that was due) lies within a window of this width."""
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
    """Find the numeric or date column to which most delays are proportional. None if none beats a fixed wait."""
    (rows,) = (lives.delay > 0).nonzero()
    if len(rows) < _MIN_OUTCOMES:
        return None
    ended = lives[rows[thinned(rows, _MAX_OUTCOMES)]]
    best = None
    _, on_time_by_fixed_wait = _modal_window(ended.delay)
    share_to_beat = max(_MIN_ON_TIME, on_time_by_fixed_wait / len(ended) + _MIN_GAIN)
    for column in ended.cases.schema.numeric:
        wait = _wait(ended.cases, column, ended.decided_at)
        given = np.isfinite(wait) & (wait > 0)
        if given.any():
            unit, on_time = _modal_window(ended.delay[given] / wait[given])
            share_on_time = on_time / len(ended)
            if share_on_time > share_to_beat:
                best = Schedule(column, unit)
                share_to_beat = share_on_time
    return best


def _modal_window(ratios: Floats) -> tuple[float, int]:
    """Find the range [x, x exp(_WINDOW)] that holds most of these positive numbers. Returns its median and count."""
    ordered = np.sort(ratios)
    counts = ordered.searchsorted(ordered * np.exp(_WINDOW), side="right") - np.arange(len(ordered))
    first = counts.argmax()
    return float(ordered[first + counts[first] // 2]), int(counts[first])


def _wait(cases: Cases, column: str, decided_at: Floats) -> Floats:
    cells: Floats = cases.column(column)
    return cells - decided_at if cases.schema.kind[column] == "date" else cells
