"""How each protected group fared."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from onesided.engine.protected import groups_by_column
from onesided.metrics.book import Book
from onesided.metrics.forecast import effective_share
from onesided.metrics.intervals import Z, share_interval
from onesided.utils.arrays import Flags

SMALL = 100
"""A group with fewer cases is marked as small, and is the benchmark for accept rates only if all are small."""

_accept, _bad = pl.col("accept"), pl.col("p_bad")


def group_figures(books: Sequence[pl.DataFrame], groups: pl.Series) -> dict[str, dict[str, Any]]:
    """Compute each group's rates as [value, low, high]. `groups` has an entry for each row of the table.

    The books are runs on the same cases, so counts are averaged over them, and the intervals are those of one run.
    """
    book = pl.concat(books)
    # Sample weights are scaled so that a group's add up to its effective number of cases.
    weight = pl.col("weight") if "weight" in book.columns else pl.repeat(1.0, pl.len())
    weight = weight * weight.sum() / (weight**2).sum()
    merged = pl.col("merged") if "merged" in book.columns else pl.repeat(1, pl.len())
    flags = {
        "weighed": pl.lit(True),
        "accepted": _accept,
        "ended": _accept & _bad.is_not_null(),
        "bad": _accept * _bad,
        "good": 1 - _bad,
        "turned_away": ~_accept * (1 - _bad),
    }
    counts = (
        book.group_by(groups.gather(book["row"]).alias("group"))
        .agg(
            cases=merged.sum(),
            explored=pl.col("explored").sum(),
            good_rejected=flags["turned_away"].sum(),
            **{name: (weight * flag).sum() for name, flag in flags.items()},
        )
        .with_columns(pl.exclude("group") / len(books))
        .sort("group")
    )
    large = counts.filter(pl.col("cases") >= SMALL)
    best = (large if len(large) else counts).sort(pl.col("accepted") / pl.col("weighed"), "group").row(-1, named=True)
    return {
        row["group"]: {
            "cases": row["cases"],
            "small": row["cases"] < SMALL,
            "accept_rate": share_interval(row["accepted"], row["weighed"]),
            "ratio_to_highest": _ratio(row, best),
            "share_of_exploration": share_interval(row["explored"], float(counts["explored"].sum())),
            "bad_rate": share_interval(row["bad"], row["ended"]),
            "good_rejected": row["good_rejected"],
            "good_rejected_rate": share_interval(row["turned_away"], row["good"]),
        }
        for row in counts.iter_rows(named=True)
    }


def groups_in_book(book: Book, protected: Sequence[str], bands: Mapping[str, Sequence[float]]) -> dict[str, Any]:
    """The figures of each protected column's groups on a desk, which cannot know how many good cases it turned away."""
    columns = groups_by_column(book.cases, protected, bands)
    decisions = pl.DataFrame({name: getattr(book, name) for name in ("accept", "explored", "weight", "merged")})
    decisions = decisions.with_row_index("row").with_columns(p_bad=pl.lit(None, pl.Float64)).filter(~book.erased)
    found = {}
    for column, groups in columns.items() if len(decisions) else ():
        found[column] = group_figures([decisions], pl.Series(groups.tolist()))
        for name, figures in found[column].items():
            members = (groups == name) & ~book.erased
            figures["bad_rate"] = _bad_rate(book, members & book.accept & book.followed)
            figures["good_rejected"] = None
            for key, accept in (("overridden_to_accept", True), ("overridden_to_decline", False)):
                figures[key] = int((members & book.overridden & (book.accept == accept)).sum())
    return found


def _bad_rate(book: Book, rows: Flags) -> list[float] | None:
    """The bad rate expected at the end. Its interval covers the luck of these cases, and the forecast's own error."""
    weight = book.weight * rows
    if not weight.any():
        return None
    count = weight.sum() * effective_share(weight)
    rate = float(np.average(book.forecast.chance, weights=weight))
    luck = max(rate * (1 - rate), 1e-12) / count
    worth = count * luck / (luck + book.forecast.deviation(weight / weight.sum()) ** 2)
    return share_interval(rate * worth, worth)


def _ratio(group: dict[str, Any], best: dict[str, Any]) -> list[float] | None:
    """Katz's interval for a ratio of two rates, with half a case added so that it exists at 0."""
    if not best["accepted"]:
        return None
    if group["group"] == best["group"]:
        return [1.0, 1.0, 1.0]
    ratio = group["accepted"] / group["weighed"] / (best["accepted"] / best["weighed"])
    (a, n), (b, m) = ((row["accepted"] + 0.5, row["weighed"] + 0.5) for row in (group, best))
    centre = a / n / (b / m)
    spread = np.exp(Z * np.sqrt(1 / a - 1 / n + 1 / b - 1 / m))
    return [ratio, float(min(ratio, centre / spread)), float(max(ratio, centre * spread))]
