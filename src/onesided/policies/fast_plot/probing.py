"""Probes: accepts that check whether a reason for rejecting a whole segment still holds.

No variance can call for them, since a model may be sure of a segment and yet out of date. They rest on the
scorecard's detector, which keeps the odds that each segment has shifted. Pretending that one has shifted for
the better tells how much profit its rejections would have forgone so far. A rejected case is accepted once
that amount, weighted by the odds and by what the case's outcome would reveal, outweighs its expected loss.
A bad outcome cuts the odds and so ends the probing for a while; a good one brings on more.
"""

from dataclasses import dataclass

import numpy as np

from onesided.models import laplace
from onesided.models.protocols import Context, TrainingRows
from onesided.models.scorecard.drift import DriftDetector, advanced
from onesided.models.scorecard.fitted import FittedScorecard
from onesided.models.scorecard.segments import contains
from onesided.policies.fast_plot.tuning import RuleTuning
from onesided.utils.arrays import Flags, Floats, Integers, expit, thinned
from onesided.utils.compiled import compiled

_SAMPLE_ROWS = 1024
_NEGLIGIBLE = 1e-6

FlatProbes = tuple[
    tuple[Integers, Integers, Floats, Floats, Floats],
    tuple[Integers, Integers, Integers],
    tuple[Floats, Floats, Floats, Floats, Floats],
    int,
]


@dataclass(frozen=True, eq=False)
class Probes:
    """The drift hypotheses under which rejections would be forgoing profit. Each array has an entry for each.

    Attributes:
        segment, size: The hypothesis's row and column in the drift detector.
        value: What may be spent on it per case seen: a share of the profit it would add, in units of gain + loss.
        suspicion: The factor by which the drift detector's odds are multiplied.
        awaited: The evidence against it that pending cases are expected to bring.
    """

    segment: Integers
    size: Integers
    value: Floats
    suspicion: Floats
    awaited: Floats

    @classmethod
    def of(
        cls, card: FittedScorecard, detector: DriftDetector, rows: TrainingRows, context: Context, tuning: RuleTuning
    ) -> "Probes":
        """Value the hypotheses on a sample of all cases, at the typical break-even, with nothing pending yet."""
        if not len(context.sample):  # Every case has been erased.
            return cls(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0), np.empty(0))
        segments, threshold = detector.segments, context.typical_threshold
        sample = card.read(context.sample[thinned(context.sample, _SAMPLE_ROWS)])
        gain = np.maximum(expit(sample.logit[:, None] + detector.sizes) - expit(threshold), 0)
        value = segments.totals(sample.bins, gain * (sample.logit < threshold)[:, None]) / len(gain)

        # A segment is not expected to gain more than the model holds against it, give or take a standard error.
        handicap = np.r_[
            segments.shortfalls(sample.bins, card.contributions(sample.terms)),
            threshold - sample.logit.mean(),
            [shift.reversal for shift in card.layout.shifts],
        ]
        some = thinned(rows, _SAMPLE_ROWS)
        labelled = card.read(rows.cases[some])
        information = some.step * segments.totals(labelled.bins, laplace.curvature(labelled.logit)[:, None])[:, 0]
        handicap += 1 / np.sqrt(information + tuning.shift_sd**-2)
        value *= np.clip(handicap[:, None] / detector.sizes, 0, 1) ** 2
        # And one that has less than its share of the labels deserves more doubt.
        neglect = segments.shares(sample.bins) / (segments.shares(labelled.bins) + 10 / max(len(rows), 1))
        value *= np.maximum(neglect, 1)[:, None]
        value *= tuning.probing

        suspicion = np.r_[
            np.full(segments.plain, tuning.suspicion),
            tuning.suspicion_of_everyone,
            [tuning.suspicion_of_return] * segments.shifts,
        ]
        segment, size = np.nonzero((value > _NEGLIGIBLE) & (detector.rate > 0) & (detector.sizes > 0))
        return cls(segment, size, value[segment, size], suspicion[segment], np.zeros(len(segment)))

    def awaiting(self, detector: DriftDetector, bins: Integers, logit: Floats, sign: int = 1) -> "Probes":
        """Add the evidence that these pending cases are expected to bring, or remove it if `sign` is -1."""
        awaited = awaited_after(
            self.awaited, sign, bins, logit, detector.sizes, self.segment, self.size, detector.segments.ranges
        )
        return Probes(self.segment, self.size, self.value, self.suspicion, awaited)

    def widen(
        self, accept: Flags, cost: Floats, detector: DriftDetector, bins: Integers, logit: Floats, position: int
    ) -> Flags:
        """Return `accept` with the probes added. `cost` is each case's expected loss, in units of gain + loss."""
        if np.count_nonzero(accept) == len(accept):
            return accept
        return add_probes(accept, cost, bins, evidence_of(logit, detector.sizes), *self.flat(detector), position)

    def flat(self, detector: DriftDetector) -> FlatProbes:
        """The probes, the segments and the detector, as compiled code takes them."""
        odds = (detector.log_odds, detector.onset, detector.rate, detector.origin, detector.opens)
        probes = (self.segment, self.size, self.value, self.suspicion, self.awaited)
        return probes, detector.segments.ranges, odds, detector.position


