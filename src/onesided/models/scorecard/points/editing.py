"""A table of points that a person has edited: its checks, and the scorecard that it describes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from onesided.data.cases import Schema
from onesided.data.constraints import Constraints
from onesided.data.formats import ColumnFormats
from onesided.io.parsing.labels import category, fold
from onesided.io.reading import Table, read
from onesided.models.scorecard.encoding import code_name, code_text
from onesided.models.scorecard.points.binning import Binning
from onesided.models.scorecard.points.lines import Line, lines_in
from onesided.models.scorecard.points.model import PointsScorecard, StatedPoints
from onesided.models.scorecard.points.table import ANY_OTHER, BASE, EMPTY
from onesided.options.groups import ReadOptions
from onesided.utils.errors import InputError, listed, notify

_MAX_FAULTS = 20
Faults = Iterator[tuple[int, str]]


@dataclass(frozen=True, eq=False)
class NumberLines:
    """The rows of a column of numbers or dates: its ranges in order, its special codes, and its empty cells."""

    ranges: list[Line]
    codes: list[Line]
    empty: list[Line]

    @classmethod
    def of(cls, lines: Sequence[Line]) -> "NumberLines":
        ranges = sorted((line for line in lines if line.low is not None), key=lambda line: (line.low, line.high))
        others = [line for line in lines if line.low is None]
        return cls(ranges, [line for line in others if line.value], [line for line in others if not line.value])

    def faults(self, name: str, constraints: Constraints) -> Faults:
        if not self.ranges:
            yield (self.codes + self.empty)[0].row, f"{name!r} has no range."
            return
        if self.ranges[0].low != -np.inf:
            yield self.ranges[0].row, f"no bin of {name!r} holds what is below this one. Leave its low empty."
        if max(line.high or 0 for line in self.ranges) != np.inf:
            yield self.ranges[-1].row, f"no bin of {name!r} holds what is above this one. Leave its high empty."
        for before, line in pairwise(self.ranges):
            if before.high != line.low:
                fault = "leaves a gap after" if (before.high or 0) < (line.low or 0) else "overlaps"
                yield line.row, f"this bin of {name!r} {fault} the one below it. Its low must be that one's high."
        if not self.empty:
            yield self.ranges[-1].row, f"{name!r} needs a row for empty cells, with the bin {EMPTY!r}."
        for code in {*map(code_text, constraints.special.get(name, ()))} - {line.value for line in self.codes}:
            yield self.ranges[-1].row, f"{name!r} needs a row with the value {code}, which is a special code."
        yield from _repeats(name, self.codes + self.empty)


@dataclass(frozen=True, eq=False)
class TextLines:
    """The rows of a text column. Those with the same bin and the same points form a group."""

    groups: list[list[Line]]
    other: list[Line]

    @classmethod
    def of(cls, lines: Sequence[Line], order: Sequence[str]) -> "TextLines":
        """Sort the groups by the `order` of their values, if the policy's bins give one. Empty cells come last."""
        rank = {category(value): place for place, value in enumerate(order)} | {"": len(order) + 1}

        def place_of(group: list[Line]) -> int:
            return min(rank.get(category(line.value), len(order)) for line in group)

        other = [line for line in lines if not line.value and fold(line.label) == ANY_OTHER]
        groups = defaultdict(list)
        for line in lines:
            if line not in other:
                groups[line.label or line.value, line.points].append(line)
        return cls(sorted(groups.values(), key=place_of), other)

    def faults(self, name: str, _: Constraints) -> Faults:
        lines = [line for group in self.groups for line in group]
        if not self.other:
            yield lines[-1].row, f"{name!r} needs a row for all other values, with the bin {ANY_OTHER!r}."
        for line in self.other[1:]:
            yield line.row, f"{name!r} has the bin {ANY_OTHER!r} twice."
        yield from _repeats(name, lines)

    def line_of(self, value: str) -> Line:
        lines = (line for group in self.groups for line in group if category(line.value) == category(value))
        return next(lines, self.other[0])


