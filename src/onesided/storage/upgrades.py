"""Conversions of stored values from earlier versions of the format. Each turns a class's fields into today's."""

from dataclasses import dataclass, replace
from typing import Any

Fields = dict[str, Any]


@dataclass(frozen=True)
class Dropped:
    """Stands for a stored value that nothing reads any more."""


def nothing(_: Fields) -> Fields:
    return {}


def version_with_stated_stakes(fields: Fields) -> Fields:
    """Until version 2, a model version knew no loan's terms and no bad rate to keep."""
    unset = ("amount", "interest", "term", "cost_of_funds", "fee", "cost_per_loan", "recovery", "max_bad_rate")
    return fields | {"settings": dict.fromkeys(unset) | dict(fields["settings"])}


def level_without_delays(fields: Fields) -> Fields:
    """Until version 2 the default model had delays of its own. The version's timing has taken their place."""
    kept = {name: value for name, value in fields.items() if name not in ("slowness", "delays")}
    return {"at_fit": fields["mean"]} | kept


def trees_without_zeros(fields: Fields) -> Fields:
    """Until version 2, trees read an empty cell as 0 in a column that training had always seen filled.

    Such a column is known by two marks: no typical case was empty in it, and each split sends an empty cell as it would
    send 0. It now goes as the column's median does.
    """
    card = fields["card"]
    if (trees := card.trees) is None:
        return fields
    basis, goes_right = card.layout.basis, trees.empty_goes_right.copy()
    for j in range(len(basis.schema.numeric)):
        first, empty = basis.starts[j], basis.starts[j + 1] - 1
        splits = (trees.child != 0) & (trees.column == j)
        if fields["typical"].terms[empty] == 0 and (goes_right[splits] == (trees.threshold[splits] < 0)).all():
            # A ramp's centre is about the share of the cases above its first knot.
            median = basis.knots[first + (basis.centre[first : empty - 1] > 0.5).sum()]
            goes_right[splits] = median > trees.threshold[splits]
    return fields | {"card": replace(card, trees=replace(trees, empty_goes_right=goes_right))}
