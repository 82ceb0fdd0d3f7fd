"""A points scorecard's table: a row for each bin, with its points and what it held in training."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onesided.io.parsing.dates import shown_day
from onesided.models.scorecard.encoding import code_name, code_text, source_of
from onesided.models.scorecard.fitted import FeatureLayout
from onesided.models.scorecard.points.merging import Classing
from onesided.utils.arrays import Floats, Integers

BASE = "(base points)"
EMPTY, ANY_OTHER, ANY_NUMBER = "empty", "any other", "any number"
_MAX_NAMED = 6
COLUMNS: dict[str, Any] = {
    "column": pl.String,
    "bin": pl.String,
    "low": pl.Float64,
    "high": pl.Float64,
    "value": pl.String,
    "points": pl.Int64,
    **dict.fromkeys(("cases", "bad_rate", "woe", "iv"), pl.Float64),
}


class Bin(NamedTuple):
    """A range from `low` up to `high`, or some `values`. Its `tally` is its cases, and its good and its bad labels."""

    label: str
    points: int
    tally: Floats
    low: float | None = None
    high: float | None = None
    values: tuple[str | None, ...] = (None,)


@dataclass(frozen=True, eq=False)
class PointsTable:
    """Lays out the `points` of a layout's fine bins. A model from before bins were merged has no `classing`.

    Attributes:
        by_hand, ordered: The columns whose bins a person has set, and the text columns that have an order.
    """

    layout: FeatureLayout
    base_points: int
    points: Integers
    classing: Classing | None
    by_hand: Collection[str]
    ordered: Collection[str]

    def to_frame(self) -> pl.DataFrame:
        """A bin of several values has a row for each, and its figures stand in the first."""
        rows: list[dict[str, Any]] = [{"column": BASE, "bin": "", "points": self.base_points}]
        for name in dict.fromkeys(map(source_of, self.layout.basis.names)):
            bins = self.bins(name)
            if not (name in self.by_hand or any(each.points for each in bins)):
                continue
            total = np.sum([each.tally for each in bins], axis=0)
            for each in bins:
                row = {"column": name, "bin": each.label, "low": each.low, "high": each.high, "points": each.points}
                rows.append(row | {"value": each.values[0]} | _figures(each.tally, total))
                rows += [row | {"value": value} for value in each.values[1:]]
        return pl.DataFrame(rows, COLUMNS).fill_nan(None)

    def bins(self, name: str) -> list[Bin]:
        return list(self._text_bins(name) if name in self.layout.basis.schema.textual else self._numeric_bins(name))

    def _fine(self, name: str) -> list[int]:
        """The fine bins of one of the basis's columns; none if the basis has left it out."""
        basis = self.layout.basis
        if name not in basis.names:
            return []
        j = basis.names.index(name)
        return list(range(basis.starts[j], basis.starts[j + 1]))

    def _tally(self, fine: list[int]) -> Floats:
        if self.classing is None:
            return np.full(3, np.nan)
        return np.array([each[fine].sum() for each in (self.classing.cases, self.classing.good, self.classing.bad)])

    def _text_bins(self, name: str) -> Iterator[Bin]:
        basis = self.layout.basis
        *fine, other = self._fine(name)
        values = dict(zip(fine, basis.values_by_bin(name), strict=True))
        merged = np.arange(len(self.points)) if self.classing is None else self.classing.merged
        if name not in self.by_hand and name not in self.ordered:
            fine.sort(key=lambda k: (self.points[k], merged[k], values[k]))
        for _, together in groupby(fine, merged.__getitem__):
            members = list(together)
            listed = tuple(value for k in members for value in values[k])
            label = _label(listed, in_order=name in self.ordered)
            yield Bin(label, int(self.points[members[0]]), self._tally(members), values=listed)
        yield Bin(ANY_OTHER, int(self.points[other]), self._tally([other]))

    def _numeric_bins(self, name: str) -> Iterator[Bin]:
        """Yield a numeric column's ranges, its special codes, and its empty cells.

        The model reads a special code as an empty number plus a category of a derived column, so both points are added.
        """
        basis = self.layout.basis
        encoder = self.layout.encoder
        codes = list(map(code_text, encoder.special.get(name, ()) if encoder else ()))
        is_coded = code_name(name) in basis.names
        code_bin = basis.lookups[basis.schema.textual[code_name(name)]] if is_coded else {}

        def code_points(code: str) -> int:
            return int(self.points[code_bin[code]]) if is_coded else 0

        own = self._fine(name)
        ranges = own[:-1]
        empty = own[-1:]
        limits = [-np.inf, *basis.knots[ranges[1:]].tolist(), np.inf]
        show = shown_day if basis.schema.kind.get(name) == "date" else "{:.12g}".format
        if not ranges:
            yield Bin(ANY_NUMBER, code_points(""), self._tally([code_bin[""]]), -np.inf, np.inf)
        for _, together in groupby(ranges, None if name in self.by_hand else self.points.__getitem__):
            members = list(together)
            low = limits[members[0] - ranges[0]]
            high = limits[members[-1] - ranges[0] + 1]
            words = [f"{word} {show(end)}" for word, end in (("from", low), ("below", high)) if np.isfinite(end)]
            points = int(self.points[members[0]]) + code_points("")
            yield Bin(", ".join(words) or ANY_NUMBER, points, self._tally(members), low, high)

        empty_points = int(self.points[empty].sum())
        empty_tally = self._tally(empty)
        for code in codes:
            tally = self._tally([code_bin[code]] if is_coded else [])
            empty_tally = (empty_tally - tally).round(9).clip(min=0)
            yield Bin(f"code {code}", empty_points + code_points(code), tally, values=(code,))
        yield Bin(EMPTY, empty_points + code_points(""), empty_tally, values=("",))


def _label(values: tuple[str, ...], *, in_order: bool) -> str:
    names = [value or EMPTY for value in values]
    if in_order and len(names) > 2:
        return f"{names[0]} to {names[-1]}"
    if len(names) > _MAX_NAMED:
        return f"{', '.join(names[: _MAX_NAMED - 1])} and {len(names) - _MAX_NAMED + 1} more"
    return ", ".join(names)


def _figures(tally: Floats, total: Floats) -> dict[str, float]:
    """A bin's weight of evidence is ln(its share of the good / its share of the bad), so a higher one is safer.

    Its information value is that times the difference of the two shares. Both need a good and a bad case.
    """
    cases, good, bad = tally.tolist()
    figures = {"cases": cases}
    if good + bad > 0:
        figures["bad_rate"] = bad / (good + bad)
    if good > 0 and bad > 0:
        good_share = good / total[1]
        bad_share = bad / total[2]
        figures["woe"] = float(np.log(good_share / bad_share))
        figures["iv"] = float((good_share - bad_share) * figures["woe"])
    return figures
