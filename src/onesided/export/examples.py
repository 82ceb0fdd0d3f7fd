"""Made-up cases with which to test an export. They meet each bin and each limit, and none is a customer's."""

import datetime as dt
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onesided.data.cases import Cases
from onesided.data.formulas import nodes
from onesided.export.description import Description
from onesided.export.scores import NumberBins, Points
from onesided.io.parsing.columns import EXACT_BELOW
from onesided.io.parsing.labels import as_code
from onesided.utils.arrays import Floats

Case = dict[str, Any]

_OTHER_CATEGORY = "any other value"
_MAX_LISTED = 12
"""Of a rule's list, or of the categories of a model with no points, only so many values are tried."""
_QUANTILES = np.linspace(0.05, 0.95, 10)
_EPOCH = dt.date(1970, 1, 1)


class Column(NamedTuple):
    """The cells to try in one column.

    Attributes:
        usual: Cells such as most cases have.
        edges: Those at which an export may go wrong: each limit and its neighbours, each category, and an empty cell.
        in_a_formula: Whether a rule or an amount reads the column.
    """

    dtype: type[pl.DataType]
    usual: list[Any]
    edges: list[Any]
    in_a_formula: bool = False


def columns_to_try(description: Description, sample: Cases) -> dict[str, Column]:
    """Choose each column's cells. Of the `sample` of past cases, only the quantiles of its numbers are used."""
    named = defaultdict[str, list[Any]](list)
    for column, values in (*_named_by_score(description), *_named_by_formulas(description)):
        named[column] += values
    in_formulas = description.kinds_in_formulas

    columns = {}
    for name, kind in (description.schema.kind | in_formulas).items():
        if kind == "text":
            cells = _texts(named[name], description.vocabularies[name].seen)
        else:
            cells = _numbers(sample.column(name), named[name], is_date=kind == "date")
        usual = [None] if description.schema.kind[name] == "empty" else cells.usual
        edges = [*dict.fromkeys(cells.edges), None]
        columns[name] = Column(cells.dtype, usual, edges, in_a_formula=name in in_formulas)
    return columns


def mixed_cases(columns: Mapping[str, Column], count: int) -> list[Case]:
    """Draw each cell at random, always with the same seed. The cells that rules read are more often at an edge."""
    rng = np.random.default_rng(0)
    cells = {}
    for name, column in columns.items():
        usual = rng.integers(len(column.usual), size=count)
        edges = rng.integers(len(column.edges), size=count)
        at_an_edge = rng.random(count) < (0.3 if column.in_a_formula else 0.1)
        places = np.where(at_an_edge, len(column.usual) + edges, usual)
        choices = column.usual + column.edges
        cells[name] = [choices[place] for place in places]
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def variations(case: Case, columns: Mapping[str, Column]) -> list[Case]:
    """A copy of the case for each edge of each column."""
    return [case | {name: cell} for name, column in columns.items() for cell in column.edges]


def _named_by_score(description: Description) -> Iterator[tuple[str, list[Any]]]:
    score = description.score
    if not isinstance(score, Points):
        for column, table in score.lookups:
            if column:
                yield column, list(table)[:_MAX_LISTED]
        return
    for bins in score.columns:
        if isinstance(bins, NumberBins):
            yield bins.column, [*bins.codes, *(each.low for each in bins.ranges)]
        else:
            yield bins.column, list(bins.points)


def _named_by_formulas(description: Description) -> Iterator[tuple[str, list[Any]]]:
    """Yield each column that a formula compares directly with given values, and those values."""
    for node in description.nodes():
        values = _values_in(node)
        for side in node.parts() if values else ():
            cell = side.cell if isinstance(side, nodes.Parsed) else side
            if isinstance(cell, nodes.Cell):
                yield cell.column, values


def _values_in(test: nodes.Node) -> list[Any]:
    match test:
        case nodes.AmongCategories():
            return sorted(test.keys)[:_MAX_LISTED]
        case nodes.AmongNumbers():
            return sorted(test.numbers)[:_MAX_LISTED]
        case nodes.Comparison() | nodes.TextComparison():
            return [side.value for side in test.parts() if isinstance(side, nodes.Number | nodes.Text)]
    return []


def _numbers(past: Floats, named: Iterable[Any], *, is_date: bool) -> Column:
    """Numbers that have always been whole stay so, and flags stay 0 or 1, so that they fit the lender's own table."""
    filled = past[~np.isnan(past)]
    if not len(filled):
        filled = np.array([0.0 if is_date else 0.5])
    usual = np.quantile(filled, _QUANTILES, method="nearest").tolist()
    limits = _finite(named) or usual[:1]
    if not is_date and (filled % 1).any():
        return Column(pl.Float64, usual, [each for limit in limits for each in _around(limit)])

    usual = list(map(math.floor, usual))
    edges = [whole for limit in limits for whole in range(math.ceil(limit) - 1, math.floor(limit) + 2)]
    if is_date:
        return Column(pl.Date, list(map(_date, usual)), list(map(_date, edges)))
    is_flag = np.isin(filled, (0, 1)).all()
    return Column(pl.Int64, usual, [0, 1] if is_flag else edges)


def _texts(named: list[Any], seen: list[str]) -> Column:
    """The named categories are spelt as the policy has `seen` them. One is also tried in capitals."""
    by_code = {as_code(spelling): spelling for spelling in seen}
    texts = [value for value in named if isinstance(value, str) and value]
    categories = [text if text in seen else by_code.get(text, text) for text in texts]
    in_capitals = [text.upper() for text in categories[:1] if text.isascii()]
    numbers = [f"{each:.15g}" for limit in _finite(named) for each in (limit - 1, limit, limit + 1)]
    edges = [*categories, *in_capitals, *(numbers or [_OTHER_CATEGORY])]
    return Column(pl.String, categories or edges, edges)


def _finite(values: Iterable[Any]) -> list[float]:
    return [value for value in values if not isinstance(value, str) and abs(value) < EXACT_BELOW]


def _around(limit: float) -> tuple[float, float, float]:
    """A limit, between two numbers that are close to it.

    >>> _around(0.45)
    (0.44999, 0.45, 0.45001)
    """
    decimals = 4 - math.floor(math.log10(abs(limit) or 1))
    step = 10.0**-decimals
    return round(limit - step, decimals), limit, round(limit + step, decimals)


def _date(days: float) -> dt.date:
    return _EPOCH + dt.timedelta(days)
