"""What a pilot would cost, whom it would try, and when it would tell. docs/pilot.md has the method."""

import copy
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from onesided.data.cases import Cases
from onesided.data.units import MONTH
from onesided.desk import books
from onesided.engine.horizons import curves_of
from onesided.engine.view import PolicyView
from onesided.history.fitting import fit_on_file, policy_of
from onesided.io.parsing.columns import days_in
from onesided.io.parsing.labels import fold
from onesided.metrics.book import Book
from onesided.metrics.planning import Explored, PilotOutlook
from onesided.options.declare import MAX_MONEY, from_options
from onesided.options.groups import PilotOptions
from onesided.options.times import in_days
from onesided.policies.base import Policy, view_of
from onesided.policies.studying import reseed, stop_learning
from onesided.report import pilot_text
from onesided.studies.sweeps import combinations_of
from onesided.training.payoff import stakes_in
from onesided.training.payoff.offers import request_column, requests_in, required_request_column, trial_shares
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


def plan_pilot(
    funded: Any, rejected: Any, budgets: str | None, options: Mapping[str, Any], trial_amounts: str | None = None
) -> PilotPlan:
    """Fit the policy on the two files, and let it decide on applicants who are drawn from them, under each budget.

    Under the middle budget, it also compares sizes of the trials.
    """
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
    if not len(declined):
        raise InputError("The file of rejected applications has no rows, so there is nobody to explore.")

    funded_book, funded_a_day = _latest_funded(view)
    declined, rejected_a_day = _latest_rejections(declined, options["date"], funded_a_day / view.store["weight"].sum())
    try:
        pool = view.read(declined.select(pl.selectors.by_name(table.cases.names, require_all=False)))
        stakes = stakes_in(pool, view.payoff, policy, view.account.reserve_factor)
        curves = curves_of(pool, view.version, view.store.formats, view.time)
    except InputError as error:
        raise InputError(f"The rejected applications: {error}") from None
    accepted = funded_book.cases[_as_in_the_book(funded_book.weight)]
    flows = (accepted.without_prior(), funded_a_day), (pool.without_prior(), rejected_a_day)
    risk = policy.predict_proba(pool.without_prior())[:, 0]
    outlook = PilotOutlook(pool, risk, stakes, view.payoff.fixed(pool.schema), curves, policy.incumbent, funded_book)

    @cache
    def figures(budget: float, size: float | str | None) -> dict[str, Any]:
        terms = {"budget": budget, "trial_amount": size}
        with warnings.catch_warnings(action="ignore", category=Notice):
            return terms | outlook.figures(
                [_explored(policy, terms, flows, months, seed) for seed in range(pilot.seeds)]
            )

    facts = {
        "months": months,
        "paced": bool(pace),
        "seeds": pilot.seeds,
        "funded_a_month": funded_a_day * MONTH,
        "rejected_a_month": rejected_a_day * MONTH,
        "pilots": [figures(budget, policy.trial_amount) for budget in amounts],
        "sizes": [figures(amounts[len(amounts) // 2], size) for size in _sizes(trial_amounts, policy, pool)],
    }
    return PilotPlan(facts)


def _sizes(listed: str | None, policy: Policy, rejected: Cases) -> list[float | str | None]:
    """The trial amounts to compare, with None for the full request. By default they are parts of the median one."""
    if listed is not None:
        sizes = [each["trial_amount"] for each in combinations_of(f"trial_amount={listed}")]
        if not all(type(size) in (int, float) and 0 < size < MAX_MONEY for size in sizes):
            raise InputError(f"Each trial amount must be above 0, as in --trial-amounts 1000,2500; not {listed!r}.")
        required_request_column(policy, rejected, "--trial-amounts")
    elif request_column(policy, rejected):
        typical = np.median(requests_in(rejected, policy))
        sizes = [float(f"{typical * share:.2g}") for share in (0.25, 0.5) if typical > 0]
    else:
        return []
    return list(dict.fromkeys([*sizes, *filter(None, [policy.trial_amount]), None]))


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


def _latest_funded(view: PolicyView) -> tuple[Book, float]:
    """Return the book of the last year's funded cases, and how many came a day."""
    dates = view.store["decided_at"]
    whole = books.of_accepts(view, np.arange(len(dates)), view.p_good(view.store.cases))
    days = _span(dates)
    recent = whole[dates > dates.max() - days]
    return recent, float(recent.weight.sum()) / days


def _span(dates: Floats) -> float:
    """For how many days these dates stand, up to a year."""
    return float(min(_YEAR, np.ptp(dates) + np.diff(np.unique(dates)).max(initial=1)))


def _as_in_the_book(weight: Floats) -> Integers:
    """Pick as many rows again, each about as often as its sample weight says. Even weights pick each once."""
    return np.asarray(weight.cumsum().searchsorted((np.arange(len(weight)) + 0.5) * weight.mean()))


def _latest_rejections(rejected: pl.DataFrame, date: str, share_a_day: float) -> tuple[pl.DataFrame, float]:
    """Return the last year's rejections, and how many came a day. Undated ones are spread as the funded cases are."""
    names = [name for name in rejected.columns if fold(name) == fold(date)]
    days = days_in(date, rejected[names[0]]) if names else np.full(1, np.nan)
    if np.isnan(days).any():
        return rejected, len(rejected) * share_a_day
    span = _span(days)
    recent = rejected.filter(days > days.max() - span)
    return recent, len(recent) / span


def _explored(
    fitted: Policy, terms: Mapping[str, Any], flows: Sequence[tuple[Cases, float]], months: int, seed: int
) -> Explored:
    """Simulate one pilot. Funded applicants are funded as before, and the policy decides on the rejected."""
    policy = copy.deepcopy(fitted)
    rng = np.random.default_rng(seed)
    policy.configure(**terms, incumbent=policy.incumbent or "0 > 1")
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
    explored = np.concatenate(rows)
    return Explored(explored, np.concatenate(days), trial_shares(flows[1][0][explored], policy))
