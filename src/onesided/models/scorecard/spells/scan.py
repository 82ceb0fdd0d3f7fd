"""One pass over a book's outcomes, which weighs every candidate segment against every stretch of time."""

from typing import NamedTuple

import numpy as np

from onesided.models.scorecard.spells.timeline import Timeline
from onesided.utils.arrays import Floats, Integers
from onesided.utils.compiled import compiled

_NEGLIGIBLE = -20.0


class Scan(NamedTuple):
    """What the outcomes say for each candidate (a row) and each size of change (a column).

    Attributes:
        peak: The log odds of the likeliest single spell, whether or not it is over.
        first, last: The first and the last period of that spell.
        log_odds: The log odds that a change has come and still holds.
        onset: The expected time of that change.
    """

    peak: Floats
    first: Integers
    last: Integers
    log_odds: Floats
    onset: Floats

    @classmethod
    def of(cls, evidence: Floats, rate: Floats, timeline: Timeline) -> "Scan":
        """Scan log likelihood ratios by period, candidate and size. `rate` has each hypothesis's prior odds."""
        peak, first, last, log_odds, onset = _scan(evidence, np.log(timeline.growth + 1e-30), timeline.middles)
        return cls(peak + np.log(rate), first, last, log_odds + np.log(rate), onset.clip(min=0))


@compiled
def _scan(evidence: Floats, log_growth: Floats, middles: Floats) -> tuple[Floats, Integers, Integers, Floats, Floats]:
    periods, count, sizes = evidence.shape
    peak = np.empty((count, sizes))
    log_odds = np.empty((count, sizes))
    onset = np.empty((count, sizes))
    first = np.zeros((count, sizes), np.int64)
    last = np.zeros((count, sizes), np.int64)
    for k in range(count):
        for g in range(sizes):
            # The best spell that reaches each period either goes on from the period before, or starts afresh.
            best = -1e30
            running = -1e30
            start = 0
            for t in range(periods):
                if running < log_growth[t]:
                    running = log_growth[t]
                    start = t
                running += evidence[t, k, g]
                if running > best:
                    best = running
                    first[k, g] = start
                    last[k, g] = t
            peak[k, g] = best

            since = 0.0
            odds = 0.0
            weighted = 0.0
            for t in range(periods - 1, -1, -1):
                since += evidence[t, k, g]
                if since + log_growth[t] - running > _NEGLIGIBLE:
                    term = np.exp(since + log_growth[t] - running)
                    odds += term
                    weighted += term * middles[t]
            log_odds[k, g] = running + np.log(odds)
            onset[k, g] = weighted / odds
    return peak, first, last, log_odds, onset
