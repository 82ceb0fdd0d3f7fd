"""A parsed formula, and what else is done with a formula's text."""

import keyword
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.data.formulas import kinds
from onesided.data.formulas.evaluating import evaluate
from onesided.data.formulas.nodes import Cell, Name, Node
from onesided.data.formulas.parsing import Parser
from onesided.io.parsing.labels import find, fold
from onesided.utils.arrays import Floats
from onesided.utils.errors import InputError

_GRAMMAR = (
    "Use columns, numbers, 'text', + - * /, min, max, abs, exp, log, == != < <= > >=, in (...), is None, "
    "and, or, not. Put a name with spaces in `backticks`."
)
_LIST = re.compile(r"""\bin\s*[(\[{](?:'[^']*'|"[^"]*"|[^'"()\[\]{}])*+[)\]}]""")
_MAX_SHOWN = 10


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
    _tree: Node = field(repr=False)
    _typed: dict[tuple[Any, ...], Node] = field(default_factory=dict, repr=False, compare=False)
    """The typed trees, by the kinds of the columns. Typing a long list takes far longer than looking a cell up."""

    def __reduce__(self) -> tuple[Any, ...]:
        return parse, (self.text, self.columns)

    def columns_among(self, columns: Collection[str]) -> list[str]:
        """Pick from `columns` those that the formula reads, and raise an error if it names any other."""
        try:
            return [find(name, columns) for name in self.columns]
        except InputError as error:
            raise InputError(f"In {self.text!r}: {error}") from None

    def as_amount(self, schema: Schema) -> Node:
        """The typed tree of the formula's number, for cases in this schema."""
        return self._typed_as(kinds.as_number, schema)

    def as_condition(self, schema: Schema) -> Node:
        """The typed tree of the formula's condition, for cases in this schema."""
        return self._typed_as(kinds.as_condition, schema)

    def amounts(self, cases: Cases) -> Floats:
        """The formula's number for each case; NaN where an empty cell leaves it unknown."""
        return self._evaluate(self.as_amount(cases.schema), cases)

    def holds(self, cases: Cases) -> Floats:
        """Evaluate the condition for each case: 1 where it holds, 0 where not, and NaN where it is undecided."""
        return self._evaluate(self.as_condition(cases.schema), cases)

    def _typed_as(self, use: Callable[[Node], Node], schema: Schema) -> Node:
        names = self.columns_among(schema.kind)
        columns = [(name, schema.kind[name], name in schema.coded, name in schema.exact) for name in names]
        key = (use, *columns)
        if key not in self._typed:
            cells = {written: Cell(*column) for written, column in zip(self.columns, columns, strict=True)}
            try:
                self._typed[key] = use(kinds.typed(self._tree, cells))
            except InputError as error:
                raise InputError(f"In {self.text!r}: {error}") from None
        return self._typed[key]

    def _evaluate(self, tree: Node, cases: Cases) -> Floats:
        try:
            with np.errstate(all="ignore"):
                return np.full(len(cases), evaluate(tree, cases), dtype=float)
        except InputError as error:
            raise InputError(f"In {self.text!r}: {error}") from None


@lru_cache(maxsize=256)
def parse(text: str, known: tuple[str, ...] = ()) -> Formula:
    """Parse `text`. If it is exactly one of the `known` columns, it needs no backticks."""
    if fold(text) in map(fold, known):
        return Formula(text, (text,), (), Name(text))
    try:
        parser = Parser(text)
        tree = parser.tree()
    except InputError as error:
        raise InputError(f"Cannot read {text!r}: {error} {_GRAMMAR}") from None
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
        raise InputError(f"Cannot read {text!r}. {_GRAMMAR}") from None
    return Formula(text, tuple(parser.columns), tuple(parser.literals), tree)


@lru_cache(maxsize=16)
def conditions(text: str) -> tuple[Formula, ...]:
    """Split a rule into the conditions that its outermost `and` joins, each as it was written.

    >>> [part.text for part in conditions("`net pay` > 500 and (age >= 21 or guarantor)")]
    ['`net pay` > 500', 'age >= 21 or guarantor']
    """
    return tuple(map(parse, Parser(text).conditions()))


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
