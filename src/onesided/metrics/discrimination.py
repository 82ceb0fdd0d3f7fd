"""How well a score tells good cases from bad ones."""

import numpy as np
from scipy.stats import rankdata

from onesided.metrics.intervals import Z
from onesided.utils.arrays import Flags, Floats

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
        of_goods, of_bads = of_goods - other[0], of_bads - other[1]
    value = 2 * of_goods.mean() - (minus is None)
    margin = 2 * Z * np.sqrt(of_goods.var(ddof=1) / len(of_goods) + of_bads.var(ddof=1) / len(of_bads))
    return [float(value), float(max(value - margin, -1)), float(min(value + margin, 1))]


def _placements(score: Floats, good: Flags) -> tuple[Floats, Floats]:
    """The share of bad cases that each good one outscores, and of good ones that outscore each bad one. Ties halve."""
    rank = rankdata(score)
    goods, bads = rank[good] - rankdata(score[good]), rank[~good] - rankdata(score[~good])
    return goods / len(bads), 1 - bads / len(goods)
