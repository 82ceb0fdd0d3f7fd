"""The one path by which users' files, frames, arrays and dicts become `Cases`."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from onesided.data.cases import Cases, Schema
from onesided.data.codes import Codes, as_flags, coded_cells, typed_as_codes, words_in
from onesided.data.formats import ColumnFormats
from onesided.io.parsing.columns import EXACT_BELOW, Column, all_plain, as_floats, named_columns, parsed, texts_in
from onesided.io.parsing.labels import refuse_repeats, respelled
from onesided.io.parsing.typed import Expectations, Style
from onesided.options.groups import ReadOptions
from onesided.utils.arrays import Floats, Integers, Objects
from onesided.utils.errors import InputError, RowError, listed, notify, refuse_rows

_MANY_ROWS, _NONE_SEEN = 4096, Codes()


def to_cases(data: Any, schema: Schema | None = None) -> Cases:
    """Convert `data` to `Cases`, without regard to how earlier cases were written.

    >>> to_cases([{"age": 31, "job": "cook"}, {"age": None, "job": "pilot"}]).numbers.tolist()
    [[31.0], [nan]]
    """
    return intake(data, schema, ColumnFormats(), history=True)[0]


def intake(
    data: Any,
    schema: Schema | None,
    formats: ColumnFormats,
    *,
    choose: Callable[[Sequence[str]], Collection[str]] = tuple,
    on_extra: Callable[[list[str]], None] = lambda names: None,
    optional: Collection[str] = (),
    as_text: Collection[str] = (),
    codes: Codes = _NONE_SEEN,
    history: bool = False,
) -> tuple[Cases, ColumnFormats]:
    """Convert `data` to `Cases`, typed by `schema` or else by its own cells. Also return the updated formats.

    Args:
        choose: Without a schema, picks the columns to keep from those that there are.
        on_extra: Is called with the columns that the schema lacks, which are left out.
        optional: Columns of the schema that read as empty if they are missing.
        as_text: Without a schema, the columns that are text whatever they look like.
        history: Whether these cases settle how later ones are read. Otherwise dicts are separate requests, each of
            whose cells is read alone, and only a column's first filled cells add to the formats.
    """
    if isinstance(data, list | tuple) and data and not isinstance(data[0], Mapping):
        data = _as_array(data)
    if isinstance(data, np.ndarray) and data.shape != (0,):
        data = _from_array(data, schema)
        if isinstance(data, Cases):
            if schema is None:
                choose(data.names)  # Later arrays match by position, so every column is kept; this only checks.
            return data, formats
    if isinstance(data, Cases):
        return data.select(schema or data.schema.only(choose(data.names))), formats
    if isinstance(data, str | os.PathLike):
        data, styles = from_file(data, schema, formats, choose, codes)
        formats = formats.with_styles(styles if history else _of_new_columns(styles, schema))

    columns = named_columns(data)
    rows = max(
        map(len, columns.values()), default=len(data) if isinstance(data, list | tuple) else isinstance(data, Mapping)
    )
    if schema is None:
        refuse_repeats(columns)
        wanted = choose(list(columns)) if rows else ()
        names = tuple(name for name in columns if name in wanted)
        schema = Schema(names, tuple("text" if name in respelled(as_text, names) else "empty" for name in names))
    if not rows:
        return Cases.blank(schema), formats
    if columns.keys() != schema.kind.keys():
        refuse_repeats(columns)
        columns = dict(zip(respelled(columns, schema.names), columns.values(), strict=True))
        columns = {name: [None] * rows for name in optional} | columns
        _check_names(columns, schema, on_extra)
    alone = not history and isinstance(data, Mapping | list | tuple)
    return _Typing(formats, codes, history, alone).cases(columns, schema, rows)


def from_file(
    path: Any,
    schema: Schema | None,
    formats: ColumnFormats,
    choose: Callable[[Sequence[str]], Collection[str]],
    codes: Codes,
) -> tuple[pl.DataFrame, dict[str, Style]]:
    from onesided.io.reading import read  # Slow to import, and most calls do not need it.

    table = read(path, ReadOptions(), (schema.kind if schema else {}, formats.styles))
    faulty = filter(table.has_faulty_rows, table.found.faults)
    coded = {
        name for name in faulty if codes.is_flag(name) or codes.takes_words(name, formats.styles.get(name, Style()))
    }
    for notice in table.checked(set(schema.names) - coded if schema else choose(list(table.found.columns))):
        notify("reading", notice)
    return table.frame, table.found.styles


def _of_new_columns(styles: Mapping[str, Style], schema: Schema | None) -> dict[str, Style]:
    return {name: style for name, style in styles.items() if not schema or schema.kind.get(name) == "empty"}


@dataclass(frozen=True, eq=False)
class _Typing:
    """Turns one call's columns into cases. `history` and `alone` are as in `intake` and `Expectations`."""

    formats: ColumnFormats
    codes: Codes
    history: bool
    alone: bool

    def cases(self, columns: Mapping[str, Column], schema: Schema, rows: int) -> tuple[Cases, ColumnFormats]:
        try:
            numbers, typed_schema, formats = self._numbers(columns, schema, rows)
        except RowError as error:
            name = str(error.column)
            if self.codes.is_flag(name) and (flags := as_flags(name, columns[name])) != list(columns[name]):
                return self.cases({**columns, name: flags}, schema, rows)
            if self._has_words(name, columns[name], schema):
                return self.cases(columns, schema.with_words_in(name), rows)
            raise
        if np.count_nonzero(huge := abs(numbers) >= EXACT_BELOW):
            for name in compress(typed_schema.numeric, huge.sum(axis=0)):
                if self._has_words(name, columns[name], schema):
                    return self.cases(columns, schema.with_words_in(name), rows)

        schema = typed_schema
        texts = []
        for name in schema.textual:
            distinct, places = _factorised(columns[name])
            cells = (
                coded_cells(name, distinct, self._expected(schema))
                if name in schema.coded
                else texts_in(name, distinct)
            )
            cells, formats = formats.respelled(name, cells, history=self.history)
            texts.append((np.array(cells, dtype=object), places))
        schema = schema if schema.exact == formats.exact else replace(schema, exact=formats.exact)
        return _check_finite(Cases(schema, numbers, _gathered(texts, rows))), formats

    def _numbers(
        self, columns: Mapping[str, Column], schema: Schema, rows: int
    ) -> tuple[Floats, Schema, ColumnFormats]:
        """Parse the columns that are not known to be text. Some may turn out to be."""
        numbers: list[Any] = [columns[name] for name in schema.numeric]
        formats = self.formats
        if "empty" in schema.kinds or "date" in schema.kinds or not all_plain(numbers):
            plain = {name: _plain_numbers(columns[name]) for name in schema.numeric if schema.kind[name] == "number"}
            ready = {name: cells for name, cells in plain.items() if cells is not None}
            others = {name: columns[name] for name in schema.numeric if name not in ready}
            if others:
                found = parsed(others, self._expected(schema))
                styles = found.styles if self.history else _of_new_columns(found.styles, schema)
                for name in styles.keys() & typed_as_codes(columns) if styles else ():
                    styles[name] = replace(styles[name], codes=True)
                formats = formats.with_styles(styles)
                kinds = tuple(found.kinds[name] if kind == "empty" else kind for name, kind in schema.kind.items())
                schema = schema if kinds == schema.kinds else replace(schema, kinds=kinds)
                ready |= {name: as_floats(cells) for name, cells in found.columns.items() if name in schema.numeric}
            numbers = [ready[name] for name in schema.numeric]
        try:
            return _by_row(numbers, rows), schema, formats
        except OverflowError:
            raise InputError("A cell holds a whole number that is too large for a float.") from None

    def _expected(self, schema: Schema) -> Expectations:
        return Expectations(schema.kind, self.formats.styles, alone=self.alone)

    def _has_words(self, name: str, column: Column, schema: Schema) -> bool:
        """Whether words have come in a column of numbers that can take them."""
        if schema.kind[name] != "number" or not self.codes.takes_words(name, self.formats.styles.get(name, Style())):
            return False
        words = words_in(name, column)
        if words:
            notify(
                "codes-become-categories",
                f"Column {name!r} has had only numeric codes, and now has {min(words)!r}. It is read as categories.",
                column=name,
            )
        return bool(words)


