"""The segments that the drift detector monitors, held as ranges of bins so that sums over them are cheap."""

from dataclasses import dataclass

import numpy as np

from onesided.models.scorecard.basis import Basis
from onesided.models.scorecard.change_points import Segment
from onesided.utils.arrays import Floats, Integers
from onesided.utils.compiled import compiled

_MIN_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Segments:
    """Segment k is the cases that have a bin in [first[k], stop[k]).

    Bins are those of a basis, then one that holds everyone, then two for each change point: outside and inside.
    """

    column: Integers
    first: Integers
    stop: Integers
    bins: int
    shifts: int

    @classmethod
    def of(cls, basis: Basis, shifts: int, sample_bins: Integers) -> "Segments":
        """Make a segment of each side of a knot, category and empty cell, unless tiny; everyone; and change points."""
        spans = []
        for j, (start, end) in enumerate(zip(basis.starts.tolist(), basis.starts[1:].tolist(), strict=False)):
            if j < len(basis.schema.numeric):
                spans += [span for k in range(start + 1, end - 1) for span in ((start, k), (k, end - 1))]
                spans.append((end - 1, end))
            else:
                spans += [(k, k + 1) for k in range(start, end - 1)]
        everyone = int(basis.starts[-1])
        first, stop = np.array(spans, dtype=np.int64).reshape(-1, 2).T
        below = np.r_[0, np.bincount(sample_bins.ravel(), minlength=everyone).cumsum()] / max(len(sample_bins), 1)
        sizeable = abs(below[stop] - below[first] - 0.5) < 0.5 - _MIN_SHARE
        special = everyone + 2 * np.arange(shifts + 1)
        column = np.r_[basis.owners[first[sizeable]], len(basis.names) + np.arange(shifts + 1)]
        return cls(column, np.r_[first[sizeable], special], np.r_[stop[sizeable], special + 1], special[-1] + 1, shifts)

    def __len__(self) -> int:
        return len(self.first)

    @property
    def plain(self) -> int:
        """How many segments are defined by a column. They come first, then everyone, then the change points'."""
        return len(self) - self.shifts - 1

    @property
    def ranges(self) -> tuple[Integers, Integers, Integers]:
        """The segments as `contains` takes them."""
        return self.column, self.first, self.stop

    def totals(self, bins: Integers, values: Floats) -> Floats:
        """For each segment, the sum of its cases' rows of `values`."""
        return _totals(bins, np.ascontiguousarray(values), self.first, self.stop, self.bins)

    def shares(self, bins: Integers) -> Floats:
        """The share of the cases that is in each segment."""
        return self.totals(bins, np.ones((len(bins), 1)))[:, 0] / max(len(bins), 1)

    def shortfalls(self, bins: Integers, by_column: Floats) -> Floats:
        """Return how much lower `by_column` is on average inside each plain segment than outside, in its own column."""
        centred = (by_column - by_column.mean(axis=0)).ravel()
        below = np.r_[0, np.bincount(bins[:, : by_column.shape[1]].ravel(), centred, self.bins).cumsum()] / len(bins)
        share = self.shares(bins)
        shortfall: Floats = (below[self.first] - below[self.stop]) / np.maximum(share * (1 - share), 1e-3)
        return shortfall[: self.plain]

    def describe(self, k: int, basis: Basis) -> Segment:
        """Return segment k as a condition on its column. It must not be the segment of a known change point."""
        first, stop = int(self.first[k]), int(self.stop[k])
        if first == basis.starts[-1]:
            return Segment()
        j = int(basis.owners[first])
        name, start, end = basis.names[j], basis.starts[j], basis.starts[j + 1]
        if name in basis.schema.textual:
            return Segment(name, value=basis.categories[basis.schema.textual[name]][first - start])
        if stop == end:
            return Segment(name, value="")
        return Segment(name, basis.knots[first] if first > start else -np.inf, basis.knots[stop])


@compiled
def contains(segments: tuple[Integers, Integers, Integers], k: int, bins: Integers, i: int) -> bool:
    """Return whether segment k holds case i. `segments` is `Segments.ranges`."""
    column, first, stop = segments
    at = bins[i, column[k]]
    return bool((first[k] <= at) & (at < stop[k]))


@compiled
def _totals(bins: Integers, values: Floats, first: Integers, stop: Integers, count: int) -> Floats:
    below = np.zeros((count + 1, values.shape[1]))
    for i in range(len(bins)):
        for at in bins[i]:
            for g in range(values.shape[1]):
                below[at + 1, g] += values[i, g]
    for at in range(count):
        for g in range(values.shape[1]):
            below[at + 1, g] += below[at, g]
    totals = np.empty((len(first), values.shape[1]))
    for k in range(len(first)):
        for g in range(values.shape[1]):
            totals[k, g] = below[stop[k], g] - below[first[k], g]
    return totals
