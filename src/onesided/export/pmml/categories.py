"""The text functions with which PMML finds a cell's category.

Engines differ in what they make of a missing value and of an empty constant, so neither is used here.
"""

from collections.abc import Iterable, Mapping, Sequence

from onesided.export.names import kept_apart
from onesided.export.pmml.elements import Element, apply, constant, element, field, text_element
from onesided.export.spelling import INVISIBLE, SPACES

GIVEN_UP = "NO MATCH"
"""No key is spelt so: a key with capitals is a token, and a token has no space."""
_NUMBER = "[-+]?[0-9]{1,40}([.,][0-9]{1,20})?"


class DerivedFields:
    """The fields that a document works out from its inputs, each under a name that no other field has."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.elements: list[Element] = []
        self._taken = list(taken)

    def add(self, label: str, text: Element) -> Element:
        (name,) = kept_apart([label], self._taken)
        self._taken.append(name)
        self.elements.append(element("DerivedField", text, name=name, optype="categorical", dataType="string"))
        return field(name)


class PmmlText:
    """The `TextFunctions` of PMML, for one column."""

    def __init__(self, column: str, derived: DerivedFields) -> None:
        self._column = column
        self._derived = derived

    def spaced_cell(self) -> Element:
        cell = element("FieldRef", field=self._column, mapMissingTo="")
        visible = apply("replace", cell, f"[{_escaped(INVISIBLE)}]()", "$1")
        spaced = apply("replace", visible, f"[ {_escaped(SPACES)}]+", " ")
        return apply("replace", spaced, "(?s)^ ?(.*?) ?$", "$1")

    def given_up(self) -> Element:
        return constant(GIVEN_UP)

    def text(self, value: str) -> Element:
        return constant(value) if value else apply("trimBlanks", " ")

    def named(self, stage: str, value: Element) -> Element:
        return value if value.tag == "FieldRef" else self._derived.add(f"{self._column} ({stage})", value)

    def case(self, branches: Sequence[tuple[Element, Element]], otherwise: Element) -> Element:
        for condition, result in reversed(branches):
            otherwise = apply("if", condition, result, otherwise)
        return otherwise

    def looked_up(self, cell: Element, table: Mapping[str, str], otherwise: Element) -> Element:
        if not table:
            return otherwise
        rows = [element("row", text_element("old", old), text_element("new", new)) for old, new in table.items()]
        pair = element("FieldColumnPair", field=cell.attributes["field"], column="old")
        mapped = element("MapValues", pair, element("InlineTable", *rows), outputColumn="new", dataType="string")
        return apply("if", self.among(cell, table), mapped, otherwise)

    def replaced(self, cell: Element, letters: Mapping[str, str]) -> Element:
        for old, new in letters.items():
            cell = apply("replace", cell, _escaped(old), new)
        return cell

    def lower(self, cell: Element) -> Element:
        return apply("lowercase", cell)

    def without_final_stop(self, cell: Element) -> Element:
        return apply("replace", cell, "([^. ])[. ]+$", "$1")

    def as_code(self, cell: Element) -> Element:
        with_a_point = apply("replace", cell, ",", ".")
        unpadded = apply("replace", with_a_point, "^[+]?(-?)0*([0-9])", "$1$2")
        shortest = apply("replace", unpadded, "([.][0-9]*[1-9])0*$|[.]0*$", "$1")
        branches = [
            (apply("matches", cell, f"^{_NUMBER}$"), shortest),
            (apply("matches", cell, f"^{_NUMBER}e[-+]?[0-9][0-9]?$"), self.given_up()),
        ]
        return self.case(branches, cell)

    def among(self, cell: Element, values: Iterable[str]) -> Element:
        listing = list(values)
        return apply("isIn", cell, *listing) if listing else text_element("Constant", "false", dataType="boolean")

    def matches(self, cell: Element, pattern: str) -> Element:
        return apply("matches", cell, f"(?s)^{pattern.replace('*', '.*')}$")

    def has_other_than(self, cell: Element, ranges: Iterable[tuple[str, str]]) -> Element:
        listing = "".join(f"{_escaped(first)}-{_escaped(last)}" for first, last in ranges)
        return self.matches(cell, f"*[^{listing}]*")

    def is_whole(self, cell: Element) -> Element:
        return apply("matches", cell, "^-?[0-9]+([.]0)?$")

    def all_of(self, conditions: Sequence[Element]) -> Element:
        return apply("and", *conditions)

    def any_of(self, conditions: Sequence[Element]) -> Element:
        return apply("or", *conditions)

    def negated(self, condition: Element) -> Element:
        return apply("not", condition)


def _escaped(characters: str) -> str:
    """Write characters for a regular expression."""
    return "".join(f"\\x{{{ord(character):x}}}" for character in characters)
