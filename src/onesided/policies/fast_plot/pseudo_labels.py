"""FastPLOT's rule for a network or a user's own model: PLOT's refit on good pseudo-labels, in closed form."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from onesided.engine.engine import MIN_GOOD_OUTCOMES
from onesided.engine.rule import Block, Counts, Proposal
from onesided.models import laplace
from onesided.models.protocols import UncertainModel
from onesided.policies.fast_plot.caution import Caution, caution_at, held_back, with_quota_filled
from onesided.policies.fast_plot.memory import Memory
from onesided.policies.fast_plot.pending import PendingCovariance, covariance_after, is_recount_due
from onesided.policies.fast_plot.tuning import RuleTuning
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.trainer import Update
from onesided.utils.arrays import Flags, Floats, expit, thinned
from onesided.utils.compiled import compiled

_SAMPLE_ROWS = 512
_TINY = 1e-12


@dataclass(frozen=True)
class PseudoLabelRule:
    """Accepts a case if the model would, once refitted with some good pseudo-labels for that case.

    Their weight grows with the log of the number of cases seen. It is raised further in neglected regions, where many
    cases have come but few have labels.
    """

    tuning: RuleTuning

    def propose(self, block: Block) -> Proposal:
        model = cast(UncertainModel, block.model)
        memory = cast(Memory, block.memory)
        tuning = self.tuning
        features = model.basis(block.cases)
        covariance = model.covariance()
        current_spread = laplace.product(features, covariance)
        spread = memory.pending.spread(features, covariance, current_spread)

        # The variance of each logit: now, after the pending outcomes, and had every case seen been labelled.
        variance = np.vecdot(current_spread, features).astype(float).clip(min=_TINY)
        remaining = np.vecdot(spread, features).clip(_TINY, variance)
        assert memory.ideal is not None
        ideal = np.vecdot(features @ memory.ideal, features).clip(min=_TINY) / block.seen

        usual_weight = np.minimum(tuning.optimism * np.log(block.seen), tuning.max_optimism / np.sqrt(remaining))
        neglect = (remaining / (tuning.neglect * ideal)).clip(min=1)
        neglect_weight = np.sqrt(np.log(neglect) / remaining)
        weight = (usual_weight + neglect_weight) / expit(-block.threshold)
        score = optimistic_logit(block.logit, remaining, weight, block.threshold)

        counts = Counts.of(block)
        penalty = _held_back(variance, remaining, caution_at(counts, tuning))
        accept = score - penalty >= block.threshold
        if block.observed and block.goods < MIN_GOOD_OUTCOMES and block.cases.prior is None:
            accept = with_quota_filled(accept, counts, tuning)

        def remember(accept: Flags) -> Memory:
            pending = memory.pending.plus(features[accept], spread[accept], block.logit[accept])
            return replace(memory, pending=pending)

        information = np.log1p(remaining * laplace.curvature(block.logit))
        return Proposal(accept, accept.astype(float), remember, information)

    def recall(self, memory: Memory, update: Update) -> Memory:
        """Bring the memory in line with an update of the model or of the pending cases."""
        model = cast(Any, update.version).model
        snapshot = update.snapshot
        if update.kind == "fit":
            return Memory(PendingCovariance.of(model, snapshot), ideal=_ideal_covariance(model, snapshot))
        if is_recount_due(update):
            return replace(memory, pending=PendingCovariance.of(model, snapshot))
        return memory


def optimistic_logit(logit: Any, variance: Any, weight: Any, threshold: Any) -> Any:
    """Return a score that reaches `threshold` exactly when a refit with `weight` good pseudo-labels would accept.

    To second order, pseudo-labels of weight W move a logit f with variance v by d = W (1 - sigmoid(f + d)) v. At the
    threshold b, f + d = b. So the refit accepts if and only if f + W (1 - p*) v >= b, where p* = sigmoid(b).

    >>> float(optimistic_logit(-0.25, 0.5, 1.0, 0.0))
    0.0
    """
    return logit + weight * variance * expit(-threshold)


def _ideal_covariance(model: UncertainModel, snapshot: TrainingSnapshot) -> Floats:
    """The covariance as it would be had every case seen been labelled, times the number seen."""
    # A sample stands in for the cases that have no label, each as informative as one at the break-even.
    context = snapshot.context
    cases = context.sample[thinned(context.sample, _SAMPLE_ROWS)]
    unlabelled_per_row = (snapshot.seen - snapshot.labels) / max(len(cases), 1)
    information = unlabelled_per_row * laplace.curvature(np.array([context.typical_threshold]))
    weight = information / laplace.curvature(model.logit(cases))
    return covariance_after(model, cases, weight) * snapshot.seen


@compiled
def _held_back(variance: Floats, remaining: Floats, caution: Caution) -> Floats:
    penalty = np.empty(len(variance))
    for i in range(len(penalty)):
        penalty[i] = held_back(variance[i], remaining[i], caution)
    return penalty
