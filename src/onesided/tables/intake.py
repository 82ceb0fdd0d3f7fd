"""The one path by which users' frames, arrays and dicts become `Cases`."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from onesided._base.errors import InputError, listed
from onesided._base.extras import derives_from
from onesided.tables.cases import Cases, Schema
from onesided.tables.columns import Column, all_plain, days_in, kind_of, numbers_in, texts_in

_SHAPES = "a polars or pandas frame, a 2-D array, a list of dicts or one dict"


def to_cases(
    data: Any,
    schema: Schema | None = None,
    *,
    choose: Callable[[Sequence[str]], Collection[str]] = tuple,
    on_extra: Callable[[list[str]], None] = lambda names: None,
    optional: Collection[str] = (),
) -> Cases:
    """Type `data`, by `schema` if there is one and else by its own cells.

    Args:
        choose: Without a schema, picks the columns to keep from those that there are.
        on_extra: With a schema, is told of the columns that it lacks. They are left out.
        optional: Columns of the schema that read as empty if they are missing.

    >>> to_cases([{"age": 31, "job": "cook"}, {"age": None, "job": "pilot"}]).numbers.tolist()
    [[31.0], [nan]]
    """
    if isinstance(data, list | tuple) and data and not isinstance(data[0], Mapping):
        data = _as_array(data)
    if isinstance(data, np.ndarray) and data.shape != (0,):
        cases = _from_array(data, schema)
        if schema is None:
            choose(cases.names)  # Later arrays match by position, so every column is kept; this only checks.
        return cases
    if isinstance(data, Cases):
        return data.select(schema or data.schema.only(choose(data.names)))

    columns = named_columns(data)
    rows = max(map(len, columns.values()), default=isinstance(data, Mapping))
    if schema is None:
        wanted = choose(list(columns)) if rows else ()
        names = tuple(name for name in columns if name in wanted)
        schema = Schema(names, tuple("empty" for _ in names))
    if not rows:
        return Cases.blank(schema)
    if columns.keys() != schema.kind.keys():
        columns = {name: [None] * rows for name in optional} | columns
        _check_names(columns, schema, on_extra)
    return _typed(columns, schema, rows)


def named_columns(data: Any) -> dict[str, Column]:
    """The columns of a frame, a dict or a list of dicts, not yet typed."""
    if isinstance(data, Mapping):
        return {str(name): [cell] for name, cell in data.items()}
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        return dict(zip(data.columns, data.get_columns(), strict=True))
    if isinstance(data, np.ndarray):
        return named_columns(to_cases(data).to_frame()) if data.size else {}
    if isinstance(data, list | tuple):
        return _from_dicts(data)
    if derives_from(data, "pandas", "DataFrame"):
        refuse_repeats(map(str, data.columns))
        return {str(name): _from_pandas(str(name), column) for name, column in data.items()}
    raise InputError(f"Cases must be {_SHAPES}, not a {type(data).__name__}.")


def refuse_repeats(names: Iterable[str]) -> None:
    """Columns match by name, so no two may share one."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is named {listed(repeated)}. Rename or remove the repeats.")


def _typed(columns: Mapping[str, Column], schema: Schema, rows: int) -> Cases:
    if "empty" in schema.kinds:
        kinds = tuple(kind_of(n, columns[n]) if k == "empty" else k for n, k in schema.kind.items())
        schema = schema if kinds == schema.kinds else Schema(schema.names, kinds, schema.from_array)
    numbers: list[Any] = [columns[name] for name in schema.numeric]
    if "date" in schema.kinds or not all_plain(numbers):
        numbers = [(days_in if schema.kind[n] == "date" else numbers_in)(n, columns[n]) for n in schema.numeric]
    texts = [texts_in(name, columns[name]) for name in schema.textual]
    try:
        cases = Cases(schema, _by_row(numbers, rows, float), _by_row(texts, rows, object))
    except OverflowError:
        raise InputError("A cell holds a whole number that is too large for a float.") from None
    return _finite(cases)


def _by_row(columns: list[Any], rows: int, dtype: type) -> Any:
    return np.ascontiguousarray(np.array(columns, dtype=dtype).reshape(len(columns), rows).T)


def _finite(cases: Cases) -> Cases:
    infinite = np.isinf(cases.numbers)
    if np.count_nonzero(infinite):
        row, j = np.argwhere(infinite)[0]
        name = list(cases.schema.numeric)[j]
        raise InputError(f"Column {name!r} is infinite in row {row + 1}. Cap such cells, or leave them empty.")
    return cases


def _check_names(columns: Collection[str], schema: Schema, on_extra: Callable[[list[str]], None]) -> None:
    extra = [name for name in columns if name not in schema.kind]
    if missing := [name for name in schema.names if name not in columns]:
        instead = f" They have {listed(extra)}, which the earlier ones did not." if extra else ""
        raise InputError(f"The cases lack the column {listed(missing)}.{instead}")
    on_extra(extra)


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


def _from_pandas(name: str, column: Any) -> Column:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy())
    cells: list[Any] = column.astype(object).where(column.notna(), None).tolist()
    if column.dtype.name == "category":
        return pl.Series(name, texts_in(name, cells), dtype=pl.Categorical)
    return cells


def _as_array(rows: Sequence[Any]) -> Any:
    try:
        return np.array(rows, dtype=float)
    except (TypeError, ValueError):
        return np.array(rows, dtype=object)


def _from_array(array: Any, schema: Schema | None) -> Cases:
    """An array has no names, so its columns match by position."""
    if array.ndim != 2:
        raise InputError(f"An array of cases needs 2 dimensions, a row per case; this has shape {array.shape}.")
    width = array.shape[1]
    names = schema.names if schema else tuple(f"x{j}" for j in range(width))
    if len(names) != width:
        raise InputError(f"The array has {width} columns, but {len(names)} are in use: {listed(names)}.")
    if array.dtype.kind not in "biuf" or (schema and set(schema.kinds) != {"number"}):
        return to_cases([dict(zip(names, row, strict=True)) for row in array.tolist()], schema)
    schema = schema or Schema(names, ("number",) * width, from_array=True)
    numbers = np.ma.filled(array.astype(float, order="C"), np.nan)
    return _finite(Cases(schema, numbers, np.empty((len(array), 0), dtype=object)))
