"""The nodes of a formula's tree.

Every value is a number or a text. A date is a number of days since 1970. A condition is 1, 0, or NaN where an empty
cell leaves it undecided; `and` and `or` treat that as SQL does.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from onesided.io.parsing.survey import Kind

Test = Literal["==", "!=", "<", "<=", ">", ">="]


@dataclass(frozen=True, eq=False)
class Node:
    def parts(self) -> list["Node"]:
        """The nodes directly below this one."""
        values = [value if isinstance(value, tuple) else (value,) for value in vars(self).values()]
        return [part for part in chain(*values) if isinstance(part, Node)]

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all those below it."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting += node.parts()


# These two occur only before the tree is typed.


@dataclass(frozen=True, eq=False)
class Name(Node):
    """A column, as the formula spells it."""

    name: str


@dataclass(frozen=True, eq=False)
class Listed(Node):
    """Whether `side` equals one of some given values."""

    side: Node
    values: tuple[str | int | float, ...]


# Values.


@dataclass(frozen=True, eq=False)
class Number(Node):
    value: float


@dataclass(frozen=True, eq=False)
class Text(Node):
    value: str


@dataclass(frozen=True, eq=False)
class Cell(Node):
    """A case's cell in a column. `coded` and `exact` are as in `Schema`."""

    column: str
    kind: Kind
    coded: bool = False
    exact: bool = False


@dataclass(frozen=True, eq=False)
class Parsed(Node):
    """A cell of text, read as a number or a date. A word is empty if the column is `coded`, and else is refused."""

    cell: Cell
    kind: Literal["number", "date"]


@dataclass(frozen=True, eq=False)
class Arithmetic(Node):
    """One of + - * /, negative, min, max, abs, exp and log."""

    function: str
    operands: tuple[Node, ...]


# Conditions.


@dataclass(frozen=True, eq=False)
class Condition(Node):
    """A node whose value is sure to be 1, 0 or NaN."""


@dataclass(frozen=True, eq=False)
class Flag(Condition):
    """A number that stands for a condition. Any other than 0 or 1 is refused."""

    number: Node


@dataclass(frozen=True, eq=False)
class IsEmpty(Condition):
    side: Node


@dataclass(frozen=True, eq=False)
class Comparison(Condition):
    """In a typed tree, both sides are numbers."""

    test: Test
    left: Node
    right: Node


@dataclass(frozen=True, eq=False)
class TextComparison(Condition):
    """Texts are equal as in `AmongCategories`, and are ordered as `fold` writes them."""

    test: Test
    left: Cell | Text
    right: Cell | Text
    exact: bool


@dataclass(frozen=True, eq=False)
class AmongNumbers(Condition):
    side: Node
    numbers: frozenset[float]


@dataclass(frozen=True, eq=False)
class AmongCategories(Condition):
    """Whether a text is one of `keys`, once it is written as they are: by `category` if `exact`, else by `as_code`."""

    side: Cell | Text
    keys: frozenset[str]
    exact: bool


@dataclass(frozen=True, eq=False)
class Not(Condition):
    condition: Node


@dataclass(frozen=True, eq=False)
class Joined(Condition):
    word: Literal["and", "or"]
    conditions: tuple[Node, ...]
