"""Reading of a file or a frame into one typed table."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from onesided.io.cells import Cells
from onesided.io.content import STANDARD_INPUT
from onesided.io.formats import cells_in
from onesided.io.parallel import MANY_ROWS, on_all_cores
from onesided.io.parsing import dates
from onesided.io.parsing.columns import as_series, kind_of, named_columns, texts_in
from onesided.io.parsing.labels import find, fold, names_an_id, refuse_repeats, respelled, unified, words_of
from onesided.io.parsing.survey import Kind
from onesided.io.parsing.typed import Expectations, Style, Typed, check_unit, narrowed, typed
from onesided.io.writing import unescaped
from onesided.options.declare import option_names
from onesided.options.groups import ReadOptions
from onesided.utils.errors import InputError, notify, unknown
from onesided.utils.forks import require_polars_threads

History = tuple[Mapping[str, Kind], Mapping[str, Style]]
"""The kinds of earlier cases' columns, and how they were written."""
_TERM = re.compile(r"\b(term|tenor|tenure|duration|maturity)\b")
_NOT_MONTHS = re.compile(r"(day|week|wk|year|yr)s?")
_NO_HISTORY: History = ({}, {})


@dataclass(frozen=True, eq=False)
class Table:
    """A typed table with its raw cells, faults and notices. `name` is the file's, or "" for a frame."""

    name: str
    cells: Cells
    found: Typed

    @property
    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(list(self.found.columns.values()))

    def has_faulty_rows(self, column: str) -> bool:
        """Whether the column was left as text because of some of its cells, and not for a fault of the whole."""
        return column in self.found.faults and bool(self.found.faults[column].rows)

    def checked(self, used: Collection[str] | None = None) -> list[str]:
        """Return the notices on the file and the `used` columns (by default all), or raise a used column's fault."""
        used = self.found.columns if used is None else used
        prefix = f"{self.name}: " if self.name else ""
        for column, fault in self.found.faults.items():
            if column in used:
                raise InputError(f"{prefix}{fault}", column=column, rows=fault.rows, value=fault.value)
        notices = [*self.cells.notices, *(notice for column, notice in self.found.notices.items() if column in used)]
        skipped = self.cells.skipped
        if skipped:
            shown = "; ".join(f"{self.cells.unit} {line}, {text!r}" for line, text in skipped[:3])
            more = f"; and {len(skipped) - 3:,} more" if len(skipped) > 3 else ""
            notices.insert(0, f"Left out as a heading, a note or a total: {shown}{more}.")
        return [prefix + notice for notice in notices]


def read_table(source: Any, *, like: Any = None, **options: Any) -> pl.DataFrame:
    """Read a table as people save it, and type its columns. docs/tables.md has the rules.

    Args:
        source: The path of a CSV, Excel, JSON or Parquet file; "-" for standard input; or a frame.
        like: A policy, or the path of an earlier file. Columns then get the names and types that they had there,
            and a number or date that could be read in two ways is read as it was there.
        **options: `sheet`, `header`, `encoding`, `separator`, `decimal`, `dates`, `as_text`, `as_number`, `as_date`.

    >>> read_table([{"id": "007", "amount": "$1,200.50"}]).rows()
    [('007', 1200.5)]
    """
    for name in options.keys() - option_names(ReadOptions):
        raise unknown("option", name, option_names(ReadOptions))
    reading = ReadOptions(**options)
    history = _NO_HISTORY
    if hasattr(like, "__onesided_columns__"):
        history = like.__onesided_columns__()
    elif like is not None:
        earlier = read(like, ReadOptions(decimal=reading.decimal, dates=reading.dates)).found
        history = {n: kind for n, kind in earlier.kinds.items() if n not in earlier.faults}, earlier.styles
    table = read(source, reading, history)
    for notice in table.checked():
        notify("reading", notice)
    return table.frame.with_columns(_terms_as_written(table, reading))


