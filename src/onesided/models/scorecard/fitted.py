"""A fitted scorecard, and how it scores cases."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.models import laplace
from onesided.models.laplace import weighted_sums
from onesided.models.scorecard.basis import Basis, FlatBasis, fill_bins, fill_features
from onesided.models.scorecard.encoding import RiskEncoder, is_own, record_name
from onesided.models.scorecard.inputs import Inputs
from onesided.models.scorecard.monotone import projected
from onesided.models.scorecard.segment import Segment
from onesided.models.scorecard.trees import NO_TREES, FlatTrees, Trees, walk
from onesided.utils.arrays import Floats, Integers
from onesided.utils.compiled import compiled


@dataclass(frozen=True, eq=False)
class FeatureLayout:
    """The order of the features: the basis, the intercept, then one for each segment that is in a spell, or may be.

    Attributes:
        scales: The value of each segment's feature for a case inside it. A fit sets them all to 1.
    """

    basis: Basis
    encoder: RiskEncoder | None = None
    monotone: Mapping[str, int] = field(default_factory=dict)
    segments: tuple[Segment, ...] = ()
    scales: tuple[float, ...] = ()

    def __len__(self) -> int:
        return len(self.basis) + 1 + len(self.segments)

    @property
    def shifts(self) -> slice:
        """The positions of the segments' features, whose weights are their shifts in logits."""
        return slice(len(self.basis) + 1, None)

    @property
    def record_names(self) -> set[str]:
        """The names that the track records have among the basis's columns."""
        return set(map(record_name, self.encoder.columns if self.encoder else ()))

    def id_columns(self, schema: Schema) -> list[str]:
        """The columns whose single values may have spells: those of text, and those of numbers with track records."""
        recorded = self.encoder.columns if self.encoder else ()
        return [name for name in schema.names if name in recorded or (name in schema.textual and is_own(name))]

    def encoded(self, cases: Cases) -> Cases:
        return self.encoder.encode(cases) if self.encoder else cases

    def inputs(self, schema: Schema) -> Inputs:
        """How to read cases in this schema, whether or not they are `encoded` already."""
        inputs = self._inputs.get(schema)
        if inputs is None:
            inputs = Inputs(schema, self.basis, self.encoder or RiskEncoder(), self.segments)
            self._inputs[schema] = inputs
        return inputs

    def expand(self, cases: Cases) -> tuple[Floats, Integers]:
        """Return the cases' features and their `bins`."""
        return _expanded(self.inputs(cases.schema).of(cases), self.basis.flat, self.flat_segments)

    def bins(self, cases: Cases) -> Integers:
        """Return each case's bin in each column of the basis, then one for everyone, then one for each segment.

        The bins after the basis's are numbered on from it: everyone, then each segment's outside and its inside.
        """
        return _bins(self.inputs(cases.schema).of(cases), self.basis.flat, self.flat_segments)

    @cached_property
    def flat_segments(self) -> Floats:
        """For each segment its two bounds and its scale, as compiled code takes them."""
        pairs = zip(self.segments, self.scales, strict=True)
        return np.array([(*segment.bounds, scale) for segment, scale in pairs], dtype=float).reshape(-1, 3)

    @cached_property
    def _inputs(self) -> dict[Schema, Inputs]:
        return {}

    def tree_cells(self, cases: Cases, effects: Floats) -> Floats:
        """Return what trees split on: the numbers, then the effect of the category in each text column."""
        return _tree_cells(self.inputs(cases.schema).of(cases), self.basis.flat, effects)


class Scores(NamedTuple):
    """Scored cases: their features (`terms`), their bins, and their logits without (`linear`) and with the trees."""

    terms: Floats
    bins: Integers
    linear: Floats
    logit: Floats


