"""A segment of the cases, marked out by one column."""

from dataclasses import dataclass

import numpy as np

from onesided.data.cases import Cases
from onesided.utils.arrays import Flags


@dataclass(frozen=True)
class Segment:
    """The cases with low <= cell < high, or with a cell equal to `value`; with no column, everyone.

    A `value` of "" is an empty cell, also in a numeric column.
    """

    column: str | None = None
    low: float = -np.inf
    high: float = np.inf
    value: str | None = None

    @classmethod
    def of_value(cls, column: str, value: str | float) -> "Segment":
        """The cases with this category, or with this number as their id."""
        if isinstance(value, str):
            return cls(column, value=value)
        return cls(column, float(value), float(np.nextafter(value, np.inf)))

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
