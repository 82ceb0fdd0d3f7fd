"""The labels within a radius of a case: all that the paper's theorem lets a policy know."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from onesided.data.cases import Cases
from onesided.data.values import Values
from onesided.models.protocols import Context, IncrementalModel, TrainingRows
from onesided.utils.arrays import Floats, Integers, expit

_QUERY_BATCH = 64
_HUGE = 1e150
"""Cells are cut off here, so that squared distances stay finite."""


class Ball(NamedTuple):
    """The distinct labelled points within the radius of a case.

    Attributes:
        offsets: Each point's coordinates minus the case's.
        accepted, good: The number of labels at each point, and of good ones.
    """

    offsets: Floats
    accepted: Floats
    good: Floats


@dataclass(frozen=True, eq=False)
class Tallies:
    """Distinct points in a k-d tree. `counts` has two columns: the labels at each point, and the good ones."""

    points: Floats
    counts: Floats

    @classmethod
    def of(cls, points: Floats, counts: Floats) -> "Tallies":
        order = np.lexsort(points.T)
        points = points[order]
        differs_from_previous = (points[1:] != points[:-1]).any(axis=1)
        (firsts,) = np.r_[True, differs_from_previous].nonzero()
        return cls(points[firsts], np.add.reduceat(counts[order], firsts))

    @cached_property
    def tree(self) -> Any:
        return scipy.spatial.KDTree(self.points)


@dataclass(frozen=True, eq=False)
class Balls(IncrementalModel):
    """A radius-neighbours estimate: P(good) = (good labels + p) / (labels + 1), over the ball within `radius`.

    p is the case's prior, or else the typical break-even.
    A ball holds only cases that agree with its centre in every category, and in which cells are empty.

    Attributes:
        kinds: A number for each such pattern. As an extra coordinate, it puts patterns more than `radius` apart.
        layers: The k-d trees, each under half the size of the one before, so a new label rebuilds only small ones.
    """

    radius: float
    prior: float = 0.0
    kinds: dict[tuple[str | bool, ...], int] = field(default_factory=dict, repr=False)
    layers: tuple[Tallies, ...] = field(default=(), repr=False)

    def fit(self, rows: TrainingRows, context: Context) -> "Balls":
        empty = Balls(self.radius, context.typical_threshold)
        return empty.step(rows) if len(rows) else empty

    def without_values(self, gone: Values) -> "Balls":
        """Mask each pattern that holds an erased value. Patterns do not name their columns, so any column counts."""
        kinds = {}
        for kind, number in self.kinds.items():
            texts = [cell for cell in kind if isinstance(cell, str)]
            erased = any(gone.holds(name, text) for name in gone.by_column for text in texts)
            kinds[(f"(erased {number})",) if erased else kind] = number
        return self if kinds == self.kinds else replace(self, kinds=kinds)

    def step(self, rows: TrainingRows) -> "Balls":
        kinds = dict.fromkeys(_kinds_of(rows.cases.without_prior()))
        new_kinds = [kind for kind in kinds if kind not in self.kinds]
        grown = self
        if new_kinds:
            numbered = {kind: number for number, kind in enumerate(new_kinds, len(self.kinds))}
            grown = replace(self, kinds=self.kinds | numbered)
        points = grown.place(rows.cases)
        counts = np.column_stack([rows.weight, rows.weight * rows.target])
        layers = list(self.layers)
        while layers and len(layers[-1].points) <= 2 * len(points):
            last = layers.pop()
            points = np.vstack([last.points, points])
            counts = np.vstack([last.counts, counts])
        return replace(grown, layers=(*layers, Tallies.of(points, counts)))

    def logit(self, cases: Cases) -> Floats:
        accepted, good = self.counts(cases)
        prior = expit(cases.prior_or(self.prior))
        return np.asarray(np.log(good + prior) - np.log(np.maximum(accepted - good, 0) + 1 - prior))

    def counts(self, cases: Cases) -> tuple[Floats, Floats]:
        """Count the labels within the radius of each case (A), and the good ones among them (D)."""
        totals = np.zeros((2, len(cases)))
        for layer, centres, members in self._pairs(self.place(cases)):
            for total, counts in zip(totals, layer.counts.T, strict=True):
                total += np.bincount(centres, counts[members], len(cases))
        return totals[0], totals[1]

    def ball(self, case: Cases) -> Ball:
        """Return the ball around a single case, which must have at least one label within the radius."""
        centre = self.place(case)
        points = []
        counts = []
        for layer, _, members in self._pairs(centre):
            points.append(layer.points[members])
            counts.append(layer.counts[members])
        merged = Tallies.of(np.vstack(points), np.vstack(counts))
        accepted, good = merged.counts.T
        return Ball(merged.points - centre, accepted, good)

    def _pairs(self, centres: Floats) -> Iterator[tuple[Tallies, Integers, Integers]]:
        """Yield the pairs within the radius, as a layer, indices into `centres`, and indices into its points."""
        for start in range(0, len(centres), _QUERY_BATCH):
            queries = scipy.spatial.KDTree(centres[start : start + _QUERY_BATCH])
            for layer in self.layers:
                pairs = queries.sparse_distance_matrix(layer.tree, self.radius, output_type="ndarray")
                yield layer, start + pairs["i"], pairs["j"]

    def place(self, cases: Cases) -> Floats:
        """Return the cases' coordinates: their numbers, with 0 for an empty cell, then one for their pattern."""
        cases = cases.without_prior()
        kind = np.array([self.kinds.get(kind, -1) for kind in _kinds_of(cases)], dtype=float)
        numbers = np.where(np.isnan(cases.numbers), 0, cases.numbers)
        return np.column_stack([numbers, kind * (2 * self.radius + 1)]).clip(-_HUGE, _HUGE)


def _kinds_of(cases: Cases) -> Iterator[tuple[str | bool, ...]]:
    return map(tuple, np.hstack([cases.texts, np.isnan(cases.numbers)]).tolist())
