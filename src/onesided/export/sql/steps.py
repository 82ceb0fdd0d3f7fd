"""The shape of the query: a chain of SELECTs, in which each value is worked out once and then used by its name."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from onesided.export.sql.writing import Dialect, name
from onesided.utils.errors import InputError

_REFERENCE = re.compile(r"\bs\.\w+")
_MAX_NESTED = 10
"""SQLite's parser overflows on an expression that is nested some twenty times."""
_MAX_COLUMNS = 1600
"""PostgreSQL allows a SELECT 1,664, and SQLite 2,000."""
_MAX_STEPS = 180
"""Somewhat more are beyond the depth to which SQLite and DuckDB read a query."""
_ARGUMENTS = 100
"""Older SQLite lets a function take 127."""
_FENCES = {"sqlite": "\nLIMIT -1 OFFSET 0", "postgresql": "\nOFFSET 0", "duckdb": ""}
"""An offset keeps the database from pasting a value into each place where it is used."""


class _Value(NamedTuple):
    sql: str
    needs: set[str]
    step: int


class Steps:
    """Collects named values, and puts each in the first step that has all it needs. The user's table is `t`."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._values: dict[str, _Value] = {}
        self._references: dict[str, str] = {}

    def let(self, label: str, sql: str) -> str:
        """Name an expression, and return the SQL that refers to it. It may read either `t` or other named values."""
        if sql in self._values:
            return sql
        if sql not in self._references:
            stem = re.sub(r"[^a-z]+", "_", label.lower())[:30]
            reference = f"s.{stem}_{len(self._values)}"
            needs = self._values.keys() & set(_REFERENCE.findall(sql))
            step = 1 + max((self._values[each].step for each in needs), default=0)
            self._values[reference] = _Value(sql, needs, step)
            self._references[sql] = reference
        return self._references[sql]

    def shallow(self, label: str, sql: str) -> str:
        """Name an expression only if it may be too deep to nest any further."""
        return self.let(label, sql) if sql.count("(") + sql.count("CASE") > _MAX_NESTED else sql

    def query(self, source: str, outputs: Mapping[str, str]) -> str:
        """A SELECT of all columns of the table `source`, and of the `outputs`, which are expressions by their names.

        The steps' own names are kept apart from the table's, so that no column of the user's can stand in for one.
        """
        references = {alias: self.let(alias, sql) for alias, sql in outputs.items()}
        chain, last = self._chain(source, set(references.values()))
        listing = ",\n  ".join(f"{reference} AS {name(alias)}" for alias, reference in references.items())
        if self.dialect.name == "duckdb":
            # The offset keeps a caller's WHERE from being pasted into every step.
            return f"SELECT t.*,\n  {listing}\nFROM ({chain}\nSELECT * FROM {last} OFFSET 0) AS s\n"
        if self.dialect.name == "postgresql":
            return f"SELECT t.*,\n  {listing}\nFROM {source} AS t, LATERAL ({chain}\nSELECT * FROM {last}) AS s\n"

        # SQLite has no LATERAL, but lets a function that returns a table read the case.
        results = list(references.values())
        groups = [", ".join(results[at : at + _ARGUMENTS]) for at in range(0, len(results), _ARGUMENTS)]
        arrays = ", ".join(f"JSON_ARRAY({group})" for group in groups)
        packed = f"{chain}\nSELECT JSON_ARRAY(JSON_ARRAY({arrays})) FROM {last} AS s"
        listing = ",\n  ".join(
            f"JSON_EXTRACT(r.value, '$[{k // _ARGUMENTS}][{k % _ARGUMENTS}]') AS {name(alias)}"
            for k, alias in enumerate(references)
        )
        return f"SELECT t.*,\n  {listing}\nFROM {source} AS t, JSON_EACH(({packed})) AS r\n"

    def _chain(self, source: str, results: set[str]) -> tuple[str, str]:
        """The WITH clause that works out the `results`, and the name of its last step."""
        # DuckDB takes minutes to plan a deep LATERAL, but can carry a case along as a struct.
        carries_the_case = self.dialect.name == "duckdb"
        selects = [f"SELECT onesided_case AS t FROM {source} AS onesided_case"] if carries_the_case else []
        for columns in self._columns(results):
            listing = ",\n  ".join(["s.t", *columns] if carries_the_case else columns)
            before = f"\nFROM onesided_{len(selects)} AS s" if selects else ""
            selects.append(f"SELECT\n  {listing}{before}{_FENCES[self.dialect.name]}")
        steps = ",\n".join(f"onesided_{k} AS ({select})" for k, select in enumerate(selects, start=1))
        return f"WITH\n{steps}", f"onesided_{len(selects)}"

    def _columns(self, results: set[str]) -> list[list[str]]:
        """For each step, the values that it works out, and those that it hands on since a later step needs them."""
        count = max(self._values[each].step for each in results)
        needed_until = dict.fromkeys(results, count)
        for reference, value in reversed(self._values.items()):
            for each in value.needs if reference in needed_until else ():
                needed_until[each] = max(needed_until.get(each, 0), value.step - 1)

        handed_on = defaultdict[int, list[str]](list)
        worked_out = defaultdict[int, list[str]](list)
        for reference, value in self._values.items():
            if reference in needed_until:
                worked_out[value.step].append(f"{value.sql} AS {reference.removeprefix('s.')}")
                for step in range(value.step + 1, needed_until[reference] + 1):
                    handed_on[step].append(reference)

        steps = range(1, count + 1)
        if count > _MAX_STEPS:
            raise InputError("A formula is nested too deeply for a database. Split it into several rules.")
        if any(len(handed_on[step]) + len(worked_out[step]) > _MAX_COLUMNS for step in steps):
            raise InputError("The query would have too many columns for a database. Use fewer columns or rules.")
        return [[*filter(None, [", ".join(handed_on[step])]), *worked_out[step]] for step in steps]
