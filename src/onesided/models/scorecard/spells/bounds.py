"""Placing the bounds of a numeric segment where the outcomes say, and not at the nearest knots."""

import numpy as np

from onesided.models.scorecard.segment import Segment
from onesided.utils.arrays import Floats

_BOUND_COST = 2.0
"""A second bound must add this much to the log likelihood."""


def sharpened(segment: Segment, cells: Floats, evidence: Floats) -> Segment:
    """Return the range of the segment's column that holds the most evidence. A bound lies midway between two cells.

    >>> sharpened(Segment("x"), np.arange(6.0), np.array([-9, -9, 9, 9, -9, -9]))
    Segment(column='x', low=1.5, high=3.5, value=None)
    """
    filled = np.isfinite(cells)
    values, place = np.unique(cells[filled], return_inverse=True)
    if len(values) < 2:
        return segment
    bounds = np.r_[-np.inf, np.maximum(values[:-1] / 2 + values[1:] / 2, np.nextafter(values[:-1], np.inf)), np.inf]
    below = np.r_[0, np.bincount(place, evidence[filled]).cumsum()]
    cost = _BOUND_COST * np.isfinite(bounds)
    high = 1 + int(np.argmax((below - cost)[1:] - np.minimum.accumulate(below + cost)[:-1]))
    low = int(np.argmin((below + cost)[:high]))
    if np.isinf(bounds[[low, high]]).all():
        return segment
    return Segment(segment.column, float(bounds[low]), float(bounds[high]))
