"""Cases as typed, named columns: the only form in which policies and models see data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from onesided.parsing.columns import MICROSECONDS_A_DAY
from onesided.parsing.labels import find
from onesided.parsing.survey import Kind
from onesided.utils.arrays import Floats, Objects, Rows

PRIOR = "(prior)"
"""The column in which a policy with a prior hands its logit to the model."""


@dataclass(frozen=True)
class Schema:
    """The names and kinds of columns."""

    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    from_array: bool = False

    @cached_property
    def kind(self) -> dict[str, Kind]:
        return dict(zip(self.names, self.kinds, strict=True))

    @cached_property
    def numeric(self) -> dict[str, int]:
        """The position of each numeric column in `Cases.numbers`."""
        return {name: j for j, name in enumerate(n for n in self.names if self.kind[n] != "text")}

    @cached_property
    def textual(self) -> dict[str, int]:
        """The position of each text column in `Cases.texts`."""
        return {name: j for j, name in enumerate(n for n in self.names if self.kind[n] == "text")}

    def plus(self, names: Iterable[str], kind: Kind) -> "Schema":
        """This schema with more columns of one kind at its end."""
        names = tuple(names)
        return Schema((*self.names, *names), (*self.kinds, *[kind] * len(names)), self.from_array)

    def only(self, names: Iterable[str]) -> "Schema":
        """The schema of some of the columns, in their present order."""
        wanted = set(names)
        kept = tuple(name for name in self.names if name in wanted)
        return Schema(kept, tuple(self.kind[name] for name in kept), self.from_array)


@dataclass(frozen=True, eq=False)
class Cases:
    """A table of cases, a row each.

    Attributes:
        numbers: The numeric columns as one float array. An empty cell is NaN, a boolean is 0 or 1, and a
            date counts days since 1970.
        texts: The text columns as one array of `str`. An empty cell is "".
    """

    schema: Schema
    numbers: Floats
    texts: Objects

    @classmethod
    def blank(cls, schema: Schema, rows: int = 0) -> "Cases":
        """Cases whose every cell is empty."""
        numbers = np.full((rows, len(schema.numeric)), np.nan)
        return cls(schema, numbers, np.full((rows, len(schema.textual)), "", dtype=object))

    @classmethod
    def stack(cls, parts: Sequence["Cases"]) -> "Cases":
        """Concatenate the rows of all parts, in the schema of the last."""
        schema = parts[-1].schema
        alike = [part.select(schema) for part in parts]
        return cls(schema, np.vstack([p.numbers for p in alike]), np.vstack([p.texts for p in alike]))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Rows) -> "Cases":
        return Cases(self.schema, self.numbers[rows], self.texts[rows])

    @property
    def names(self) -> tuple[str, ...]:
        """The columns' names."""
        return self.schema.names

    def column(self, name: str) -> NDArray[Any]:
        """One column's cells: floats, or `str` for a text column."""
        if name in self.schema.numeric:
            return self.numbers[:, self.schema.numeric[name]]
        if name in self.schema.textual:
            return self.texts[:, self.schema.textual[name]]
        return self.column(find(name, self.names))

    @property
    def prior(self) -> Floats | None:
        """The logit of the policy's `prior`, if it has one; NaN where that is empty."""
        return self.numbers[:, self.schema.numeric[PRIOR]] if PRIOR in self.schema.numeric else None

    def prior_or(self, default: float) -> Floats | float:
        prior = self.prior
        return default if prior is None else np.where(np.isnan(prior), default, prior)

    def without_prior(self) -> "Cases":
        return self if self.prior is None else self.select(self.schema.only(set(self.names) - {PRIOR}))

    def select(self, schema: Schema) -> "Cases":
        """Convert the cases to another schema. A column that is missing, or of another kind, reads as empty."""
        if schema is self.schema or schema == self.schema:
            return self
        chosen = Cases.blank(schema, len(self))
        for cells, places, source, origins in (
            (chosen.numbers, schema.numeric, self.numbers, self.schema.numeric),
            (chosen.texts, schema.textual, self.texts, self.schema.textual),
        ):
            shared = [name for name in places if name in origins]
            cells[:, [places[name] for name in shared]] = source[:, [origins[name] for name in shared]]
        return chosen

    def to_frame(self) -> pl.DataFrame:
        """The cases as a polars frame, with nulls for empty cells."""
        columns = []
        for name, kind in self.schema.kind.items():
            cells = self.column(name)
            if kind == "text":
                column = pl.Series(name, cells.tolist(), dtype=pl.String).replace("", None)
            else:
                column = pl.Series(name, cells, nan_to_null=True)
            if kind == "date":
                column = (column * MICROSECONDS_A_DAY).round().cast(pl.Int64).cast(pl.Datetime("us"))
            columns.append(column)
        return pl.DataFrame(columns)
