"""Track records of ids, such as merchants or postcodes, as further columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onesided.data.cases import Cases, Schema
from onesided.utils.arrays import Floats

_SUFFIX = "\0record"


def record_name(column: str) -> str:
    return column + _SUFFIX


def source_of(name: str) -> str:
    """The user's column behind one of a model's columns."""
    return name.removesuffix(_SUFFIX)


@dataclass(frozen=True, eq=False)
class RiskEncoder:
    """For each of some columns, adds one with the track record of the case's value. A value never seen has 0.

    Attributes:
        values, records: For each column, its known values, and the logit by which each has done better than expected.
    """

    columns: tuple[str, ...] = ()
    values: tuple[NDArray[Any], ...] = ()
    records: tuple[Floats, ...] = ()

    @cached_property
    def _lookups(self) -> list[dict[Any, float]]:
        return [dict(zip(v.tolist(), r.tolist(), strict=True)) for v, r in zip(self.values, self.records, strict=True)]

    def encode(self, cases: Cases) -> Cases:
        """Add the records, unless the cases have them already."""
        if not self.columns or record_name(self.columns[0]) in cases.schema.numeric:
            return cases
        pairs = zip(self.columns, self._lookups, strict=True)
        return with_records(
            cases, {name: list(map(known.get, cases.column(name).tolist(), repeat(0.0))) for name, known in pairs}
        )


def with_records(cases: Cases, records: Mapping[str, Any]) -> Cases:
    numbers = np.column_stack([cases.numbers, *records.values()])
    return Cases(_widened(cases.schema, tuple(records)), numbers, cases.texts)


@lru_cache(maxsize=32)
def _widened(schema: Schema, columns: tuple[str, ...]) -> Schema:
    return schema.plus(map(record_name, columns), "number")
