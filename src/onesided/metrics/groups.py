"""How each protected group fared."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from onesided.metrics.intervals import Z, share_interval

SMALL = 100
"""A group with fewer cases is marked as small, and is the benchmark for accept rates only if all are small."""

_accept, _good = pl.col("accept"), pl.col("good")


def group_figures(books: Sequence[pl.DataFrame], groups: pl.Series) -> dict[str, dict[str, Any]]:
    """Compute each group's rates as [value, low, high]. `groups` has an entry for each row of the table.

    The books are runs on the same cases, so counts are averaged over them, and the intervals are those of one run.
    """
    book = pl.concat(books)
    counts = (
        book.group_by(groups.gather(book["row"]).alias("group"))
        .agg(
            cases=pl.len(),
            accepted=_accept.sum(),
            explored=pl.col("explored").sum(),
            ended=(_accept & _good.is_not_null()).sum(),
            bad=(_accept & ~_good).sum(),
            good=_good.sum(),
            turned_away=(_good & ~_accept).sum(),
        )
        .with_columns(pl.exclude("group") / len(books))
        .sort("group")
    )
    large = counts.filter(pl.col("cases") >= SMALL)
    best = (large if len(large) else counts).sort(pl.col("accepted") / pl.col("cases"), "group").row(-1, named=True)
    return {
        row["group"]: {
            "cases": row["cases"],
            "small": row["cases"] < SMALL,
            "accept_rate": share_interval(row["accepted"], row["cases"]),
            "ratio_to_highest": _ratio(row, best),
            "share_of_exploration": share_interval(row["explored"], float(counts["explored"].sum())),
            "bad_rate": share_interval(row["bad"], row["ended"]),
            "good_rejected": row["turned_away"],
            "good_rejected_rate": share_interval(row["turned_away"], row["good"]),
        }
        for row in counts.iter_rows(named=True)
    }


def _ratio(group: dict[str, Any], best: dict[str, Any]) -> list[float] | None:
    """Katz's interval for a ratio of two rates, with half a case added so that it exists at 0."""
    if not best["accepted"]:
        return None
    if group["group"] == best["group"]:
        return [1.0, 1.0, 1.0]
    ratio = group["accepted"] / group["cases"] / (best["accepted"] / best["cases"])
    (a, n), (b, m) = ((row["accepted"] + 0.5, row["cases"] + 0.5) for row in (group, best))
    centre = a / n / (b / m)
    spread = np.exp(Z * np.sqrt(1 / a - 1 / n + 1 / b - 1 / m))
    return [ratio, float(min(ratio, centre / spread)), float(max(ratio, centre * spread))]
