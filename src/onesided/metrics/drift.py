"""The population stability index (PSI): how unlike the earlier values a column's later ones are."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onesided.data.cases import Cases
from onesided.utils.arrays import Integers

MIN_ROWS = 100
_PSI_THRESHOLD, _BINS = 0.2, 10


def binned(earlier: NDArray[Any], cells: NDArray[Any]) -> Integers:
    """Put cells into the tenths of the `earlier` ones, or into their ten commonest categories and the rest.

    Empty cells have a bin of their own. So has a number that fills a tenth or more, and then both a fall from it and
    a rise show.
    """
    if earlier.dtype == object:
        common = {value: i for i, (value, _) in enumerate(Counter(earlier.tolist()).most_common(_BINS))}
        return np.array([common.get(cell, _BINS) for cell in cells.tolist()], dtype=np.intp)
    filled = np.sort(earlier[~np.isnan(earlier)])
    edges = np.unique(filled[np.arange(1, _BINS) * len(filled) // _BINS]) if len(filled) else filled
    usual = edges[filled.searchsorted(edges, "right") - filled.searchsorted(edges) >= len(filled) / _BINS]
    edges = np.sort(np.r_[edges, np.nextafter(usual, np.inf)])
    return np.where(np.isnan(cells), len(edges) + 1, edges.searchsorted(cells, "right"))


def psi(before: Integers, after: Integers) -> float:
    """Return sum (a - b) ln(a / b) over the shares of each bin, with half a case added to each that is in use.

    >>> round(psi(np.repeat([0, 1], [5000, 5000]), np.repeat([0, 1], [2000, 8000])), 2)
    0.42
    """
    counts = np.array([np.bincount(bins, minlength=2 * _BINS + 2) for bins in (before, after)])
    old, new = (each / each.sum() for each in counts[:, counts.any(axis=0)] + 0.5)
    return float((new - old) @ np.log(new / old))


def is_drift(index: Any, earlier: Any, later: Any) -> Any:
    """Whether an index is 0.2 above what chance gives with these numbers of cases."""
    return index > _PSI_THRESHOLD + _BINS * (1 / earlier + 1 / later)


def drifted(earlier: Cases, recent: Cases) -> dict[str, float]:
    """Return the index of each column that has drifted, the largest first. Dates always drift, so are skipped."""
    found: dict[str, float] = {}
    for name, kind in earlier.schema.kind.items():
        if kind in ("number", "text") and min(len(earlier), len(recent)) >= MIN_ROWS:
            before = earlier.column(name)
            index = psi(binned(before, before), binned(before, recent.column(name)))
            found |= {name: index} if is_drift(index, len(earlier), len(recent)) else {}
    return dict(sorted(found.items(), key=lambda item: -item[1]))
