"""The segments that are watched for spells, held as ranges of bins so that sums over them are cheap."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from onesided.data.cases import Cases
from onesided.data.values import Values
from onesided.models.scorecard.basis import Basis
from onesided.models.scorecard.fitted import FeatureLayout
from onesided.models.scorecard.segment import Segment
from onesided.utils.arrays import Floats, Integers
from onesided.utils.compiled import compiled

_FULL_SHARE = 0.02
"""Below this share of the cases, a segment's prior odds of a spell fall in proportion to its share."""
_LEAST_SHARE = 2e-4
_MAX_IDS = 200

Ranges = tuple[Integers, Integers, Integers]


@dataclass(frozen=True, eq=False)
class Candidates:
    """Candidate k is the cases whose bin in `column[k]` lies in [first[k], stop[k]).

    The columns of bins are the layout's: one for each column of the basis, one that holds everyone, and one for each
    segment with a weight of its own. After those comes one for each of `ids`.

    Attributes:
        prior: Each candidate's relative prior odds of a spell; 1 for all but small segments.
        bins: The number of bins.
        everyone: The candidate that holds all cases. Those of the layout's segments follow it.
        ids: Some columns, each with the values that are watched though they are too rare for the basis.
    """

    column: Integers
    first: Integers
    stop: Integers
    prior: Floats
    bins: int
    everyone: int
    ids: tuple[tuple[str, tuple[Any, ...]], ...] = ()

    @classmethod
    def of(cls, layout: FeatureLayout, sample: Cases) -> "Candidates":
        """Watch each side of each knot, each bin, everyone, the layout's segments, and the sample's commonest ids."""
        basis = layout.basis
        first, stop = _bin_ranges(basis)
        basis_bins = int(basis.starts[-1])
        bin_counts = np.bincount(layout.bins(sample).ravel(), minlength=basis_bins)
        count_below = np.r_[0, bin_counts.cumsum()]
        share = (count_below[stop] - count_below[first]) / max(len(sample), 1)
        # A row's track record holds its own outcome by now, so a range of records would always seem to be in a spell.
        is_record = np.array([name in layout.record_names for name in basis.names], dtype=bool)
        kept = (share > 0) & (share < 1 - _FULL_SHARE) & ~is_record[basis.owners[first]]
        prior = np.minimum(share[kept] / _FULL_SHARE, 1)

        # After the basis's bins come one for everyone, then an outside and an inside for each segment.
        extra = np.arange(len(layout.segments) + 1)
        inside_bins = basis_bins + 2 * extra
        candidates = cls(
            column=np.r_[basis.owners[first[kept]], len(basis.names) + extra],
            first=np.r_[first[kept], inside_bins],
            stop=np.r_[stop[kept], inside_bins + 1],
            prior=np.r_[prior, np.ones(len(extra))],
            bins=basis_bins + 2 * len(extra) - 1,
            everyone=len(prior),
        )
        return candidates.with_ids(layout, sample, sample)

    def with_ids(self, layout: FeatureLayout, cases: Cases, sample: Cases) -> "Candidates":
        """Also watch the ids that come most often among `cases`. `sample` tells how common each is."""
        candidates = self
        basis = layout.basis
        categories = dict(zip(basis.schema.textual, basis.categories, strict=True))
        for name in layout.id_columns(cases.schema):
            watched = set(categories.get(name, ()))
            for column, watched_ids in self.ids:
                if column == name:
                    watched.update(watched_ids)
            by_frequency = Counter(cases.column(name).tolist()).most_common()
            repeated = (value for value, count in by_frequency if count > 1 and value == value)  # NaN is no id.
            values = tuple(value for value in repeated if value not in watched)[:_MAX_IDS]
            if not values:
                continue
            counts = Counter(sample.column(name).tolist())
            share = np.array([counts[value] for value in values]) / max(len(sample), 1)
            bins = candidates.bins + np.arange(len(values))
            candidates = replace(
                candidates,
                column=np.r_[candidates.column, np.full(len(values), candidates.column.max() + 1)],
                first=np.r_[candidates.first, bins],
                stop=np.r_[candidates.stop, bins + 1],
                prior=np.r_[candidates.prior, share.clip(_LEAST_SHARE, _FULL_SHARE) / _FULL_SHARE],
                bins=candidates.bins + len(values) + 1,
                ids=(*candidates.ids, (name, values)),
            )
        return candidates

    def without_values(self, gone: Values) -> "Candidates":
        ids = tuple((name, gone.masked(name, values)) for name, values in self.ids)
        return self if ids == self.ids else replace(self, ids=ids)

    def __len__(self) -> int:
        return len(self.first)

    @property
    def ranges(self) -> Ranges:
        """The candidates as `contains` takes them."""
        return self.column, self.first, self.stop

    def bins_of(self, cases: Cases, known: Integers) -> Integers:
        """Add the bins of the cases' ids to their `known` bins, which are at least those of the layout."""
        missing = self._width - known.shape[1]
        if not missing:
            return known
        bins = np.empty((len(cases), self._width), np.int32)
        bins[:, : known.shape[1]] = known
        for j, (name, bin_of, other_bin) in enumerate(self._id_bins[-missing:], known.shape[1]):
            cells = cases.column(name).tolist()
            bins[:, j] = np.fromiter(map(bin_of.get, cells, repeat(other_bin)), np.int32, len(cases))
        return bins

    def bins_of_book(self, layout: FeatureLayout, cases: Cases) -> Integers:
        """The bins of a book's cases. They are remembered, since between two fits a book only grows at its end."""
        (known,) = self._book
        newer = cases[len(known) :]
        self._book[0] = np.vstack([known, self.bins_of(newer, layout.bins(newer))])
        return self._book[0][: len(cases)]

    def totals(self, bins: Integers, values: Floats) -> Floats:
        """For each candidate, the sum of its cases' rows of `values`."""
        return np.asarray(self.totals_by_period(bins, values, np.zeros(len(bins), np.int64), 1)[0])

    def totals_by_period(self, bins: Integers, values: Floats, period: Integers, periods: int) -> Floats:
        """For each period and each candidate, the sum of its cases' rows of `values`."""
        return _totals(bins, np.ascontiguousarray(values, dtype=float), period, periods, self.ranges, self.bins)

    def shares(self, bins: Integers) -> Floats:
        """The share of the cases that is in each candidate."""
        return self.totals(bins, np.ones((len(bins), 1)))[:, 0] / max(len(bins), 1)

    def shortfalls(self, bins: Integers, by_column: Floats) -> Floats:
        """For each candidate, return the mean of `by_column` outside it minus the mean inside it.

        `by_column` has the shape of `bins`, and each candidate reads its own column.
        """
        centred = (by_column - by_column.mean(axis=0)).ravel()
        bin_totals = np.bincount(bins.ravel(), centred, self.bins)
        below = np.r_[0, bin_totals.cumsum()] / len(bins)
        share = self.shares(bins)
        return np.asarray((below[self.first] - below[self.stop]) / np.maximum(share * (1 - share), _LEAST_SHARE))

    def describe(self, k: int, layout: FeatureLayout) -> Segment:
        """Return candidate k as a condition on its column."""
        basis = layout.basis
        first = int(self.first[k])
        stop = int(self.stop[k])
        j = int(self.column[k])
        if j >= len(basis.names):
            beyond_basis = j - len(basis.names)
            segments = (Segment(), *layout.segments)
            if beyond_basis < len(segments):
                return segments[beyond_basis]
            name, values = self.ids[beyond_basis - len(segments)]
            first_of_column = int(self.column.searchsorted(j))
            return Segment.of_value(name, values[k - first_of_column])
        name = basis.names[j]
        start = basis.starts[j]
        end = basis.starts[j + 1]
        if name in basis.schema.textual:
            categories = basis.categories[basis.schema.textual[name]]
            return Segment(name, value=categories[first - start])
        if stop == end:  # A numeric column's last bin holds its empty cells.
            return Segment(name, value="")
        low = basis.knots[first] if first > start else -np.inf
        return Segment(name, low, basis.knots[stop])

    @cached_property
    def _width(self) -> int:
        return int(self.column[-1]) + 1

    @cached_property
    def _book(self) -> list[Integers]:
        """The cache of `bins_of_book`. It is a list of one array, so that a frozen instance can replace that."""
        return [np.empty((0, self._width), np.int32)]

    @cached_property
    def _id_bins(self) -> list[tuple[str, dict[Any, int], int]]:
        """For each of `ids` its column, the bin of each value, and the bin of any other."""
        id_bins = []
        start = self.bins - sum(len(values) + 1 for _, values in self.ids)
        for name, values in self.ids:
            bin_of = {value: start + i for i, value in enumerate(values)}
            other_bin = start + len(values)
            id_bins.append((name, bin_of, other_bin))
            start = other_bin + 1
        return id_bins


