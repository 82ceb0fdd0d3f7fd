"""Evaluating a typed formula on cases. Every value is an array with an entry per case, or one constant for all."""

from collections.abc import Callable
from typing import Any

import numpy as np

from onesided.data.cases import Cases
from onesided.data.formulas.kinds import NEEDS_A_CONDITION, kind_of, read_as
from onesided.data.formulas.nodes import (
    AmongCategories,
    AmongNumbers,
    Arithmetic,
    Cell,
    Comparison,
    Flag,
    IsEmpty,
    Joined,
    Node,
    Not,
    Number,
    Parsed,
    Text,
    TextComparison,
)
from onesided.io.parsing.columns import numbers_among
from onesided.io.parsing.labels import as_code, category, fold
from onesided.utils.arrays import Floats, Objects
from onesided.utils.errors import InputError

DIGITS_AS_WRITTEN = 11
"""A number with no more digits than these was written so, even if 32 bits hold it exactly."""
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": lambda a, b: np.divide(a, b + 0.0),  # Adding 0 turns -0 into 0, so that the result has the sign of a.
    "negative": np.negative,
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
}
_TESTS: dict[str, np.ufunc] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


def evaluate(node: Node, cases: Cases) -> Any:
    match node:
        case Cell():
            cells = cases.column(node.column)
            return _as_meant(cells) if node.kind == "number" else cells
        case Number():
            return np.float64(node.value)
        case Comparison():
            left = evaluate(node.left, cases)
            right = evaluate(node.right, cases)
            return np.where(np.isnan(left) | np.isnan(right), np.nan, _TESTS[node.test](left, right))
        case Arithmetic():
            return _FUNCTIONS[node.function](*[evaluate(each, cases) for each in node.operands])
        case Joined():
            return _joined(node.word, [evaluate(each, cases) for each in node.conditions])
        case Not():
            return 1 - evaluate(node.condition, cases)
        case AmongNumbers():
            numbers = np.atleast_1d(evaluate(node.side, cases))
            found = [number in node.numbers for number in numbers.tolist()]
            return np.where(np.isnan(numbers), np.nan, found)
        case AmongCategories():
            texts = evaluate(node.side, cases)
            key = category if node.exact else as_code
            found = [key(text) in node.keys for text in texts.tolist()]
            return np.where(texts == "", np.nan, found)
        case IsEmpty():
            cells = evaluate(node.side, cases)
            return 1.0 * (cells == "" if kind_of(node.side) == "text" else np.isnan(cells))
        case Flag():
            numbers = evaluate(node.number, cases)
            if not np.all((numbers == 0) | (numbers == 1) | np.isnan(numbers)):
                raise InputError(NEEDS_A_CONDITION)
            return numbers
        case Parsed():
            texts = cases.column(node.cell.column)
            return numbers_among(texts) if node.cell.coded else read_as(node.kind, texts.tolist())
        case Text():
            return np.array([node.value], dtype=object)
        case TextComparison():
            return _texts_compared(node, evaluate(node.left, cases), evaluate(node.right, cases))
    raise AssertionError(f"{node} has not been typed.")


def _joined(word: str, truths: list[Any]) -> Any:
    """One false condition settles an `and`, and one true condition an `or`, even if others are undecided."""
    settling = 0.0 if word == "and" else 1.0
    result = truths[0] if truths else np.float64(1 - settling)
    for truth in truths[1:]:
        settled = (result == settling) | (truth == settling)
        result = np.where(settled, settling, result * truth)
    return result


def _texts_compared(node: TextComparison, left: Objects, right: Objects) -> Any:
    identity = category if node.exact else as_code
    key = identity if node.test in ("==", "!=") else fold
    left = np.array(list(map(key, left)), dtype=object)
    right = np.array(list(map(key, right)), dtype=object)
    return np.where((left == "") | (right == ""), np.nan, _TESTS[node.test](left, right))


def _as_meant(numbers: Floats) -> Floats:
    """Give back their digits to numbers that were held in 32 bits, so that 0.3499999940395355 meets a limit of 0.35."""
    (rows,) = ((numbers.astype(np.float32) == numbers) & (numbers % 1 != 0)).nonzero()
    if not len(rows):
        return numbers
    values, places = np.unique(numbers[rows], return_inverse=True)
    meant = numbers.copy()
    meant[rows] = np.array(list(map(_with_its_digits, values.tolist())))[places]
    return meant


def _with_its_digits(number: float) -> float:
    is_short = float(f"{number:.{DIGITS_AS_WRITTEN}g}") == number
    return number if is_short else float(str(np.float32(number)))
