"""Slow change over time: the book's level, and each column's effect, take random walks whose pace the data set."""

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
    """How far each row's logit was moved at its own time; and the mean and covariance of the walk now."""

    then: Floats
    now: Floats
    covariance: Floats


class Periods(NamedTuple):
    """The period of each row, and the covariance between periods of a random walk that gains a variance of 1 in all.

    The last period is the present, and has no rows.
    """

    of_row: Integers
    kernel: Floats

    @classmethod
    def of(cls, time: Floats, now: float, count: int) -> "Periods":
        """Cut time into about `count` periods, none of which is very long or holds very many of the rows."""
        time = (time - time.min()) / max(now - time.min(), 1e-9)
        ordered = np.sort(time[thinned(time, 2000)])
        steps = np.linspace(0, 1, count // 2, endpoint=False)[1:]
        period = np.unique(np.r_[steps, ordered[(steps * len(ordered)).astype(int)]]).searchsorted(time, side="right")
        sizes = np.bincount(period)
        middle = np.r_[np.bincount(period, time)[sizes > 0] / sizes[sizes > 0], 1]
        return cls((np.cumsum(sizes > 0) - 1)[period], np.minimum.outer(middle, middle))

    def totals(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.of_row, values, len(self.kernel)))

    def centred(self, information: Floats) -> Floats:
        """The kernel of the walk less its mean over the labels, which the steady part of the model holds."""
        share = self.totals(information + 1e-12)
        less_mean = np.eye(len(share)) - share / share.sum()
        return np.asarray(less_mean @ self.kernel @ less_mean.T)


def level_walk(rows: DatedRows, logit: Floats, decided: int, tuning: BoostingTuning) -> Walk:
    """Estimate how the level of the whole book has moved, beyond what `logit` says of each row.

    The level is a constant and a random walk. The result is averaged over the paces of the walk, each weighted by how
    well it predicts the outcomes.
    """
    time, now = rows.clock(decided)
    if not len(rows):
        return Walk(np.empty(0), np.zeros(1), np.zeros((1, 1)))
    periods = Periods.of(time, now, _LEVEL_PERIODS)
    size = len(periods.kernel)
    walk = periods.centred(rows.weight * rows.known) * (now > time.min())
    priors = np.array([_STEADY_VARIANCE + pace**2 * walk for pace in tuning.level_paces])

    level = np.zeros(size)
    for _ in range(_MAX_STEPS):
        slope, information = map(periods.totals, rows.gradient(logit + level[periods.of_row]))
        means, covariances, chances = _posteriors(priors, np.diag(information), slope + information * level)
        move = chances @ means - level
        level += move / max(1, abs(move).max())
        if abs(move).max() < _TOLERANCE:
            break
    variance = chances @ (covariances[:, -1, -1] + (means[:, -1] - level[-1]) ** 2)
    variance -= 1 / (information.sum() + 1 / _STEADY_VARIANCE)  # The scorecard's intercept has this part already.
    return Walk(level[periods.of_row], level[-1:], np.array([[max(variance, 0)]]))


def column_walk(rows: DatedRows, logit: Floats, directions: Floats, decided: int, tuning: BoostingTuning) -> Walk:
    """Estimate how the weights of `directions` have moved: of standardised features, and last of the whole score."""
    width = directions.shape[1]
    time, now = rows.clock(decided)
    if not (len(rows) and now > time.min()):
        return Walk(np.zeros(len(rows)), np.zeros(width), np.zeros((width, width)))
    periods = Periods.of(time, now, _COLUMN_PERIODS)
    slope, information = rows.gradient(logit)
    members = [np.flatnonzero(periods.of_row == k) for k in range(len(periods.kernel))]
    hessian = scipy.linalg.block_diag(*(laplace.gram(directions[each], information[each]) for each in members))
    pull = np.concatenate([slope[each] @ directions[each] for each in members])

    kernel = periods.centred(information)
    is_score = np.arange(width) == width - 1
    paces = [
        np.where(is_score, own, pace / np.sqrt(width)) for pace in tuning.column_paces for own in tuning.score_paces
    ]
    priors = np.array([np.kron(kernel, np.diag(pace**2)) for pace in paces])
    means, covariances, chances = _posteriors(priors, hessian, pull, last=width)
    path = (chances @ means).reshape(-1, width)
    return Walk(np.vecdot(directions, path[periods.of_row]), path[-1], np.tensordot(chances, covariances, 1))


def _posteriors(priors: Floats, hessian: Floats, pull: Floats, last: int = 1) -> tuple[Floats, Floats, Floats]:
    """Combine a Gaussian likelihood with each of several prior covariances.

    Returns each posterior's mean, the covariance of its `last` entries, and the chance that its prior is the right one.
    """
    scaled = np.eye(len(pull)) + priors @ hessian
    solved = np.linalg.solve(scaled, np.concatenate([(priors @ pull)[..., None], priors[..., -last:]], axis=-1))
    means = solved[..., 0]
    covariances = solved[:, -last:, 1:]
    return means, covariances, scipy.special.softmax((means @ pull - np.linalg.slogdet(scaled)[1]) / 2)
