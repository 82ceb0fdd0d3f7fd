"""Conversions of stored values from earlier versions of the format. Each turns a class's fields into today's."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

Fields = dict[str, Any]


@dataclass(frozen=True)
class Dropped:
    """Stands for a stored value that nothing reads any more."""


@dataclass(frozen=True)
class ChangePoint:
    """Until version 2, a segment whose logit moved at the first of `changes`, back at the second, and so on."""

    segment: Any
    changes: tuple[int, ...]
    size: float


@dataclass(frozen=True, eq=False)
class OldRefit:
    """A full fit, as version 1 stored it. `fitted_on` is the counts of its labels and its cases, and its columns."""

    model: Any
    memory: Any
    fitted_on: tuple[int, int, Any]


@dataclass(frozen=True, eq=False)
class _OldStatusChange:
    rows: Any
    status: Any
    profit: Any
    at: Any


class OldPresumed(_OldStatusChange):
    """In version 1, cases that were presumed good freed their reserves at once."""


class OldReopened(_OldStatusChange):
    """In version 1, withdrawn cases that were taken up after all no longer counted as explored."""


def without_unused_model(fields: Fields) -> Fields:
    """Version 2 still wrote, empty, the two fields in which version 1 had kept its model."""
    return {name: value for name, value in fields.items() if name not in ("model", "fitted_on")}


def pace_without_price(fields: Fields) -> Fields:
    """Until version 2, a paced budget went to the cases above a price, and not by lot."""
    return {name: fields[name] for name in ("started", "at", "demand")}


def nothing(_: Fields) -> Fields:
    return {}


def version_with_stated_stakes(fields: Fields) -> Fields:
    """Until version 2, a model version knew no loan's terms and no bad rate to keep."""
    unset = ("amount", "interest", "term", "cost_of_funds", "fee", "cost_per_loan", "recovery", "max_bad_rate")
    return fields | {"settings": dict.fromkeys(unset) | dict(fields["settings"])}


def level_as_baseline(fields: Fields) -> Fields:
    """Until version 2 the default model knew no spells. It had delays of its own, whose place the timing has taken."""
    kept = {name: fields[name] for name in ("logits", "intercept", "variance")}
    unknown = np.empty(0, np.float32)
    return kept | {"levels": unknown, "past": unknown, "at_fit": fields["mean"], "level": fields["mean"]}


def change_points_as_segments(fields: Fields) -> Fields:
    """A change point had two weights: its segment's mean level, and its shift, half of which went up and half down."""
    points: tuple[ChangePoint, ...] = fields.pop("shifts")
    segments = tuple(point.segment for point in points for _ in range(2))
    scales = tuple(scale for point in points for scale in (1.0, len(point.changes) % 2 - 0.5))
    return fields | {"segments": segments, "scales": scales}


def card_without_fade(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if name != "fade"}


def without_probes(fields: Fields) -> Fields:
    """Until version 2, probes rested on a drift detector. The next fit sets a watch and new probes."""
    return fields | {"probes": None}


def scorecard_state(fields: Fields) -> Fields:
    """Drop the drift detector, and mend how the trees read empty cells."""
    return {
        "card": _trees_without_zeros(fields["card"], fields["typical"]),
        "watch": None,
        "typical": fields["typical"],
    }


def _trees_without_zeros(scorecard: Any, typical: Any) -> Any:
    """Until version 2, trees read an empty cell as 0 in a column that training had always seen filled.

    Such a column is known by two marks: no typical case was empty in it, and each split sends an empty cell as it would
    send 0. It now goes as the column's median does.
    """
    trees = scorecard.trees
    if trees is None:
        return scorecard
    basis = scorecard.layout.basis
    goes_right = trees.empty_goes_right.copy()
    for j in range(len(basis.schema.numeric)):
        first = basis.starts[j]
        empty = basis.starts[j + 1] - 1
        splits = (trees.child != 0) & (trees.column == j)
        if typical.terms[empty] == 0 and (goes_right[splits] == (trees.threshold[splits] < 0)).all():
            # A ramp's centre is about the share of the cases above its first knot.
            median = basis.knots[first + (basis.centre[first : empty - 1] > 0.5).sum()]
            goes_right[splits] = median > trees.threshold[splits]
    return replace(scorecard, trees=replace(trees, empty_goes_right=goes_right))
