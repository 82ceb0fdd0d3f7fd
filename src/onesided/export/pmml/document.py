"""The whole document: its header, its fields and its results."""

from collections.abc import Iterator, Mapping

import onesided
from onesided.engine.view import PolicyView
from onesided.export.description import Description, describe
from onesided.export.names import REASON_CODES, kept_apart
from onesided.export.pmml.categories import GIVEN_UP, DerivedFields, PmmlText
from onesided.export.pmml.characteristics import characteristics
from onesided.export.pmml.elements import Element, apply, element, field, text_element
from onesided.export.pmml.omissions import left_out
from onesided.export.scores import CategoryBins, Points
from onesided.export.spelling import UNMATCHED, Spelling
from onesided.training.version import ModelVersion
from onesided.utils.errors import InputError, notify, printable

_NAMESPACE = "http://www.dmg.org/PMML-4_4"
_OWN_FIELDS = ("total_points", "points", "p_good", "reaches_cut_off", *REASON_CODES, "cause")


def to_pmml(view: PolicyView, version: ModelVersion | None) -> str:
    """Write a version's points as a PMML `Scorecard`, and give a notice of the rules that it leaves out."""
    description = describe(view, version)
    omissions = list(map(printable, left_out(description)))
    dictionary, model = _fields_and_model(description)
    root = element("PMML", _header(description, omissions), dictionary, model, xmlns=_NAMESPACE, version="4.4")
    if omissions:
        message = f"The PMML scorecard only scores. Your engine must apply what it leaves out: {'; '.join(omissions)}."
        notify("left-out-of-pmml", message, left_out=omissions)
    return "\n".join(['<?xml version="1.0" encoding="UTF-8"?>', *root.lines(), ""])


def points_of(description: Description) -> Points:
    """The description's score, if PMML can hold it."""
    if not isinstance(description.score, Points):
        raise InputError("Only a PointsScorecard can become PMML. Export this model as SQL.")
    if not description.score.columns:
        raise InputError(f"Version {description.version} gives no column any points, so there is nothing to export.")
    return description.score


def _header(description: Description, omissions: list[str]) -> Element:
    notes = [f"Left out: {each}." for each in omissions] or ["No rule is left out."]
    if description.lowest_logit is not None:
        lowest_score = points_of(description).cut_off(description.lowest_logit)
        notes.insert(0, f"The cut-off is {lowest_score} points. A case with fewer does not reach it.")
    return element(
        "Header",
        element("Application", name="onesided", version=onesided.__version__),
        *(text_element("Annotation", note) for note in notes),
        description=f"Version {description.version} of a points scorecard. More points mean less risk.",
        modelVersion=str(description.version),
    )


def _fields_and_model(description: Description) -> tuple[Element, Element]:
    score = points_of(description)
    columns = [bins.column for bins in score.columns]
    names = dict(zip(_OWN_FIELDS, kept_apart(_OWN_FIELDS, description.known_names), strict=True))
    derived = DerivedFields([*columns, *names.values()])
    keys = {}
    for bins in score.columns:
        if isinstance(bins, CategoryBins):
            spelling = Spelling(description.vocabularies[bins.column], PmmlText(bins.column, derived))
            keys[bins.column] = spelling.key.attributes["field"]

    target = names["total_points"]
    inputs = [_data_field(column, description.schema.kind[column]) for column in columns]
    dictionary = element("DataDictionary", *inputs, _data_field(target, "number"), numberOfFields=len(inputs) + 1)
    mining_fields = [element("MiningField", name=column) for column in columns]
    model = element(
        "Scorecard",
        element("MiningSchema", *mining_fields, element("MiningField", name=target, usageType="target")),
        element("Output", *_results(description, score, names, keys)),
        element("LocalTransformations", *derived.elements),
        characteristics(description, score, keys),
        modelName=f"version {description.version}",
        functionName="regression",
        initialScore=score.base,
        useReasonCodes="true",
        reasonCodeAlgorithm="pointsBelow",
        baselineMethod="mean",
    )
    return dictionary, model


def _data_field(name: str, kind: str) -> Element:
    if kind == "text":
        return element("DataField", name=name, optype="categorical", dataType="string")
    # Some engines take a field of dates for an empty one, so dates are numbers here.
    shown = {"displayName": f"{name}, in days since 1970-01-01"} if kind == "date" else {}
    return element("DataField", name=name, optype="continuous", dataType="double", **shown)


def _results(
    description: Description, score: Points, names: Mapping[str, str], keys: Mapping[str, str]
) -> Iterator[Element]:
    def result(name: str, data_type: str, *formula: Element, **attributes: str | int) -> Element:
        attributes.setdefault("feature", "transformedValue")
        optype = "continuous" if data_type == "double" else "categorical"
        return element("OutputField", *formula, name=names[name], optype=optype, dataType=data_type, **attributes)

    yield result("points", "double", feature="predictedValue")
    points = field(names["points"])
    odds_of_bad = apply("exp", apply("-", -score.logit_at_zero, apply("*", score.logit_per_point, points)))
    yield result("p_good", "double", apply("/", 1, apply("+", 1, odds_of_bad)))
    if description.lowest_logit is not None:
        lowest_score = score.cut_off(description.lowest_logit)
        yield result("reaches_cut_off", "boolean", apply("greaterOrEqual", points, lowest_score))
    for rank, name in enumerate(REASON_CODES, start=1):
        yield result(name, "string", feature="reasonCode", rank=rank)

    cause: list[Element] = []
    for column, key in reversed(list(keys.items())):
        cause = [apply("if", apply("equal", field(key), GIVEN_UP), UNMATCHED.format(column), *cause)]
    if cause:
        yield result("cause", "string", *cause)
