"""Type inference for a table. Each column's own cells decide; options, other columns and history only break ties."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import polars as pl

from onesided.io.parallel import MANY_ROWS, on_all_cores
from onesided.io.parsing import dates, numbers
from onesided.io.parsing.labels import fold
from onesided.io.parsing.survey import Kind, Survey, survey
from onesided.options.groups import ReadOptions
from onesided.utils.errors import InputError, RowError

_CONVENTIONS: dict[Kind, tuple[str, str]] = {
    "number": (numbers.POINT, numbers.COMMA),
    "date": (dates.DAY_FIRST, dates.MONTH_FIRST),
}
_FLAGS = {"number": "--decimal point or --decimal comma", "date": "--dates day-first or --dates month-first"}
_DECIMALS = {"point": numbers.POINT, "comma": numbers.COMMA, None: None}
_WHOSE = "If that counts days or seconds, name its source: --dates spreadsheet, sas, stata, spss or unix."


def _row_number(row: int) -> str:
    return f"row {row + 1}"


@dataclass(frozen=True)
class Style:
    """How a column was written: its decimal mark or its order of day and month, if known; and its unit."""

    convention: str = ""
    unit: str = ""
    separator: str = field(default="", repr=False)
    """The separator of the file that the column came from."""
    codes: bool = field(default=False, repr=False)
    """Whether its numbers are known to be codes, since a frame held them as text."""


@dataclass(frozen=True, eq=False)
class Expectations:
    """What is known of a table besides its cells.

    Attributes:
        kinds, styles: The kind and style of each column in earlier cases.
        place: Names a row, counted from 0, for a message.
        separator: The name of a text file's separator.
        alone: Whether the rows are separate requests, so that one's cells must not settle how another's are read.
    """

    kinds: Mapping[str, Kind] = field(default_factory=dict)
    styles: Mapping[str, Style] = field(default_factory=dict)
    options: ReadOptions = field(default_factory=ReadOptions)
    place: Callable[[int], str] = _row_number
    separator: str = ""
    alone: bool = False


@dataclass(eq=False)
class Typed:
    """Typed columns and what was found, by name. A faulty column stays text, since it is harmless unless used."""

    columns: dict[str, pl.Series] = field(default_factory=dict)
    kinds: dict[str, Kind] = field(default_factory=dict)
    styles: dict[str, Style] = field(default_factory=dict)
    faults: dict[str, InputError] = field(default_factory=dict)
    notices: dict[str, str] = field(default_factory=dict)


def typed(columns: Sequence[pl.Series], expected: Expectations) -> Typed:
    """Convert each column of text to the type that its cells have.

    >>> found = typed([pl.Series("amount", ["12.500", "n/a"]), pl.Series("rate", ["3,5", "4"])], Expectations())
    >>> found.columns["amount"].to_list(), found.styles["amount"]
    ([12500, None], Style(convention=',', unit=''))
    """
    kinds = [expected.kinds.get(column.name, "empty") for column in columns]
    stated = [(expected.options.dates, expected.styles.get(column.name, Style()).convention) for column in columns]
    origins = [next((each for each in both if each in dates.ORIGINS), "") for both in stated]
    surveying = partial(survey, alone=expected.alone)
    each = on_all_cores(surveying, columns, kinds, origins, worthwhile=any(len(c) >= MANY_ROWS for c in columns))
    surveys = dict(zip((column.name for column in columns), each, strict=True))
    result = Typed()
    shown = {kind: _table_convention(surveys, kind, expected) for kind in _CONVENTIONS}
    for cells in columns:
        name = cells.name
        found = surveys[cells.name]
        result.columns[name] = cells
        result.kinds[name] = "text"
        if found.unread:
            result.faults[name] = _parse_error(cells, found, expected)
        elif found.readings:
            _resolve_column(cells, found, shown.get(found.kind, ""), expected, result)
    return result


def narrowed(values: pl.Series) -> pl.Series:
    """Cast whole numbers to integers and midnights to dates, so that `12.0` gives the same table as `12`."""
    if values.dtype == pl.Datetime and (values == values.dt.truncate("1d")).all():
        return values.dt.date()
    if values.dtype == pl.Float64 and all(((v % 1 == 0) & (v.abs() < 1e15)).all() for v in (values.head(50), values)):
        return values.cast(pl.Int64)
    return values


def check_unit(values: pl.Series, unit: str, expected: Expectations, result: Typed) -> None:
    """Record a fault if a column's unit may have changed. A spreadsheet holds 0.1065, but exports 10.65%."""
    name = values.name
    before = expected.styles.get(values.name, Style())
    if before.unit == unit or (name not in expected.styles and expected.kinds.get(name) != "number"):
        return
    remedy = "If the numbers are right as they stand, read the file with --as-number and this column's name."
    vouched_for = fold(name) in map(fold, expected.options.as_number)
    if before.unit and unit:
        fault = f"is in {unit!r}, but the earlier cases were in {before.unit!r}."
    elif vouched_for:
        return
    elif unit and not numbers.is_currency(unit):
        fault = f"is in {unit!r}, but the earlier cases had no unit. Write plain numbers, on their scale. {remedy}"
    elif before.unit == "%" and (values.abs() < 1).all() and (values != 0).any():
        fault = f"was in percent, and now is all below 1. If 0.05 means 5%, write 5%. {remedy}"
    else:
        return
    result.faults[name] = InputError(f"Column {name!r} {fault}", column=name)


