"""Placing the bounds of a numeric segment where the outcomes say, and not at the nearest knots."""

import numpy as np

from onesided.models.scorecard.segment import Segment
from onesided.utils.arrays import Floats

_BOUND_COST = 2.0
"""Each finite bound must add this much to the log likelihood."""


def sharpened(segment: Segment, cells: Floats, evidence: Floats) -> Segment:
    """Return the range of the segment's column whose rows have the largest sum of `evidence` (a maximum subarray).

    `evidence` is each row's log likelihood ratio for a spell. A bound lies midway between two cells.

    >>> sharpened(Segment("x"), np.arange(6.0), np.array([-9, -9, 9, 9, -9, -9]))
    Segment(column='x', low=1.5, high=3.5, value=None)
    """
    filled = np.isfinite(cells)
    values, place = np.unique(cells[filled], return_inverse=True)
    if len(values) < 2:
        return segment
    midpoints = values[:-1] / 2 + values[1:] / 2
    midpoints = np.maximum(midpoints, np.nextafter(values[:-1], np.inf))  # Rounding must not reach the lower value.
    bounds = np.r_[-np.inf, midpoints, np.inf]
    evidence_below = np.r_[0, np.bincount(place, evidence[filled]).cumsum()]
    cost = _BOUND_COST * np.isfinite(bounds)

    # The range from bound i to bound j scores as_high[j] - as_low[i].
    as_high = evidence_below - cost
    as_low = evidence_below + cost
    best_low_so_far = np.minimum.accumulate(as_low)
    high = 1 + int(np.argmax(as_high[1:] - best_low_so_far[:-1]))
    low = int(np.argmin(as_low[:high]))
    if np.isinf(bounds[[low, high]]).all():
        return segment
    return Segment(segment.column, float(bounds[low]), float(bounds[high]))
