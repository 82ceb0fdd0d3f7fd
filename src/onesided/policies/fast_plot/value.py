"""The expected value of information: the profit that one more outcome adds to the decisions made after it shows.

It is a second-order approximation, which assumes that future cases are like those seen so far. docs/method.md has
the formula.
"""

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
    """The value of any case's outcome, as a quadratic form that is computed once per fit.

    A case with features z and Fisher information h = p (1 - p) is worth typical_stakes * s' A s * h / (1 + h u).
    Here s = U z and u = z' U z, where U is the covariance of the weights once the pending cases have reported.

    Attributes:
        matrix: A, a sum over the future cases whose decisions the outcome might change.
        reach: The share of the future cases that will come after the outcome has shown.
        typical_stakes: The mean of gain plus loss, in money.
        typical, variance: The mean of the features, and the variance of the logit there when A was computed.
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
        """Compute A from a sample of the cases seen, which stands in for the future ones. `covariance` is U."""
        cases = snapshot.sample.cases(snapshot.schema)
        cases = cases[thinned(cases, _SAMPLE_ROWS)]
        gains, losses = payoff.gain_and_loss(cases, strict=False)
        stakes = gains + losses
        threshold = threshold_of(gains, losses)
        cases = cases.select(snapshot.features)
        features = model.basis(cases)
        logit = model.logit(cases)
        reach = float(np.exp(-_delay(snapshot) / tuning.horizon))
        future_per_row = tuning.horizon * snapshot.seen * reach / max(len(cases), 1)

        # Cases that are accepted anyway will remove part of the uncertainty, at no cost.
        pays = logit >= threshold
        free_information = laplace.gram(features, curvature(logit) * pays * future_per_row * tuning.learned_anyway)
        unresolved = np.linalg.inv(np.eye(len(free_information)) + covariance @ free_information).astype(np.float32)

        # News helps a case only by changing its decision. So each counts by the density of its true logit at its
        # break-even, under a logistic distribution around the estimate.
        variance = np.vecdot(features @ covariance, features).clip(1e-6)
        scale = np.sqrt(variance) * tuning.tail
        margin = (logit - threshold) / scale
        density = expit(margin) * expit(-margin) / scale

        typical_stakes = float(stakes.sum() / max(len(stakes), 1)) or 1.0
        gain_per_variance = future_per_row * stakes / typical_stakes * curvature(threshold) * density / 2
        matrix = laplace.gram(features @ unresolved, gain_per_variance * tuning.worth).astype(np.float32)
        typical = features.sum(axis=0) / max(len(features), 1)
        typical_variance = float(typical @ model.covariance() @ typical)
        return cls(matrix, reach, typical_stakes, typical, typical_variance)

    @classmethod
    def nothing(cls, width: int) -> "InformationValue":
        """Value every outcome at 0, for a model that was stored without a valuation."""
        return cls(np.zeros((width, width), np.float32), 1.0, 1.0, np.zeros(width, np.float32), 0.0)

    def holds_for(self, model: UncertainModel) -> bool:
        """Whether A is still usable: the variance of a typical logit has moved by less than a factor of e^0.3."""
        variance = self.typical @ model.covariance() @ self.typical
        ratio = (variance + 0.02) / (self.variance + 0.02)
        return bool(abs(np.log(ratio)) < 0.3)

    def scales(self, tuning: RuleTuning) -> tuple[float, float, float]:
        """The constants that `weighed` takes."""
        return self.typical_stakes, self.reach, tuning.max_optimism


def _delay(snapshot: TrainingSnapshot) -> float:
    """Estimate how long an outcome takes, as a share of the time that the book has run.

    It is the larger of the pending weight per label, and the mean wait for a bad outcome over the span of the dates.
    """
    _, _, pending_weight = snapshot.weighed
    by_counts = float(pending_weight.sum()) / (snapshot.labels + 1)

    decided_at = snapshot.store["decided_at"]
    waits = (snapshot.known_at - decided_at)[snapshot.status == Status.BAD]
    span = np.fmax.reduce(decided_at, initial=np.nan) - np.fmin.reduce(decided_at, initial=np.nan)
    has_dates = span > 0 and np.isfinite(waits).any()
    by_dates = np.nanmean(waits) / span if has_dates else 0
    return float(max(by_counts, by_dates))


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
        products: Their features z, and z S, z U and z U A. S is the model's covariance; for U and A see
            `InformationValue`.

    Returns:
        accept: Whether the case pays, after the penalty for caution, or its outcome is worth more than its loss.
        cost: The expected loss less the value, divided by typical_stakes * reach. Probes are weighed against this.
        priority: The value less any expected loss, but at least a twentieth of the value. A tight budget ranks by it.
    """
    logit, threshold, stakes = cases
    features, current_spread, spread, valued_spread = products
    typical_stakes, reach, max_optimism = scales
    information = curvature(logit)
    accept = np.empty(len(logit), dtype=np.bool_)
    cost = np.empty(len(logit))
    priority = np.empty(len(logit))
    for i in range(len(logit)):
        variance = max(dot(current_spread[i], features[i]), 0)
        remaining = max(dot(spread[i], features[i]), 0)
        cautious_logit = logit[i] - held_back(variance, remaining, caution)
        break_even = 1 / (1 + np.exp(-threshold[i]))
        p_good = 1 / (1 + np.exp(-cautious_logit))
        loss = stakes[i] * (break_even - p_good)
        update_size = information[i] / (1 + information[i] * remaining)  # The h / (1 + h u) of Sherman and Morrison.
        value = typical_stakes * max(dot(valued_spread[i], spread[i]), 0) * update_size
        priority[i] = max(value - max(loss, 0), value / 20)
        # The second-order value means nothing far from the break-even, as where the classes separate.
        if logit[i] + max_optimism * np.sqrt(remaining) < threshold[i]:
            value = 0.0
        accept[i] = cautious_logit >= threshold[i] or loss < value
        cost[i] = (loss - value) / (typical_stakes * reach + 1e-300)
    return accept, cost, priority
