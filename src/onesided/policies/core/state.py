"""All that a policy knows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onesided._base.arrays import Floats
from onesided._base.compiled import compiled
from onesided.models.protocols import Model
from onesided.policies.core.ageing import Weighing
from onesided.policies.core.arguments import serial
from onesided.policies.core.events import Decided, Event, Inherited, Refitted, Rejected, Reopened, Settled, Waited
from onesided.policies.core.portfolio import Portfolio
from onesided.policies.core.sample import Sample
from onesided.policies.guards.budget import Purse
from onesided.tables.cases import Cases, Schema
from onesided.tables.habits import Habits

_MOST_TYPICAL = 7.0


@compiled
def _bounded_sum(logits: Floats) -> float:
    return float(np.minimum(np.maximum(logits, -_MOST_TYPICAL), _MOST_TYPICAL).sum())


@dataclass(eq=False)
class State:
    """Only `apply` changes it."""

    events: int = 0
    """How many events have been applied. Randomness derives from this and the seed."""
    time: float = np.nan
    position: int = 0
    """How many cases have been decided."""
    issued: int = 0
    """The number in the latest generated id. It outlasts `fit`, so that an old id never names a new case."""
    schema: Schema | None = None
    habits: Habits = field(default_factory=Habits)
    thresholds: tuple[float, int] = (0.0, 0)
    """The sum and the count of the break-evens' logits."""
    model: Model | None = None
    fitted_on: tuple[int, int, Schema | None] = (0, 0, None)
    """The labels, cases seen and columns at the model's last whole fit."""
    weighing: Weighing | None = None
    """With a maturity, how the accepted cases count."""
    memory: Any = None
    """Whatever the rule keeps between calls."""
    purse: Purse = field(default_factory=Purse)
    sample: Sample = field(default_factory=Sample)
    rejected: Sample = field(default_factory=Sample)
    portfolio: Portfolio = field(default_factory=Portfolio)

    def apply(self, *events: Event) -> None:
        for event in events:
            match event:
                case Inherited(new, status, known_at):
                    self._see(new.cases, new.habits, new.threshold)
                    self.portfolio.add(
                        new.cases,
                        key=new.keys,
                        gain=new.gain,
                        loss=new.loss,
                        decided_at=new.at,
                        status=status,
                        known_at=known_at,
                    )
                    self.issued = max(self.issued, *map(serial, new.keys))
                case Rejected(cases, habits):
                    self._see(cases, habits, np.empty(0))
                    self.rejected = self.rejected.plus(cases)
                case Decided():
                    self._keep_accepts(event)
                    self._see(event.arrivals.cases, event.arrivals.habits, event.arrivals.threshold)
                    self.position += len(event.decisions)
                    self.issued = max(self.issued + len(event.decisions), *map(serial, event.arrivals.keys))
                    self.memory, self.purse = event.memory, event.purse
                case Settled(rows, status, profit, at):
                    self.portfolio.settle(rows, status=status, profit=profit, known_at=at)
                    if isinstance(event, Reopened):
                        self.portfolio["explored"][rows] = False
                case Purse():
                    self.purse = event
                    continue  # Not counted, for the same reason as below.
                case Weighing():
                    self.weighing = event
                case Refitted(model, memory, fitted_on):
                    self.model, self.memory, self.fitted_on = model, memory, fitted_on or self.fitted_on
                case Waited(until):
                    self.time = until
                    continue  # Not counted, so that giving times does not change what is drawn at random.
            self.events += 1

    def until(self, time: float) -> list[Event]:
        """The event, if any is needed, that brings the policy's time to `time`."""
        return [] if np.isnan(time) or time == self.time else [Waited(time)]

    def thresholds_with(self, threshold: Floats) -> tuple[float, int]:
        """`thresholds` with more cases. One case with nothing to lose must not dominate their mean."""
        total, count = self.thresholds
        return total + _bounded_sum(threshold), count + len(threshold)

    def _see(self, cases: Cases, habits: Habits, threshold: Floats) -> None:
        self.schema, self.habits = cases.schema, habits
        self.sample = self.sample.plus(cases)
        self.thresholds = self.thresholds_with(threshold)

    def _keep_accepts(self, event: Decided) -> None:
        new, (accepted,) = event.arrivals, event.decisions.accept.nonzero()
        rows = slice(None) if len(accepted) == len(new.keys) else accepted
        if len(accepted):
            self.portfolio.add(
                new.cases[rows],
                key=new.keys[rows],
                gain=new.gain[rows],
                loss=new.loss[rows],
                exposure=new.exposure[rows],
                decided_at=new.at[rows],
                position=accepted + (self.position + 1),
                explored=event.decisions.explored[rows],
            )
