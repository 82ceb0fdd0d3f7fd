"""A user's table becomes labelled cases, and is searched for whatever would make a backtest flatter."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from onesided._base.errors import InputError, listed, unknown
from onesided.measures.leaks import auc, find_suspects
from onesided.options.groups import Columns, Outcome, Reading
from onesided.policies import Policy
from onesided.policies.core.terms import Terms
from onesided.replay.stream import Labelled
from onesided.studies.reference import cross_fitted
from onesided.tables.cases import Cases, Schema
from onesided.tables.files import Table, read
from onesided.tables.formulas import parse
from onesided.tables.intake import to_cases
from onesided.tables.outcomes import outcomes_in
from onesided.tables.spelling.labels import find, fold

_LEAST_ROWS = 10
_IMPLAUSIBLE_AUC = 0.98
_FINE_VALUES = 50
"""With a column of this many values, equal rows are no coincidence."""


def read_outcomes(source: Any, options: Mapping[str, Any]) -> Table:
    """The table, with its ids exactly as typed."""
    reading, id = Reading._among(options), Outcome._among(options).id
    return read(source, replace(reading, as_text=(*reading.as_text, id)) if id else reading)


def typed_cases(source: Table, used: Collection[str]) -> Cases:
    """Some of the table's columns. Text that the reader has left as text is not typed a second time."""
    names = tuple(name for name in source.found.columns if name in used)
    schema = Schema(names, tuple("text" if source.found.kinds[name] == "text" else "empty" for name in names))
    return to_cases(source.frame, schema)


def labelled(source: Table, outcome: Outcome, policy: Policy) -> tuple[Labelled, str, list[str]]:
    """The rows with an outcome, in the columns that `policy` uses; how the target was read; and any warnings."""
    frame = source.frame
    labels, reading = outcomes_in(frame, outcome)
    (rows,) = (~np.isnan(labels)).nonzero()
    if len(rows) < _LEAST_ROWS:
        raise InputError(f"A backtest needs at least {_LEAST_ROWS} rows with an outcome; there are {len(rows)}.")
    target, id = (name and find(name, frame.columns) for name in (outcome.target, outcome.id))
    hidden = {name for name in (target, id) if name is not None}
    if both := hidden.intersection(find(name, frame.columns) for name in policy.features):
        raise InputError(f"Column {listed(sorted(both))} is the target or the id, so it cannot be a feature.")
    terms = Terms(policy, Columns(features=policy.features, drop={*policy.drop, *hidden}), policy)
    if target in (used := terms.needed(frame.columns)):
        raise InputError(f"gain, loss and incumbent must not use the target {outcome.target!r}: it is known too late.")

    notices = source.checked(used)
    cases, good = typed_cases(source, used)[rows], labels[rows] == 1
    gain, loss, _ = terms.stakes(cases, rows)
    incumbent, features = terms.incumbent_accepts(cases), cases.select(terms.features(cases.schema))
    table = Labelled(rows, cases, good, gain, loss, cross_fitted(features, good), incumbent)
    notices += [*_of_leaks(table, features.names), *_of_repeats(frame[rows], cases.names, id)]
    if len(rows) < len(frame):
        notices.insert(0, f"{len(frame) - len(rows):,} of {len(frame):,} rows have no outcome, and are left out.")
    return table, reading, notices + list(_of_rule(policy.incumbent, cases) if policy.incumbent else ())


def _of_leaks(table: Labelled, features: tuple[str, ...]) -> Iterator[str]:
    for column, reason in find_suspects(table.cases, table.good):
        if column in features:
            yield f"Column {column!r} {reason}. Unless it belongs in the model, leave it out with --drop."
        elif "outcome" in reason:
            yield f"Column {column!r} {reason}. Gain, loss and today's rule may use only what is known in advance."
    if (together := auc(table.reference, table.good)) >= _IMPLAUSIBLE_AUC:
        yield (
            f"Together, the columns predict the outcome almost perfectly (AUC {together:.3f}). Check that each was "
            "known at the time of the decision."
        )


def _of_repeats(frame: pl.DataFrame, columns: tuple[str, ...], id: str | None) -> Iterator[str]:
    why = "A policy that has seen one copy knows the outcome of the others, so keep one row per case."
    used = frame.select(pl.selectors.by_name(columns))
    if id and (repeats := frame[id].count() - frame[id].drop_nulls().n_unique()):
        yield f"{repeats:,} of {len(frame):,} rows repeat an id. {why}"
    elif (repeats := len(used) - used.n_unique()) > len(used) / 3 and any(c.n_unique() > _FINE_VALUES for c in used):
        yield f"{repeats:,} of {len(frame):,} rows repeat another row. {why}"


def _of_rule(rule: str, cases: Cases) -> Iterator[str]:
    formula = parse(rule)
    for column, text in formula.literals:
        cells = cases.column(column)
        if cells.dtype == object and fold(text) not in map(fold, values := set(cells)):
            yield f"Today's rule tests {column!r} for what never occurs. {unknown('value', text, sorted(values))}"
    holds = formula.holds(cases)
    if undecided := np.isnan(holds).sum():
        yield f"Today's rule is left undecided by an empty cell in {undecided:,} rows, and rejects those."
    if not (holds == 1).any():
        yield f"Today's rule, {rule!r}, accepts no row. Check its units."
