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
from onesided.models.dated import DatedRows, labels_for
from onesided.models.protocols import Context, TrainingRows
from onesided.training.case_store import CaseBatch, CaseStore
from onesided.training.censoring import CensoringWeights
from onesided.training.coverage import Coverage
from onesided.training.status import Status, StatusChange
from onesided.training.timing import Curves, Lives, Timing, fit_timing
from onesided.utils.arrays import Floats, Integers, expit, thinned

_LEAST_SHARE = 1e-6


def weigh(status: Integers, weights: CensoringWeights | None = None) -> tuple[Floats, Floats, Floats]:
    """Give each accepted case a target, a weight as a label, and the weight that is still to come."""
    if weights is None:
        return 1.0 * (status == Status.GOOD), 1.0 * (status <= Status.GOOD), 1.0 * (status == Status.PENDING)
    assert weights.weight is not None
    taken = status != Status.WITHDRAWN
    newer = (0, len(status) - len(weights.weight))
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
        weights: How much each case counts, if open cases count by their age.
        coverage: How far the feed vouches for the open cases, with this call's reports.
        maturity: In days. It is 0 if none is stated, and NaN if each case has its own.
        last_timing: The newest model's timing, if it has one.
        learned: The store's count of reports when the model last learned.
    """

    store: CaseStore
    features: Schema
    seed: int
    events: int
    coverage: Coverage
    changes: tuple[StatusChange, ...] = ()
    batch: CaseBatch | None = None
    weights: CensoringWeights | None = None
    maturity: float = 0.0
    learned: int = 0
    constraints: Constraints = field(default_factory=Constraints)
    last_timing: Timing | None = None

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
    def profit(self) -> Floats:
        return self._after_changes("profit", "profit")

    @cached_property
    def reports(self) -> int:
        """How many reports have changed a label, with this call's."""
        return self.store.reports + sum(len(rows) > 0 for rows, _ in self._relabelled) + self._relisted

    @property
    def corrected(self) -> bool:
        """Whether an outcome or an age has been overturned since the model last learned. A profit does not count."""
        overturned = any(overturned for _, overturned in self._relabelled)
        taken_back = self.weights is not None and np.fmax(self.coverage.until, -np.inf) < self.weights.reported_at
        return bool(self.store.corrected > self.learned or overturned or taken_back or self._relisted)

    @cached_property
    def news(self) -> TrainingRows:
        """The labels that have come since the model last learned, in the order of decision."""
        store = self.store
        behind = self.learned < self.store.reports
        rows = np.flatnonzero(store["reported"] > self.learned) if behind else np.empty(0, dtype=np.intp)
        rows = np.unique(np.concatenate([rows, *(rows for rows, _ in self._relabelled)]))
        status = store["status"][rows]
        for change in self.changes:
            _, here, there = np.intersect1d(rows, store.find(change.ids), assume_unique=True, return_indices=True)
            status[here] = change.status[there]
        return self._rows(rows, *weigh(status)[:2])

    @cached_property
    def lives(self) -> Lives:
        """The facts on every accepted case's life so far."""
        store = self.store
        until = self.coverage.until
        left_out = self.coverage.left_out_since(store, slice(None))
        heard_until = np.where(np.isnan(left_out) | (self.status <= Status.GOOD), until, np.minimum(left_out, until))
        maturity = np.nan_to_num(store["maturity"], nan=self.maturity or np.inf)
        weight = store["weight"] * ((self.status != Status.WITHDRAWN) & ~store["erased"])
        cases = store.cases.select(self.features)
        return Lives(cases, self.status, store["decided_at"], self.known_at, heard_until, maturity, weight)

    @cached_property
    def timing(self) -> Timing | None:
        """The newest model's timing or, failing that, one that is learned now. It is None until a report has a date."""
        if self.last_timing or np.isnan(self.coverage.until):
            return self.last_timing
        return fit_timing(self.lives, self.typical_threshold)

    def curves(self, rows: Integers) -> Curves:
        assert self.timing is not None
        some = self.lives[rows]
        return self.timing.of(some.cases, some.decided_at, some.maturity)

    @cached_property
    def by_age(self) -> Floats:
        """The factor by which each case's age multiplies its odds of ending bad; 0 once it has ended."""
        lives = self.lives.without_goods() if self.timing and self.timing.only_bad else self.lives
        by_age = 1.0 * (lives.status > Status.GOOD)
        (rows,) = (lives.open & lives.timed).nonzero()
        if self.timing:
            by_age[rows] = self.curves(rows).odds_ratio(lives.age[rows])
        return by_age

    @cached_property
    def _shown(self) -> Floats:
        lives = self.lives
        shown = np.ones(len(self.store))
        if self.timing and len(rows := np.flatnonzero(lives.timed & ((self.by_age > 0) | lives.bad))):
            shown[rows] = self.curves(rows).shown(lives.age[rows])
        return shown.clip(_LEAST_SHARE, 1)

    @cached_property
    def _earliness(self) -> Floats:
        lives = self.lives
        earliness = np.zeros(len(self.store))
        if self.timing and len(rows := np.flatnonzero(lives.bad & ~np.isnan(lives.delay))):
            then = self.curves(rows).shown(lives.delay[rows]).clip(min=_LEAST_SHARE)
            earliness[rows] = np.log(self._shown[rows] / then)
        return earliness

    @cached_property
    def bad_rate(self) -> float:
        """The share of the book that will end bad, roughly."""
        bads = np.count_nonzero(self.lives.bad)
        known = (1 - self.by_age).clip(min=0).sum()
        return float((bads + expit(-self.typical_threshold)) / (known + 1))

    @cached_property
    def weighed(self) -> tuple[Floats, Floats, Floats]:
        """What `weigh` gives for each accepted case."""
        weights = self.weights
        if weights and weights.weight is None:
            target, weight = labels_for(1.0 * (self.status != Status.BAD), self.by_age, self.bad_rate)
            weights = replace(weights, bad=target == 0, weight=weight)
        return weigh(self.status, weights)

    @cached_property
    def _relabelled(self) -> list[tuple[Integers, bool]]:
        return [self.store.relabelled(change) for change in self.changes]

    @property
    def _relisted(self) -> bool:
        return self.coverage.listed is not None and len(self.coverage.listed.ids) > 0

    @cached_property
    def rows(self) -> TrainingRows:
        """Every label."""
        target, weight, _ = self.weighed
        return self._rows(np.arange(len(weight)), target, weight)

    def dated_rows(self, now: float) -> DatedRows:
        """Every accepted case with its date if open cases count by their age, and otherwise every label with its."""
        store = self.store
        status = self.status
        if self.weights is None:
            return DatedRows.of(self.rows, store["decided_at"][(status <= Status.GOOD) & ~store["erased"]], now)
        rows = TrainingRows(self.lives.cases, 1.0 * (status != Status.BAD), self.lives.weight, store["position"])
        dated = DatedRows.of(rows, store["decided_at"], now)
        dated = replace(dated, by_age=self.by_age, maturity=self.lives.maturity, ageing=True)
        return replace(dated, shown=self._shown, earliness=self._earliness)

    def pending(self, most: int) -> TrainingRows:
        """The cases of which more will be learned, with the weight that is still to come.

        Where most of a book is open, a sample of `most` stands for it. Explored cases are few, and are sampled apart.
        """
        if not (self.weights or self.counts[Status.PENDING]):
            return self._rows(np.empty(0, np.intp), np.empty(0), np.empty(0))
        target, _, to_come = self.weighed
        explored = self.store["explored"]
        weight = np.zeros(len(to_come))
        for kind in (explored, ~explored):
            (rows,) = (kind & (to_come > 0)).nonzero()
            some = thinned(rows, most)
            weight[rows[some]] = to_come[rows[some]] * some.step
        return self._rows(np.arange(len(weight)), target, weight)

    @property
    def schema(self) -> Schema:
        """All columns, also those that the model does not see."""
        return self.batch.cases.schema if self.batch else self.store.schema or self.features

    @cached_property
    def sample(self) -> Sample:
        return self.store.sample.plus(self.batch.cases) if self.batch else self.store.sample

    @cached_property
    def context(self) -> Context:
        store = self.store
        sample = self.sample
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
        store = self.store
        counted = (weight > 0) & ~self.store["erased"][rows]
        rows = rows[counted]
        cases = store.cases if len(rows) == len(store) else store.cases[rows]
        weight = weight[counted] * store["weight"][rows]
        return TrainingRows(cases.select(self.features), target[counted], weight, store["position"][rows])
