"""The rows of a table of points, as a spreadsheet is given them and gives them back."""

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from onesided.data.cases import Schema
from onesided.io.parsing.columns import as_times, days_in, numbers_in, texts_in
from onesided.io.parsing.labels import find, fold
from onesided.io.reading import Table
from onesided.models.scorecard.encoding import code_text
from onesided.models.scorecard.points.table import BASE, COLUMNS, EMPTY
from onesided.utils.errors import InputError, listed, notify

_HEADER = ("column", "bin", "low", "high", "value", "points")
_MAX_POINTS = 10**6


class Line(NamedTuple):
    """A row of the table. `points` is None where it is left to the fit, and `low` and `high` where it is no range."""

    row: int
    label: str
    low: float | None
    high: float | None
    value: str
    points: int | None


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


def lines_in(table: Table, features: Schema) -> tuple[dict[str, list[Line]], list[tuple[int, str]]]:
    """Return the rows of each column, and the faults of those that cannot be read."""
    columns = table.found.columns
    try:
        cells = [texts_in(name, columns[find(name, columns)]) for name in _HEADER]
    except InputError as error:
        raise InputError(f"{table.name or 'The table of points'}: {error}") from None
    table.checked([name for name, fault in table.found.faults.items() if fold(name) in _HEADER and not fault.rows])
    unused = [name for name in columns if fold(name) not in COLUMNS]
    if unused:
        notify("unused-columns", f"The column {listed(unused)} of the table is not used.", columns=unused)
    for line, text in table.cells.skipped:
        if fold(text) != BASE:  # With its points left empty, that row looks like a note.
            notify("reading", f"Left out of the table as a note or a total: {table.cells.unit} {line}, {text!r}.")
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
