"""The grammar: from a formula's text to a tree that is not yet typed."""

import ast
import re
from itertools import pairwise

from onesided.data.formulas.nodes import (
    Arithmetic,
    Comparison,
    IsEmpty,
    Joined,
    Listed,
    Name,
    Node,
    Not,
    Number,
    Test,
    Text,
)
from onesided.utils.errors import InputError, notify

_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`([^`]+)`""")
_OPERATORS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_TESTS: dict[type, Test] = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_ARGUMENTS = {"min": 2, "max": 2, "abs": 1, "exp": 1, "log": 1}


class Parser:
    """Reads one formula. It turns each allowed piece of Python's syntax into a node, and refuses all others.

    Attributes:
        columns, literals: As in `Formula`, once `tree` has been called.
    """

    def __init__(self, text: str) -> None:
        self.columns: dict[str, None] = {}
        self.literals: list[tuple[str, str]] = []
        self._aliases: dict[str, str] = {}
        self._source = _QUOTED.sub(self._alias, text).strip()
        self._syntax = ast.parse(self._source, mode="eval").body

    def tree(self) -> Node:
        return self._node(self._syntax)

    def conditions(self) -> list[str]:
        """The text of each condition that the outermost `and` joins."""
        return self._conditions(self._syntax)

    def _conditions(self, syntax: ast.expr) -> list[str]:
        if isinstance(syntax, ast.BoolOp) and isinstance(syntax.op, ast.And):
            return [part for value in syntax.values for part in self._conditions(value)]
        written = " ".join((ast.get_source_segment(self._source, syntax) or "").splitlines())
        return [re.sub(r" ?(__column_\d+) ?", lambda found: f"`{self._aliases[found[1]]}`", written)]

    def _alias(self, quoted: re.Match[str]) -> str:
        """Replace a name in backticks by one that Python can parse."""
        if quoted[1] is None:
            return quoted[0]
        alias = f"__column_{len(self._aliases)}"
        self._aliases[alias] = quoted[1]
        return f" {alias} "

    def _node(self, syntax: ast.expr) -> Node:
        match syntax:
            case ast.Constant(value=str(text)):
                return Text(text.strip())
            case ast.Constant(value=int(number) | float(number)):
                return Number(float(number))
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number) | float(number))):
                return Number(-float(number))
            case ast.Name() | ast.Attribute():
                name = self._name(syntax)
                self.columns[name] = None
                return Name(name)
            case ast.UnaryOp(op=ast.USub()):
                return Arithmetic("negative", self._nodes(syntax.operand))
            case ast.UnaryOp(op=ast.Not()):
                return Not(self._node(syntax.operand))
            case ast.BinOp() if type(syntax.op) in _OPERATORS:
                return Arithmetic(_OPERATORS[type(syntax.op)], self._nodes(syntax.left, syntax.right))
            case ast.BoolOp():
                return Joined("and" if isinstance(syntax.op, ast.And) else "or", self._nodes(*syntax.values))
            case ast.Call(func=ast.Name(id=function), keywords=[]) if len(syntax.args) == _ARGUMENTS.get(function):
                return Arithmetic(function, self._nodes(*syntax.args))
            case ast.Compare():
                sides = pairwise([syntax.left, *syntax.comparators])
                links = tuple(self._comparison(op, *pair) for op, pair in zip(syntax.ops, sides, strict=True))
                return links[0] if len(links) == 1 else Joined("and", links)
        raise InputError(f"{ast.unparse(syntax)!r} is not allowed.")

    def _nodes(self, *syntaxes: ast.expr) -> tuple[Node, ...]:
        return tuple([self._node(syntax) for syntax in syntaxes])

    def _name(self, syntax: ast.expr) -> str:
        """A column's name. Dots are part of it, as in `cons.price.idx`."""
        if isinstance(syntax, ast.Attribute):
            return f"{self._name(syntax.value)}.{syntax.attr}"
        if isinstance(syntax, ast.Name):
            return self._aliases.get(syntax.id, syntax.id)
        raise InputError(f"{ast.unparse(syntax)!r} is not a column.")

    def _comparison(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> Node:
        match op, right:
            case ast.Is() | ast.Eq(), ast.Constant(value=None | ""):
                return IsEmpty(self._node(left))
            case ast.IsNot() | ast.NotEq(), ast.Constant(value=None | ""):
                return Not(IsEmpty(self._node(left)))
            case ast.NotIn(), _:
                return Not(self._comparison(ast.In(), left, right))
            case ast.In(), ast.Name() | ast.Attribute() if isinstance(left, ast.Constant):
                notify(
                    "whole-cell-test",
                    f"{left.value!r} in {self._name(right)} tests the whole cell, as == does, and not a part of it.",
                )
                return self._comparison(ast.Eq(), left, right)
            case ast.In(), _:
                return self._among(left, right.elts if isinstance(right, ast.Tuple | ast.List | ast.Set) else [right])
            case ast.Eq() | ast.NotEq(), _ if _given(right) is not None:
                among = self._among(left, [right])
                return among if isinstance(op, ast.Eq) else Not(among)
            case ast.Eq() | ast.NotEq(), _ if _given(left) is not None:
                return self._comparison(op, right, left)
        if type(op) not in _TESTS:
            raise InputError("'is' goes only with None.")
        return Comparison(_TESTS[type(op)], self._node(left), self._node(right))

    def _among(self, left: ast.expr, items: list[ast.expr]) -> Node:
        side = self._node(left)
        given = tuple(value for value in map(_given, items) if value is not None)
        if isinstance(side, Name):
            self.literals += [(side.name, text) for text in given if isinstance(text, str)]
        others = [self._comparison(ast.Eq(), left, item) for item in items if _given(item) is None]
        tests = (Listed(side, given), *others) if given else tuple(others)
        return tests[0] if len(tests) == 1 else Joined("or", tests)


def _given(syntax: ast.expr) -> str | int | float | None:
    """The text or the number that a piece of syntax is, if it is one that a filled cell can equal."""
    match syntax:
        case ast.Constant(value=str(text)):
            return text.strip() or None
        case ast.Constant(value=int(number) | float(number)):
            return number
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number) | float(number))):
            return -number
    return None
