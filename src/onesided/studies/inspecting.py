"""What was understood of a file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from onesided.measures.leaks import find_suspects
from onesided.options.groups import Outcome
from onesided.report import text
from onesided.studies.preparing import read_outcomes, typed_cases
from onesided.tables.columns import texts_in
from onesided.tables.files import Table
from onesided.tables.outcomes import outcomes_in
from onesided.tables.spelling.labels import find

_EXAMPLES, _EXAMPLE_LENGTH, _MOST_VALUES = 3, 24, 20
_CONVENTIONS = {",": "decimal comma", "day-first": "day first", "month-first": "month first"}


@dataclass(frozen=True, eq=False)
class Inspection:
    """With a target: how often each of its values occurs, and what is suspicious about each column."""

    table: Table
    target: str | None = None
    values: dict[str, int] | None = None
    leaks: dict[str, str] | None = None

    def to_dict(self) -> dict[str, Any]:
        cells, found = self.table.cells, self.table.found
        result = {
            **cells.facts,
            "rows": len(cells.frame),
            "skipped": [{cells.unit: line, "text": content} for line, content in cells.skipped],
            "columns": {name: self._column(column) for name, column in found.columns.items()},
            "notices": [*cells.notices, *found.notices.values()],
            "faults": found.faults,
        }
        return result | ({"target": self.target, "values": self.values, "leaks": self.leaks} if self.target else {})

    def __str__(self) -> str:
        facts, cells = self.to_dict(), self.table.cells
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
            "Left out": [f"{cells.unit} {line}: {content}" for line, content in cells.skipped[:_MOST_VALUES]],
            "Notices": facts["notices"],
            "Cannot be read as they stand": list(facts["faults"].values()),
        }
        if self.values is not None and self.leaks is not None:
            lists[f"Values of {self.target!r}"] = [f"{v or '(empty)'}: {n:,}" for v, n in self.values.items()]
            lists["Likely leaks and ids (a check of one column at a time, which cannot find every leak)"] = [
                f"{name} {reason}." for name, reason in self.leaks.items()
            ] or ["None found."]
        return "\n\n".join(parts + [text.bullets(heading, items) for heading, items in lists.items() if items])

    def _column(self, column: pl.Series) -> dict[str, Any]:
        found = self.table.found
        style, kind = found.styles.get(column.name), found.kinds[column.name]
        written = [_CONVENTIONS.get(style.convention), style.unit and f"in {style.unit}"] if style else []
        examples = dict.fromkeys(str(cell)[:_EXAMPLE_LENGTH] for cell in column.drop_nulls().head(1000).to_list())
        return {
            "type": "unread"
            if column.name in found.faults
            else "true or false"
            if column.dtype == pl.Boolean
            else kind,
            "written": [note for note in written if note],
            "empty": column.null_count() / max(len(column), 1),
            "examples": list(examples)[:_EXAMPLES],
        }


def inspect(source: Any, options: Mapping[str, Any]) -> Inspection:
    """Without `good`, the target's most common value is set against all others."""
    table, outcome = read_outcomes(source, options), Outcome._among(options)
    if outcome.target is None:
        return Inspection(table)
    frame = table.frame
    target = find(outcome.target, frame.columns)
    tally = pl.Series("value", texts_in(target, frame[target]), pl.String).value_counts()
    values: dict[str, int] = dict(tally.sort(["count", "value"], descending=[True, False]).iter_rows())
    named = [value for value in values if value]
    if not outcome.good:
        outcome = replace(outcome, good=named[:1], bad=named[1:])
    labels = outcomes_in(frame, outcome).labels
    hidden = {target, outcome.id and find(outcome.id, frame.columns), *table.found.faults}
    cases, known = typed_cases(table, set(frame.columns) - hidden), ~np.isnan(labels)
    leaks = dict(find_suspects(cases[known], labels[known] == 1)) if cases.names else {}
    return Inspection(table, target, dict(list(values.items())[:_MOST_VALUES]), leaks)
