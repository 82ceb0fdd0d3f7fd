"""PLOT's refit in closed form, aware of outcomes that are still pending."""

from dataclasses import field, replace
from typing import Any, cast

import numpy as np

from onesided.engine.decisions import Decisions
from onesided.engine.rule import BLOCK, Block, Proposal, SingleRule
from onesided.models.laplace import product
from onesided.models.last_layer import LastLayer
from onesided.models.network import Network
from onesided.models.protocols import Model, UncertainModel
from onesided.models.scorecard.base import BaseScorecard
from onesided.models.scorecard.monitored import MonitoredModel
from onesided.policies.base import Policy
from onesided.policies.fast_plot.closed_form import judge
from onesided.policies.fast_plot.memory import Memory
from onesided.policies.fast_plot.single import SingleFastPLOT
from onesided.policies.fast_plot.tuning import RuleTuning
from onesided.policies.fast_plot.value import InformationValue
from onesided.training.case_store import CaseStore
from onesided.training.status import Status
from onesided.training.trainer import Update
from onesided.utils.arrays import Flags
from onesided.utils.errors import InputError, notify


class FastPLOT(Policy):
    """The default policy: PLOT without the refits, for outcomes that come late and a world that moves.

    It accepts a case if the model does once it has been refitted with some good pseudo-labels for that case. Their
    weight is set by what the case's outcome is worth: the profit that it is expected to add to the decisions made
    after it shows. So a case is explored if that value covers its expected loss. It also probes rejected segments now
    and then, in case they have changed. docs/method.md derives the rule.

    `model` is a `BoostedScorecard` (the default), a `Scorecard`, a `Network`, or your own `UncertainModel`.
    """

    _tuning: RuleTuning = field(default=RuleTuning(), repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.model, Network | UncertainModel):
            raise InputError(
                f"FastPLOT needs to know how unsure its model is, but {type(self.model).__name__} lacks the methods "
                "basis(cases) and covariance(). PLOT and Greedy (--policy plot or --policy greedy) take any model, "
                "scikit-learn's classifiers included."
            )

    def propose(self, block: Block) -> Proposal:
        block = block if block.latest_logit is block.logit else replace(block, logit=block.latest_logit)
        model: Any = block.model
        memory: Memory = block.memory
        if model is None:  # A user's model cannot be fitted until an outcome has come.
            accept = np.where(block.blind, np.arange(len(block)) < BLOCK - block.pending, block.pays)
            return Proposal(accept, accept.astype(float))

        features, bins = (
            model.card.layout.expand(block.cases)
            if memory.probes
            else (model.basis(block.cases), np.empty(0, np.int32))
        )
        covariance = model.covariance()
        known = product(features, covariance)
        spread = memory.pending.spread(features, covariance, known)
        ideal = None if memory.ideal is None else features @ memory.ideal
        accept, cost, information = judge(
            block, features, known, spread, ideal, self._tuning, valued=bool(memory.value)
        )
        if memory.value:
            accept, cost, information = memory.value.weighed(
                block, spread, features, accept, cost, self._tuning.max_optimism
            )
        if memory.probes:
            accept = memory.probes.widen(accept, cost, model.detector, bins, block.logit, block.decided)

        def remember(accept: Flags) -> Memory:
            if not (count := np.count_nonzero(accept)):
                return memory
            rows = slice(None) if count == len(accept) else accept
            logit = block.logit[rows]
            probes = memory.probes and memory.probes.awaiting(model.detector, bins[rows], logit)
            pending = memory.pending.plus(features[rows], spread[rows], logit)
            return Memory(pending, probes, memory.ideal, memory.value)

        return Proposal(accept, accept.astype(float), remember, information)

    def _single(self, memory: Memory, model: BaseScorecard) -> SingleRule | None:
        own = type(self).propose is FastPLOT.propose
        return SingleFastPLOT(memory, model, self._tuning) if own and memory.value and memory.probes else None

    def _prepared(self, model: Model) -> Model:
        model = super()._prepared(model)
        return LastLayer(model) if isinstance(model, Network) else model

    def _recall(self, memory: Memory, update: Update) -> Memory:
        version, snapshot = cast(Any, update.version), update.snapshot
        model = version.model
        withdrawn = snapshot.counts[Status.WITHDRAWN] != snapshot.store.counts[Status.WITHDRAWN]
        if update.kind == "fit" or (memory.value and snapshot.weights and not memory.value.holds_for(model)):
            memory = Memory.of(model, snapshot, self._tuning).recounted(model, snapshot)
            if not isinstance(model, MonitoredModel):
                return memory
            value = InformationValue.of(model, memory.pending.base, snapshot, version.payoff, self._tuning)
            return replace(memory, value=value)
        if update.stepped_on is not None and snapshot.counts[Status.PENDING]:
            return memory.after(model, update.stepped_on)
        # Where open cases age, only the level has moved, and the pending cases will teach what they would have before.
        return memory if snapshot.weights and not withdrawn else memory.recounted(model, snapshot)

    def _review(self, decisions: Decisions, store: CaseStore) -> None:
        counts, accepted = store.counts, int(np.count_nonzero(decisions.accept))
        if len(decisions) <= max(4 * BLOCK, 2 * accepted) or self.prior:
            return
        if counts[Status.PENDING] + counts[Status.WITHDRAWN] == sum(counts) and "caution" in decisions.settled_by:
            notify(
                f"With no outcome to learn from, FastPLOT accepted only {accepted:,} of {len(decisions):,} cases, and "
                "waits for those to report. Give it a history with fit(), or decide in smaller calls as outcomes come."
            )
