"""A scorecard's inputs in flat form: one number for each, taken straight from one of the user's columns.

Scoring in Python and the export to SQL both start from this form.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.models.scorecard.basis import Basis
from onesided.models.scorecard.encoding import RiskEncoder, code_name, code_text, record_name
from onesided.models.scorecard.lookup import Lookup
from onesided.models.scorecard.segment import Segment
from onesided.utils.arrays import Floats


class Input(NamedTuple):
    """How one input follows from a cell: it is the number itself, a track record, or the bin of a category.

    Attributes:
        column: The column that is read; None if the cases lack it, so that the input is always `default`.
        table: The input for each of some values.
        default: The input for any other value; None for the number itself.
    """

    column: str | None
    table: Mapping[Any, float]
    default: float | None


class _WithoutCodes(dict[float, float]):
    """A table that maps each special code to NaN, and any other number to itself."""

    def __missing__(self, number: float) -> float:
        return number


class Inputs:
    """The inputs for cases in one schema: those of the basis's columns, then one for each of the `segments`."""

    def __init__(self, schema: Schema, basis: Basis, encoder: RiskEncoder, segments: Iterable[Segment]) -> None:
        self._schema = schema
        self._special = encoder.special
        self._records = {record_name(name): (name, lookup) for name, lookup in encoder.lookups.items()}
        self._coded = {code_name(name): name for name in encoder.special if name in schema.numeric}
        self.each = [
            *map(self._number, basis.schema.numeric),
            *map(self._category, basis.schema.textual, basis.lookups),
            *map(self._segment, segments),
        ]
        # A row is the numbers, then the texts, then one empty number that stands for each column that is lacking.
        places = {name: j for j, name in enumerate([*schema.numeric, *schema.textual, None])}
        self._reads = [(places[input_.column], _table_of(input_)) for input_ in self.each]
        # Inputs that need no table are copied all at once: input `_to[i]` from numeric column `_from[i]`.
        copied = [(k, j) for k, (j, table) in enumerate(self._reads) if table is None]
        self._to, self._from = np.array(copied, dtype=np.intp).reshape(-1, 2).T

    def of(self, cases: Cases) -> Floats:
        """Return the inputs, with a row for each case."""
        if len(cases) == 1:
            row = [*cases.numbers.tolist()[0], *cases.texts.tolist()[0], np.nan]
            return np.array([[row[j] if table is None else table[row[j]] for j, table in self._reads]], dtype=float)
        inputs = np.empty((len(cases), len(self.each)))
        inputs[:, self._to] = cases.numbers[:, self._from]
        for k, ((_, table), input_) in enumerate(zip(self._reads, self.each, strict=True)):
            if input_.column is None:
                inputs[:, k] = input_.default
            elif isinstance(table, Lookup):
                inputs[:, k] = table.of(cases.column(input_.column).tolist())
            elif table is not None:
                inputs[:, k] = np.fromiter(map(table.__getitem__, cases.column(input_.column).tolist()), float)
        return inputs

    def _number(self, name: str) -> Input:
        if name in self._schema.numeric:
            return Input(name, dict.fromkeys(self._special.get(name, ()), np.nan), None)
        if name in self._records:
            source, lookup = self._records[name]
            if source in self._schema.numeric:
                return Input(source, lookup, lookup.default)
            return self._category(source, lookup)
        return Input(None, {}, np.nan)

    def _category(self, name: str, lookup: Lookup) -> Input:
        if name in self._schema.textual:
            return Input(name, lookup, lookup.default)
        source = self._coded.get(name)
        if source:
            by_code = {code: lookup[code_text(code)] for code in self._special[source]}
            return Input(source, by_code, lookup[""])
        return Input(None, {}, lookup[""])

    def _segment(self, segment: Segment) -> Input:
        """Return the input that `Segment.bounds` is tested on. For a category it is NaN inside the segment, else 0."""
        if segment.column is None:
            return Input(None, {}, np.nan)
        if segment.value is None or segment.column in self._schema.numeric:
            return self._number(segment.column)
        return self._category(segment.column, Lookup([segment.value], [np.nan], 0.0))


def _table_of(input_: Input) -> Mapping[Any, float] | None:
    if input_.default is None:
        return _WithoutCodes(input_.table) if input_.table else None
    if isinstance(input_.table, Lookup):
        return input_.table
    return Lookup(input_.table, input_.table.values(), input_.default)
