"""Columns whose recent values are unlike the earlier ones."""

from collections import Counter

import numpy as np

from onesided.data.cases import Cases

_MIN_ROWS = 100
_PSI_THRESHOLD = 0.2


def drifted(earlier: Cases, recent: Cases) -> dict[str, float]:
    """Return each column's population stability index if it is 0.2 above chance. Dates always drift, so are skipped."""
    found = {}
    for name, kind in earlier.schema.kind.items():
        if kind not in ("number", "text") or min(len(earlier), len(recent)) < _MIN_ROWS:
            continue
        before, after = earlier.column(name), recent.column(name)
        if kind == "text":
            common = {value: i for i, (value, _) in enumerate(Counter(before).most_common(10))}
            bins = [[common.get(cell, 10) for cell in cells] for cells in (before, after)]
        else:
            edges = np.append(np.unique(np.sort(before)[np.arange(1, 10) * len(before) // 10]), np.inf)
            bins = [np.searchsorted(edges, cells).tolist() for cells in (before, after)]
        old, new = ((np.bincount(each, minlength=12) + 0.5) / (len(each) + 6) for each in bins)
        index = float((new - old) @ np.log(new / old))
        if index > _PSI_THRESHOLD + 10 * (1 / len(earlier) + 1 / len(recent)):
            found[name] = index
    return dict(sorted(found.items(), key=lambda item: -item[1]))
