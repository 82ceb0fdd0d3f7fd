"""The `inspect` command: how a file was read, and which of its columns look like leaks."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from onesided.data.excluded_columns import excluded_columns
from onesided.data.targets import outcomes_in
from onesided.history.leaks import suspects, too_good_together
from onesided.history.reading import days_of, read_outcomes, typed_cases
from onesided.history.reference import cross_fitted
from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import find, fold
from onesided.io.parsing.survey import NO_VALUE
from onesided.io.reading import Table
from onesided.options.declare import from_options
from onesided.options.groups import FeatureOptions, TargetOptions
from onesided.report import text
from onesided.utils.arrays import thinned
from onesided.utils.errors import listed

_EXAMPLES, _EXAMPLE_LENGTH, _MAX_VALUES = 3, 24, 20
_MIN_ROWS, _MAX_ROWS = 100, 10_000
_CONVENTIONS = {",": "decimal comma", "day-first": "day first", "month-first": "month first"}


@dataclass(frozen=True, eq=False)
class Inspection:
    """How a table was read. With a target, also the count of each of its values and the suspected leaks by column.

    If a starter file was written, `guessed` has the settings that were guessed, and `leaks` every column that it drops.
    """

    table: Table
    target: str | None = None
    values: dict[str, int] | None = None
    leaks: dict[str, str] | None = None
    leak_notes: tuple[str, ...] = ()
    guessed: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        cells = self.table.cells
        found = self.table.found
        result = {
            **cells.facts,
            "rows": len(cells.frame),
            "skipped": [{cells.unit: line, "text": content} for line, content in cells.skipped],
            "columns": {name: self._column(column) for name, column in found.columns.items()},
            "notices": [*cells.notices, *found.notices.values()],
            "faults": {name: str(fault) for name, fault in found.faults.items()},
        }
        checked = {"target": self.target, "values": self.values, "leaks": self.leaks, "leak_notes": self.leak_notes}
        result |= checked if self.target else {}
        return result | ({} if self.guessed is None else {"guessed": self.guessed})

    def __str__(self) -> str:
        facts = self.to_dict()
        cells = self.table.cells
        layout = "; ".join(f"{name}: {fact}" for name, fact in cells.facts.items())
        rows = [
            [name, ", ".join([c["type"], *c["written"]]), text.share(c["empty"]), " | ".join(c["examples"])]
            for name, c in facts["columns"].items()
        ]
        parts = [
            text.paragraph(f"{facts['rows']:,} rows and {len(rows):,} columns. {layout[:1].upper()}{layout[1:]}."),
            text.table(["Column", "Type", "Empty", "Examples"], rows, left=(0, 1, 3)),
        ]
        lists = {
            "Left out": [f"{cells.unit} {line}: {content}" for line, content in cells.skipped[:_MAX_VALUES]],
            "Notices": facts["notices"],
            "Cannot be read as they stand": list(facts["faults"].values()),
        }
        if self.values is not None and self.leaks is not None:
            lists[f"Values of {self.target!r}"] = [f"{v or '(empty)'}: {n:,}" for v, n in self.values.items()]
            named = [f"{name} {reason}." for name, reason in self.leaks.items()] or ["No single column stands out."]
            heading = "Likely leaks and ids"
            advice = ["To leave out the named: " + shlex.join(f"--drop={name}" for name in self.leaks)]
            if self.guessed is not None:
                heading = "Columns that the settings drop"
            if self.guessed is not None or not self.leaks:
                advice = []
            lists[f"{heading} (the check cannot find every leak)"] = [*named, *self.leak_notes, *advice]
        lists["Settings that were guessed"] = [f"{name}: {value!r}" for name, value in (self.guessed or {}).items()]
        return "\n\n".join(parts + [text.bullets(heading, items) for heading, items in lists.items() if items])

    def _column(self, column: pl.Series) -> dict[str, Any]:
        found = self.table.found
        style = found.styles.get(column.name)
        kind = "true or false" if column.dtype == pl.Boolean else found.kinds[column.name]
        written = [_CONVENTIONS.get(style.convention), style.unit and f"in {style.unit}"] if style else []
        examples = dict.fromkeys(str(cell)[:_EXAMPLE_LENGTH] for cell in column.drop_nulls().head(1000).to_list())
        return {
            "type": "unread" if column.name in found.faults else kind,
            "written": [note for note in written if note],
            "empty": column.null_count() / max(len(column), 1),
            "examples": list(examples)[:_EXAMPLES],
        }


def inspect(source: Any, options: Mapping[str, Any]) -> Inspection:
    """Read a table and, given a target, look for leaks. Without `good`, its two commonest values are good and bad."""
    return inspected(read_outcomes(source, options), options)


def inspected(table: Table, options: Mapping[str, Any]) -> Inspection:
    outcome = from_options(TargetOptions, options)
    if outcome.target is None:
        return Inspection(table)
    frame = table.frame
    target = find(outcome.target, frame.columns)
    tally = pl.Series("value", texts_in(target, frame[target]), pl.String).value_counts()
    values: dict[str, int] = dict(tally.sort(["count", "value"], descending=[True, False]).iter_rows())
    notes = []
    reported = [value for value in values if fold(value) not in NO_VALUE - {"none"}]
    only_bad = not outcome.good and (len(reported) == 1 or bool(outcome.bad and options.get("good_after")))
    if only_bad and not outcome.bad:
        outcome = replace(outcome, bad=reported)
        notes.append(f"{listed(reported)} was taken for bad and an empty cell for good, as under --good-after.")
    elif not (outcome.good or only_bad):
        given = set(map(fold, texts_in(target, [*outcome.bad, *outcome.open]))) | NO_VALUE - {"none"}
        good_value, *rest = [value for value in values if fold(value) not in given] or [""]
        bad = outcome.bad or rest[:1]
        outcome = replace(outcome, good=good_value, bad=bad, open=[*outcome.open, *(v for v in rest if v not in bad)])
        notes.append(f"With no --good, {good_value!r} was taken for good and {listed(bad)} for bad.")
    labels = outcomes_in(frame, outcome, silence_is_good=only_bad).labels
    (rows,) = (~np.isnan(labels)).nonzero()
    cases = typed_cases(table, feature_columns(table, options) - {target})[rows]
    good = labels[rows] == 1
    decided = days_of(table, options["date"])[rows] if options.get("date") else None
    leaks = {
        suspect.column: suspect.reason for suspect in suspects(cases, good, decided, payments="good_after" in options)
    }
    others = cases.select(cases.schema.only(set(cases.names) - leaks.keys()))
    sampled = thinned(rows, _MAX_ROWS)
    if others.names and len(rows) >= _MIN_ROWS:
        reference = cross_fitted(others[sampled], good[sampled])
        notes += too_good_together(
            others[sampled], good[sampled], reference, "the other columns" if leaks else "the columns"
        )
    return Inspection(table, target, dict(list(values.items())[:_MAX_VALUES]), leaks, tuple(notes))


def feature_columns(table: Table, options: Mapping[str, Any]) -> set[str]:
    """Return the readable columns that a model would see under these options."""
    names = list(table.found.columns)
    shown = from_options(FeatureOptions, options)
    hidden = set(map(fold, (*shown.ignore, *excluded_columns(options), *(find(name, names) for name in shown.drop))))
    wanted = {find(name, names) for name in shown.features} or set(names)
    return {name for name in wanted if fold(name) not in hidden} - table.found.faults.keys()