def _plain_numbers(column: Column) -> Any:
    """Return the cells if they need no parsing to go into a float array, and otherwise None."""
    if isinstance(column, list):
        return column if all_plain([column]) else None
    return column.to_numpy() if column.dtype in (pl.Float64, pl.Int64) else None


def _factorised(column: Column) -> tuple[Column, Integers]:
    """Return a column's cells, and the place of each row's among them. A long column gives each text only once."""
    if isinstance(column, list) or len(column) < _MANY_ROWS or column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column, np.arange(len(column))
    cells = column.cast(pl.String).fill_null("")
    distinct = cells.unique(maintain_order=True)
    return distinct, cells.cast(pl.Enum(distinct)).to_physical().to_numpy()


def _by_row(columns: list[Any], rows: int) -> Floats:
    if rows < _MANY_ROWS:
        return np.ascontiguousarray(np.array(columns, dtype=float).reshape(len(columns), rows).T)
    numbers = np.empty((rows, len(columns)))
    for span in _spans(rows):
        numbers[span] = _by_row([column[span] for column in columns], len(numbers[span]))
    return numbers


def _gathered(columns: list[tuple[Objects, Integers]], rows: int) -> Objects:
    texts = np.empty((rows, len(columns)), dtype=object)
    for span in _spans(rows):
        for j, (cells, codes) in enumerate(columns):
            texts[span, j] = cells[codes[span]]
    return texts


