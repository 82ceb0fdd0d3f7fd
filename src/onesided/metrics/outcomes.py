"""The figures that most tables give for some of a book's cases: as expected at the end, and as realised so far."""

from typing import Any

import numpy as np

from onesided.metrics.book import Book
from onesided.metrics.intervals import interval
from onesided.utils.arrays import Flags

Row = dict[str, Any]


def share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None


def outcomes(book: Book, rows: Flags) -> Row:
    """Count the cases, and give the bad rate and the profit of those among them that have or will have an outcome."""
    followed = book.weight * (rows & book.followed)
    ended = book.weight * (rows & book.ended)
    is_known = followed.any()
    return {
        "cases": book.count(rows),
        "ended": book.count(rows & book.ended),
        "open": book.count(rows & book.open),
        **interval("bad_rate", book.forecast.bad_rate(followed) if is_known else None),
        **interval("profit", book.forecast.total_profit(followed) if is_known else None),
        "bad_so_far": book.count(rows & book.bad),
        "profit_so_far": float(ended @ np.nan_to_num(book.profit)) if is_known else None,
    }
