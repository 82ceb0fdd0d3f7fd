"""Probes: accepts that check whether a reason for rejecting a whole segment still holds.

The posterior variance cannot call for them, since a model may be sure of a segment and yet out of date. They rest on
the scorecard's `Watch`, a Shiryaev change-point test that keeps the odds that each segment's logit has shifted.

A *hypothesis* is one segment with one size of upward shift. If it is true, rejecting that segment has forgone some
profit. A rejected case in the segment is accepted when

    share * P(hypothesis) * profit forgone so far * evidence in the case's outcome > the case's expected loss

where the share is `RuleTuning.probing`, and the evidence is a Kullback-Leibler divergence. A bad outcome cuts the odds
and so ends the probing for a while; a good one brings on more. Time is a *position*: a count of the cases decided.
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

_SAMPLE_ROWS = 1024
_PENDING_ROWS = 400
_NEGLIGIBLE = 1e-6
_MAX_MOVE = 0.5

FlatProbes = tuple[
    tuple[Integers, Integers, Floats, Floats, Floats],
    Ranges,
    tuple[Floats, Floats, Floats, Floats],
    int,
]
"""The arrays of `Probes`, the watch's candidate segments, the arrays of its odds, and the position of those odds."""


@dataclass(frozen=True, eq=False)
class Probes:
    """The hypotheses under which rejections would be forgoing profit. All but `shifts` have an entry per hypothesis.

    Attributes:
        segment, size: The hypothesis's row and column in the watch's odds.
        value: What may be spent on it per case seen: a share of the profit it would add, in units of gain + loss.
        suspicion: The factor by which the watch's odds are multiplied.
        awaited: The log likelihood ratio against it that pending cases are expected to bring. Taking that off the
            log odds keeps the number of probes that are out at one time small.
        since: The expected onset of the change. Only cases at later positions are evidence on it.
        shifts: The model's shift of the logit for each of its spells, when the values were computed.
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
        first_spell = everyone + 1  # Among the candidates, the model's own spells follow the whole book.
        n_spells = len(model.scorecard.layout.segments)
        suspicion = np.full(len(watch.candidates), tuning.suspicion)
        suspicion[everyone] = tuning.suspicion_of_everyone
        suspicion[first_spell : first_spell + n_spells] = tuning.suspicion_of_return

        segment, size = np.nonzero((value > _NEGLIGIBLE) & (watch.sizes > 0))
        zeros = np.zeros(len(segment))
        shifts = model.weights[model.scorecard.layout.shifts]
        probes = cls(segment, size, value[segment, size], suspicion[segment], awaited=zeros, since=zeros, shifts=shifts)
        return probes.recounted(model, snapshot)

    def hold_for(self, model: BaseScorecard) -> bool:
        """Whether the values are still usable: no spell's shift has moved by `_MAX_MOVE` logits or more."""
        shifts = model.weights[model.scorecard.layout.shifts]
        return bool((abs(shifts - self.shifts) < _MAX_MOVE).all())

    def recounted(self, model: BaseScorecard, snapshot: TrainingSnapshot) -> "Probes":
        """Compute the awaited evidence anew, from the snapshot's pending cases and the watch's latest onsets."""
        assert model.watch is not None
        since = model.watch.odds.onset[self.segment, self.size].astype(float)
        cleared = replace(self, awaited=np.zeros(len(since)), since=since)
        return cleared.awaiting(model, snapshot.pending(_PENDING_ROWS))

    def plus(self, watch: Watch, bins: Integers, logit: Floats) -> "Probes":
        """Add the evidence that cases which have just been accepted are expected to bring."""
        weight = np.ones(len(logit))
        position = np.full(len(logit), np.inf)  # Later than any onset.
        return replace(self, awaited=self._awaited(watch, (bins, logit, weight, position)))

    def less(self, model: BaseScorecard, reported: TrainingRows) -> "Probes":
        """Take away the evidence that was awaited of cases which have now reported."""
        return self.awaiting(model, replace(reported, weight=-reported.weight))

    def widen(self, accept: Flags, cost: Floats, watch: Watch, bins: Integers, logit: Floats, position: int) -> Flags:
        """Return `accept` with the probes added. `cost` is each case's net expected loss, from `weighed`."""
        if np.count_nonzero(accept) == len(accept):
            return accept
        evidence = evidence_of(logit, watch.sizes)
        return add_probes(accept, cost, bins, evidence, *self.flat(watch), position)

    def flat(self, watch: Watch) -> FlatProbes:
        """The probes, the candidates and their odds, as compiled code takes them."""
        odds = watch.odds
        probes = (self.segment, self.size, self.value, self.suspicion, self.awaited)
        odds_arrays = (odds.log_odds, odds.onset, odds.rate, odds.origin)
        return probes, watch.candidates.ranges, odds_arrays, odds.position

    def awaiting(self, model: BaseScorecard, rows: TrainingRows) -> "Probes":
        """Add the evidence that these pending rows are expected to bring."""
        if not len(rows):
            return self
        assert model.watch is not None
        scores = model.scorecard.read(rows.cases)
        bins = model.watch.candidates.bins_of(rows.cases, scores.bins)
        pending = (bins, scores.logit, rows.weight, rows.position.astype(float))
        return replace(self, awaited=self._awaited(model.watch, pending))

    def _awaited(self, watch: Watch, cases: tuple[Integers, Floats, Floats, Floats]) -> Floats:
        hypotheses = (self.segment, self.size, self.since)
        return awaited_after(self.awaited, cases, watch.sizes, hypotheses, watch.candidates.ranges)


