"""The planner joins a policy's state, trainer and engine. For each verb it works out the events that result.

A plan does all that can go wrong, and changes nothing. Its caller then applies the events: a `Policy` at once, and a
`Desk` once its ledger has them.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.data.maturities import maturities_in
from onesided.data.selection import ColumnSelection, Needs
from onesided.engine import arguments
from onesided.engine.decisions import Decisions
from onesided.engine.economics import Economics, stakes_in, thresholds_in
from onesided.engine.engine import Engine, Start
from onesided.engine.events import Event, Learned, ReportsReceived, ReservesReleased
from onesided.engine.guards import Guards
from onesided.engine.notices import check_cold_start, check_dates, check_overdraft
from onesided.engine.outcomes import (
    LATE_REPORTS,
    account_after,
    plan_outcomes,
    plan_overrides,
    plan_presumptions,
    plan_releases,
    plan_reopenings,
    plan_withdrawals,
    refuse_unfunded,
)
from onesided.engine.rule import Rule
from onesided.engine.state import State
from onesided.models.boosted.model import BoostedScorecard
from onesided.models.dated import DatedModel
from onesided.models.points import PointsScorecard
from onesided.models.protocols import Model
from onesided.options.groups import PolicyOptions
from onesided.options.times import in_days
from onesided.training.case_store import CaseBatch, CaseStore
from onesided.training.censoring import CensoringWeights
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import StatusChange
from onesided.training.trainer import Trainer, Update
from onesided.training.version import SETTINGS, ModelVersion, estimate
from onesided.utils.arrays import Flags, Floats, Objects, expit
from onesided.utils.errors import InputError, OnceOnly, refuse_rows, rows_among
from onesided.utils.threads import one_thread


class Gathering(Protocol):
    def events(self) -> list[Event]: ...


class Planner:
    """Everything behind a policy's verbs. Times are in days, and `good_after` is 0 if it is not set.

    Attributes:
        deferring: Whether someone else does the slow learning, so that no plan may wait for it.
        handed_over: Users' own models that another thread has just fitted, by the seed of their training data.
        gathering: Holds the decisions of the quick path that are not yet in the state.
    """

    def __init__(self, options: PolicyOptions, rule: Rule, unfitted: Model, seed: int, *, own_model: bool) -> None:
        self.seed, self.own_model, self.notices, self.deferring = seed, own_model, OnceOnly(), False
        self.trainer, self.engine = Trainer(unfitted, 0, {}), Engine(rule, Guards(options), options.approval)
        self.handed_over: dict[int, Model] = {}
        self.gathering: Gathering | None = None
        self.take_options(options)
        self.state = State(weights=CensoringWeights() if self.trainer.maturity else None)

    def take_options(self, options: PolicyOptions) -> None:
        """Bring the parts in line with the options. The state stays as it is."""
        self._end_gathering()
        if options.good_after and in_days(options.maturity) > in_days(options.good_after):
            raise InputError("maturity must not be longer than good_after, at which a silent case counts as good.")
        if (options.monotone or options.special) and not isinstance(self.trainer.unfitted, BoostedScorecard):
            raise InputError("monotone and special need the default model, BoostedScorecard, or a PointsScorecard.")
        if options.prior and isinstance(self.trainer.unfitted, PointsScorecard):
            raise InputError("A PointsScorecard is the whole score, so it takes no prior. Make that column a feature.")
        self.options, self.columns, self.good_after = options, ColumnSelection(options), in_days(options.good_after)
        settings = {name: getattr(options, name) for name in SETTINGS}
        self.trainer = replace(self.trainer, maturity=in_days(options.maturity) or self.good_after, settings=settings)
        self.engine = Engine(self.engine.rule, Guards(options), options.approval)

    @property
    def state(self) -> State:
        self._end_gathering()
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        self._end_gathering()
        self._state = state

    def _end_gathering(self) -> None:
        if gathering := self.gathering:
            events, self.gathering = gathering.events(), None
            self._state.apply(*events)

    @property
    def store(self) -> CaseStore:
        return self.state.store

    @property
    def guards(self) -> Guards:
        return self.engine.guards

    @property
    def economics(self) -> Economics:
        """The gain and the loss are the active version's, so that a change of them waits for its approval."""
        settings = self.state.version.settings if self.state.version else self.trainer.settings
        return Economics(settings["gain"], settings["loss"], self.options.exposure)

    def decide(self, data: Any, ids: Any, at: Any, *, shadow: bool = False) -> tuple[list[Event], Decisions]:
        """Plan decisions. For `shadow` ones, an id may be one that is held already."""
        batch, ids, time = self.read_batch(data, ids, at, allow_known=shadow, allow_generated=shadow)
        self.require_times(batch, "at")
        if self.guards.budget_period and np.isnan(batch.at).any():
            raise InputError("With budget_period, the budget is renewed by the dates of decisions. Pass them in at=.")
        if self.guards.budget_pace and np.isnan(batch.at).any():
            raise InputError("With budget_pace, the budget is released by the dates of decisions. Pass them in at=.")
        check_dates(batch.at, self.state.time, self.options, self.notices)
        events, start = self.advance([], time, batch)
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
        events, start = self.advance(overrides, time, batch[~known])
        if not known.all():
            start = start._replace(account=start.account.at(time, self.guards.budget_period))
            with self.threads(len(batch)):
                events.append(self.engine.record(start, ids[~known], accepted[~known], chances[~known]))
        return events, ids

    def observe(self, ids: Any, good: Any, profit: Any, correct: bool, at: Any, reopen: Any = ()) -> list[Event]:
        """Plan outcomes. The cases in `reopen` are said to be open, so any outcome that they have is taken back."""
        changes, time = self.check_outcomes(ids, good, profit, correct, at)
        changes += plan_reopenings(self.store, self.store.find(reopen)) if len(reopen) else []
        reported_at = time if at is None else arguments.times(at, len(arguments.as_list(at, "at")), np.nan)[1]
        if not self.trainer.maturity or not reported_at > np.fmax(self.store.reported_at, -np.inf):
            return self.advance(changes, time)[0]
        return [ReportsReceived(reported_at), *self.advance(changes, time, reported_at=reported_at)[0]]

    def withdraw(self, ids: Any, at: Any) -> list[Event]:
        return self.advance(*self.check_withdrawals(ids, at))[0]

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

    def probabilities(self, data: Any, version: ModelVersion | None = None) -> Floats:
        """P(bad) and P(good) for each case, by `version` or else by the active one."""
        (total, count), version = self.store.thresholds, version or self.state.version
        cases = self.read(data, deciding=not count, version=version)
        if not count and len(cases):
            total, count = self.store.thresholds_with(thresholds_in(cases, self.options))
        with self.threads(len(cases)):
            logit = version.logit(cases) if version else estimate(None, cases, total / max(count, 1))
        return np.column_stack([expit(-logit), expit(logit)])

    def read(self, data: Any, *, deciding: bool = True, version: ModelVersion | None = None) -> Cases:
        """Type cases as the earlier ones were. Unless `deciding`, only the version's own columns are required."""
        needs = self.needs(version or self.state.version, deciding=deciding)
        return self.columns.read(data, self.store.schema, self.store.formats, needs, self.store.sample)[0]

    def needs(self, version: ModelVersion | None, *, deciding: bool = True) -> Needs:
        if version is None:
            return Needs(None, (self.options.gain, self.options.loss) if deciding else None)
        return Needs(version.features, (version.settings["gain"], version.settings["loss"]) if deciding else None)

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
        store = self.store
        cases, formats = self.columns.read(
            data, store.schema, store.formats, self.needs(self.state.version), store.sample
        )
        if ids is None:
            ids = keys = [f"{arguments.GENERATED}{self.state.issued + i + 1}" for i in range(len(cases))]
        else:
            ids, taken = arguments.as_list(ids, prefix + "ids", len(cases)), () if allow_known else self.store.row_of
            keys = arguments.new_keys(ids, taken, allow_generated=allow_generated)
        times, time = arguments.times(at, len(cases), self.state.time, prefix + "at")
        maturity = maturities_in(cases, self.options.maturity, formats.styles)
        maturity = maturity.clip(max=self.good_after) if self.good_after and maturity is not None else maturity
        batch = CaseBatch(
            cases, np.array(keys, dtype=object), *stakes_in(cases, self.economics), times, formats, maturity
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
            self.store,
            features,
            self.seed,
            state.events,
            tuple(changes),
            batch,
            state.weights,
            reported_at,
            self.trainer.maturity,
            state.learner.lineage.reports if state.learner else 0,
            self.columns.constraints(features),
        )

    def learn(self, changes: Sequence[StatusChange], time: float, reported_at: float = np.nan) -> list[Event]:
        """Plan what the model learns from reports, and from the time's moving on."""
        learner, snapshot = self.state.learner, self.snapshot(changes, reported_at=reported_at)
        trainer = self.trainer
        if not changes and (
            self.deferring or (learner and trainer.maturity and not trainer.has_work(learner, snapshot, time))
        ):
            return []
        with self.threads():
            update = (
                trainer.at_once(learner, snapshot) if self.deferring else trainer.after_reports(learner, snapshot, time)
            )
        return self.adopt(update)

    def adopt(self, update: Update, *, asked_for: bool = False) -> list[Event]:
        """Plan that the policy goes on from the trainer's update."""
        weights, events = update.snapshot.weights, list[Event]()
        if weights and weights is not self.state.weights:
            derived = isinstance(self.trainer.unfitted, DatedModel)
            events.append(replace(weights, bad=weights.bad[:0], weight=None) if derived else weights)
        if update.version:
            with self.threads():
                memory = self.engine.rule.recall(self.state.memory, update)
            events.append(self.numbered(Learned(update.version, memory, update.kind, False), asked_for=asked_for))
        return events

    def numbered(self, learned: Learned, *, asked_for: bool = False, after: int = 0) -> Learned:
        """Give a new model the next number, and let it take over, as far as approval allows."""
        state, version = self.state, learned.version
        if version is state.learner:
            return replace(learned, takes_over=version is state.version)
        # The model that a policy starts with counts as approved: the one from its history, or else the blank one.
        first = not (state.numbered or after) and not (state.store.decided and version.labels)
        takes_over = first or not self.options.approval
        if not (takes_over or asked_for):
            return replace(learned, version=replace(version, number=0, fit=0), takes_over=False)
        number = max(state.numbered, after) + 1
        version = replace(version, number=number, fit=version.fit or number)
        return Learned(version, learned.memory, learned.kind, takes_over, lasting=first or asked_for)

    @contextmanager
    def without_learning(self) -> Iterator[None]:
        """Plan with the active version as it stands, for a plan whose events will be thrown away."""
        before, self.deferring = self.deferring, True
        try:
            yield
        finally:
            self.deferring = before

    def threads(self, rows: int | None = None) -> AbstractContextManager[None]:
        """Limit linear algebra to one thread. A user's own model keeps its threads, and one row never gets any."""
        return nullcontext() if rows == 1 or self.own_model else one_thread()

    def _overrides(self, batch: CaseBatch, accept: Flags) -> list[StatusChange]:
        if not len(batch):
            return []
        rows = self.store.find(batch.keys)
        now, then = batch.cases, self.store.cases[rows].select(batch.cases.schema)
        differ = ~np.isclose(now.numbers, then.numbers, equal_nan=True).all(1) | (now.texts != then.texts).any(1)
        differ &= ~self.store["erased"][rows]
        refuse_rows(differ, batch.keys, lambda id, _: f"Id {id!r} belongs to an accepted case with other cells.", "ids")
        if (budget := self.options.budget) is not None:
            left = self.state.account.at(float(batch.at.max()), self.guards.budget_period).left(budget)
            refuse_unfunded(self.store, rows, accept, left, budget)
        return plan_overrides(self.store, rows, accept, batch.at)

    def advance(
        self,
        changes: list[StatusChange],
        time: float,
        batch: CaseBatch | None = None,
        reported_at: float = np.nan,
        lost: float | None = None,
    ) -> tuple[list[Event], Start]:
        """Plan all that follows from reports and falls due by `time`, and say what `batch` is then decided with.

        Silent cases are presumed good, the budget is booked and renewed, and the model learns. `lost` is the net
        loss on explored cases after the reports, if that is known better than booking them would give it.
        """
        state, period = self.state, self.guards.budget_period
        # A reserve must not be freed for cases of this call that come before its case is old enough.
        changes, releases = self.falling_due(
            self.store, changes, np.fmax(state.time, batch.at.min()) if batch else time
        )
        account = account_after(state.account, self.store, [*changes, *releases], state.time, time, period)
        account = account if lost is None else replace(account, lost=lost)
        check_overdraft(state.account, account, self.options.budget)
        events: list[Event] = [*changes, *releases]
        if (renewed := account.at(time, period)) is not state.account:
            events.append(renewed)
        if self.store.schema and (changes or self.trainer.maturity or self.is_behind()):
            events += self.learn(changes, time, reported_at)
        events += state.until(time)

        start = Start(self.snapshot(changes, batch), state.version, state.learner, state.memory, account)
        for event in events:
            start = _after(start, event)
        if batch and not (self.deferring and start.learner) and self.trainer.is_outgrown(start.learner, start.snapshot):
            with self.threads():
                update = self.trainer.refit(start.learner, start.snapshot, time)
                assert update.version is not None
                learned = Learned(update.version, self.engine.rule.recall(state.memory, update), update.kind, False)
            events.append(self.numbered(learned, after=start.learner.number if start.learner else 0))
            start = _after(start, events[-1])
        # The account is not yet renewed, since each block moves it on to its own time.
        return events, start

    def falling_due(
        self, store: CaseStore, changes: list[StatusChange], time: float
    ) -> tuple[list[StatusChange], list[ReservesReleased]]:
        """Add to `changes` the cases that are presumed good by `time`. Also returns the reserves that are freed."""
        if self.good_after:
            changes = changes + plan_presumptions(store, changes, time, self.good_after)
        if not (self.good_after or len(store.silent)):
            return changes, []
        wait = self.good_after + (in_days(self.options.late_reports) or LATE_REPORTS)
        return changes, plan_releases(store, changes, time - wait)

    def is_behind(self) -> bool:
        """Whether learning was left for later, by a process that may since have stopped."""
        learner = self.state.learner
        if learner is None or self.deferring:
            return False
        return learner.lineage.reports < self.store.reports or self.trainer.is_outdated(learner, self.snapshot())


def _after(start: Start, event: Event) -> Start:
    if isinstance(event, CensoringWeights):
        return start._replace(snapshot=replace(start.snapshot, weights=event))
    if isinstance(event, Learned):
        version = event.version if event.takes_over else start.version
        return start._replace(version=version, learner=event.version, memory=event.memory)
    return start