def _table_convention(surveys: Mapping[str, Survey], kind: Kind, expected: Expectations) -> str:
    """Find the one convention that the table's columns show, or "". Columns written as before do not count."""
    shown = {
        convention
        for name, found in surveys.items()
        if len(found.readings) == 1
        for convention in found.readings
        if convention in _CONVENTIONS[kind] and convention != expected.styles.get(name, Style()).convention
    }
    return shown.pop() if len(shown) == 1 and not expected.alone else ""


def _resolve_column(cells: pl.Series, found: Survey, shown: str, expected: Expectations, result: Typed) -> None:
    name = cells.name
    options = expected.options
    given = options.dates if found.kind == "date" else _DECIMALS[options.decimal]
    before = expected.styles.get(name, Style()).convention
    hint = next((each for each in (given, shown, before) if each in _CONVENTIONS.get(found.kind, ())), "") or ""
    convention = next(iter(found.readings))
    if len(found.readings) > 1:
        first, second = found.readings.values()
        doubtful = (first != second).arg_true()
        row = doubtful[0]
        convention = hint or _default_convention(cells[doubtful], found.kind, expected)
        if not convention and expected.alone:
            result.faults[name] = _in_doubt(cells, doubtful.to_list(), first, second)
            return
        doubt = f"Column {name!r}: {cells[row]!r} ({expected.place(row)}) could be {_display(first[row])} or "
        doubt += f"{_display(second[row])}, and no other cell settles it."
        if not convention:
            result.faults[name] = InputError(f"{doubt} Pass {_FLAGS[found.kind]}.", column=name)
            return
        if found.kind == "number" and not given and _needs_notice(convention, bool(shown), cells.name, expected):
            read_as = _display(found.readings[convention][row])
            result.notices[name] = f"{doubt} It is read as {read_as}; if that is wrong, pass --decimal."
    order_unstated = found.kind == "date" and convention and {given, before}.isdisjoint(_CONVENTIONS["date"])
    if order_unstated and (row := _year_in_doubt(cells, expected)) is not None:
        doubt = f"Column {name!r}: in {cells[row]!r} ({expected.place(row)}) the year could be first or last."
        advice = f"If it is last, pass {_FLAGS['date']}; else write it with four digits."
        result.faults[name] = InputError(f"{doubt} {advice}", column=name)
        return
    values = result.columns[name] = narrowed(found.readings[convention])
    result.kinds[name] = found.kind
    if found.kind != "empty":
        result.styles[name] = Style("" if expected.alone else convention or hint, found.unit, expected.separator)
    if name not in expected.kinds and given not in dates.ORIGINS and dates.names_a_date(name):
        for row in cells.head(200).str.contains(r"^(\d{5}|\d{9,13})([.,]\d+)?$").arg_true()[:1]:
            meant = "a spreadsheet's dates" if found.kind == "date" else "numbers"
            advice = "If it holds plain numbers, pass --as-number with its name." if found.kind == "date" else _WHOSE
            result.notices[name] = (
                f"Column {name!r} is read as {meant}, so {cells[row]!r} is {_display(values[row])}. {advice}"
            )
    if found.bare is not None:
        result.notices[name] = (
            f"Column {name!r} is in {found.unit!r}, but {expected.place(found.bare)} has only {cells[found.bare]!r}. "
            "It is taken to be in that unit too."
        )
    if found.errors:
        row = found.errors[0]
        result.notices[name] = (
            f"Column {name!r} has {len(found.errors):,} of a spreadsheet's errors, such as {cells[row]!r} "
            f"({expected.place(row)}). They are read as empty."
        )
    if found.kind == "number" and values.dtype != pl.Boolean:
        check_unit(values, found.unit, expected, result)


