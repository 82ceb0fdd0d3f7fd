"""Probes: accepts that check whether a reason for rejecting a whole segment still holds.

No variance can call for them, since a model may be sure of a segment and yet out of date. They rest on the
scorecard's watch, which keeps the odds that each segment has shifted. Pretending that one has shifted for
the better tells how much profit its rejections would have forgone so far. A rejected case is accepted once
that amount, weighted by the odds and by what the case's outcome would reveal, outweighs its expected loss.
A bad outcome cuts the odds and so ends the probing for a while; a good one brings on more.
"""

from dataclasses import dataclass, replace

import numpy as np

from onesided.models import laplace
from onesided.models.protocols import TrainingRows
from onesided.models.scorecard.base import BaseScorecard
from onesided.models.scorecard.spells.candidates import Ranges, contains
from onesided.models.scorecard.spells.watch import Watch, advanced
from onesided.policies.fast_plot.tuning import RuleTuning
from onesided.training.snapshot import TrainingSnapshot
from onesided.utils.arrays import Flags, Floats, Integers, expit, thinned
from onesided.utils.compiled import compiled

_SAMPLE_ROWS, _PENDING_ROWS = 1024, 400
_NEGLIGIBLE = 1e-6
_MAX_MOVE = 0.5

FlatProbes = tuple[
    tuple[Integers, Integers, Floats, Floats, Floats],
    Ranges,
    tuple[Floats, Floats, Floats, Floats],
    int,
]


@dataclass(frozen=True, eq=False)
class Probes:
    """The hypotheses of change under which rejections would be forgoing profit. Each array has an entry for each.

    Attributes:
        segment, size: The hypothesis's row and column in the watch's odds.
        value: What may be spent on it per case seen: a share of the profit it would add, in units of gain + loss.
        suspicion: The factor by which the watch's odds are multiplied.
        awaited: The evidence against it that pending cases are expected to bring.
        since: The position after which a pending case can tell anything of it.
        shifts: The shifts of the model's segments when the values were worked out.
    """

    segment: Integers
    size: Integers
    value: Floats
    suspicion: Floats
    awaited: Floats
    since: Floats
    shifts: Floats

    @classmethod
    def of(cls, model: BaseScorecard, snapshot: TrainingSnapshot, tuning: RuleTuning) -> "Probes | None":
        """Value the hypotheses on a sample of all cases, at the typical break-even."""
        watch = model.watch
        context = snapshot.context
        if watch is None or not len(context.sample):
            return None
        value = tuning.probing * _forgone(model, watch, snapshot, tuning)
        everyone = watch.candidates.everyone
        spells = len(model.scorecard.layout.segments)
        suspicion = np.full(len(watch.candidates), tuning.suspicion)
        suspicion[everyone] = tuning.suspicion_of_everyone
        suspicion[everyone + 1 :][:spells] = tuning.suspicion_of_return
        segment, size = np.nonzero((value > _NEGLIGIBLE) & (watch.sizes > 0))
        nothing = np.zeros(len(segment))
        shifts = model.weights[model.scorecard.layout.shifts]
        probes = cls(segment, size, value[segment, size], suspicion[segment], nothing, nothing, shifts)
        return probes.recounted(model, snapshot)

    def hold_for(self, model: BaseScorecard) -> bool:
        """Whether the model's spells are still about as large as the values take them to be."""
        return bool((abs(model.weights[model.scorecard.layout.shifts] - self.shifts) < _MAX_MOVE).all())

    def recounted(self, model: BaseScorecard, snapshot: TrainingSnapshot) -> "Probes":
        """Count the evidence that the snapshot's pending cases will bring, in place of what was awaited."""
        assert model.watch is not None
        since = model.watch.odds.onset[self.segment, self.size].astype(float)
        return replace(self, awaited=np.zeros(len(since)), since=since).awaiting(model, snapshot.pending(_PENDING_ROWS))

    def plus(self, watch: Watch, bins: Integers, logit: Floats) -> "Probes":
        """Add the evidence that cases which have just been accepted are expected to bring."""
        latest = (bins, logit, np.ones(len(logit)), np.full(len(logit), np.inf))
        return replace(self, awaited=self._awaited(watch, latest))

    def less(self, model: BaseScorecard, reported: TrainingRows) -> "Probes":
        """Take away the evidence that was awaited of cases which have now reported."""
        return self.awaiting(model, replace(reported, weight=-reported.weight))

    def widen(self, accept: Flags, cost: Floats, watch: Watch, bins: Integers, logit: Floats, position: int) -> Flags:
        """Return `accept` with the probes added. `cost` is each case's expected loss, in units of gain + loss."""
        if np.count_nonzero(accept) == len(accept):
            return accept
        return add_probes(accept, cost, bins, evidence_of(logit, watch.sizes), *self.flat(watch), position)

    def flat(self, watch: Watch) -> FlatProbes:
        """The probes, the candidates and their odds, as compiled code takes them."""
        odds = watch.odds
        probes = (self.segment, self.size, self.value, self.suspicion, self.awaited)
        return probes, watch.candidates.ranges, (odds.log_odds, odds.onset, odds.rate, odds.origin), odds.position

    def awaiting(self, model: BaseScorecard, rows: TrainingRows) -> "Probes":
        """Add the evidence that these pending rows are expected to bring."""
        if not len(rows):
            return self
        assert model.watch is not None
        scores = model.scorecard.read(rows.cases)
        bins = model.watch.candidates.bins_of(rows.cases, scores.bins)
        counted = (bins, scores.logit, rows.weight, rows.position.astype(float))
        return replace(self, awaited=self._awaited(model.watch, counted))

    def _awaited(self, watch: Watch, cases: tuple[Integers, Floats, Floats, Floats]) -> Floats:
        hypotheses = (self.segment, self.size, self.since)
        return awaited_after(self.awaited, cases, watch.sizes, hypotheses, watch.candidates.ranges)


