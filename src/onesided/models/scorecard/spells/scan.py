"""A scan statistic: the odds of a spell in every candidate segment, over every stretch of periods."""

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
        """Scan `evidence`, the log likelihood ratios indexed by period, candidate and size.

        The prior odds that a change starts in a period are `rate`, by candidate and size, times the period's growth.
        """
        log_growth = np.log(timeline.growth + 1e-30)
        peak, first, last, log_odds, onset = _scan(evidence, log_growth, timeline.middles)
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
            # Kadane's algorithm: the best spell up to each period goes on from the period before, or starts afresh.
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

            # The odds of a change that still holds are summed over its start, relative to the largest term, `running`.
            evidence_since = 0.0
            odds = 0.0
            weighted_onset = 0.0
            for t in range(periods - 1, -1, -1):
                evidence_since += evidence[t, k, g]
                if evidence_since + log_growth[t] - running > _NEGLIGIBLE:
                    term = np.exp(evidence_since + log_growth[t] - running)
                    odds += term
                    weighted_onset += term * middles[t]
            log_odds[k, g] = running + np.log(odds)
            onset[k, g] = weighted_onset / odds
    return peak, first, last, log_odds, onset
