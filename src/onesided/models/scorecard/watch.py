"""The odds, for every simple segment, that its risk has shifted without the model knowing.

This is Shiryaev's test for a change at an unknown time, run for all segments and a few sizes at once. As
cases pass, each hypothesis gains prior odds; each label in its segment multiplies them by its likelihood
ratio. So the odds of a segment from which no label comes can only grow.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from onesided._base.archive import storable
from onesided._base.arrays import Floats, Integers
from onesided._base.compiled import compiled
from onesided.models import constants
from onesided.models.laplace import log_likelihood
from onesided.models.scorecard.segments import Segments
from onesided.models.scorecard.shifts import Shift

_NONE = -1e3
"""Log odds of a change that has had no time to happen."""


@storable
@dataclass(frozen=True, eq=False)
class Watch:
    """Arrays have a row per segment and a column per size of shift.

    Attributes:
        log_odds: Of each hypothesis against no change, as of `position`.
        onset: The expected position at which the change happened, if it did.
        rate: The prior odds that a hypothesis gains each time the cases since `origin` grow by a factor e.
        origin: Per segment, the position from which its age is counted. The history counts too.
        opens: Per segment, the first position at which it may change.
    """

    segments: Segments
    sizes: Floats
    log_odds: Floats
    onset: Floats
    rate: Floats
    origin: Floats
    opens: Floats
    position: int

    @classmethod
    def start(cls, segments: Segments, shifts: tuple[Shift, ...], history: int) -> "Watch":
        """The watch at position 0."""
        plain, usual = segments.plain, len(constants.SHIFT_SIZES)
        sizes = np.array([*constants.SHIFT_SIZES, *(shift.reversal for shift in shifts)])
        rate = np.zeros((len(segments), len(sizes)))
        rate[:plain, :usual] = constants.SEGMENTS_RATE / usual / max(plain, 1)
        rate[plain, :usual] = constants.EVERYONE_RATE / usual
        rate[plain + 1 :, usual:] = np.diag(
            [constants.RETURN_RATE if shift.on else constants.RELAPSE_RATE for shift in shifts]
        )
        origin = np.r_[
            np.full(plain + 1, -max(history, constants.YOUNGEST)),
            [shift.changes[-1] - constants.YOUNGEST for shift in shifts],
        ]
        log_odds = np.full(rate.shape, _NONE)
        if history:
            log_odds[: plain + 1, :usual] = np.log(rate[: plain + 1, :usual] * constants.HISTORY_FOLDS)
        opens = np.maximum(origin + constants.YOUNGEST, 0.0)
        return cls(segments, sizes, log_odds, np.zeros(rate.shape), rate, origin * 1.0, opens, position=0)

    @cached_property
    def total_log_odds(self) -> float:
        most = self.log_odds.max()
        return float(most + np.log(np.exp(self.log_odds - most).sum()))

    def at(self, position: int) -> "Watch":
        """The watch at a later position, if no label has come."""
        if position <= self.position:
            return self
        log_odds, onset = _advance(
            self.log_odds, self.onset, self.rate, self.origin, self.opens, self.position, position
        )
        return Watch(self.segments, self.sizes, log_odds, onset, self.rate, self.origin, self.opens, position)

    def after(self, position: int, bins: Integers, evidence: Floats) -> "Watch":
        """The watch after labels whose cases were decided around `position`."""
        watch = self.at(position)
        return replace(watch, log_odds=watch.log_odds + self.segments.totals(bins, evidence))

    def after_all(self, position: Integers, bins: Integers, evidence: Floats) -> "Watch":
        """The watch after a whole stream of labels, taken in spans that are shorter the more recent."""
        watch, stop = self, len(position)
        cuts = [stop]
        while cuts[-1] > 0 and position[cuts[-1] - 1] > 0:
            cuts.append(max(cuts[-1] - max(8, (stop - cuts[-1]) // 6), int(np.searchsorted(position, 1))))
        for start, end in zip(cuts[:0:-1], cuts[-2::-1], strict=True):
            watch = watch.after(int(position[start]), bins[start:end], evidence[start:end])
        return watch

    def evidence(self, logit: Floats, target: Floats, weight: Floats) -> Floats:
        """Each label's log likelihood ratio for each size of shift."""
        shifted = log_likelihood(logit[:, None] + self.sizes, target[:, None])
        return weight[:, None] * (shifted - log_likelihood(logit, target)[:, None])


@compiled
def advanced(log_odds: float, onset: float, rate: float, origin: float, then: float, now: float) -> tuple[float, float]:
    """One hypothesis's log odds and onset, moved on from `then` to `now`."""
    if rate == 0 or now <= then or log_odds > 30:
        return log_odds, onset
    gained = rate * np.log((now - origin) / (then - origin))
    odds = np.exp(log_odds) + gained
    return np.log(odds), onset + ((then + now) / 2 - onset) * gained / odds


@compiled
def _advance(
    log_odds: Floats, onset: Floats, rate: Floats, origin: Floats, opens: Floats, then: int, now: int
) -> tuple[Floats, Floats]:
    log_odds, onset = log_odds.copy(), onset.copy()
    for k in range(len(rate)):
        for g in range(rate.shape[1]):
            moved = advanced(log_odds[k, g], onset[k, g], rate[k, g], origin[k], max(then, opens[k]), now)
            log_odds[k, g], onset[k, g] = moved
    return log_odds, onset
