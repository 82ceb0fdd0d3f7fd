"""Keeping a scorecard's effects monotone."""

from collections.abc import Mapping

import numpy as np
import scipy

from onesided.models.laplace import Posterior
from onesided.models.scorecard.basis import Basis


def projected(posterior: Posterior, basis: Basis, monotone: Mapping[str, int]) -> Posterior:
    """Move the weights to the likeliest ones under which each column's effect goes only in its direction.

    A column's slope between two knots is its ramp's weight, plus a share of the weight of the ramps' sum. With those
    slopes as A w, the result minimises the posterior's Mahalanobis distance subject to A w >= 0. The sum's weight is
    then folded into the ramps, so that rounding cannot tilt a flat stretch the wrong way.
    """
    columns = [(basis.schema.numeric[name], sign) for name, sign in monotone.items() if name in basis.schema.numeric]
    spans = [(basis.starts[j], basis.starts[j + 1] - 2, sign) for j, sign in columns]
    if not any(total > first for first, total, _ in spans):
        return posterior
    ramps, sums, signs, counts = np.array(
        [(k, total, sign, total - first) for first, total, sign in spans for k in range(first, total)]
    ).T
    weights = posterior.weights.astype(float)
    each = np.arange(len(ramps))
    slopes = np.zeros((len(ramps), len(weights)))
    slopes[each, ramps] = signs
    slopes[each, sums] = signs / (basis.ramp_scale * np.sqrt(counts))
    if (slopes @ weights < 0).any():
        from scipy.optimize import nnls  # Slow to import, and deciding does not need it.

        spread = slopes @ posterior.covariance
        values, vectors = np.linalg.eigh(spread @ slopes.T)
        root = np.linalg.cholesky((vectors * values.clip(1e-6 * values.max())) @ vectors.T)
        pull = nnls(
            root.T, -scipy.linalg.solve_triangular(root, slopes @ weights, lower=True), maxiter=50 * len(ramps)
        )[0]
        weights += pull @ spread
    weights[ramps] = signs * (slopes @ weights).clip(0)
    weights[sums] = 0
    return Posterior(weights.astype(np.float32), posterior.covariance)
