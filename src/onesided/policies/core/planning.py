"""Each verb's plan: all that can go wrong, and the events that result. A plan changes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from onesided._base.arrays import Flags, Floats, Integers, Objects
from onesided._base.errors import InputError, notify
from onesided.models.protocols import Model
from onesided.policies.core import arguments
from onesided.policies.core.advice import advise_of_old_dates, advise_of_stall
from onesided.policies.core.ageing import Weighing
from onesided.policies.core.deciding import estimate, plan_decisions, plan_records
from onesided.policies.core.decisions import Decisions
from onesided.policies.core.events import (
    Arrivals,
    Event,
    Inherited,
    Refitted,
    Rejected,
    Settled,
)
from onesided.policies.core.explaining import Explanations, explained
from onesided.policies.core.outlook import Outlook
from onesided.policies.core.portfolio import Status
from onesided.policies.core.rule import Block, Proposal
from onesided.policies.core.settling import (
    plan_outcomes,
    plan_overrides,
    plan_presumptions,
    plan_withdrawals,
    purse_after,
)
from onesided.policies.core.state import State
from onesided.policies.core.terms import Terms
from onesided.policies.core.upkeep import Upkeep
from onesided.policies.guards.budget import Purse
from onesided.policies.guards.protected import proxies
from onesided.tables.cases import Schema


class _Lead(NamedTuple):
    """Events; the outlook after them; and the purse after their reports, but not yet moved on to their time."""

    events: list[Event]
    outlook: Outlook
    purse_before: Purse


@dataclass(frozen=True, eq=False)
class Planner(Upkeep):
    """A policy's rule, model and options. Each method reads a state and returns events."""

    propose: Callable[[Block], Proposal]
    remember: Callable[[Block, Flags], Any]

    def fit(
        self, issued: int, finished: tuple[Any, ...], good: Any, known_at: Any, pending: tuple[Any, ...], rejected: Any
    ) -> State:
        """A new state. `finished` and `pending` are cases, their ids and their times."""
        state = State(issued=issued, weighing=Weighing() if self.terms.maturity else None)
        known, time = self.arrivals(state, *finished, inherited=True)
        status = arguments.outcomes(good, len(known.cases)).astype(np.int8)
        ended, last = arguments.times(known_at, len(status), np.nan, "known_at", gaps=True)
        if (early := ended <= known.at - 1).any():
            raise InputError(f"known_at is before at in row {early.argmax() + 1}.")
        if len(status):
            state.apply(Inherited(known, status, ended))
        waiting, later = self.arrivals(state, *pending, prefix="pending_", inherited=True)
        if count := len(waiting.cases):
            if pending[1] is None:
                raise InputError("pending needs pending_ids, or the outcomes of those cases could never be reported.")
            self._need_times(waiting, "pending_at")
            state.apply(Inherited(waiting, np.full(count, Status.PENDING, np.int8), np.full(count, np.nan)))
        turned_away = self.terms.columns.read(rejected, state.schema, state.habits, deciding=False)
        if len(turned_away[0]):
            state.apply(Rejected(*turned_away))
        time = float(np.fmax.reduce([time, last, later]))
        # Rejections alone show no break-even, so with only those the first call fits.
        if len(state.portfolio):
            state.apply(*self.learned(state, (), time)[0])
            seen = state.sample.cases(schema := state.schema or known.cases.schema)
            for notice in proxies(seen, seen.select(self.terms.columns.features(schema)), self.terms.options.protected):
                notify(notice)
        state.apply(*state.until(time))
        return state

    def decide(self, state: State, data: Any, ids: Any, at: Any, shadow: bool = False) -> tuple[list[Event], Decisions]:
        """For a `shadow` decision, an id may be one that is held already."""
        given = None if ids is None else arguments.as_list(ids, "ids")
        arrivals, time = self.arrivals(state, data, given, at, inherited=shadow, again=shadow)
        self._need_times(arrivals, "at")
        if self.terms.budget_period and np.isnan(arrivals.at).any():
            raise InputError("With budget_period, the budget is renewed by the dates of decisions. Pass them in at=.")
        advise_of_old_dates(arrivals.at, state.time, self.terms)
        shown = self._ids(state, arrivals, given)
        lead, latest = self._before_deciding(state, arrivals, [], time)
        with self.threads(len(shown)):
            # Each block moves the purse on to its own time.
            decided = plan_decisions(self.propose, self.terms, lead.outlook, *latest, lead.purse_before, shown)
        advise_of_stall(decided.decisions, lead.outlook, self.terms)
        if len(shown):
            lead.events.append(replace(decided, purse=decided.purse.at(time, self.terms.budget_period)))
        return lead.events, decided.decisions

    def record(
        self, state: State, data: Any, accept: Any, ids: Any, at: Any, p_accept: Any
    ) -> tuple[list[Event], Objects]:
        """The events, and the cases' ids."""
        given = None if ids is None else arguments.as_list(ids, "ids")
        arrivals, time = self.arrivals(state, data, given, at, inherited=True, again=True)
        self._need_times(arrivals, "at")
        shown, accepts = self._ids(state, arrivals, given), arguments.outcomes(accept, len(arrivals.keys), "accept")
        chances, accepted = arguments.chances(p_accept, accepts), accepts == 1
        held = np.array([key in state.portfolio.row_of for key in arrivals.keys], dtype=bool)
        rows = state.portfolio.find(arrivals.keys[held].tolist())
        if held.any():
            now, then = arrivals.cases[held], state.portfolio.cases[rows].select(arrivals.cases.schema)
            differ = ~np.isclose(now.numbers, then.numbers, equal_nan=True).all(1) | (now.texts != then.texts).any(1)
            if differ.any():
                raise InputError(f"Id {arrivals.keys[held][differ][0]!r} belongs to an accepted case with other cells.")
        overrides = plan_overrides(state.portfolio, rows, accepted[held], arrivals.at[held])
        lead, latest = self._before_deciding(state, arrivals.only(~held), overrides, time)
        if not held.all():
            purse, made = (
                lead.purse_before.at(time, self.terms.budget_period),
                (shown[~held], accepted[~held], chances[~held]),
            )
            with self.threads(len(shown)):
                lead.events.append(plan_records(self.remember, lead.outlook, *latest, purse, made))
        return lead.events, shown

    def explain(self, state: State, data: Any, decisions: Decisions | None) -> Explanations:
        cases, _ = self.terms.columns.read(data, state.schema, state.habits, deciding=decisions is None)
        model = state.model
        if decisions is None:
            now = date(1970, 1, 1) if np.isnan(state.time) else None  # Any will do.
            events, decisions = self.decide(state, cases.without_prior(), None, now, shadow=True)
            model = model or next((event.model for event in events if isinstance(event, Refitted)), None)
        elif not isinstance(decisions, Decisions) or len(decisions) != len(cases):
            raise InputError(f"decisions must be what decide returned for these {len(cases):,} cases.")
        with self.threads():
            logit = estimate(model, cases.select(self.terms.columns.features(cases.schema)), 0)
            return explained(decisions, cases, logit, model, self.terms)

    def observe(self, state: State, ids: Any, good: Any, profit: Any, correct: bool, at: Any) -> list[Event]:
        return self._passing(state, *self.outcomes(state, ids, good, profit, correct, at)).events

    def withdraw(self, state: State, ids: Any, at: Any) -> list[Event]:
        return self._passing(state, *self.withdrawals(state, ids, at)).events

    def outcomes(
        self, state: State, ids: Any, good: Any, profit: Any, correct: bool, at: Any
    ) -> tuple[list[Settled], float]:
        """The checked reports, and the policy's time after them."""
        rows = self._rows(state, ids)
        outcomes, profits = arguments.outcomes(good, len(rows)), arguments.profits(profit, len(rows))
        times, time = arguments.times(at, len(rows), state.time)
        return plan_outcomes(state.portfolio, rows, outcomes, profits, times, correct=correct), time

    def withdrawals(self, state: State, ids: Any, at: Any) -> tuple[list[Settled], float]:
        rows = self._rows(state, ids)
        times, time = arguments.times(at, len(rows), state.time)
        return plan_withdrawals(state.portfolio, rows, times), time

    def check_succession(self, state: State, before: Terms) -> None:
        """Refuse guards that could not take over a state which grew under other ones."""
        if state.schema:
            self.terms.columns.formula_columns(state.schema.names)
            if self.terms.columns.features(state.schema) != before.columns.features(state.schema):
                raise InputError("audit_by would change which columns the model sees. That needs a new policy.")
            for rule in self.terms.rules.formulas:
                rule.holds(state.sample.cases(state.schema))
            self.terms.incumbent_accepts(state.sample.cases(state.schema))
        if self.terms.options.budget and self.terms.left(state.purse) < min(before.left(state.purse), 0):
            notify(f"The budget is overdrawn by {-self.terms.left(state.purse):,.6g}. Exploring stops until it is not.")

    def probabilities(self, state: State, data: Any) -> Floats:
        cases, _ = self.terms.columns.read(data, state.schema, state.habits, deciding=not state.thresholds[1])
        total, count = state.thresholds
        if not count and len(cases):
            total, count = state.thresholds_with(self.terms.stakes(cases)[2])
        with self.threads(len(cases)):
            logit = estimate(
                state.model, cases.select(self.terms.columns.features(cases.schema)), total / max(count, 1)
            )
        return np.column_stack([expit(-logit), expit(logit)])

    def _rows(self, state: State, ids: Any) -> Integers:
        return state.portfolio.find(arguments.keys_of(arguments.as_list(ids, "ids")))

    def arrivals(
        self,
        state: State,
        data: Any,
        ids: Any,
        at: Any,
        *,
        prefix: str = "",
        inherited: bool = False,
        again: bool = False,
    ) -> tuple[Arrivals, float]:
        """The cases with their keys, stakes and times, and the policy's time after them."""
        cases, habits = self.terms.columns.read(data, state.schema, state.habits)
        keys: Objects = np.full(len(cases), "", dtype=object)
        if ids is not None:
            given = arguments.as_list(ids, prefix + "ids", len(cases))
            keys[:] = arguments.new_keys(given, {} if again else state.portfolio.row_of, inherited=inherited)
        times, time = arguments.times(at, len(cases), state.time, prefix + "at")
        gain, loss, threshold = self.terms.stakes(cases)
        return Arrivals(cases, keys, gain, loss, threshold, self.terms.exposures(cases, loss), times, habits), time

    def _ids(self, state: State, arrivals: Arrivals, given: list[Any] | None) -> Objects:
        if given is None:
            arrivals.keys[:] = [f"{arguments.GENERATED}{state.issued + i + 1}" for i in range(len(arrivals.keys))]
        return np.array(arrivals.keys if given is None else given, dtype=object)

    def _before_deciding(
        self, state: State, arrivals: Arrivals, settled: Sequence[Settled], time: float
    ) -> tuple[_Lead, tuple[Model | None, Any]]:
        """What must happen before `arrivals` are judged, and the model and the rule's memory after that."""
        lead = self._passing(state, settled, time, arrivals)
        latest = next((event for event in lead.events if isinstance(event, Refitted)), None) or state
        if len(arrivals.keys) and (
            new := self.refreshed(latest.model, latest.fitted_on or state.fitted_on, lead.outlook)
        ):
            lead.events.append(latest := new)
        return lead, (latest.model, latest.memory)

    def _need_times(self, arrivals: Arrivals, name: str) -> None:
        if self.terms.maturity and np.isnan(arrivals.at).any():
            raise InputError(f"With maturity or good_after, a case counts by its age. Pass its date in {name}=.")

    def _passing(
        self, state: State, reported: Sequence[Settled], time: float, arrivals: Arrivals | None = None
    ) -> _Lead:
        """What follows from reports, and from the time's moving on."""
        terms, settled, period = self.terms, tuple(reported), self.terms.budget_period
        if terms.good_after:
            # A reserve must not be freed for cases of this call that come before its case is old enough.
            first = np.fmax(state.time, arrivals.at.min()) if arrivals and len(arrivals.at) else time
            settled += plan_presumptions(state.portfolio, settled, first, terms.good_after)
        purse = purse_after(state.purse, state.portfolio, settled, (state.time, time), period)
        if terms.left(purse) < min(terms.left(state.purse), -1e-9 * (terms.options.budget or 0)):
            notify(
                f"The budget is overdrawn by {-terms.left(purse):,.6g}, through a correction or a loss above a case's "
                "exposure. Exploring stops until it has been refilled or renewed."
            )
        events: list[Event] = [*settled]
        if (moved_on := purse.at(time, period)) is not state.purse:
            events.append(moved_on)
        weighing = state.weighing
        if state.schema and (settled or terms.maturity):
            learned, weighing = self.learned(state, settled, time)
            events += learned
        schema = arrivals.cases.schema if arrivals else state.schema or Schema((), ())
        outlook = Outlook(state, terms.columns.features(schema), self.seed, settled, arrivals, weighing)
        return _Lead([*events, *state.until(time)], outlook, purse)
