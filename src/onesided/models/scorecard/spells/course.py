"""The posterior of one segment's spells: when each began and ended, and whether one is going on.

This is a hidden semi-Markov model over the periods of a `Timeline`. A spell shifts the segment's logit by a constant.
"""

from typing import NamedTuple

import numpy as np

from onesided.models.scorecard.spells.timeline import Timeline
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.utils.arrays import Floats, expit

SHIFTS = np.array([-6, -5.25, -4.5, -3.75, -3, -2.25, -1.6, -1, -0.5, 0.5, 1, 1.6, 2.5, 3.5, 5])
"""The sizes that a spell may have, in logits."""
_SHORT, _SHORT_SHARE = 50, 0.02
"""A spell seldom ends before this many cases have passed, or this share of all if that is more."""


class Course(NamedTuple):
    """The posterior of a segment's spells.

    Attributes:
        path: The mean shift of its logit in each period.
        going_on: For each of `SHIFTS`, the chance that a spell of that size is going on now.
        over: The chance that none is.
        born: When the latest spell began, less the length of a short one. Its age is counted from then.
        ended: When the latest spell ended, if it has.
    """

    path: Floats
    going_on: Floats
    over: float
    born: float
    ended: float

    def shift(self, logit: float) -> float:
        """Return logit(E[p]) - `logit`, where p is the present chance of good for a case with this usual logit."""
        risk = self.over * expit(-logit) + self.going_on @ expit(-logit - SHIFTS)
        good = self.over * expit(logit) + self.going_on @ expit(logit + SHIFTS)
        return float(np.log(good / risk) - logit)

    @property
    def variance(self) -> float:
        return float(self.going_on @ SHIFTS**2 - (self.going_on @ SHIFTS) ** 2)


class Prior(NamedTuple):
    """What is expected of spells before any outcome is seen.

    Attributes:
        log_odds: The prior log odds of one spell, indexed by its first period, its last period and its size.
        short: The length of a short spell, in cases.
    """

    log_odds: Floats
    short: float

    @classmethod
    def of(cls, timeline: Timeline, tuning: ScorecardTuning) -> "Prior":
        """Build the prior: a spell's size is Gaussian, and its length has a Lomax (Pareto II) distribution.

        P(length > a) = (1 + a / short)^-rate, so the longer a spell has lasted, the longer it is expected to go on.
        """
        short = max(_SHORT, _SHORT_SHARE * (timeline.now - timeline.starts[0]))
        middles = timeline.middles
        age = (middles[None, :] - middles[:, None]).clip(min=0)
        log_age = np.log1p(age / short)
        ending_rates = np.array([tuning.recovery_rate, tuning.relapse_rate])  # Of a bad spell, and of a good one.
        survival = np.exp(-log_age[:, :, None] * ending_rates)
        p_length = -np.diff(survival, axis=1, append=0)
        is_good_spell = (SHIFTS > 0).astype(int)
        log_p_length = np.log(p_length + 1e-30)[:, :, is_good_spell]

        log_start_odds = np.log(tuning.repeat_rate * timeline.growth + 1e-30)
        size_density = np.exp(-((SHIFTS / tuning.shift_sd) ** 2) / 2)
        log_p_size = np.log(size_density / size_density.sum())
        return cls(log_start_odds[:, None, None] + log_p_length + log_p_size, short)


def course_of(evidence: Floats, timeline: Timeline, prior: Prior) -> Course:
    """Sum over all the ways in which spells may have come and gone, by the forward and backward recursions.

    Args:
        evidence: The log likelihood ratio of each period's outcomes, for each of `SHIFTS`.
    """
    count = len(timeline)
    cumulative = np.vstack([np.zeros(len(SHIFTS)), evidence.cumsum(axis=0)])
    # The log odds of one spell, by its first period i, its last period j and its size g. Then the sum over sizes.
    log_spell = prior.log_odds + cumulative[None, 1:] - cumulative[:-1, None]
    log_best_size = log_spell.max(axis=2)
    relative_odds = np.exp((log_spell - log_best_size[:, :, None]).clip(min=-60).astype(np.float32))
    log_any_size = log_best_size + np.log(relative_odds.sum(axis=2))

    # forward[t] sums the odds of all sets of spells before period t, and backward[t] of those from t on, as logs.
    forward = np.zeros(count + 1)
    backward = np.zeros(count + 1)
    for j in range(count):
        forward[j + 1] = np.logaddexp.reduce(forward[: j + 1] + log_any_size[: j + 1, j], initial=forward[j])
    for i in reversed(range(count)):
        backward[i] = np.logaddexp.reduce(log_any_size[i, i:] + backward[i + 1 :], initial=backward[i + 1])
    log_total = forward[-1]

    # By period and size, the chance that a spell starts, ends, or is going on.
    p_best_size = _exp_of_upper_triangle(forward[:-1, None] + log_best_size + backward[None, 1:] - log_total)
    starting = np.einsum("ijg,ij->ig", relative_odds, p_best_size)
    ending = np.einsum("ijg,ij->jg", relative_odds, p_best_size)
    going_on = starting.cumsum(axis=0) - ending.cumsum(axis=0) + ending

    # A spell is the latest if none follows it, so there is no backward term.
    p_latest = _exp_of_upper_triangle(forward[:-1, None] + log_any_size - log_total) + 1e-300
    born = np.average(timeline.middles, weights=p_latest.sum(axis=1)) - prior.short
    ended = np.average(timeline.starts[1:], weights=p_latest.sum(axis=0)[:-1])
    return Course(
        path=going_on @ SHIFTS,
        going_on=ending[-1],
        over=float(np.exp(forward[-2] - log_total)),
        born=float(born),
        ended=float(ended),
    )


def _exp_of_upper_triangle(log_p: Floats) -> Floats:
    """Entries below the diagonal would be spells that end before they start. They give 0, and cannot overflow."""
    return np.triu(np.exp(np.triu(log_p)))
