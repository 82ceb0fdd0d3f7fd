"""The posterior's covariance as it will be once the pending cases have reported. It needs no labels."""

from dataclasses import dataclass

import numpy as np

from onesided.data.cases import Cases
from onesided.models import laplace
from onesided.models.protocols import UncertainModel
from onesided.utils.arrays import Floats

_MAX_ROWS = 64


def covariance_after(model: UncertainModel, cases: Cases, weight: Floats) -> Floats:
    """(S^-1 + H)^-1, where H is the information that labels for `cases` would bring."""
    covariance = model.covariance()
    information = sum(
        laplace.gram(model.basis(cases[span]), laplace.curvature(model.logit(cases[span])) * weight[span])
        for span in laplace.spans(len(cases))
    )
    shrunk = np.linalg.solve(np.eye(len(covariance)) + np.dot(covariance, information), covariance)
    return np.asarray((shrunk + shrunk.T) / 2, dtype=covariance.dtype)


@dataclass(frozen=True, eq=False)
class PendingCovariance:
    """The covariance is base - factor' factor. Accepts add rows to `factor`, so that one costs no large copy."""

    base: Floats
    factor: Floats

    @classmethod
    def none(cls, covariance: Floats) -> "PendingCovariance":
        return cls(covariance, np.empty((0, len(covariance)), dtype=covariance.dtype))

    def spread(self, terms: Floats, covariance: Floats, known: Floats) -> Floats:
        """terms @ this covariance, where `known` is terms @ `covariance`."""
        spread = known if self.base is covariance else terms @ self.base
        return spread - (terms @ self.factor.T) @ self.factor if len(self.factor) else spread

    def plus(self, terms: Floats, spread: Floats, logit: Floats) -> "PendingCovariance":
        """With more pending cases."""
        factor = np.concatenate([self.factor, laplace.shrinkage(spread, terms, laplace.curvature(logit))])
        return (
            PendingCovariance.none(self.base - factor.T @ factor)
            if len(factor) > _MAX_ROWS
            else PendingCovariance(self.base, factor)
        )
