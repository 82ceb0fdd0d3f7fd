"""All that a policy knows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onesided.engine.arguments import serial
from onesided.engine.budget import BudgetAccount
from onesided.engine.decisions import Decisions
from onesided.engine.events import (
    Decided,
    Event,
    HistoryLoaded,
    Promoted,
    RejectionsLoaded,
    ReportsReceived,
    SignalsReceived,
    TimePassed,
)
from onesided.models.protocols import Model
from onesided.training.case_store import CaseBatch, CaseStore
from onesided.training.censoring import CensoringWeights
from onesided.training.status import StatusChange
from onesided.training.version import ModelVersion


@dataclass(eq=False)
class State:
    """Only `apply` changes it, and that cannot fail.

    Attributes:
        version: The model that decides.
        memory: Whatever the rule keeps between calls.
        weights: With a maturity, how much each accepted case counts.
        time: The latest time that the policy was given, in days since 1970.
        events: How many events have been applied. Without a maturity, random draws derive from this and the seed.
        issued: The number in the latest generated id. It outlasts `fit`, so that an old id never names a new case.
    """

    store: CaseStore = field(default_factory=CaseStore)
    version: ModelVersion | None = None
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
                case HistoryLoaded(batch, status, known_at, weight):
                    store.see(batch.cases, batch.formats, batch.threshold)
                    store.add(batch, status=status, known_at=known_at, weight=weight)
                    self.issued = max(self.issued, *map(serial, batch.keys))
                case RejectionsLoaded(cases, formats):
                    store.see(cases, formats, np.empty(0))
                    store.rejected = store.rejected.plus(cases)
                case Decided(batch, decisions, memory, account):
                    self._keep_accepts(batch, decisions)
                    store.see(batch.cases, batch.formats, batch.threshold)
                    store.decided += len(batch)
                    self.issued = max(self.issued + len(batch), *map(serial, batch.keys))
                    self.memory, self.account = memory, account
                case StatusChange():
                    store.update(event)
                case CensoringWeights():
                    self.weights = event
                case Promoted(version, memory):
                    self.version, self.memory = version, memory
                case BudgetAccount():
                    self.account = event
                case TimePassed(until):
                    self.time = until
                case SignalsReceived(ids, at, cells, formats):
                    store.signals = store.signals.plus(store.find(ids), at, cells, formats)
                case ReportsReceived(until):
                    store.reported_at = until
            # Giving times or signals must not change what is drawn at random.
            self.events += not isinstance(event, BudgetAccount | TimePassed | ReportsReceived | SignalsReceived)

    def until(self, time: float) -> list[Event]:
        """The event, if any is needed, that brings the policy's time to `time`."""
        return [] if np.isnan(time) or time == self.time else [TimePassed(time)]

    def _keep_accepts(self, batch: CaseBatch, decisions: Decisions) -> None:
        (rows,) = decisions.accept.nonzero()
        if len(rows):
            accepted = batch if len(rows) == len(batch) else batch[rows]
            position = rows + (self.store.decided + 1)
            self.store.add(accepted, exposure=accepted.exposure, position=position, explored=decisions.explored[rows])
