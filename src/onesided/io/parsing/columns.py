"""Conversion of frames and dicts into columns, and of one column into an array."""

import datetime as dt
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from onesided.io.parsing import numbers
from onesided.io.parsing.dates import names_a_date
from onesided.io.parsing.labels import refuse_repeats, tidy
from onesided.io.parsing.survey import Kind, has_value
from onesided.io.parsing.typed import Expectations, Typed, typed
from onesided.utils.arrays import Floats
from onesided.utils.errors import InputError, listed, notify
from onesided.utils.extras import derives_from

MICROSECONDS_A_DAY = 86_400e6

Column = pl.Series | list[Any]

_SHAPES = "a polars or pandas frame, a 2-D array, a list of dicts, one dict or a file's path"
_PLAIN_NUMBERS = {int, float, bool, type(None), np.float64, np.int64}
_NUMBERS = (Real, Decimal, np.bool_)
_EXACT = (int, np.integer, Decimal)
EXACT_BELOW = 1e15
"""From here on, a float may not tell a whole number from its neighbours."""
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?")
_EPOCH, _DAY = (dt.datetime(1970, 1, 1), dt.datetime(1970, 1, 1, tzinfo=dt.UTC)), dt.timedelta(days=1)


def named_columns(data: Any) -> dict[str, Column]:
    """Split a frame, an array, a dict or a list of dicts into columns by name, without typing them."""
    if isinstance(data, Mapping):
        return {str(name): [cell] for name, cell in data.items()}
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        return {column.name: _widened(column) for column in data.get_columns()}
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return {f"x{j}": cells for j, cells in enumerate(data.T.tolist())}
    if isinstance(data, list | tuple | np.ndarray):
        return _from_dicts(list(data))
    if derives_from(data, "pandas", "DataFrame"):
        refuse_repeats(list(map(str, data.columns)))
        return {str(name): _from_pandas(str(name), column) for name, column in data.items()}
    raise InputError(f"Cases must be {_SHAPES}, not of the type {type(data).__name__}.")


def as_dicts(columns: Mapping[str, Column]) -> list[dict[str, Any]]:
    """Undo `named_columns`."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*map(list, columns.values()), strict=True)]


def kind_of(series: pl.Series) -> Kind:
    """The kind of a column that has a type of its own."""
    if series.count() == 0:
        return "empty"
    if series.dtype in (pl.Date, pl.Datetime):
        return "date"
    return "number" if series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Duration) else "text"


def all_plain(columns: list[Column]) -> bool:
    """Whether all columns are lists of numbers that need no parsing to go into a float array."""
    return {list}.issuperset(map(type, columns)) and _PLAIN_NUMBERS.issuperset(map(type, chain(*columns)))


def parsed(columns: Mapping[str, Column], expected: Expectations) -> Typed:
    """Convert each column to a series of its expected kind, if it has one. Raise any fault, and issue notices."""
    series = {name: as_series(name, column) for name, column in columns.items()}
    for name, cells in series.items():
        if cells.dtype != pl.String and expected.kinds.get(name, "empty") not in (kind_of(cells), "empty"):
            series[name] = as_series(name, [_to_text(name, cell) for cell in cells])
        elif cells.dtype.is_integer() and not names_a_date(name) and (abs(as_floats(cells)) >= EXACT_BELOW).any():
            series[name] = cells.cast(pl.String)  # These are ids, as they would be in a file.
    found = typed([cells for cells in series.values() if cells.dtype == pl.String], expected)
    for fault in found.faults.values():
        raise fault
    for notice in found.notices.values():
        notify("reading", notice)
    found.columns = series | found.columns
    found.kinds = {name: kind_of(cells) for name, cells in series.items()} | found.kinds
    return found


def as_floats(series: pl.Series) -> Floats:
    """Convert a series to floats, with NaN where empty. Durations become days, and times days since 1970 in UTC."""
    if series.dtype in (pl.Date, pl.Datetime):
        series = series.dt.epoch("us") / MICROSECONDS_A_DAY
    elif series.dtype == pl.Duration:
        series = series.dt.total_microseconds() / MICROSECONDS_A_DAY
    return (series if series.dtype == pl.Float64 else series.cast(pl.Float64, strict=False)).to_numpy()


def numbers_in(name: str, column: Column) -> Floats:
    """Parse a column that must hold numbers."""
    if isinstance(column, list) and {float, type(None)}.issuperset(map(type, column)):  # Many times quicker.
        return np.array(column, dtype=float)
    return as_floats(parsed({name: column}, Expectations({name: "number"})).columns[name])


def numbers_among(texts: Iterable[str]) -> Floats:
    """The cells that are plain numbers, with NaN for words."""
    return np.array([float(text) if _PLAIN_NUMBER.fullmatch(text) else np.nan for text in texts])


def days_in(name: str, column: Column) -> Floats:
    """Parse a column that must hold dates or times into days since 1970. Bare numbers are refused."""
    if isinstance(column, list) and len(column) == 1:
        column = [_as_moment(column[0])]
    if isinstance(column, list) and {dt.date, dt.datetime}.issuperset(map(type, column)):  # Many times quicker.
        days = {moment: _days_since_1970(moment) for moment in set(column)}
        return np.fromiter(map(days.__getitem__, column), float, len(column))
    series = as_series(name, column)
    if series.dtype.is_numeric() and series.count():
        raise InputError(f"{name!r} must hold dates, such as 2024-01-31, not numbers.")
    return as_floats(parsed({name: series}, Expectations({name: "date"})).columns[name])


def _as_moment(cell: Any) -> Any:
    """Turn an ISO time, or one of pandas, into a plain `datetime`. Anything else stays as it is."""
    text = cell.isoformat() if isinstance(cell, dt.datetime) and type(cell) is not dt.datetime else cell
    with suppress(ValueError):
        return dt.datetime.fromisoformat(text) if type(text) is str and _ISO_TIME.fullmatch(text) else cell
    return cell


def _days_since_1970(moment: dt.date) -> float:
    """Subtracting cannot overflow in the years 1 and 9999, as converting to UTC can."""
    time = moment if isinstance(moment, dt.datetime) else dt.datetime(moment.year, moment.month, moment.day)
    return (time - _EPOCH[time.utcoffset() is not None]) / _DAY


def texts_in(name: str, column: Column) -> list[str]:
    """Convert a column's cells to text, with "" where empty."""
    cells = column if isinstance(column, list) else column.to_list()
    return [tidy(cell) if type(cell) is str else _to_text(name, cell) for cell in cells]