@dataclass(frozen=True, eq=False)
class EditedTable:
    """The checked rows of a table, by the model's columns. `base` is None if it is left to the fit.

    Attributes:
        source: The table as it was read, by which a fault names its row.
        order: The values of each text column to which the policy's own bins give an order.
    """

    source: Table
    order: Mapping[str, Sequence[str]]
    base: int | None
    numbers: dict[str, NumberLines]
    texts: dict[str, TextLines]

    @classmethod
    def read(cls, source: Any, features: Schema, constraints: Constraints, bins: Mapping[str, Any]) -> "EditedTable":
        """Read a file or a frame. Refuses it with a line for each faulty row."""
        table = read(source, ReadOptions(), verbatim=("column", "bin", "value"))
        by_column, faults = lines_in(table, features)
        base = by_column.pop(BASE, [])
        numbers = {name: NumberLines.of(lines) for name, lines in by_column.items() if name in features.numeric}
        groups = Binning.of(bins, features).groups
        order = {name: [value for group in each for value in group if value] for name, each in groups.items()}
        texts = {
            name: TextLines.of(lines, order.get(name, ()))
            for name, lines in by_column.items()
            if name in features.textual
        }
        if not faults:  # A row that could not be read would leave a gap.
            faults += [(line.row, f"{BASE} are given twice.") for line in base[1:]]
            for name, lines in (numbers | texts).items():
                faults += lines.faults(name, constraints)
        _refuse(table, faults)
        if not by_column:
            raise InputError(f"{table.name or 'The table of points'} needs the bins of at least one column.")
        return cls(table, order, base[0].points if base else None, numbers, texts)

    def bins(self, features: Schema) -> dict[str, Any]:
        """The table's bins, as the option `bins` takes them."""
        bins: dict[str, Any] = {}
        for name, lines in self.numbers.items():
            cuts = [line.low for line in lines.ranges[1:]]
            bins[name] = _as_dates(cuts) if features.kind[name] == "date" else cuts
        for name, texts in self.texts.items():
            bins[name] = [[line.value for line in group] for group in texts.groups]
        return bins

    @property
    def special(self) -> dict[str, tuple[float, ...]]:
        coded = {name: lines.codes for name, lines in self.numbers.items() if lines.codes}
        return {name: tuple(float(line.value) for line in codes) for name, codes in coded.items()}

    def note_slips(self, model: PointsScorecard, formats: ColumnFormats) -> None:
        """Name the ranges and the values that no case has had. They may be in another unit, or mangled."""
        for name in self.numbers:
            ranges = [each for each in model.as_table.bins(name) if each.low is not None]
            unused = [each.label for each in ranges if not each.tally[0]]
            if unused and any(each.tally[0] for each in ranges):
                message = f"No accepted case has had {name!r} {listed(unused)}. Check that the unit is the column's."
                notify("unseen-values", message, column=name, values=unused)
        for name, texts in self.texts.items():
            seen = {"", *map(category, formats.spellings.get(name, {}).values())}
            unseen = [line.value for group in texts.groups for line in group if category(line.value) not in seen]
            if unseen:
                message = f"No case has had {listed(unseen)} in {name!r}. Check that a spreadsheet has not changed it."
                notify("unseen-values", message, column=name, values=unseen)

    def applied_to(self, fitted: PointsScorecard) -> PointsScorecard:
        """Put the table's points in the place of those of a scorecard that was fitted on its bins."""
        basis = fitted.scorecard.layout.basis
        points = np.zeros_like(fitted.bin_points)

        def stated(line: Line, otherwise: int) -> int:
            return otherwise if line.points is None else line.points

        for name, lines in self.numbers.items():
            first = basis.starts[basis.names.index(name)]
            in_order = [*lines.ranges, *lines.codes, *lines.empty]
            *found, empty = map(stated, in_order, (each.points for each in fitted.as_table.bins(name)))
            count = len(lines.ranges)
            points[first : first + count + 1] = [*found[:count], empty]
            for line, total in zip(lines.codes, found[count:], strict=True):
                points[basis.lookups[basis.schema.textual[code_name(name)]][line.value]] = total - empty
        for name, texts in self.texts.items():
            j = basis.names.index(name)
            other = basis.starts[j + 1] - 1
            points[basis.starts[j] : other + 1] = stated(texts.other[0], fitted.bin_points[other])
            for k, group in enumerate(texts.groups, basis.starts[j]):
                points[k] = stated(group[0], fitted.bin_points[k])
        return fitted.with_points(StatedPoints(fitted.base_points if self.base is None else self.base, points))

    def refuse_unless_monotone(self, model: PointsScorecard) -> None:
        """Check the points as they have come out, since some may be stated and their neighbours fitted."""
        basis = model.scorecard.layout.basis
        faults = []
        for name, sign in model.scorecard.layout.monotone.items():
            if name in self.numbers:
                lines = self.numbers[name].ranges
                points = [each.points for each in model.as_table.bins(name)]
            elif name in self.texts:
                bin_of = basis.lookups[basis.schema.textual[name]]
                lines = [self.texts[name].line_of(value) for value in self.order[name]]
                points = [model.bin_points[bin_of[value]] for value in self.order[name]]
            else:
                continue
            fault = f"the points of {name!r} {'fall' if sign > 0 else 'rise'} here, which the option monotone forbids."
            steps = zip(lines[1:], np.diff(points), strict=False)
            faults += [(line.row, fault) for line, step in steps if sign * step < 0]
        _refuse(self.source, faults)


def _refuse(table: Table, faults: list[tuple[int, str]]) -> None:
    if faults:
        shown = [f"{table.cells.place(row)}: {fault}" for row, fault in sorted(faults)[:_MAX_FAULTS]]
        heading = f"{table.name or 'The table of points'} is refused, because of faults in its rows."
        raise InputError("\n".join([heading, *shown]), rows=sorted({row for row, _ in faults}))


def _as_dates(days: Sequence[float | None]) -> list[str]:
    return [str(np.datetime64(round((day or 0) * 86_400), "s")) for day in days]


def _repeats(name: str, lines: Sequence[Line]) -> Faults:
    seen = set[str]()
    for line in sorted(lines):
        if category(line.value) in seen:
            yield line.row, f"{name!r} has {repr(line.value) if line.value else 'empty cells'} in two rows."
        seen.add(category(line.value))