def _forgone(model: BaseScorecard, watch: Watch, snapshot: TrainingSnapshot, tuning: RuleTuning) -> Floats:
    """Return the profit that rejections forgo per case seen, in units of gain + loss, if a hypothesis is true.

    There is a row per candidate segment and a column per size of shift. An implausibly large shift is discounted.
    """
    scorecard = model.scorecard
    candidates = watch.candidates
    context = snapshot.context
    # Watched ids need the whole sample, since thinning it could drop a rare one.
    cases = context.sample if candidates.ids else context.sample[thinned(context.sample, _SAMPLE_ROWS)]
    sample = scorecard.read(cases)
    threshold = context.typical_threshold
    bins = candidates.bins_of(cases, sample.bins)
    shifted_p_good = expit(sample.logit[:, None] + watch.sizes)
    gain = np.maximum(shifted_p_good - expit(threshold), 0)
    rejected = sample.logit < threshold
    forgone = candidates.totals(bins, gain * rejected[:, None]) / len(gain)

    # A segment's handicap is how much lower its column's contribution to the logit is inside it than outside.
    # Segments that belong to no column of the scorecard are judged by the whole logit.
    contributions = scorecard.contributions(sample.terms)
    n_other_columns = bins.shape[1] - contributions.shape[1]
    by_column = np.column_stack([contributions, np.tile(sample.logit[:, None], n_other_columns)])
    # So are ids, since what is held against one is spread over its weight, its track record and the trees.
    (id_columns,) = np.isin(scorecard.layout.basis.names, scorecard.layout.id_columns(cases.schema)).nonzero()
    by_column[:, id_columns] = sample.logit[:, None]
    handicap = candidates.shortfalls(bins, by_column)
    handicap[candidates.everyone] = threshold - sample.logit.mean()

    # A segment is not expected to improve by more than its handicap plus one standard error.
    thinning = thinned(snapshot.rows, _SAMPLE_ROWS)
    rows = snapshot.rows[thinning]
    labelled = scorecard.read(rows.cases)
    labelled_bins = candidates.bins_of(rows.cases, labelled.bins)
    curvature = laplace.curvature(labelled.logit)
    information = thinning.step * candidates.totals(labelled_bins, curvature[:, None])[:, 0]
    standard_error = 1 / np.sqrt(information + tuning.shift_sd**-2)
    handicap += standard_error
    forgone *= np.clip(handicap[:, None] / watch.sizes, 0, 1) ** 2

    # A segment that has less than its share of the labels deserves more doubt. Ten labels are added as smoothing.
    share_of_labels = candidates.shares(labelled_bins) + 10 / max(len(snapshot.rows), 1)
    neglect = candidates.shares(bins) / share_of_labels
    return np.asarray(forgone * np.maximum(neglect, 1)[:, None])


@compiled
def evidence_of(logit: Floats, sizes: Floats) -> Floats:
    """Return the log likelihood ratio that each case's outcome is expected to bring against each size of shift.

    For a shift d, it is the Kullback-Leibler divergence KL(p || sigmoid(logit + d)) = ln(1 - p + p e^d) - p d.
    """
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
    """Return `before` plus the evidence that `cases` are expected to bring against each hypothesis.

    Args:
        cases: Their bins, logits, weights and positions. A negative weight takes a case's evidence away.
        hypotheses: The `segment`, `size` and `since` of `Probes`.
    """
    bins, logit, weight, position = cases
    segment, size, since = hypotheses
    evidence = evidence_of(logit, sizes)
    awaited = before.copy()
    for i in range(len(bins)):
        for h in range(len(awaited)):
            is_relevant = contains(candidates, segment[h], bins, i) & (position[i] > since[h])
            awaited[h] += is_relevant * weight[i] * evidence[i, size[h]]
    for h in range(len(awaited)):
        awaited[h] = max(awaited[h], 0.0)
    return awaited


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
    """Add probes greedily: accept the best one, count its expected evidence, and repeat until no probe pays.

    A case's price is its cost per unit of evidence. Each hypothesis bids for the cheapest rejected case in its segment,
    with P(hypothesis) times its value for the cases since its onset. The highest ratio of bid to price wins, if over 1.

    Args:
        information: The evidence in each case's outcome, from `evidence_of`.
        then, now: The position at which the odds were last updated, and the present one.
    """
    segment, size, value, suspicion, awaited = probes
    log_odds, onset, rate, origin = odds
    accept = accept.copy()
    awaited = awaited.copy()
    counted = np.zeros(len(accept), dtype=np.bool_)  # The accepts whose evidence is in `awaited` already.
    while True:
        best_case = -1
        best_ratio = 1.0
        for h in range(len(segment)):
            k = segment[h]  # k and g are the hypothesis's row and column in the odds.
            g = size[h]
            cheapest_case = -1
            price = np.inf
            for i in range(len(accept)):
                if contains(candidates, k, bins, i):
                    if accept[i] and not counted[i]:
                        awaited[h] += information[i, g]
                    elif not accept[i] and cost[i] < price * information[i, g]:
                        cheapest_case = i
                        price = cost[i] / information[i, g]
            if price < value[h] * now:  # No bid can be higher, so most hypotheses end here.
                log_odds_now, since = advanced(log_odds[k, g], onset[k, g], rate[k, g], origin[k], then, now)
                forgone = value[h] * (now - since)
                odds_against = np.exp(awaited[h] - log_odds_now) / suspicion[h]
                bid = forgone / (1 + odds_against)
                if bid > best_ratio * price:
                    best_case = cheapest_case
                    best_ratio = bid / max(price, 1e-12)
        if best_case < 0:
            return accept
        counted = accept.copy()
        accept[best_case] = True
