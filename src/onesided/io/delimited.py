"""The reader of CSV and other delimited text."""

import re
from collections import Counter
from itertools import repeat

import numpy as np
import polars as pl

from onesided.io import limits
from onesided.io.cells import Cells
from onesided.io.layout import table_in
from onesided.io.parallel import on_all_cores
from onesided.io.parsing.numbers import like_a_number
from onesided.io.scanner import CELL_END, ROW_END, Scan, scan, scan_in_pieces
from onesided.options.groups import ReadOptions
from onesided.utils.errors import InputError

_NAMES = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space", None: "none"}
"""Separators in order of precedence: where two fit equally, the comma is more likely to be part of the cells."""
_SEP_LINE = re.compile(rb'"?sep=([\t -~])"?[,; \t]*(?=[\r\n])', re.IGNORECASE)
_SAMPLE_BYTES, _SAMPLE_ROWS = 2**20, 200


def read_delimited(content: bytes, options: ReadOptions) -> Cells:
    """Split UTF-8 `content` into named columns of text, detecting the separator unless it is given."""
    stated = _SEP_LINE.match(content)
    content = content[stated.end() :] if stated else content
    if options.separator:
        separator: str | None = _parse_separator(options.separator)
    else:
        separator = stated[1].decode() if stated else _detect_separator(content[:_SAMPLE_BYTES])
    scans = scan_in_pieces(content, separator)
    if scans[0].open_quote_line:
        raise InputError(f"A quote in line {scans[0].open_quote_line} is not closed where its cell ends.")
    lines = np.concatenate([s.lines for s in scans])
    widths = np.concatenate([s.widths for s in scans])
    if not len(lines) or re.fullmatch(rb"[\s,;|]*", content):
        raise InputError("The file is empty.")
    limits.check_shape(len(lines), width := int(widths.max()))
    if width * len(lines) > 10 * widths.sum() + 10**6:
        raise InputError(f"Line {lines[widths.argmax()]} has {width:,} cells, far more than the others.")

    frame = pl.concat(on_all_cores(_split, scans, repeat(width), worthwhile=len(scans) > 1))
    longest = frame.select(pl.max_horizontal(pl.all().str.len_bytes()).fill_null(0)).to_series().to_numpy()
    limits.check_cell(longest.max(), f"line {lines[longest.argmax()]}")
    cells = table_in(frame, lines, widths, options.header)
    cells.facts = {"format": "delimited text", "separator": _NAMES.get(separator, repr(separator))} | cells.facts
    return cells


def _split(found: Scan, width: int) -> pl.DataFrame:
    names = chr(CELL_END).join(map(str, range(width))) + chr(ROW_END)
    text = b"".join([names.encode(), found.plain.data])
    return pl.read_csv(text, separator=chr(CELL_END), eol_char=chr(ROW_END), quote_char=None, infer_schema=False)


def _parse_separator(separator: str) -> str | None:
    by_name = {"\\t": "\t"} | {name: character for character, name in _NAMES.items()}
    if separator not in by_name and not re.fullmatch(r"[\t !#-~]", separator):
        raise InputError(f"--separator must be one character, or tab, space or none, not {separator!r}.")
    return by_name.get(separator, separator)


def _detect_separator(start: bytes) -> str | None:
    """Pick the separator that gives the most rows the same number of cells, or None for a single column."""
    best = None
    best_share = 0.0
    for separator in filter(None, _NAMES):
        widths = scan(start, separator).widths[:_SAMPLE_ROWS]
        tally = Counter(widths[widths > 1].tolist())
        if not tally or (separator == " " and best):
            continue
        width = max(tally, key=lambda w: (tally[w], w))
        share = tally[width] / len(widths)
        if separator == " ":
            viable = share > 0.7 and (width > 2 or (widths[0] == 2 and bool(re.search(rb"\d", start))))
        else:
            viable = widths[0] > 1 or (share >= 0.5 and not _one_number_a_line(start))
        if viable and share > best_share:
            best = separator
            best_share = share
    return best


def _one_number_a_line(start: bytes) -> bool:
    lines = [line for line in start[:10_000].decode(errors="ignore").splitlines()[1:] if line.strip()]
    grouped = re.compile(r"\D*\d+(\.\d{3})*(,\d+|(,\d{3})+(\.\d+)?)?\D*")
    return all(like_a_number(line) and grouped.fullmatch(line) for line in lines[:_SAMPLE_ROWS])
