"""A table of points that a person has edited: its checks, and the scorecard that it describes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onesided.data.cases import Schema
from onesided.data.constraints import Constraints
from onesided.data.formats import ColumnFormats
from onesided.io.parsing.columns import as_times, days_in, numbers_in, texts_in
from onesided.io.parsing.labels import category, find, fold
from onesided.io.reading import Table, read
from onesided.models.scorecard.encoding import code_name, code_text
from onesided.models.scorecard.points.model import PointsScorecard, StatedPoints
from onesided.models.scorecard.points.table import ANY_OTHER, BASE, EMPTY
from onesided.options.groups import ReadOptions
from onesided.utils.errors import InputError, listed, notify

_HEADER = ("column", "bin", "low", "high", "value", "points")
_MAX_POINTS = 10**6
_MAX_FAULTS = 20
Faults = Iterator[tuple[int, str]]


class Line(NamedTuple):
    """A row of the table. `points` is None where it is left to the fit, and `low` and `high` where it is no range."""

    row: int
    label: str
    low: float | None
    high: float | None
    value: str
    points: int | None


@dataclass(frozen=True, eq=False)
class NumberLines:
    """The rows of a column of numbers or dates: its ranges in order, its special codes, and its empty cells."""

    ranges: list[Line]
    codes: list[Line]
    empty: list[Line]

    @classmethod
    def of(cls, lines: Sequence[Line]) -> "NumberLines":
        ranges = sorted((line for line in lines if line.low is not None), key=lambda line: (line.low, line.high))
        others = [line for line in lines if line.low is None]
        return cls(ranges, [line for line in others if line.value], [line for line in others if not line.value])

    def faults(self, name: str, constraints: Constraints) -> Faults:
        if not self.ranges:
            yield (self.codes + self.empty)[0].row, f"{name!r} has no range."
            return
        if self.ranges[0].low != -np.inf:
            yield self.ranges[0].row, f"no bin of {name!r} holds what is below this one. Leave its low empty."
        if max(line.high or 0 for line in self.ranges) != np.inf:
            yield self.ranges[-1].row, f"no bin of {name!r} holds what is above this one. Leave its high empty."
        for before, line in pairwise(self.ranges):
            if before.high != line.low:
                fault = "leaves a gap after" if (before.high or 0) < (line.low or 0) else "overlaps"
                yield line.row, f"this bin of {name!r} {fault} the one below it. Its low must be that one's high."
        yield from _against_monotone(name, constraints, self.ranges)
        if not self.empty:
            yield self.ranges[-1].row, f"{name!r} needs a row for empty cells, with the bin {EMPTY!r}."
        for code in {*map(code_text, constraints.special.get(name, ()))} - {line.value for line in self.codes}:
            yield self.ranges[-1].row, f"{name!r} needs a row with the value {code}, which is a special code."
        yield from _repeats(name, self.codes + self.empty)


@dataclass(frozen=True, eq=False)
class TextLines:
    """The rows of a text column. Those with the same bin and the same points form a group."""

    groups: list[list[Line]]
    other: list[Line]

    @classmethod
    def of(cls, lines: Sequence[Line]) -> "TextLines":
        other = [line for line in lines if not line.value and fold(line.label) == ANY_OTHER]
        groups = defaultdict(list)
        for line in lines:
            if line not in other:
                groups[line.label or line.value, line.points].append(line)
        return cls(sorted(groups.values(), key=lambda group: not any(line.value for line in group)), other)

    def faults(self, name: str, constraints: Constraints) -> Faults:
        lines = [line for group in self.groups for line in group]
        if not self.other:
            yield lines[-1].row, f"{name!r} needs a row for all other values, with the bin {ANY_OTHER!r}."
        for line in self.other[1:]:
            yield line.row, f"{name!r} has the bin {ANY_OTHER!r} twice."
        yield from _repeats(name, lines)
        yield from _against_monotone(name, constraints, [group[0] for group in self.groups if group[0].value])


@dataclass(frozen=True, eq=False)
class EditedTable:
    """The checked rows of a table, by the model's columns. `base` is None if it is left to the fit."""

    base: int | None
    numbers: dict[str, NumberLines]
    texts: dict[str, TextLines]

    @classmethod
    def read(cls, source: Any, features: Schema, constraints: Constraints) -> "EditedTable":
        """Read a file or a frame. Refuses it with a line for each faulty row."""
        table = read(source, ReadOptions(), verbatim=("column", "bin", "value"))
        by_column, faults = _lines_in(table, features)
        base = by_column.pop(BASE, [])
        numbers = {name: NumberLines.of(lines) for name, lines in by_column.items() if name in features.numeric}
        texts = {name: TextLines.of(lines) for name, lines in by_column.items() if name in features.textual}
        if not faults:  # A row that could not be read would leave a gap.
            faults += [(line.row, f"{BASE} are given twice.") for line in base[1:]]
            for name, lines in (numbers | texts).items():
                faults += lines.faults(name, constraints)
        what = table.name or "The table of points"
        if faults:
            shown = [f"{table.cells.place(row)}: {fault}" for row, fault in sorted(faults)[:_MAX_FAULTS]]
            message = "\n".join([f"{what} is refused, because of faults in its rows.", *shown])
            raise InputError(message, rows=sorted({row for row, _ in faults}))
        if not by_column:
            raise InputError(f"{what} needs the bins of at least one column.")
        for line, text in table.cells.skipped:
            if fold(text) != BASE:  # With its points left empty, that row looks like a note.
                notify("reading", f"{what}: {table.cells.unit} {line} is left out as a note or a total: {text!r}.")
        return cls(base[0].points if base else None, numbers, texts)

    def bins(self, features: Schema) -> dict[str, Any]:
        """The table's bins, as the option `bins` takes them."""
        bins: dict[str, Any] = {}
        for name, lines in self.numbers.items():
            cuts = [line.low for line in lines.ranges[1:]]
            bins[name] = _as_dates(cuts) if features.kind[name] == "date" else cuts
        for name, texts in self.texts.items():
            bins[name] = [[line.value for line in group] for group in texts.groups]
        return bins

    @property
    def special(self) -> dict[str, tuple[float, ...]]:
        coded = {name: lines.codes for name, lines in self.numbers.items() if lines.codes}
        return {name: tuple(float(line.value) for line in codes) for name, codes in coded.items()}

    def note_unseen_values(self, formats: ColumnFormats) -> None:
        """Name the values that no case has had. A spreadsheet may have turned them into numbers or dates."""
        for name, texts in self.texts.items():
            seen = {"", *map(category, formats.spellings.get(name, {}).values())}
            unseen = [line.value for group in texts.groups for line in group if category(line.value) not in seen]
            if unseen:
                message = f"No case has had {listed(unseen)} in {name!r}. Check that a spreadsheet has not changed it."
                notify("unseen-values", message, column=name, values=unseen)

    def applied_to(self, fitted: PointsScorecard) -> PointsScorecard:
        """Put the table's points in the place of those of a scorecard that was fitted on its bins."""
        basis = fitted.scorecard.layout.basis
        points = np.zeros_like(fitted.bin_points)

        def stated(line: Line, otherwise: int) -> int:
            return otherwise if line.points is None else line.points

        for name, lines in self.numbers.items():
            first = basis.starts[basis.names.index(name)]
            in_order = [*lines.ranges, *lines.codes, *lines.empty]
            *found, empty = map(stated, in_order, (each.points for each in fitted.as_table.bins(name)))
            count = len(lines.ranges)
            points[first : first + count + 1] = [*found[:count], empty]
            for line, total in zip(lines.codes, found[count:], strict=True):
                points[basis.lookups[basis.schema.textual[code_name(name)]][line.value]] = total - empty
        for name, texts in self.texts.items():
            j = basis.names.index(name)
            other = basis.starts[j + 1] - 1
            points[basis.starts[j] : other + 1] = stated(texts.other[0], fitted.bin_points[other])
            for k, group in enumerate(texts.groups, basis.starts[j]):
                points[k] = stated(group[0], fitted.bin_points[k])
        return fitted.with_points(StatedPoints(fitted.base_points if self.base is None else self.base, points))


