"""What one segment's outcomes say about its spells: when each began and ended, and whether one is going on."""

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
        """The shift that gives a case with this usual logit its expected risk now."""
        risk = self.over * expit(-logit) + self.going_on @ expit(-logit - SHIFTS)
        good = self.over * expit(logit) + self.going_on @ expit(logit + SHIFTS)
        return float(np.log(good / risk) - logit)

    @property
    def variance(self) -> float:
        return float(self.going_on @ SHIFTS**2 - (self.going_on @ SHIFTS) ** 2)


class Prior(NamedTuple):
    """What is expected of spells before any outcome is seen.

    Attributes:
        log_odds: Those of one spell, by its first period, its last period and its size.
        short: The length of a short spell.
    """

    log_odds: Floats
    short: float

    @classmethod
    def of(cls, timeline: Timeline, tuning: ScorecardTuning) -> "Prior":
        """A spell lasts beyond the age a with the chance (1 + a / short) to the power of minus its rate of ending.

        So the longer one has lasted, the longer it is expected to go on.
        """
        short = max(_SHORT, _SHORT_SHARE * (timeline.now - timeline.starts[0]))
        middles = timeline.middles
        age = np.log1p((middles[None, :] - middles[:, None]).clip(min=0) / short)
        lasted = np.exp(-age[:, :, None] * np.array([tuning.recovery_rate, tuning.relapse_rate]))
        length = np.log(-np.diff(lasted, axis=1, append=0) + 1e-30)[:, :, (SHIFTS > 0).astype(int)]
        start = np.log(tuning.repeat_rate * timeline.growth + 1e-30)
        size = np.exp(-((SHIFTS / tuning.shift_sd) ** 2) / 2)
        return cls(start[:, None, None] + length + np.log(size / size.sum()), short)


def course_of(evidence: Floats, timeline: Timeline, prior: Prior) -> Course:
    """Sum over all the ways in which spells may have come and gone, by the forward and backward recursions.

    Args:
        evidence: The log likelihood ratio of each period's outcomes, for each of `SHIFTS`.
    """
    count = len(timeline)
    total = np.vstack([np.zeros(len(SHIFTS)), evidence.cumsum(axis=0)])
    # One spell, by its first period, its last period and its size.
    spell = prior.log_odds + total[None, 1:] - total[:-1, None]
    most = spell.max(axis=2)
    by_size = np.exp((spell - most[:, :, None]).clip(min=-60).astype(np.float32))
    any_size = most + np.log(by_size.sum(axis=2))

    before = np.zeros(count + 1)
    after = np.zeros(count + 1)
    for j in range(count):
        before[j + 1] = np.logaddexp.reduce(before[: j + 1] + any_size[: j + 1, j], initial=before[j])
    for i in reversed(range(count)):
        after[i] = np.logaddexp.reduce(any_size[i, i:] + after[i + 1 :], initial=after[i + 1])

    scale = np.triu(np.exp(np.triu(before[:-1, None] + most + after[None, 1:] - before[-1])))
    starting = np.einsum("ijg,ij->ig", by_size, scale)
    ending = np.einsum("ijg,ij->jg", by_size, scale)
    going_on = starting.cumsum(axis=0) - ending.cumsum(axis=0) + ending
    # A spell is the latest if none follows it.
    latest = np.triu(np.exp(np.triu(before[:-1, None] + any_size - before[-1]))) + 1e-300
    born = np.average(timeline.middles, weights=latest.sum(axis=1)) - prior.short
    ended = np.average(timeline.starts[1:], weights=latest.sum(axis=0)[:-1])
    return Course(going_on @ SHIFTS, ending[-1], float(np.exp(before[-2] - before[-1])), float(born), float(ended))
