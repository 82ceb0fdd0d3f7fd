"""The posterior covariance U of the weights, as it will be once the pending cases have reported.

In Laplace's approximation a label adds p (1 - p) z z' to the precision whether it is good or bad, for a case with
features z. So U can be computed before the outcomes are known. A case's *spread* is z U, its logit's covariance with
the weights.
"""

from dataclasses import dataclass

import numpy as np

from onesided.data.cases import Cases
from onesided.models import laplace
from onesided.models.laplace import dot, product
from onesided.models.protocols import UncertainModel
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import Status
from onesided.training.trainer import Update
from onesided.utils.arrays import Floats
from onesided.utils.compiled import compiled
from onesided.utils.threads import one_thread

MAX_ROWS = 64
_SAMPLE_ROWS = 2500


def is_recount_due(update: Update) -> bool:
    """Whether U must be computed anew from the pending cases, after an update that is not a full fit.

    A reported case needs no recount, since its label was allowed for when it was accepted. A withdrawn one does,
    since that label will never come.
    """
    snapshot = update.snapshot
    if snapshot.counts[Status.WITHDRAWN] != snapshot.store.counts[Status.WITHDRAWN]:
        return True
    if update.stepped_on is not None and snapshot.counts[Status.PENDING]:
        return False
    return not snapshot.weights


def covariance_after(model: UncertainModel, cases: Cases, weight: Floats) -> Floats:
    """Return (S^-1 + H)^-1, where S is the model's covariance and H the Fisher information of labels for `cases`."""
    covariance = model.covariance()

    def information_in(span: slice) -> Floats:
        features = model.basis(cases[span])
        curvature = laplace.curvature(model.logit(cases[span]))
        return laplace.gram(features, curvature * weight[span])

    information = sum(information_in(span) for span in laplace.spans(len(cases)))
    shrunk = np.linalg.solve(np.eye(len(covariance)) + np.dot(covariance, information), covariance)
    return np.asarray((shrunk + shrunk.T) / 2, dtype=covariance.dtype)


@dataclass(frozen=True, eq=False)
class PendingCovariance:
    """U in the low-rank form base - factor' factor. An accept adds a row to `factor`, so `base` is not copied."""

    base: Floats
    factor: Floats

    @classmethod
    def none(cls, covariance: Floats) -> "PendingCovariance":
        """Wrap a covariance as it is, with an empty `factor`."""
        return cls(covariance, np.empty((0, len(covariance)), dtype=covariance.dtype))

    @classmethod
    def of(cls, model: UncertainModel, snapshot: TrainingSnapshot) -> "PendingCovariance":
        rows = snapshot.pending(_SAMPLE_ROWS)
        if not len(rows):
            return cls.none(model.covariance())
        return cls.none(covariance_after(model, rows.cases, rows.weight))

    def spread(self, features: Floats, covariance: Floats, known: Floats) -> Floats:
        """Return features @ U. `known` is features @ `covariance`, and is reused if `covariance` is the base."""
        spread = known if self.base is covariance else product(features, self.base)
        if len(features) == 1 and features.dtype == spread.dtype == self.factor.dtype:
            return less_pending(spread, features, self.factor)
        if not len(self.factor):
            return spread
        return spread - (features @ self.factor.T) @ self.factor

    def plus(self, features: Floats, spread: Floats, logit: Floats) -> "PendingCovariance":
        """Return the covariance with these cases pending too. `spread` is their features @ U."""
        if not len(features):
            return self
        new_rows = laplace.shrinkage(spread, features, laplace.curvature(logit))
        factor = np.concatenate([self.factor, new_rows])
        return PendingCovariance(self.base, factor).folded()

    def folded(self) -> "PendingCovariance":
        """Return the same covariance, with `factor` multiplied out into the base if it has more than `MAX_ROWS`."""
        if len(self.factor) <= MAX_ROWS:
            return self
        with one_thread():
            return PendingCovariance.none(self.base - self.factor.T @ self.factor)


@compiled
def less_pending(spread: Floats, features: Floats, factor: Floats) -> Floats:
    """For one case, turn its features @ base into its features @ (base - factor' factor)."""
    spread = spread.copy()
    for j in range(len(factor)):
        overlap = dot(factor[j], features[0])
        for k in range(factor.shape[1]):
            spread[0, k] -= overlap * factor[j, k]
    return spread
