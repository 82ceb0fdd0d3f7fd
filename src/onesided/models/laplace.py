"""Bayesian logistic regression in Laplace's approximation: a Gaussian at the penalised optimum."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import scipy

from onesided.utils.arrays import Floats, expit
from onesided.utils.compiled import compiled, compiled_exactly

Chunks = Callable[[], Iterable[tuple[slice, Floats]]]
"""Yields the rows of a design matrix piece by piece, so that it need not fit in memory."""

_CHUNK = 2048
_MAX_STEPS = 25
_TOLERANCE = 0.02
"""Newton's method stops once the log posterior rises by less than this."""
_MIN_CURVATURE = 1e-4


@dataclass(frozen=True, eq=False)
class Posterior:
    """The mean and the covariance of the weights, in float32."""

    weights: Floats
    covariance: Floats

    def variance(self, features: Floats) -> Floats:
        """Return the variance z' S z of the logit, for each row z of features."""
        return np.asarray(np.maximum(np.vecdot(features @ self.covariance, features), 0))

    def after(self, features: Floats, logit: Floats, target: Floats, weight: Floats) -> "Posterior":
        """Return the posterior after k more labels, by one Newton step of rank k."""
        information = curvature(logit) * weight
        factor = shrinkage(features @ self.covariance, features, information)
        covariance = self.covariance - factor.T @ factor
        residual = weight * (target - expit(logit))
        gradient = residual.astype(np.float32) @ features
        return Posterior(self.weights + covariance @ gradient, covariance)


@compiled
def curvature(logit: Floats) -> Floats:
    """Return p (1 - p), the Fisher information in one label."""
    odds = np.exp(-np.abs(logit))
    information: Floats = np.maximum(odds / (1 + odds) ** 2, _MIN_CURVATURE)
    return information


def log_likelihood(logit: Floats, target: Floats) -> Floats:
    return target * logit - np.maximum(logit, 0) - np.log1p(np.exp(-abs(logit)))


@compiled
def shrinkage(spread: Floats, features: Floats, information: Floats) -> Floats:
    """Return F such that labels at `features` take the covariance from S to S - F'F. `spread` is features @ S.

    This is the Sherman-Morrison formula, label by label. One with features z and information h takes off
    s s' / (1 / h + z' s), where s = S z under the covariance that the labels before it left.
    """
    factor = spread.copy()
    for i in range(len(factor)):
        for j in range(i):
            overlap = dot(factor[j], features[i])
            for k in range(factor.shape[1]):
                factor[i, k] -= overlap * factor[j, k]
        # The small excess keeps rounding from taking a variance below 0.
        scale = np.sqrt(1 / information[i] + max(dot(factor[i], features[i]), 0) * (1 + 1e-5))
        for k in range(factor.shape[1]):
            factor[i, k] /= scale
    return factor


@compiled
def dot(first: Floats, second: Floats) -> float:
    total: float = first[0] * second[0]
    for k in range(1, len(first)):
        total += first[k] * second[k]
    return total


def inverse(precision: Floats) -> Floats:
    """Invert a matrix that is positive definite up to rounding.

    With hundreds of nearly equal features, float32's errors can add up to more than `gram` allows for. So the diagonal
    is inflated by a growing jitter until the Cholesky factorisation succeeds.
    """
    for jitter in (0, 1e-4, 1e-3, 1e-2):
        jittered = precision + np.diag(jitter * precision.diagonal()) if jitter else precision
        cholesky, failed = scipy.linalg.lapack.dpotrf(jittered, lower=True)
        if not failed:
            break
    else:
        raise np.linalg.LinAlgError("The precision matrix is not positive definite.")
    lower, _ = scipy.linalg.lapack.dpotri(cholesky, lower=True, overwrite_c=True)
    symmetric: Floats = lower + lower.T
    symmetric.flat[:: len(symmetric) + 1] /= 2  # The diagonal was counted twice.
    return symmetric


def spans(count: int) -> list[slice]:
    """Split `count` rows into slices whose features fit in the processor's cache. There is always at least one."""
    return [slice(start, start + _CHUNK) for start in range(0, count or 1, _CHUNK)]


def gram(features: Floats, information: Floats) -> Floats:
    """Return Z' diag(information) Z, where Z is `features`."""
    scaled = features * np.sqrt(information).astype(features.dtype)[:, None]
    total: Floats = (scaled.T @ scaled).astype(float)
    # Inflating the diagonal covers float32's rounding, which with many rows could outweigh a weak prior.
    total.flat[:: len(total) + 1] *= 1 + 1e-5
    return total


class Likelihood(Protocol):
    def log_likelihood(self, logit: Floats) -> float:
        """The log likelihood of all rows at these logits."""
        ...

    def gradient(self, logit: Floats) -> tuple[Floats, Floats]:
        """The derivative of each row's log likelihood with respect to its logit, and the row's Fisher information."""
        ...


