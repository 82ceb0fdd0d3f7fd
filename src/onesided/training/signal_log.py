"""The early signals that have come on accepted cases."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.data.formats import ColumnFormats
from onesided.utils.arrays import Flags, Floats, Integers

_MAX_PARTS = 64


@dataclass(frozen=True, eq=False)
class SignalLog:
    """Signals in the order in which they came, in parts: the cases' rows in the store, the times, and the cells."""

    parts: tuple[tuple[Integers, Floats, Cases], ...] = ()
    formats: ColumnFormats = field(default_factory=ColumnFormats)

    def __len__(self) -> int:
        return sum(len(rows) for rows, _, _ in self.parts)

    @property
    def schema(self) -> Schema | None:
        """The columns of all signals so far."""
        return self.parts[-1][2].schema if self.parts else None

    @cached_property
    def whole(self) -> tuple[Integers, Floats, Cases]:
        rows, at, cells = zip(*self.parts, strict=True)
        return np.concatenate(rows), np.concatenate(at), Cases.stack(cells)

    def plus(self, rows: Integers, at: Floats, cells: Cases, formats: ColumnFormats) -> "SignalLog":
        parts = (self.whole,) if len(self.parts) >= _MAX_PARTS else self.parts
        return SignalLog((*parts, (rows, at, cells)), formats)

    def without(self, rows: Integers, at: Floats | None = None, cells: Cases | None = None) -> "SignalLog":
        """Drop the signals on these rows or, given their times and perhaps their cells, just those."""
        if not self.parts:
            return self
        old_rows, old_at, old_cells = self.whole
        if at is None:
            dropped = np.isin(old_rows, rows)
        else:
            # A complex number holds a (row, time) pair, so that `isin` matches both at once.
            dropped = np.isin(old_rows + 1j * old_at, rows + 1j * at)
            if cells is not None:
                unwanted = set(_keys(rows, at, cells.select(old_cells.schema)))
                candidates = _keys(old_rows[dropped], old_at[dropped], old_cells[dropped])
                dropped[dropped] = [key in unwanted for key in candidates]
        kept = ~dropped
        if not kept.any():
            return SignalLog((), self.formats)
        part = (old_rows[kept], old_at[kept], old_cells[kept])
        return SignalLog((part,), self.formats)

    def renumbered(self, new_row: Integers) -> "SignalLog":
        """The same signals in a store whose rows have moved."""
        return SignalLog(tuple((new_row[rows], at, cells) for rows, at, cells in self.parts), self.formats)

    def is_new(self, rows: Integers, at: Floats, cells: Cases) -> Flags:
        """Mark the signals that do not repeat an earlier one's case, time and cells."""
        seen: set[tuple[Any, ...]] = set()
        for old_rows, old_at, old_cells in self.parts:
            same = np.isin(old_at, at)
            seen.update(_keys(old_rows[same], old_at[same], old_cells[same].select(cells.schema)))
        new = np.zeros(len(rows), dtype=bool)
        for row, key in enumerate(_keys(rows, at, cells)):
            new[row] = key not in seen
            seen.add(key)
        return new


def _keys(rows: Integers, at: Floats, cells: Cases) -> Iterator[tuple[Any, ...]]:
    return zip(rows.tolist(), at.tolist(), cells.contents(), strict=True)
