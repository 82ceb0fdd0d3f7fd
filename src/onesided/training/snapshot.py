"""What a model may learn from: the case store as it will be once a call's events are applied."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from onesided.data.cases import Schema
from onesided.data.sample import Sample
from onesided.models.dated import DatedRows
from onesided.models.protocols import Context, TrainingRows
from onesided.training.case_store import CaseBatch, CaseStore
from onesided.training.censoring import CensoringWeights, MaturityCurve
from onesided.training.status import Corrected, Status, StatusChange
from onesided.utils.arrays import Flags, Floats, Integers


def weigh(status: Integers, weights: CensoringWeights | None = None) -> tuple[Floats, Floats, Floats]:
    """Give each accepted case a target, a weight as a label, and the weight that is still to come.

    Only a `DatedModel` under a maturity sees accepted cases in another way, which is `TrainingSnapshot.dated_rows`.
    """
    if weights is None:
        return 1.0 * (status == Status.GOOD), 1.0 * (status <= Status.GOOD), 1.0 * (status == Status.PENDING)
    taken, newer = status != Status.WITHDRAWN, (0, len(status) - len(weights.weight))
    weight = np.pad(weights.weight, newer)
    return 1.0 - np.pad(weights.bad, newer), weight * taken, (1 - weight) * taken


@dataclass(frozen=True, eq=False)
class TrainingSnapshot:
    """A view of the store that changes nothing. Each part is computed on first use, since most calls need few.

    Attributes:
        features: The columns that the model sees.
        seed, events: The policy's seed and its count of events, from which all random draws derive.
        changes: The reports of this call, which the store does not have yet.
        batch: The cases that this call is about to decide.
        weights: With a maturity, how much each case counts.
        reported_at: The time up to which outcomes have been reported, with this call's.
    """

    store: CaseStore
    features: Schema
    seed: int
    events: int
    changes: tuple[StatusChange, ...] = ()
    batch: CaseBatch | None = None
    weights: CensoringWeights | None = None
    reported_at: float = np.nan

    @cached_property
    def rng(self) -> Generator:
        if self.weights is None:
            return np.random.default_rng([self.seed, self.events])
        # Reports change nothing until the next scheduled refit, so their number must not change the draws.
        return np.random.default_rng([self.seed, self.store.decided, self.weights.number, self.batch is None])

    @cached_property
    def counts(self) -> Integers:
        """How many accepted cases have each `Status`."""
        store = self.store
        return sum((store.counts_after(change) - store.counts for change in self.changes), store.counts)

    @property
    def labels(self) -> int:
        """The total weight of the labels, rounded up."""
        return math.ceil(self.goods) + (self.weights.bads if self.weights else int(self.counts[Status.BAD]))

    @property
    def goods(self) -> float:
        """The total weight of the good labels."""
        return self.weights.goods if self.weights else int(self.counts[Status.GOOD])

    @property
    def seen(self) -> int:
        """How many cases have come, with the history and the batch."""
        return self.store.sample.seen + (len(self.batch) if self.batch else 0)

    @cached_property
    def typical_threshold(self) -> float:
        total, count = self.store.thresholds_with(self.batch.threshold if self.batch else np.empty(0))
        return total / max(count, 1)

    @cached_property
    def status(self) -> Integers:
        return self._after_changes("status", "status")

    @cached_property
    def known_at(self) -> Floats:
        return self._after_changes("known_at", "at")

    @property
    def corrected(self) -> bool:
        """Whether this call turns a known outcome around. A revised profit alone teaches a model nothing."""
        store, corrections = self.store, (change for change in self.changes if isinstance(change, Corrected))
        return any((store["status"][store.find(change.ids)] != change.status).any() for change in corrections)

    @cached_property
    def timed(self) -> Flags:
        """The cases from which to learn how soon bad outcomes show. A good outcome needs no date for that."""
        dated = ~np.isnan(self.store["decided_at"])
        undated_bad = dated & (self.status == Status.BAD) & np.isnan(self.known_at)
        # Without its bad outcomes, the history would stand for a book in which nothing goes wrong.
        return np.asarray(dated & ~undated_bad & (self.store["position"] > 0 if undated_bad.any() else True))

    @cached_property
    def rows(self) -> TrainingRows:
        """Every label."""
        target, weight, _ = weigh(self.status, self.weights)
        return self._rows(np.arange(len(weight)), target, weight)

    def dated_rows(self, now: float, curve: MaturityCurve | None = None) -> DatedRows:
        """The rows for a `DatedModel`: every label with its date or, given the maturity curve, every accepted case."""
        store, status = self.store, self.status
        if curve is None:
            return DatedRows.of(self.rows, store["decided_at"][status <= Status.GOOD], now)
        weight = store["weight"] * (status != Status.WITHDRAWN)
        rows = TrainingRows(store.cases.select(self.features), 1.0 * (status != Status.BAD), weight, store["position"])
        dated = DatedRows.of(rows, store["decided_at"], now)
        return replace(dated, shown=curve.share, age=curve.age, delay=curve.delay)

    @cached_property
    def pending(self) -> TrainingRows:
        """The cases of which more will be learned, with the weight that is still to come."""
        target, _, pending = weigh(self.status, self.weights)
        return self._rows(np.arange(len(pending)), target, pending)

    def rows_of(self, change: StatusChange) -> TrainingRows:
        """The labels that one report brings, in the order of decision."""
        rows = self.store.find(change.ids)
        order = rows.argsort()
        target, weight, _ = weigh(change.status[order])
        return self._rows(rows[order], target, weight)

    @property
    def schema(self) -> Schema:
        """All columns, also those that the model does not see."""
        return self.batch.cases.schema if self.batch else self.store.schema or self.features

    @cached_property
    def sample(self) -> Sample:
        return self.store.sample.plus(self.batch.cases) if self.batch else self.store.sample

    @cached_property
    def context(self) -> Context:
        store, sample = self.store, self.sample
        samples = (sample.cases(self.features), store.rejected.cases(self.features))
        decided = store.decided + sample.seen - store.sample.seen
        return Context(self.rng, *samples, self.typical_threshold, decided, sample.seen, store.rejected.seen)

    def _after_changes(self, fact: str, field: str) -> NDArray[Any]:
        values = self.store[fact].copy()
        for change in self.changes:
            values[self.store.find(change.ids)] = getattr(change, field)
        return values

    def _rows(self, rows: Integers, target: Floats, weight: Floats) -> TrainingRows:
        store, counted = self.store, weight > 0
        rows = rows[counted]
        cases = store.cases if len(rows) == len(store) else store.cases[rows]
        weight = weight[counted] * store["weight"][rows]
        return TrainingRows(cases.select(self.features), target[counted], weight, store["position"][rows])
