"""Confidence intervals for a share, and for a difference over seeds."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import scipy

Z = float(NormalDist().inv_cdf(0.975))


def share_interval(hits: float, count: float) -> list[float] | None:
    """A share with Wilson's 95% interval; None for no cases.

    >>> [round(end, 3) for end in share_interval(8, 10)]
    [0.8, 0.49, 0.943]
    """
    if not count:
        return None
    centre = hits + Z**2 / 2
    margin = Z * np.sqrt(max(hits * (1 - hits / count), 0) + Z**2 / 4)
    return [hits / count, *(float(np.clip(end / (count + Z**2), 0, 1)) for end in (centre - margin, centre + margin))]


class Difference(NamedTuple):
    """A mean difference with its 95% interval; one run gives no interval."""

    mean: float
    low: float | None
    high: float | None

    @property
    def within_noise(self) -> bool | None:
        return None if self.low is None or self.high is None else self.low <= 0 <= self.high


def paired_difference(first: Sequence[float], second: Sequence[float], shared_variance: float = 0) -> Difference:
    """Student's interval for the mean of first - second, where each pair saw the same stream.

    `shared_variance` is the variance of noise that is common to all pairs, which their spread cannot show.

    >>> [round(value, 2) for value in paired_difference([11, 22, 33], [10, 20, 30])]
    [2.0, -0.48, 4.48]
    """
    gaps = np.subtract(first, second)
    mean = float(gaps.mean())
    if len(gaps) < 2:
        return Difference(mean, None, None)
    over_runs = scipy.special.stdtrit(len(gaps) - 1, 0.975) * gaps.std(ddof=1) / np.sqrt(len(gaps))
    margin = float(np.hypot(over_runs, Z * np.sqrt(shared_variance)))
    return Difference(mean, mean - margin, mean + margin)


def interval(name: str, figure: list[float] | None) -> dict[str, float | None]:
    """Spread a value and the ends of its interval over three columns of a table."""
    keys = (name, f"{name}_low", f"{name}_high")
    return dict(zip(keys, map(float, figure), strict=True)) if figure else dict.fromkeys(keys)
