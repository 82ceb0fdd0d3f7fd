"""The points scorecard: a table of bins and whole points, which a person can add up by hand."""

from collections.abc import Iterator
from dataclasses import field
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import polars as pl

from onesided.data.cases import Cases
from onesided.io.parsing.dates import shown_day
from onesided.models.scorecard.boosted.model import BoostedScorecard
from onesided.models.scorecard.boosted.tuning import BoostingTuning
from onesided.models.scorecard.encoding import code_name, code_text, source_of
from onesided.models.scorecard.fitted import Scores
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.options.groups import PointsOptions
from onesided.utils.arrays import Floats, Integers

BASE = "(base points)"
_QUANTILES = (0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)
_TABLE = {
    "column": pl.String,
    "bin": pl.String,
    "low": pl.Float64,
    "high": pl.Float64,
    "value": pl.String,
    "points": pl.Int64,
}
_Row = tuple[str, str, float | None, float | None, str | None, int]


def _additive() -> BoostingTuning:
    return BoostingTuning(
        ScorecardTuning(quantiles=_QUANTILES, steps=True, max_paired=0, max_rounds=0),
        max_categories=np.inf,
        min_codes=np.inf,
        trees_from=np.inf,
    )


class PointsScorecard(PointsOptions, BoostedScorecard):
    """A classic scorecard. A case's score is the base points plus the whole points of its bin in each column.

    The odds of good are base_odds * 2 ** ((score - base_score) / pdo), exactly: the rounded points are what decides.
    It is fitted as a `BoostedScorecard` is, but with steps for ramps, and with no trees, products or track records.
    """

    _tuning: BoostingTuning = field(default_factory=_additive, repr=False)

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
        typical_logit = self.scorecard.offset + self._state.typical.terms.astype(float) @ self.weights
        return self._nearest_score(typical_logit)

    def table(self) -> pl.DataFrame:
        """The scorecard, with a row per bin. A number is in a bin if low <= number < high, unless it is a `value`."""
        basis = self.scorecard.layout.basis
        rows = list[_Row]([(BASE, "", None, None, None, self.base_points)])
        for name in dict.fromkeys(map(source_of, basis.names)):
            bins = list(self._text_bins(name) if name in basis.schema.textual else self._numeric_bins(name))
            if any(points for *_, points in bins):
                rows += bins
        return pl.DataFrame(rows, _TABLE, orient="row")

    @property
    def points_per_logit(self) -> float:
        return self.pdo / float(np.log(2))

    @cached_property
    def bin_points(self) -> Integers:
        """The whole points of each bin of the basis, measured from its column's mean over the accepted cases."""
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
        return np.asarray(np.rint(effects * self.points_per_logit), dtype=np.int64)

    def _nearest_score(self, logit: float | Floats) -> int:
        return round(self.base_score + float(logit - np.log(self.base_odds)) * self.points_per_logit)

    def _points_of(self, name: str) -> list[int]:
        """The points of each bin of one of the basis's columns; a single 0 if the basis has left it out."""
        basis = self.scorecard.layout.basis
        if name not in basis.names:
            return [0]
        j = basis.names.index(name)
        return list(self.bin_points[basis.starts[j] : basis.starts[j + 1]].tolist())

    def _categories(self, name: str) -> tuple[dict[str, int], int]:
        """The points of a text column's categories, and of any other value."""
        basis = self.scorecard.layout.basis
        *points, other = self._points_of(name)
        values = basis.categories[basis.schema.textual[name]] if points else ()
        return dict(zip(values, points, strict=True)), other

    def _text_bins(self, name: str) -> Iterator[_Row]:
        points_by_value, other_points = self._categories(name)
        for value, points in sorted(points_by_value.items()):
            yield name, value or "empty", None, None, value, points
        yield name, "any other", None, None, None, other_points

    def _numeric_bins(self, name: str) -> Iterator[_Row]:
        """Yield the table's rows for a numeric column: its ranges, its special codes, and its empty cells.

        The model reads a special code as an empty number plus a category of a derived column, so both points are added.
        """
        basis = self.scorecard.layout.basis
        encoder = self.scorecard.layout.encoder
        *range_points, empty_points = self._points_of(name)
        points_by_code, rare_code_points = self._categories(code_name(name))
        no_code_points = points_by_code.get("", rare_code_points)

        cuts = [-np.inf]
        if range_points:
            first = basis.starts[basis.schema.numeric[name]]
            cuts += basis.knots[first + 1 : first + len(range_points)].tolist()
        show = shown_day if basis.schema.kind.get(name) == "date" else "{:.12g}".format
        ranges = zip(cuts, [*cuts[1:], np.inf], range_points or [0], strict=True)
        for points, neighbours in groupby(ranges, lambda span: span[2]):  # Neighbours with equal points are merged.
            merged = list(neighbours)
            low = merged[0][0]
            high = merged[-1][1]
            limits = []
            if low > -np.inf:
                limits.append(f"from {show(low)}")
            if high < np.inf:
                limits.append(f"below {show(high)}")
            yield name, ", ".join(limits) or "any number", low, high, None, points + no_code_points

        codes = encoder.special.get(name, ()) if encoder else ()
        for code in map(code_text, codes):
            yield name, f"code {code}", None, None, code, empty_points + points_by_code.get(code, rare_code_points)
        yield name, "empty", None, None, "", empty_points + no_code_points