def _bin_ranges(basis: Basis) -> tuple[Integers, Integers]:
    """Return the first bin and the stop of each range of bins that may be a candidate."""
    ranges = list[tuple[int, int]]()
    for j, (start, end) in enumerate(pairwise(basis.starts.tolist())):
        last = end - 1  # The bin of a numeric column's empty cells, or of a text column's rare values.
        if j < len(basis.schema.numeric):
            for knot in range(start + 1, last):
                ranges += [(start, knot), (knot, last)]
            single_bins = [*range(start + 1, last - 1), last]  # The lowest and the highest bin are ranges already.
        else:
            single_bins = list(range(start, last))
        ranges += [(k, k + 1) for k in single_bins]
    first, stop = np.array(ranges, dtype=np.int64).reshape(-1, 2).T
    return first, stop


@compiled
def contains(candidates: Ranges, k: int, bins: Integers, i: int) -> bool:
    """Return whether candidate k holds case i."""
    column, first, stop = candidates
    bin_index = bins[i, column[k]]
    return bool((first[k] <= bin_index) & (bin_index < stop[k]))


@compiled
def _totals(bins: Integers, values: Floats, period: Integers, periods: int, candidates: Ranges, count: int) -> Floats:
    """Sum `values` by period and bin, then take each candidate's range of bins as a difference of prefix sums."""
    _, first, stop = candidates
    width = values.shape[1]
    below = np.zeros((periods, count + 1, width))
    for i in range(len(bins)):
        for bin_index in bins[i]:
            for g in range(width):
                below[period[i], bin_index + 1, g] += values[i, g]
    totals = np.empty((periods, len(first), width))
    for t in range(periods):
        for bin_index in range(count):
            for g in range(width):
                below[t, bin_index + 1, g] += below[t, bin_index, g]
        for k in range(len(first)):
            for g in range(width):
                totals[t, k, g] = below[t, stop[k], g] - below[t, first[k], g]
    return totals