def as_series(name: str, column: Column) -> pl.Series:
    """Convert a column to a series of one simple type, with nulls for empty cells. Mixed cells become text."""
    if not isinstance(column, list):
        if column.dtype.is_float():
            return pl.Series(column.name, column.to_numpy(), nan_to_null=True)
        if not (column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Time)):
            return column
        column = column.to_list()
    cells = [None if _is_empty(cell) else cell for cell in column]
    types = set(map(type, cells)) - {type(None)}
    if types == {bool} or types == {dt.date}:
        return pl.Series(name, cells)
    if types and all(issubclass(each, dt.timedelta) for each in types):
        return pl.Series(name, cells, dtype=pl.Duration("us"))
    if types and all(issubclass(each, _NUMBERS) for each in types):
        whole = all(issubclass(each, int | np.integer) for each in types)
        if all(cell is None or abs(cell) < EXACT_BELOW or not isinstance(cell, _EXACT) for cell in cells):
            floats = pl.Series(name, np.array(cells, dtype=float), nan_to_null=True)
            return floats.cast(pl.Int64) if whole else floats
    texts = [cell if type(cell) is str else _to_text(name, cell) or None for cell in cells]
    return among_text(pl.Series(name, texts, pl.String), [isinstance(cell, _NUMBERS) for cell in cells])


def among_text(cells: pl.Series, true_number: Sequence[bool]) -> pl.Series:
    """Protect the cells that began as numbers from a misread decimal mark, if the whole column looks numeric."""
    if not any(true_number) or not all(map(numbers.like_a_number, cells.filter(has_value(cells)).unique())):
        return cells
    pairs = zip(cells, true_number, strict=True)
    return pl.Series(cells.name, [numbers.beyond_doubt(cell) if true else cell for cell, true in pairs], pl.String)


def _is_empty(cell: object) -> bool:
    if isinstance(cell, float | np.floating | np.datetime64 | dt.datetime | Decimal):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ in ("NAType", "StataMissingValue")  # Without importing pandas.


def _to_text(name: str, cell: Any) -> str:
    """Write a cell as text that parses back to the same value. 7 and 7.0 give the same text, so are one category."""
    if isinstance(cell, str):
        return tidy(str.__str__(cell))  # A member of an enum would otherwise give its name.
    if _is_empty(cell):
        return ""
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, dt.date | dt.time):
        return cell.isoformat()
    if isinstance(cell, np.datetime64):
        return str(cell.astype("datetime64[us]"))
    if isinstance(cell, int | np.integer) or (isinstance(cell, Decimal) and cell.is_finite() and cell == int(cell)):
        return str(int(cell))
    if isinstance(cell, _NUMBERS):
        number = float(cell)
        return str(int(number)) if number.is_integer() and abs(number) < EXACT_BELOW else repr(number)
    if isinstance(cell, bytes | bytearray | memoryview):
        try:
            return {b"\0": "false", b"\1": "true"}.get(bytes(cell)) or tidy(str(cell, "utf-8"))  # MySQL's BIT, or text.
        except UnicodeDecodeError:
            raise InputError(f"Column {name!r} holds bytes that are not UTF-8. Give its reader an encoding.") from None
    if derives_from(cell, "pandas", "Period"):
        return str(cell.asfreq("D", "start"))
    if isinstance(cell, Iterable):
        raise InputError(f"Column {name!r} holds a {type(cell).__name__}, but a cell must be a single value.")
    return str(cell)


def _from_dicts(dicts: Sequence[Any]) -> dict[str, Column]:
    for row, case in enumerate(dicts, start=1):
        if not isinstance(case, Mapping):
            raise InputError(f"Cases must be {_SHAPES}, but case {row} is a {type(case).__name__}.")
        if case.keys() != dicts[0].keys():
            raise InputError(
                f"Only one of cases 1 and {row} has the column {listed(case.keys() ^ dicts[0].keys())}. "
                "Give None for an empty cell."
            )
    return {str(name): [case[name] for case in dicts] for name in (dicts[0] if dicts else ())}


def _widened(column: pl.Series) -> pl.Series:
    """Give 32-bit floats the digits that a CSV file would have: 0.35, and not 0.3499999940395355."""
    return column.cast(pl.String).cast(pl.Float64) if column.dtype == pl.Float32 else column


def _from_pandas(name: str, column: Any) -> Column:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return _widened(pl.Series(name, column.to_numpy()))
    cells: list[Any] = column.astype(object).where(column.notna(), None).tolist()
    if column.dtype.name == "category":
        return pl.Series(name, texts_in(name, cells), dtype=pl.Categorical)
    return cells


def as_times(days: pl.Expr) -> pl.Expr:
    """Turn days since 1970 into times in UTC."""
    return (days * MICROSECONDS_A_DAY).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
