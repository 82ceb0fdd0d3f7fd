"""The population stability index (PSI): how unlike the earlier values a column's later ones are."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onesided.data.cases import Cases
from onesided.utils.arrays import Integers

MIN_ROWS = 100
_PSI_THRESHOLD, _BINS = 0.2, 10


def binned(earlier: NDArray[Any], later: NDArray[Any]) -> tuple[Integers, Integers]:
    """Put both sets of cells into bins that follow from the earlier ones. Empty cells have a bin of their own."""
    if earlier.dtype == object:
        return _by_category(earlier, later)
    filled = np.sort(earlier[~np.isnan(earlier)])
    edges = np.unique(filled[np.arange(1, _BINS) * len(filled) // _BINS]) if len(filled) else filled
    # A number that fills a tenth or more gets a bin of its own, so that both a fall from it and a rise show.
    usual = edges[filled.searchsorted(edges, "right") - filled.searchsorted(edges) >= len(filled) / _BINS]
    edges = np.sort(np.r_[edges, np.nextafter(usual, np.inf)])
    before, after = (
        np.where(np.isnan(cells), len(edges) + 1, edges.searchsorted(cells, "right")) for cells in (earlier, later)
    )
    return before, after


def _by_category(earlier: NDArray[Any], later: NDArray[Any]) -> tuple[Integers, Integers]:
    """The bins are the ten commonest categories, the other known ones, the empty cell, and new values.

    An earlier cell counts as new if no other has its value. So a column of ids that always brings new ones is stable.
    """
    rare, empty, new = range(_BINS, _BINS + 3)
    counts = Counter(earlier.tolist())
    common = {value: i for i, (value, count) in enumerate(counts.most_common(_BINS)) if count > 1}
    bin_of = dict.fromkeys(counts, rare) | common | {"": empty}
    before = [bin_of[cell] if counts[cell] > 1 or not cell else new for cell in earlier.tolist()]
    after = [bin_of.get(cell, new) for cell in later.tolist()]
    return np.array(before, dtype=np.intp), np.array(after, dtype=np.intp)


def psi(before: Integers, after: Integers, weights: Sequence[Integers | None] = (None, None)) -> float:
    """Return sum (a - b) ln(a / b) over the shares of each bin, with half a case added to each that is in use.

    >>> round(psi(np.repeat([0, 1], [5000, 5000]), np.repeat([0, 1], [2000, 8000])), 2)
    0.42
    """
    counts = np.array([np.bincount(*each, 2 * _BINS + 2) for each in zip((before, after), weights, strict=True)])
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
            index = psi(*binned(earlier.column(name), recent.column(name)))
            found |= {name: index} if is_drift(index, len(earlier), len(recent)) else {}
    return dict(sorted(found.items(), key=lambda item: -item[1]))
