"""A fitted scorecard, and how it scores cases."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.models import laplace
from onesided.models.laplace import weighted_sums
from onesided.models.protocols import TrainingRows
from onesided.models.scorecard.basis import Basis, FlatBasis, fill_features
from onesided.models.scorecard.change_points import ChangePoint
from onesided.models.scorecard.encoding import RiskEncoder
from onesided.models.scorecard.inputs import Inputs
from onesided.models.scorecard.monotone import projected
from onesided.models.scorecard.trees import NO_TREES, FlatTrees, Trees, walk
from onesided.utils.arrays import Floats, Integers
from onesided.utils.compiled import compiled


@dataclass(frozen=True, eq=False)
class FeatureLayout:
    """The order of the features: the basis, the intercept, then each change point's segment and its change."""

    basis: Basis
    shifts: tuple[ChangePoint, ...]
    encoder: RiskEncoder | None = None
    monotone: Mapping[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.basis) + 1 + 2 * len(self.shifts)

    @property
    def changes(self) -> slice:
        """The features whose weights are the sizes of the shifts."""
        return slice(len(self.basis) + 2, None, 2)

    def encoded(self, cases: Cases) -> Cases:
        return self.encoder.encode(cases) if self.encoder else cases

    def inputs(self, schema: Schema) -> Inputs:
        """How to read cases in this schema, whether or not they are `encoded` already."""
        if (found := self._inputs.get(schema)) is None:
            segments = (shift.segment for shift in self.shifts)
            found = self._inputs[schema] = Inputs(schema, self.basis, self.encoder or RiskEncoder(), segments)
        return found

    def expand(self, cases: Cases, position: Integers | None = None) -> tuple[Floats, Integers]:
        """Return the cases' features and bins (see `Segments`), with change points as at `position` (default: now)."""
        return _expanded(self.inputs(cases.schema).of(cases), self.basis.flat, self.bounds, self.signs(position))

    def signs(self, position: Integers | None) -> Floats:
        """For each change point, 1/2 while its segment is shifted and else -1/2: a row per position, or one for now."""
        if position is None or not self.shifts:
            return self._signs_now
        return np.column_stack([shift.on_at(position) for shift in self.shifts]) - 0.5

    @cached_property
    def bounds(self) -> Floats:
        return np.array([shift.segment.bounds for shift in self.shifts], dtype=float).reshape(-1, 2)

    @cached_property
    def _signs_now(self) -> Floats:
        return np.array([[shift.on - 0.5 for shift in self.shifts]], dtype=float)

    @cached_property
    def _inputs(self) -> dict[Schema, Inputs]:
        return {}

    def tree_cells(self, cases: Cases, effects: Floats) -> Floats:
        """Return what trees split on: the numbers, then the effect of the category in each text column."""
        return _tree_cells(self.inputs(cases.schema).of(cases), self.basis.flat, effects)


class Scores(NamedTuple):
    terms: Floats
    bins: Integers
    linear: Floats
    """The logit without the trees."""
    logit: Floats


@dataclass(frozen=True, eq=False)
class FittedScorecard:
    """A scorecard with logit = offset + features @ weights + trees. A case's prior, if any, replaces the offset.

    Attributes:
        effects: The weights when the trees were grown. The trees see each category as its weight here.
        fade: As in the `ScorecardTuning` that it was fitted with.
    """

    layout: FeatureLayout
    offset: float
    posterior: laplace.Posterior
    penalty: Floats
    effects: Floats
    fade: float
    trees: Trees | None = None

    def read(self, cases: Cases, position: Integers | None = None) -> Scores:
        """Score the cases, with the change points as they stood at `position` (default: now)."""
        layout = self.layout
        inputs, offset = layout.inputs(cases.schema).of(cases), cases.prior_or(self.offset)
        return Scores(*_scored(inputs, offset, layout.signs(position), *self._flat))

    @cached_property
    def _flat(self) -> tuple[FlatBasis, Floats, Floats, Floats, FlatTrees]:
        trees = self.trees.flat if self.trees else NO_TREES
        return self.layout.basis.flat, self.layout.bounds, self.posterior.weights, self.effects, trees

    def read_all(self, rows: TrainingRows) -> Scores:
        """Score any number of rows, each as of its decision. The features are left out, to save memory."""
        parts = (self.read(rows.cases[span], rows.position[span])[1:] for span in laplace.spans(len(rows)))
        return Scores(np.empty(0), *map(np.concatenate, zip(*parts, strict=True)))

    def with_posterior(self, posterior: laplace.Posterior) -> "FittedScorecard":
        """This scorecard with new weights, moved as far as its monotone constraints require."""
        return replace(self, posterior=projected(posterior, self.layout.basis, self.layout.monotone))

    def tree_cells(self, cases: Cases) -> Floats:
        return self.layout.tree_cells(cases, self.effects)

    def contributions(self, features: Floats) -> Floats:
        """Return what each column's own features add to each case's logit."""
        starts = self.layout.basis.starts
        return np.add.reduceat((features * self.posterior.weights)[:, : starts[-1]], starts[:-1], axis=1)


@compiled
def _expanded(inputs: Floats, basis: FlatBasis, bounds: Floats, signs: Floats) -> tuple[Floats, Integers]:
    starts, pairs, shifts = basis[0], basis[3], len(bounds)
    column, everyone, intercept = len(starts) - 1, starts[-1], starts[-1] + len(pairs)
    features = np.zeros((len(inputs), intercept + 1 + 2 * shifts), np.float32)
    bins = np.empty((len(inputs), column + 1 + shifts), np.int32)
    fill_features(inputs, basis, features, bins)
    for i in range(len(inputs)):
        features[i, intercept], bins[i, column] = 1, everyone
        for k in range(shifts):
            x, at = inputs[i, column + k], intercept + 1 + 2 * k
            inside = np.isnan(x) if np.isnan(bounds[k, 0]) else bounds[k, 0] <= x < bounds[k, 1]
            features[i, at], features[i, at + 1] = inside, inside * signs[min(i, len(signs) - 1), k]
            bins[i, column + 1 + k] = everyone + 1 + 2 * k + inside
    return features, bins


@compiled
def _tree_cells(inputs: Floats, basis: FlatBasis, effects: Floats) -> Floats:
    numeric, cells = int(basis[4][3]), np.empty((len(inputs), len(basis[0]) - 1))
    for i in range(len(cells)):
        for j in range(cells.shape[1]):
            cells[i, j] = inputs[i, j] if j < numeric else effects[int(inputs[i, j])]
    return cells


@compiled
def _scored(
    inputs: Floats,
    offset: Floats | float,
    signs: Floats,
    basis: FlatBasis,
    bounds: Floats,
    weights: Floats,
    effects: Floats,
    trees: FlatTrees,
) -> tuple[Floats, Integers, Floats, Floats]:
    features, bins = _expanded(inputs, basis, bounds, signs)
    linear = weighted_sums(features, weights) + offset
    boost = walk(_tree_cells(inputs, basis, effects), trees) if len(trees[0]) else np.zeros(len(inputs))
    return features, bins, linear, linear + boost
