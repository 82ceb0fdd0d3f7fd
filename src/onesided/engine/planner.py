"""The planner joins a policy's state, trainer and engine. For each verb it works out the events that result.

A plan does all that can go wrong, and changes nothing. Its caller then applies the events: a `Policy` at once, and a
`Desk` once its ledger has them.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from onesided.data.cases import Cases, Schema
from onesided.data.maturities import maturities_in
from onesided.data.selection import ColumnSelection
from onesided.engine import arguments
from onesided.engine.decisions import Decisions
from onesided.engine.economics import stakes_in, thresholds_in
from onesided.engine.engine import Engine, Start
from onesided.engine.events import Event, Promoted, ReportsReceived
from onesided.engine.guards import Guards
from onesided.engine.notices import check_cold_start, check_dates, check_overdraft
from onesided.engine.outcomes import account_after, plan_outcomes, plan_overrides, plan_presumptions, plan_withdrawals
from onesided.engine.rule import Rule
from onesided.engine.state import State
from onesided.models.protocols import Model
from onesided.options.groups import PolicyOptions
from onesided.options.times import in_days
from onesided.training.case_store import CaseBatch, CaseStore
from onesided.training.censoring import CensoringWeights
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import StatusChange
from onesided.training.trainer import Trainer, Update
from onesided.training.version import estimate
from onesided.utils.arrays import Flags, Floats, Objects
from onesided.utils.errors import InputError, OnceOnly, refuse_rows, rows_among
from onesided.utils.threads import one_thread


class Planner:
    """Everything behind a policy's verbs. Times are in days, and `good_after` is 0 if it is not set."""

    def __init__(self, options: PolicyOptions, rule: Rule, unfitted: Model, seed: int, *, own_model: bool) -> None:
        if options.good_after and in_days(options.maturity) > in_days(options.good_after):
            raise InputError("maturity must not be longer than good_after, at which a silent case counts as good.")
        self.options, self.seed, self.own_model = options, seed, own_model
        self.columns, self.notices = ColumnSelection(options), OnceOnly()
        self.good_after = in_days(options.good_after)
        self.trainer = Trainer(unfitted, in_days(options.maturity) or self.good_after)
        self.engine = Engine(rule, Guards(options))
        self.state = State(weights=CensoringWeights() if self.trainer.maturity else None)

    @property
    def store(self) -> CaseStore:
        return self.state.store

    @property
    def guards(self) -> Guards:
        return self.engine.guards

    def decide(self, data: Any, ids: Any, at: Any, *, shadow: bool = False) -> tuple[list[Event], Decisions]:
        """Plan decisions. For `shadow` ones, an id may be one that is held already."""
        batch, ids, time = self.read_batch(data, ids, at, allow_known=shadow, allow_generated=shadow)
        self.require_times(batch, "at")
        if self.guards.budget_period and np.isnan(batch.at).any():
            raise InputError("With budget_period, the budget is renewed by the dates of decisions. Pass them in at=.")
        if self.guards.budget_pace and np.isnan(batch.at).any():
            raise InputError("With budget_pace, the budget is released by the dates of decisions. Pass them in at=.")
        check_dates(batch.at, self.state.time, self.options, self.notices)
        events, start = self._advance([], time, batch)
        with self.threads(len(batch)):
            decided = self.engine.decide(start, ids)
        check_cold_start(decided.decisions, start.snapshot.goods, self.options, self.notices)
        if not shadow:
            self.engine.rule.review(decided.decisions, self.store)
        if len(batch):
            events.append(replace(decided, account=decided.account.at(time, self.guards.budget_period)))
        return events, decided.decisions

    def record(self, data: Any, accept: Any, ids: Any, at: Any, p_accept: Any) -> tuple[list[Event], Objects]:
        """Plan to take in decisions that were made elsewhere. Also returns the cases' ids."""
        batch, ids, time = self.read_batch(data, ids, at, allow_known=True, allow_generated=True)
        self.require_times(batch, "at")
        accepts = arguments.outcomes(accept, len(batch), "accept")
        chances, accepted = arguments.chances(p_accept, accepts), accepts == 1
        known = np.array([key in self.store.row_of for key in batch.keys], dtype=bool)
        with rows_among(np.flatnonzero(known)):
            overrides = self._overrides(batch[known], accepted[known])
        events, start = self._advance(overrides, time, batch[~known])
        if not known.all():
            start = start._replace(account=start.account.at(time, self.guards.budget_period))
            with self.threads(len(batch)):
                events.append(self.engine.record(start, ids[~known], accepted[~known], chances[~known]))
        return events, ids

    def observe(self, ids: Any, good: Any, profit: Any, correct: bool, at: Any) -> list[Event]:
        changes, time = self.check_outcomes(ids, good, profit, correct, at)
        reported_at = time if at is None else arguments.times(at, len(arguments.as_list(at, "at")), np.nan)[1]
        if not self.trainer.maturity or not reported_at > np.fmax(self.store.reported_at, -np.inf):
            return self._advance(changes, time)[0]
        return [ReportsReceived(reported_at), *self._advance(changes, time, reported_at=reported_at)[0]]

    def withdraw(self, ids: Any, at: Any) -> list[Event]:
        return self._advance(*self.check_withdrawals(ids, at))[0]

    def check_outcomes(
        self, ids: Any, good: Any, profit: Any, correct: bool, at: Any
    ) -> tuple[list[StatusChange], float]:
        """Check reported outcomes. Returns those that are news, and the policy's time after them."""
        rows = self.store.find(arguments.keys_of(arguments.as_list(ids, "ids")))
        outcomes, profits = arguments.outcomes(good, len(rows)), arguments.profits(profit, len(rows))
        times, time = arguments.times(at, len(rows), self.state.time)
        return plan_outcomes(self.store, rows, outcomes, profits, times, correct=correct), time

    def check_withdrawals(self, ids: Any, at: Any) -> tuple[list[StatusChange], float]:
        rows = self.store.find(arguments.keys_of(arguments.as_list(ids, "ids")))
        times, time = arguments.times(at, len(rows), self.state.time)
        return plan_withdrawals(self.store, rows, times), time

    def probabilities(self, data: Any) -> Floats:
        """P(bad) and P(good) for each case."""
        total, count = self.store.thresholds
        cases = self.read(data, deciding=not count)
        if not count and len(cases):
            total, count = self.store.thresholds_with(thresholds_in(cases, self.options))
        with self.threads(len(cases)):
            logit = estimate(self.state.model, self.features_of(cases), total / max(count, 1))
        return np.column_stack([expit(-logit), expit(logit)])

    def read(self, data: Any, *, deciding: bool = True) -> Cases:
        """Type cases as the earlier ones were. Unless `deciding`, only the model's columns are required."""
        return self.columns.read(data, self.store.schema, self.store.formats, deciding=deciding)[0]

    def features_of(self, cases: Cases) -> Cases:
        return cases.select(self.columns.features(cases.schema))

    def read_batch(
        self,
        data: Any,
        ids: Any,
        at: Any,
        *,
        prefix: str = "",
        allow_known: bool = False,
        allow_generated: bool = False,
    ) -> tuple[CaseBatch, Objects, float]:
        """Check a call's cases. Returns them, their ids as given or generated, and the policy's time after them."""
        cases, formats = self.columns.read(data, self.store.schema, self.store.formats)
        if ids is None:
            ids = keys = [f"{arguments.GENERATED}{self.state.issued + i + 1}" for i in range(len(cases))]
        else:
            ids, taken = arguments.as_list(ids, prefix + "ids", len(cases)), () if allow_known else self.store.row_of
            keys = arguments.new_keys(ids, taken, allow_generated=allow_generated)
        times, time = arguments.times(at, len(cases), self.state.time, prefix + "at")
        maturity = maturities_in(cases, self.options.maturity, formats.styles)
        maturity = maturity.clip(max=self.good_after) if self.good_after and maturity is not None else maturity
        batch = CaseBatch(
            cases, np.array(keys, dtype=object), *stakes_in(cases, self.options), times, formats, maturity
        )
        return batch, np.array(ids, dtype=object), time

    def require_times(self, batch: CaseBatch, name: str) -> None:
        if self.trainer.maturity and np.isnan(batch.at).any():
            raise InputError(f"With maturity or good_after, a case counts by its age. Pass its date in {name}=.")

    def snapshot(
        self, changes: Sequence[StatusChange] = (), batch: CaseBatch | None = None, reported_at: float = np.nan
    ) -> TrainingSnapshot:
        """The store as it will be after `changes`, with `batch` about to be decided."""
        schema = batch.cases.schema if batch is not None else self.store.schema or Schema((), ())
        features, state = self.columns.features(schema), self.state
        reported_at = float(np.fmax(reported_at, self.store.reported_at))
        return TrainingSnapshot(
            self.store, features, self.seed, state.events, tuple(changes), batch, state.weights, reported_at
        )

    def train(self, changes: Sequence[StatusChange], time: float, reported_at: float = np.nan) -> list[Event]:
        """Plan what the model learns from reports, and from the time's moving on."""
        with self.threads():
            snapshot = self.snapshot(changes, reported_at=reported_at)
            update = self.trainer.after_reports(self.state.version, snapshot, time)
            weights = update.snapshot.weights
            return [*([weights] if weights and weights is not self.state.weights else []), *self.promote(update)]

    def promote(self, update: Update) -> list[Promoted]:
        """Plan that the trainer's version, if it made one, takes over."""
        if update.version is None:
            return []
        return [Promoted(update.version, self.engine.rule.recall(self.state.memory, update), update.refitted)]

    def threads(self, rows: int | None = None) -> AbstractContextManager[None]:
        """Limit linear algebra to one thread. A user's own model keeps its threads, and one row never gets any."""
        return nullcontext() if rows == 1 or self.own_model else one_thread()

    def _overrides(self, batch: CaseBatch, accept: Flags) -> list[StatusChange]:
        if not len(batch):
            return []
        rows = self.store.find(batch.keys)
        now, then = batch.cases, self.store.cases[rows].select(batch.cases.schema)
        differ = ~np.isclose(now.numbers, then.numbers, equal_nan=True).all(1) | (now.texts != then.texts).any(1)
        refuse_rows(differ, batch.keys, lambda id, _: f"Id {id!r} belongs to an accepted case with other cells.", "ids")
        return plan_overrides(self.store, rows, accept, batch.at)

    def _advance(
        self, changes: list[StatusChange], time: float, batch: CaseBatch | None = None, reported_at: float = np.nan
    ) -> tuple[list[Event], Start]:
        """Plan all that follows from reports and falls due by `time`, and say what `batch` is then decided with.

        Silent cases are presumed good, the budget is booked and renewed, and the model learns.
        """
        state, period = self.state, self.guards.budget_period
        if self.good_after:
            # A reserve must not be freed for cases of this call that come before its case is old enough.
            first = np.fmax(state.time, batch.at.min()) if batch else time
            changes = changes + plan_presumptions(self.store, changes, first, self.good_after)
        account = account_after(state.account, self.store, changes, state.time, time, period)
        check_overdraft(state.account, account, self.options.budget)
        events: list[Event] = [*changes]
        if (renewed := account.at(time, period)) is not state.account:
            events.append(renewed)
        if self.store.schema and (changes or self.trainer.maturity):
            events += self.train(changes, time, reported_at)
        events += state.until(time)

        snapshot, version, memory = self.snapshot(changes, batch), state.version, state.memory
        for event in events:
            if isinstance(event, CensoringWeights):
                snapshot = replace(snapshot, weights=event)
            elif isinstance(event, Promoted):
                version, memory = event.version, event.memory
        if batch and self.trainer.is_outgrown(version, snapshot):
            with self.threads():
                (promoted,) = self.promote(self.trainer.refit(version, snapshot, time))
            events.append(promoted)
            version, memory = promoted.version, promoted.memory
        # The account is not yet renewed, since each block moves it on to its own time.
        return events, Start(snapshot, version.model if version else None, memory, account)
