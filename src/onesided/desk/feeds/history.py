"""Creating a desk from a history file, which is read and checked as for a backtest."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from onesided.desk import Desk
from onesided.history.dates import as_dates
from onesided.history.preparing import BACKTEST_GROUPS, prepared, read_outcomes
from onesided.history.stakes import notices_of_exposure
from onesided.io import read
from onesided.options.declare import from_options, option_names
from onesided.options.groups import ReadOptions, TargetOptions
from onesided.parsing.columns import texts_in
from onesided.parsing.labels import find
from onesided.policies import Policy
from onesided.policies.base import planner_of
from onesided.policies.building import build_policies
from onesided.utils.errors import InputError, notify

_REMEMBERED = (*option_names(TargetOptions), "profit", "date", "outcome_date", "decimal", "dates", "encoding")
_BACKTEST_OPTIONS = {name for group in BACKTEST_GROUPS for name in option_names(group)} - {"seed"}


def start(address: str, history: str | None, rejected: str | None, options: Mapping[str, Any]) -> dict[str, int]:
    """Create a desk and return its history's counts. If the settings name several policies, it runs the first."""
    own = {name: value for name, value in options.items() if name not in {*_BACKTEST_OPTIONS, "policy"}}
    policy = next(iter(build_policies(options.get("policy") or "fast-plot", own).values()))
    remembered = {name: options[name] for name in _REMEMBERED if name in options}
    counts = {"finished": 0, "pending": 0, "rejected": 0}
    if history:
        policy, counts, remembered["bad"] = _fit_on_history(policy, history, rejected, options)
    elif rejected:
        raise InputError("--rejected needs --history.")
    Desk.create(address, policy, table_options=remembered).close()
    return counts


def _fit_on_history(
    policy: Policy, history: str, rejected: str | None, options: Mapping[str, Any]
) -> tuple[Policy, dict[str, int], list[str]]:
    """Fit the policy on the history, and return it with the history's counts and the target's bad values."""
    options = {name: value for name, value in options.items() if name not in ("history", "delay")}
    source = read_outcomes(history, options)
    table, _, hidden, _, notices, _ = prepared(source, options, policy, for_desk=True)
    for notice in (*notices, *notices_of_exposure(table, policy.budget)):
        notify(notice)
    outcome, columns, done = from_options(TargetOptions, options), source.found.columns, table.finished
    ids = np.array(columns[find(outcome.id, columns)].to_list(), dtype=object)[table.rows] if outcome.id else None
    if ids is None and not done.all():
        raise InputError(
            f"{(~done).sum():,} cases are still open. Name their ids with --id, so that outcomes can come."
        )

    cases = source.frame.select(pl.selectors.by_name(table.cases.names))[table.rows]
    cases = cases.with_columns(pl.col(pl.String).cast(pl.Categorical))  # So that no column is typed a second time.
    declined = None
    if rejected:
        earlier = read(rejected, from_options(ReadOptions, options), (table.cases.schema.kind, source.found.styles))
        for notice in earlier.checked(table.cases.names):
            notify(notice)
        declined = earlier.frame.select(pl.selectors.by_name(table.cases.names, require_all=False))
    policy = replace(policy, drop=hidden).fit(
        cases.filter(done),
        table.outcome[done],
        ids=None if ids is None else ids[done],
        at=as_dates(table.date, done),
        known_at=as_dates(table.known, done) if options.get("outcome_date") else None,
        pending=cases.filter(~done),
        pending_ids=None if ids is None else ids[~done],
        pending_at=as_dates(table.date, ~done),
        rejected=declined,
    )
    store = planner_of(policy).store
    store.formats = replace(store.formats, styles=dict(source.found.styles))
    target = columns[find(str(outcome.target), columns)]
    bad = sorted(set(texts_in("target", target[table.rows[table.outcome == 0]])))
    counts = {
        "finished": int(done.sum()),
        "pending": int((~done).sum()),
        "rejected": 0 if declined is None else len(declined),
    }
    return policy, counts, [*outcome.bad, *bad]
