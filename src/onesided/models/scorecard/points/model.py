"""The model whose score is a sum of whole points."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import polars as pl

from onesided.data.cases import Cases
from onesided.models.dated import DatedRows
from onesided.models.protocols import Context, TrainingRows
from onesided.models.scorecard.boosted.model import BoostedScorecard
from onesided.models.scorecard.boosted.tuning import BoostingTuning
from onesided.models.scorecard.encoding import source_of
from onesided.models.scorecard.fitted import Scores
from onesided.models.scorecard.points.binning import Binning
from onesided.models.scorecard.points.merging import Classing, rising
from onesided.models.scorecard.points.table import PointsTable
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.options.groups import PointsOptions
from onesided.utils.arrays import Floats, Integers

_QUANTILES = (0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)


def _additive() -> BoostingTuning:
    return BoostingTuning(
        ScorecardTuning(quantiles=_QUANTILES, steps=True, max_paired=0, max_rounds=0),
        max_categories=np.inf,
        min_codes=np.inf,
        trees_from=np.inf,
    )


@dataclass(frozen=True, eq=False)
class StatedPoints:
    """Points that a person has set: the base points, and those of each fine bin."""

    base: int
    by_bin: Integers


class PointsScorecard(PointsOptions, BoostedScorecard):
    """A classic scorecard. A case's score is the base points plus the whole points of its bin in each column.

    The odds of good are base_odds * 2 ** ((score - base_score) / pdo), exactly: the rounded points are what decides.
    It is fitted as a `BoostedScorecard` is, but with steps for ramps, and with no trees, products or track records.
    Neighbouring bins are then merged until the data support each step.

    Args:
        bins: Your own bins for some columns. For numbers or dates, list where each bin starts: [600, 650, 700]. For
            text, list the groups: [["cook", "driver"], ["nurse"]]. A plain list of texts gives their order instead, so
            that only neighbours are merged and `monotone` can hold.
    """

    _tuning: BoostingTuning = field(default_factory=_additive, repr=False)
    _classing: Classing | None = field(default=None, repr=False)
    _stated: StatedPoints | None = field(default=None, repr=False)

    def fit(self, rows: TrainingRows, context: Context) -> Self:
        rows = DatedRows.of(rows)
        binning = Binning.of(self.bins, context.sample.schema)
        fitted = super().fit(rows, replace(context, constraints=binning.added_to(context.constraints)))
        classing = Classing.of(fitted.scorecard, rows, context.sample, binning.by_hand, binning.ordered)
        return replace(fitted, _classing=classing, _stated=None)

    def with_points(self, stated: StatedPoints) -> Self:
        return replace(self, _stated=stated)

    @property
    def is_set_by_hand(self) -> bool:
        """Whether its points come from a person's table."""
        return self._stated is not None

    def scores(self, cases: Cases) -> Scores:
        scores = self.scorecard.read(cases)
        column_bins = scores.bins[:, : len(self.scorecard.layout.basis.names)]
        total = self.base_points + self.bin_points[column_bins].sum(axis=1)
        return scores._replace(logit=self.logit_of(total))

    def cut_off(self, threshold: float) -> int:
        """The lowest score whose logit reaches `threshold`."""
        nearest = self._nearest_score(threshold)
        return nearest + 1 if self.logit_of(nearest) < threshold else nearest

    def logit_of(self, score: Any) -> Any:
        return np.log(self.base_odds) + (score - self.base_score) / self.points_per_logit

    def contributions(self, cases: Cases) -> Floats:
        return self.points(cases) / self.points_per_logit

    def points(self, cases: Cases) -> Integers:
        """Return each case's points in each of `cases.names`. A typical accepted case has about 0 in each."""
        names = self.scorecard.layout.basis.names
        bins = self.scorecard.layout.expand(cases)[1]
        points = np.zeros((len(cases), len(cases.names)), dtype=np.int64)
        for j, name in enumerate(names):
            points[:, cases.names.index(source_of(name))] += self.bin_points[bins[:, j]]
        return points

    @cached_property
    def base_points(self) -> int:
        """The points that every case starts from."""
        if self._stated:
            return self._stated.base
        typical_logit = self.scorecard.offset + self._state.typical.terms.astype(float) @ self.weights
        first_bins = self.scorecard.layout.basis.starts[:-1]
        return self._nearest_score(typical_logit + self._column_means[first_bins].sum())

    def table(self) -> pl.DataFrame:
        """The scorecard, with a row per bin. A number is in a bin if low <= number < high, unless it is a `value`."""
        return self.as_table.to_frame()

    @property
    def as_table(self) -> PointsTable:
        binning = self._binning
        layout = self.scorecard.layout
        return PointsTable(layout, self.base_points, self.bin_points, self._classing, binning.by_hand, binning.ordered)

    @property
    def points_per_logit(self) -> float:
        return self.pdo / float(np.log(2))

    @cached_property
    def bin_points(self) -> Integers:
        """The whole points of each bin of the basis, measured from its column's mean over the accepted cases."""
        if self._stated:
            return self._stated.by_bin
        return np.asarray(np.rint((self._effects - self._column_means) * self.points_per_logit), dtype=np.int64)

    @cached_property
    def _column_means(self) -> Floats:
        if self._classing is None:
            return np.zeros_like(self._effects)
        return self._classing.column_means(self._effects, self.scorecard.layout.basis)

    @cached_property
    def _effects(self) -> Floats:
        """What each bin of the basis adds to the logit of a typical case, once the bins are merged."""
        basis = self.scorecard.layout.basis
        weights = self.weights.astype(float)
        effects = weights[: basis.starts[-1]].copy()
        typical = self._state.typical.terms * weights
        for j, (first, stop) in enumerate(pairwise(basis.starts)):
            if j < len(basis.schema.numeric):
                # The column's features are its steps, their sum, and the indicator of an empty cell.
                step_sum = stop - 2
                empty = stop - 1
                steps = slice(first, step_sum)
                jumps = weights[steps] * basis.ramp_scale + weights[step_sum] / np.sqrt(max(step_sum - first, 1))
                effects[first:empty] = np.r_[0, jumps.cumsum()] - jumps @ basis.centre[steps]
                effects[empty] *= basis.empty_scale
            effects[first:stop] -= typical[first:stop].sum()
        if self._classing is None:
            return effects
        return self._in_order(self._classing.effects(effects), self._classing.weight)

    def _in_order(self, effects: Floats, weight: Floats) -> Floats:
        """Keep `monotone` among the merged bins: in the ranges of a number, and in the listed groups of a text."""
        layout = self.scorecard.layout
        basis = layout.basis
        for name in layout.monotone.keys() & basis.names:
            j = basis.names.index(name)
            count = basis.starts[j + 1] - 1 - basis.starts[j]
            if name in basis.schema.textual:
                count = sum(group != ("",) for group in self._binning.groups.get(name, ()))
            listed = slice(basis.starts[j], basis.starts[j] + count)
            sign = layout.monotone[name]
            effects[listed] = sign * rising(sign * effects[listed], weight[listed])
        return effects

    @cached_property
    def _binning(self) -> Binning:
        return Binning.of(self.bins, self.scorecard.layout.basis.schema)

    def _nearest_score(self, logit: float | Floats) -> int:
        return round(self.base_score + float(logit - np.log(self.base_odds)) * self.points_per_logit)
