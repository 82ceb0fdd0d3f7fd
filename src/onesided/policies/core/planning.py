"""Each verb's plan: all that can go wrong, and the events that result. A plan changes nothing."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from onesided._base.arrays import Floats, Integers, Objects
from onesided._base.errors import InputError
from onesided._base.threads import one_thread
from onesided.models.protocols import Model
from onesided.policies.core import arguments
from onesided.policies.core.ageing import Weighing, early_outcomes_worse
from onesided.policies.core.deciding import estimate, plan_decisions
from onesided.policies.core.decisions import Decisions
from onesided.policies.core.events import Arrivals, Declined, Event, Inherited, Refitted, Settled, Withdrawn
from onesided.policies.core.learning import Learning, learn, stale
from onesided.policies.core.outlook import Outlook
from onesided.policies.core.portfolio import Status
from onesided.policies.core.renewal import renewal_due, renewed, shown_in
from onesided.policies.core.rule import Block, Proposal
from onesided.policies.core.settling import plan_outcomes, plan_presumptions, plan_withdrawals
from onesided.policies.core.state import State
from onesided.policies.core.terms import Terms


@dataclass(frozen=True, eq=False)
class Planner:
    """A policy's rule, model and options. Each method reads a state and returns events."""

    terms: Terms
    seed: int
    unfitted: Model
    own_model: bool
    propose: Callable[[Block], Proposal]
    recall: Callable[[Learning, Outlook], Any]

    def fit(
        self, issued: int, finished: tuple[Any, ...], good: Any, known_at: Any, pending: tuple[Any, ...], rejected: Any
    ) -> State:
        """A new state. `finished` and `pending` are cases, their ids and their times."""
        state = State(issued=issued, weighing=Weighing() if self.terms.maturity else None)
        known, time = self._arrivals(state, *finished, inherited=True)
        status = arguments.outcomes(good, len(known.cases)).astype(np.int8)
        ended, last = arguments.times(known_at, len(status), np.nan, "known_at", gaps=True)
        if (early := ended <= known.at - 1).any():
            raise InputError(f"known_at is before at in row {early.argmax() + 1}.")
        if len(status):
            state.apply(Inherited(known, status, ended))
        waiting, later = self._arrivals(state, *pending, prefix="pending_", inherited=True)
        if count := len(waiting.cases):
            if pending[1] is None:
                raise InputError("pending needs pending_ids, or the outcomes of those cases could never be reported.")
            self._need_times(waiting, "pending_at")
            state.apply(Inherited(waiting, np.full(count, Status.PENDING, np.int8), np.full(count, np.nan)))
        declined = self.terms.read(rejected, state.schema, state.habits, deciding=False)
        if len(declined[0]):
            state.apply(Declined(*declined))
        time = float(np.fmax.reduce([time, last, later]))
        # Rejections alone show no break-even, so with only those the first call fits.
        state.apply(*(self._passing(state, [], time, afresh=True)[0] if len(state.portfolio) else state.until(time)))
        return state

    def decide(self, state: State, data: Any, ids: Any, at: Any) -> tuple[list[Event], Decisions]:
        given = None if ids is None else arguments.as_list(ids, "ids")
        arrivals, time = self._arrivals(state, data, given, at)
        cases = arrivals.cases
        self._need_times(arrivals, "at")
        if given is None:
            arrivals.keys[:] = [f"{arguments.GENERATED}{state.issued + i + 1}" for i in range(len(cases))]
        shown = np.array(arrivals.keys if given is None else given, dtype=object)
        incumbent = self.terms.incumbent_accepts(cases) if len(cases) else None

        events, settled, weighing = self._passing(state, [], time)
        outlook = Outlook(state, self.terms.features(cases.schema), self.seed, settled, arrivals, weighing)
        latest = next((e for e in events if isinstance(e, Refitted)), None) or state
        model = latest.model or self.unfitted
        if len(cases) and stale(model, latest.fitted_on or state.fitted_on, outlook):
            with self._threads():
                latest = self._refitted(Learning(model.fit(outlook.rows, outlook.context), fitted=True), outlook)
            events.append(latest)
        with self._threads(len(cases)):
            decided = plan_decisions(self.propose, outlook, latest.model, latest.memory, shown, incumbent)
        return [*events, decided] if len(cases) else events, decided.decisions

    def observe(self, state: State, ids: Any, good: Any, profit: Any, correct: bool, at: Any) -> list[Event]:
        rows = self._rows(state, ids)
        outcomes, profits = arguments.outcomes(good, len(rows)), arguments.profits(profit, len(rows))
        times, time = arguments.times(at, len(rows), state.time)
        settled = plan_outcomes(state.portfolio, rows, outcomes, profits, times, correct=correct)
        return self._passing(state, settled, time)[0]

    def withdraw(self, state: State, ids: Any, at: Any) -> list[Event]:
        rows = self._rows(state, ids)
        times, time = arguments.times(at, len(rows), state.time)
        return self._passing(state, plan_withdrawals(state.portfolio, rows, times), time)[0]

    def probabilities(self, state: State, data: Any) -> Floats:
        cases, _ = self.terms.read(data, state.schema, state.habits, deciding=not state.thresholds[1])
        total, count = state.thresholds
        if not count and len(cases):
            total, count = state.thresholds_with(self.terms.stakes(cases)[2])
        with self._threads(len(cases)):
            logit = estimate(state.model, cases.select(self.terms.features(cases.schema)), total / max(count, 1))
        return np.column_stack([expit(-logit), expit(logit)])

    def _rows(self, state: State, ids: Any) -> Integers:
        return state.portfolio.find(arguments.keys_of(arguments.as_list(ids, "ids")))

    def _arrivals(
        self, state: State, data: Any, ids: Any, at: Any, *, prefix: str = "", inherited: bool = False
    ) -> tuple[Arrivals, float]:
        """The cases with their keys, stakes and times, and the policy's time after them."""
        cases, habits = self.terms.read(data, state.schema, state.habits)
        keys: Objects = np.full(len(cases), "", dtype=object)
        if ids is not None:
            given = arguments.as_list(ids, prefix + "ids", len(cases))
            keys[:] = arguments.new_keys(given, state.portfolio.row_of, inherited=inherited)
        times, time = arguments.times(at, len(cases), state.time, prefix + "at")
        return Arrivals(cases, keys, *self.terms.stakes(cases), times, habits), time

    def _need_times(self, arrivals: Arrivals, name: str) -> None:
        if self.terms.maturity and np.isnan(arrivals.at).any():
            raise InputError(f"With maturity or good_after, a case counts by its age. Pass its date in {name}=.")

    def _passing(
        self, state: State, reported: Sequence[Settled], time: float, *, afresh: bool = False
    ) -> tuple[list[Event], tuple[Settled, ...], Weighing | None]:
        """What follows from reports and from the time's moving on: the events, those that settle, and the weights."""
        maturity, settled, weighing = self.terms.maturity, tuple(reported), state.weighing
        if state.schema is None or not (settled or maturity or afresh):
            return state.until(time), settled, weighing
        if self.terms.good_after:
            settled += plan_presumptions(state.portfolio, settled, time, self.terms.good_after)
        outlook = Outlook(state, self.terms.features(state.schema), self.seed, settled, weighing=weighing)
        model, learning = state.model or self.unfitted, None
        if not maturity:
            with self._threads():
                learning = learn(model, outlook)
            self._advise_maturity(outlook)
        elif renewal_due(outlook, time, maturity):
            shown = shown_in(outlook, time, maturity)
            self._advise_of_young_book(shown.known_until, maturity, outlook)
            with self._threads():
                fitted, outlook = renewed(model, state.model is not None, outlook, shown, time)
            learning = Learning(fitted, fitted=True) if fitted else None
        elif state.model and any(isinstance(event, Withdrawn) for event in settled):
            learning = Learning(model)
        events: list[Event] = [*settled]
        if outlook.weighing is not weighing:
            assert outlook.weighing is not None
            events.append(outlook.weighing)
        if learning:
            with self._threads():
                events.append(self._refitted(learning, outlook))
        return [*events, *state.until(time)], settled, outlook.weighing

    def _refitted(self, learning: Learning, outlook: Outlook) -> Refitted:
        fitted_on = (outlook.labels, outlook.seen, outlook.features) if learning.fitted else None
        return Refitted(learning.model, self.recall(learning, outlook), fitted_on)

    def _advise_maturity(self, outlook: Outlook) -> None:
        """Looks each time the labels have doubled."""
        portfolio = outlook.state.portfolio
        before = int(portfolio.counts[: Status.PENDING].sum()) if outlook.settled else 0
        if outlook.labels.bit_length() > before.bit_length() and outlook.counts[Status.PENDING] > len(portfolio) / 10:
            wait = np.where(outlook.status <= Status.GOOD, outlook.known_at - portfolio["decided_at"], np.nan)
            if advice := early_outcomes_worse(wait, outlook.status == Status.BAD):
                self.terms.notify_once("maturity", advice)

    def _advise_of_young_book(self, known_until: float, maturity: float, outlook: Outlook) -> None:
        if known_until < maturity and not np.isnan(outlook.state.portfolio["decided_at"]).all():
            self.terms.notify_once(
                "young book",
                f"Too few cases with dated outcomes have reached the maturity of {maturity:,.0f} days to show when bad "
                "outcomes come. Until they have, the policy expects many to be still to come, and may be too harsh.",
            )

    def _threads(self, rows: int | None = None) -> AbstractContextManager[None]:
        """A user's own model keeps its threads, and a single row is too small to get any."""
        return nullcontext() if rows == 1 or self.own_model else one_thread()
