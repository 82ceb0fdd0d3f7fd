"""Further columns that a model derives: the track records of ids such as merchants, and special codes as text."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onesided.data.cases import Cases, Schema
from onesided.data.values import Values
from onesided.io.parsing.survey import Kind
from onesided.models.scorecard.lookup import Lookup
from onesided.utils.arrays import Floats

_SUFFIX, _CODE_SUFFIX = "\0record", "\0code"


def record_name(column: str) -> str:
    return column + _SUFFIX


def code_name(column: str) -> str:
    return column + _CODE_SUFFIX


def code_text(code: float) -> str:
    return f"{code:.15g}"


def source_of(name: str) -> str:
    """The user's column behind one of a model's columns."""
    return name.removesuffix(_SUFFIX).removesuffix(_CODE_SUFFIX)


def is_own(name: str) -> bool:
    """Whether a model's column is one of the user's own, and not derived from one."""
    return source_of(name) == name


@dataclass(frozen=True, eq=False)
class RiskEncoder:
    """A target encoder: for each id column, it adds a numeric column with the id's track record. A new id has 0.

    Attributes:
        values, records: For each column, its known values, and the logit by which each has done better than expected.
        special: The codes of numeric columns, for `with_codes`.
    """

    columns: tuple[str, ...] = ()
    values: tuple[NDArray[Any], ...] = ()
    records: tuple[Floats, ...] = ()
    special: Mapping[str, tuple[float, ...]] = field(default_factory=dict)

    @cached_property
    def lookups(self) -> dict[str, Lookup]:
        """For each column, the record of each value."""
        tables = zip(self.columns, self.values, self.records, strict=True)
        return {name: Lookup(values.tolist(), records.tolist(), 0.0) for name, values, records in tables}

    def without_values(self, gone: Values) -> "RiskEncoder":
        kept = [
            np.array([not gone.holds(name, value) for value in values.tolist()], dtype=bool)
            for name, values in zip(self.columns, self.values, strict=True)
        ]
        if all(mask.all() for mask in kept):
            return self
        kept_values = tuple(map(np.compress, kept, self.values))
        kept_records = tuple(map(np.compress, kept, self.records))
        return replace(self, values=kept_values, records=kept_records)

    def encode(self, cases: Cases) -> Cases:
        """Add the codes and the records, unless the cases have them already."""
        cases = with_codes(cases, self.special)
        if not self.columns or record_name(self.columns[0]) in cases.schema.numeric:
            return cases
        records = {name: lookup.of(cases.column(name).tolist()) for name, lookup in self.lookups.items()}
        return with_records(cases, records)


def with_codes(cases: Cases, special: Mapping[str, tuple[float, ...]]) -> Cases:
    """Move each special code from its numeric column, which is left empty there, to a text column of its own."""
    schema = cases.schema
    names = tuple(name for name in special if name in schema.numeric and code_name(name) not in schema.textual)
    if not names:
        return cases
    numbers = cases.numbers.copy()
    texts = np.full((len(cases), len(names)), "", dtype=object)
    for j, name in enumerate(names):
        cells = numbers[:, schema.numeric[name]]
        for code in special[name]:
            is_code = cells == code
            texts[is_code, j] = code_text(code)
            cells[is_code] = np.nan
    widened = _widened(schema, tuple(map(code_name, names)), "text")
    return Cases(widened, numbers, np.hstack([cases.texts, texts]))


def with_records(cases: Cases, records: Mapping[str, Any]) -> Cases:
    numbers = np.column_stack([cases.numbers, *records.values()])
    widened = _widened(cases.schema, tuple(map(record_name, records)), "number")
    return Cases(widened, numbers, cases.texts)


@lru_cache(maxsize=32)
def _widened(schema: Schema, names: tuple[str, ...], kind: Kind) -> Schema:
    return schema.plus(names, kind)
