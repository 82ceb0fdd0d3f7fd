"""A described score in SQL."""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from onesided.data.cases import PRIOR
from onesided.data.formulas.nodes import Node
from onesided.data.prior import MIN_PROBABILITY
from onesided.export.description import Description
from onesided.export.scores import CategoryBins, Curve, Logit, NumberBins, Points, Shift
from onesided.export.sql.cells import Cells
from onesided.export.sql.formulas import Formulas
from onesided.export.sql.writing import Dialect, among, case, double, number, total
from onesided.models.scorecard.inputs import Input
from onesided.models.scorecard.trees import Trees


class Score(NamedTuple):
    """A case's logit; and for a points scorecard its points, in all and by column."""

    logit: str
    points: str | None
    parts: dict[str, str]


def score_of(description: Description, formulas: Formulas) -> Score:
    if isinstance(description.score, Points):
        return _points(description.score, formulas.cells)
    prior = _prior(description.prior, formulas) if description.prior else "NULL"
    return Score(_logit(description.score, formulas.cells, prior), None, {})


def p_good_of(logit: str) -> str:
    """PostgreSQL refuses an exponential that overflows, so the ends are cut off."""
    return case([(f"{logit} < -600", "0"), (f"{logit} > 600", "1")], f"1 / (1 + EXP(0 - {logit}))")


def _number_in(column: str, cells: Cells) -> str:
    """The cell that a version reads as a number. It was trained on another kind only if the column was then empty."""
    match cells.schema.kind.get(column):
        case "number":
            return cells.number(column)
        case "date":
            return cells.day(column)
        case "empty" if cells.kinds_in_formulas.get(column) == "date":
            return cells.day(column)
        case "empty":
            return cells.number_or_word(column)
    return double("NULL")


def _points(score: Points, cells: Cells) -> Score:
    steps = cells.steps
    parts = {}
    for bins in score.columns:
        sql = _category_points(bins, cells) if isinstance(bins, CategoryBins) else _number_points(bins, cells)
        parts[bins.column] = steps.let(f"points {bins.column}", sql)
    points = steps.let("points", total([str(score.base), *parts.values()]))
    logit = f"{number(score.logit_at_zero)} + {double(points)} * {number(score.logit_per_point)}"
    return Score(steps.let("logit", logit), points, parts)


def _category_points(bins: CategoryBins, cells: Cells) -> str:
    key = cells.key(bins.column)
    groups = cells.spelling(bins.column).vocabulary.grouped(bins.points.__getitem__, bins.points.default)
    branches = [(cells.steps.dialect.among_texts(key, keys), str(points)) for points, keys in groups.items()]
    return case(branches, str(bins.points.default))


def _number_points(bins: NumberBins, cells: Cells) -> str:
    limit = cells.steps.dialect.limit
    cell = _number_in(bins.column, cells)
    *lower, highest = bins.ranges
    branches = [
        (f"{cell} IS NULL", str(bins.empty)),
        *((f"{cell} = {limit(code)}", str(points)) for code, points in bins.codes.items()),
        *((f"{cell} < {limit(each.high)}", str(each.points)) for each in lower),
    ]
    return case(branches, str(highest.points))


def _prior(formula: Node, formulas: Formulas) -> str:
    """The prior as a logit, as `with_prior` gives it."""
    steps = formulas.steps
    given = steps.let("prior", formulas.number(formula))
    formulas.cells.give_up(f"{given} NOT BETWEEN 0 AND 1", "prior is not from 0 to 1")
    low = number(MIN_PROBABILITY)
    high = number(1 - MIN_PROBABILITY)
    kept = steps.let("prior", case([(f"{given} < {low}", low), (f"{given} > {high}", high)], given))
    return steps.let("prior", f"LN({kept} / (1 - {kept}))")


def _logit(score: Logit, cells: Cells, prior: str) -> str:
    steps = cells.steps
    dialect = steps.dialect
    inputs = [
        steps.let("x", double(prior if each.column == PRIOR else _looked_up(each, cells))) for each in score.inputs
    ]

    def factor(curve: Curve) -> str:
        return steps.let("factor", double(_curve(curve, inputs[curve.input], dialect)))

    terms = [double(f"COALESCE({prior}, {number(score.offset)})"), number(score.intercept)]
    terms += [_looked_up(each, cells) for each in score.categories]
    terms += [_curve(curve, inputs[curve.input], dialect) for curve in score.curves]
    terms += [f"{number(weight)} * {factor(a)} * {factor(b)}" for weight, a, b in score.products]
    terms += [_shift(shift, inputs[shift.input], dialect) for shift in score.shifts]
    if score.trees:
        terms += [_tree(score.trees, root, inputs)[0] for root in score.trees.roots]
    return steps.let("logit", total(terms))


def _looked_up(each: Input, cells: Cells) -> str:
    dialect = cells.steps.dialect
    column = each.column
    if column is None:
        return number(np.nan if each.default is None else each.default)
    if each.default is not None and column in cells.schema.textual:
        otherwise = number(each.default)
        groups = cells.spelling(column).vocabulary.grouped(lambda cell: number(each.table[cell]), otherwise)
        key = cells.key(column)
        return case(((dialect.among_texts(key, keys), result) for result, keys in groups.items()), otherwise)

    cell = _number_in(column, cells)
    otherwise = cell if each.default is None else number(each.default)
    alike = defaultdict[str, list[str]](list)
    for value, found in each.table.items():
        if not (isinstance(value, str) or np.isnan(value)):
            alike[number(found)].append(dialect.limit(value))
    alike.pop(otherwise, None)
    return case(((among(cell, values), result) for result, values in alike.items()), otherwise)


def _curve(curve: Curve, x: str, dialect: Dialect) -> str:
    branches = [(f"{x} IS NULL", number(curve.empty))]
    if not curve.steps:
        branches.append((f"{x} < {number(curve.knots[0])}", number(curve.values[0])))
    for (low, high), (value, next_value) in zip(pairwise(curve.knots), pairwise(curve.values), strict=True):
        if curve.steps:
            branches.append((f"{x} < {dialect.limit(high)}", number(value)))
        else:
            rise = f"({x} - {number(low)}) / {number(high - low)} * {number(next_value - value)}"
            branches.append((f"{x} < {number(high)}", f"{number(value)} + {rise}"))
    return case(branches, number(curve.values[-1]))


def _shift(shift: Shift, x: str, dialect: Dialect) -> str:
    if np.isnan(shift.low):
        inside = f"{x} IS NULL"
    else:
        inside = f"{x} >= {dialect.limit(shift.low)} AND {x} < {dialect.limit(shift.high)}"
    return case([(inside, number(shift.by))], "0")


def _tree(trees: Trees, node: int, inputs: list[str]) -> tuple[str, int]:
    """The tree below a node, and its number of leaves. Only the smaller side of a split nests, so it stays shallow."""
    child = int(trees.child[node])
    if not child:
        return number(trees.value[node]), 1
    left, left_leaves = _tree(trees, child, inputs)
    right, right_leaves = _tree(trees, child + 1, inputs)
    tests_for_right = right_leaves < left_leaves
    small, large = (right, left) if tests_for_right else (left, right)

    x = inputs[trees.column[node]]
    test = f"{x} {'>' if tests_for_right else '<='} {number(trees.threshold[node])}"
    if trees.empty_goes_right[node] == tests_for_right:
        test += f" OR {x} IS NULL"
    rest = large.removeprefix("CASE") if large.startswith("CASE") else f" ELSE {large} END"
    return f"CASE WHEN {test} THEN {small}{rest}", left_leaves + right_leaves
