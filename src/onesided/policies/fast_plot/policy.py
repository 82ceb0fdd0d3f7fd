"""PLOT's refit in closed form, aware of outcomes that are still pending."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from onesided._base.archive import storable
from onesided._base.arrays import Flags, Floats
from onesided._base.errors import InputError, notify
from onesided.models import constants, laplace
from onesided.models.last_layer import LastLayer
from onesided.models.network import Network
from onesided.models.protocols import Model, UncertainModel
from onesided.models.scorecard import Scorecard
from onesided.policies.core.decisions import Decisions
from onesided.policies.core.events import Event
from onesided.policies.core.learning import Learning
from onesided.policies.core.outlook import Outlook
from onesided.policies.core.policy import Policy
from onesided.policies.core.portfolio import Status
from onesided.policies.core.rule import BLOCK, Block, Proposal
from onesided.policies.fast_plot.pending import Pending, covariance_after
from onesided.policies.fast_plot.probing import Probes

_TINY = 1e-12


@storable
@dataclass(frozen=True, eq=False)
class Memory:
    pending: Pending
    ideal: Floats | None
    """The covariance as it would be had every case seen been labelled, times the number seen."""
    probes: Probes | None


def optimistic_logit(logit: Floats, variance: Floats, weight: Floats | float, threshold: Floats | float) -> Floats:
    """A score that reaches `threshold` exactly when a refit with `weight` good pseudo-labels would accept.

    To second order the pseudo-labels move the logit f by d = W (1 - sigmoid(f + d)) v. At the edge
    f + d = b, so the refit accepts if and only if f + W (1 - p*) v >= b, where p* = sigmoid(b).

    >>> optimistic_logit(np.array([-0.25]), np.array([0.5]), weight=1, threshold=0).tolist()
    [0.0]
    """
    return np.asarray(logit + weight * expit(-threshold) * variance)


class FastPLOT(Policy):
    """The default policy: PLOT without the refits, for outcomes that come late and a world that moves.

    With f the model's logit, v its variance, u the variance that will be left once the pending cases have
    reported, b the logit of the break-even and n the number of cases seen, it accepts if

        f + min(0.06 ln(n) u, 0.5 sqrt(u)) - 0.6 sqrt(v - u) >= b

    The first term is PLOT's pseudo-label refit in closed form. The second makes unfamiliar cases wait while
    others like them are pending. With a `Scorecard` it also probes rejected segments now and then, in case
    they have changed. docs/fastplot.md explains all three.

    `model` is a `Scorecard` (the default), a `Network`, or your own `UncertainModel`.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.model, Network | UncertainModel):
            raise InputError(
                f"FastPLOT needs to know how unsure its model is, but {type(self.model).__name__} lacks the methods "
                "basis(cases) and covariance(). PLOT takes any model."
            )

    def propose(self, block: Block) -> Proposal:
        model: Any = block.model
        memory: Memory = block.memory
        if model is None:  # A user's model cannot be fitted until an outcome has come.
            accept = np.arange(len(block)) < BLOCK - block.pending
            return Proposal(accept, accept.astype(float))

        terms, bins = model.expand(block.cases) if memory.probes else (model.basis(block.cases), np.empty(0, np.int32))
        covariance = model.covariance()
        known = terms @ covariance
        spread = memory.pending.spread(terms, covariance, known)
        v = np.maximum(np.vecdot(known, terms), 0)
        u = np.minimum(np.maximum(np.vecdot(spread, terms), 0), v)

        # The pseudo-labels' weight W, times 1 - p*.
        pull = np.minimum(constants.OPTIMISM * np.log(block.seen), constants.MOST_OPTIMISM / np.sqrt(u + _TINY))
        if memory.ideal is not None:
            a = np.vecdot(terms @ memory.ideal, terms) / block.seen
            pull += np.sqrt(np.log(np.maximum(u / (constants.NEGLECT * a + _TINY), 1)) / (u + _TINY))
        caution = constants.CAUTION * (1 + constants.FEW_LABELS / max(block.labels, 5)) * np.sqrt(v - u)
        score = optimistic_logit(block.logit, u, pull / expit(-block.threshold), block.threshold) - caution
        accept = score >= block.threshold
        if memory.probes:
            cost = expit(block.threshold) - expit(np.minimum(score, block.logit))
            accept = memory.probes.widen(accept, cost, model.watch, bins, block.logit, block.position)

        def remember(accept: Flags) -> Memory:
            if not accept.any():
                return memory
            logit = block.logit[accept]
            probes = memory.probes and memory.probes.awaiting(model.watch, bins[accept], logit)
            return Memory(memory.pending.plus(terms[accept], spread[accept], logit), memory.ideal, probes)

        return Proposal(accept, accept.astype(float), remember)

    def _unfitted(self) -> Model:
        return LastLayer(self.model) if isinstance(self.model, Network) else super()._unfitted()

    def _recall(self, learning: Learning, outlook: Outlook) -> Memory:
        model: Any = learning.model
        before: Memory = outlook.state.memory
        if not learning.fitted:
            ideal, probes = before.ideal, before.probes
        elif isinstance(model, Scorecard):
            ideal, probes = None, Probes.of(model.card, model.watch, outlook.rows, outlook.context)
        else:
            ideal, probes = _ideal(model, outlook), None

        if outlook.counts[Status.PENDING] and learning.stepped_on:
            # The covariance had these labels counted in from the moment at which they were accepted.
            pending, changed, sign = before.pending, learning.stepped_on, -1
        else:
            probes = probes and replace(probes, awaited=np.zeros_like(probes.awaited))
            if not outlook.counts[Status.PENDING]:
                return Memory(Pending.none(model.covariance()), ideal, probes)
            pending, changed, sign = (
                Pending.none(covariance_after(model, outlook.pending.cases, outlook.pending.weight)),
                outlook.pending,
                1,
            )
        for span in laplace.spans(len(changed)) if probes else ():
            reading = model.card.read(changed.cases[span])
            probes = probes and probes.awaiting(model.watch, reading.bins, reading.logit, sign)
        return Memory(pending, ideal, probes)

    def _plan_decide(self, data: Any, ids: Any, at: Any) -> tuple[list[Event], Decisions]:
        events, decisions = super()._plan_decide(data, ids, at)
        counts, accepted = self._state.portfolio.counts, decisions.accept.sum()
        if not counts[Status.GOOD] + counts[Status.BAD] and len(decisions) > max(4 * BLOCK, 2 * accepted):
            notify(
                f"With no outcome to learn from, FastPLOT accepted only {accepted:,} of {len(decisions):,} cases, and "
                "waits for those to report. Give it a history with fit(), or decide in smaller calls as outcomes come."
            )
        return events, decisions


def _ideal(model: UncertainModel, outlook: Outlook) -> Floats:
    """A sample of all cases stands in for those that have no label, each as informative as a case at the break-even."""
    cases = outlook.context.sample[:: len(outlook.context.sample) // 512 + 1]
    weight = np.full(len(cases), (outlook.seen - outlook.labels) / len(cases))
    weight = weight * laplace.curvature(np.array(outlook.typical_threshold)) / laplace.curvature(model.logit(cases))
    return covariance_after(model, cases, weight) * outlook.seen
