"""A scorecard's logit, and a points scorecard's points, in SQL."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from onesided.data.cases import PRIOR
from onesided.export.sql.writing import Step, Table, case, keys_of, number, total
from onesided.models.scorecard.basis import Basis
from onesided.models.scorecard.encoding import source_of
from onesided.models.scorecard.fitted import FittedScorecard
from onesided.models.scorecard.inputs import Input
from onesided.models.scorecard.points import PointsScorecard
from onesided.models.scorecard.trees import Trees
from onesided.utils.arrays import Floats


def cells(table: Table, inputs: Iterable[Input]) -> Step:
    """The first step, which reads each cell that the inputs need."""
    columns = dict.fromkeys(each.column for each in inputs if each.column is not None)
    read = {_cell(table, n): table.key(table.cell(n)) if n in table.schema.textual else table.cell(n) for n in columns}
    return read or {"nothing_to_read": "0"}


def logit(scorecard: FittedScorecard, table: Table, prior: str | None) -> Iterator[Step]:
    """The steps from the cells to `logit`: the inputs, what products need of them, and the sum. `prior` is a logit."""
    layout = scorecard.layout
    basis = scorecard.layout.basis
    weights = scorecard.posterior.weights.astype(float)
    inputs = layout.inputs(table.schema).each
    numeric = len(basis.schema.numeric)
    count = len(basis.names)
    first = {"start": number(scorecard.offset)}
    second = dict[str, str]()
    terms = [f"start + {number(weights[len(basis)])}"]
    for j, each in enumerate(inputs):
        if j < count and basis.names[j] == PRIOR:
            first[f"x{j}"] = str(prior)
        elif numeric <= j < count:  # Trees see a category as its effect.
            first[f"x{j}"] = _mapped(each, table, lambda at: scorecard.effects[int(at)])
            first[f"w{j}"] = _mapped(each, table, lambda at: weights[int(at)])
            terms.append(f"w{j}")
        else:
            first[f"x{j}"] = _mapped(each, table, float)
    first["start"] = f"COALESCE({prior}, {first['start']})" if prior else first["start"]
    for j in range(numeric):
        own = slice(*basis.starts[j : j + 2])
        knots, features = _at_knots(basis, j)
        terms.append(_piecewise(f"x{j}", knots, features[:, own] @ weights[own], steps=basis.steps))
        summed = own.stop - 2
        if summed in basis.pairs:
            second[f"s{summed}"] = _piecewise(f"x{j}", knots, features[:, summed], steps=basis.steps)
    products = weights[basis.starts[-1] : len(basis)] * basis.product_scale
    terms += [f"{number(weight)} * s{a} * s{b}" for (a, b), weight in zip(basis.pairs, products, strict=True)]
    for k, (segment, shift) in enumerate(zip(layout.segments, weights[layout.shifts] * layout.scales, strict=True)):
        terms.append(case([(_inside(f"x{count + k}", *segment.bounds), number(shift))], "0"))
    terms += [_tree(scorecard.trees, root)[0] for root in scorecard.trees.roots] if scorecard.trees else []
    yield {alias: f"CAST({value} AS DOUBLE PRECISION)" for alias, value in first.items()}
    yield from (second, {"logit": total(terms)})


def points(model: PointsScorecard, table: Table) -> dict[str, str]:
    """The whole points of each of the user's columns."""
    basis = model.scorecard.layout.basis
    parts = defaultdict[str, list[str]](list)
    for j, (column, each) in enumerate(zip(basis.names, model.scorecard.layout.inputs(table.schema).each, strict=True)):
        start, stop = basis.starts[j : j + 2]
        if column in basis.schema.textual:
            sql = _mapped(each, table, lambda at: model.bin_points[int(at)], str)
        else:
            cell = f"CAST({_mapped(each, table, float)} AS DOUBLE PRECISION)"
            sql = _piecewise(cell, basis.knots[start : stop - 1], model.bin_points[start:stop], steps=True, written=str)
        parts[source_of(column)].append(sql)
    return {column: total(terms) for column, terms in parts.items()}


def _cell(table: Table, column: str) -> str:
    return f"c{table.schema.names.index(column)}"


def _mapped(each: Input, table: Table, then: Callable[[float], Any], written: Callable[[Any], str] = number) -> str:
    """An input, with the function `then` applied to what its table gives."""
    cell = "" if each.column is None else _cell(table, each.column)
    otherwise = cell if each.default is None else written(then(each.default))
    alike = defaultdict[str, list[str]](list)
    for value, found in each.table.items():
        if value == value and (result := written(then(found))) != otherwise:
            alike[result] += sorted(keys_of(value)) if isinstance(value, str) else [number(value)]
    return case(((f"{cell} IN ({', '.join(values)})", result) for result, values in alike.items()), otherwise)


def _at_knots(basis: Basis, j: int) -> tuple[Floats, Floats]:
    """A numeric column's knots, and the features of a case at each of them, and then of one that is empty there."""
    knots = basis.knots[basis.starts[j] : basis.starts[j + 1] - 1]
    inputs = np.zeros((len(knots) + 1, len(basis.names)))
    inputs[:, len(basis.schema.numeric) :] = basis.starts[len(basis.schema.numeric) : -1]
    inputs[:, j] = [*knots, np.nan]
    return knots, basis.expand_inputs(inputs)[0].astype(float)


def _piecewise(x: str, knots: Floats, values: Any, *, steps: bool, written: Callable[[Any], str] = number) -> str:
    """A function with these `values` at the knots, and the last of them for NULL. Beyond the knots it is flat."""

    def branches() -> Iterator[tuple[str, str]]:
        yield f"{x} IS NULL", written(values[-1])
        yield from [] if steps else [(f"{x} < {number(knots[0])}", written(values[0]))]
        for low, high, value, after in zip(knots, knots[1:], values, values[1:], strict=False):
            rise = f" + ({x} - {number(low)}) / {number(high - low)} * {number(after - value)}"
            if not steps or value != after:
                yield f"{x} < {number(high)}", written(value) + rise * (not steps)

    return case(branches(), written(values[-2]))


def _inside(x: str, low: float, high: float) -> str:
    if np.isnan(low):
        return f"{x} IS NULL"
    limits = [f"{x} {test} {number(limit)}" for test, limit in ((">=", low), ("<", high)) if np.isfinite(limit)]
    return " AND ".join(limits) or f"{x} IS NOT NULL"


def _tree(trees: Trees, node: int) -> tuple[str, int]:
    """The tree below a node, and its number of leaves. Only the smaller side of a split nests, so it stays shallow."""
    child = int(trees.child[node])
    if not child:
        return number(trees.value[node]), 1
    x = f"x{trees.column[node]}"
    limit = number(trees.threshold[node])
    empty_right = trees.empty_goes_right[node]
    left, lefts = _tree(trees, child)
    right, rights = _tree(trees, child + 1)
    test, takes_empty, small, large = (
        (">", empty_right, right, left) if rights < lefts else ("<=", not empty_right, left, right)
    )
    rest = large.removeprefix("CASE") if large.startswith("CASE") else f" ELSE {large} END"
    return f"CASE WHEN {x} {test} {limit}{f' OR {x} IS NULL' * bool(takes_empty)} THEN {small}{rest}", lefts + rights
