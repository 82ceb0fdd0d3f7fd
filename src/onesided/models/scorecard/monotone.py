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
    constrained = []
    for name, sign in monotone.items():
        if name in basis.schema.numeric:
            j = basis.schema.numeric[name]
            first_ramp = basis.starts[j]
            ramp_sum = basis.starts[j + 1] - 2
            constrained += [(ramp, ramp_sum, sign, ramp_sum - first_ramp) for ramp in range(first_ramp, ramp_sum)]
    if not constrained:
        return posterior
    ramps, sums, signs, ramp_counts = np.array(constrained).T

    weights = posterior.weights.astype(float)
    constraints = np.arange(len(ramps))
    slopes = np.zeros((len(ramps), len(weights)))  # This is A.
    slopes[constraints, ramps] = signs
    slopes[constraints, sums] = signs / (basis.ramp_scale * np.sqrt(ramp_counts))
    if (slopes @ weights < 0).any():
        from scipy.optimize import nnls  # Slow to import, and deciding does not need it.

        # The dual is non-negative least squares in the Lagrange multipliers m. With covariance S, w moves by S A' m.
        cross_covariance = slopes @ posterior.covariance
        eigenvalues, eigenvectors = np.linalg.eigh(cross_covariance @ slopes.T)
        eigenvalues = eigenvalues.clip(1e-6 * eigenvalues.max())
        cholesky = np.linalg.cholesky((eigenvectors * eigenvalues) @ eigenvectors.T)
        whitened_slopes = scipy.linalg.solve_triangular(cholesky, slopes @ weights, lower=True)
        multipliers, _ = nnls(cholesky.T, -whitened_slopes, maxiter=50 * len(ramps))
        weights += multipliers @ cross_covariance
    weights[ramps] = signs * (slopes @ weights).clip(0)
    weights[sums] = 0
    return Posterior(weights.astype(np.float32), posterior.covariance)
