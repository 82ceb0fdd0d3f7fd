"""Fitting a policy on a file of past cases, which is read and checked as for a backtest."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onesided.data.units import with_units
from onesided.history.preparing import BACKTEST_GROUPS, prepared
from onesided.history.reading import read_outcomes
from onesided.history.stakes import notices_of_exposure
from onesided.history.table import Labelled
from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import find
from onesided.io.reading import read
from onesided.options.declare import from_options, option_names, option_values
from onesided.options.groups import ReadOptions, TargetOptions
from onesided.policies.base import Policy
from onesided.policies.building import build_policies
from onesided.policies.studying import note_styles
from onesided.utils.errors import InputError, notify

_BACKTEST_OPTIONS = {name for group in BACKTEST_GROUPS for name in option_names(group)} - {"seed"}


class FittedHistory(NamedTuple):
    """A fitted policy, the table that it was fitted on, the rejected cases, and the target's bad values."""

    policy: Policy
    table: Labelled
    rejected: pl.DataFrame | None
    bad: list[str]


def policy_of(options: Mapping[str, Any]) -> Policy:
    """Build the policy that the options name. If a file of settings names several, it is the first."""
    own = {name: value for name, value in options.items() if name not in {*_BACKTEST_OPTIONS, "policy"}}
    return next(iter(build_policies(options.get("policy") or "fast-plot", own).values()))


def fit_on_file(
    policy: Policy, history: Any, rejected: Any, options: Mapping[str, Any], *, need_ids: bool = True
) -> FittedHistory:
    """Fit a copy of `policy`. Unless it will `need_ids` to take outcomes later, open cases may lack them."""
    options = {name: value for name, value in options.items() if name not in ("history", "delay")}
    source = read_outcomes(history, options)
    table, _, hidden, _, notices, _ = prepared(
        source, options, policy, for_desk=True, has_rejected=rejected is not None
    )
    for notice in (*notices, *notices_of_exposure(table, policy.budget)):
        notify("history", notice)
    outcome = from_options(TargetOptions, options)
    columns = source.found.columns
    done = table.finished
    ids: Any = None if need_ids else table.rows
    if outcome.id:
        ids = np.array(columns[find(outcome.id, columns)].to_list(), dtype=object)[table.rows]
    if ids is None and not done.all():
        raise InputError(
            f"{(~done).sum():,} cases are still open. Name their ids with --id, so that outcomes can come."
        )

    cases = source.frame.select(pl.selectors.by_name(table.cases.names))[table.rows]
    cases = cases.with_columns(pl.col(pl.String).cast(pl.Categorical))  # So that no column is typed a second time.
    declined = None
    if rejected is not None:
        earlier = read(rejected, from_options(ReadOptions, options), (table.cases.schema.kind, source.found.styles))
        for notice in earlier.checked(table.cases.names):
            notify("reading", notice)
        declined = earlier.frame
    dated = table if options.get("outcome_date") else replace(table, known=None)
    policy = replace(policy, drop=hidden, **with_units(option_values(policy), source.found.styles)).fit(
        cases.filter(done),
        pending=cases.filter(~done),
        rejected=None if declined is None else declined.select(pl.selectors.by_name(cases.columns, require_all=False)),
        **dated.history(np.flatnonzero(done), np.flatnonzero(~done), ids),
    )
    note_styles(policy, source.found.styles)
    target = columns[find(str(outcome.target), columns)]
    bad = sorted(set(texts_in("target", target[table.rows[table.outcome == 0]])))
    return FittedHistory(policy, table, declined, [*outcome.bad, *bad])
