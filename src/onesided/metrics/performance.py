"""How well estimates fit the outcomes: their calibration, their Gini and their KS."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from onesided.metrics.intervals import Z, share_interval
from onesided.utils.arrays import Flags, Floats, Integers, Rows

MIN_OF_EACH = 5
"""With fewer good or fewer bad cases than this, no ranking is measured."""
_MIN_CASES = 50


@dataclass(frozen=True, eq=False)
class Labels:
    """Estimates with weighted outcomes. An open case is a good label with a weight below 1, and has not `ended`.

    Attributes:
        merged: How many cases share each row, and its weight.
    """

    p_good: Floats
    good: Flags
    weight: Floats
    ended: Flags
    merged: Integers

    @classmethod
    def of(cls, p_good: Floats, good: Flags) -> "Labels":
        """Labels for cases that have all ended."""
        return cls(p_good, good, np.ones(len(good)), np.ones(len(good), dtype=bool), np.ones(len(good), dtype=np.intp))

    def __len__(self) -> int:
        return len(self.good)

    def __getitem__(self, rows: Rows) -> "Labels":
        return Labels(self.p_good[rows], self.good[rows], self.weight[rows], self.ended[rows], self.merged[rows])

    def count(self, rows: Flags) -> int:
        return int(self.merged[rows].sum())

    @property
    def squares(self) -> Floats:
        """The sum of the squared weights of each row's cases."""
        return self.weight**2 / self.merged

    def counted(self) -> "Labels":
        """Leave out the cases that have no weight."""
        return self[self.weight > 0]

    @property
    def predicted_good(self) -> float:
        return float(np.average(self.p_good, weights=self.weight))

    def good_rate(self) -> list[float] | None:
        """The share that ends good, with Wilson's 95% interval for the number of cases that the weights are worth."""
        total = self.weight.sum()
        if not total:
            return None
        rate = float(self.weight @ self.good / total)
        variance = self.squares @ (self.good - rate) ** 2 / total**2
        is_mixed = self.good.any() and not self.good.all()
        count = rate * (1 - rate) / variance if is_mixed else total / max(self.weight.max(), 1)
        return share_interval(rate * count, count)

    def bad_rate(self) -> list[float] | None:
        """As `good_rate`. It is None while cases are open and so little has shown that under one bad case was due."""
        good = self.good_rate()
        if good is None or (not self.ended.all() and self.weight @ (1 - self.p_good) < 1):
            return None
        rate, low, high = good
        return [1 - rate, 1 - high, 1 - low]


def calibration(labels: Labels, bands: int) -> list[dict[str, Any]]:
    """Split the labels into bands of equal weight by `p_good`, and give each band's predicted and true rate."""
    labels = labels.counted()
    if not len(labels):
        return []
    labels = labels[labels.p_good.argsort(kind="stable")]
    total = labels.weight.sum()
    count = min(bands, max(int(min(total, len(labels))) // _MIN_CASES, 1))
    band = ((labels.weight.cumsum() - labels.weight) * count // total).clip(max=count - 1)
    parts = [labels[band == number] for number in np.unique(band)]
    return [
        {"cases": part.count(part.ended), "predicted": part.predicted_good, "good_rate": part.good_rate()}
        for part in parts
    ]


def gini(labels: Labels, *, minus: Floats | None = None) -> list[float] | None:
    """Return 2 AUC - 1 with its 95% interval by DeLong's method; with `minus`, by how much it exceeds that score's.

    >>> gini(Labels.of(np.arange(20.0), np.arange(20) >= 10))
    [1.0, 1.0, 1.0]
    """
    counted = labels.weight > 0
    labels = labels[counted]
    if _too_few(labels):
        return None
    placement = _placements(labels.p_good, labels)
    if minus is not None:
        placement = placement - _placements(minus[counted], labels)

    variance = 0.0
    for side in (labels.good, ~labels.good):
        weight = labels.weight[side]
        mean = np.average(placement[side], weights=weight)
        spread = labels.squares[side] @ (placement[side] - mean) ** 2
        variance += spread / weight.sum() ** 2 * len(weight) / (len(weight) - 1)
    value = 2 * mean - (minus is None)
    margin = 2 * Z * np.sqrt(variance)
    return [float(value), float(max(value - margin, -1)), float(min(value + margin, 1))]


def ks(labels: Labels) -> list[float] | None:
    """Return the largest gap between the bad and the good cases' distributions, with a 95% interval.

    The interval is that of the gap at the score where it is largest. With few cases the largest gap errs high.
    """
    labels = labels.counted()
    if _too_few(labels):
        return None
    sides = (labels[labels.good], labels[~labels.good])
    goods, bads = (_share_below(side.p_good, side.weight, labels.p_good, "right") for side in sides)
    widest = abs(bads - goods).argmax()
    gap = abs(bads[widest] - goods[widest])
    variance = 0.0
    for side, share in zip(sides, (goods[widest], bads[widest]), strict=True):
        variance += max(share * (1 - share), 0) * side.squares.sum() / side.weight.sum() ** 2
    margin = Z * np.sqrt(variance)
    return [float(gap), float(max(gap - margin, 0)), float(min(gap + margin, 1))]


def _too_few(labels: Labels) -> bool:
    return bool(min(labels.good.sum(), (~labels.good).sum()) < MIN_OF_EACH)


def _placements(score: Floats, labels: Labels) -> Floats:
    """The share of bad cases that each good one outscores, and of good ones that outscore each bad one. Ties halve."""

    def below(others: Flags) -> Floats:
        ends = (_share_below(score[others], labels.weight[others], score, side) for side in ("left", "right"))
        return np.asarray(sum(ends) / 2)

    return np.where(labels.good, below(~labels.good), 1 - below(labels.good))


def _share_below(values: Floats, weight: Floats, limits: Floats, side: Any) -> Floats:
    """The weighted share of `values` below each limit. On the "right" side, those equal to it count too."""
    order = values.argsort()
    cumulative = np.r_[0, weight[order].cumsum()]
    return np.asarray(cumulative[values[order].searchsorted(limits, side)] / cumulative[-1])
