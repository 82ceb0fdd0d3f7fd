"""How sure a difference over seeds is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


class Difference(NamedTuple):
    """A mean difference with its 95% interval; one run gives no interval."""

    mean: float
    low: float | None
    high: float | None

    @property
    def within_noise(self) -> bool | None:
        return None if self.low is None or self.high is None else self.low <= 0 <= self.high


def paired_difference(first: Sequence[float], second: Sequence[float]) -> Difference:
    """Student's interval for the mean of first - second, where each pair saw the same stream.

    >>> [round(value, 2) for value in paired_difference([11, 22, 33], [10, 20, 30])]
    [2.0, -0.48, 4.48]
    """
    gaps = np.subtract(first, second)
    mean = float(gaps.mean())
    if len(gaps) < 2:
        return Difference(mean, None, None)
    margin = float(stdtrit(len(gaps) - 1, 0.975) * gaps.std(ddof=1) / np.sqrt(len(gaps)))
    return Difference(mean, mean - margin, mean + margin)
