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
from onesided.data.month_dates import on_one_scale
from onesided.data.sample import Sample
from onesided.models.dated import DatedRows, labels_for
from onesided.models.protocols import Context, TrainingRows
from onesided.training.case_batch import CaseBatch
from onesided.training.case_store import CaseStore
from onesided.training.censoring import SLACK, CensoringWeights
from onesided.training.coverage import Coverage
from onesided.training.status import Status, StatusChange
from onesided.training.timing import Curves, Lives, Timing, fit_timing
from onesided.utils.arrays import Floats, Integers, expit, thinned

_LEAST_SHARE = 1e-6


def weigh(status: Integers, weights: CensoringWeights | None = None) -> tuple[Floats, Floats, Floats]:
    """Return each accepted case's target (1 for good), its sample weight, and the weight that it has yet to gain.

    With no `weights`, an ended case has weight 1 and a pending one 0. With them, an open case counts in part, and one
    that was accepted after they were set has weight 0. A withdrawn case has no weight, now or to come.
    """
    if weights is None:
        target = 1.0 * (status == Status.GOOD)
        ended = 1.0 * (status <= Status.GOOD)
        pending = 1.0 * (status == Status.PENDING)
        return target, ended, pending
    assert weights.weight is not None
    taken_up = status != Status.WITHDRAWN
    padding = (0, len(status) - len(weights.weight))
    target = 1.0 - np.pad(weights.bad, padding)
    weight = np.pad(weights.weight, padding)
    return target, weight * taken_up, (1 - weight) * taken_up


