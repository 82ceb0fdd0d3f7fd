"""What a model may learn from: the state as it will be once a planned event is applied."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from onesided._base.arrays import Floats, Integers
from onesided.models.protocols import Context, TrainingRows
from onesided.policies.core.ageing import Weighing
from onesided.policies.core.events import Arrivals, Settled
from onesided.policies.core.portfolio import Status
from onesided.policies.core.state import State
from onesided.tables.cases import Schema


def weigh(status: Integers, weighing: Weighing | None = None) -> tuple[Floats, Floats, Floats]:
    """Each accepted case's target, its weight as a label, and the weight that is still pending.

    Models see accepted cases only through this function.
    """
    if weighing is None:
        return 1.0 * (status == Status.GOOD), 1.0 * (status <= Status.GOOD), 1.0 * (status == Status.PENDING)
    taken, newer = status != Status.WITHDRAWN, (0, len(status) - len(weighing.weight))
    weight = np.pad(weighing.weight, newer)
    return 1.0 - np.pad(weighing.bad, newer), weight * taken, (1 - weight) * taken


@dataclass(frozen=True, eq=False)
class Outlook:
    """Everything is computed on first use, since most calls need little of it."""

    state: State
    features: Schema
    seed: int
    settled: tuple[Settled, ...] = ()
    arrivals: Arrivals | None = None
    weighing: Weighing | None = None

    @cached_property
    def rng(self) -> Generator:
        if self.weighing is None:
            return np.random.default_rng([self.seed, self.state.events])
        # Reports change nothing until the next renewal, so their number must not change the draws.
        return np.random.default_rng([self.seed, self.state.position, self.weighing.number, self.arrivals is None])

    @property
    def counts(self) -> Integers:
        """How many accepted cases have each `Status`."""
        return self._counts_after if self.settled else self.state.portfolio.counts

    @property
    def labels(self) -> int:
        """The total weight of the labels, rounded up."""
        return math.ceil(self.goods) + (self.weighing.bads if self.weighing else int(self.counts[Status.BAD]))

    @property
    def goods(self) -> float:
        return self.weighing.goods if self.weighing else int(self.counts[Status.GOOD])

    @property
    def seen(self) -> int:
        return self.state.sample.seen + (len(self.arrivals.cases) if self.arrivals else 0)

    @cached_property
    def typical_threshold(self) -> float:
        total, count = self.state.thresholds_with(self.arrivals.threshold if self.arrivals else np.empty(0))
        return total / max(count, 1)

    @cached_property
    def rows(self) -> TrainingRows:
        """Every label."""
        target, weight, _ = weigh(self.status, self.weighing)
        return self._rows(np.arange(len(weight)), target, weight)

    @cached_property
    def pending(self) -> TrainingRows:
        """The cases of which more will be learned, with the weight that is still to come."""
        target, _, pending = weigh(self.status, self.weighing)
        return self._rows(np.arange(len(pending)), target, pending)

    def rows_of(self, event: Settled) -> TrainingRows:
        """The labels that one event brings."""
        order = event.rows.argsort()
        target, weight, _ = weigh(event.status[order])
        return self._rows(event.rows[order], target, weight)

    @cached_property
    def context(self) -> Context:
        state = self.state
        sample = state.sample.plus(self.arrivals.cases) if self.arrivals else state.sample
        samples = (sample.cases(self.features), state.rejected.cases(self.features))
        return Context(
            self.rng, *samples, self.typical_threshold, state.position + sample.seen - state.sample.seen, sample.seen
        )

    @cached_property
    def _counts_after(self) -> Integers:
        portfolio = self.state.portfolio
        changes = (portfolio.counts_after(event.rows, event.status) - portfolio.counts for event in self.settled)
        return sum(changes, portfolio.counts)

    @cached_property
    def status(self) -> Integers:
        status = self.state.portfolio["status"].copy()
        for event in self.settled:
            status[event.rows] = event.status
        return status

    @cached_property
    def known_at(self) -> Floats:
        known_at = self.state.portfolio["known_at"].copy()
        for event in self.settled:
            known_at[event.rows] = event.at
        return known_at

    def _rows(self, rows: Integers, target: Floats, weight: Floats) -> TrainingRows:
        portfolio, counted = self.state.portfolio, weight > 0
        rows = rows[counted]
        cases = portfolio.cases if len(rows) == len(portfolio) else portfolio.cases[rows]
        return TrainingRows(cases.select(self.features), target[counted], weight[counted], portfolio["position"][rows])