def for_editing(table: pl.DataFrame, features: Schema) -> pl.DataFrame:
    """Write a table's limits as a spreadsheet keeps them: empty where a range has no end, and dates as dates."""

    def limit(name: str) -> pl.Expr:
        number = pl.when(pl.col(name).is_finite()).then(name)
        if not dated:
            return number
        day = as_times(number).dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
        return pl.when(pl.col("column").is_in(dated)).then(day).otherwise(number.cast(pl.String))

    dated = [name for name in table["column"].unique() if features.kind.get(name) == "date"]
    return table.with_columns(low=limit("low"), high=limit("high"))


def _lines_in(table: Table, features: Schema) -> tuple[dict[str, list[Line]], list[tuple[int, str]]]:
    """Return the rows of each column, and the faults of those that cannot be read."""
    columns = table.found.columns
    try:
        cells = [texts_in(name, columns[find(name, columns)]) for name in _HEADER]
    except InputError as error:
        raise InputError(f"{table.name or 'The table of points'}: {error}") from None
    table.checked([name for name, fault in table.found.faults.items() if fold(name) in _HEADER and not fault.rows])
    by_column = defaultdict(list)
    faults = []
    for row, (name, *rest) in enumerate(zip(*cells, strict=True)):
        try:
            if name or any(rest):
                column = BASE if fold(name) == BASE else find(name, features.names, "column in the model named")
                by_column[column].append(_line(row, features.kind.get(column), *rest))
        except InputError as error:
            faults.append((row, str(error)))
    return by_column, faults


