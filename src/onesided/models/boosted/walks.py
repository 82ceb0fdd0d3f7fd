"""Change over time: the level of the whole book takes a random walk, whose pace the data set."""

from typing import NamedTuple

import numpy as np
import scipy

from onesided.models.boosted.tuning import BoostingTuning
from onesided.models.dated import DatedRows
from onesided.utils.arrays import Floats, Integers, thinned

_PERIODS = 48
_MAX_STEPS, _TOLERANCE = 12, 0.02
_STEADY_VARIANCE = 1.0


class Walk(NamedTuple):
    """How far each row's logit was moved at its own time; and the mean and the variance of the level now."""

    then: Floats
    now: float
    variance: float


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
        ordered, steps = np.sort(time[thinned(time, 2000)]), np.linspace(0, 1, count // 2, endpoint=False)[1:]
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
        return Walk(np.empty(0), 0.0, 0.0)
    periods = Periods.of(time, now, _PERIODS)
    size, walk = len(periods.kernel), periods.centred(rows.weight * rows.known) * (now > time.min())
    priors = np.array([_STEADY_VARIANCE + pace**2 * walk for pace in tuning.level_paces])

    level = np.zeros(size)
    for _ in range(_MAX_STEPS):
        slope, information = map(periods.totals, rows.gradient(logit + level[periods.of_row]))
        means, variances, chances = _posteriors(priors, information, slope + information * level)
        move = chances @ means - level
        level += move / max(1, abs(move).max())
        if abs(move).max() < _TOLERANCE:
            break
    variance = chances @ (variances + (means[:, -1] - level[-1]) ** 2)
    variance -= 1 / (information.sum() + 1 / _STEADY_VARIANCE)  # The scorecard's intercept has this part already.
    return Walk(level[periods.of_row], float(level[-1]), float(max(variance, 0)))


def _posteriors(priors: Floats, information: Floats, pull: Floats) -> tuple[Floats, Floats, Floats]:
    """Combine a Gaussian likelihood of each period's level with each of several prior covariances.

    Returns each posterior's mean, the variance of its last entry, and the chance that its prior is the right one.
    """
    scaled = np.eye(len(pull)) + priors * information
    solved = np.linalg.solve(scaled, np.stack([priors @ pull, priors[..., -1]], axis=-1))
    means, variances = solved[..., 0], solved[:, -1, 1]
    return means, variances, scipy.special.softmax((means @ pull - np.linalg.slogdet(scaled)[1]) / 2)
