"""A scorecard's columns as PMML's characteristics, and their bins as its attributes. The first that fits counts."""

import math
from collections.abc import Iterator, Mapping

from onesided.export.description import Description
from onesided.export.pmml.categories import GIVEN_UP
from onesided.export.pmml.elements import Element, element
from onesided.export.scores import CategoryBins, NumberBins, Points
from onesided.export.vocabulary import Vocabulary

_TIE_BREAK = 1e-4


def characteristics(description: Description, score: Points, keys: Mapping[str, str]) -> Element:
    """`keys` names, for each column of text, the derived field that holds its cell's key."""
    reasons = {}
    for place, (code, columns) in enumerate(description.reasons.columns.items(), start=1):
        # An engine ranks the codes by how far their points are below their baselines. Engines differ in how they order
        # equal distances, and in whether 0 counts, so each code's baseline is a little lower than the one before.
        baseline = math.ceil(description.reasons.limit) - place * _TIE_BREAK
        for column in columns:
            reasons[column] = (code, round(baseline, 9) if column == columns[0] else 0)

    built = []
    for bins in score.columns:
        if isinstance(bins, CategoryBins):
            attributes = _of_categories(bins, description.vocabularies[bins.column], keys[bins.column])
        elif bins.column in description.schema.textual:  # It was empty when the version was trained, and scores so.
            attributes = iter([_attribute(element("True"), bins.empty)])
        else:
            attributes = _of_numbers(bins)
        code, baseline = reasons[bins.column]
        built.append(element("Characteristic", *attributes, name=bins.column, reasonCode=code, baselineScore=baseline))
    return element("Characteristics", *built)


def _of_numbers(bins: NumberBins) -> Iterator[Element]:
    column = bins.column
    yield _attribute(element("SimplePredicate", field=column, operator="isMissing"), bins.empty)
    for code, points in bins.codes.items():
        yield _attribute(_test(column, "equal", code), points)
    for low, high, points in bins.ranges:
        limits = {"greaterOrEqual": low, "lessThan": high}
        tests = [_test(column, operator, limit) for operator, limit in limits.items() if math.isfinite(limit)]
        if len(tests) == 2:
            yield _attribute(element("CompoundPredicate", *tests, booleanOperator="and"), points)
        else:
            yield _attribute(tests[0] if tests else element("True"), points)


def _of_categories(bins: CategoryBins, vocabulary: Vocabulary, key_field: str) -> Iterator[Element]:
    no_points = element("ComplexPartialScore", element("Constant", dataType="double", missing="true"))
    yield element("Attribute", _test(key_field, "equal", GIVEN_UP), no_points)
    for points, keys in vocabulary.grouped(bins.points.__getitem__, bins.points.default).items():
        for key in keys:
            yield _attribute(_test(key_field, "equal", key), points)
    yield _attribute(element("True"), bins.points.default)


def _attribute(predicate: Element, points: int) -> Element:
    return element("Attribute", predicate, partialScore=points)


def _test(name: str, operator: str, value: str | float) -> Element:
    return element("SimplePredicate", field=name, operator=operator, value=value)
