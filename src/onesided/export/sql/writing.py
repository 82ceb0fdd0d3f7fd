"""Names, values and small expressions in the SQL of SQLite, PostgreSQL and DuckDB. Users' text stays text."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from onesided.data.cases import Schema
from onesided.io.parsing.labels import fold
from onesided.utils.errors import InputError, unknown

DIALECTS = ("sqlite", "postgresql", "duckdb")
Step = dict[str, str]
"""Some expressions, by the plain names that the query gives them."""
_TERMS_IN_A_ROW = 40
"""A longer sum is grouped, since databases limit how deep an expression may be."""


def name(identifier: str) -> str:
    return _quoted(identifier, '"')


def text(value: str) -> str:
    return _quoted(value, "'")


def _quoted(value: str, mark: str) -> str:
    if "\0" in value:
        raise InputError(f"SQL cannot hold the NUL character in {value!r}.")
    return mark + value.replace(mark, mark * 2) + mark


def number(value: float) -> str:
    """Write a finite float with an exponent, without which DuckDB would take it for a decimal. NaN is NULL."""
    written = repr(float(value))
    return "NULL" if math.isnan(value) else written if "e" in written else f"{written}e0"


def case(branches: Iterable[tuple[str, str]], otherwise: str = "NULL") -> str:
    whens = "".join(f" WHEN {condition} THEN {result}" for condition, result in branches)
    return f"CASE{whens} ELSE {otherwise} END" if whens else otherwise


def total(terms: Sequence[str]) -> str:
    if len(terms) > _TERMS_IN_A_ROW:
        return total([total(terms[at : at + _TERMS_IN_A_ROW]) for at in range(0, len(terms), _TERMS_IN_A_ROW)])
    return "(" + ("\n    + ".join(terms) or "0") + ")"


def expit(logit: str) -> str:
    """PostgreSQL refuses an exponential that overflows, so the ends are cut off."""
    return case([(f"{logit} < -700", "0"), (f"{logit} > 700", "1")], f"1 / (1 + EXP(0 - {logit}))")


@dataclass(frozen=True)
class Table:
    """The user's table in one dialect. The query calls it `t`.

    Attributes:
        spellings: As in `ColumnFormats`.
    """

    dialect: str
    schema: Schema
    spellings: Mapping[str, Mapping[str, str]]

    def __post_init__(self) -> None:
        if self.dialect not in DIALECTS:
            raise unknown("dialect", self.dialect, DIALECTS)

    @property
    def infinity(self) -> str:
        return "9e999" if self.dialect == "sqlite" else "CAST('Infinity' AS DOUBLE PRECISION)"

    def cell(self, column: str) -> str:
        """A cell as the library reads it: text, with '' where empty; or a number, with dates as days since 1970."""
        cell = f"t.{name(column)}"
        kind = self.schema.kind[column]
        if kind == "text":
            return f"COALESCE(CAST({cell} AS TEXT), '')"
        if kind == "empty":
            return "CAST(NULL AS DOUBLE PRECISION)"
        if self.dialect == "sqlite":
            return f"(JULIANDAY({cell}) - 2440587.5)" if kind == "date" else f"CAST({cell} AS REAL)"
        if kind == "date":
            return f"(CAST(EXTRACT(EPOCH FROM {cell}) AS DOUBLE PRECISION) / 86400)"
        # Going through text lets in booleans, and gives a 32-bit float the digits that it was written with.
        written = f"REPLACE(REPLACE(CAST({cell} AS TEXT), 'true', '1'), 'false', '0')"
        return f"NULLIF(CAST({written} AS DOUBLE PRECISION), CAST('NaN' AS DOUBLE PRECISION))"

    def key(self, cell: str) -> str:
        """Text without its case, stray spaces and final stop, as far as SQL knows those. See `keys_of`."""
        return f"COALESCE(NULLIF(RTRIM(LOWER(TRIM({cell})), '. '), ''), TRIM({cell}))"

    def _chained(self, steps: Iterable[Step], select: str = "") -> str:
        """Put one SELECT upon another, so that each step can read the columns of those before it."""
        # An offset keeps the database from pasting a step into each place where it is used.
        fence = {"sqlite": "\nLIMIT -1 OFFSET 0", "postgresql": "\nOFFSET 0", "duckdb": ""}[self.dialect]
        for step in steps:
            listing = ",\n  ".join([*["s.*"] * bool(select), *(f"{sql} AS {column}" for column, sql in step.items())])
            select = f"SELECT\n  {listing}" + f"\nFROM ({select}{fence}) AS s" * bool(select)
        return select + fence

    def query(self, source: str, steps: Iterable[Step], outputs: Mapping[str, str]) -> str:
        """A SELECT of all columns of the table `source`, and of the `outputs` of the steps.

        The steps' own names are kept apart from the table's, so that no column of the user's can stand in for one.
        """
        listing = ", ".join(f"r.{column} AS {name(alias)}" for column, alias in outputs.items())
        if self.dialect == "duckdb":  # It takes minutes to plan a deep LATERAL, but can carry a case along as a struct.
            rows = self._chained(steps, f"SELECT onesided_case AS t FROM {source} AS onesided_case")
            return f"SELECT t.*, {listing}\nFROM ({rows}) AS r\n"
        row = self._chained(steps)
        if self.dialect == "postgresql":
            return f"SELECT t.*, {listing}\nFROM {source} AS t, LATERAL ({row}) AS r\n"
        # SQLite has no LATERAL, but lets a function that returns a table read the case.
        listing = ", ".join(f"JSON_EXTRACT(r.value, '$[{k}]') AS {name(n)}" for k, n in enumerate(outputs.values()))
        cells = ", ".join(f"s.{column}" for column in outputs)
        packed = f"SELECT JSON_ARRAY(JSON_ARRAY({cells})) FROM ({row}) AS s"
        return f"SELECT t.*, {listing}\nFROM {source} AS t, JSON_EACH(({packed})) AS r\n"


def keys_of(category: str, *, exact: bool = False) -> set[str]:
    """What `Table.key` may make of a category, as SQL. Databases differ on the case of letters beyond ASCII."""
    forms = {category.encode().lower().decode(), category.lower(), fold(category)}
    forms |= {f"{category}.0"} if category.removeprefix("-").isdecimal() and not exact else set()
    return {text(form.rstrip(". ") or form) for form in forms}
