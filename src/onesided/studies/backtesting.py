"""What would each policy have earned on a table of past cases?"""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from onesided._base.arrays import Flags
from onesided._base.errors import InputError, listed, notify, unknown
from onesided.measures.leaks import find_suspects
from onesided.options.groups import Columns, Guards, Money, Outcome, Replay, Runs
from onesided.policies import BUILT_IN, Policy
from onesided.policies.core.terms import Terms
from onesided.replay.stream import Labelled, Stream
from onesided.studies import reference
from onesided.studies.comparison import build_policies, compare
from onesided.studies.results import BacktestResult
from onesided.tables.files import read_table
from onesided.tables.outcomes import outcomes_in

_STUDY_GROUPS = (Outcome, Replay, Runs)
_TABLE_GROUPS = (Money, Columns, Guards)
_LEAST_ROWS = 10
_LIMITS = (
    "A table of past loans holds only those that the old lender accepted. It cannot show how the applicants "
    "whom that lender turned away would have done, so it cannot show what lending to them is worth.",
    "The check for columns that give the outcome away looks at one column at a time, and cannot catch every "
    "leak. Drop each column that was not known at the time of the decision.",
)


def backtest(source: Any, *, policy: Any = None, progress: bool = False, **options: Any) -> BacktestResult:
    """Stream a labelled table through policies, giving back outcomes only for the cases that they accept.

    Args:
        source: A file's path, or a frame.
        policy: A policy's name, class or instance; a list of those; or a dict of them by name.
        progress: Show a progress bar on stderr.
        **options: `target` and `good` are required. All flags of `onesided backtest` are options of the same
            name, and so are the options of the policies. docs/backtest.md lists them.
    """
    study = {name for group in _STUDY_GROUPS for name in group._names()}
    policies = _policies(policy, {name: value for name, value in options.items() if name not in study}, study)
    outcome, replay, runs = Outcome._among(options), Replay._among(options), Runs._among(options)
    shared = next(iter(policies.values()))

    table, notices = _labelled(read_table(source), outcome, shared)
    count = len(table.good)
    seeds = range(runs.seed, runs.seed + runs.seeds)
    streams = {seed: (table, Stream.shuffled(count, replay.history, seed)) for seed in seeds}
    if not (decided := len(streams[runs.seed][1].arriving)):
        raise InputError(f"history={replay.history:g} leaves none of the {count} rows to decide.")

    # The table has only the columns in use, but those of the formulas may still be hidden from the model.
    drop = [name for name in (*shared.drop, outcome.id) if name in table.cases.names]
    policies = {name: replace(one, drop=drop) for name, one in policies.items()}
    books, later = compare(policies, streams, replay, jobs=runs.jobs, progress=progress)
    for notice in later:
        notify(notice)
    name = Path(source).name if isinstance(source, str | os.PathLike) else "a table"
    return BacktestResult(
        rows=count,
        books=books,
        setting=_setting(name, table, decided, shared, replay),
        notices=(*notices, *later),
        limits=(reference.DESCRIPTION, *_LIMITS),
    )


def _policies(wanted: Any, options: Mapping[str, Any], other_names: set[str]) -> dict[str, Policy]:
    try:
        policies = build_policies(wanted, options)
    except InputError:
        known = other_names.union(*(policy._names() for policy in BUILT_IN.values()))
        for name in options.keys() - known:
            raise unknown("option", name, sorted(known)) from None
        raise
    for name in (name for group in _TABLE_GROUPS for name in group._names()):
        if len({getattr(policy, name) for policy in policies.values()}) > 1:
            raise InputError(f"The policies differ in {name}. Pass {name}= to backtest, which sets it for all.")
    return policies


def _labelled(frame: pl.DataFrame, outcome: Outcome, policy: Policy) -> tuple[Labelled, list[str]]:
    """The rows that have an outcome, with the columns that the policies may see; and what to warn of."""
    labels = outcomes_in(frame, outcome)
    known: Flags = ~np.isnan(labels)
    if known.sum() < _LEAST_ROWS:
        raise InputError(f"A backtest needs at least {_LEAST_ROWS} rows with an outcome; there are {known.sum()}.")
    if outcome.id is not None and outcome.id not in frame.columns:
        raise unknown("column", outcome.id, frame.columns)

    hidden = {name for name in (outcome.target, outcome.id) if name is not None}
    if hidden_too := hidden.intersection(policy.features):
        raise InputError(f"Column {listed(sorted(hidden_too))} is the target or the id, so it cannot be a feature.")
    terms = Terms(policy, Columns(features=policy.features, drop={*policy.drop, *hidden}), policy)
    if outcome.target in terms.needed(frame.columns):
        raise InputError(f"gain, loss and incumbent must not use the target {outcome.target!r}: it is known too late.")
    cases, good = terms.read(frame.filter(known), None), labels[known] == 1
    gain, loss, _ = terms.stakes(cases)
    features = cases.select(terms.features(cases.schema))

    notices = [
        f"Column {column!r} {reason}. Unless it is known at the decision and belongs in the model, "
        "leave it out with --drop."
        for column, reason in find_suspects(features, good)
    ]
    if not known.all():
        notices.insert(0, f"{(~known).sum():,} of {len(known):,} rows have no outcome, and are left out.")
    incumbent = terms.incumbent_accepts(cases)
    if incumbent is not None and not incumbent.any():
        notices.append(f"Today's rule, {policy.incumbent!r}, accepts no row. Check its units and its spelling.")
    for notice in notices:
        notify(notice)
    p_good = reference.cross_fitted(features, good)
    return Labelled(cases, good, gain, loss, p_good, incumbent=incumbent), notices


def _setting(name: str, table: Labelled, decided: int, money: Money, replay: Replay) -> str:
    rows = len(table.good)
    with np.errstate(invalid="ignore"):
        break_evens = table.loss / (table.gain + table.loss)
    low, high = (f"{bound(break_evens):.1%}" for bound in (np.nanmin, np.nanmax))
    gain, loss = (repr(m) if isinstance(m, str) else f"{m:,.10g}" for m in (money.gain, money.loss))
    past = f"{rows - decided:,} rows are the history, and {decided:,}" if decided < rows else "With no history, all"
    wait = f"after {replay.delay:,} more cases" if replay.delay else "after each batch"
    return (
        f"Backtest of {name!r}: {rows:,} rows with an outcome, {table.good.mean():.1%} good. Gain {gain}, loss {loss}: "
        f"break-even {low if low == high else f'{low} to {high}'}. {past} arrive in random order, in batches of "
        f"{replay.batch:,}. Outcomes of accepted cases come {wait}."
    )
