"""Finds the table among a sheet's or a text's rows: below any title, and above any notes."""

import re
from typing import Any

import numpy as np
import polars as pl

from onesided.io.cells import Cells
from onesided.io.parsing.labels import refuse_repeats, tidy
from onesided.io.parsing.numbers import like_a_number
from onesided.io.parsing.survey import NO_VALUE
from onesided.io.totals import totals_in
from onesided.utils.arrays import Flags, Integers, thinned
from onesided.utils.errors import InputError

_SAMPLE_ROWS, _MAX_NOTES = 200, 40
_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|(?=.{1,24}$)(([^\w\s]|[kmt]?(usd|eur|gbp|chf)|000s?|(?<=[$€£])(k|mn?|bn)|p\.a|(in|per|years?|yrs"
    r"|months?|days?|percent|thousands?|millions?|text|date|count|[dmy]{2,4}([-/.][dmy]{2,4})+)\b) ?)+"
)
_THOUSANDS = re.compile(r"(?<![\d.,])(?<!\d[' ])000s?(?![\d.,])")
_NOTE, _COUNT = re.compile(r"^([#(*`]|\w+: )"), re.compile(r"\(?\d+ (rows?|records?)")


def table_in(grid: pl.DataFrame, lines: Integers, widths: Integers | None, header: bool | None) -> Cells:
    """Extract the named columns from a file's non-empty rows, which are at `lines` and, in text, have `widths` cells.

    If `header` is None, the table's first row is a header unless it looks like data.
    """
    unit = "row" if widths is None else "line"
    top = [_filled(row) for row in grid.head(_SAMPLE_ROWS).iter_rows()]
    numeric = _numeric_columns(top)
    first = _first_row(top, lines, numeric)
    notices = []
    if header is None and not (header := not _like_data(top[first], top[first + 1 :], numeric)):
        notices.append(
            f"{unit.capitalize()} {lines[first]} looks like data, so it is read as a case, and the columns "
            "are named column_1, column_2 and so on. Pass --no-header to confirm that, or --header if it holds names."
        )
    start = first + bool(header)
    while header and start + 1 < len(top) and _like_a_subheading(top[start], numeric):
        start += 1
    names = top[first] if header else {}

    kept = np.arange(len(lines)) >= start
    kept[_repeats(grid, top[:start], numeric)] = False
    asides, doubts = _asides(grid, lines, widths, kept)
    kept[asides] = False
    notices += [f"Only {cell!r} is in {unit} {line}. It is read as a case, not a heading." for line, cell in doubts[:1]]
    kept[np.flatnonzero(kept)[totals_in(grid.filter(kept))]] = False
    body = grid.filter(kept) if not kept[start:].all() else grid[start:]
    used = [j for j, column in enumerate(body) if j in names or column.count()]
    if widths is not None and kept.any():
        _check_widths(grid, lines, widths, kept, int(widths[first]) if header else 0, max(names, default=-1) + 1)
    labels = [tidy(names.get(j, "")).replace("\n", " ").removesuffix(".") or f"column_{j + 1}" for j in used]
    refuse_repeats(labels)
    frame = pl.DataFrame([body.to_series(j).alias(label) for j, label in zip(used, labels, strict=True)])

    left_out = [i for i in np.flatnonzero(~kept).tolist() if not (header and i == first)]
    skipped = [(int(lines[i]), " ".join(_filled(grid.row(i)).values())[:60]) for i in left_out]
    facts = {"header": f"{unit} {lines[first]}" if header else "none"}
    return Cells(frame, lines[kept], unit, dict(zip(used, labels, strict=True)), facts, skipped, notices)


def _filled(row: tuple[Any, ...]) -> dict[int, str]:
    return {j: text for j, cell in enumerate(row) if cell and (text := cell.lstrip("\ufeff").strip())}


def _is_word(cell: str) -> bool:
    return not like_a_number(cell) and cell.lower() not in NO_VALUE and not re.match(r"#\w.*[!?]$", cell)


def _numeric_columns(top: list[dict[int, str]]) -> set[int]:
    """The columns in which the lower rows hold numbers or dates."""
    votes: dict[int, int] = {}
    for row in top[len(top) // 2 :][-30:]:
        for j, cell in row.items():
            votes[j] = votes.get(j, 0) + like_a_number(cell) - _is_word(cell)
    return {j for j, vote in votes.items() if vote > 0}


def _first_row(top: list[dict[int, str]], lines: Integers, numeric: set[int]) -> int:
    """Find the table's first row: the first to fill most columns, or a fuller one with words above all numbers."""
    widest = max(map(len, top))
    remark = [_like_a_remark(list(row.values()), widest) for row in top]
    # pandas leaves the name of its index empty, which matters where there are only two columns.
    full = [
        len(row) > widest / 2 or (widest == 2 and row.keys() == {1} and 1 in top[-1] and 0 in top[-1]) for row in top
    ]
    first = next((i for i in range(len(top)) if full[i] and not remark[i]), 0)
    if not numeric.isdisjoint(top[first]) and not any(_is_word(top[first].get(j, "")) for j in numeric):
        # With no header, a first case that is mostly empty is still a case.
        while first and not remark[first - 1] and len(top[first - 1]) > 1 and _like_data(top[first - 1], top, numeric):
            first -= 1
    for i in range(first + 1, min(len(top) - 1, first + _MAX_NOTES)):
        row = top[i]
        before = max(map(len, top[:i]))
        set_apart = lines[i] > lines[i - 1] + 1 and lines[i + 1] == lines[i] + 1
        wordy = numeric and all(_is_word(row.get(j, "")) for j in numeric) and not _like_units(row, numeric)
        wordy = wordy and row != top[first]
        if (len(row) > before and (wordy or set_apart)) or (len(row) == before and wordy and set_apart):
            first = i
    return first


def _like_a_remark(cells: list[str], widest: int) -> bool:
    stated = len(cells) <= 2 and [cell.endswith(":") for cell in cells] in ([], [True], [True, False])
    return stated or (len(cells) < widest and cells[0].startswith("#") and cells[0] != "#")


def _like_data(row: dict[int, str], below: list[dict[int, str]], numeric: set[int]) -> bool:
    if all(cell == str(j) for j, cell in row.items()) and len(row) > 1:  # pandas numbers columns that have no names.
        return False
    recurring = [any(other.get(j) == cell for other in below) for j, cell in row.items() if j not in numeric]
    counted = numeric & row.keys()
    if not counted:
        return len(row) > 1 and all(recurring)
    words = any(_is_word(row[j]) or _is_heading(row[j], [other.get(j, "") for other in below]) for j in counted)
    years = all(re.fullmatch(r"(19|20)\d\d", row[j]) for j in counted)
    return not words and (any(recurring) or not (years and recurring))


def _is_heading(cell: str, below: list[str]) -> bool:
    """Whether a cell such as "30 days" or "2023-01" is a heading for the plain numbers below it."""
    not_plain = re.compile(r"[^\W\deE]|\d[-/]\d")
    plain_below = bool(below) and not any(map(not_plain.search, below))
    return plain_below and cell.lower() not in NO_VALUE and bool(not_plain.search(cell))


def _like_units(row: dict[int, str], numeric: set[int]) -> bool:
    cells = [_THOUSANDS.sub("k", cell) for cell in row.values() if cell.lower() not in NO_VALUE]
    units = all(map(_UNIT.fullmatch, row.values())) and not any(map(like_a_number, cells))
    return units and any(not re.search(r"\d\W*$|^\W?\s*-$|^k$", cell) for cell in cells) and bool(numeric & row.keys())


def _like_a_subheading(row: dict[int, str], numeric: set[int]) -> bool:
    """Whether a row under the header holds units, a label for most columns of numbers, or a line as SQL tools draw."""
    cells = [_THOUSANDS.sub("k", row[j]) for j in numeric & row.keys() if row[j].lower() not in NO_VALUE]
    labels = all(_is_word(cell) and re.fullmatch(r"\D*([^\W\d]|%)\D*|\W", cell) for cell in cells)
    line = all(re.fullmatch(r"[-=+:]+", cell) for cell in row.values()) and len("".join(row.values())) > 2 * len(row)
    return line or _like_units(row, numeric) or (labels and len(cells) > max(1, len(numeric) / 2))


def _repeats(frame: pl.DataFrame, heads: list[dict[int, str]], numeric: set[int]) -> list[int]:
    """Find the rows that repeat the header or a row beside it, as where pages or files were joined."""
    found = []
    for head in heads:
        if (numeric or len(head) > 1) and (words := [j for j in head if not like_a_number(head[j])]):
            alike = frame.to_series(words[-1]).str.contains(head[words[-1]], literal=True).arg_true()
            found += [i for i in alike if _filled(frame.row(i)) == head]
    return found


def _asides(
    grid: pl.DataFrame, lines: Integers, widths: Integers | None, kept: Flags
) -> tuple[list[int], list[tuple[int, str]]]:
    """Find the rows of one cell that are headings or notes, and the line and cell of those that only may be."""
    counts = grid.select(pl.sum_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    lone = np.flatnonzero(kept & (counts == 1))
    full = np.flatnonzero(kept & (counts > 1))
    if not len(lone) or not len(full):
        return [], []
    if len(lone) > len(full):  # So many are sparse cases, except perhaps at the end.
        lone = lone[lone > full[-1]][-_MAX_NOTES:]
    whole = full[counts[full] >= np.median(counts[full])]
    usual = [set(map(_shape, column.drop_nulls())) for column in grid[whole[thinned(whole, _SAMPLE_ROWS)]]]
    gapless = lines[full[-1]] - lines[full[0]] == full[-1] - full[0]
    asides: list[int] = []
    doubts: list[tuple[int, str]] = []
    for i, row in zip(lone.tolist(), map(_filled, grid[lone].iter_rows()), strict=True):
        for j, cell in row.items():
            below = i > full[-1]
            padded = widths is not None and widths[i] > 1
            inside = not below and grid.width > 2
            odd = _shape(cell) not in usual[j] and _shape(cell)[0] and cell.lower() not in NO_VALUE
            prose = odd and not any(usual[:j]) and (inside or cell.count(" ") > (below and padded))
            marked = _NOTE.match(cell) and _shape(cell) not in usual[j] and not like_a_number(cell.strip("()"))
            spaced = gapless and not padded and lines[i] > lines[i - 1] + 1
            if below and (_COUNT.match(cell) or (_is_word(cell.lstrip("#")) and (prose or marked or spaced))):
                return [*asides, *range(i, len(grid))], doubts
            if prose and not below:
                asides.append(i)
            elif inside and (odd or re.fullmatch(r"(19|20)\d\d|\D+", cell)) and cell.lower() not in NO_VALUE:
                doubts.append((lines[i], cell))
    return asides, doubts


def _shape(cell: str) -> tuple[bool, ...]:
    """Whether a cell has a letter, a digit, a space, and the mark of a note."""
    return tuple(bool(re.search(kind, cell)) for kind in (r"[^\W\d]", r"\d", r"\S \S", _NOTE))


def _check_widths(grid: pl.DataFrame, lines: Integers, widths: Integers, kept: Flags, head: int, named: int) -> None:
    """Refuse a row with too few or too many cells. The header has `head` cells, or 0, with names up to `named`."""
    usual = int(np.bincount(widths[kept]).argmax())
    last_filled = np.zeros(len(kept), dtype=int)
    for j in range(min(named or usual, usual) - 1, grid.width):
        last_filled[grid.to_series(j).is_not_null().to_numpy()] = j + 1
    needed = named or min(usual, int(last_filled[kept].max()))
    short = widths < needed
    # A separator inside a cell pushes the row's last value past the last name, even if all rows end in a separator.
    long = (last_filled > (head or usual)) | ((widths > usual) & (last_filled > needed))
    wrong = kept & (short | long)
    if wrong.any():
        i = wrong.argmax()
        cause = "A cell that holds the separator needs quotes."
        if short[i]:
            cause = "It seems to be cut short" + ", or to be a heading" * int(widths[i] == 1) + "."
        if head and (widths[kept] == head + 1).all():
            cause = "If the first cell names the row, as R writes it, add a name for it to the header."
        others = "the header has" if head else "the others have"
        found = last_filled[i] if long[i] else widths[i]
        raise InputError(f"Line {lines[i]} has {found} cells, but {others} {needed}. {cause}")
