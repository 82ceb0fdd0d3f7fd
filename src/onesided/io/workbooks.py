"""The reader of Excel workbooks."""

import io
import math
import re
import zipfile
from typing import Any

import fastexcel
import numpy as np
import polars as pl

from onesided.io import limits
from onesided.io.cells import Cells
from onesided.io.layout import table_in
from onesided.io.parsing.columns import among_text
from onesided.io.parsing.labels import find
from onesided.options.groups import ReadOptions
from onesided.utils.errors import InputError, listed

_EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_FILLED = re.compile(rb'c [^<>]*?\br="([A-Z]+)(\d+)"[^<>]*(?<!/)><(?!/)')
_CELL = rb'(?s)<(?P<x>(?:\w+:)?)c(?=[^<>]* r="(?P<at>\w+)")%s[^<>]*(?<!/)>%s</(?P=x)c>'
_FORMULA = rb"<(?P=x)f\b[^<>]*(?:/>|>[^<>]*</(?P=x)f>)(?:<(?P=x)v ?/>|<(?P=x)v>%s</(?P=x)v>)?"
_ERROR = re.compile(_CELL % (rb'(?=[^<>]* t="e")', rb".*?"))
_NO_RESULT = re.compile(_CELL % (rb'(?![^<>]* t="str")', _FORMULA % b""))
_ZERO_RESULT = re.compile(_CELL % (b"", _FORMULA % b"0?"))


def read_workbook(content: bytes, options: ReadOptions) -> Cells:
    notices: list[str] = []
    book = fastexcel.read_excel(_checked_archive(content, notices) if content.startswith(b"PK") else content)
    name, frame = _load_sheet(book, options.sheet, notices)
    frame = frame.select(pl.when(pl.all().str.strip_chars() != "").then(pl.all()))
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series() if frame.width else pl.Series([False])
    if not filled.any():
        raise InputError(f"Sheet {name!r} is empty.")
    limits.check_shape(*frame.shape)
    cells = table_in(frame.filter(filled), np.flatnonzero(filled) + 1, None, options.header)
    if len(cells.frame):
        _restore_numbers(cells, frame, book, name)
    cells.facts = {"format": "workbook", "sheet": name} | cells.facts
    cells.notices += notices
    return cells


def _checked_archive(content: bytes, notices: list[str]) -> bytes:
    """Check the size limits, which fastexcel lacks, and empty the cells that hold no value, with a notice."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.check_size(sum(member.file_size for member in archive.infolist()))
        parts = {name: archive.read(name) for name in archive.namelist()}
    by_script = b'fullCalcOnLoad="1"' in parts.get("xl/workbook.xml", b"")
    for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, parts):
        xml = parts[name]
        if not 0 < math.prod(_extent(_EXTENT.findall(xml, 0, 4096))) <= limits.SHEET_CELLS:
            limits.check_shape(*_extent(_FILLED.findall(xml)), limits.SHEET_CELLS)  # The rest may be only formatted.
        faults = {"an error": _ERROR} if b't="e"' in xml else {}
        formulas = len(re.findall(rb"<(?:\w+:)?f[ >]", xml))
        if formulas:
            all_zero = by_script and len(_ZERO_RESULT.findall(xml)) == formulas  # Some scripts store 0 as each result.
            faults["a formula that no spreadsheet has calculated"] = _ZERO_RESULT if all_zero else _NO_RESULT
        for what, pattern in faults.items():
            first = pattern.search(parts[name])
            if first:
                parts[name], count = pattern.subn(b"", parts[name])
                at = first["at"].decode()
                notices.append(f"The workbook has {what} in {count:,} cells, such as {at}. They read as empty.")
    with zipfile.ZipFile(mended := io.BytesIO(), "w") as archive:
        for name, part in parts.items() if notices else ():
            archive.writestr(name, part)
    return mended.getvalue() if notices else content


def _extent(addresses: list[tuple[bytes, bytes]]) -> tuple[int, int]:
    """Count the rows and columns that reach as far as all the addresses, each its letters and its digits."""
    last = max((letters.rjust(3, b"@") for letters, _ in addresses), default=b"")
    columns = sum((letter - 64) * 26**power for power, letter in enumerate(last[::-1]))
    return max((int(row) for _, row in addresses), default=0), min(columns, limits.COLUMNS)


def _load_sheet(book: Any, wanted: str | None, notices: list[str]) -> tuple[str, pl.DataFrame]:
    """Load the `wanted` sheet, by name or number. By default, load the one with by far the most filled cells."""
    names: list[str] = book.sheet_names
    if wanted is not None:
        numbered = {str(number): name for number, name in enumerate(names, start=1)}
        names = [numbered[wanted] if wanted in numbered and wanted not in names else find(wanted, names, "sheet")]
    sheets = (book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names)
    frames = {sheet.name: sheet.to_polars() for sheet in sheets if wanted or sheet.visible == "visible"}
    if not frames:
        raise InputError("The workbook shows no sheet. Name a hidden one with --sheet.")
    sizes = {name: sum(column.count() for column in frame) for name, frame in frames.items()}
    tables = {name: size for name, size in sizes.items() if min(frames[name].shape) > 1}
    largest, *others = sorted(tables or sizes, key=lambda name: -sizes[name])
    rivals = [name for name in others if tables and sizes[name] > sizes[largest] / 2]
    if rivals:
        raise InputError(f"The sheets {listed([largest, *rivals])} could each be the table. Pick one with --sheet.")
    if tables and others:
        notices.append(f"Sheet {largest!r} is read, and not {listed(others)}. To read another, pass --sheet.")
    return largest, frames[largest]


def _restore_numbers(cells: Cells, text: pl.DataFrame, book: Any, name: str) -> None:
    """Reread numeric cells as numbers, since as text they lose digits and 1.234 could be misread."""
    assert cells.lines is not None
    first = int(cells.lines[0]) - 1
    rows = cells.lines - cells.lines[0]
    blank = {j: "string" for j, column in enumerate(text[first : first + int(rows[-1]) + 1]) if not column.count()}
    native = book.load_sheet(
        name, header_row=None, skip_rows=first, n_rows=int(rows[-1]) + 1, schema_sample_rows=None, dtypes=blank or None
    ).to_polars()
    booleans = None
    for j, label in cells.sources.items() if native.width == text.width else ():
        column = native.to_series(j).gather(rows).alias(label)
        as_text = cells.frame[label]
        if not column.dtype.is_numeric():
            if not as_text.str.contains(r"^-?\d+\.\d+$").any():
                continue
            if booleans is None:  # Only numeric cells convert to booleans, which tells them from text.
                booleans = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="boolean").to_polars()
            column = among_text(as_text, booleans.to_series(j).gather(first + rows).is_not_null().to_list())
        cells.frame = cells.frame.with_columns(column)