def _forgone(model: BaseScorecard, watch: Watch, snapshot: TrainingSnapshot, tuning: RuleTuning) -> Floats:
    """For each hypothesis, the profit that rejections forgo per case seen if it is true, as far as that is credible."""
    scorecard = model.scorecard
    candidates = watch.candidates
    context = snapshot.context
    # A single id may be too rare for a part of the sample.
    cases = context.sample if candidates.ids else context.sample[thinned(context.sample, _SAMPLE_ROWS)]
    sample = scorecard.read(cases)
    threshold = context.typical_threshold
    bins = candidates.bins_of(cases, sample.bins)
    gain = np.maximum(expit(sample.logit[:, None] + watch.sizes) - expit(threshold), 0)
    forgone = candidates.totals(bins, gain * (sample.logit < threshold)[:, None]) / len(gain)

    # A segment is not expected to gain more than the model holds against it, give or take a standard error.
    own = scorecard.contributions(sample.terms)
    by_column = np.column_stack([own, np.tile(sample.logit[:, None], bins.shape[1] - own.shape[1])])
    # What is held against an id is spread over its weight, its track record and the trees.
    (ids,) = np.isin(scorecard.layout.basis.names, scorecard.layout.id_columns(cases.schema)).nonzero()
    by_column[:, ids] = sample.logit[:, None]
    handicap = candidates.shortfalls(bins, by_column)
    handicap[candidates.everyone] = threshold - sample.logit.mean()
    rows = snapshot.rows[some := thinned(snapshot.rows, _SAMPLE_ROWS)]
    labelled = scorecard.read(rows.cases)
    labelled_bins = candidates.bins_of(rows.cases, labelled.bins)
    information = some.step * candidates.totals(labelled_bins, laplace.curvature(labelled.logit)[:, None])[:, 0]
    handicap += 1 / np.sqrt(information + tuning.shift_sd**-2)
    forgone *= np.clip(handicap[:, None] / watch.sizes, 0, 1) ** 2

    # And one that has less than its share of the labels deserves more doubt.
    neglect = candidates.shares(bins) / (candidates.shares(labelled_bins) + 10 / max(len(snapshot.rows), 1))
    return np.asarray(forgone * np.maximum(neglect, 1)[:, None])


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
    cases: tuple[Integers, Floats, Floats, Floats],
    sizes: Floats,
    hypotheses: tuple[Integers, Integers, Floats],
    candidates: Ranges,
) -> Floats:
    """Add the evidence that is expected of cases with these bins, logits, weights and positions."""
    bins, logit, weight, position = cases
    segment, size, since = hypotheses
    information = evidence_of(logit, sizes)
    awaited = before.copy()
    for i in range(len(bins)):
        for h in range(len(awaited)):
            tells = contains(candidates, segment[h], bins, i) & (position[i] > since[h])
            awaited[h] += tells * weight[i] * information[i, size[h]]
    return np.maximum(awaited, 0)


@compiled
def add_probes(
    accept: Flags,
    cost: Floats,
    bins: Integers,
    information: Floats,
    probes: tuple[Integers, Integers, Floats, Floats, Floats],
    candidates: Ranges,
    odds: tuple[Floats, Floats, Floats, Floats],
    then: int,
    now: int,
) -> Flags:
    """Accept the best probe, count its expected evidence, and repeat until no probe pays."""
    segment, size, value, suspicion, awaited = probes
    log_odds, onset, rate, origin = odds
    accept = accept.copy()
    awaited = awaited.copy()
    counted = np.zeros(len(accept), dtype=np.bool_)
    while True:
        best = -1
        most = 1.0
        for h in range(len(segment)):
            k = segment[h]
            g = size[h]
            cheapest = -1
            need = np.inf
            for i in range(len(accept)):
                if contains(candidates, k, bins, i):
                    if accept[i] and not counted[i]:
                        awaited[h] += information[i, g]
                    elif not accept[i] and cost[i] < need * information[i, g]:
                        cheapest = i
                        need = cost[i] / information[i, g]
            if need < value[h] * now:
                level, since = advanced(log_odds[k, g], onset[k, g], rate[k, g], origin[k], then, now)
                forgone = value[h] * (now - since) / (1 + np.exp(awaited[h] - level) / suspicion[h])
                if forgone > most * need:
                    best = cheapest
                    most = forgone / max(need, 1e-12)
        if best < 0:
            return accept
        counted[:] = accept
        accept[best] = True
