"""One column of cells, in whatever container, becomes an array of a known kind."""

import datetime as dt
import math
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from onesided._base.arrays import Floats
from onesided._base.errors import InputError
from onesided.tables import spelling
from onesided.tables.cases import MICROSECONDS_A_DAY, Kind

Column = pl.Series | list[Any]

_PLAIN_NUMBERS = {int, float, bool, type(None), np.float64, np.int64}
_NUMBERS = (Real, Decimal, np.bool_)


def kind_of(name: str, column: Column) -> Kind:
    """The kind of a column that is seen for the first time."""
    series = as_series(name, column)
    if series.dtype == pl.String:
        series = spelling.typed(series)
    if series.count() == 0 or (series.dtype == pl.String and not spelling.has_value(series).any()):
        return "empty"
    if series.dtype == pl.String:
        return "text"
    if series.dtype in (pl.Date, pl.Datetime):
        return "date"
    return "text" if series.dtype in (pl.Categorical, pl.Enum) else "number"


def all_plain(columns: list[Column]) -> bool:
    """Whether the columns are lists of numbers that fill a float array as they are."""
    return {list}.issuperset(map(type, columns)) and _PLAIN_NUMBERS.issuperset(map(type, chain(*columns)))


def numbers_in(name: str, column: Column) -> Floats | list[Any]:
    """The cells of a numeric column, as something that fills a float array; NaN or None where empty."""
    if isinstance(column, list):
        if all_plain([column]):
            return column
    elif column.dtype in (pl.Float64, pl.Int64):
        return column.to_numpy()
    series = as_series(name, column)
    if series.dtype == pl.Duration:
        series = series.dt.total_microseconds() / MICROSECONDS_A_DAY
    elif not (series.dtype.is_numeric() or series.dtype == pl.Boolean):
        series = spelling.as_numbers(series.cast(pl.String))
    return series.cast(pl.Float64).to_numpy()


def days_in(name: str, column: Column) -> Floats:
    """The cells of a column of dates or times, in days since 1970 (UTC); NaN where empty."""
    series = as_series(name, column)
    if series.dtype not in (pl.Date, pl.Datetime):
        series = spelling.as_times(pl.Series(name, texts_in(name, series), dtype=pl.String))
    return (series.dt.epoch("us") / MICROSECONDS_A_DAY).to_numpy()


def texts_in(name: str, column: Column) -> list[str]:
    """The cells of a text column; "" where empty."""
    cells = column if isinstance(column, list) else column.to_list()
    return [_tidy(cell) if type(cell) is str else _spelled(name, cell) for cell in cells]


def as_series(name: str, column: Column) -> pl.Series:
    """The column as a series of one simple type, with nulls for empty cells. Mixed cells become text."""
    if not isinstance(column, list):
        if column.dtype.is_float():
            return column.fill_nan(None)
        if not (column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Time)):
            return column
        column = column.to_list()
    cells = [None if _is_empty(cell) else cell for cell in column]
    filled = [cell for cell in cells if cell is not None]
    if filled and all(isinstance(cell, dt.timedelta) for cell in filled):
        return pl.Series(name, cells, dtype=pl.Duration("us"))
    return pl.Series(name, [_spelled(name, cell) or None for cell in cells], dtype=pl.String)


def _is_empty(cell: object) -> bool:
    if isinstance(cell, float | np.floating | np.datetime64 | dt.datetime | Decimal):
        return bool(cell != cell)
    return cell is None or type(cell).__name__ == "NAType"  # pandas' own, without importing pandas


@lru_cache(maxsize=2**16)
def _tidy(text: str) -> str:
    """Cached so that the many cells of one category share one string in memory."""
    return text.strip()


def _spelled(name: str, cell: Any) -> str:
    """A cell as text that `spelling` reads back as the same value. 7 and 7.0 are one category."""
    if isinstance(cell, str):
        return _tidy(str(cell))
    if _is_empty(cell):
        return ""
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if isinstance(cell, dt.date | dt.time):
        return cell.isoformat()
    if isinstance(cell, np.datetime64):
        return str(cell.astype("datetime64[us]"))
    if isinstance(cell, int | np.integer):
        return str(cell)
    if isinstance(cell, _NUMBERS):
        number = float(cell)
        return str(int(number)) if math.isfinite(number) and number % 1 == 0 and abs(number) < 1e15 else repr(number)
    if isinstance(cell, Iterable):
        raise InputError(f"Column {name!r} holds a {type(cell).__name__}, but a cell must be a single value.")
    return str(cell)