@compiled
def evidence_of(logit: Floats, sizes: Floats) -> Floats:
    """Return the expected evidence in each case's outcome against each size of shift, if there is no shift."""
    divergence = np.empty((len(logit), len(sizes)))
    for i in range(len(logit)):
        p = 1 / (1 + np.exp(-logit[i]))
        for g in range(len(sizes)):
            divergence[i, g] = np.log(1 - p + p * np.exp(sizes[g])) - p * sizes[g]
    return divergence


@compiled
def awaited_after(
    before: Floats,
    sign: int,
    bins: Integers,
    logit: Floats,
    sizes: Floats,
    segment: Integers,
    size: Integers,
    segments: tuple[Integers, Integers, Integers],
) -> Floats:
    information, awaited = evidence_of(logit, sizes), before.copy()
    for i in range(len(bins)):
        for h in range(len(awaited)):
            awaited[h] += sign * contains(segments, segment[h], bins, i) * information[i, size[h]]
    return np.maximum(awaited, 0)


@compiled
def add_probes(
    accept: Flags,
    cost: Floats,
    bins: Integers,
    information: Floats,
    probes: tuple[Integers, Integers, Floats, Floats, Floats],
    segments: tuple[Integers, Integers, Integers],
    detector: tuple[Floats, Floats, Floats, Floats, Floats],
    then: int,
    now: int,
) -> Flags:
    """Accept the best probe, count its expected evidence, and repeat until no probe pays."""
    segment, size, value, suspicion, awaited = probes
    log_odds, onset, rate, origin, opens = detector
    accept, awaited = accept.copy(), awaited.copy()
    counted = np.zeros(len(accept), dtype=np.bool_)
    while True:
        best, most = -1, 1.0
        for h in range(len(segment)):
            k, g, cheapest, need = segment[h], size[h], -1, np.inf
            for i in range(len(accept)):
                if contains(segments, k, bins, i):
                    if accept[i] and not counted[i]:
                        awaited[h] += information[i, g]
                    elif not accept[i] and cost[i] < need * information[i, g]:
                        cheapest, need = i, cost[i] / information[i, g]
            if need < value[h] * now:
                level, since = advanced(log_odds[k, g], onset[k, g], rate[k, g], origin[k], max(then, opens[k]), now)
                forgone = value[h] * (now - since) / (1 + np.exp(awaited[h] - level) / suspicion[h])
                if forgone > most * need:
                    best, most = cheapest, forgone / max(need, 1e-12)
        if best < 0:
            return accept
        counted[:] = accept
        accept[best] = True
