"""The table of stability: each month's applicants, against those of the model's training period."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onesided.data.cases import Cases
from onesided.metrics.book import Book
from onesided.metrics.drift import MIN_ROWS, binned, is_drift, psi
from onesided.metrics.outcomes import Row
from onesided.metrics.periods import months_of
from onesided.utils.arrays import Flags

SCORE = "(score)"
_FIRST_CASES = 500


class Baseline(NamedTuple):
    """All applicants of a model's training period, accepted or not, as far as they are known.

    Attributes:
        promoted, since: The number of the version that a person promoted, and when. The first model has neither.
    """

    applicants: Cases
    promoted: int | None = None
    since: float = -np.inf


def stability(book: Book, baselines: Sequence[Baseline]) -> Iterator[Row]:
    """Yield the PSI of the score and of each column in each month. A promotion brings a new baseline from its month."""
    starts = [-1, *(_first_row_of_month(book, baseline.since) for baseline in baselines[1:]), len(book)]
    for baseline, start, stop in zip(baselines, starts, starts[1:], strict=False):
        rows = np.zeros(len(book), dtype=bool)
        rows[max(start, 0) : stop] = True
        if rows.any():
            yield from _against(book, rows & ~book.erased, baseline)


def _first_row_of_month(book: Book, time: float) -> int:
    return int(np.count_nonzero(book.months < months_of(np.array([time]))[0]))


def _against(book: Book, rows: Flags, baseline: Baseline) -> Iterator[Row]:
    """Compare these rows' months with the baseline or, where that lacks a column, with the first of those months."""
    months, counts = np.unique(book.months[rows], return_counts=True)
    if not len(months):
        return
    last_early = months[counts.cumsum().searchsorted(min(_FIRST_CASES, rows.sum() / 4))]
    early = rows & (book.months <= last_early)
    in_month = {month: rows & (book.months == month) for month in months.tolist()}
    trained_on = baseline.applicants.names if len(baseline.applicants) >= MIN_ROWS else ()
    kinds = book.features.schema.kind
    for name in [SCORE, *(name for name in kinds if kinds[name] in ("number", "text"))]:
        cells = book.p_good if name == SCORE else book.features.column(name)
        usable = ~np.isnan(cells) if name == SCORE else True
        if name in trained_on and baseline.applicants.column(name).dtype == cells.dtype:
            before: NDArray[Any] = baseline.applicants.column(name)
            merged_before = None
            against = "the training period"
            later = in_month
        else:
            before = cells[early & usable]
            merged_before = book.merged[early & usable]
            against = f"the cases up to {last_early}"
            later = {month: members for month, members in in_month.items() if month > last_early}
        if len(before) < MIN_ROWS:
            continue
        bins_before, bins = binned(before, cells)
        for month, members in later.items():
            after = bins[members & usable]
            if len(after) >= MIN_ROWS:
                index = psi(bins_before, after, (merged_before, book.merged[members & usable]))
                yield {
                    "column": name,
                    "month": month,
                    "psi": index,
                    "drifted": bool(is_drift(index, len(before), len(after))),
                    "against": against,
                    "promoted": baseline.promoted if month == months[0] else None,
                }
