"""The encoding of typed columns as a network's inputs."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.data.values import Values
from onesided.utils.arrays import Floats

MAX_CATEGORIES = 500
"""The limit over all columns. Any further category shares its column's input for unknown values."""
_MAX_DEVIATIONS = 5
_SCALING_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Inputs:
    """Standardised numbers, then indicators of empty cells and of categories.

    The numbers of a plain array are left as they are. Indicators are only ever added, so that weights
    carry over from one fit to the next.
    """

    schema: Schema
    centre: Floats
    scale: Floats
    measured_on: int
    max_deviations: float
    """A standardised number is cut off at this size."""
    gaps: tuple[str, ...] = ()
    """The numeric columns that have had an empty cell."""
    categories: tuple[tuple[str, str], ...] = ()

    @classmethod
    def blank(cls, schema: Schema) -> "Inputs":
        return cls(schema, np.zeros(len(schema.numeric)), np.ones(len(schema.numeric)), 0, _MAX_DEVIATIONS)

    @cached_property
    def terms(self) -> dict[tuple[str, ...], int]:
        """The position of each input, by a name that is the same in every fit."""
        names = [
            *(("number", name) for name in self.schema.numeric),
            *(("gap", name) for name in self.gaps),
            *(("unknown", name) for name in self.schema.textual),
            *(("category", *pair) for pair in self.categories),
        ]
        return {name: j for j, name in enumerate(names)}

    @cached_property
    def places(self) -> dict[str, dict[str, int]]:
        places: dict[str, dict[str, int]] = {name: {} for name in self.schema.textual}
        for name, value in self.categories:
            places[name][value] = self.terms["category", name, value]
        return places

    def without_values(self, gone: Values) -> "Inputs":
        categories = tuple(
            (name, f"(erased {k + 1})" if gone.holds(name, value) else value)
            for k, (name, value) in enumerate(self.categories)
        )
        return self if categories == self.categories else replace(self, categories=categories)

    def covering(self, cases: Cases, sample: Cases) -> "Inputs":
        """Return inputs extended to the new categories and empty cells in `cases`, with scales measured on `sample`."""
        inputs = self
        if cases.schema != self.schema:
            gaps = tuple(name for name in self.gaps if name in cases.schema.numeric)
            inputs = replace(Inputs.blank(cases.schema), gaps=gaps, categories=self.categories)
        rescale = inputs.measured_on < _SCALING_ROWS and len(sample) >= 2 * inputs.measured_on
        if rescale and not cases.schema.from_array:
            numbers = np.ma.masked_invalid(sample.select(cases.schema).numbers.clip(-1e150, 1e150))
            centre = numbers.mean(axis=0).filled(0)
            spread = numbers.std(axis=0).filled(0)
            scale = np.where(spread > 1e-9 * abs(centre), spread, 1)
            inputs = replace(inputs, centre=centre, scale=scale, measured_on=len(sample))

        empty_counts = np.isnan(cases.numbers).sum(axis=0)
        with_gaps = [name for name, j in cases.schema.numeric.items() if empty_counts[j]]
        new_gaps = tuple(name for name in with_gaps if name not in inputs.gaps)

        unseen: Counter[tuple[str, str]] = Counter()
        room = MAX_CATEGORIES - len(inputs.categories)
        if room:
            for name, places in inputs.places.items():
                counts = Counter(cases.column(name))
                unseen.update({(name, value): count for value, count in counts.items() if value not in places})
        if not (new_gaps or unseen):
            return inputs
        new_categories = tuple(pair for pair, _ in unseen.most_common(room))
        return replace(inputs, gaps=inputs.gaps + new_gaps, categories=inputs.categories + new_categories)

    def encode(self, cases: Cases) -> Floats:
        """Return a float32 row of inputs for each case."""
        cases = cases.select(self.schema)
        numbers = cases.numbers
        if not self.schema.from_array:
            with np.errstate(over="ignore"):
                numbers = ((numbers - self.centre) / self.scale).clip(-self.max_deviations, self.max_deviations)
        dense = np.zeros((len(cases), len(self.terms)), dtype=np.float32)
        # The limit is far beyond any input that the network can learn from, and keeps float32 finite.
        np.clip(numbers, -1e9, 1e9, out=dense[:, : numbers.shape[1]], casting="same_kind")
        dense[np.isnan(dense)] = 0
        for name in self.gaps:
            dense[:, self.terms["gap", name]] = np.isnan(cases.column(name))
        for name, places in self.places.items():
            positions = map(places.get, cases.column(name), repeat(self.terms["unknown", name]))
            dense[np.arange(len(cases)), np.fromiter(positions, np.intp, len(cases))] = 1
        return dense
