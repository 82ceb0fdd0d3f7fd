"""The grammar of rules and amounts: a small part of Python's expressions, over one case's columns.

A formula is parsed and never executed, so it can read nothing but its own row. Every value is an array.
A condition is 1, 0, or NaN where an empty cell leaves it undecided; `and` and `or` treat that as SQL does.
"""

import ast
import keyword
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from onesided.data.cases import Cases
from onesided.io.parsing.columns import days_in, numbers_among, numbers_in, texts_in
from onesided.io.parsing.labels import as_code, category, find, fold
from onesided.utils.arrays import Floats
from onesided.utils.errors import InputError, notify

_GRAMMAR = (
    "Use columns, numbers, 'text', + - * /, min, max, abs, exp, log, == != < <= > >=, in (...), is None, "
    "and, or, not. Put a name with spaces in `backticks`."
)
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`([^`]+)`""")
_LIST = re.compile(r"""\bin\s*[(\[{](?:'[^']*'|"[^"]*"|[^'"()\[\]{}])*+[)\]}]""")
_MAX_SHOWN = 10
_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
}
_COMPARISONS: dict[type, np.ufunc] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_FUNCTIONS: dict[str, np.ufunc] = {
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
}


class _Value(NamedTuple):
    cells: Any
    kind: Literal["number", "date", "text", "empty"]
    coded: bool = False
    exact: bool = False
    """These two are as in `Schema`."""

    @property
    def empty(self) -> Any:
        return self.cells == "" if self.kind == "text" else np.isnan(self.cells)


_Term = Callable[[Cases], _Value]


@dataclass(frozen=True)
class Formula:
    """A parsed rule or amount.

    >>> from onesided.data.intake import to_cases
    >>> cases = to_cases([{"net pay": 900, "job": "cook"}, {"net pay": None, "job": "cook"}])
    >>> parse("`net pay` > 500 and job != 'pilot'").holds(cases).tolist()
    [1.0, nan]
    """

    text: str
    columns: tuple[str, ...]
    literals: tuple[tuple[str, str], ...]
    """Each column and text that the formula tests for equality."""
    _term: _Term

    def __reduce__(self) -> tuple[Any, ...]:
        return parse, (self.text, self.columns)

    def columns_among(self, columns: Collection[str]) -> list[str]:
        """Pick from `columns` those that the formula reads, and raise an error if it names any other."""
        try:
            return [find(name, columns) for name in self.columns]
        except InputError as error:
            raise InputError(f"In {self.text!r}: {error}") from None

    def amounts(self, cases: Cases) -> Floats:
        """The formula's number for each case; NaN where an empty cell leaves it unknown."""
        return self._evaluate(cases, _number)

    def holds(self, cases: Cases) -> Floats:
        """Evaluate the condition for each case: 1 where it holds, 0 where not, and NaN where it is undecided."""
        return self._evaluate(cases, _truth)

    def _evaluate(self, cases: Cases, read: Callable[[_Value], Any]) -> Floats:
        try:
            with np.errstate(all="ignore"):
                return np.full(len(cases), read(self._term(cases)), dtype=float)
        except InputError as error:
            raise InputError(f"In {self.text!r}: {error}") from None


@lru_cache(maxsize=256)
def parse(text: str, known: tuple[str, ...] = ()) -> Formula:
    """Parse `text`. If it is exactly one of the `known` columns, it needs no backticks."""
    if fold(text) in map(fold, known):
        return Formula(text, (text,), (), lambda cases: _column(cases, text))
    parser = _Parser()
    try:
        term = parser.term(ast.parse(_QUOTED.sub(parser.alias, text).strip(), mode="eval").body)
    except InputError as error:
        raise InputError(f"Cannot read {text!r}: {error} {_GRAMMAR}") from None
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
        raise InputError(f"Cannot read {text!r}. {_GRAMMAR}") from None
    return Formula(text, tuple(parser.columns), tuple(parser.literals), term)


@lru_cache(maxsize=16)
def conditions(text: str) -> tuple[Formula, ...]:
    """Split a rule into the conditions that its outermost `and` joins, each as it was written.

    >>> [part.text for part in conditions("`net pay` > 500 and (age >= 21 or guarantor)")]
    ['`net pay` > 500', 'age >= 21 or guarantor']
    """
    parser = _Parser()
    source = _QUOTED.sub(parser.alias, text).strip()

    def parts(node: ast.expr) -> list[str]:
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
            return [part for value in node.values for part in parts(value)]
        written = " ".join((ast.get_source_segment(source, node) or "").splitlines())
        return [re.sub(r" ?(__column_\d+) ?", lambda found: f"`{parser.aliases[found[1]]}`", written)]

    return tuple(map(parse, parts(ast.parse(source, mode="eval").body)))


def syntax_of(formula: Formula) -> ast.expr:
    """The formula as a tree in which each column is a `Name` with its own name, for writing it in another language."""
    if formula.columns == (formula.text,):
        return ast.Name(formula.text)
    parser = _Parser()

    class Naming(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            match node:
                case ast.Name() | ast.Attribute():
                    return ast.Name(parser.name(node))
                case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number) | float(number))):
                    return ast.Constant(-number)
            return super().visit(node)

    tree: ast.expr = Naming().visit(ast.parse(_QUOTED.sub(parser.alias, formula.text).strip(), mode="eval").body)
    return tree


@lru_cache(maxsize=256)
def abridged(text: str) -> str:
    """A rule as a decline shows it. A long list, which may be of other people's cards, is not spelt out.

    >>> abridged(f"card in {tuple(range(50))} and age in (1, 2)")
    'card in (a list) and age in (1, 2)'
    """
    return _LIST.sub(lambda found: "in (a list)" if found[0].count(",") >= _MAX_SHOWN else found[0], text)


def as_written(name: str) -> str:
    """Write a column's name as a formula needs it.

    >>> as_written("income"), as_written("net pay")
    ('income', '`net pay`')
    """
    return name if name.isascii() and name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


class _Parser:
    """Turns each allowed node into a function of the cases, and refuses all others."""

    def __init__(self) -> None:
        self.aliases: dict[str, str] = {}
        self.columns: dict[str, None] = {}
        self.literals: list[tuple[str, str]] = []

    def alias(self, quoted: re.Match[str]) -> str:
        if quoted[1] is None:
            return quoted[0]
        alias = f"__column_{len(self.aliases)}"
        self.aliases[alias] = quoted[1]
        return f" {alias} "

    def term(self, node: ast.expr) -> _Term:
        match node:
            case ast.Constant(value=str(text)):
                return lambda cases: _Value(np.array([text.strip()], dtype=object), "text")
            case ast.Constant(value=int(number) | float(number)):
                constant = _Value(np.float64(number), "number")
                return lambda cases: constant
            case ast.Name() | ast.Attribute():
                name = self.name(node)
                self.columns[name] = None
                return lambda cases: _column(cases, name)
            case ast.UnaryOp(op=ast.USub()):
                return self.apply(np.negative, _number, node.operand)
            case ast.UnaryOp(op=ast.Not()):
                return self.apply(lambda truth: 1 - truth, _truth, node.operand)
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                return self.apply(_ARITHMETIC[type(node.op)], _number, node.left, node.right)
            case ast.BoolOp():
                return self.apply(_all if isinstance(node.op, ast.And) else _any, _truth, *node.values)
            case ast.Call(func=ast.Name(id=name), keywords=[]) if (
                name in _FUNCTIONS and len(node.args) == _FUNCTIONS[name].nin
            ):
                return self.apply(_FUNCTIONS[name], _number, *node.args)
            case ast.Compare():
                sides = pairwise([node.left, *node.comparators])
                links = [self.comparison(op, *pair) for op, pair in zip(node.ops, sides, strict=True)]
                return lambda cases: _Value(_all(*(link(cases) for link in links)), "number")
        raise InputError(f"{ast.unparse(node)!r} is not allowed.")

    def name(self, node: ast.expr) -> str:
        """A column's name. Dots are part of it, as in `cons.price.idx`."""
        if isinstance(node, ast.Attribute):
            return f"{self.name(node.value)}.{node.attr}"
        if isinstance(node, ast.Name):
            return self.aliases.get(node.id, node.id)
        raise InputError(f"{ast.unparse(node)!r} is not a column.")

    def apply(self, function: Callable[..., Any], read: Callable[[_Value], Any], *nodes: ast.expr) -> _Term:
        terms = [self.term(node) for node in nodes]
        return lambda cases: _Value(function(*(read(term(cases)) for term in terms)), "number")

    def comparison(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> Callable[[Cases], Any]:
        first = self.term(left)
        match op, right:
            case ast.Is() | ast.IsNot() | ast.Eq() | ast.NotEq(), ast.Constant(value=None | ""):
                return lambda cases: 1.0 * (first(cases).empty == isinstance(op, ast.Is | ast.Eq))
            case ast.NotIn(), _:
                among = self.comparison(ast.In(), left, right)
                return lambda cases: 1 - among(cases)
            case ast.In(), ast.Name() | ast.Attribute() if isinstance(left, ast.Constant):
                notify(
                    "whole-cell-test",
                    f"{left.value!r} in {self.name(right)} tests the whole cell, as == does, and not a part of it.",
                )
                return self.comparison(ast.Eq(), left, right)
            case ast.In(), _:
                listing = right.elts if isinstance(right, ast.Tuple | ast.List | ast.Set) else [right]
                given = [value for item in listing if (value := _given(item)) is not None]
                tests = [self.comparison(ast.Eq(), left, item) for item in listing if _given(item) is None]
                if isinstance(left, ast.Name | ast.Attribute):
                    self.literals += [(self.name(left), text) for text in given if isinstance(text, str)]
                listed = _List(given)
                return lambda cases: _any(listed.holds(first(cases)), *(test(cases) for test in tests))
            case ast.Eq() | ast.NotEq(), _ if _given(right) is not None:
                return self.comparison(ast.In() if isinstance(op, ast.Eq) else ast.NotIn(), left, right)
        if type(op) not in _COMPARISONS:
            raise InputError("'is' goes only with None.")
        second = self.term(right)
        return lambda cases: _compare(_COMPARISONS[type(op)], first(cases), second(cases))


def _given(node: ast.expr) -> str | int | float | None:
    """The text or the number that a node is, if it is one that a filled cell can equal."""
    match node:
        case ast.Constant(value=str(text)):
            return text.strip() or None
        case ast.Constant(value=int(number) | float(number)):
            return number
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number) | float(number))):
            return -number
    return None


class _List:
    """The values that a rule lists. Looking a cell up takes the same time however many they are."""

    def __init__(self, values: list[str | int | float]) -> None:
        self._values = values
        self._sets: dict[tuple[str, bool], set[Any]] = {}

    def holds(self, side: _Value) -> Any:
        if not self._values:
            return 0.0
        if side.kind == "empty":
            return np.nan
        if (side.kind, side.exact) not in self._sets:
            self._sets[side.kind, side.exact] = self._read_like(side)
        cells = np.atleast_1d(side.cells).tolist()
        keys = map(category if side.exact else as_code, cells) if side.kind == "text" else cells
        found = np.fromiter(map(self._sets[side.kind, side.exact].__contains__, keys), float, len(cells))
        return np.where(side.empty, np.nan, found)

    def _read_like(self, side: _Value) -> set[Any]:
        if side.kind == "text":
            return set(map(category if side.exact else as_code, texts_in("", self._values)))
        texts = np.array([value for value in self._values if isinstance(value, str)], dtype=object)
        read = _read_as(_Value(texts, "text"), "date" if side.kind == "date" else "number").cells if len(texts) else []
        return {*map(float, read), *(float(value) for value in self._values if not isinstance(value, str))}


def _column(cases: Cases, name: str) -> _Value:
    name = find(name, cases.schema.kind)
    kind = cases.schema.kind[name]
    cells = cases.column(name)
    cells = _as_meant(cells) if kind == "number" else cells
    return _Value(cells, kind, name in cases.schema.coded, name in cases.schema.exact)


def _as_meant(numbers: Floats) -> Floats:
    """Give back their digits to numbers that were held in 32 bits, so that 0.3499999940395355 meets a limit of 0.35."""
    (rows,) = ((numbers.astype(np.float32) == numbers) & (numbers % 1 != 0)).nonzero()
    if not len(rows):
        return numbers
    meant = numbers.copy()
    values, place = np.unique(numbers[rows], return_inverse=True)
    meant[rows] = np.array([x if float(f"{x:.11g}") == x else float(str(np.float32(x))) for x in values.tolist()])[
        place
    ]
    return meant


def _number(value: _Value) -> Any:
    if value.coded:
        return numbers_among(value.cells)
    if value.kind == "text":
        raise InputError(f"a number is needed, but there is text, such as {max(value.cells, default='')!r}.")
    return value.cells


def _truth(value: _Value) -> Any:
    if value.kind == "text" or not np.all((value.cells == 0) | (value.cells == 1) | value.empty):
        raise InputError("a condition is needed, such as `score` >= 620.")
    return value.cells


def _all(*truths: Any) -> Any:
    return reduce(lambda a, b: np.where((a == 0) | (b == 0), 0.0, a * b), truths)


def _any(*truths: Any) -> Any:
    return 1 - _all(*(1 - truth for truth in truths))


def _read_as(value: _Value, kind: Literal["number", "date"]) -> _Value:
    """Parse text that is compared with a number or a date as that kind. Other values stay as they are."""
    if value.kind != "text":
        return value
    if value.coded:
        return _Value(numbers_among(value.cells), "number")
    try:
        return _Value((days_in if kind == "date" else numbers_in)("", value.cells.tolist()), kind)
    except InputError:
        raise InputError(f"a {kind} is compared with text, such as {max(value.cells)!r}.") from None


def _holds_codes(left: _Value, right: _Value) -> bool:
    """Whether these are categories, which are equal however they are spelt: two texts, or a text and a given number."""
    return left.kind == "text" and (right.kind == "text" or (right.kind == "number" and np.ndim(right.cells) == 0))


def _texts(value: _Value) -> list[str]:
    return list(value.cells) if value.kind == "text" else texts_in("", [value.cells])


def _compare(test: np.ufunc, left: _Value, right: _Value) -> Any:
    kinds = {left.kind, right.kind}
    if "empty" in kinds:
        return np.nan
    if test in (np.equal, np.not_equal) and _holds_codes(left, right):
        key = category if left.exact or right.exact else as_code
        left, right = (_Value(np.array(list(map(key, _texts(side))), dtype=object), "text") for side in (left, right))
    elif len(kinds) == 2 and "text" in kinds:
        left, right = (_read_as(side, "date" if "date" in kinds else "number") for side in (left, right))
    elif kinds == {"text"}:
        left, right = (_Value(np.array(list(map(fold, side.cells)), dtype=object), "text") for side in (left, right))
    return np.where(left.empty | right.empty, np.nan, test(left.cells, right.cells))
