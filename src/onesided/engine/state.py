"""All that a policy knows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from onesided.engine.arguments import serial
from onesided.engine.budget import BudgetAccount
from onesided.engine.decisions import Decisions
from onesided.engine.events import (
    AgesSetAside,
    Change,
    Decided,
    Erased,
    Event,
    HistoryLoaded,
    Learned,
    Money,
    NoLongerExplored,
    Promoted,
    Reconfigured,
    Registered,
    RejectionsLoaded,
    ReportsReceived,
    ReservesReleased,
    ReservesRestored,
    Resized,
    SampleWeighted,
    SignalsReceived,
    SignalsReversed,
    StylesNoted,
    Thinned,
    TimePassed,
    Unseen,
)
from onesided.models.capabilities import learns_from_ages
from onesided.models.protocols import Model
from onesided.training.case_batch import CaseBatch
from onesided.training.case_store import CaseStore, Recalled
from onesided.training.censoring import CensoringWeights
from onesided.training.coverage import Listed
from onesided.training.registry import Registry
from onesided.training.status import StatusChange
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Floats

_COUNTED = (HistoryLoaded, RejectionsLoaded, Decided, StatusChange, CensoringWeights, Learned)
"""The events that advance the seed of the random draws. Times, signals and settings leave later draws as they were."""


@dataclass(eq=False)
class State:
    """Only `apply` changes it, and that cannot fail.

    Attributes:
        version: The active version, which gives every `p_good`.
        learner: The newest model, from which the next is trained and which guides the exploring. It is the active
            version, unless a person has a say in which that is.
        registry, last_number: The versions so far, and the highest number among them.
        changes: The change log.
        memory: Whatever the rule keeps between calls.
        weights: How much each accepted case counts, if open cases count by their age.
        time: The latest time that the policy was given, in days since 1970.
        events: How many events have been applied. Unless open cases age, random draws derive from this and the seed.
        issued: The number in the latest generated id. It outlasts `fit`, so that an old id never names a new case.
    """

    store: CaseStore = field(default_factory=CaseStore)
    version: ModelVersion | None = None
    learner: ModelVersion | None = None
    registry: Registry = field(default_factory=Registry)
    last_number: int = 0
    changes: tuple[Change, ...] = ()
    memory: Any = None
    account: BudgetAccount = field(default_factory=BudgetAccount)
    weights: CensoringWeights | None = None
    time: float = np.nan
    events: int = 0
    issued: int = 0

    @property
    def model(self) -> Model | None:
        return self.version.model if self.version else None

    def apply(self, *events: Event) -> None:
        store = self.store
        for event in events:
            match event:
                case HistoryLoaded(batch, status, known_at, profit, weight):
                    store.see(batch.cases, batch.formats, batch.threshold)
                    store.add(batch, status=status, known_at=known_at, profit=profit, weight=weight)
                    self.issued = max(self.issued, *map(serial, batch.keys))
                case RejectionsLoaded(cases, formats):
                    store.see(cases, formats, np.empty(0))
                    store.rejected = store.rejected.plus(cases)
                case Decided(batch, decisions, memory, account):
                    self._keep_accepts(batch, decisions)
                    store.see(batch.cases, batch.formats, batch.threshold)
                    store.decided += len(batch)
                    self.issued = max(self.issued + len(batch), *map(serial, batch.keys))
                    self.memory = memory
                    self.account = account
                case StatusChange():
                    store.update(event)
                case CensoringWeights():
                    self.weights = event
                case Learned(version, memory, _, takes_over, lasting):
                    self.learner = version
                    self.memory = memory
                    self.version = version if takes_over else self.version
                    if version.number > self.last_number:
                        self.last_number = version.number
                        self.registry.add(version, lasting=lasting)
                case Registered(version):
                    self.last_number = version.number
                    self.registry.add(version, lasting=True)
                case Promoted(version):
                    self.version = self.learner if self.learner and self.learner.number == version.number else version
                    self.registry.passing.pop(version.number, None)
                case Change():
                    self.changes += (event,)
                case Reconfigured():
                    self._reconfigure(event)
                case ReservesReleased(ids):
                    store.set_reserved(store.find(ids), False)
                case ReservesRestored(ids):
                    store.set_reserved(store.find(ids), True)
                case Resized(ids, offers):
                    store.resize(store.find(ids), offers)
                    store["resized"][store.find(ids)] = True
                case NoLongerExplored(ids):
                    store["explored"][store.find(ids)] = False
                    store.set_reserved(store.find(ids), False)
                case SampleWeighted(weights):
                    store["weight"][len(store) - len(weights) :] = weights
                case Thinned(weights):
                    self._thin(weights)
                case Recalled():
                    store.recall(event)
                case StylesNoted(styles):
                    store.formats = replace(store.formats, styles=styles)
                case AgesSetAside():
                    self.weights = None
                case Listed(ids, heard_until, book_at):
                    store.take_listing(ids, heard_until, book_at)
                case SignalsReversed(ids, at, cells):
                    store.signals = store.signals.without(store.find(ids), at, cells)
                    if cells is not None:
                        store.count_correction()
                case Unseen(draws, threshold):
                    store.unsee(draws, threshold)
                case Erased(ids, unnamed, money):
                    if money:
                        self._keep(money)
                    store.erase(np.r_[store.find([id for id in ids if id in store.row_of]), unnamed])
                    store.sample = store.sample.without_blanks()
                    store.rejected = store.rejected.without_blanks()
                case BudgetAccount():
                    self.account = event
                case TimePassed(until):
                    self.time = until
                case SignalsReceived(ids, at, cells, formats):
                    store.signals = store.signals.plus(store.find(ids), at, cells, formats)
                case ReportsReceived(until):
                    store.reported_at = until
            self.events += event.calls if isinstance(event, Decided) else isinstance(event, _COUNTED)

    def until(self, time: float) -> list[Event]:
        """The event, if any is needed, that brings the policy's time to `time`."""
        return [] if np.isnan(time) or time == self.time else [TimePassed(time)]

    def _keep_accepts(self, batch: CaseBatch, decisions: Decisions) -> None:
        (rows,) = decisions.accept.nonzero()
        if len(rows):
            accepted = batch if len(rows) == len(batch) else batch[rows]
            position = rows + (self.store.decided + 1)
            explored = decisions.explored[rows]
            self.store.add(
                accepted, exposure=accepted.exposure, position=position, explored=explored, reserved=explored
            )

    def _thin(self, weights: Floats) -> None:
        """Thin the store, and all that has an entry for each of its rows."""
        stays = weights > 0
        self.store.thin(weights)
        self.weights = self.weights and self.weights.thinned(stays)
        learner = self.learner
        if learner and learns_from_ages(learner.model):
            self.learner = replace(learner, model=learner.model.thinned(stays))
            self.version = self.learner if self.version is learner else self.version

    def _keep(self, money: Money) -> None:
        rows = self.store.find(money.ids)
        self.store["lent"][rows] = money.lent
        self.store["share"][rows] = money.share
        self.store["revaluation"][rows] = money.revaluation

    def _reconfigure(self, event: Reconfigured) -> None:
        store = self.store
        if event.schema:
            store.widen(event.schema)
        store.thresholds = event.thresholds
        store["maturity"][:] = np.nan if event.maturities is None else event.maturities
        self.weights = (self.weights or CensoringWeights()) if event.ageing else None
