"""A version's score as data: a table of points, or the terms and trees of a logit."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onesided.data.cases import PRIOR, Schema
from onesided.models.scorecard.basis import Basis
from onesided.models.scorecard.fitted import FittedScorecard
from onesided.models.scorecard.inputs import Input
from onesided.models.scorecard.lookup import Lookup
from onesided.models.scorecard.points import PointsScorecard
from onesided.models.scorecard.trees import Trees
from onesided.utils.arrays import Floats, expit

_FAR = 2**30
"""More points than any case scores."""


class Range(NamedTuple):
    """The numbers with low <= number < high."""

    low: float
    high: float
    points: int


@dataclass(frozen=True, eq=False)
class NumberBins:
    """The points of a column of numbers or dates. `codes` come before `ranges`, which are in order and leave no gap."""

    column: str
    ranges: list[Range]
    codes: dict[float, int]
    empty: int


@dataclass(frozen=True, eq=False)
class CategoryBins:
    """The points of a column of text. An empty cell is the category "", and `points.default` is for any other."""

    column: str
    points: Lookup


@dataclass(frozen=True, eq=False)
class Points:
    """A score that is `base` plus the points of each column. The columns are in the order of the model's.

    Attributes:
        logit_of: Gives a score's logit. It is a straight line.
        cut_off: Gives the lowest score that reaches a logit.
    """

    base: int
    columns: list[NumberBins | CategoryBins]
    logit_of: Callable[[int], float]
    cut_off: Callable[[float], int]

    @classmethod
    def of(cls, model: PointsScorecard, features: Schema) -> "Points":
        table = model.table()
        columns: list[NumberBins | CategoryBins] = []
        for name, kind in features.kind.items():
            rows = table.filter(pl.col("column") == name).select("low", "high", "value", "points").rows()
            if rows:
                columns.append(_category_bins(name, rows) if kind == "text" else _number_bins(name, rows))
        return cls(model.base_points, columns, model.logit_of, model.cut_off)

    @property
    def logit_at_zero(self) -> float:
        return self.logit_of(0)

    @property
    def logit_per_point(self) -> float:
        return (self.logit_of(_FAR) - self.logit_of(0)) / _FAR

    def scores_with(self, low: float, high: float) -> tuple[int, int]:
        """The lowest and the highest score whose P(good) is from `low` to `high`."""

        def p_good(score: int) -> float:
            return float(expit(np.array([self.logit_of(score)]))[0])

        scores = range(-_FAR, _FAR)
        lowest = scores.start + bisect_left(scores, low, key=p_good)
        first_above = scores.start + bisect_right(scores, high, key=p_good)
        return lowest, first_above - 1

    @property
    def lookups(self) -> list[tuple[str | None, Mapping[Any, float]]]:
        """Each column whose values are looked up, with its table."""
        return [(bins.column, bins.points) for bins in self.columns if isinstance(bins, CategoryBins)]


def _category_bins(column: str, rows: list[tuple[Any, ...]]) -> CategoryBins:
    points = {value: points for _, _, value, points in rows}
    any_other = points.pop(None)
    return CategoryBins(column, Lookup(points, points.values(), any_other))


def _number_bins(column: str, rows: list[tuple[Any, ...]]) -> NumberBins:
    ranges = sorted(Range(low, high, points) for low, high, _, points in rows if low is not None)
    values = {value: points for _, _, value, points in rows if value is not None}
    empty = values.pop("")
    return NumberBins(column, ranges, {float(code): points for code, points in values.items()}, empty)


class Curve(NamedTuple):
    """A function of one input. It has `values` at the `knots`, is flat beyond them, and is `empty` for an empty cell.

    Between two knots it is a straight line, or with `steps` it keeps the value of the lower one.
    """

    input: int
    knots: Floats
    values: Floats
    empty: float
    steps: bool


class Shift(NamedTuple):
    """What is added where low <= input < high; or, if those are NaN, where the input is empty."""

    input: int
    low: float
    high: float
    by: float


@dataclass(frozen=True, eq=False)
class Logit:
    """A logit that is the sum of all these parts.

    Attributes:
        offset: What a case starts from if it has no prior.
        inputs: The numbers that the curves, the shifts and the trees read, by position.
        categories: Each text column's own term.
        products: A weight, and the two curves that it multiplies.
    """

    offset: float
    intercept: float
    inputs: list[Input]
    categories: list[Input]
    curves: list[Curve]
    products: list[tuple[float, Curve, Curve]]
    shifts: list[Shift]
    trees: Trees | None

    @classmethod
    def of(cls, scorecard: FittedScorecard, features: Schema) -> "Logit":
        layout = scorecard.layout
        basis = layout.basis
        weights = scorecard.posterior.weights.astype(float)
        inputs = list(layout.inputs(features).each)
        numeric = range(len(basis.schema.numeric))
        textual = range(len(numeric), len(basis.names))

        categories = [_by_bin(inputs[j], weights) for j in textual]
        for j in textual:  # Trees see a category as its effect.
            inputs[j] = _by_bin(inputs[j], scorecard.effects)

        curves = []
        sums = {}
        for j in numeric:
            own = slice(*basis.starts[j : j + 2])
            knots, at_knots = _features_at_knots(basis, j)
            values = at_knots[:, own] @ weights[own]
            curves.append(Curve(j, knots, values[:-1], values[-1], basis.steps))
            summed = own.stop - 2
            sums[summed] = Curve(j, knots, at_knots[:-1, summed], at_knots[-1, summed], basis.steps)
        product_weights = weights[basis.starts[-1] : len(basis)] * basis.product_scale
        products = [(weight, sums[a], sums[b]) for (a, b), weight in zip(basis.pairs, product_weights, strict=True)]

        segments = zip(layout.segments, weights[layout.shifts] * layout.scales, strict=True)
        shifts = [Shift(j, *segment.bounds, by) for j, (segment, by) in enumerate(segments, start=len(basis.names))]
        return cls(scorecard.offset, weights[len(basis)], inputs, categories, curves, products, shifts, scorecard.trees)

    @property
    def lookups(self) -> list[tuple[str | None, Mapping[Any, float]]]:
        """Each column whose values are looked up, with its table."""
        return [(each.column, each.table) for each in self.inputs if each.column != PRIOR]


def _by_bin(bins: Input, values: Floats) -> Input:
    """Turn an input that gives a bin into one that gives that bin's entry in `values`."""
    assert bins.default is not None
    default = float(values[int(bins.default)])
    table = Lookup(bins.table, [float(values[int(at)]) for at in bins.table.values()], default)
    return Input(bins.column, table, default)


def _features_at_knots(basis: Basis, j: int) -> tuple[Floats, Floats]:
    """A numeric column's knots, and the features of a case at each of them, and then of one that is empty there."""
    knots = basis.knots[basis.starts[j] : basis.starts[j + 1] - 1]
    inputs = np.zeros((len(knots) + 1, len(basis.names)))
    inputs[:, len(basis.schema.numeric) :] = basis.starts[len(basis.schema.numeric) : -1]
    inputs[:, j] = [*knots, np.nan]
    return knots, basis.expand_inputs(inputs)[0].astype(float)
