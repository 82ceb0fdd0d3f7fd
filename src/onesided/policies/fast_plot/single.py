"""The `InformationRule` for the quick path. It takes the steps of its `propose` in one compiled call."""

from dataclasses import replace

import numpy as np

from onesided.data.cases import Cases
from onesided.engine.rule import Counts, SingleRule
from onesided.models.laplace import curvature, row_product, shrinkage
from onesided.models.scorecard.base import BaseScorecard
from onesided.models.scorecard.fitted import Scores
from onesided.policies.fast_plot.caution import Caution, caution_at
from onesided.policies.fast_plot.memory import Memory
from onesided.policies.fast_plot.pending import MAX_ROWS, PendingCovariance, less_pending
from onesided.policies.fast_plot.probing import FlatProbes, add_probes, awaited_after, evidence_of
from onesided.policies.fast_plot.tuning import RuleTuning
from onesided.policies.fast_plot.value import weighed
from onesided.utils.arrays import Floats, Integers
from onesided.utils.compiled import compiled


class SingleFastPLOT(SingleRule):
    """It changes its own copy of the memory in place, which spares a copy for each accept."""

    def __init__(self, memory: Memory, model: BaseScorecard, tuning: RuleTuning) -> None:
        assert memory.probes
        assert memory.value
        assert model.watch
        probes = replace(memory.probes, awaited=memory.probes.awaited.copy())
        self._memory = replace(memory, probes=probes)
        self._candidates = model.watch.candidates
        self._tuning = tuning
        self._covariance = model.covariance()
        self._value = (memory.value.matrix, memory.value.scales(tuning))
        self._probes = (model.watch.sizes, probes.since, probes.flat(model.watch))
        self._take(memory.pending)

    def follows(
        self, case: Cases, scores: Scores, threshold: float, stakes: float, counts: Counts, verdict: bool, bound: bool
    ) -> bool:
        scored = (scores.terms, self._candidates.bins_of(case, scores.bins), scores.logit, threshold, stakes)
        caution = caution_at(counts, self._tuning, self._tuning.settled)
        covariances = (self._covariance, self._base, self._factor, self._rows, self._base is self._covariance)
        if not _follows(scored, verdict, bound, caution, counts.decided, covariances, self._value, *self._probes):
            return False
        self._rows += verdict
        if self._rows > MAX_ROWS:
            self._take(self.memory().pending.folded())
        return True

    def memory(self) -> Memory:
        memory: Memory = self._memory
        return replace(memory, pending=PendingCovariance(self._base, self._factor[: self._rows]))

    def _take(self, pending: PendingCovariance) -> None:
        self._base = pending.base
        self._rows = len(pending.factor)
        self._factor = np.empty((MAX_ROWS + 1, len(pending.base)), pending.factor.dtype)
        self._factor[: self._rows] = pending.factor


@compiled
def _follows(
    case: tuple[Floats, Integers, Floats, float, float],
    verdict: bool,
    bound: bool,
    caution: Caution,
    position: int,
    covariances: tuple[Floats, Floats, Floats, int, bool],
    valuation: tuple[Floats, tuple[float, float, float]],
    sizes: Floats,
    since: Floats,
    probing: FlatProbes,
) -> bool:
    features, bins, logit, threshold, stakes = case
    covariance, base, factor, rows, base_is_covariance = covariances
    probes, candidates, odds, then = probing
    based = row_product(features, base)
    spread = less_pending(based, features, factor[:rows])
    if not bound:
        known = based if base_is_covariance else row_product(features, covariance)
        matrix, scales = valuation
        amounts = (logit, np.full(1, threshold), np.full(1, stakes))
        accept, cost, _ = weighed(amounts, (features, known, spread, row_product(spread, matrix)), caution, scales)
        if not accept[0]:
            accept = add_probes(accept, cost, bins, evidence_of(logit, sizes), probes, candidates, odds, then, position)
        if accept[0] != verdict:
            return False
    if verdict:
        awaited = probes[4]
        more = shrinkage(spread, features, curvature(logit))
        accepted = (bins, logit, np.ones(1), np.full(1, np.inf))
        after = awaited_after(awaited, accepted, sizes, (probes[0], probes[1], since), candidates)
        for k in range(more.shape[1]):  # Assigning to a slice takes seconds to compile.
            factor[rows, k] = more[0, k]
        for k in range(len(awaited)):
            awaited[k] = after[k]
    return True
