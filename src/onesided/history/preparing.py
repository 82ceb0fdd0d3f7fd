"""Turning a user's table into labelled cases, with warnings of whatever would make a backtest look too good."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onesided.data.cases import Cases
from onesided.data.formulas import parse
from onesided.data.loan_terms import refuse_years
from onesided.data.maturities import maturities_in
from onesided.data.prior import with_prior
from onesided.data.sample import Sample
from onesided.data.targets import outcomes_in
from onesided.data.units import with_unit
from onesided.engine.arguments import weights
from onesided.engine.guards import Guards
from onesided.engine.outcomes import refuse_positive_losses
from onesided.engine.protected import proxies
from onesided.history.dates import check_options, dates_in, notices_of_time, with_silent_goods
from onesided.history.hindsight import with_book
from onesided.history.reading import typed_cases
from onesided.history.reference import cross_fitted
from onesided.history.roles import roles_of
from onesided.history.screening import screened
from onesided.history.signals import read_signals
from onesided.history.stakes import amounts_in, notices_of_units, with_payoff
from onesided.history.table import Labelled
from onesided.io.parsing.labels import find, fold
from onesided.io.reading import Table
from onesided.options.declare import from_options, option_values
from onesided.options.groups import (
    HistoryOptions,
    ProfitOptions,
    ReadOptions,
    ReplayOptions,
    ReportOptions,
    RunOptions,
    TargetOptions,
)
from onesided.policies import Policy
from onesided.training.payoff import payoff_of, stakes_in
from onesided.utils.errors import InputError, listed, rows_among, unknown

BACKTEST_GROUPS = (TargetOptions, ReadOptions, ProfitOptions, HistoryOptions, ReplayOptions, RunOptions, ReportOptions)
"""The groups of options that describe the table and its replay, and are not passed to a policy."""
_MIN_ROWS = 10
_NEARLY_ALL = 0.95
_FEW_OPEN = 0.05
_HIGH_CARDINALITY = 50
"""If some column has more distinct values than this, equal rows are taken for duplicates and not for chance."""


class Prepared(NamedTuple):
    """A labelled table, how its target was read, the columns hidden from the model, its features, and warnings.

    `doubt` says why no verdict can rest on the table, if that is so.
    """

    table: Labelled
    reading: str
    hidden: list[str]
    features: Cases
    notices: list[str]
    doubt: str


def prepared(
    source: Table, options: Mapping[str, Any], policy: Policy, *, for_desk: bool = False, has_rejected: bool = False
) -> Prepared:
    """Label and check the rows to replay (or, with `for_desk`, to start a desk), in the columns `policy` uses."""
    frame = source.frame
    outcome = from_options(TargetOptions, options)
    replay = from_options(ReplayOptions, options)
    real = from_options(ProfitOptions, options)
    past = from_options(HistoryOptions, options)
    check_options(replay, policy, for_desk=for_desk)
    found = outcomes_in(frame, outcome, silence_is_good=bool(policy.good_after))
    found = with_silent_goods(source, found, replay, policy)
    if for_desk and policy.good_after:  # The desk itself presumes a silent case good, once it is old enough.
        labels = np.where(found.empty, np.nan, found.labels)
        found = found._replace(labels=labels, still_open=found.still_open | found.empty)
    # Leaving out open cases would leave the early defaults of their months, and so a book that looks far too bad.
    (rows,) = (~np.isnan(found.labels) | (found.still_open & bool(replay.date or for_desk))).nonzero()
    labels = found.labels[rows]
    finished = ~np.isnan(labels)
    if finished.sum() < _MIN_ROWS:
        raise InputError(f"A backtest needs at least {_MIN_ROWS} rows with an outcome; there are {finished.sum()}.")

    roles = roles_of(frame.columns, outcome, replay, real, policy, past.sample_weight)
    notices = source.checked(roles.used | roles.results)
    cases = typed_cases(source, roles.used)[rows]
    results = typed_cases(source, roles.results | roles.used)[rows]
    styles = source.found.styles
    with rows_among(rows):
        maturities_in(cases, policy.maturity, policy.term, styles)
        if policy.term:
            refuse_years(cases, with_unit(policy.term, styles), Sample())
        gain, loss, _, exposure = stakes_in(cases, payoff_of(option_values(policy), styles), policy)
        weight = (
            weights(results.column(past.sample_weight), len(rows), "--sample-weight") if past.sample_weight else None
        )
        shown = with_prior(cases, policy.prior) if policy.prior else cases
    features = shown.select(roles.columns.features(shown.schema))
    reference = np.full(len(rows), np.nan)
    profit = amounts_in("--profit", real.profit, results, rows, finished)
    if profit is not None:
        refuse_positive_losses(labels, profit)
    amount = amounts_in("--amount", policy.amount, results, rows, finished)
    dates = dates_in(source, rows, found.empty[rows] | ~finished, replay)
    reference[finished] = cross_fitted(
        features[finished], labels[finished] == 1, None if weight is None else weight[finished]
    )
    guards = Guards(policy)
    incumbent = guards.incumbent_accepts(cases)
    matches = guards.rules.match(cases)
    signals = None
    if past.signals is not None:
        ids = frame[roles.id].cast(pl.String).gather(rows).to_list() if roles.id else []
        signals, more = read_signals(options, ids, dates[0])
        notices += more
    table = Labelled(
        rows, cases, labels, gain, loss, reference, incumbent, profit, amount, *dates, exposure, weight, signals
    )
    table = with_payoff(table, features, policy, styles)
    today = None if incumbent is None else (incumbent | matches.accept) & ~matches.reject
    table = replace(table, today=today)
    vouched_for = {find(name, frame.columns) for name in past.not_a_leak}
    sound, leaks = screened(table, features, vouched_for, payments=bool(policy.good_after), for_desk=for_desk)
    doubt = "These figures may be far too good: a column seems to give the outcome away."
    doubt *= any(notice.code == "leak" for notice in leaks)
    if for_desk:
        features = sound
    else:
        timed = bool(replay.outcome_date or (policy.good_after and replay.delay))
        table = with_book(table, sound, policy, styles, timed=timed)
    if weight is not None and not for_desk:
        notices.append("Models and profits use --sample-weight. Counts, shares and the budget are those of the rows.")

    left_out = len(frame) - len(rows)
    if left_out:
        biased = bool(found.still_open.any()) and not replay.date
        bias = " If bad outcomes come sooner than good ones, the rest look too bad: pass --date." * biased
        notices.append(f"{left_out:,} of {len(frame):,} rows have no outcome, and are left out.{bias}")
        if biased and found.still_open.mean() > _FEW_OPEN:
            doubt = "No verdict can be given: many cases are still open, and the ended ones are not typical. "
            doubt += "Pass --date and --outcome-date."
    if roles.too_late:
        notices.append(f"Only --profit uses {listed(roles.too_late)}, so the model does not see that.")
    notices += [*map(str, leaks), *_duplicate_notices(frame[rows], cases.names, roles.id)]
    notices += notices_of_units(table) if len(set(labels[finished])) > 1 else ()
    notices += () if for_desk else notices_of_time(table, found.empty[rows], replay)
    notices += [
        *(() if for_desk else map(str, proxies(cases, features, policy.protected))),
        *_rule_notices(policy, cases, for_desk, has_rejected),
    ]
    hidden = [name for name in cases.names if name not in features.names]
    return Prepared(table, found.reading, hidden, features, notices, doubt)


def _duplicate_notices(frame: pl.DataFrame, columns: tuple[str, ...], id: str | None) -> Iterator[str]:
    why = "A policy that has seen one copy knows the outcome of the others, so keep one row per case."
    used = frame.select(pl.selectors.by_name(columns))
    if id and (repeats := frame[id].count() - frame[id].drop_nulls().n_unique()):
        yield f"{repeats:,} of {len(frame):,} rows repeat an id. {why}"
    elif (repeats := len(used) - used.n_unique()) > len(used) / 3 and any(
        c.n_unique() > _HIGH_CARDINALITY for c in used
    ):
        yield f"{repeats:,} of {len(frame):,} rows repeat another row. {why}"


def _rule_notices(policy: Policy, cases: Cases, for_desk: bool, has_rejected: bool) -> Iterator[str]:
    rules = {f"The rule {name!r}": rule for name, rule in (policy.must_reject | policy.must_accept).items()}
    for name, rule in (rules | ({"Today's rule": policy.incumbent} if policy.incumbent else {})).items():
        formula = parse(rule)
        # What today's rule turns away is in the file of rejections, and not in this one.
        # In a long list, or among many values such as cards, one that has not come yet is no sign of a typo.
        checked = len(formula.literals) <= _HIGH_CARDINALITY and not (has_rejected and rule == policy.incumbent)
        for column, text in formula.literals if checked else ():
            cells = cases.column(column)
            values = set(cells) if cells.dtype == object else set()
            if 0 < len(values) <= _HIGH_CARDINALITY and fold(text) not in map(fold, values):
                yield f"{name} tests {column!r} for what never occurs. {unknown('value', text, sorted(values))}"
        undecided = np.isnan(formula.holds(cases)).sum()
        if undecided and rule not in policy.must_accept.values():
            yield f"{name} is left undecided by an empty cell in {undecided:,} rows, and rejects those."
    if policy.incumbent:
        share = (parse(policy.incumbent).holds(cases) == 1).mean()
        if not share:
            yield f"Today's rule, {policy.incumbent!r}, accepts no row. Check its units."
        if share >= _NEARLY_ALL and not for_desk:
            yield (
                f"Today's rule accepts {share:.1%} of the rows. A file of funded cases holds nobody whom it declines, "
                "so this cannot show what exploring is worth. Backtest with a stricter rule, or run a small random "
                "audit (--audit-rate) on live cases."
            )
