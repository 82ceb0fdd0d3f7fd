"""The points scorecard: a table of bins and whole points, which a person can add up by hand."""

from collections.abc import Iterator
from dataclasses import field
from functools import cached_property
from itertools import groupby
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
        total = self.base_points + self.bin_points[scores.bins[:, : len(self.scorecard.layout.basis.names)]].sum(axis=1)
        return scores._replace(logit=self.logit_of(total))

    def cut_off(self, threshold: float) -> int:
        """The lowest score whose logit reaches `threshold`."""
        near = round(self.base_score + float(threshold - np.log(self.base_odds)) * self.points_per_logit)
        return near + int(self.logit_of(near) < threshold)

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
        typical = self.scorecard.offset + self._state.typical.terms.astype(float) @ self.weights
        return round(self.base_score + float(typical - np.log(self.base_odds)) * self.points_per_logit)

    def table(self) -> pl.DataFrame:
        """The scorecard, with a row per bin. A number is in a bin if low <= number < high, unless it is a `value`."""
        basis = self.scorecard.layout.basis
        rows = list[_Row]([(BASE, "", None, None, None, self.base_points)])
        for name in dict.fromkeys(map(source_of, basis.names)):
            bins = list(self._text_bins(name) if name in basis.schema.textual else self._numeric_bins(name))
            rows += bins if any(row[-1] for row in bins) else []
        return pl.DataFrame(rows, _TABLE, orient="row")

    @property
    def points_per_logit(self) -> float:
        return self.pdo / float(np.log(2))

    @cached_property
    def bin_points(self) -> Integers:
        basis = self.scorecard.layout.basis
        weights = self.weights.astype(float)
        effects = weights[: basis.starts[-1]].copy()
        typical = self._state.typical.terms * weights
        for j, (first, stop) in enumerate(zip(basis.starts, basis.starts[1:], strict=False)):
            if j < len(basis.schema.numeric):
                steps = slice(first, stop - 2)
                jumps = weights[steps] * basis.ramp_scale + weights[stop - 2] / np.sqrt(max(stop - 2 - first, 1))
                effects[first : stop - 1] = np.r_[0, jumps.cumsum()] - jumps @ basis.centre[steps]
                effects[stop - 1] *= basis.empty_scale
            effects[first:stop] -= typical[first:stop].sum()
        return np.asarray(np.rint(effects * self.points_per_logit), dtype=np.int64)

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
        points, other = self._categories(name)
        yield from ((name, value or "empty", None, None, value, each) for value, each in sorted(points.items()))
        yield name, "any other", None, None, None, other

    def _numeric_bins(self, name: str) -> Iterator[_Row]:
        basis = self.scorecard.layout.basis
        encoder = self.scorecard.layout.encoder
        *points, empty = self._points_of(name)
        coded, other = self._categories(code_name(name))
        plain = coded.get("", other)
        cuts = [-np.inf]
        if points:
            first = basis.starts[basis.schema.numeric[name]]
            cuts += basis.knots[first + 1 : first + len(points)].tolist()
        show = shown_day if basis.schema.kind.get(name) == "date" else "{:.12g}".format
        spans = zip(cuts, [*cuts[1:], np.inf], points or [0], strict=True)
        for each, alike in groupby(spans, lambda span: span[2]):
            merged = list(alike)
            low = merged[0][0]
            high = merged[-1][1]
            words = [f"from {show(low)}"] if low > -np.inf else []
            words += [f"below {show(high)}"] if high < np.inf else []
            yield name, ", ".join(words) or "any number", low, high, None, each + plain
        for code in map(code_text, encoder.special.get(name, ()) if encoder else ()):
            yield name, f"code {code}", None, None, code, empty + coded.get(code, other)
        yield name, "empty", None, None, "", empty + plain
