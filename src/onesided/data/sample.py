"""A bounded, even sample of a stream of cases."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.utils.arrays import Floats

MAX_CASES = 4096
_MAX_PARTS = 64
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Sample:
    """A sample that keeps case n while the fractional part of n times the golden ratio is below `rate`.

    That spreads the sample evenly, also over a stream that repeats a pattern, and needs no random state.
    """

    seen: int = 0
    rate: float = 1.0
    parts: tuple[tuple[Cases, Floats], ...] = ()
    """Kept cases with their fractions, in pieces, so that adding one case does not copy the rest."""

    def plus(self, cases: Cases) -> "Sample":
        """Return the sample extended with `cases`, halving the rate as needed to stay near `MAX_CASES`."""
        seen = self.seen + len(cases)
        rate = self.rate
        parts = self.parts
        while seen * rate > MAX_CASES:
            rate /= 2
        draws = np.arange(self.seen, seen, dtype=float) * _GOLDEN % 1.0
        if np.count_nonzero(kept := draws < rate):
            parts += ((cases[kept], draws[kept]),)
        if rate < self.rate or len(parts) > _MAX_PARTS:
            draws = np.concatenate([part[1] for part in parts])
            parts = ((Cases.stack([part[0] for part in parts])[draws < rate], draws[draws < rate]),)
        return Sample(seen, rate, parts)

    def without_blanks(self) -> "Sample":
        """Drop the cases whose every cell is empty, as an erased one's are."""
        kept = (np.isfinite(cases.numbers).any(axis=1) | (cases.texts != "").any(axis=1) for cases, _ in self.parts)
        parts = tuple((cases[rows], draws[rows]) for (cases, draws), rows in zip(self.parts, kept, strict=True))
        return Sample(self.seen, self.rate, parts)

    def draws_of(self, cases: Cases) -> Floats:
        """The draws of those of `cases` that the sample has kept. Of several equal cases, it is the latest."""
        wanted = Counter(cases.contents())
        found = []
        for part, draws in reversed(self.parts):
            for content, draw in reversed(list(zip(part.select(cases.schema).contents(), draws, strict=True))):
                if wanted[content]:
                    wanted[content] -= 1
                    found.append(draw)
        return np.array(found)

    def without(self, draws: Floats) -> "Sample":
        kept = (~np.isin(own, draws) for _, own in self.parts)
        parts = tuple((cases[rows], own[rows]) for (cases, own), rows in zip(self.parts, kept, strict=True))
        return Sample(self.seen, self.rate, parts)

    def between(self, first: int, stop: int, schema: Schema) -> Cases:
        """The kept cases among those that came as numbers `first` to `stop` - 1. Erasures shift that range a little."""
        kept = np.arange(stop, dtype=float) * _GOLDEN % 1.0 < self.rate
        return self.cases(schema)[int(kept[:first].sum()) : int(kept.sum())]

    def cases(self, schema: Schema) -> Cases:
        return Cases.stack([*(part[0] for part in self.parts), Cases.blank(schema)])
