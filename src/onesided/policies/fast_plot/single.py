"""The `InformationRule` for one case at a time, on the quick path: the steps of `propose` in one compiled call."""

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
    """Checks the model's verdicts against the rule. It updates its own copy of the memory in place, for speed."""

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
        self._set_pending(memory.pending)

    def follows(
        self, case: Cases, scores: Scores, threshold: float, stakes: float, counts: Counts, verdict: bool, bound: bool
    ) -> bool:
        bins = self._candidates.bins_of(case, scores.bins)
        scored = (scores.terms, bins, scores.logit, threshold, stakes)
        caution = caution_at(counts, self._tuning, self._tuning.settled)
        covariances = (self._covariance, self._base, self._factor, self._rows, self._base is self._covariance)
        if not _follows(scored, verdict, bound, caution, counts.decided, covariances, self._value, *self._probes):
            return False
        if verdict:
            self._rows += 1
        if self._rows > MAX_ROWS:
            self._set_pending(self.memory().pending.folded())
        return True

    def memory(self) -> Memory:
        memory: Memory = self._memory
        return replace(memory, pending=PendingCovariance(self._base, self._factor[: self._rows]))

    def _set_pending(self, pending: PendingCovariance) -> None:
        """Copy the factor into a buffer that has room for more rows. `_rows` counts those in use."""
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
    """Return whether the rule agrees with the model's `verdict`, or is `bound` by it.

    If so, and the case is accepted, add it in place to the covariance's factor and to the probes' awaited evidence.
    """
    features, bins, logit, threshold, stakes = case
    covariance, base, factor, rows, base_is_covariance = covariances
    probes, candidates, odds, odds_position = probing
    base_spread = row_product(features, base)
    spread = less_pending(base_spread, features, factor[:rows])

    if not bound:
        current_spread = base_spread if base_is_covariance else row_product(features, covariance)
        matrix, scales = valuation
        amounts = (logit, np.full(1, threshold), np.full(1, stakes))
        products = (features, current_spread, spread, row_product(spread, matrix))
        accept, cost, _ = weighed(amounts, products, caution, scales)
        if not accept[0]:
            evidence = evidence_of(logit, sizes)
            accept = add_probes(accept, cost, bins, evidence, probes, candidates, odds, odds_position, position)
        if accept[0] != verdict:
            return False

    if verdict:
        segment, size, _value, _suspicion, awaited = probes
        new_row = shrinkage(spread, features, curvature(logit))
        accepted = (bins, logit, np.ones(1), np.full(1, np.inf))  # Its weight is 1, and it is later than any onset.
        new_awaited = awaited_after(awaited, accepted, sizes, (segment, size, since), candidates)
        for k in range(new_row.shape[1]):  # Assigning to a slice takes seconds to compile.
            factor[rows, k] = new_row[0, k]
        for k in range(len(awaited)):
            awaited[k] = new_awaited[k]
    return True
