"""Typing a formula: settling, from the kinds of its columns, what each of its comparisons means."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from onesided.data.formulas.nodes import (
    AmongCategories,
    AmongNumbers,
    Arithmetic,
    Cell,
    Comparison,
    Condition,
    Flag,
    IsEmpty,
    Joined,
    Listed,
    Name,
    Node,
    Not,
    Number,
    Parsed,
    Test,
    Text,
    TextComparison,
)
from onesided.io.parsing.columns import days_in, numbers_in, texts_in
from onesided.io.parsing.labels import as_code, category
from onesided.io.parsing.survey import Kind
from onesided.utils.arrays import Floats
from onesided.utils.errors import InputError

NEEDS_A_CONDITION = "a condition is needed, such as `score` >= 620."
_UNDECIDED = Flag(Number(np.nan))


def typed(node: Node, cells: Mapping[str, Cell]) -> Node:
    """Type a parsed tree. `cells` has the cell for each of its names."""
    match node:
        case Name():
            return cells[node.name]
        case Arithmetic():
            return Arithmetic(node.function, tuple([as_number(typed(each, cells)) for each in node.operands]))
        case IsEmpty():
            return IsEmpty(typed(node.side, cells))
        case Not():
            return Not(as_condition(typed(node.condition, cells)))
        case Joined():
            return Joined(node.word, tuple([as_condition(typed(each, cells)) for each in node.conditions]))
        case Listed():
            return _among(typed(node.side, cells), node.values)
        case Comparison():
            return _comparison(node.test, typed(node.left, cells), typed(node.right, cells))
    return node


def as_number(node: Node) -> Node:
    match node:
        case Cell(kind="text", coded=True):
            return Parsed(node, "number")
        case Cell(kind="text"):
            raise InputError(f"a number is needed, but {node.column!r} holds text.")
        case Text():
            raise InputError(f"a number is needed, but there is text, such as {node.value!r}.")
    return node


def as_condition(node: Node) -> Node:
    if kind_of(node) == "text":
        raise InputError(NEEDS_A_CONDITION)
    return node if isinstance(node, Condition) else Flag(node)


def kind_of(node: Node) -> Kind:
    if isinstance(node, Cell | Parsed):
        return node.kind
    return "text" if isinstance(node, Text) else "number"


def read_as(kind: Literal["number", "date"], texts: list[str]) -> Floats:
    """Parse texts that are compared with a number or a date."""
    try:
        return days_in("", texts) if kind == "date" else numbers_in("", texts)
    except InputError:
        raise InputError(f"a {kind} is compared with text, such as {max(texts)!r}.") from None


def _among(side: Node, values: tuple[str | int | float, ...]) -> Node:
    kind = kind_of(side)
    if kind == "empty":
        return _UNDECIDED
    if kind == "text":
        assert isinstance(side, Cell | Text)
        exact = _is_exact(side)
        keys = map(category if exact else as_code, texts_in("", list(values)))
        return AmongCategories(side, frozenset(keys), exact)
    texts = [value for value in values if isinstance(value, str)]
    numbers = [float(value) for value in values if not isinstance(value, str)]
    if texts:
        numbers += read_as(kind, texts).tolist()
    return AmongNumbers(side, frozenset(number for number in numbers if not np.isnan(number)))


def _comparison(test: Test, left: Node, right: Node) -> Node:
    kinds = {kind_of(left), kind_of(right)}
    if "empty" in kinds:
        return _UNDECIDED
    if kinds == {"text"}:
        assert isinstance(left, Cell | Text)
        assert isinstance(right, Cell | Text)
        return TextComparison(test, left, right, _is_exact(left) or _is_exact(right))
    kind: Literal["number", "date"] = "date" if "date" in kinds else "number"
    return Comparison(test, _parsed(left, kind), _parsed(right, kind))


def _parsed(side: Node, kind: Literal["number", "date"]) -> Node:
    match side:
        case Text():
            return Number(read_as(kind, [side.value]).item())
        case Cell(kind="text"):
            return Parsed(side, "number" if side.coded else kind)
    return side


def _is_exact(side: Cell | Text) -> bool:
    return isinstance(side, Cell) and side.exact
