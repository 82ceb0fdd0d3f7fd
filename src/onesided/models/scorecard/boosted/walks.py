"""Slow change over time: the book's level and the columns' effects take Gaussian random walks.

A walk's pace is its standard deviation over the book's whole life, in logits. Estimates are averaged over a few paces,
each weighted by its marginal likelihood (Bayesian model averaging).
"""

from typing import NamedTuple

import numpy as np
import scipy

from onesided.models import laplace
from onesided.models.dated import DatedRows
from onesided.models.scorecard.boosted.tuning import BoostingTuning
from onesided.utils.arrays import Floats, Integers, thinned

_LEVEL_PERIODS, _COLUMN_PERIODS = 48, 8
_MAX_STEPS, _TOLERANCE = 12, 0.02
_STEADY_VARIANCE = 1.0


class Walk(NamedTuple):
    """The posterior of a random walk.

    Attributes:
        then: What the walk added to each row's logit when the row was decided.
        now, covariance: The mean and the covariance of the walk's present value.
    """

    then: Floats
    now: Floats
    covariance: Floats


class Periods(NamedTuple):
    """Time cut into periods. The last period is the present, and has no rows.

    Attributes:
        of_row: The period of each row.
        kernel: The covariance min(s, t) of Brownian motion between the periods, with time running from 0 to 1.
    """

    of_row: Integers
    kernel: Floats

    @classmethod
    def of(cls, time: Floats, now: float, count: int) -> "Periods":
        """Cut time into about `count` periods, none of which is very long or holds very many of the rows."""
        time = (time - time.min()) / max(now - time.min(), 1e-9)
        ordered = np.sort(time[thinned(time, 2000)])
        even_cuts = np.linspace(0, 1, count // 2, endpoint=False)[1:]
        quantile_cuts = ordered[(even_cuts * len(ordered)).astype(int)]
        cuts = np.unique(np.r_[even_cuts, quantile_cuts])
        period = cuts.searchsorted(time, side="right")

        sizes = np.bincount(period)
        occupied = sizes > 0
        mean_time = np.r_[np.bincount(period, time)[occupied] / sizes[occupied], 1]
        renumbered = np.cumsum(occupied) - 1
        return cls(renumbered[period], np.minimum.outer(mean_time, mean_time))

    def totals(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.of_row, values, len(self.kernel)))

    def centred(self, information: Floats) -> Floats:
        """Return the covariance between periods of the centred walk, which is the walk less its mean over the rows.

        That mean is weighted by `information`. The model's constant weights already hold it.
        """
        share = self.totals(information + 1e-12)
        centring = np.eye(len(share)) - share / share.sum()
        return np.asarray(centring @ self.kernel @ centring.T)


def level_walk(rows: DatedRows, logit: Floats, decided: int, tuning: BoostingTuning) -> Walk:
    """Estimate how the level of the whole book has moved, beyond what `logit` says of each row.

    The level is a constant plus a random walk, fitted by Newton's method. The result is averaged over the paces of the
    walk, each weighted by its marginal likelihood. `decided` is the present time, where time is counted in cases.
    """
    time, now = rows.clock(decided)
    if not len(rows):
        return Walk(np.empty(0), np.zeros(1), np.zeros((1, 1)))
    periods = Periods.of(time, now, _LEVEL_PERIODS)
    size = len(periods.kernel)
    kernel = periods.centred(rows.weight * rows.known) if now > time.min() else np.zeros((size, size))
    priors = np.array([_STEADY_VARIANCE + pace**2 * kernel for pace in tuning.level_paces])

    level = np.zeros(size)
    for _ in range(_MAX_STEPS):
        row_slope, row_information = rows.gradient(logit + level[periods.of_row])
        slope = periods.totals(row_slope)
        information = periods.totals(row_information)
        means, covariances, pace_weights = _posteriors(priors, np.diag(information), slope + information * level)
        move = pace_weights @ means - level
        largest_move = abs(move).max()
        level += move / max(1, largest_move)
        if largest_move < _TOLERANCE:
            break
    # The law of total variance, over the paces.
    variance = pace_weights @ (covariances[:, -1, -1] + (means[:, -1] - level[-1]) ** 2)
    variance -= 1 / (information.sum() + 1 / _STEADY_VARIANCE)  # The scorecard's intercept has this part already.
    return Walk(then=level[periods.of_row], now=level[-1:], covariance=np.array([[max(variance, 0)]]))


def column_walk(rows: DatedRows, logit: Floats, directions: Floats, decided: int, tuning: BoostingTuning) -> Walk:
    """Estimate time-varying weights for some features, by one Newton step from `logit`.

    `directions` holds those features, standardised, with a row per case. Its last column is the whole score, which
    has paces of its own.
    """
    width = directions.shape[1]
    time, now = rows.clock(decided)
    if not (len(rows) and now > time.min()):
        return Walk(np.zeros(len(rows)), np.zeros(width), np.zeros((width, width)))
    periods = Periods.of(time, now, _COLUMN_PERIODS)
    slope, information = rows.gradient(logit)
    members = [np.flatnonzero(periods.of_row == k) for k in range(len(periods.kernel))]
    blocks = [laplace.gram(directions[in_period], information[in_period]) for in_period in members]
    hessian = scipy.linalg.block_diag(*blocks)
    gradient = np.concatenate([slope[in_period] @ directions[in_period] for in_period in members])

    kernel = periods.centred(information)
    is_score = np.arange(width) == width - 1
    paces = [
        np.where(is_score, score_pace, column_pace / np.sqrt(width))
        for column_pace in tuning.column_paces
        for score_pace in tuning.score_paces
    ]
    priors = np.array([np.kron(kernel, np.diag(pace**2)) for pace in paces])
    means, covariances, pace_weights = _posteriors(priors, hessian, gradient, last=width)
    path = (pace_weights @ means).reshape(-1, width)
    return Walk(
        then=np.vecdot(directions, path[periods.of_row]),
        now=path[-1],
        covariance=np.tensordot(pace_weights, covariances, 1),
    )


def _posteriors(priors: Floats, hessian: Floats, gradient: Floats, last: int = 1) -> tuple[Floats, Floats, Floats]:
    """Combine the log likelihood g'x - x'Hx / 2 with each of several priors x ~ N(0, K).

    The posterior covariance is (I + K H)^-1 K, a form that allows a singular K. The mean is that times g.

    Returns:
        For each prior: the posterior mean, the covariance of its `last` entries, and the prior's posterior probability.
    """
    system = np.eye(len(gradient)) + priors @ hessian
    right_sides = np.concatenate([(priors @ gradient)[..., None], priors[..., -last:]], axis=-1)
    solved = np.linalg.solve(system, right_sides)
    means = solved[..., 0]
    covariances = solved[:, -last:, 1:]
    _, log_determinant = np.linalg.slogdet(system)
    log_marginal_likelihood = (means @ gradient - log_determinant) / 2
    return means, covariances, scipy.special.softmax(log_marginal_likelihood)
