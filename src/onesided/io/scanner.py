"""Finds the rows and cells of delimited text.

polars cannot say how many cells a row had or on which line it began, and takes neither a quote after a space nor
mixed line ends. So this one pass settles all that, and leaves polars a text with no quotes to split into columns.
"""

from itertools import accumulate, pairwise, repeat
from typing import NamedTuple

import numpy as np

from onesided.io.parallel import on_all_cores
from onesided.utils.arrays import Integers
from onesided.utils.compiled import compiled

CELL_END, ROW_END = 0x1F, 0x1E
_PIECE = 2**22
_TAB, _LF, _CR, _SPACE, _QUOTE = 9, 10, 13, 32, 34


class Scan(NamedTuple):
    """Text stripped of quotes (`plain`), with the first line and the number of cells of each non-empty row."""

    plain: Integers
    lines: Integers
    widths: Integers
    open_quote_line: int
    """The line of a quote that is not properly closed, or 0."""
    last_line: int


def scan_in_pieces(content: bytes, separator: str | None) -> list[Scan]:
    """Scan pieces of the text in parallel. If a cut falls inside quotes, scan the text again as one piece."""
    cuts = [0]
    while cut := content.find(b"\n", cuts[-1] + _PIECE) + 1:
        cuts.append(cut)
    pieces = (memoryview(content)[start:stop] for start, stop in pairwise([*cuts, len(content)]))
    scans = on_all_cores(scan, pieces, repeat(separator), worthwhile=len(cuts) > 1)
    if len(scans) > 1 and any(found.open_quote_line for found in scans):
        return [scan(content, separator)]
    before = accumulate((found.last_line - 1 for found in scans), initial=0)
    return [s._replace(lines=s.lines + n) for s, n in zip(scans, before, strict=False)]


def scan(content: bytes | memoryview, separator: str | None) -> Scan:
    """Find the rows and cells, and strip unquoted cells. If the separator is a space, a run of spaces counts as one."""
    data = np.frombuffer(content, np.uint8)
    line_ends = int(np.count_nonzero(data == _LF) + np.count_nonzero(data == _CR))
    return _scan(data, -1 if separator is None else ord(separator), line_ends + 1)


@compiled
def _scan(data: Integers, separator: int, max_rows: int) -> Scan:
    size = np.uint64(len(data))
    one = np.uint64(1)  # Unsigned, since a signed index costs a test for wrapping.
    plain = np.empty(len(data) + 1, np.uint8)
    lines = np.empty(max_rows, np.int64)
    widths = np.empty(max_rows, np.int64)
    i = out = row_start = np.uint64(0)
    rows = width = open_quote_line = 0
    line = first_line = 1
    filled = False
    while i <= size:
        while i < size and (data[i] == _SPACE or (data[i] == _TAB and separator != _TAB)):
            i += one
        start = kept = out
        if i < size and data[i] == _QUOTE:
            opened = line
            closed = False
            i += one
            while i < size and not closed:
                byte = data[i]
                i += one
                if byte == _QUOTE and not (i < size and data[i] == _QUOTE):
                    closed = True
                    continue
                if byte == _QUOTE or (byte == _CR and i < size and data[i] == _LF):
                    i += one
                line += byte in (_LF, _CR)
                plain[out] = _LF if byte == _CR else _SPACE if byte in (CELL_END, ROW_END) else byte
                out += one
            kept = out
            filled = filled or separator < 0
            # A stray quote would pair up with one further down, and swallow the rows between them.
            runs_on = line > opened and i < size and data[i] > _SPACE and data[i] != separator
            if not open_quote_line and (runs_on or not closed):
                open_quote_line = opened
        while i < size:
            byte = data[i]
            if byte == separator:
                break
            if byte < _SPACE:
                if byte in (_LF, _CR):
                    break
                byte = _SPACE if byte in (0, 0x1A, CELL_END, ROW_END) else byte
            plain[out] = byte
            i = i + one
            out = out + one
        while out > kept and (plain[out - one] == _SPACE or plain[out - one] == _TAB):
            out -= one

        length = int(np.int64(out - start))
        ends_row = i == size or data[i] != separator
        filled |= length > 0
        if ends_row and separator == _SPACE and width and not length and data[i - one] == _SPACE:
            out = out - one
            width = width - 1
        plain[out] = ROW_END if ends_row else CELL_END
        out = out + one
        width = width + 1
        if ends_row:
            if filled:
                lines[rows] = first_line
                widths[rows] = width
                rows = rows + 1
                row_start = out
            if i + one < size and data[i] == _CR and data[i + one] == _LF:
                i += one
            out = row_start
            width = 0
            filled = False
            line = first_line = line + 1
        i += one
    return Scan(plain[:out], lines[:rows], widths[:rows], open_quote_line, line - 1)
