"""What a pilot would cost, whom it would try, and when it would tell. docs/pilots.md has the method."""

import copy
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from onesided.data.cases import Cases
from onesided.data.units import MONTH
from onesided.engine.horizons import curves_of
from onesided.history.fitting import fit_on_file, policy_of
from onesided.io.parsing.columns import days_in
from onesided.io.parsing.labels import fold
from onesided.metrics.planning import Explored, PilotOutlook
from onesided.options.declare import MAX_MONEY, from_options
from onesided.options.groups import PilotOptions
from onesided.options.times import in_days
from onesided.policies.base import Policy, view_of
from onesided.policies.studying import reseed, stop_learning
from onesided.report import pilot_text
from onesided.studies.sweeps import combinations_of
from onesided.training.payoff import stakes_in
from onesided.utils.arrays import Floats, Integers
from onesided.utils.errors import InputError, Notice

_CALLS_A_MONTH = 4
_YEAR = 365.25


@dataclass(frozen=True, eq=False)
class PilotPlan:
    facts: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return self.facts

    def __str__(self) -> str:
        return pilot_text.as_text(self.facts)


def plan_pilot(funded: Any, rejected: Any, budgets: str | None, options: Mapping[str, Any]) -> PilotPlan:
    """Fit the policy on the two files, and let it decide on applicants who are drawn from them, under each budget."""
    pilot = from_options(PilotOptions, options)
    amounts = _budgets(budgets, options.get("budget"))
    options = {name: value for name, value in options.items() if name != "months"} | {"budget": amounts[0]}
    if not options.get("date"):
        raise InputError("plan needs --date, to know how fast applicants come and outcomes show.")
    policy, table, declined, _ = fit_on_file(policy_of(options), funded, rejected, options, need_ids=False)
    view = view_of(policy)
    pace = in_days(policy.budget_pace)
    months = pilot.months or (math.ceil(round(pace / MONTH, 3)) if pace else 12)
    assert declined is not None
    assert table.date is not None
    if not len(declined):
        raise InputError("The file of rejected applications has no rows, so there is nobody to explore.")

    days = min(_YEAR, np.ptp(table.date) + np.diff(np.unique(table.date)).max(initial=1))
    recent = table.date > table.date.max() - days
    weight = np.ones(len(recent)) if table.weight is None else table.weight
    declined, rejected_a_day = _latest_rejections(declined, options["date"], weight[recent].sum() / days / weight.sum())
    try:
        pool = view.read(declined.select(pl.selectors.by_name(table.cases.names, require_all=False)))
        stakes = stakes_in(pool, view.payoff, policy, view.account.reserve_factor)
        curves = curves_of(pool, view.version, view.store.formats, view.time)
    except InputError as error:
        raise InputError(f"The rejected applications: {error}") from None
    accepted = view.read(table.cases[_as_in_the_book(np.flatnonzero(recent), weight[recent])])
    flows = (accepted.without_prior(), weight[recent].sum() / days), (pool.without_prior(), rejected_a_day)
    outlook = PilotOutlook(
        pool,
        policy.predict_proba(flows[1][0])[:, 0],
        stakes,
        curves,
        policy.incumbent,
        policy.predict_proba(flows[0][0])[:, 0],
    )
    with warnings.catch_warnings(action="ignore", category=Notice):
        runs = {
            budget: [_explored(policy, budget, flows, months, seed) for seed in range(pilot.seeds)]
            for budget in amounts
        }
    volumes = {f"{name}_a_month": rate * MONTH for name, (_, rate) in zip(("funded", "rejected"), flows, strict=True)}
    pilots = [{"budget": budget, **outlook.figures(each)} for budget, each in runs.items()]
    return PilotPlan({"months": months, "paced": bool(pace), "seeds": pilot.seeds, **volumes, "pilots": pilots})


def _budgets(listed: str | None, budget: float | None) -> list[float]:
    if listed is None and not budget:
        raise InputError("Name the budgets to compare, as in --budgets 100000,500000, or give one with --budget.")
    values: list[Any] = (
        [each["budget"] for each in combinations_of(f"budget={listed}")] if listed is not None else [budget]
    )
    if not all(type(value) in (int, float) and 0 < value < MAX_MONEY for value in values):
        raise InputError(
            f"Each budget must be an amount above 0, as in --budgets 100000,500000; not {listed or budget!r}."
        )
    return sorted(map(float, values)) if listed else [float(values[0] * share) for share in (0.5, 1, 2)]


def _as_in_the_book(rows: Integers, weight: Floats) -> Integers:
    """As many rows again, each about as often as its sample weight says. With even weights they stay as they are."""
    return np.asarray(rows[weight.cumsum().searchsorted((np.arange(len(rows)) + 0.5) * weight.mean())])


def _latest_rejections(rejected: pl.DataFrame, date: str, share_a_day: float) -> tuple[pl.DataFrame, float]:
    """Return the last year's rejections, and how many came a day. Undated ones are spread as the funded cases are."""
    names = [name for name in rejected.columns if fold(name) == fold(date)]
    days = days_in(date, rejected[names[0]]) if names else np.full(1, np.nan)
    if np.isnan(days).any():
        return rejected, len(rejected) * share_a_day
    span = min(_YEAR, np.ptp(days) + np.diff(np.unique(days)).max(initial=1))
    recent = rejected.filter(days > days.max() - span)
    return recent, len(recent) / span


def _explored(fitted: Policy, budget: float, flows: Sequence[tuple[Cases, float]], months: int, seed: int) -> Explored:
    """Simulate one pilot. Funded applicants are funded as before, and the policy decides on the rejected."""
    policy = copy.deepcopy(fitted)
    rng = np.random.default_rng(seed)
    policy.configure(budget=budget, incumbent=policy.incumbent or "0 > 1")
    # No outcome is known of the rejected, so the pilot goes on with the model that it starts with.
    stop_learning(policy)
    reseed(policy, seed)
    start = view_of(policy).time
    rows = []
    days = []
    for day in np.arange(months * _CALLS_A_MONTH) * MONTH / _CALLS_A_MONTH:
        at = np.datetime64(int(start + day) + 1, "D")
        funded, rejected = (
            rng.integers(len(pool), size=rng.poisson(rate * MONTH / _CALLS_A_MONTH)) for pool, rate in flows
        )
        policy.record(flows[0][0][funded], np.ones(len(funded)), at=at)
        rows.append(rejected[policy.decide(flows[1][0][rejected], at=at).explored])
        days.append(np.full(len(rows[-1]), day))
    return Explored(np.concatenate(rows), np.concatenate(days))
