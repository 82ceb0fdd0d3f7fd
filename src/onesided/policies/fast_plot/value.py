"""What one more outcome is worth: the profit that it is expected to add to the decisions made after it shows."""

from dataclasses import dataclass

import numpy as np

from onesided.engine.rule import Block
from onesided.models import laplace
from onesided.models.laplace import curvature, dot, product
from onesided.models.protocols import UncertainModel
from onesided.policies.fast_plot.tuning import RuleTuning
from onesided.training.payoff.stakes import Payoff, threshold_of
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import Status
from onesided.utils.arrays import Flags, Floats, expit, thinned
from onesided.utils.compiled import compiled

_SAMPLE_ROWS = 1024


@dataclass(frozen=True, eq=False)
class InformationValue:
    """An outcome with information h, at a case with features z, is worth s' A s h / (1 + h u) typical stakes.

    Here s is U z and u is z' U z, for the covariance U that the pending cases will leave.

    Attributes:
        matrix: A.
        reach: The share of the coming cases that will come after the outcome has shown.
        typical_stakes: The mean of gain plus loss.
        typical, variance: The features of a typical case, and the variance of its logit when this was worked out.
    """

    matrix: Floats
    reach: float
    typical_stakes: float
    typical: Floats
    variance: float

    @classmethod
    def of(
        cls,
        model: UncertainModel,
        covariance: Floats,
        snapshot: TrainingSnapshot,
        payoff: Payoff,
        tuning: RuleTuning,
    ) -> "InformationValue":
        """Value outcomes for a future that is like the cases seen so far."""
        cases = snapshot.sample.cases(snapshot.schema)
        cases = cases[thinned(cases, _SAMPLE_ROWS)]
        gains, losses = payoff.gain_and_loss(cases, strict=False)
        stakes, threshold = gains + losses, threshold_of(gains, losses)
        cases = cases.select(snapshot.features)
        features, logit = model.basis(cases), model.logit(cases)
        reach = float(np.exp(-_delay(snapshot) / tuning.horizon))
        each = tuning.horizon * snapshot.seen * reach / max(len(cases), 1)

        # Cases that are accepted anyway will teach much of it, at no cost.
        free = laplace.gram(features, curvature(logit) * (logit >= threshold) * each * tuning.learned_anyway)
        left = np.linalg.inv(np.eye(len(free)) + covariance @ free).astype(np.float32)
        # A case gains by the chance that it is near enough to its break-even for the news to change its decision.
        deviation = np.sqrt(np.vecdot(features @ covariance, features).clip(1e-6)) * tuning.tail
        gap = (logit - threshold) / deviation
        near = expit(gap) * expit(-gap) / deviation
        typical_stakes = float(stakes.sum() / max(len(stakes), 1)) or 1.0
        gain = each * stakes / typical_stakes * curvature(threshold) * near / 2
        return cls(
            laplace.gram(features @ left, gain * tuning.worth).astype(np.float32),
            reach,
            typical_stakes,
            (z := features.sum(axis=0) / max(len(features), 1)),
            float(z @ model.covariance() @ z),
        )

    def holds_for(self, model: UncertainModel) -> bool:
        """Whether the model is about as unsure of a typical case as it was."""
        return bool(
            abs(np.log((self.typical @ model.covariance() @ self.typical + 0.02) / (self.variance + 0.02))) < 0.3
        )

    @property
    def unit(self) -> float:
        """The amount in which the probes count a case's cost."""
        return self.typical_stakes * self.reach + 1e-300

    def of_outcomes(self, spread: Floats, features: Floats, logit: Floats) -> tuple[Floats, Floats]:
        """Return what each case's outcome is worth, and the variance of its logit. `spread` is features @ U."""
        return values_of(spread, product(spread, self.matrix), features, logit, self.typical_stakes)

    def weighed(
        self, block: Block, spread: Floats, features: Floats, accept: Flags, cost: Floats, max_optimism: float
    ) -> tuple[Flags, Floats, Floats]:
        """Also accept where the outcome's value covers the expected loss. Returns what `judge` does, revised."""
        value, variance = self.of_outcomes(spread, features, block.logit)
        scales = (max_optimism, self.unit)
        return with_values(accept, cost, value, variance, block.logit, block.threshold, block.stakes, scales)


def _delay(snapshot: TrainingSnapshot) -> float:
    """How long an outcome takes, as a share of the time that the book has run."""
    waiting = float(snapshot.weighed[2].sum())
    at = snapshot.store["decided_at"]
    waits = (snapshot.known_at - at)[snapshot.status == Status.BAD]
    span = np.fmax.reduce(at, initial=np.nan) - np.fmin.reduce(at, initial=np.nan)
    by_dates = np.nanmean(waits) / span if span > 0 and np.isfinite(waits).any() else 0
    return float(max(waiting / (snapshot.labels + 1), by_dates))


@compiled
def values_of(
    spread: Floats, weighted: Floats, features: Floats, logit: Floats, stakes: float
) -> tuple[Floats, Floats]:
    information, value, variance = curvature(logit), np.empty(len(logit)), np.empty(len(logit))
    for i in range(len(logit)):
        variance[i] = max(dot(spread[i], features[i]), 0)
        value[i] = max(dot(weighted[i], spread[i]), 0) * information[i] / (1 + information[i] * variance[i]) * stakes
    return value, variance


@compiled
def with_values(
    accept: Flags,
    cost: Floats,
    value: Floats,
    variance: Floats,
    logit: Floats,
    threshold: Floats,
    stakes: Floats,
    scales: tuple[float, float],
) -> tuple[Flags, Floats, Floats]:
    max_optimism, unit = scales
    accept, cost, priority = accept.copy(), cost.copy(), np.empty(len(cost))
    for i in range(len(cost)):
        # The second-order value means nothing far from the break-even, as where the classes separate.
        near = logit[i] + max_optimism * np.sqrt(variance[i]) >= threshold[i]
        loss = cost[i] * stakes[i]
        # A tight budget goes to what teaches most, after what the lesson is expected to cost.
        priority[i] = max(value[i] - max(loss, 0), value[i] / 20)
        accept[i] |= loss < value[i] * near
        cost[i] = (loss - value[i] * near) / unit
    return accept, cost, priority
