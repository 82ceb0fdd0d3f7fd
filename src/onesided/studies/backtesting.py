"""What would each policy have earned on a table of past cases?"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from onesided._base.errors import InputError, notify, unknown
from onesided.options.groups import Outcome, PolicyOptions, Reading, Realised, Replay, Runs
from onesided.options.settings import with_settings
from onesided.policies import BUILT_IN, Policy
from onesided.policies.guards.protected import groups_of
from onesided.replay.stream import Labelled, Stream
from onesided.studies import reference
from onesided.studies.comparison import build_policies, compare
from onesided.studies.preparing import prepared, read_outcomes
from onesided.studies.results import BacktestResult, Guarded
from onesided.studies.setting import setting
from onesided.studies.stakes import stakes_of

_STUDY_GROUPS = (Outcome, Reading, Realised, Replay, Runs)
_LIMITS = (
    "Every loan in a past book is one that the old lender accepted. The book cannot show how the applicants "
    "whom that lender turned away would have done, so it cannot show what lending to them is worth.",
    "The check for columns that give the outcome away looks at one column at a time, and cannot catch every "
    "leak. Drop each column that was not known at the time of the decision.",
)


_ONE_PAST = (
    "Seeds change only the order within each date, so the intervals do not cover another year's economy. Compare the "
    "years with each other for that."
)


def backtest(
    source: Any, *, policy: Any = None, settings: Any = None, progress: bool = False, **options: Any
) -> BacktestResult:
    """Stream a labelled table through policies, giving back outcomes only for the cases that they accept.

    Args:
        source: A file's path, or a frame.
        policy: A policy's name, class or instance; a list of those; or a dict of them by name.
        settings: The path of a TOML file of options. Those given here override it.
        progress: Show a progress bar on stderr.
        **options: `target` and `good` are required. All flags of `onesided backtest` are options of the same
            name, and so are the options of the policies. docs/backtest.md lists them.
    """
    options = with_settings(settings, options)
    filed = options.pop("policy", None)
    policy = filed if policy is None else policy
    study = {name for group in _STUDY_GROUPS for name in group._names()}
    policies = _policies(policy, {name: value for name, value in options.items() if name not in study}, study)
    replay, runs, shared = Replay._among(options), Runs._among(options), next(iter(policies.values()))
    table, reading, hidden, notices = prepared(read_outcomes(source, options), options, shared)
    for notice in notices:
        notify(notice)
    streams = {seed: (table, Stream.of(table, replay, seed)) for seed in range(runs.seed, runs.seed + runs.seeds)}
    stream = streams[runs.seed][1]
    if not table.finished[stream.arriving].any():
        raise InputError(f"history={replay.history} leaves none of the {len(table.rows):,} rows to decide and judge.")

    # The table has only the columns in use, but those of the formulas may still be hidden from the model.
    policies = {name: replace(one, drop=hidden) for name, one in policies.items()}
    books, later = compare(policies, streams, jobs=runs.jobs, progress=progress)
    # On these a policy advises from part of the table, and all of it has been looked at already.
    told = ["protected column", *["(--maturity)"] * ("(--maturity)" in "".join(notices))]
    later = [notice for notice in later if not any(topic in notice for topic in told)]
    for notice in later:
        notify(notice)
    customers = _by_row(table, [shared.audit_by], groups=False).get(shared.audit_by) if shared.audit_by else None
    name = Path(source).name if isinstance(source, str | os.PathLike) else "a table"
    return BacktestResult(
        rows=int(table.finished.sum()),
        books=books,
        setting=setting(name, reading, table, stream, shared, replay),
        notices=(*notices, *later),
        limits=(reference.DESCRIPTION, *[_ONE_PAST] * bool(replay.date), *_LIMITS),
        stakes=stakes_of(table),
        guarded=Guarded(shared.budget, _by_row(table, shared.protected), shared.audit_rate > 0, customers),
    )


def _by_row(table: Labelled, columns: Sequence[str], *, groups: bool = True) -> dict[str, pl.Series]:
    """Each column's groups, or its cells, at the places that the cases have in the user's table."""
    blank = pl.Series(dtype=pl.String).clear(int(table.rows.max()) + 1)
    cells = {name: groups_of(table.cases, name) if groups else table.cases.column(name) for name in columns}
    return {name: blank.clone().scatter(table.rows, list(map(str, values))) for name, values in cells.items()}


def _policies(wanted: Any, options: Mapping[str, Any], other_names: set[str]) -> dict[str, Policy]:
    try:
        policies = build_policies(wanted, options)
    except InputError:
        known = other_names.union(*(policy._names() for policy in BUILT_IN.values()))
        for name in options.keys() - known:
            raise unknown("option", name, sorted(known)) from None
        raise
    for name in PolicyOptions._names():
        first, *others = (getattr(policy, name) for policy in policies.values())
        if any(other != first for other in others):
            raise InputError(f"The policies differ in {name}. Pass {name}= to backtest, which sets it for all.")
    return policies
