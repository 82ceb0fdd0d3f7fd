"""How well estimates fit the outcomes: their calibration, and their Gini."""

from typing import Any

import numpy as np
import polars as pl

from onesided.metrics.intervals import Z, share_interval
from onesided.utils.arrays import Flags, Floats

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


MIN_OF_EACH = 5
"""With fewer good or fewer bad cases than this, nothing is measured."""


def gini(score: Floats, good: Flags, *, minus: Floats | None = None) -> list[float] | None:
    """Return 2 AUC - 1 with its 95% interval by DeLong's method; with `minus`, by how much it exceeds that score's.

    >>> gini(np.arange(20.0), np.arange(20) >= 10)
    [1.0, 1.0, 1.0]
    """
    if min(good.sum(), (~good).sum()) < MIN_OF_EACH:
        return None
    of_goods, of_bads = _placements(score, good)
    if minus is not None:
        other = _placements(minus, good)
        of_goods = of_goods - other[0]
        of_bads = of_bads - other[1]
    value = 2 * of_goods.mean() - (minus is None)
    margin = 2 * Z * np.sqrt(of_goods.var(ddof=1) / len(of_goods) + of_bads.var(ddof=1) / len(of_bads))
    return [float(value), float(max(value - margin, -1)), float(min(value + margin, 1))]


def ks(score: Floats, good: Flags) -> list[float] | None:
    """Return the largest gap between the bad and the good cases' distributions, with a 95% interval.

    The interval is that of the gap at the score where it is largest. With few cases the largest gap errs high.
    """
    if min(good.sum(), (~good).sum()) < MIN_OF_EACH:
        return None
    goods, bads = (np.sort(score[side]).searchsorted(score, "right") / side.sum() for side in (good, ~good))
    at = abs(bads - goods).argmax()
    gap = abs(bads[at] - goods[at])
    margin = Z * np.sqrt(goods[at] * (1 - goods[at]) / good.sum() + bads[at] * (1 - bads[at]) / (~good).sum())
    return [float(gap), float(max(gap - margin, 0)), float(min(gap + margin, 1))]


def _placements(score: Floats, good: Flags) -> tuple[Floats, Floats]:
    """The share of bad cases that each good one outscores, and of good ones that outscore each bad one. Ties halve."""
    goods = np.sort(score[good])
    bads = np.sort(score[~good])

    def below(others: Floats, own: Floats) -> Floats:
        return (others.searchsorted(own) + others.searchsorted(own, "right")) / (2 * len(others))

    return below(bads, score[good]), 1 - below(goods, score[~good])
