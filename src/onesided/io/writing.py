"""CSV output whose text a spreadsheet will not run as a formula, and which reads back unchanged."""

import io
from collections.abc import Mapping

import polars as pl

from onesided.utils.errors import InputError

_ROWS_IN_A_SHEET = 2**20
_FORMULA_START = r"'*\s*[-=+@]|'*[\t\r]"
"""The start of a cell that a spreadsheet would run. Leading apostrophes match too, so that escaping can be undone."""


def to_csv(frame: pl.DataFrame) -> str:
    """Format `frame` as CSV, with an apostrophe before any text that looks like a formula. Numbers stay numbers.

    >>> print(to_csv(pl.DataFrame({"id": ["=1+1"], "profit": [-5]})), end="")
    id,profit
    '=1+1,-5
    """
    columns = [_escaped(c.cast(pl.String)) if c.dtype in (pl.String, pl.Categorical, pl.Enum) else c for c in frame]
    names = _escaped(pl.Series(frame.columns, dtype=pl.String))
    safe = pl.DataFrame([column.alias(name) for column, name in zip(columns, names, strict=True)])
    # Readers drop the spaces around a cell, unless it is quoted.
    padded = any(column.str.contains(r"^\s|\s$").any() for column in columns if column.dtype == pl.String)
    return safe.write_csv(quote_style="non_numeric" if padded else "necessary")


def to_bytes(frame: pl.DataFrame, name: str) -> bytes:
    """Format `frame` as the ending of a file's name says."""
    ending = name.lower().rpartition(".")[2]
    if ending == "csv":
        return to_csv(frame).encode()
    if ending == "parquet":
        frame.write_parquet(data := io.BytesIO())
        return data.getvalue()
    if ending != "xlsx":
        raise InputError(f"The file's name must end in .csv, .parquet or .xlsx, unlike {name!r}.")
    if len(frame) >= _ROWS_IN_A_SHEET:
        raise InputError(f"{len(frame):,} rows are too many for a workbook. Write a .csv or a .parquet file.")
    return to_workbook({"table": frame.with_columns(pl.selectors.temporal().cast(pl.String))})


def unescaped(cells: pl.Series) -> pl.Series:
    """Undo the escaping of `to_csv`, and unwrap the `="000417"` by which exports keep Excel from dropping zeros."""
    if not (cells.str.starts_with("'") | cells.str.starts_with("=")).any():
        return cells
    return cells.str.replace(r'^="(.*)"$', "${1}").str.replace(rf"^'({_FORMULA_START})", "${1}")


def _escaped(cells: pl.Series) -> pl.Series:
    return cells.str.replace(rf"^({_FORMULA_START})", "'${1}")


def to_workbook(tables: Mapping[str, pl.DataFrame]) -> bytes:
    """Lay out frames as an Excel workbook with a sheet each. Text is stored as text, whatever it looks like."""
    import xlsxwriter  # Few commands need it.

    settings = {"strings_to_formulas": False, "strings_to_urls": False, "nan_inf_to_errors": True, "in_memory": True}
    with xlsxwriter.Workbook(data := io.BytesIO(), settings) as workbook:
        bold = workbook.add_format({"bold": True})
        for name, frame in tables.items():
            sheet = workbook.add_worksheet(name)
            sheet.add_write_handler(str, type(sheet).write_string)  # Or "{=1}" would become an array formula.
            sheet.write_row(0, 0, frame.columns, bold)
            for number, row in enumerate(frame.iter_rows(), start=1):
                sheet.write_row(number, 0, row)
            sheet.freeze_panes(1, 0)
            sheet.autofit()
    return data.getvalue()
