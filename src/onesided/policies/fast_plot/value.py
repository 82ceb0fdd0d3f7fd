"""What one more outcome is worth: the profit that it is expected to add to the decisions made after it shows."""

from dataclasses import dataclass

import numpy as np

from onesided.models import laplace
from onesided.models.laplace import curvature, dot
from onesided.models.protocols import UncertainModel
from onesided.policies.fast_plot.caution import Caution, held_back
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
        stakes = gains + losses
        threshold = threshold_of(gains, losses)
        cases = cases.select(snapshot.features)
        features = model.basis(cases)
        logit = model.logit(cases)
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

    @classmethod
    def nothing(cls, width: int) -> "InformationValue":
        """Value no outcome, for a model that was stored without a valuation."""
        return cls(np.zeros((width, width), np.float32), 1.0, 1.0, np.zeros(width, np.float32), 0.0)

    def holds_for(self, model: UncertainModel) -> bool:
        """Whether the model is about as unsure of a typical case as it was."""
        return bool(
            abs(np.log((self.typical @ model.covariance() @ self.typical + 0.02) / (self.variance + 0.02))) < 0.3
        )

    def scales(self, tuning: RuleTuning) -> tuple[float, float, float]:
        """The constants that `weighed` takes."""
        return self.typical_stakes, self.reach, tuning.max_optimism


def _delay(snapshot: TrainingSnapshot) -> float:
    """How long an outcome takes, as a share of the time that the book has run."""
    waiting = float(snapshot.weighed[2].sum())
    at = snapshot.store["decided_at"]
    waits = (snapshot.known_at - at)[snapshot.status == Status.BAD]
    span = np.fmax.reduce(at, initial=np.nan) - np.fmin.reduce(at, initial=np.nan)
    by_dates = np.nanmean(waits) / span if span > 0 and np.isfinite(waits).any() else 0
    return float(max(waiting / (snapshot.labels + 1), by_dates))


@compiled
def weighed(
    cases: tuple[Floats, Floats, Floats],
    products: tuple[Floats, Floats, Floats, Floats],
    caution: Caution,
    scales: tuple[float, float, float],
) -> tuple[Flags, Floats, Floats]:
    """Set each case's expected loss against the value of its outcome.

    Args:
        cases: Their logits, the logits of their break-evens, and their stakes.
        products: Their features z, and z S, z U and z U A, where S is the model's covariance.

    Returns:
        Where the value covers the loss; the loss that it leaves uncovered, in the units of the probes; and the priority
        of each case under a tight budget.
    """
    logit, threshold, stakes = cases
    features, known, spread, weighted = products
    typical_stakes, reach, max_optimism = scales
    information = curvature(logit)
    accept = np.empty(len(logit), dtype=np.bool_)
    cost = np.empty(len(logit))
    priority = np.empty(len(logit))
    for i in range(len(logit)):
        variance = max(dot(known[i], features[i]), 0)
        remaining = max(dot(spread[i], features[i]), 0)
        cautious = logit[i] - held_back(variance, remaining, caution)
        loss = stakes[i] * (1 / (1 + np.exp(-threshold[i])) - 1 / (1 + np.exp(-cautious)))
        lesson = information[i] / (1 + information[i] * remaining)
        value = typical_stakes * max(dot(weighted[i], spread[i]), 0) * lesson
        priority[i] = max(value - max(loss, 0), value / 20)
        # The second-order value means nothing far from the break-even, as where the classes separate.
        if logit[i] + max_optimism * np.sqrt(remaining) < threshold[i]:
            value = 0.0
        accept[i] = cautious >= threshold[i] or loss < value
        cost[i] = (loss - value) / (typical_stakes * reach + 1e-300)
    return accept, cost, priority
