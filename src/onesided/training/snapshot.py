"""What a model may learn from: the case store as it will be once a call's events are applied."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from onesided.data.cases import Schema
from onesided.data.constraints import Constraints
from onesided.data.sample import Sample
from onesided.models.dated import DatedRows, good_weight
from onesided.models.protocols import Context, TrainingRows
from onesided.training.case_store import CaseBatch, CaseStore
from onesided.training.censoring import CensoringWeights, MaturityCurve, shown_by_age
from onesided.training.status import Status, StatusChange
from onesided.utils.arrays import Flags, Floats, Integers


def weigh(status: Integers, weights: CensoringWeights | None = None) -> tuple[Floats, Floats, Floats]:
    """Give each accepted case a target, a weight as a label, and the weight that is still to come.

    Only a `DatedModel` under a maturity sees accepted cases in another way, which is `TrainingSnapshot.dated_rows`.
    """
    if weights is None:
        return 1.0 * (status == Status.GOOD), 1.0 * (status <= Status.GOOD), 1.0 * (status == Status.PENDING)
    assert weights.weight is not None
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
        maturity: In days. It is 0 if open cases teach nothing, and NaN if each case has its own.
        learned: The store's count of reports when the model last learned.
    """

    store: CaseStore
    features: Schema
    seed: int
    events: int
    changes: tuple[StatusChange, ...] = ()
    batch: CaseBatch | None = None
    weights: CensoringWeights | None = None
    reported_at: float = np.nan
    maturity: float = 0.0
    learned: int = 0
    constraints: Constraints = field(default_factory=Constraints)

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

    @cached_property
    def reports(self) -> int:
        """How many reports have changed a label, with this call's."""
        return self.store.reports + sum(len(rows) > 0 for rows, _ in self._relabelled)

    @property
    def corrected(self) -> bool:
        """Whether a known outcome has been overturned since the model last learned. A revised profit does not count."""
        return self.store.corrected > self.learned or any(overturned for _, overturned in self._relabelled)

    @cached_property
    def news(self) -> TrainingRows:
        """The labels that have come since the model last learned, in the order of decision."""
        store, behind = self.store, self.learned < self.store.reports
        rows = np.flatnonzero(store["reported"] > self.learned) if behind else np.empty(0, dtype=np.intp)
        rows = np.unique(np.concatenate([rows, *(rows for rows, _ in self._relabelled)]))
        status = store["status"][rows]
        for change in self.changes:
            _, here, there = np.intersect1d(rows, store.find(change.ids), assume_unique=True, return_indices=True)
            status[here] = change.status[there]
        return self._rows(rows, *weigh(status)[:2])

    @cached_property
    def maturities(self) -> Floats:
        return self.store["maturity"] if np.isnan(self.maturity) else np.full(len(self.store), self.maturity)

    @cached_property
    def curve(self) -> MaturityCurve:
        """The maturity curve. Cases age only up to the last report of outcomes, since silence is no news."""
        return shown_by_age(
            self.status,
            self.store["decided_at"],
            self.known_at,
            timed=self.timed,
            now=self.reported_at,
            maturity=self.maturities if len(self.store) else 1.0,
            weight=self.store["weight"],
        )

    @cached_property
    def weighed(self) -> tuple[Floats, Floats, Floats]:
        """What `weigh` gives for each accepted case."""
        weights = self.weights
        if weights and weights.weight is None:
            bad, curve = self.status == Status.BAD, self.curve
            weights = replace(weights, bad=bad, weight=np.where(bad, 1, good_weight(curve.share, curve.bad_rate)))
        return weigh(self.status, weights)

    @cached_property
    def _relabelled(self) -> list[tuple[Integers, bool]]:
        return [self.store.relabelled(change) for change in self.changes]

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
        target, weight, _ = self.weighed
        return self._rows(np.arange(len(weight)), target, weight)

    def dated_rows(self, now: float, curve: MaturityCurve | None = None) -> DatedRows:
        """The rows for a `DatedModel`: every label with its date or, given the maturity curve, every accepted case."""
        store, status = self.store, self.status
        if curve is None:
            return DatedRows.of(self.rows, store["decided_at"][(status <= Status.GOOD) & ~store["erased"]], now)
        weight = store["weight"] * ((status != Status.WITHDRAWN) & ~store["erased"])
        rows = TrainingRows(store.cases.select(self.features), 1.0 * (status != Status.BAD), weight, store["position"])
        dated = DatedRows.of(rows, store["decided_at"], now)
        return replace(dated, shown=curve.share, age=curve.age, delay=curve.delay)

    @cached_property
    def pending(self) -> TrainingRows:
        """The cases of which more will be learned, with the weight that is still to come."""
        target, _, pending = self.weighed
        return self._rows(np.arange(len(pending)), target, pending)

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
        counts = (decided, sample.seen, store.rejected.seen)
        return Context(self.rng, *samples, self.typical_threshold, *counts, self.constraints)

    def _after_changes(self, fact: str, field: str) -> NDArray[Any]:
        values = self.store[fact].copy() if self.changes else self.store[fact]
        for change in self.changes:
            values[self.store.find(change.ids)] = getattr(change, field)
        return values

    def _rows(self, rows: Integers, target: Floats, weight: Floats) -> TrainingRows:
        store, counted = self.store, (weight > 0) & ~self.store["erased"][rows]
        rows = rows[counted]
        cases = store.cases if len(rows) == len(store) else store.cases[rows]
        weight = weight[counted] * store["weight"][rows]
        return TrainingRows(cases.select(self.features), target[counted], weight, store["position"][rows])