class Labels(NamedTuple):
    """The likelihood of weighted labels."""

    target: Floats
    weight: Floats

    def log_likelihood(self, logit: Floats) -> float:
        return float(self.weight @ log_likelihood(logit, self.target))

    def gradient(self, logit: Floats) -> tuple[Floats, Floats]:
        return self.weight * (self.target - expit(logit)), curvature(logit) * self.weight


def fit(
    chunks: Chunks,
    likelihood: Likelihood,
    *,
    offset: float | Floats,
    start: Floats,
    penalty: Floats,
    adapt: Callable[[Floats, Floats, Floats], Floats] | None = None,
) -> tuple[Posterior, Floats, Floats]:
    """Maximise ln L(offset + Z w) - sum penalty * w^2 / 2 by damped Newton steps.

    Args:
        start: A guess at each row's logit. A good one saves most steps.
        adapt: Given the penalties, the weights and their variances, returns better penalties.

    Returns:
        The posterior, the final penalties, and each row's logit.
    """

    def transposed_product(values: Floats) -> Floats:
        """Return Z' values."""
        values32 = values.astype(np.float32)
        return sum((values32[rows] @ features).astype(float) for rows, features in chunks())  # type: ignore[return-value]

    def predict(w: Floats) -> Floats:
        w32 = w.astype(np.float32)
        linear: Floats = np.concatenate([features @ w32 for _, features in chunks()]).astype(float)
        return linear + offset

    def objective(w: Floats, logit: Floats) -> float:
        return float(likelihood.log_likelihood(logit) - penalty @ w**2 / 2)

    w = np.zeros(len(penalty))
    logit = start
    hessian_information = None
    for step in range(_MAX_STEPS):
        residual, information = likelihood.gradient(logit)
        # The Hessian is costly, so it is kept until the rows' information has moved by 15%.
        if hessian_information is None or abs(information - hessian_information).sum() > 0.15 * information.sum():
            hessian = sum(gram(features, information[rows]) for rows, features in chunks())
            hessian_information = information
            covariance = inverse(hessian + np.diag(penalty))

        # The Newton step leads to the weights covariance @ right_side.
        if step == 0:
            # The guess need not be one that the features can give, so the first step is least squares onto it.
            right_side = transposed_product(residual + information * (logit - offset))
            logit = np.full(len(start), offset, dtype=float)  # The logits at w = 0, where the line search starts.
        else:
            right_side = transposed_product(residual) + hessian @ w
        if adapt and step < 2:
            penalty = adapt(penalty, covariance @ right_side, covariance.diagonal())
            covariance = inverse(hessian + np.diag(penalty))
        w_change = covariance @ right_side - w
        logit_change = predict(w + w_change) - logit

        # Backtracking line search.
        objective_before = objective(w, logit)
        for step_size in 0.5 ** np.arange(12):
            trial_w = w + step_size * w_change
            trial_logit = logit + step_size * logit_change
            gain = objective(trial_w, trial_logit) - objective_before
            if gain >= 0:
                w = trial_w
                logit = trial_logit
                break
        if step > 0 and gain < _TOLERANCE:
            break
    return Posterior(w.astype(np.float32), covariance.astype(np.float32)), penalty, logit


@compiled_exactly
def weighted_sums(features: Floats, weights: Floats) -> Floats:
    """Return features @ weights in float64. Unlike with BLAS, a row's result depends on nothing but that row."""
    sums = np.empty(len(features))
    unrolled = len(weights) - len(weights) % 4
    for i in range(len(features)):
        a = b = c = d = 0.0  # Four sums, so that no addition waits for the one before.
        for k in range(0, unrolled, 4):
            a += np.float64(features[i, k]) * np.float64(weights[k])
            b += np.float64(features[i, k + 1]) * np.float64(weights[k + 1])
            c += np.float64(features[i, k + 2]) * np.float64(weights[k + 2])
            d += np.float64(features[i, k + 3]) * np.float64(weights[k + 3])
        for k in range(unrolled, len(weights)):
            a += np.float64(features[i, k]) * np.float64(weights[k])
        sums[i] = (a + b) + (c + d)
    return sums


def product(rows: Floats, matrix: Floats) -> Floats:
    """Return rows @ matrix. For a single row, the threads that BLAS would wake cost more than the arithmetic."""
    if len(rows) == 1 and rows.dtype == matrix.dtype:
        return row_product(rows, matrix)
    return rows @ matrix


@compiled
def row_product(rows: Floats, matrix: Floats) -> Floats:
    total = np.zeros((1, matrix.shape[1]), matrix.dtype)
    row = rows[0]
    unrolled = len(matrix) - len(matrix) % 4
    for j in range(0, unrolled, 4):  # Four at a time, so that the total is stored less often.
        a = row[j]
        b = row[j + 1]
        c = row[j + 2]
        d = row[j + 3]
        for k in range(matrix.shape[1]):
            total[0, k] += a * matrix[j, k] + b * matrix[j + 1, k] + c * matrix[j + 2, k] + d * matrix[j + 3, k]
    for j in range(unrolled, len(matrix)):
        for k in range(matrix.shape[1]):
            total[0, k] += row[j] * matrix[j, k]
    return total
