"""Calibration: predicted against observed good rates."""

from typing import Any

import polars as pl

from onesided.metrics.intervals import share_interval

_MIN_CASES = 50


def calibration(book: pl.DataFrame, bands: int) -> list[dict[str, Any]]:
    """Split the cases with an outcome into equal bands by `p_good`, and give each band's predicted and true rate."""
    ended = book.drop_nulls(["good", "p_good"]).sort("p_good", maintain_order=True)
    count = min(bands, max(len(ended) // _MIN_CASES, 1))
    parts = ended.with_columns(band=pl.int_range(pl.len()) * count // pl.len()).partition_by("band")
    return [
        {"cases": len(p), "predicted": p["p_good"].mean(), "good_rate": share_interval(int(p["good"].sum()), len(p))}
        for p in parts
    ]
