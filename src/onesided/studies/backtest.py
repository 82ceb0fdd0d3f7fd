"""The `backtest` function: what each policy would have earned on a table of past cases."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

import polars as pl

from onesided.data.units import with_units
from onesided.engine.protected import groups_by_column
from onesided.history import reference
from onesided.history.preparing import BACKTEST_GROUPS, Prepared, prepared
from onesided.history.reading import read_outcomes
from onesided.history.stakes import notices_of_exposure, stakes_of
from onesided.history.table import Labelled
from onesided.io.reading import Table
from onesided.metrics.figures import Books, Guarded, Origin
from onesided.options import rules
from onesided.options.declare import from_options, option_names, option_values
from onesided.options.groups import ModelOptions, PolicyOptions, ReplayOptions, ReportOptions, RunOptions
from onesided.options.settings import with_settings
from onesided.policies import BUILT_IN, Policy
from onesided.policies.building import build_policies
from onesided.report.writing import check_target, write_report
from onesided.studies.books import book_of_run
from onesided.studies.comparison import Comparison, compare
from onesided.studies.description import setting
from onesided.studies.provenance import provenance
from onesided.studies.results import BacktestResult
from onesided.studies.stream import Stream
from onesided.studies.sweeps import Sweep, combinations_of
from onesided.utils.errors import InputError, Notice, distinct, issue, notify, unknown

_RUN_ONLY_OPTIONS = {"budget", "budget_pace", "explore_floor", "audit_rate", "history", "batch", "policy", "model"}
_RUN_ONLY_OPTIONS |= {"cut_off", "max_bad_rate"}
_RUN_ONLY_OPTIONS |= {
    name for group in (RunOptions, ReportOptions, ModelOptions, *rules.ALL) for name in option_names(group)
}
_LIMITS = (
    "Every case in a past book is one that was accepted. The book cannot show how those that were turned away "
    "would have done, so it cannot show what accepting them is worth.",
    "The check for columns that give the outcome away looks at one column at a time, and cannot catch every "
    "leak. Drop each column that was not known at the time of the decision.",
)
_DATED_LIMIT = (
    "Seeds change only the order within each date, so the intervals do not cover another year's economy. Compare the "
    "years with each other for that."
)


@overload
def backtest(source: Any, *, vary: None = None, **options: Any) -> BacktestResult: ...
@overload
def backtest(source: Any, *, vary: Mapping[str, Any] | Sequence[str], **options: Any) -> Sweep: ...
def backtest(
    source: Any,
    *,
    policy: Any = None,
    settings: Any = None,
    vary: Any = None,
    report: Any = None,
    progress: bool = False,
    **options: Any,
) -> BacktestResult | Sweep:
    """Stream a labelled table through policies, giving back outcomes only for the cases that they accept.

    Args:
        source: A file's path, or a frame.
        policy: A policy's name, class or instance; a list of those; or a dict of them by name.
        settings: The path of a TOML file of options. Those given here override it.
        vary: Options with a list of values each, such as {"budget": [0, 1000]}. Every combination is run.
        report: Where to write the result: a page, or with the suffix .xlsx or .json its tables.
        progress: Show a progress bar on stderr.
        **options: `target` and `good` are required. All flags of `onesided backtest` are options of the same
            name, and so are the options of the policies. docs/backtest.md lists them.

    Returns:
        A `BacktestResult`; with `vary`, a `Sweep`.
    """
    check_target(report)
    options = with_settings(settings, options | ({} if policy is None else {"policy": policy}))
    changes = combinations_of(vary)
    memo: dict[str, Prepared] = {}  # A sweep mostly needs one prepared table, which is slow to make and to send.
    for change in changes:
        _policies(options | change)  # A bad option is refused before any slow work.
    table = read_outcomes(source, options)
    plans = [_plan_backtest(source, table, options | change, memo) for change in changes]
    announced = list(dict.fromkeys(notice for _, _, notices in plans for notice in notices))
    for notice in announced:
        notify("history", notice)
    ran = compare([comparison for comparison, _, _ in plans], from_options(RunOptions, options), progress)
    results = [finish(*outcome) for (_, finish, _), outcome in zip(plans, ran, strict=True)]
    for later in distinct(notice for each in ran for notice in _news_among(each.notices)):
        if str(later) not in announced:
            issue(later)
    result = Sweep(changes, results) if vary else results[0]
    write_report(report, result.to_html, result.tables)
    return result


def _news_among(notices: list[Notice]) -> list[Notice]:
    """Leave out what a policy noticed on its part of the table, where the whole table is checked for the same."""
    return [notice for notice in notices if notice.code not in ("proxy", "overdrawn")]


_Finish = Callable[[Books, list[Notice], dict[str, float]], BacktestResult]


def _plan_backtest(
    source: Any, read: Table, options: Mapping[str, Any], memo: dict[str, Prepared]
) -> tuple[Comparison, _Finish, list[str]]:
    """Return the comparison to run, a function that turns its books into a result, and the table's notices."""
    policies = _policies(options)
    replay = from_options(ReplayOptions, options)
    runs = from_options(RunOptions, options)
    wording = from_options(ReportOptions, options)
    shared = next(iter(policies.values()))
    seeds = range(runs.seed, runs.seed + runs.seeds)
    delay = replay.delay if replay.date else None  # A delay changes the prepared table only if there are dates.
    key = repr({name: value for name, value in options.items() if name not in _RUN_ONLY_OPTIONS} | {"delay": delay})
    if key not in memo:
        memo[key] = prepared(read, options, shared)
    table, reading, hidden, features, notices, doubt = memo[key]
    notices = [*notices, *notices_of_exposure(table, shared.budget)]
    groups = _by_row(table, groups_by_column(table.cases, shared.protected, wording.bands))
    streams = {seed: (table, Stream.of(table, replay, seed)) for seed in seeds}
    stream = streams[runs.seed][1]
    if not len(stream.arriving):
        raise InputError(f"history={replay.history} leaves none of the {len(table.rows):,} rows to decide.")

    def finish(books: Books, later: list[Notice], effects: dict[str, float]) -> BacktestResult:
        by = shared.audit_by
        customers = _by_row(table, {by: table.cases.column(by)})[by] if by else None
        name = Path(source).name if isinstance(source, str | os.PathLike) else "a table"
        terms = from_options(PolicyOptions, option_values(shared) | changes)
        source_lines = provenance(source, {**options, "policy": list(policies)}, seeds)
        return BacktestResult(
            rows=int(table.finished.sum()),
            books=books,
            setting=setting(name, reading, table, stream, shared, replay),
            notices=(*notices, *map(str, _news_among(later))),
            limits=(reference.DESCRIPTION, *[_DATED_LIMIT] * bool(replay.date), *_LIMITS),
            stakes=stakes_of(table),
            guarded=Guarded(shared.budget, groups, shared.audit_rate > 0, customers),
            first_run=book_of_run(next(iter(books.values()))[0], table, stream, terms),
            whole=table.book,
            whole_rows=table.rows,
            origin=Origin(f"Backtest of {name}", source_lines, terms, wording, effects, features[stream.past], doubt),
        )

    # The table has only the columns in use, but those of the formulas may still be hidden from the model.
    changes = {"drop": hidden, **with_units(option_values(shared), read.found.styles)}
    return Comparison({name: replace(one, **changes) for name, one in policies.items()}, streams), finish, notices


def _by_row(table: Labelled, cells: Mapping[str, Any]) -> dict[str, pl.Series]:
    """Turn each of these columns into text, indexed by row of the user's table."""
    blank = pl.Series(dtype=pl.String).clear(int(table.rows.max()) + 1)
    return {name: blank.clone().scatter(table.rows, list(map(str, values))) for name, values in cells.items()}


def _policies(given: Mapping[str, Any]) -> dict[str, Policy]:
    other_names = {"policy", *(name for group in BACKTEST_GROUPS for name in option_names(group))}
    wanted = given.get("policy")
    options = {name: value for name, value in given.items() if name not in other_names}
    for group in BACKTEST_GROUPS:
        from_options(group, given)
    try:
        policies = build_policies(wanted, options)
    except InputError:
        known = other_names.union(option_names(ModelOptions), *(option_names(policy) for policy in BUILT_IN.values()))
        for name in options.keys() - known:
            raise unknown("option", name, sorted(known)) from None
        raise
    for name in option_names(PolicyOptions):
        first, *others = (getattr(policy, name) for policy in policies.values())
        if any(other != first for other in others):
            raise InputError(f"The policies differ in {name}. Pass {name}= to backtest, which sets it for all.")
    return policies
