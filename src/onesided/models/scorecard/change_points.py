"""Segments whose risk has changed over time."""

from dataclasses import dataclass

import numpy as np

from onesided.data.cases import Cases
from onesided.utils.arrays import Flags, Floats, Integers


@dataclass(frozen=True)
class Segment:
    """The cases with low <= cell < high, or with a cell equal to `value`; with no column, everyone.

    A `value` of "" is an empty cell, also in a numeric column.
    """

    column: str | None = None
    low: float = -np.inf
    high: float = np.inf
    value: str | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of its input, as `Inputs` gives that. Two NaNs mean the cases whose input is NaN."""
        return (self.low, self.high) if self.column is not None and self.value is None else (np.nan, np.nan)

    def holds(self, cases: Cases) -> Flags:
        if self.column is None:
            return np.ones(len(cases), dtype=bool)
        cells = cases.column(self.column)
        if self.value is None:
            return (self.low <= cells) & (cells < self.high)
        return np.asarray(cells == self.value if cells.dtype == object else np.isnan(cells) & (self.value == ""))

    def sharpened(self, cases: Cases, evidence: Floats) -> "Segment":
        """Return the one-sided range of any numeric column that holds the most evidence, or this segment if better.

        Between two cases the bound goes as far out as it can: nothing speaks against the cases in the gap.
        """
        best, most = self, evidence[self.holds(cases)].sum() + 1
        for name in cases.schema.numeric:
            cells = cases.column(name)
            order = cells.argsort()[: len(cells) - np.isnan(cells).sum()]
            ordered, below = cells[order], evidence[order].cumsum()
            (gaps,) = (ordered[:-1] < ordered[1:]).nonzero()
            if not len(gaps):
                continue
            # Penalise the search through other columns, or chance would keep changing the segment.
            penalty = 0 if name == self.column else np.log(len(gaps))
            upper, lower = gaps[below[gaps].argmax()], gaps[below[gaps].argmin()]
            if below[upper] - penalty > most:
                best, most = Segment(name, high=ordered[upper + 1]), below[upper] - penalty
            if below[-1] - below[lower] - penalty > most:
                best, most = Segment(name, low=np.nextafter(ordered[lower], np.inf)), below[-1] - below[lower] - penalty
        return best


@dataclass(frozen=True)
class ChangePoint:
    """A segment whose logit moves by `size` at the first of `changes`, back at the second, and so on."""

    segment: Segment
    changes: tuple[int, ...]
    size: float

    @property
    def on(self) -> bool:
        """Whether the segment is shifted now."""
        return len(self.changes) % 2 == 1

    @property
    def reversal(self) -> float:
        """How the logit would move at the next change."""
        return -self.size if self.on else self.size

    def on_at(self, position: Integers) -> Flags:
        return np.asarray(np.searchsorted(self.changes, position, side="right") % 2 == 1)
