"""Leaving out columns that show no sign of mattering, where there are many."""

from collections import Counter
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from onesided.data.cases import PRIOR, Cases
from onesided.models.protocols import TrainingRows
from onesided.utils.arrays import Floats, Integers, thinned

_MAX_ROWS, _MAX_CATEGORIES = 20_000, 16
_MIN_KEPT = 8
_WEAK_COLUMNS_Z = 2.0
_FALSE_DISCOVERY_RATE, _SIGNIFICANCE = 0.1, 0.002


def useful_columns(rows: TrainingRows, residual: Floats, variance: Floats, max_unscreened: int) -> list[str]:
    """Select columns by the Benjamini-Hochberg procedure, but keep at least the best few.

    A table of at most `max_unscreened` columns is kept whole.
    """
    names = rows.cases.names
    if len(names) <= max_unscreened or not len(rows):
        return list(names)
    p = p_values(rows.cases, residual, variance)

    # Many weak columns look like noise one by one, but not together. Under noise a p-value is uniform, with a mean of
    # 1/2 and a variance of 1/12, so a z-test on their mean tells.
    weak = p[(p > 1 / len(names)) & (p < 1)]
    if len(weak) and (0.5 - weak.mean()) * np.sqrt(12 * len(weak)) > _WEAK_COLUMNS_Z:
        return list(names)

    order = p.argsort(kind="stable")
    passed = p[order] <= _FALSE_DISCOVERY_RATE * np.arange(1, len(names) + 1) / len(names)
    discoveries = np.flatnonzero(passed).max(initial=0) + 1
    kept = order[: max(_MIN_KEPT, discoveries)]
    return [PRIOR, *(names[j] for j in kept)]


def significant_columns(rows: TrainingRows, residual: Floats, variance: Floats) -> list[str]:
    """Keep only the columns that matter beyond reasonable doubt, by Bonferroni's test."""
    passed = p_values(rows.cases, residual, variance) * len(rows.cases.names) < _SIGNIFICANCE
    return [name for name, keep in zip(rows.cases.names, passed, strict=True) if keep]


def p_values(cases: Cases, residual: Floats, variance: Floats) -> Floats:
    """For each column, the p-value of a chi-squared score test of whether the `residual` differs between its bins."""
    sampled = thinned(cases, _MAX_ROWS)
    cases = cases[sampled]
    residual = residual[sampled]
    variance = variance[sampled]
    return np.array([_p_value(_bins(cases.column(name)), residual, variance) for name in cases.names])


def _bins(cells: NDArray[Any]) -> Integers:
    """Bin a numeric column by its tertiles, with empty cells apart; or a text column by its commonest values."""
    if cells.dtype == object:
        commonest = Counter(cells.tolist()).most_common(_MAX_CATEGORIES)
        bin_of = {value: i + 1 for i, (value, _) in enumerate(commonest)}
        return np.array([bin_of.get(cell, 0) for cell in cells.tolist()])
    filled = np.sort(cells[thinned(cells, 1000)])
    filled = filled[~np.isnan(filled)]
    low, high = filled[[len(filled) // 3, 2 * len(filled) // 3]] if len(filled) else (0, 0)
    tertile = (cells > low).astype(int) + (cells >= high)
    return np.where(np.isnan(cells), 3, tertile)


def _p_value(bins: Integers, residual: Floats, variance: Floats) -> float:
    bin_residual = np.bincount(bins, residual)
    bin_variance = np.bincount(bins, variance)
    bin_residual -= bin_variance * bin_residual.sum() / max(bin_variance.sum(), 1e-9)  # Takes out a common intercept.
    degrees_of_freedom = np.count_nonzero(bin_variance) - 1
    if degrees_of_freedom <= 0:
        return 1.0
    statistic = (bin_residual**2 / (bin_variance + 0.5)).sum()
    return float(scipy.special.chdtrc(degrees_of_freedom, statistic))
