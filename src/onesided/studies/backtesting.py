"""What would each policy have earned on a table of past cases?"""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from onesided._base.errors import InputError, notify, unknown
from onesided.options.groups import Columns, Guards, Money, Outcome, Reading, Replay, Runs
from onesided.policies import BUILT_IN, Policy
from onesided.replay.stream import Labelled, Stream
from onesided.studies import reference
from onesided.studies.comparison import build_policies, compare
from onesided.studies.preparing import labelled, read_outcomes
from onesided.studies.results import BacktestResult
from onesided.tables.spelling.labels import respelled

_STUDY_GROUPS = (Outcome, Reading, Replay, Runs)
_TABLE_GROUPS = (Money, Columns, Guards)
_LIMITS = (
    "Every loan in a past book is one that the old lender accepted. The book cannot show how the applicants "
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

    table, reading, notices = labelled(read_outcomes(source, options), outcome, shared)
    for notice in notices:
        notify(notice)
    count = len(table.good)
    seeds = range(runs.seed, runs.seed + runs.seeds)
    streams = {seed: (table, Stream.shuffled(count, replay.history, seed)) for seed in seeds}
    if not (decided := len(streams[runs.seed][1].arriving)):
        raise InputError(f"history={replay.history:g} leaves none of the {count} rows to decide.")

    # The table has only the columns in use, but those of the formulas may still be hidden from the model.
    drop = [
        name for name in respelled([*shared.drop, outcome.id or ""], table.cases.names) if name in table.cases.names
    ]
    policies = {name: replace(one, drop=drop) for name, one in policies.items()}
    books, later = compare(policies, streams, replay, jobs=runs.jobs, progress=progress)
    for notice in later:
        notify(notice)
    name = Path(source).name if isinstance(source, str | os.PathLike) else "a table"
    return BacktestResult(
        rows=count,
        books=books,
        setting=_setting(name, reading, table, decided, shared, replay),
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
        first, *others = (getattr(policy, name) for policy in policies.values())
        if any(other != first for other in others):
            raise InputError(f"The policies differ in {name}. Pass {name}= to backtest, which sets it for all.")
    return policies


def _setting(name: str, reading: str, table: Labelled, decided: int, money: Money, replay: Replay) -> str:
    rows = len(table.good)
    with np.errstate(invalid="ignore"):
        break_evens = table.loss / (table.gain + table.loss)
    low, high = (f"{bound(break_evens):.1%}" for bound in (np.nanmin, np.nanmax))
    gain, loss = (repr(m) if isinstance(m, str) else f"{m:,.10g}" for m in (money.gain, money.loss))
    past = f"{rows - decided:,} rows are the history, and {decided:,}" if decided < rows else "With no history, all"
    wait = f"after {replay.delay:,} more cases" if replay.delay else "after each batch"
    return (
        f"Backtest of {name!r}: {rows:,} rows with an outcome, where {reading}. Gain {gain}, loss {loss}: "
        f"break-even {low if low == high else f'{low} to {high}'}. {past} arrive in random order, in batches of "
        f"{replay.batch:,}. Outcomes of accepted cases come {wait}."
    )
