"""The exact fit of a Lipschitz function to the labels in a ball, as far as a decision needs it.

Let g(z) be the least cross-entropy of an L-Lipschitz f with f(x) = z. It is convex, and since a constant can be
added to f, its slope is the sum of the fit's residuals. A pseudo-label of weight W at x adds -W ln mu(z). So the
refit reaches b at x if and only if the total slope at b is not positive:

    D + (1 - p*) W >= sum of A_i mu(f_i), where f is the best fit to the true labels with f(x) = b.

Here A_i counts the labels at point i of the ball around x, A all of its labels, and D the good ones. mu is the sigmoid,
p* the break-even and b its logit. With L = 0 the right side is p* A, which is the rule of the constant fit.
"""

from functools import lru_cache

import numpy as np
import scipy

from onesided.models.local import Ball
from onesided.utils.arrays import Floats, expit

_SLACK = 1e-6
"""Added to every bound on a difference of logits, so that equal points still leave an interior."""
_BARRIERS = 10.0 ** -np.arange(1, 9)
_MAX_STEPS = 50


def expected_good(ball: Ball, *, lipschitz: float, threshold: float) -> float:
    """Return the sum of A_i mu(f_i) in the module's inequality. Time is cubic in the ball's distinct points."""
    table = np.column_stack([ball.accepted, ball.good, lipschitz * ball.offsets])
    return _expected_good(table.tobytes(), len(table), threshold)


@lru_cache(maxsize=128)
def _expected_good(table: bytes, count: int, threshold: float) -> float:
    """Solve by Newton's method with a log barrier. The result is cached, since a rejection leaves a ball unchanged."""
    columns = np.frombuffer(table).reshape(count, -1)
    accepted = columns[:, 0]
    good = columns[:, 1]
    points = np.vstack([np.zeros(columns.shape[1] - 2), columns[:, 2:]])  # The first is x.
    bound = scipy.spatial.distance.cdist(points, points) + _SLACK
    np.fill_diagonal(bound, np.inf)
    f = np.full(count + 1, threshold)
    for barrier in _BARRIERS * accepted.mean() / count:
        for _ in range(_MAX_STEPS):
            inverse_gap = 1 / (bound - _differences(f))
            p = expit(f[1:])
            barrier_gradient = barrier * (inverse_gap.sum(axis=1) - inverse_gap.sum(axis=0))[1:]
            barrier_curvature = barrier * (inverse_gap**2 + inverse_gap.T**2)
            gradient = accepted * p - good + barrier_gradient
            diagonal = accepted * p * (1 - p) + barrier_curvature.sum(axis=1)[1:]
            hessian = np.diag(diagonal) - barrier_curvature[1:, 1:]
            move = np.r_[0, np.linalg.solve(hessian, -gradient)]
            # A step closes at most 80% of the gap to any bound, and moves no logit by more than 1.
            damping = max(1, 1.25 * (_differences(move) * inverse_gap).max(), abs(move).max())
            f = f + move / damping
            if -gradient @ move[1:] < barrier / 100:
                break
    return float(accepted @ expit(f[1:]))


def _differences(values: Floats) -> Floats:
    return np.subtract.outer(values, values)
