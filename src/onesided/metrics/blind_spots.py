"""Segments that a baseline rejects, and that would have paid."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from onesided.data.cases import Cases
from onesided.data.formulas import as_written
from onesided.metrics.intervals import Z, share_interval
from onesided.utils.arrays import Flags, Floats, halved

_MAX_SPOTS, _MIN_CASES, _FIRST_CONDITIONS = 3, 30, 12
_MAX_SHARE, _NEARLY_ALL = 0.75, 0.98
_FALSE_POSITIVE_RATE = 0.01
_STANDARD_ERRORS = 2.5
"""While searching, a segment's profit is lowered by this many standard errors."""
_MIN_PAIR_GAIN = 1.2


class BlindSpot(NamedTuple):
    """A profitable rejected segment. Figures are [value, low, high], measured on cases held out from the search."""

    words: str
    measured: Flags
    good_rate: list[float]
    profit: list[float]
    formula: str | None = None
    """The segment as a rule; None if it is all of the rejections."""


def blind_spots(cases: Cases, rejected: Flags, good: Flags, profit: Floats) -> list[BlindSpot]:
    """Find up to three disjoint, profitable segments of the `rejected` cases, each defined by one or two conditions."""
    if rejected.sum() < 4 * _MIN_CASES:
        return []
    searched = halved(len(cases)) & rejected
    conditions = list(_conditions(cases, searched))
    holds = np.array([inside for _, _, inside in conditions], dtype=bool).reshape(len(conditions), len(cases))
    search = holds[:, searched].astype(np.float32)
    amounts = profit[searched]
    sums = np.column_stack([np.ones(len(amounts)), amounts, amounts**2]).astype(np.float32)
    free = rejected
    found: list[BlindSpot] = []
    for _ in range(_MAX_SPOTS if conditions else 0):
        weights = sums * free[searched, None]
        alone = search @ weights
        single = _profit_lower_bound(alone)
        # A pair of conditions may pay though neither does alone, so pairs start from those with the highest lift.
        lift = (alone[:, 1] - alone[:, 0] * amounts.mean()) / np.sqrt(alone[:, 2] + 1e-30)
        best = single.max()
        chosen = [int(single.argmax())]
        needed = best * _MIN_PAIR_GAIN if best > 0 else 0
        for first in (-lift).argsort()[:_FIRST_CONDITIONS].tolist():
            paired = _profit_lower_bound(search @ (weights * search[first, :, None]))
            if paired.max() > max(needed, best):
                best = paired.max()
                chosen = [first, int(paired.argmax())]
        if best <= 0:
            break
        inside = free & holds[chosen].all(axis=0)
        if inside.sum() > _MAX_SHARE * free.sum() and profit[searched & free & ~inside].sum() >= 0:
            chosen = []
            inside = free  # The conditions set nothing apart.
        measured = inside & ~searched
        free = free & ~inside
        total = profit[measured].sum()
        error = np.sqrt((profit[measured] ** 2).sum())
        if measured.sum() >= _MIN_CASES and total > scipy.special.ndtri(1 - _FALSE_POSITIVE_RATE / _MAX_SPOTS) * error:
            # Add to the description a condition that separates the segment from similar cases that were accepted.
            alike = holds[chosen].all(axis=0) & ~rejected
            common = holds[:, inside].mean(axis=1) >= _NEARLY_ALL
            accepted_matches = np.where(common, holds[:, alike].sum(axis=1), np.inf)
            chosen = [int(accepted_matches.argmin())] * bool(accepted_matches.min() < alike.sum() / 2) + chosen
            words = " and ".join(conditions[i][0] for i in chosen) or "The rejections as a whole"
            words += ", apart from those above" * bool(found)
            rate = share_interval(good[measured].sum(), measured.sum())
            formula = " and ".join(conditions[i][1] for i in chosen) or None
            found.append(BlindSpot(words, measured, rate or [], [total, total - Z * error, total + Z * error], formula))
        else:
            break
    return found


def _profit_lower_bound(sums: Floats) -> Floats:
    count, total, squares = sums.T
    return np.where(count >= _MIN_CASES, total - _STANDARD_ERRORS * np.sqrt(squares), -np.inf)


def _conditions(cases: Cases, searched: Flags) -> Iterator[tuple[str, str, Flags]]:
    """Yield simple conditions: each in words, as a formula, and as the cases that meet it."""
    for name, kind in cases.schema.kind.items():
        cells = cases.column(name)
        column = as_written(name)
        if kind == "text":
            for value, _ in Counter(cells[searched]).most_common(12):
                yield (
                    f"{name} is {value or 'empty'}",
                    f"{column} == {value!r}" if value else f"{column} is None",
                    cells == value,
                )
            continue
        filled = np.sort(cells[searched & ~np.isnan(cells)])
        if len(filled) < searched.sum():
            yield f"{name} is empty", f"{column} is None", np.isnan(cells)
        edges = filled[np.arange(1, 8) * len(filled) // 8] if len(filled) else filled
        for edge in np.unique([round(e) if kind == "date" else float(f"{e:.3g}") for e in edges]).tolist():
            shown = str(np.datetime64(edge, "D")) if kind == "date" else f"{edge:,.10g}"
            limit = repr(shown) if kind == "date" else f"{edge:.15g}"
            yield f"{name} above {shown}", f"{column} > {limit}", cells > edge
            yield f"{name} up to {shown}", f"{column} <= {limit}", cells <= edge
