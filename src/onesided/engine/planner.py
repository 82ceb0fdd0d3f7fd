"""The planner joins a policy's state, trainer and engine. For each verb it works out the events that result.

A plan does all that can go wrong, and changes nothing. Its caller then applies the events: a `Policy` at once, and a
`Desk` once its ledger has them.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from onesided.data.cases import Schema
from onesided.data.constraints import Constraints
from onesided.data.selection import ColumnSelection
from onesided.engine import arguments
from onesided.engine.appetite import Appetite, cut_off_for_bad_rate
from onesided.engine.decisions import Decisions
from onesided.engine.engine import Engine, Start
from onesided.engine.events import AgesSetAside, Event, Learned, ReportsReceived, ReservesReleased, ReservesRestored
from onesided.engine.guards import Guards
from onesided.engine.horizons import shown_by
from onesided.engine.listings import plan_listing
from onesided.engine.notices import (
    check_cold_start,
    check_dates,
    check_empty_cells,
    check_overdraft,
    check_profits_of_offers,
)
from onesided.engine.outcomes import (
    Outcomes,
    account_after,
    most_earned,
    plan_outcomes,
    plan_reopenings,
    plan_withdrawals,
    refuse_positive_losses,
    refuse_undated_bads,
)
from onesided.engine.presumptions import Presumptions
from onesided.engine.reading import CaseReader
from onesided.engine.reserving import may_move_factor, reserve_factor
from onesided.engine.rule import Rule
from onesided.engine.state import State
from onesided.models.capabilities import has_points, has_scorecard, learns_from_ages
from onesided.models.protocols import Model, estimate
from onesided.options.groups import PolicyOptions
from onesided.options.times import in_days
from onesided.training.case_batch import CaseBatch
from onesided.training.case_store import CaseStore
from onesided.training.censoring import CensoringWeights
from onesided.training.coverage import Coverage
from onesided.training.payoff import payoff_of, stakes_in
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import StatusChange
from onesided.training.trainer import Trainer, Update
from onesided.training.version import SETTINGS, ModelVersion
from onesided.utils.arrays import Floats, expit
from onesided.utils.errors import InputError, OnceOnly, listed
from onesided.utils.threads import one_thread


class Gathering(Protocol):
    def events(self) -> list[Event]: ...


class Planner:
    """Works out each call of a `Policy` or a `Desk` as events, for the caller to apply. Times are in days.

    Attributes:
        deferring: Whether someone else does the slow learning, so that no plan may wait for it.
        handed_over: Users' own models that another thread has just fitted, by the seed of their training data.
        guessing: Whether `fit` takes a history so recent that its final bad rate is mostly a guess. Backtests set it.
        reads_history: True during `fit`, whose cases set the formats and the spellings for later ones.
        gathering: Holds the decisions of the quick path that are not yet in the state.
    """

    def __init__(self, options: PolicyOptions, rule: Rule, unfitted: Model, seed: int, *, own_model: bool) -> None:
        self.seed = seed
        self.own_model = own_model
        self.notices = OnceOnly()
        self.deferring = False
        self.trainer = Trainer(unfitted, 0, {})
        self._rule = rule
        self.guessing = False
        self.reads_history = False
        self.handed_over: dict[int, Model] = {}
        self.gathering: Gathering | None = None
        self.take_options(options)
        self.state = State(weights=CensoringWeights() if self.trainer.maturity else None)

    def take_options(self, options: PolicyOptions) -> None:
        """Bring the parts in line with the options. The state stays as it is."""
        self._end_gathering()
        if options.good_after and in_days(options.maturity) > in_days(options.good_after):
            raise InputError("maturity must not be longer than good_after, at which a silent case counts as good.")
        if (options.monotone or options.special) and not has_scorecard(self.trainer.unfitted):
            raise InputError("monotone and special need one of the built-in scorecards, such as the default model.")
        if options.prior and has_points(self.trainer.unfitted):
            raise InputError("A PointsScorecard is the whole score, so it takes no prior. Make that column a feature.")
        settings = {name: getattr(options, name) for name in SETTINGS}
        self._formulas = payoff_of(settings, {}).formulas
        appetite = Appetite.of(options.cut_off, self.trainer.unfitted)
        self.options = options
        self.columns = ColumnSelection(options)
        self.presumptions = Presumptions.of(options)
        maturity = in_days(options.maturity) or self.presumptions.good_after
        self.trainer = replace(self.trainer, maturity=maturity, settings=settings)
        self.engine = Engine(self._rule, Guards(options), appetite, options.approval)

    @property
    def state(self) -> State:
        self._end_gathering()
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        self._end_gathering()
        self._state = state

    def _end_gathering(self) -> None:
        """Apply the decisions that the quick path has gathered, so that the state is up to date."""
        gathering = self.gathering
        if gathering:
            events = gathering.events()
            self.gathering = None
            self._state.apply(*events)

    @property
    def store(self) -> CaseStore:
        return self.state.store

    @property
    def guards(self) -> Guards:
        return self.engine.guards

    @property
    def reader(self) -> CaseReader:
        settings = self.trainer.settings
        return CaseReader(self.options, self.columns, settings, self._formulas, self.state, self.reads_history)

    def decide(self, data: Any, ids: Any, at: Any, *, shadow: bool = False) -> tuple[list[Event], Decisions]:
        """Plan decisions. For `shadow` ones, an id may be one that is held already."""
        batch, ids, time = self.reader.batch(data, ids, at, allow_known=shadow, allow_generated=shadow)
        self.require_times(batch, "at")
        if self.guards.budget_period and np.isnan(batch.at).any():
            raise InputError("With budget_period, the budget is renewed by the dates of decisions. Pass them in at=.")
        if self.guards.budget_pace and np.isnan(batch.at).any():
            raise InputError("With budget_pace, the budget is released by the dates of decisions. Pass them in at=.")
        check_dates(batch.at, self.state.time, self.options, self.notices)
        events, start = self.advance([], time, batch)
        protected = listed(self._protected_in(start.version))
        if protected:
            raise InputError(f"The active version reads {protected}, which is protected. Promote one that does not.")
        with self.threads(len(batch)):
            decided = self.engine.decide(start, ids, self.reader.payoff(start.version, batch.formats))
        if shadow and start.version is not self.state.version:  # That version is thrown away with the events.
            decided = replace(decided, decisions=replace(decided.decisions, version=0 * decided.decisions.version))
        check_empty_cells(batch.cases, start.version, self.notices)
        check_cold_start(decided.decisions, start.snapshot.goods, self.options, self.notices)
        if not shadow:
            self.engine.rule.review(decided.decisions, self.store)
        if len(batch):
            events.append(replace(decided, account=decided.account.at(time, self.guards.budget_period)))
        return events, decided.decisions

    def observe(self, report: Outcomes) -> list[Event]:
        """Plan a report of outcomes. It vouches for the open cases up to its latest time."""
        store = self.store
        until = report.until
        changes = plan_outcomes(store, report)
        refuse_undated_bads(store, changes)
        if not np.isnan(report.profit).all():
            check_profits_of_offers(store, changes)
            if not report.correct:
                refuse_positive_losses(report.good, report.profit, most_earned(store, report.ids, self.options))
        if len(report.reopen):
            changes += plan_reopenings(store, store.find(report.reopen))
        listing = None
        if report.listed is not None:
            rows = store.find(report.listed)
            absent = store.absent.silent_between(self.snapshot().presumed_until, until)
            listing, withdrawals = plan_listing(
                store, rows, changes, until, withdraw=report.withdraw_missing, absent=absent
            )
            changes += withdrawals
        coverage = Coverage(float(np.fmax(until, store.reported_at)), listing)
        time = float(np.fmax(until, self.state.time))
        events, _ = self.advance(changes, time, coverage=coverage)
        return events

    def withdraw(self, ids: Any, at: Any) -> list[Event]:
        changes, time = self.check_withdrawals(ids, at)
        events, _ = self.advance(changes, time)
        return events

    def check_withdrawals(self, ids: Any, at: Any) -> tuple[list[StatusChange], float]:
        rows = self.store.find(arguments.keys_of(arguments.as_list(ids, "ids")))
        times, time = arguments.times(at, len(rows), self.state.time)
        return plan_withdrawals(self.store, rows, times), time

    def probabilities(self, data: Any, version: ModelVersion | None = None, horizon: Any = None) -> Floats:
        """P(bad) and P(good) for each case, by `version` or else by the active one; with a `horizon`, by that age."""
        total, count = self.store.thresholds
        version = version or self.state.version
        reader = self.reader
        cases, formats = reader.typed(data, reader.needs(version, deciding=not count))
        check_empty_cells(cases, version, self.notices)
        if not count and len(cases):
            total, count = self.store.thresholds_with(reader.payoff(version, formats).thresholds(cases))
        with self.threads(len(cases)):
            logit = version.logit(cases) if version else estimate(None, cases, total / max(count, 1))
        if horizon is None:
            return np.column_stack([expit(-logit), expit(logit)])
        p_bad = expit(-logit) * shown_by(horizon, cases, version, self.store.formats, self.state.time)
        return np.column_stack([p_bad, 1 - p_bad])

    def require_times(self, batch: CaseBatch, name: str) -> None:
        if self.trainer.maturity and np.isnan(batch.at).any():
            raise InputError(f"With maturity or good_after, a case counts by its age. Pass its date in {name}=.")

    def constraints(self, schema: Schema) -> Constraints:
        model = self.trainer.unfitted
        return self.columns.constraints(schema, model.bins if has_points(model) else ())

    def snapshot(
        self, changes: Sequence[StatusChange] = (), batch: CaseBatch | None = None, coverage: Coverage | None = None
    ) -> TrainingSnapshot:
        """The store as it will be after `changes`, with `batch` about to be decided."""
        schema = batch.cases.schema if batch is not None else self.store.schema or Schema((), ())
        features = self.columns.features(schema)
        state = self.state
        return TrainingSnapshot(
            self.store,
            features,
            self.seed,
            state.events,
            coverage or Coverage(self.store.reported_at),
            tuple(changes),
            batch,
            state.weights,
            self.trainer.maturity,
            state.learner.lineage.reports if state.learner else 0,
            self.constraints(schema),
            state.learner.timing if state.learner else None,
            self.presumptions.good_after,
        )

    def learn(self, changes: Sequence[StatusChange], time: float, coverage: Coverage | None = None) -> list[Event]:
        """Plan what the model learns from reports, and from the time's moving on."""
        learner = self.state.learner
        snapshot = self.snapshot(changes, coverage=coverage)
        trainer = self.trainer
        if not changes:
            if self.deferring:
                return []
            if learner and snapshot.weights and not trainer.has_work(learner, snapshot, time):
                return []
        with self.threads():
            if self.deferring:
                update = trainer.at_once(learner, snapshot)
            else:
                update = trainer.after_reports(learner, snapshot, time)
        return self.adopt(update)

    def adopt(self, update: Update, *, asked_for: bool = False) -> list[Event]:
        """Turn the trainer's update into events: the cases' new weights, and the new model with the rule's memory."""
        weights = update.snapshot.weights
        events = list[Event]()
        if weights and weights is not self.state.weights:
            if learns_from_ages(self.trainer.unfitted):  # Its weights follow from the timing, so need not be kept.
                weights = replace(weights, bad=weights.bad[:0], weight=None)
            events.append(weights)
        elif self.state.weights and not weights:
            events.append(AgesSetAside())
        if update.version:
            with self.threads():
                memory = self.engine.rule.recall(self.state.memory, update)
            events.append(self.assign_number(Learned(update.version, memory, update.kind, False), asked_for=asked_for))
        return events

    def assign_number(self, learned: Learned, *, asked_for: bool = False, after: int = 0) -> Learned:
        """Give a new model the next version number and its cut-off, and let it take over unless it needs approval.

        Under approval, a model that nobody `asked_for` gets no number. `after` is a number that the same call has used.
        """
        state = self.state
        version = learned.version
        if version is state.learner:
            return replace(learned, takes_over=version is state.version)
        # The model that a policy starts with counts as approved: the one from its history, or else the blank one.
        learned_live = state.store.decided and version.labels
        first = not (state.last_number or after or learned_live)
        takes_over = first or not self.options.approval
        if not (takes_over or asked_for):
            return replace(learned, version=replace(version, number=0, fit=0), takes_over=False)
        number = max(state.last_number, after) + 1
        with self.threads():
            cut_off = cut_off_for_bad_rate(version, state.store, self.guards, self.engine.appetite)
        version = replace(version, number=number, fit=version.fit or number, cut_off=cut_off)
        return Learned(version, learned.memory, learned.kind, takes_over, lasting=first or asked_for)

    @contextmanager
    def without_learning(self) -> Iterator[None]:
        """Plan with the active version as it stands, for a plan whose events will be thrown away."""
        before = self.deferring
        self.deferring = True
        try:
            yield
        finally:
            self.deferring = before

    def threads(self, rows: int | None = None) -> AbstractContextManager[None]:
        """Limit linear algebra to one thread. A user's own model keeps its threads, and one row never gets any."""
        return nullcontext() if rows == 1 or self.own_model else one_thread()

    def advance(
        self,
        changes: list[StatusChange],
        time: float,
        batch: CaseBatch | None = None,
        coverage: Coverage | None = None,
        account_as: Mapping[str, Any] | None = None,
    ) -> tuple[list[Event], Start]:
        """Plan all that follows from reports and falls due by `time`, and say what `batch` is then decided with.

        Silent cases are presumed good, the budget is booked and renewed, and the model learns.

        Args:
            coverage: What the feed vouches for after this call, if the call is a report or takes one back.
            account_as: Fields of the budget's account after the reports, that are known better than booking gives them.
        """
        state = self.state
        store = self.store
        period = self.guards.budget_period
        events: list[Event] = [] if coverage is None else self._covering(coverage)
        is_news = bool(events)
        coverage = coverage or Coverage(store.reported_at)
        changes, reserves = self._with_presumptions(changes, coverage)

        account = account_after(state.account, store, [*changes, *reserves], state.time, time, period)
        if account_as:
            account = replace(account, **account_as)
        if self.options.budget is not None and may_move_factor(store, changes):
            account = replace(account, reserve_factor=reserve_factor(store, changes, self.options))
        check_overdraft(state.account, account, self.options.budget)
        events += [*changes, *reserves]
        renewed = account.at(time, period)
        if renewed is not state.account:
            events.append(renewed)
        if store.schema and (changes or is_news or state.weights or self.is_behind()):
            events += self.learn(changes, time, coverage)
        events += state.until(time)

        start = Start(self.snapshot(changes, batch, coverage), state.version, state.learner, state.memory, account)
        for event in events:
            start = _after(start, event)
        if batch:
            refit = self._refit_before(start, time)
            if refit:
                events.append(refit)
                start = _after(start, refit)
            start = self._with_present_stakes(start, batch)
        # The account is not yet renewed, since each block moves it on to its own time.
        return events, start

    def _with_presumptions(
        self, changes: list[StatusChange], coverage: Coverage
    ) -> tuple[list[StatusChange], list[ReservesReleased | ReservesRestored]]:
        """Add the silent cases that are now presumed good, or no longer are. Also returns their reserves' events."""
        store = self.store
        reserves: list[ReservesReleased | ReservesRestored] = []
        reports_taken_back = np.fmax(coverage.until, -np.inf) < store.reported_at
        if reports_taken_back:
            reopened, restored = self.presumptions.no_longer_holding(store, changes, coverage.until)
            changes = changes + reopened
            reserves += restored
        presumed, released = self.presumptions.falling_due(store, changes, coverage)
        return changes + presumed, [*reserves, *released]

    def _refit_before(self, start: Start, time: float) -> Learned | None:
        """Plan a full fit, if the cases that are about to be decided have outgrown the model's bins or columns."""
        learner = start.learner
        can_wait = self.deferring and learner and not self._protected_in(learner)
        if can_wait or not self.trainer.is_outgrown(learner, start.snapshot):
            return None
        with self.threads():
            update = self.trainer.refit(learner, start.snapshot, time)
            assert update.version is not None
            memory = self.engine.rule.recall(self.state.memory, update)
        learned = Learned(update.version, memory, update.kind, False)
        return self.assign_number(learned, after=learner.number if learner else 0)

    def _with_present_stakes(self, start: Start, batch: CaseBatch) -> Start:
        """Work out the batch's gains and losses again, if a fit in this call has learned a new payoff of loans."""
        before = self.state.version and self.state.version.loans
        if start.version is None or start.version.loans is before:
            return start
        stakes = stakes_in(batch.cases, start.version.payoff, self.options, start.account.reserve_factor)
        return start.with_batch(replace(batch, **stakes._asdict()))

    def _protected_in(self, version: ModelVersion | None) -> list[str]:
        return self.columns.protected_among(version.features) if version else []

    def _covering(self, coverage: Coverage) -> list[Event]:
        """Return the events for a report: its date, if that has changed, and its list of open cases, if it has one."""
        moved = not np.array_equal(coverage.until, self.store.reported_at, equal_nan=True)
        events: list[Event] = [ReportsReceived(coverage.until)] if moved else []
        return [*events, coverage.listed] if coverage.listed else events

    def is_behind(self) -> bool:
        """Whether learning was left for later, by a process that may since have stopped."""
        learner = self.state.learner
        if learner is None or self.deferring:
            return False
        return learner.lineage.reports < self.store.reports or self.trainer.is_outdated(learner, self.snapshot())


def _after(start: Start, event: Event) -> Start:
    """Return what cases are decided with once this event, which is planned but not yet applied, has happened."""
    if isinstance(event, CensoringWeights | AgesSetAside):
        weights = event if isinstance(event, CensoringWeights) else None
        return start._replace(snapshot=replace(start.snapshot, weights=weights))
    if isinstance(event, Learned):
        version = event.version if event.takes_over else start.version
        snapshot = replace(start.snapshot, last_timing=event.version.timing)
        return Start(snapshot, version, event.version, event.memory, start.account)
    return start
