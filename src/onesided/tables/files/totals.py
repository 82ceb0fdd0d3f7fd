"""Rows of totals, which would otherwise become huge loans."""

import re

import numpy as np
import polars as pl

from onesided._base.arrays import Integers
from onesided.tables.spelling import numbers

_LABEL = r"(?i)^\W*((sub|grand|column)\W?)?(totals?|totaal|totale|sum|summe|gesamt\w*|average|mean)\b|\b(sub)?total\W*$"
_LAST_ROWS = 3


def totals_in(body: pl.DataFrame) -> Integers:
    """The rows that have two of three signs: a word such as "Total", a gap where no case has one, and true sums.

    Subtotals are looked for only by a word in the first column.
    """
    filled = [column for column in body if column.count()]
    if len(body) < 2 or not filled:
        return np.empty(0, dtype=int)
    last = range(max(len(body) - _LAST_ROWS, 1), len(body))
    labelled = {i for i in last if any(cell and re.search(_LABEL, cell) for cell in body.row(i))}
    labelled.update(filled[0].str.contains(_LABEL).arg_true())
    if len(labelled) > max(len(body) / 2, 1):
        return np.empty(0, dtype=int)

    suspects = sorted(labelled | {len(body) - 1})
    picked = body[suspects]
    always = [a.name for a, b in zip(body, picked, strict=True) if a.null_count() == b.null_count() > 0]
    totals: list[int] = []
    for i, row in zip(suspects, picked.iter_rows(named=True), strict=True):
        gap = any(row[name] is None for name in always)
        words = sum(bool(cell) and not numbers.like_a_number(cell) for cell in row.values())
        if words > (i in labelled):
            continue  # A case has other text, also if its employer is called Total.
        if (gap and i in labelled) or ((gap or i in labelled) and i in last and _sums_up(body, i, totals, gap)):
            totals.append(i)
    return np.array(totals, dtype=int)


def _sums_up(body: pl.DataFrame, row: int, totals: list[int], unlabelled: bool) -> bool:
    """Whether one number of `row` is the sum of those above it; or, with no label to go by, each is."""
    above = np.arange(len(body)) < row
    above[totals] = False
    sums = []
    for column in body:
        if column[row] and numbers.like_a_number(column[row]):
            table = numbers.readings(column).drop("unit")
            ours, theirs = np.array(table.row(row), dtype=float), np.array(table.filter(above).sum().row(0))
            sums.append(bool((np.isclose(ours, theirs, rtol=1e-4, atol=0) & (ours != 0)).any()))
            if sums[-1] != unlabelled:
                break
    return bool(sums) and sums[-1] and (row >= 3 or not unlabelled)
