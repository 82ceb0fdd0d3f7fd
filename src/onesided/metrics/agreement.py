"""The swap set between a shadow run (the challenger) and the system that really decided (the champion)."""

from typing import Any

import polars as pl

from onesided.metrics.logs import as_book, beside_records

_CELLS = {
    "both accept": (True, True),
    "only they accept": (False, True),
    "only we accept": (True, False),
    "both reject": (False, False),
}


def agreement(book: Any) -> pl.DataFrame:
    """Tabulate the swap set: a row for each of the four ways in which two systems can agree or disagree.

    `bad_rate` is observed, and so exists only where the other system accepted. `estimated_bad_rate` is our model's
    estimate. For the cases that only we would accept there is nothing else, and nothing has tested it.

    Args:
        book: A frame of shadow decisions, as from `Decisions.to_frame()`, with two more columns: `recorded`, what
            the other system decided, and `good`, which is empty where unknown. Or a desk's `to_frame()`.
    """
    if isinstance(book, pl.DataFrame) and "kind" in book.columns and "recorded" not in book.columns:
        book = beside_records(book)
    frame = as_book(book, ["accept", "p_good", "recorded", "good"])
    rows = []
    for cell, (ours, theirs) in _CELLS.items():
        part = frame.filter(pl.col("accept") == ours, pl.col("recorded") == theirs)
        good = pl.when(theirs).then(pl.col("good"))
        figures = {"good": good.sum(), "bad": (~good).sum(), "pending": good.null_count()}
        rows.append(
            part.select(
                cell=pl.lit(cell),
                cases=pl.len(),
                **{name: pl.when(theirs).then(count) for name, count in figures.items()},
                bad_rate=(~good).mean(),
                estimated_bad_rate=1 - pl.col("p_good").mean(),
            )
        )
    return pl.concat(rows)