def _terms_as_written(table: Table, options: ReadOptions) -> list[pl.Series]:
    """A loan's term in another unit than months keeps its text, since a frame has no units and 36 would be months."""
    written = dict(zip(table.found.columns, table.cells.frame, strict=True))
    return [
        written[name].alias(name)
        for name, style in table.found.styles.items()
        if _TERM.search(words_of(name))
        and _NOT_MONTHS.fullmatch(style.unit)
        and fold(name) not in map(fold, options.as_number)
    ]


def read(source: Any, options: ReadOptions, history: History = _NO_HISTORY, verbatim: Collection[str] = ()) -> Table:
    """Read and type a table, leaving notices and faults in single columns for `Table.checked` to report.

    Those of the `verbatim` columns that the table has stay text, just as they are written.
    """
    require_polars_threads()
    if not isinstance(source, str | os.PathLike):
        columns = named_columns(source)
        refuse_repeats(columns)
        # A frame's columns stay as they are, even a column of lists, since it may never be used.
        cells = Cells(pl.DataFrame([c if isinstance(c, pl.Series) else as_series(n, c) for n, c in columns.items()]))
        return Table("", cells, _type_columns(cells, options, history, verbatim, from_file=False))
    path = os.fspath(source)
    name = "standard input" if path == STANDARD_INPUT else path
    try:
        cells = cells_in(path, options)
        return Table(name, cells, _type_columns(cells, options, history, verbatim, cells.facts["format"] != "Parquet"))
    except InputError as error:
        raise InputError(f"{name}: {error}") from error.__cause__


def _type_columns(
    cells: Cells, options: ReadOptions, history: History, verbatim: Collection[str], from_file: bool
) -> Typed:
    names = respelled(cells.frame.columns, history[0])
    forced: dict[str, Kind] = {find(name, names): "text" for name in options.as_text}
    forced |= {name: "text" for name in names if fold(name) in map(fold, verbatim)}
    verbatim = set(forced)
    forced |= {find(name, names): "number" for name in options.as_number}
    forced |= {find(name, names): "date" for name in options.as_date}
    # Later ids may be text even if all earlier ones were numbers.
    kinds = {name: kind for name, kind in history[0].items() if kind != "number" or not names_an_id(name)}
    expected = Expectations(kinds | forced, history[1], options, cells.place, cells.facts.get("separator", ""))
    columns = [
        _prepared(column.alias(name), expected, from_file) for column, name in zip(cells.frame, names, strict=True)
    ]

    found = typed([column for column in columns if column.dtype == pl.String], expected)
    for column in columns:
        name = column.name
        if column.dtype != pl.String:
            found.columns[name] = column
            found.kinds[name] = kind_of(column)
            if from_file and column.dtype.is_numeric():
                check_unit(column, "", expected, found)

    def tidied(column: pl.Series) -> pl.Series:
        text = unescaped(column) if from_file else column
        return text if column.name in verbatim else unified(text)

    texts = [c for c in columns if c.dtype == pl.String and found.kinds[c.name] in ("text", "empty")]
    found.columns |= {c.name: c for c in on_all_cores(tidied, texts, worthwhile=len(cells.frame) >= MANY_ROWS)}
    return replace(found, columns={name: found.columns[name] for name in names})


def _prepared(column: pl.Series, expected: Expectations, from_file: bool) -> pl.Series:
    """Turn a column that is already typed back into text, if it is to be read as codes or as dates."""
    if column.dtype == pl.String or column.dtype.is_nested():
        return column
    column = narrowed(column.fill_nan(None)) if from_file and column.dtype == pl.Float64 else column
    kind = expected.kinds.get(column.name, "empty")
    stated = expected.options.dates in dates.ORIGINS
    may_count = kind == "empty" and column.dtype.is_numeric() and dates.names_a_date(column.name)
    counts = may_count and (stated or (from_file and (column >= 10_000).all()))
    if counts or kind == "text" or (kind == "date" and kind_of(column) != "date"):
        return pl.Series(column.name, texts_in(column.name, column), dtype=pl.String).replace("", None)
    return column
