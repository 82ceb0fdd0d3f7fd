"""Which cases show their bad outcomes sooner than others.

A booking for next week is cancelled within days or never, and one for next year at any time. One maturity curve for
both would take the first kind for riskier than it is, and the second for safer.

The model is Cox's, with time running backwards, since a bad outcome is seen only if its delay is below the case's age.
The share of a case's bad outcomes that has shown by age a is exp(-s H(a)). H falls to 0 as the age grows, and the
slowness s is the exponential of a linear function of the case's features.
"""

from dataclasses import dataclass, replace

import numpy as np

from onesided.models import laplace
from onesided.models.dated import DatedRows
from onesided.models.scorecard.fitted import FeatureLayout
from onesided.utils.arrays import Floats, Integers, thinned

_BINS = 120
_MIN_BADS, _MAX_BADS = 100, 2500
_ROUNDS, _STEPS = 4, 3
_FIRST_SD, _LEAST_SD, _COLUMN_PRIOR = 0.2, 0.03, 0.3
"""A column's prior deviation starts at the first of these, and falls toward the second unless the column matters."""


@dataclass(frozen=True, eq=False)
class Delays:
    """`hazard` is H in each bin of age, and `marginal` the share shown by then over all kinds of case."""

    weights: Floats
    hazard: Floats
    marginal: Floats

    @classmethod
    def fit(cls, rows: DatedRows, layout: FeatureLayout) -> "Delays | None":
        """Learn from the bad cases alone. Returns None if they are too few, or if no case is partly shown."""
        (bad,) = (rows.delay <= 1).nonzero()
        if len(bad) < _MIN_BADS or not ((rows.shown > 0) & (rows.shown < 1)).any():
            return None
        bad = bad[thinned(bad, _MAX_BADS)]
        features, delay = layout.expand(rows.cases[bad])[0], _bin(rows.delay[bad])
        reached = np.maximum(_bin(rows.age[bad]), delay)
        owners = np.r_[layout.basis.owners, np.full(len(layout) - len(layout.basis), len(layout.basis.starts))]
        weights, penalty = np.zeros(len(layout), np.float32), np.full(len(layout), _FIRST_SD**-2)
        hessian = laplace.gram(features, np.ones(len(bad)))
        for _ in range(_ROUNDS):
            covariance = laplace.inverse(hessian + np.diag(penalty))
            for _ in range(_STEPS):
                slowness = _slowness(features @ weights)
                hazard, rate = _baseline(slowness, delay, reached)
                residual = 1 - slowness * (hazard[delay] + rate[delay] - hazard[reached])
                weights += covariance @ (residual.clip(-3).astype(np.float32) @ features - penalty * weights)
            determined = np.bincount(owners, (1 - penalty * covariance.diagonal()).clip(0))
            size = np.bincount(owners, weights**2)
            penalty = ((determined + _COLUMN_PRIOR) / (size + _COLUMN_PRIOR * _LEAST_SD**2))[owners]
        slowness = _slowness(features @ weights)
        hazard = _baseline(slowness, delay, reached)[0]
        return cls(weights, hazard, np.exp(-np.outer(hazard, slowness[thinned(slowness, 200)])).mean(axis=1))

    def slowness(self, features: Floats) -> Floats:
        return _slowness(laplace.weighted_sums(features, self.weights)).astype(np.float32)

    def applied(self, rows: DatedRows, slowness: Floats) -> DatedRows:
        """The rows with each one's own share shown, in place of the book's."""
        age = _bin(rows.age)
        ratio = np.exp(-slowness * self.hazard[age]) / np.maximum(self.marginal[age], 1e-9)
        return replace(rows, shown=np.where(rows.shown < 1, np.minimum(rows.shown * ratio, 1), 1))


def _baseline(slowness: Floats, delay: Integers, reached: Integers) -> tuple[Floats, Floats]:
    """Return Breslow's estimate of H, and its step in each bin. A case is at risk from its age back to its delay."""
    at_risk = (np.bincount(delay, slowness, _BINS + 2) - np.bincount(reached + 1, slowness, _BINS + 2)).cumsum()
    rate = np.bincount(delay, minlength=_BINS + 2) / np.maximum(at_risk, 1e-9)
    return rate[::-1].cumsum()[::-1] - rate, rate


def _slowness(linear: Floats) -> Floats:
    return np.asarray(np.exp(linear.clip(-5, 5), dtype=float))


def _bin(age: Floats) -> Integers:
    """Bins are narrow at first, where the quickest cases differ from the rest."""
    return np.asarray(np.ceil(np.sqrt(np.nan_to_num(age, nan=1).clip(0, 1)) * _BINS - 1e-6), dtype=np.intp)