@dataclass(frozen=True, eq=False)
class FittedScorecard:
    """A scorecard with logit = offset + features @ weights + trees. A case's prior, if any, replaces the offset.

    Attributes:
        penalty: Each weight's L2 penalty, which is its prior precision.
        effects: The weights when the trees were grown. They encode each category as a number for the trees.
    """

    layout: FeatureLayout
    offset: float
    posterior: laplace.Posterior
    penalty: Floats
    effects: Floats
    trees: Trees | None = None

    def read(self, cases: Cases) -> Scores:
        inputs = self.layout.inputs(cases.schema).of(cases)
        return Scores(*_scored(inputs, cases.prior_or(self.offset), *self._flat))

    @cached_property
    def _flat(self) -> tuple[FlatBasis, Floats, Floats, Floats, FlatTrees]:
        trees = self.trees.flat if self.trees else NO_TREES
        return self.layout.basis.flat, self.layout.flat_segments, self.posterior.weights, self.effects, trees

    def usual_logits(self, cases: Cases) -> Floats:
        """Score any number of cases as they would be if no segment were in a spell."""
        weights = self.posterior.weights.copy()
        weights[self.layout.shifts] = 0
        scorecard = replace(self, posterior=replace(self.posterior, weights=weights))
        return np.concatenate([scorecard.read(cases[span]).logit for span in laplace.spans(len(cases))])

    def with_segments(self, segments: tuple[Segment, ...]) -> "FittedScorecard":
        """Give each of these segments a weight of its own, which is 0 for now. The scorecard must have none yet."""
        layout = replace(self.layout, segments=segments, scales=(1.0,) * len(segments))
        padding = (0, len(segments))
        posterior = laplace.Posterior(
            np.pad(self.posterior.weights, padding), np.pad(self.posterior.covariance, padding)
        )
        return replace(self, layout=layout, posterior=posterior)

    def with_posterior(self, posterior: laplace.Posterior) -> "FittedScorecard":
        """This scorecard with new weights, moved as far as its monotone constraints require."""
        return replace(self, posterior=projected(posterior, self.layout.basis, self.layout.monotone))

    def tree_cells(self, cases: Cases) -> Floats:
        return self.layout.tree_cells(cases, self.effects)

    def contributions(self, features: Floats) -> Floats:
        """Return what each column's own features add to each case's logit."""
        starts = self.layout.basis.starts
        by_feature = features * self.posterior.weights
        return np.add.reduceat(by_feature[:, : starts[-1]], starts[:-1], axis=1)


@compiled
def _bins(inputs: Floats, basis: FlatBasis, segments: Floats) -> Integers:
    starts = basis[0]
    column_count = len(starts) - 1
    everyone_bin = starts[-1]
    bins = np.empty((len(inputs), column_count + 1 + len(segments)), np.int32)
    fill_bins(inputs, basis, bins)
    for i in range(len(inputs)):
        bins[i, column_count] = everyone_bin
        for k in range(len(segments)):
            x = inputs[i, column_count + k]
            low = segments[k, 0]
            high = segments[k, 1]
            inside = np.isnan(x) if np.isnan(low) else low <= x < high
            bins[i, column_count + 1 + k] = everyone_bin + 1 + 2 * k + inside
    return bins


@compiled
def _expanded(inputs: Floats, basis: FlatBasis, segments: Floats) -> tuple[Floats, Integers]:
    starts = basis[0]
    pairs = basis[3]
    column_count = len(starts) - 1
    everyone_bin = starts[-1]
    intercept = starts[-1] + len(pairs)
    features = np.zeros((len(inputs), intercept + 1 + len(segments)), np.float32)
    bins = _bins(inputs, basis, segments)
    fill_features(inputs, basis, bins, features)
    for i in range(len(inputs)):
        features[i, intercept] = 1
        for k in range(len(segments)):
            inside = bins[i, column_count + 1 + k] - (everyone_bin + 1 + 2 * k)
            features[i, intercept + 1 + k] = inside * segments[k, 2]
    return features, bins


@compiled
def _tree_cells(inputs: Floats, basis: FlatBasis, effects: Floats) -> Floats:
    starts, _, _, _, constants = basis
    numeric_count = int(constants[3])
    cells = np.empty((len(inputs), len(starts) - 1))
    for i in range(len(cells)):
        for j in range(cells.shape[1]):
            cells[i, j] = inputs[i, j] if j < numeric_count else effects[int(inputs[i, j])]
    return cells


@compiled
def _scored(
    inputs: Floats,
    offset: Floats | float,
    basis: FlatBasis,
    segments: Floats,
    weights: Floats,
    effects: Floats,
    trees: FlatTrees,
) -> tuple[Floats, Integers, Floats, Floats]:
    features, bins = _expanded(inputs, basis, segments)
    linear = weighted_sums(features, weights) + offset
    logit = walk(_tree_cells(inputs, basis, effects), trees)
    for i in range(len(logit)):
        logit[i] += linear[i]
    return features, bins, linear, logit
