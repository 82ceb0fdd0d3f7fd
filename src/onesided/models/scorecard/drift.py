"""The odds, for every simple segment, that its risk has shifted without the model knowing.

This is Shiryaev's test for a change at an unknown time, run for all segments and a few sizes at once. As
cases pass, each hypothesis gains prior odds; each label in its segment multiplies them by its likelihood
ratio. So the odds of a segment from which no label comes can only grow.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from onesided.models.laplace import log_likelihood
from onesided.models.scorecard.change_points import ChangePoint
from onesided.models.scorecard.segments import Segments
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.utils.arrays import Floats, Integers
from onesided.utils.compiled import compiled

_MIN_LOG_ODDS = -1e3
"""The log odds of a change that has had no time to happen."""


@dataclass(frozen=True, eq=False)
class DriftDetector:
    """The odds of each hypothesis of drift. Arrays have a row per segment and a column per size of shift.

    Attributes:
        log_odds: The log odds of each hypothesis against no change, as of `position`.
        onset: The expected position at which the change happened, if it did.
        rate: The prior odds that a hypothesis gains each time the cases since `origin` grow by a factor e.
        origin: Per segment, the position from which its age is counted. The history counts too.
        opens: Per segment, the first position at which it may change.
        heaviest: The greatest sample weight of any label so far. Evidence is divided by it: one row that stands for ten
            cases, or is missing in their place, is far less than ten cases' evidence.
    """

    segments: Segments
    sizes: Floats
    log_odds: Floats
    onset: Floats
    rate: Floats
    origin: Floats
    opens: Floats
    position: int
    heaviest: float = 1.0

    @classmethod
    def start(
        cls, segments: Segments, shifts: tuple[ChangePoint, ...], history: int, tuning: ScorecardTuning
    ) -> "DriftDetector":
        """Return the detector as it is before the first decision, after a history of `history` cases."""
        plain, usual = segments.plain, len(tuning.shift_sizes)
        sizes = np.array([*tuning.shift_sizes, *(shift.reversal for shift in shifts)])
        rate = np.zeros((len(segments), len(sizes)))
        rate[:plain, :usual] = tuning.segments_rate / usual / max(plain, 1)
        rate[plain, :usual] = tuning.everyone_rate / usual
        rate[plain + 1 :, usual:] = np.diag(
            [tuning.return_rate if shift.on else tuning.relapse_rate for shift in shifts]
        )
        origin = np.r_[
            np.full(plain + 1, -max(history, tuning.youngest)),
            [shift.changes[-1] - tuning.youngest for shift in shifts],
        ]
        log_odds = np.full(rate.shape, _MIN_LOG_ODDS)
        if history:
            log_odds[: plain + 1, :usual] = np.log(rate[: plain + 1, :usual] * tuning.history_folds)
        opens = np.maximum(origin + tuning.youngest, 0.0)
        return cls(segments, sizes, log_odds, np.zeros(rate.shape), rate, origin * 1.0, opens, position=0)

    @cached_property
    def total_log_odds(self) -> float:
        most = self.log_odds.max()
        return float(most + np.log(np.exp(self.log_odds - most).sum()))

    def at(self, position: int) -> "DriftDetector":
        """Advance the detector to a later position, with no new labels."""
        if position <= self.position:
            return self
        log_odds, onset = _advance(
            self.log_odds, self.onset, self.rate, self.origin, self.opens, self.position, position
        )
        return replace(self, log_odds=log_odds, onset=onset, position=position)

    def after(self, position: int, bins: Integers, evidence: Floats) -> "DriftDetector":
        """Update the detector with labels whose cases were decided around `position`."""
        detector = self.at(position)
        return replace(detector, log_odds=detector.log_odds + self.segments.totals(bins, evidence))

    def after_all(self, position: Integers, bins: Integers, evidence: Floats) -> "DriftDetector":
        """Update the detector with a whole stream of labels, in batches that are smaller the more recent they are."""
        detector, stop = self, len(position)
        cuts = [stop]
        while cuts[-1] > 0 and position[cuts[-1] - 1] > 0:
            cuts.append(max(cuts[-1] - max(8, (stop - cuts[-1]) // 6), int(np.searchsorted(position, 1))))
        for start, end in zip(cuts[:0:-1], cuts[-2::-1], strict=True):
            detector = detector.after(int(position[start]), bins[start:end], evidence[start:end])
        return detector

    def for_weights(self, weight: Floats) -> "DriftDetector":
        """The detector, made ready for labels with these sample weights."""
        heaviest = float(weight.max(initial=self.heaviest))
        return self if heaviest == self.heaviest else replace(self, heaviest=heaviest)

    def evidence(self, logit: Floats, target: Floats, weight: Floats) -> Floats:
        """Return each label's log likelihood ratio for each size of shift."""
        shifted = log_likelihood(logit[:, None] + self.sizes, target[:, None])
        return weight[:, None] / self.heaviest * (shifted - log_likelihood(logit, target)[:, None])


@compiled
def advanced(log_odds: float, onset: float, rate: float, origin: float, then: float, now: float) -> tuple[float, float]:
    """Advance one hypothesis from position `then` to `now`, and return its log odds and expected onset."""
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
