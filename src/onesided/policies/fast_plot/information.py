"""FastPLOT's rule for the built-in scorecards: explore where the information is worth more than it costs."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from onesided.engine.rule import Block, Counts, Proposal
from onesided.models.laplace import product
from onesided.models.scorecard.base import BaseScorecard
from onesided.policies.fast_plot.caution import caution_at, with_quota_filled
from onesided.policies.fast_plot.memory import Memory
from onesided.policies.fast_plot.pending import PendingCovariance, is_recount_due
from onesided.policies.fast_plot.probing import Probes
from onesided.policies.fast_plot.tuning import RuleTuning
from onesided.policies.fast_plot.value import InformationValue, weighed
from onesided.training.trainer import Update
from onesided.utils.arrays import Flags


@dataclass(frozen=True)
class InformationRule:
    """Accepts a case if the value of information in its outcome exceeds its expected loss, or else as a probe."""

    tuning: RuleTuning

    def propose(self, block: Block) -> Proposal:
        model = cast(BaseScorecard, block.model)
        memory = cast(Memory, block.memory)
        features, bins = model.scorecard.layout.expand(block.cases)
        covariance = model.covariance()
        watch = model.watch
        current_spread = product(features, covariance)
        spread = memory.pending.spread(features, covariance, current_spread)
        value = memory.value or InformationValue.nothing(len(covariance))
        valued_spread = product(spread, value.matrix)
        accept, cost, priority = weighed(
            (block.logit, block.threshold, block.stakes),
            (features, current_spread, spread, valued_spread),
            caution_at(Counts.of(block), self.tuning, self.tuning.settled),
            value.scales(self.tuning),
        )
        if memory.probes and watch:
            bins = watch.candidates.bins_of(block.cases, bins)
            accept = memory.probes.widen(accept, cost, watch, bins, block.logit, block.decided)
        if block.observed and not block.goods and not block.ageing and block.cases.prior is None:
            accept = with_quota_filled(accept, Counts.of(block), self.tuning)

        def remember(accept: Flags) -> Memory:
            count = np.count_nonzero(accept)
            if not count:
                return memory
            rows = slice(None) if count == len(accept) else accept
            probes = None
            if memory.probes and watch:
                probes = memory.probes.plus(watch, bins[rows], block.logit[rows])
            pending = memory.pending.plus(features[rows], spread[rows], block.logit[rows])
            return Memory(pending, probes, value=memory.value)

        return Proposal(accept, accept.astype(float), remember, priority)

    def recall(self, memory: Memory, update: Update) -> Memory:
        """Bring the memory in line with an update. A full fit rebuilds it, and a small update only adjusts it."""
        version = cast(Any, update.version)
        snapshot = update.snapshot
        model: BaseScorecard = version.model
        if update.kind == "fit" or (snapshot.weights and _is_stale(memory.value, model)):
            pending = PendingCovariance.of(model, snapshot)
            value = InformationValue.of(model, pending.base, snapshot, version.payoff, self.tuning)
            return Memory(pending, Probes.of(model, snapshot, self.tuning), value=value)

        probes = memory.probes
        if probes and update.kind == "level" and not probes.hold_for(model):
            probes = Probes.of(model, snapshot, self.tuning)
        elif probes and (update.kind == "level" or is_recount_due(update)):
            probes = probes.recounted(model, snapshot)
        elif probes and update.stepped_on is not None:
            probes = probes.less(model, update.stepped_on)
        pending = PendingCovariance.of(model, snapshot) if is_recount_due(update) else memory.pending
        return replace(memory, pending=pending, probes=probes)


def _is_stale(value: InformationValue | None, model: BaseScorecard) -> bool:
    return value is None or not value.holds_for(model)
