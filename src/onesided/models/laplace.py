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
        factor = shrinkage(features @ self.covariance, features, curvature(logit) * weight)
        covariance = self.covariance - factor.T @ factor
        slope = (weight * (target - expit(logit))).astype(np.float32) @ features
        return Posterior(self.weights + covariance @ slope, covariance)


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

    Each label in turn takes off s s' / (1 / h + z' s), with s = S z under the covariance left by those before.
    """
    factor = spread.copy()
    for i in range(len(factor)):
        for j in range(i):
            overlap = dot(factor[j], features[i])
            for k in range(factor.shape[1]):
                factor[i, k] -= overlap * factor[j, k]
        # The small excess keeps rounding from taking a variance below 0.
        factor[i] /= np.sqrt(1 / information[i] + max(dot(factor[i], features[i]), 0) * (1 + 1e-5))
    return factor


@compiled
def dot(first: Floats, second: Floats) -> float:
    total: float = first[0] * second[0]
    for k in range(1, len(first)):
        total += first[k] * second[k]
    return total


def inverse(precision: Floats) -> Floats:
    """Invert a matrix that is positive definite up to rounding.

    With hundreds of nearly equal features, float32's errors can add up to more than `gram` allows for.
    """
    for excess in (0, 1e-4, 1e-3, 1e-2):
        root, failed = scipy.linalg.lapack.dpotrf(
            precision + np.diag(excess * precision.diagonal()) if excess else precision, True
        )
        if not failed:
            break
    else:
        raise np.linalg.LinAlgError("The precision matrix is not positive definite.")
    lower, _ = scipy.linalg.lapack.dpotri(root, lower=True, overwrite_c=True)
    whole: Floats = lower + lower.T
    whole.flat[:: len(whole) + 1] /= 2
    return whole


def spans(count: int) -> list[slice]:
    """Split `count` rows into slices whose features fit in the processor's cache. There is always at least one."""
    return [slice(start, start + _CHUNK) for start in range(0, count or 1, _CHUNK)]


def gram(features: Floats, information: Floats) -> Floats:
    """Return Z' diag(information) Z, where Z is `features`."""
    scaled = features * np.sqrt(information).astype(features.dtype)[:, None]
    total: Floats = (scaled.T @ scaled).astype(float)
    # Covers float32's rounding, which could otherwise outweigh a weak prior when there are many rows.
    total.flat[:: len(total) + 1] *= 1 + 1e-5
    return total


class Likelihood(Protocol):
    def log_likelihood(self, logit: Floats) -> float:
        """The log likelihood of all rows at these logits."""
        ...

    def gradient(self, logit: Floats) -> tuple[Floats, Floats]:
        """The slope of each row's log likelihood, and the information in the row."""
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

    def project(values: Floats) -> Floats:
        single = values.astype(np.float32)
        return sum((single[rows] @ features).astype(float) for rows, features in chunks())  # type: ignore[return-value]

    def predict(w: Floats) -> Floats:
        single = w.astype(np.float32)
        linear: Floats = np.concatenate([features @ single for _, features in chunks()]).astype(float)
        return linear + offset

    def objective(w: Floats, logit: Floats) -> float:
        return float(likelihood.log_likelihood(logit) - penalty @ w**2 / 2)

    w = np.zeros(len(penalty))
    logit = start
    measured_at = None
    for step in range(_MAX_STEPS):
        residual, information = likelihood.gradient(logit)
        if measured_at is None or abs(information - measured_at).sum() > 0.15 * information.sum():
            hessian = sum(gram(features, information[rows]) for rows, features in chunks())
            measured_at = information
            covariance = inverse(hessian + np.diag(penalty))
        # The guess need not be one that the features can give, so the first step is least squares onto it.
        pull = project(residual) + hessian @ w if step else project(residual + information * (logit - offset))
        if adapt and step < 2:
            penalty = adapt(penalty, covariance @ pull, covariance.diagonal())
            covariance = inverse(hessian + np.diag(penalty))
        if step == 0:
            logit = np.full(len(start), offset, dtype=float)
        move = covariance @ pull - w
        change = predict(w + move) - logit
        before = objective(w, logit)
        for size in 0.5 ** np.arange(12):
            gain = objective(w + size * move, logit + size * change) - before
            if gain >= 0:
                w = w + size * move
                logit = logit + size * change
                break
        if step > 0 and gain < _TOLERANCE:
            break
    return Posterior(w.astype(np.float32), covariance.astype(np.float32)), penalty, logit


@compiled_exactly
def weighted_sums(features: Floats, weights: Floats) -> Floats:
    """Return features @ weights in float64. Unlike with BLAS, a row's result depends on nothing but that row."""
    sums = np.empty(len(features))
    whole = len(weights) - len(weights) % 4
    for i in range(len(features)):
        a = b = c = d = 0.0  # Four sums, so that no addition waits for the one before.
        for k in range(0, whole, 4):
            a += np.float64(features[i, k]) * np.float64(weights[k])
            b += np.float64(features[i, k + 1]) * np.float64(weights[k + 1])
            c += np.float64(features[i, k + 2]) * np.float64(weights[k + 2])
            d += np.float64(features[i, k + 3]) * np.float64(weights[k + 3])
        for k in range(whole, len(weights)):
            a += np.float64(features[i, k]) * np.float64(weights[k])
        sums[i] = (a + b) + (c + d)
    return sums


def product(rows: Floats, matrix: Floats) -> Floats:
    """Return rows @ matrix. For a single row, the threads that BLAS would wake cost more than the arithmetic."""
    return row_product(rows, matrix) if len(rows) == 1 and rows.dtype == matrix.dtype else rows @ matrix


@compiled
def row_product(rows: Floats, matrix: Floats) -> Floats:
    total = np.zeros((1, matrix.shape[1]), matrix.dtype)
    row = rows[0]
    last = len(matrix) - len(matrix) % 4
    for j in range(0, last, 4):  # Four at a time, so that the total is stored less often.
        a = row[j]
        b = row[j + 1]
        c = row[j + 2]
        d = row[j + 3]
        for k in range(matrix.shape[1]):
            total[0, k] += a * matrix[j, k] + b * matrix[j + 1, k] + c * matrix[j + 2, k] + d * matrix[j + 3, k]
    for j in range(last, len(matrix)):
        for k in range(matrix.shape[1]):
            total[0, k] += row[j] * matrix[j, k]
    return total
