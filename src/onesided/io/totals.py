"""Detection of rows of totals, which would otherwise be read as huge loans."""

import re
from functools import cache

import numpy as np
import polars as pl

from onesided.io.parsing import numbers
from onesided.io.parsing.survey import NO_VALUE
from onesided.utils.arrays import Floats, Integers

_TOTAL = r"(sub|grand)? ?(totals?|totaal|totale|sum|summe|insgesamt|gesamt\w*|\w*ergebnis)"
_SUBTOTAL = rf"(?i)(^|\s){_TOTAL}\W*$"
_LABEL = re.compile(rf"(?i)\b({_TOTAL}|average|mean|mittelwert|count|anzahl|number of)\b")
_LAST_ROWS, _GROUP_COLUMNS = 3, 3


def totals_in(body: pl.DataFrame) -> Integers:
    """Find the rows that hold the sum, mean or count of those above, and are marked by a label or an empty cell.

    A last row with an empty cell and no word but "Total" need not add up, since rows may have been filtered out.
    """
    filled = [column for column in body if column.count()]
    if len(body) < 2 or not filled:
        return np.empty(0, dtype=int)
    last = range(max(len(body) - _LAST_ROWS, 1), len(body))
    grouped = (column for column in filled[:_GROUP_COLUMNS] if not numbers.like_a_number(column.drop_nulls()[0]))
    candidates = sorted(
        {*last, *(i for column in (filled[0], *grouped) for i in column.str.contains(_SUBTOTAL).arg_true())}
    )

    @cache
    def amounts(name: str) -> list[Floats]:
        return [reading.to_numpy() for reading in numbers.readings(body[name]).drop("unit")]

    totals: list[int] = []
    for i in candidates[-len(body) // 2 - 1 :]:
        cells = {n: c for n, c in body.row(i, named=True).items() if c and c.strip().lower() not in NO_VALUE}
        words = [cell for cell in cells.values() if not numbers.like_a_number(cell)]
        others = [word for word in words if not _LABEL.search(word) and word.lower() != "all"]
        if others or len(words) == len(cells):
            continue  # A real case has other text too, even if its employer is called Total.
        gap = any(n not in cells and body[n].null_count() <= len(totals) + _LAST_ROWS for n in (c.name for c in filled))
        if not (words or (gap and i == len(body) - 1 > 2)):
            continue
        sums = (_summarises(amounts(n), i, totals, labelled=bool(words)) for n, c in cells.items() if c not in words)
        says_total = gap and i in last and len(words) == 1 and re.fullmatch(rf"(?i)\W*{_TOTAL}\W*", words[0])
        if says_total or (any(sums) if words else all(sums)):
            totals.append(i)
    return np.array(totals, dtype=int)


def _summarises(readings: list[Floats], row: int, totals: list[int], *, labelled: bool) -> bool:
    """Whether a column's cell in `row` sums up the cases above it, or those since the last total."""
    for values in readings:
        above = np.delete(values[:row], totals)
        since = values[max(totals, default=-1) + 1 : row]
        above = above[~np.isnan(above)]
        since = since[~np.isnan(since)]
        # A flag or a small count may equal such a figure by chance.
        figures = [
            part.sum() for part in (above, since) if np.count_nonzero(part) > (not labelled) and abs(part).max() > 9
        ]
        if labelled and len(np.unique(above)) > 1 and abs(above).max() > 9:
            figures += [above.mean(), row - len(totals)]
        if np.isclose(values[row], figures, rtol=1e-4, atol=0).any():
            return True
    return False
