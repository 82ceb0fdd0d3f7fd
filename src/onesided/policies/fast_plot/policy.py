"""The default policy. It uses `InformationRule` with a built-in scorecard, and `PseudoLabelRule` with other models."""

from dataclasses import field, replace
from functools import cached_property

import numpy as np

from onesided.engine.decisions import Decisions
from onesided.engine.rule import BLOCK, Block, Proposal, SingleRule
from onesided.models.capabilities import has_hidden_layer, has_scorecard, knows_its_variance
from onesided.models.last_layer import LastLayer
from onesided.models.protocols import Model
from onesided.models.scorecard.base import BaseScorecard
from onesided.policies.base import Policy
from onesided.policies.fast_plot.information import InformationRule
from onesided.policies.fast_plot.memory import Memory
from onesided.policies.fast_plot.pseudo_labels import PseudoLabelRule
from onesided.policies.fast_plot.single import SingleFastPLOT
from onesided.policies.fast_plot.tuning import RuleTuning
from onesided.training.case_store import CaseStore
from onesided.training.status import Status
from onesided.training.trainer import Update
from onesided.utils.errors import InputError, notify


class FastPLOT(Policy):
    """The default policy: PLOT without the refits, for outcomes that come late and a world that moves.

    With a built-in scorecard, such as the default `BoostedScorecard`, it explores by the value of information: it
    accepts a losing case if the outcome is expected to add more than that loss to later decisions. It also probes
    rejected segments now and then, in case they have changed.

    With a `Network` or your own `UncertainModel`, it computes PLOT's refit on good pseudo-labels in closed form.
    docs/method.md derives both rules.
    """

    _tuning: RuleTuning = field(default=RuleTuning(), repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (has_hidden_layer(self.model) or knows_its_variance(self.model)):
            raise InputError(
                f"FastPLOT needs to know how unsure its model is, but {type(self.model).__name__} lacks the methods "
                "basis(cases) and covariance(). PLOT and Greedy (--policy plot or --policy greedy) take any model, "
                "scikit-learn's classifiers included."
            )

    def propose(self, block: Block) -> Proposal:
        if block.latest_logit is not block.logit:  # The newest model guides exploring, even if it is not active.
            block = replace(block, logit=block.latest_logit)
        if block.model is None:
            # A user's model cannot be fitted until an outcome has come. Cases with no prior are accepted blindly,
            # until one block's worth is pending.
            has_room = np.arange(len(block)) < BLOCK - block.pending
            accept = np.where(block.blind, has_room, block.pays)
            return Proposal(accept, accept.astype(float))
        return self._rule.propose(block)

    @cached_property
    def _rule(self) -> InformationRule | PseudoLabelRule:
        rule = InformationRule if has_scorecard(self._planner.trainer.unfitted) else PseudoLabelRule
        return rule(self._tuning)

    def _single(self, memory: Memory, model: BaseScorecard) -> SingleRule | None:
        is_overridden = type(self).propose is not FastPLOT.propose
        if is_overridden or not (memory.value and memory.probes):
            return None
        return SingleFastPLOT(memory, model, self._tuning)

    def _prepared(self, model: Model) -> Model:
        model = super()._prepared(model)
        return LastLayer(model) if has_hidden_layer(model) else model

    def _recall(self, memory: Memory, update: Update) -> Memory:
        return self._rule.recall(memory, update)

    def _review(self, decisions: Decisions, store: CaseStore) -> None:
        """Give a notice if a large call rejects most of its cases while there is no outcome to learn from."""
        counts = store.counts
        accepted = int(np.count_nonzero(decisions.accept))
        if len(decisions) <= max(4 * BLOCK, 2 * accepted) or self.prior:
            return
        no_outcome_yet = counts[Status.PENDING] + counts[Status.WITHDRAWN] == sum(counts)
        if no_outcome_yet and "caution" in decisions.settled_by:
            notify(
                "waiting-for-outcomes",
                f"With no outcome to learn from, FastPLOT accepted only {accepted:,} of {len(decisions):,} cases, and "
                "waits for those to report. Give it a history with fit(), or decide in smaller calls as outcomes come.",
                accepted=accepted,
            )
