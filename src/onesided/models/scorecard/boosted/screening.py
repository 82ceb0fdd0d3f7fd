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
    """Of more than `max_unscreened` columns, keep those that pass Benjamini and Hochberg's test, or the best few."""
    names = rows.cases.names
    if len(names) <= max_unscreened or not len(rows):
        return list(names)
    chances = p_values(rows.cases, residual, variance)
    order = chances.argsort(kind="stable")
    # Many weak columns look like noise one by one, but not together.
    weak = chances[(chances > 1 / len(names)) & (chances < 1)]
    if (0.5 - weak.mean() if len(weak) else 0) * np.sqrt(12 * len(weak)) > _WEAK_COLUMNS_Z:
        return list(names)
    passed = chances[order] <= _FALSE_DISCOVERY_RATE * np.arange(1, len(names) + 1) / len(names)
    return [PRIOR, *(names[j] for j in order[: max(_MIN_KEPT, np.flatnonzero(passed).max(initial=0) + 1)])]


def significant_columns(rows: TrainingRows, residual: Floats, variance: Floats) -> list[str]:
    """Keep only the columns that matter beyond reasonable doubt, by Bonferroni's test."""
    passed = p_values(rows.cases, residual, variance) * len(rows.cases.names) < _SIGNIFICANCE
    return [name for name, keep in zip(rows.cases.names, passed, strict=True) if keep]


def p_values(cases: Cases, residual: Floats, variance: Floats) -> Floats:
    """For each column, a chi-squared test of whether the labels' `residual` differs between its bins."""
    some = thinned(cases, _MAX_ROWS)
    cases = cases[some]
    residual = residual[some]
    variance = variance[some]
    return np.array([_p_value(_bins(cases.column(name)), residual, variance) for name in cases.names])


def _bins(cells: NDArray[Any]) -> Integers:
    """Thirds of a numeric column and its empty cells, or the commonest categories and the rest."""
    if cells.dtype == object:
        common = {value: i + 1 for i, (value, _) in enumerate(Counter(cells.tolist()).most_common(_MAX_CATEGORIES))}
        return np.array([common.get(cell, 0) for cell in cells.tolist()])
    filled = np.sort(cells[thinned(cells, 1000)])
    filled = filled[~np.isnan(filled)]
    low, high = filled[[len(filled) // 3, 2 * len(filled) // 3]] if len(filled) else (0, 0)
    return np.asarray((cells > low) * 1 + (cells >= high) + 3 * np.isnan(cells))


def _p_value(bins: Integers, residual: Floats, variance: Floats) -> float:
    total = np.bincount(bins, residual)
    spread = np.bincount(bins, variance)
    total -= spread * total.sum() / max(spread.sum(), 1e-9)
    freedom = np.count_nonzero(spread) - 1
    return float(scipy.special.chdtrc(freedom, (total**2 / (spread + 0.5)).sum())) if freedom > 0 else 1.0
