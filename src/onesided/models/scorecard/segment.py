"""A segment of the cases, marked out by one column."""

from dataclasses import dataclass, replace

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.data.values import Values
from onesided.io.parsing.dates import shown_day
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
        """Return (low, high), so that a case is in the segment if low <= its input < high.

        For a category, an empty cell or everyone, both are NaN, and the members are the cases whose input is NaN.
        """
        if self.column is None or self.value is not None:
            return np.nan, np.nan
        return self.low, self.high

    @property
    def is_range(self) -> bool:
        """Whether it is a range of numbers, and not one value."""
        return self.value is None and self.high != np.nextafter(self.low, np.inf)

    def words(self, schema: Schema) -> str:
        """Describe a segment that has a column.

        >>> Segment("pay", 20, 45.5).words(Schema(("pay",), ("number",)))
        'pay is at least 20 and below 45.5'
        """
        if self.value is not None:
            return f"{self.column} is {repr(self.value) if self.value else 'empty'}"
        if not self.is_range:
            return f"{self.column} is {self.low:.15g}"
        show = shown_day if schema.kind.get(str(self.column)) == "date" else "{:.6g}".format
        limits = []
        if self.low > -np.inf:
            limits.append(f"at least {show(self.low)}")
        if self.high < np.inf:
            limits.append(f"below {show(self.high)}")
        return f"{self.column} is {' and '.join(limits) or 'not empty'}"

    def without_values(self, gone: Values) -> "Segment":
        """If the segment is one value, and that is among those erased, return a segment that holds nobody."""
        if self.value is not None:
            return replace(self, value="(erased)") if gone.holds(self.column, self.value) else self
        if not self.is_range and gone.holds(self.column, self.low):
            return Segment(self.column, 0, 0)
        return self

    def holds(self, cases: Cases) -> Flags:
        if self.column is None:
            return np.ones(len(cases), dtype=bool)
        cells = cases.column(self.column)
        if self.value is None:
            return (self.low <= cells) & (cells < self.high)
        if cells.dtype == object:
            return np.asarray(cells == self.value)
        return np.asarray(np.isnan(cells) & (self.value == ""))