def _needs_notice(mark: str, shown: bool, name: str, expected: Expectations) -> bool:
    """Whether a tie between the decimal marks was broken on weak grounds, or against what the separator suggests."""
    before = expected.styles.get(name, Style())
    if before.convention == mark and not shown:
        return bool(before.separator and expected.separator) and before.separator != expected.separator
    return not shown or (mark, expected.separator) == (numbers.POINT, "semicolon")


def _default_convention(cells: pl.Series, kind: Kind, expected: Expectations) -> str:
    if kind == "date":
        return dates.DAY_FIRST if cells.str.contains(dates.DOTTED).all() else ""
    return numbers.POINT if expected.separator in ("", "comma") and not expected.alone else ""


def _year_in_doubt(cells: pl.Series, expected: Expectations) -> Any:
    """The first row whose year could be first or last, unless other cells show which."""
    doubtful = cells.str.contains(dates.YEAR_IN_DOUBT)
    return doubtful.arg_true().first() if expected.alone or doubtful.all() else None


def _in_doubt(cells: pl.Series, rows: list[int], first: pl.Series, second: pl.Series) -> RowError:
    remedy = "Send it as a number." if first.dtype.is_numeric() else "Write it as in 2024-01-31."

    def describe(i: int, place: str) -> str:
        cell, one, other = (each[rows[i]] for each in (cells, first, second))
        where = f" ({place})" if place else ""
        return f"Column {cells.name!r}: {cell!r}{where} could be {_display(one)} or {_display(other)}. {remedy}"

    return RowError(rows, describe, cells.name, cells[rows[0]])


def _parse_error(cells: pl.Series, found: Survey, expected: Expectations) -> RowError:
    """Build the error for the cells that keep a column from being read as numbers or dates."""
    assert found.unread is not None
    rows, why = found.unread
    what = "dates" if found.kind == "date" else "numbers"

    def describe(i: int, place: str) -> str:
        place = expected.place(rows[i]) if place and expected.place is not _row_number else place
        fault = f"{place or 'it'} has {cells[rows[i]][:60]!r}{', ' * bool(why)}{why}."
        if expected.kinds.get(cells.name, "empty") != "empty":
            counted = found.kind == "date" and cells[rows[i] : rows[i] + 1].str.contains(dates.COUNT).item()
            return f"{cells.name!r} must hold {what}, but {fault}" + f" {_WHOSE}" * counted
        return (
            f"Column {cells.name!r} is mostly {what}, but {fault} Correct or empty that cell. If the column holds "
            "categories, pass --as-text with its name, or give it a categorical type."
        )

    return RowError(rows, describe, cells.name, cells[rows[0]])


def _display(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, int | float) else f"{value:%d %B %Y}".lstrip("0")
