"""The posterior's covariance as it will be once the pending cases have reported. It needs no labels."""

from dataclasses import dataclass

import numpy as np

from onesided.data.cases import Cases
from onesided.models import laplace
from onesided.models.protocols import UncertainModel
from onesided.utils.arrays import Floats

_MAX_ROWS = 64


def covariance_after(model: UncertainModel, cases: Cases, weight: Floats) -> Floats:
    """Return (S^-1 + H)^-1, where S is the model's covariance and H the information in labels for `cases`."""
    covariance = model.covariance()
    information = sum(
        laplace.gram(model.basis(cases[span]), laplace.curvature(model.logit(cases[span])) * weight[span])
        for span in laplace.spans(len(cases))
    )
    shrunk = np.linalg.solve(np.eye(len(covariance)) + np.dot(covariance, information), covariance)
    return np.asarray((shrunk + shrunk.T) / 2, dtype=covariance.dtype)


@dataclass(frozen=True, eq=False)
class PendingCovariance:
    """A covariance held as base - factor' factor. An accept adds a row to `factor`, which avoids a large copy."""

    base: Floats
    factor: Floats

    @classmethod
    def none(cls, covariance: Floats) -> "PendingCovariance":
        return cls(covariance, np.empty((0, len(covariance)), dtype=covariance.dtype))

    def spread(self, features: Floats, covariance: Floats, known: Floats) -> Floats:
        """Return features @ this covariance. `known` is features @ `covariance`, and is reused if that is the base."""
        spread = known if self.base is covariance else features @ self.base
        return spread - (features @ self.factor.T) @ self.factor if len(self.factor) else spread

    def plus(self, features: Floats, spread: Floats, logit: Floats) -> "PendingCovariance":
        """Return the covariance with these cases pending too. `spread` is their features @ this covariance."""
        factor = np.concatenate([self.factor, laplace.shrinkage(spread, features, laplace.curvature(logit))])
        return (
            PendingCovariance.none(self.base - factor.T @ factor)
            if len(factor) > _MAX_ROWS
            else PendingCovariance(self.base, factor)
        )
