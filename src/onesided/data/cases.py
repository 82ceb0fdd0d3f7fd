"""Cases as typed, named columns: the only form in which policies and models see data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from onesided.io.parsing.columns import MICROSECONDS_A_DAY, numbers_among, texts_in
from onesided.io.parsing.labels import find
from onesided.io.parsing.survey import Kind
from onesided.utils.arrays import Floats, Objects, Rows

PRIOR = "(prior)"
"""The column in which a policy with a prior hands its logit to the model."""


@dataclass(frozen=True)
class Schema:
    """The names and kinds of columns.

    Attributes:
        coded: The text columns that held only numbers until a word came. They can still be read as numbers.
        exact: The text columns in which the history keeps equal numbers apart, such as the versions 1.1 and 1.10.
    """

    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    from_array: bool = False
    coded: tuple[str, ...] = field(default=(), compare=False)
    exact: tuple[str, ...] = field(default=(), compare=False)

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
        return replace(self, names=(*self.names, *names), kinds=(*self.kinds, *[kind] * len(names)))

    def only(self, names: Iterable[str]) -> "Schema":
        """The schema of some of the columns, in their present order."""
        wanted = set(names)
        kept = tuple(name for name in self.names if name in wanted)
        return replace(self, names=kept, kinds=tuple(self.kind[name] for name in kept))

    def with_words_in(self, name: str) -> "Schema":
        """This schema with one column of numbers turned into a `coded` one."""
        kinds: tuple[Kind, ...] = tuple("text" if each == name else kind for each, kind in self.kind.items())
        return replace(self, kinds=kinds, coded=(*self.coded, name))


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
        """Convert the cases to another schema. A column that is missing, or of another kind, reads as empty.

        The exception is a `coded` one, whose numbers carry over in either direction.
        """
        if schema is self.schema or schema == self.schema:
            return self
        chosen = Cases.blank(schema, len(self))
        for cells, places, source, origins in (
            (chosen.numbers, schema.numeric, self.numbers, self.schema.numeric),
            (chosen.texts, schema.textual, self.texts, self.schema.textual),
        ):
            shared = [name for name in places if name in origins]
            cells[:, [places[name] for name in shared]] = source[:, [origins[name] for name in shared]]
        for name in schema.coded:
            if name in schema.textual and name in self.schema.numeric:
                chosen.column(name)[:] = texts_in(name, self.column(name).tolist())
        for name in self.schema.coded:
            if name in schema.numeric and name in self.schema.textual:
                chosen.column(name)[:] = numbers_among(self.column(name))
        return chosen

    def beside(self, others: "Cases") -> "Cases":
        """The same cases with the columns of `others` too."""
        schema = Schema((*self.names, *others.names), (*self.schema.kinds, *others.schema.kinds))
        return Cases(schema, np.hstack([self.numbers, others.numbers]), np.hstack([self.texts, others.texts]))

    def contents(self) -> list[tuple[Any, ...]]:
        """For each case a value that can be hashed, and that is the same for equal cases."""
        numbers = np.nan_to_num(self.numbers + 0.0, nan=np.inf)
        return list(zip(map(bytes, numbers), map(tuple, self.texts), strict=True))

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
