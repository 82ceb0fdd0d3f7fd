"""A fitted scorecard, and how it reads cases."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onesided.data.cases import Cases
from onesided.models import laplace
from onesided.models.protocols import TrainingRows
from onesided.models.scorecard.basis import Basis
from onesided.models.scorecard.change_points import ChangePoint
from onesided.models.scorecard.trees import Trees
from onesided.utils.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class FeatureLayout:
    """The terms: those of the basis, the intercept, and for each shift its segment and its change."""

    basis: Basis
    shifts: tuple[ChangePoint, ...]

    def __len__(self) -> int:
        return len(self.basis) + 1 + 2 * len(self.shifts)

    @property
    def changes(self) -> slice:
        """The terms whose weights are the sizes of the shifts."""
        return slice(len(self.basis) + 2, None, 2)

    def expand(self, cases: Cases, position: Integers | None = None) -> tuple[Floats, Integers]:
        """Terms and bins (see `Segments`) of cases decided at `position`; by default, now."""
        at, column, everyone = len(self.basis), len(self.basis.starts) - 1, self.basis.starts[-1]
        terms, bins = self.basis.expand(cases, 1 + 2 * len(self.shifts), 1 + len(self.shifts))
        terms[:, at], bins[:, column] = 1, everyone
        for i, shift in enumerate(self.shifts):
            inside = shift.segment.holds(cases)
            on = shift.on if position is None else shift.on_at(position)
            terms[:, at + 1 + 2 * i], terms[:, at + 2 + 2 * i] = inside, inside * (on - 0.5)
            bins[:, column + 1 + i] = inside + (everyone + 1 + 2 * i)
        return terms, bins


class Scores(NamedTuple):
    terms: Floats
    bins: Integers
    linear: Floats
    """The logit without the trees."""
    logit: Floats


@dataclass(frozen=True, eq=False)
class FittedScorecard:
    """logit = offset + terms @ weights + trees. A case's prior, if it has one, stands in for the offset.

    Attributes:
        effects: The weights when the trees were grown. A category's stands in for it in their splits.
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
        """Cases decided at `position`; by default, now."""
        terms, bins = self.layout.expand(cases, position)
        linear = np.add(terms @ self.posterior.weights, cases.prior_or(self.offset), dtype=float)
        boost = self.trees.predict(self.tree_cells(cases, bins)) if self.trees else 0
        return Scores(terms, bins, linear, linear + boost)

    def read_all(self, rows: TrainingRows) -> Scores:
        """Any number of rows, each as of its decision. Their terms are left out, to save memory."""
        parts = (self.read(rows.cases[span], rows.position[span])[1:] for span in laplace.spans(len(rows)))
        return Scores(np.empty(0), *map(np.concatenate, zip(*parts, strict=True)))

    def tree_cells(self, cases: Cases, bins: Integers) -> Floats:
        """What the trees split on: the numbers, then the categories' effects."""
        schema = self.layout.basis.schema
        categories = bins[:, len(schema.numeric) : len(schema.names)]
        return np.concatenate([cases.select(schema).numbers, self.effects[categories]], axis=1)

    def contributions(self, terms: Floats) -> Floats:
        """What each column's own terms add to each case's logit."""
        starts = self.layout.basis.starts
        return np.add.reduceat((terms * self.posterior.weights)[:, : starts[-1]], starts[:-1], axis=1)
