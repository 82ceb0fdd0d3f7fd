"""The segments that are watched for spells, held as ranges of bins so that sums over them are cheap."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from onesided.data.cases import Cases
from onesided.data.values import Values
from onesided.models.scorecard.fitted import FeatureLayout
from onesided.models.scorecard.segment import Segment
from onesided.utils.arrays import Floats, Integers
from onesided.utils.compiled import compiled

_FULL_SHARE = 0.02
"""A segment with less than this share of the cases gets that much less of the prior odds."""
_LEAST_SHARE = 2e-4
_MAX_IDS = 200

Ranges = tuple[Integers, Integers, Integers]


@dataclass(frozen=True, eq=False)
class Candidates:
    """Candidate k is the cases whose bin in `column[k]` lies in [first[k], stop[k]).

    The columns of bins are the layout's: one for each column of the basis, one that holds everyone, and one for each
    segment with a weight of its own. After those comes one for each of `ids`.

    Attributes:
        prior: Each candidate's share in the prior odds of a spell.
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
        spans = list[tuple[int, int]]()
        for j, (start, end) in enumerate(zip(basis.starts.tolist(), basis.starts[1:].tolist(), strict=False)):
            if j < len(basis.schema.numeric):
                spans += [span for k in range(start + 1, end - 1) for span in ((start, k), (k, end - 1))]
                spans += [(k, k + 1) for k in (*range(start + 1, end - 2), end - 1)]
            else:
                spans += [(k, k + 1) for k in range(start, end - 1)]
        first, stop = np.array(spans, dtype=np.int64).reshape(-1, 2).T
        whole = int(basis.starts[-1])
        below = np.r_[0, np.bincount(layout.bins(sample).ravel(), minlength=whole).cumsum()]
        share = (below[stop] - below[first]) / max(len(sample), 1)
        # A row's track record holds its own outcome by now, so a range of records would always seem to be in a spell.
        of_records = np.array([name in layout.record_names for name in basis.names], dtype=bool)[basis.owners[first]]
        kept = (share > 0) & (share < 1 - _FULL_SHARE) & ~of_records
        prior = np.minimum(share[kept] / _FULL_SHARE, 1)

        own = np.arange(len(layout.segments) + 1)
        candidates = cls(
            np.r_[basis.owners[first[kept]], len(basis.names) + own],
            np.r_[first[kept], whole + 2 * own],
            np.r_[stop[kept], whole + 2 * own + 1],
            np.r_[prior, np.ones(len(own))],
            whole + 2 * len(own) - 1,
            len(prior),
        )
        return candidates.with_ids(layout, sample, sample)

    def with_ids(self, layout: FeatureLayout, cases: Cases, sample: Cases) -> "Candidates":
        """Also watch the ids that come most often among `cases`. `sample` tells how common each is."""
        candidates = self
        basis = layout.basis
        categories = dict(zip(basis.schema.textual, basis.categories, strict=True))
        for name in layout.id_columns(cases.schema):
            watched = {*categories.get(name, ()), *(v for column, values in self.ids if column == name for v in values)}
            repeated = (value for value, count in Counter(cases.column(name).tolist()).most_common() if count > 1)
            values = tuple(value for value in repeated if value == value and value not in watched)[:_MAX_IDS]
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
        for j, (name, bin_of, others) in enumerate(self._id_bins[-missing:], known.shape[1]):
            bins[:, j] = np.fromiter(map(bin_of.get, cases.column(name).tolist(), repeat(others)), np.int32, len(cases))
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
        """Return how much lower `by_column` is on average inside each candidate than outside, in its own column."""
        centred = (by_column - by_column.mean(axis=0)).ravel()
        below = np.r_[0, np.bincount(bins.ravel(), centred, self.bins).cumsum()] / len(bins)
        share = self.shares(bins)
        return np.asarray((below[self.first] - below[self.stop]) / np.maximum(share * (1 - share), _LEAST_SHARE))

    def describe(self, k: int, layout: FeatureLayout) -> Segment:
        """Return candidate k as a condition on its column."""
        basis = layout.basis
        first = int(self.first[k])
        stop = int(self.stop[k])
        j = int(self.column[k])
        if j >= len(basis.names):
            own = (Segment(), *layout.segments)
            if j - len(basis.names) < len(own):
                return own[j - len(basis.names)]
            name, values = self.ids[j - len(basis.names) - len(own)]
            return Segment.of_value(name, values[k - int(self.column.searchsorted(j))])
        name = basis.names[j]
        start = basis.starts[j]
        end = basis.starts[j + 1]
        if name in basis.schema.textual:
            return Segment(name, value=basis.categories[basis.schema.textual[name]][first - start])
        if stop == end:
            return Segment(name, value="")
        return Segment(name, basis.knots[first] if first > start else -np.inf, basis.knots[stop])

    @cached_property
    def _width(self) -> int:
        return int(self.column[-1]) + 1

    @cached_property
    def _book(self) -> list[Integers]:
        return [np.empty((0, self._width), np.int32)]

    @cached_property
    def _id_bins(self) -> list[tuple[str, dict[Any, int], int]]:
        """For each of `ids` its column, the bin of each value, and the bin of any other."""
        found = []
        start = self.bins - sum(len(values) + 1 for _, values in self.ids)
        for name, values in self.ids:
            found.append((name, {value: start + i for i, value in enumerate(values)}, start + len(values)))
            start += len(values) + 1
        return found


@compiled
def contains(candidates: Ranges, k: int, bins: Integers, i: int) -> bool:
    """Return whether candidate k holds case i."""
    column, first, stop = candidates
    at = bins[i, column[k]]
    return bool((first[k] <= at) & (at < stop[k]))


@compiled
def _totals(bins: Integers, values: Floats, period: Integers, periods: int, candidates: Ranges, count: int) -> Floats:
    _, first, stop = candidates
    width = values.shape[1]
    below = np.zeros((periods, count + 1, width))
    for i in range(len(bins)):
        for at in bins[i]:
            for g in range(width):
                below[period[i], at + 1, g] += values[i, g]
    totals = np.empty((periods, len(first), width))
    for t in range(periods):
        for at in range(count):
            for g in range(width):
                below[t, at + 1, g] += below[t, at, g]
        for k in range(len(first)):
            for g in range(width):
                totals[t, k, g] = below[t, stop[k], g] - below[t, first[k], g]
    return totals