def _line(row: int, kind: str | None, label: str, low: str, high: str, value: str, points: str) -> Line:
    whole = _number("points", points)
    if whole is not None and (whole % 1 or abs(whole) > _MAX_POINTS):
        raise InputError(f"points must be a whole number of at most {_MAX_POINTS:,}, or empty, not {points}.")
    line = Line(row, label, None, None, value, None if whole is None else int(whole))
    if kind in (None, "text"):
        if low or high:
            raise InputError("only a column of numbers or dates has a low and a high.")
        return line
    if value and (low or high):
        raise InputError("a row has a range or a value, but not both.")
    if value:
        return line._replace(value=code_text(_number("value", value) or 0))
    if fold(label) == EMPTY and not (low or high):
        return line
    start = _limit("low", low, kind, -np.inf)
    stop = _limit("high", high, kind, np.inf)
    if start >= stop:
        raise InputError(f"low must be below high, but they are {low} and {high}.")
    return line._replace(low=start, high=stop)


def _limit(name: str, text: str, kind: str | None, endless: float) -> float:
    if text in ("", str(endless)):
        return endless
    with suppress(ValueError):
        return float(text)  # Also a date's number of days, as `points_table` gives it.
    try:
        return float((days_in if kind == "date" else numbers_in)(name, [text])[0])
    except InputError:
        example = "a date such as 2024-01-31" if kind == "date" else "a number such as 1200.5"
        raise InputError(f"{name} must be {example}, or empty, not {text!r}.") from None


def _number(name: str, text: str) -> float | None:
    try:
        return float(text) if text else None
    except ValueError:
        raise InputError(f"{name} must be a number, not {text!r}.") from None


def _as_dates(days: Sequence[float | None]) -> list[str]:
    return [str(np.datetime64(round((day or 0) * 86_400), "s")) for day in days]


def _repeats(name: str, lines: Sequence[Line]) -> Faults:
    seen = set[str]()
    for line in sorted(lines):
        if category(line.value) in seen:
            yield line.row, f"{name!r} has {repr(line.value) if line.value else 'empty cells'} in two rows."
        seen.add(category(line.value))


def _against_monotone(name: str, constraints: Constraints, lines: Sequence[Line]) -> Faults:
    sign = constraints.monotone.get(name, 0)
    for before, line in pairwise(line for line in lines if line.points is not None):
        if sign * ((line.points or 0) - (before.points or 0)) < 0:
            way = "fall" if sign > 0 else "rise"
            yield line.row, f"the points of {name!r} {way} here, which the option monotone forbids."
