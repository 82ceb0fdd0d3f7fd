"""A fitted scorecard, and how it scores cases."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from onesided.data.cases import Cases
from onesided.models import laplace
from onesided.models.protocols import TrainingRows
from onesided.models.scorecard.basis import Basis
from onesided.models.scorecard.change_points import ChangePoint
from onesided.models.scorecard.encoding import RiskEncoder
from onesided.models.scorecard.monotone import projected
from onesided.models.scorecard.trees import Trees
from onesided.utils.arrays import Floats, Integers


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

    def expand(self, cases: Cases, position: Integers | None = None) -> tuple[Floats, Integers]:
        """Return the cases' features and bins (see `Segments`), with change points as at `position` (default: now)."""
        cases = self.encoded(cases)
        at, column, everyone = len(self.basis), len(self.basis.starts) - 1, self.basis.starts[-1]
        features, bins = self.basis.expand(cases, 1 + 2 * len(self.shifts), 1 + len(self.shifts))
        features[:, at], bins[:, column] = 1, everyone
        for i, shift in enumerate(self.shifts):
            inside = shift.segment.holds(cases)
            on = shift.on if position is None else shift.on_at(position)
            features[:, at + 1 + 2 * i], features[:, at + 2 + 2 * i] = inside, inside * (on - 0.5)
            bins[:, column + 1 + i] = inside + (everyone + 1 + 2 * i)
        return features, bins

    def tree_cells(self, cases: Cases, bins: Integers, effects: Floats) -> Floats:
        """Return what trees split on: the numbers, then the effect of the category in each text column."""
        schema = self.basis.schema
        categories = bins[:, len(schema.numeric) : len(schema.names)]
        return np.concatenate([self.encoded(cases).select(schema).numbers, effects[categories]], axis=1)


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
        cases = self.layout.encoded(cases)
        features, bins = self.layout.expand(cases, position)
        linear = laplace.weighted_sums(features, self.posterior.weights) + cases.prior_or(self.offset)
        boost = self.trees.predict(self.tree_cells(cases, bins)) if self.trees else 0
        return Scores(features, bins, linear, linear + boost)

    def read_all(self, rows: TrainingRows) -> Scores:
        """Score any number of rows, each as of its decision. The features are left out, to save memory."""
        parts = (self.read(rows.cases[span], rows.position[span])[1:] for span in laplace.spans(len(rows)))
        return Scores(np.empty(0), *map(np.concatenate, zip(*parts, strict=True)))

    def with_posterior(self, posterior: laplace.Posterior) -> "FittedScorecard":
        """This scorecard with new weights, moved as far as its monotone constraints require."""
        return replace(self, posterior=projected(posterior, self.layout.basis, self.layout.monotone))

    def tree_cells(self, cases: Cases, bins: Integers) -> Floats:
        return self.layout.tree_cells(cases, bins, self.effects)

    def contributions(self, features: Floats) -> Floats:
        """Return what each column's own features add to each case's logit."""
        starts = self.layout.basis.starts
        return np.add.reduceat((features * self.posterior.weights)[:, : starts[-1]], starts[:-1], axis=1)
