"""Names, values and small expressions in the SQL of SQLite, PostgreSQL and DuckDB. Users' text stays text."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from onesided.utils.errors import InputError, unknown

DIALECTS = ("sqlite", "postgresql", "duckdb")
_TERMS_IN_A_ROW = 40
"""More terms are grouped, since databases limit how deep an expression may be, and how many arguments it may have."""
_SURE_DECIMALS = 4


def name(identifier: str) -> str:
    return _quoted(identifier, '"')


def _quoted(value: str, mark: str) -> str:
    if "\0" in value:
        raise InputError(f"SQL cannot hold the NUL character in {value!r}.")
    return mark + value.replace(mark, mark * 2) + mark


def number(value: float) -> str:
    """Write a finite float with an exponent, without which DuckDB would take it for a decimal. NaN is NULL."""
    if math.isnan(value):
        return "NULL"
    written = repr(float(value))
    return written if "e" in written else f"{written}e0"


def double(sql: str) -> str:
    return f"CAST({sql} AS DOUBLE PRECISION)"


def case(branches: Iterable[tuple[str, str]], otherwise: str = "NULL") -> str:
    whens = "".join(f" WHEN {condition} THEN {result}" for condition, result in branches)
    return f"CASE{whens} ELSE {otherwise} END" if whens else otherwise


def among(sql: str, values: Iterable[str]) -> str:
    listing = ", ".join(values)
    return f"{sql} IN ({listing})" if listing else f"{sql} <> {sql}"


def total(terms: Sequence[str]) -> str:
    return _grouped(terms or ["0"], lambda few: "(" + "\n    + ".join(few) + ")")


def all_of(conditions: Sequence[str]) -> str:
    return _grouped(conditions or ["TRUE"], lambda few: "(" + " AND ".join(few) + ")")


def any_of(conditions: Sequence[str]) -> str:
    return _grouped(conditions or ["FALSE"], lambda few: "(" + " OR ".join(few) + ")")


def _grouped(terms: Sequence[str], join: Callable[[Sequence[str]], str]) -> str:
    if len(terms) <= _TERMS_IN_A_ROW:
        return join(terms)
    groups = [join(terms[at : at + _TERMS_IN_A_ROW]) for at in range(0, len(terms), _TERMS_IN_A_ROW)]
    return _grouped(groups, join)


@dataclass(frozen=True)
class Dialect:
    """What the three databases write differently."""

    name: str

    def __post_init__(self) -> None:
        if self.name not in DIALECTS:
            raise unknown("dialect", self.name, DIALECTS)

    @property
    def infinity(self) -> str:
        return "9e999" if self.name == "sqlite" else double("'Infinity'")

    def text(self, value: str) -> str:
        if self.name == "postgresql" and "\\" in value:  # Only this form is sure to mean the same under all settings.
            return "E" + _quoted(value.replace("\\", "\\\\"), "'")
        return _quoted(value, "'")

    def among_texts(self, sql: str, values: Iterable[str]) -> str:
        return among(sql, map(self.text, values))

    def limit(self, value: float) -> str:
        """Write a number that a cell may equal exactly.

        SQLite may misread the last bit of a number with many decimals, but it divides whole numbers exactly.

        >>> Dialect("sqlite").limit(0.45), Dialect("sqlite").limit(0.001234)
        ('0.45e0', '(1234 / 1e6)')
        """
        if math.isinf(value):
            return self.infinity if value > 0 else f"(0 - {self.infinity})"
        if self.name != "sqlite" or math.isnan(value):
            return number(value)
        written = Decimal(repr(float(value)))
        decimals = -int(written.as_tuple().exponent)
        digits = int(written.scaleb(decimals))
        both_are_exact = abs(digits) < 2**53 and decimals <= 22
        return f"({digits} / 1e{decimals})" if decimals > _SURE_DECIMALS and both_are_exact else number(value)

    def without_nan(self, sql: str) -> str:
        """NULL for NaN, which PostgreSQL and DuckDB take to be above every number."""
        nan = double("'NaN'")
        return f"({sql})" if self.name == "sqlite" else f"NULLIF({sql}, {nan})"

    def least(self, terms: Sequence[str]) -> str:
        """The least of some numbers, none of which is NULL."""
        function = "MIN" if self.name == "sqlite" else "LEAST"
        return _grouped(terms, lambda few: f"{function}({', '.join(few)})" if len(few) > 1 else few[0])

    def rounded(self, sql: str, digits: int) -> str:
        """A number, rounded to so many significant digits."""
        if self.name == "postgresql":
            return double(f"TO_CHAR({sql}, '9.{'9' * (digits - 1)}EEEE')")
        return double(f"PRINTF('%.{digits - 1}e', {sql})")

    def as_text(self, cell: str) -> str:
        """A cell of any type as text that compares by its characters alone, with '' for NULL."""
        collation = "BINARY" if self.name == "sqlite" else '"C"'
        return f"COALESCE(CAST({cell} AS TEXT) COLLATE {collation}, '')"

    def lower(self, sql: str) -> str:
        """Lower the letters of ASCII and no others, in text that `as_text` gave."""
        if self.name == "duckdb":
            return f"TRANSLATE({sql}, 'ABCDEFGHIJKLMNOPQRSTUVWXYZ', 'abcdefghijklmnopqrstuvwxyz')"
        return f"LOWER({sql})"

    def replacing(self, sql: str, characters: str, by: str) -> str:
        """Replace each of some characters that cannot be seen."""
        if self.name != "sqlite":
            pattern = self.text(f"[{self._escaped(characters)}]")
            return f"REGEXP_REPLACE({sql}, {pattern}, '{by}', 'g')"
        for character in characters:
            sql = f"REPLACE({sql}, CHAR({ord(character)}), '{by}')"
        return sql

    def matches(self, sql: str, pattern: str) -> str:
        """Whether a whole text fits a pattern. That has letters, digits, [classes], and * for any characters."""
        if self.name == "sqlite":
            return f"{sql} GLOB {self.text(pattern)}"
        expression = self.text(f"^{pattern.replace('*', '.*')}$".removeprefix("^.*").removesuffix(".*$"))
        return f"{sql} ~ {expression}" if self.name == "postgresql" else f"REGEXP_MATCHES({sql}, {expression}, 's')"

    def has_other_than(self, sql: str, ranges: Iterable[tuple[str, str]]) -> str:
        """Whether a text has a character outside all of these ranges."""
        listing = "".join(f"{self._escaped(first)}-{self._escaped(last)}" for first, last in ranges)
        return self.matches(sql, f"*[^{listing}]*")

    def _escaped(self, characters: str) -> str:
        """Write characters for a pattern's class."""
        if self.name == "sqlite":
            return characters
        if self.name == "duckdb":
            return "".join(f"\\x{{{ord(character):x}}}" for character in characters)
        return "".join(f"\\u{code:04x}" if code < 2**16 else f"\\U{code:08x}" for code in map(ord, characters))
