"""The odds, for every candidate segment, that its risk now differs from what the model says.

This is Shiryaev's test for a change at an unknown time, run for all candidates and a few sizes at once. As cases pass,
each hypothesis gains prior odds. Each outcome in its segment multiplies them by its likelihood ratio. So the odds of a
segment from which no outcome comes can only grow, and that is how what is known of it goes stale.
"""

from dataclasses import dataclass, replace

import numpy as np

from onesided.models.scorecard.spells.candidates import Candidates
from onesided.utils.arrays import Floats, Integers
from onesided.utils.compiled import compiled

SIZES = np.array([-4.0, -2.0, -0.8, 1.0, 2.5, 5.0])
"""The sizes of change that are watched for, in logits."""


@dataclass(frozen=True, eq=False)
class Odds:
    """The state of each hypothesis of change. Arrays have a row for each candidate and a column for each size.

    Attributes:
        log_odds: The log odds of the hypothesis against no change, as of `position`.
        onset: The expected position at which the change came, if it did.
        rate: The prior odds that the hypothesis gains each time the cases since `origin` grow by a factor e.
        origin: For each candidate, the position from which its age is counted.
    """

    log_odds: Floats
    onset: Floats
    rate: Floats
    origin: Floats
    position: int

    def at(self, position: int) -> "Odds":
        """Advance the odds to a later position, with no new outcomes."""
        if position <= self.position:
            return self
        log_odds, onset = _advance(self.log_odds, self.onset, self.rate, self.origin, self.position, position)
        return replace(self, log_odds=log_odds, onset=onset, position=position)


@dataclass(frozen=True, eq=False)
class Watch:
    """A running change-point test on each candidate segment.

    Attributes:
        sizes: The size of the change for each column of the odds.
        alarm: For each candidate, the log odds above which a full fit is due.
        heaviest: The greatest sample weight of any row. Evidence is divided by it, since one row that stands for ten
            cases is still only one observation.
    """

    candidates: Candidates
    sizes: Floats
    odds: Odds
    alarm: Floats
    heaviest: float

    @property
    def alarmed(self) -> bool:
        return bool((self.odds.log_odds > self.alarm[:, None]).any())

    def after(self, position: int, bins: Integers, evidence: Floats, weight: Floats) -> "Watch":
        """Update the odds with the outcomes of cases that were decided around `position`.

        `bins` places the cases among the candidates, and `evidence` has their log likelihood ratios for each size.
        """
        odds = self.odds.at(position)
        heaviest = float(weight.max(initial=self.heaviest))
        weighted_evidence = evidence * (weight / heaviest)[:, None]
        log_odds = odds.log_odds + self.candidates.totals(bins, weighted_evidence)
        return replace(self, odds=replace(odds, log_odds=log_odds), heaviest=heaviest)


@compiled
def advanced(log_odds: float, onset: float, rate: float, origin: float, then: float, now: float) -> tuple[float, float]:
    """Advance one hypothesis from position `then` to `now`, and return its log odds and its expected onset."""
    if rate == 0 or now <= then or log_odds > 30:
        return log_odds, onset
    gained = rate * np.log((now - origin) / (then - origin))
    odds = np.exp(log_odds) + gained
    return np.log(odds), onset + ((then + now) / 2 - onset) * gained / odds


@compiled
def _advance(
    log_odds: Floats, onset: Floats, rate: Floats, origin: Floats, then: int, now: int
) -> tuple[Floats, Floats]:
    log_odds = log_odds.copy()
    onset = onset.copy()
    for k in range(len(rate)):
        for g in range(rate.shape[1]):
            log_odds[k, g], onset[k, g] = advanced(log_odds[k, g], onset[k, g], rate[k, g], origin[k], then, now)
    return log_odds, onset