@dataclass(frozen=True, eq=False)
class TrainingSnapshot:
    """A view of the store that changes nothing. Each part is computed on first use, since most calls need few.

    Attributes:
        features: The columns that the model sees.
        seed, events: The policy's seed and its count of events, from which all random draws derive.
        changes: The reports of this call, which the store does not have yet.
        batch: The cases that this call is about to decide.
        weights: How much each case counts, if open cases count by their age.
        coverage: The censoring times: up to when the open cases are known to be open, with this call's reports.
        maturity: In days. It is 0 if none is stated, and NaN if each case has its own.
        last_timing: The newest model's timing, if it has one.
        good_after: The age in days at which a silent case is presumed good; 0 for never.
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
    good_after: float = 0.0

    @cached_property
    def rng(self) -> Generator:
        if self.weights is None:
            return np.random.default_rng([self.seed, self.events])
        # Reports change nothing until the next scheduled refit, so their number must not change the draws.
        return np.random.default_rng([self.seed, self.store.decided, self.weights.number, self.batch is None])

    @cached_property
    def counts(self) -> Integers:
        """How many of the store's rows have each `Status`."""
        store = self.store
        return sum((store.counts_after(change) - store.counts for change in self.changes), store.counts)

    @property
    def presumed_until(self) -> float:
        """The time of the last decisions that are old enough to be presumed good."""
        is_presuming = self.good_after and not np.isnan(self.coverage.until)
        return self.coverage.until - self.good_after + SLACK if is_presuming else -np.inf

    @cached_property
    def totals(self) -> Integers:
        """As `counts`, with the cases that have left the store."""
        return self.counts + self.store.absent.counts(self.presumed_until)

    @property
    def labels(self) -> int:
        """The total weight of the labels, rounded up."""
        bads = self.weights.bads if self.weights else int(self.counts[Status.BAD])
        return math.ceil(self.goods) + bads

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
        """The mean logit of the break-even, over all cases seen and the batch."""
        batch_thresholds = self.batch.threshold if self.batch else np.empty(0)
        total, count = self.store.thresholds_with(batch_thresholds)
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
        relabelling_reports = sum(len(rows) > 0 for rows, _ in self._relabelled)
        return self.store.reports + relabelling_reports + self._relisted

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
        if self.learned < store.reports:
            unlearned = np.flatnonzero(store["reported"] > self.learned)
        else:
            unlearned = np.empty(0, dtype=np.intp)
        rows = np.unique(np.concatenate([unlearned, *(relabelled for relabelled, _ in self._relabelled)]))
        status = store["status"][rows]
        for change in self.changes:
            changed = store.find(change.ids)
            _, in_rows, in_change = np.intersect1d(rows, changed, assume_unique=True, return_indices=True)
            status[in_rows] = change.status[in_change]
        target, weight, _ = weigh(status)
        return self._rows(rows, target, weight)

    @cached_property
    def report_dates(self) -> tuple[Floats, float]:
        """The date of each reported outcome, and the time up to which the reports cover the open cases."""
        reported = np.where(self.status <= Status.GOOD, self.known_at, np.nan)
        return on_one_scale(self.store["decided_at"], reported, self.coverage.until)

    @cached_property
    def lives(self) -> Lives:
        """The survival data of every accepted case: its dates, its status and its censoring time."""
        store = self.store
        known_at, until = self.report_dates
        left_out = self.coverage.left_out_since(store, slice(None))
        follows_feed = np.isnan(left_out) | (self.status <= Status.GOOD)
        heard_until = np.where(follows_feed, until, np.minimum(left_out, until))
        maturity = np.nan_to_num(store["maturity"], nan=self.maturity or np.inf)
        usable = (self.status != Status.WITHDRAWN) & ~store["erased"]
        weight = store["weight"] * usable
        cases = store.cases.select(self.features)
        return Lives(cases, self.status, store["decided_at"], known_at, heard_until, maturity, weight)

    @cached_property
    def timing(self) -> Timing | None:
        """The newest model's timing or, failing that, one that is learned now. It is None until a report has a date."""
        if self.last_timing or np.isnan(self.coverage.until):
            return self.last_timing
        return fit_timing(self.lives, self.typical_threshold)

    def curves(self, rows: Integers) -> Curves:
        assert self.timing is not None
        lives = self.lives[rows]
        return self.timing.of(lives.cases, lives.decided_at, lives.maturity)

    @cached_property
    def by_age(self) -> Floats:
        """The factor by which each case's age multiplies its odds of ending bad; 0 once it has ended."""
        lives = self.lives
        if self.timing and self.timing.only_bad:
            lives = lives.without_goods()
        by_age = 1.0 * (lives.status > Status.GOOD)
        (rows,) = (lives.open & lives.timed).nonzero()
        if self.timing:
            by_age[rows] = self.curves(rows).odds_ratio(lives.age[rows])
        return by_age

    @cached_property
    def _shown(self) -> Floats:
        """F(age) = P(has ended bad by the case's age | ends bad), for open and bad cases; 1 for others."""
        lives = self.lives
        shown = np.ones(len(self.store))
        if self.timing:
            open_or_bad = (self.by_age > 0) | lives.bad
            rows = np.flatnonzero(lives.timed & open_or_bad)
            if len(rows):
                shown[rows] = self.curves(rows).shown(lives.age[rows])
        return shown.clip(_LEAST_SHARE, 1)

    @cached_property
    def _earliness(self) -> Floats:
        """ln(F(age) / F(delay)) for each dated bad outcome, where F is the distribution of their delays; else 0."""
        lives = self.lives
        earliness = np.zeros(len(self.store))
        if self.timing:
            rows = np.flatnonzero(lives.bad & ~np.isnan(lives.delay))
            if len(rows):
                shown_at_outcome = self.curves(rows).shown(lives.delay[rows]).clip(min=_LEAST_SHARE)
                earliness[rows] = np.log(self._shown[rows] / shown_at_outcome)
        return earliness

    @cached_property
    def bad_rate(self) -> float:
        """A rough final bad rate: bad outcomes per fully observed case, with one pseudo-case at the break-even."""
        weight = self.store["weight"]
        bads = weight[self.lives.bad].sum()
        known = (weight * (1 - self.by_age).clip(min=0)).sum()
        return float((bads + expit(-self.typical_threshold)) / (known + 1))

    @cached_property
    def weighed(self) -> tuple[Floats, Floats, Floats]:
        """Each accepted case's target, its sample weight, and the weight that it has yet to gain: see `weigh`."""
        weights = self.weights
        if weights and weights.weight is None:
            not_bad = 1.0 * (self.status != Status.BAD)
            target, weight = labels_for(not_bad, self.by_age, self.bad_rate)
            weights = replace(weights, bad=target == 0, weight=weight)
        return weigh(self.status, weights)

    @cached_property
    def _relabelled(self) -> list[tuple[Integers, bool]]:
        return [self.store.relabelled(change) for change in self.changes]

    @property
    def _relisted(self) -> bool:
        """Whether this call's list of open cases leaves out a case, or brings back one that was left out."""
        return self.coverage.listed is not None and len(self.coverage.listed.ids) > 0

    @cached_property
    def rows(self) -> TrainingRows:
        """Every case that has weight as a label, for a model that takes only targets and sample weights."""
        target, weight, _ = self.weighed
        return self._rows(np.arange(len(weight)), target, weight)

    def dated_rows(self, now: float) -> DatedRows:
        """Training rows with their dates: all accepted cases if open ones count by age, and else the ended ones."""
        store = self.store
        status = self.status
        if self.weights is None:
            labelled = (status <= Status.GOOD) & ~store["erased"]
            return DatedRows.of(self.rows, store["decided_at"][labelled], now)
        not_bad = 1.0 * (status != Status.BAD)
        rows = TrainingRows(self.lives.cases, not_bad, self.lives.weight, store["position"])
        return replace(
            DatedRows.of(rows, store["decided_at"], now),
            by_age=self.by_age,
            maturity=self.lives.maturity,
            shown=self._shown,
            earliness=self._earliness,
            ageing=True,
        )

    def pending(self, most: int) -> TrainingRows:
        """The cases whose outcomes are awaited, each weighted by the part of a label that it has yet to give.

        It is a stratified sample of up to `most` explored cases, which are few, and up to `most` others.
        """
        if not (self.weights or self.counts[Status.PENDING]):
            return self._rows(np.empty(0, np.intp), np.empty(0), np.empty(0))
        target, _, to_come = self.weighed
        explored = self.store["explored"]
        weight = np.zeros(len(to_come))
        for stratum in (explored, ~explored):
            (rows,) = (stratum & (to_come > 0)).nonzero()
            stride = thinned(rows, most)
            sampled = rows[stride]
            weight[sampled] = to_come[sampled] * stride.step
        return self._rows(np.arange(len(weight)), target, weight)

    @property
    def schema(self) -> Schema:
        """All columns, also those that the model does not see."""
        if self.batch:
            return self.batch.cases.schema
        return self.store.schema or self.features

    @cached_property
    def sample(self) -> Sample:
        return self.store.sample.plus(self.batch.cases) if self.batch else self.store.sample

    @cached_property
    def context(self) -> Context:
        store = self.store
        sample = self.sample
        return Context(
            rng=self.rng,
            sample=sample.cases(self.features),
            rejected=store.rejected.cases(self.features),
            typical_threshold=self.typical_threshold,
            position=store.decided + sample.seen - store.sample.seen,
            seen=sample.seen,
            rejections=store.rejected.seen,
            constraints=self.constraints,
        )

    def _after_changes(self, fact: str, field: str) -> NDArray[Any]:
        """The store's column `fact`, overwritten by the attribute `field` of each of this call's changes."""
        values = self.store[fact].copy() if self.changes else self.store[fact]
        for change in self.changes:
            values[self.store.find(change.ids)] = getattr(change, field)
        return values

    def _rows(self, rows: Integers, target: Floats, weight: Floats) -> TrainingRows:
        store = self.store
        counted = (weight > 0) & ~store["erased"][rows]
        rows = rows[counted]
        cases = store.cases if len(rows) == len(store) else store.cases[rows]
        weight = weight[counted] * store["weight"][rows]
        return TrainingRows(cases.select(self.features), target[counted], weight, store["position"][rows])