def _spans(rows: int) -> Iterator[slice]:
    """Split the rows into parts that fit in the processor's cache while they are turned from columns into rows."""
    return (slice(start, start + _MANY_ROWS // 2) for start in range(0, rows, _MANY_ROWS // 2))


def _check_finite(cases: Cases) -> Cases:
    infinite = np.isinf(cases.numbers)
    if np.count_nonzero(infinite):
        name = list(cases.schema.numeric)[np.argwhere(infinite)[0, 1]]
        advice = "Cap such cells, or leave them empty."
        cells = cases.column(name)
        refuse_rows(np.isinf(cells), cells, lambda _, where: f"Column {name!r} is infinite{where}. {advice}", name)
    return cases


def _check_names(columns: Collection[str], schema: Schema, on_extra: Callable[[list[str]], None]) -> None:
    extra = [name for name in columns if name not in schema.kind]
    missing = [name for name in schema.names if name not in columns]
    if missing:
        instead = f" They have {listed(extra)}, which the earlier ones did not." if extra else ""
        raise InputError(f"The cases lack the column {listed(missing)}, which the model or a rule reads.{instead}")
    on_extra(extra)


def _as_array(rows: Sequence[Any]) -> Any:
    try:
        return np.array(rows, dtype=float)
    except (TypeError, ValueError):
        return np.array(rows, dtype=object)


def _from_array(array: Any, schema: Schema | None) -> Cases | list[dict[str, Any]]:
    """Convert an array to cases, or to dicts if it needs parsing. It has no names, so columns match by position."""
    if array.ndim != 2:
        raise InputError(f"An array of cases needs 2 dimensions, a row per case; this has shape {array.shape}.")
    width = array.shape[1]
    names = schema.names if schema else tuple(f"x{j}" for j in range(width))
    if len(names) != width:
        raise InputError(f"The array has {width} columns, but {len(names)} are in use: {listed(names)}.")
    if array.dtype.kind not in "biuf" or (schema and set(schema.kinds) != {"number"}):
        return [dict(zip(names, row, strict=True)) for row in array.tolist()]
    schema = schema or Schema(names, ("number",) * width, from_array=True)
    numbers = np.ma.filled(array.astype(float, order="C"), np.nan)
    return _check_finite(Cases(schema, numbers, np.empty((len(array), 0), dtype=object)))
