"""FastPLOT's inequality: optimism where the model is unsure, and caution while outcomes are pending."""

from typing import Any

import numpy as np

from onesided.engine.rule import Block, Counts
from onesided.policies.fast_plot.tuning import RuleTuning
from onesided.utils.arrays import Flags, Floats
from onesided.utils.compiled import compiled

_TINY = 1e-12

Scales = tuple[float, float, float, float, float]


@compiled
def optimistic_logit(logit: Any, variance: Any, weight: Any, threshold: Any) -> Any:
    """Return a score that reaches `threshold` exactly when a refit with `weight` good pseudo-labels would accept.

    To second order the pseudo-labels move the logit f by d = W (1 - sigmoid(f + d)) v. At the edge
    f + d = b, so the refit accepts if and only if f + W (1 - p*) v >= b, where p* = sigmoid(b).

    >>> optimistic_logit(-0.25, 0.5, 1.0, 0.0)
    0.0
    """
    return logit + weight * variance / (1 + np.exp(threshold))


def judge(
    block: Block,
    features: Floats,
    now: Floats,
    later: Floats,
    ideal: Floats | None,
    tuning: RuleTuning,
    *,
    valued: bool,
) -> tuple[Flags, Floats, Floats]:
    """Return what the inequality accepts, how far each case is below its break-even, and what each would teach.

    `now`, `later` and `ideal` are `features` times a covariance: the present one, the one after the pending cases
    have reported, and the one if every case had been labelled (multiplied by the number of cases seen).
    """
    counts = Counts(
        block.seen, block.decided, block.observed, block.pending, block.ageing, block.cases.prior is not None
    )
    scales = scales_for(counts, tuning, valued=valued, retrying=ideal is not None)
    return inequality(block.logit, block.threshold, features, now, later, now if ideal is None else ideal, scales)


def scales_for(counts: Counts, tuning: RuleTuning, *, valued: bool, retrying: bool) -> Scales:
    """The sizes of the inequality's terms at this stage of the book."""
    seen, decided, observed, pending, ageing, has_prior = counts
    caution = tuning.caution * (1 + tuning.few_labels * (not has_prior) / max(observed, 5))
    if valued:  # The value of the outcome then sets the pseudo-labels' weight, and caution is only for a cold start.
        caution = caution * tuning.settled / (tuning.settled + observed)
    if decided == seen and observed + pending < tuning.trickle * seen ** (2 / 3):
        caution = 0.0  # With no history, too little has been tried to be worth waiting for.
    optimism, enough = 0.0 if valued else tuning.optimism * np.log(seen), tuning.neglect / seen if retrying else np.inf
    return optimism, tuning.max_optimism, float(caution), tuning.familiar * (ageing or has_prior), enough


@compiled
def inequality(
    logit: Floats,
    threshold: Floats,
    features: Floats,
    now: Floats,
    later: Floats,
    ideal: Floats,
    scales: Scales,
) -> tuple[Flags, Floats, Floats]:
    optimism, max_optimism, caution, familiar, enough = scales
    accept, shortfall, information = np.empty(len(logit), dtype=np.bool_), np.empty(len(logit)), np.empty(len(logit))
    for i in range(len(logit)):
        v, u, a = _TINY, _TINY, _TINY
        for k in range(features.shape[1]):
            v, u, a = v + now[i, k] * features[i, k], u + later[i, k] * features[i, k], a + ideal[i, k] * features[i, k]
        v = max(v, _TINY)
        u = min(max(u, _TINY), v)
        # This is W (1 - p*). The pseudo-label weight W grows with the cases seen, and where few of them have labels.
        pull = min(optimism, max_optimism / np.sqrt(u)) + np.sqrt(np.log(max(u / (enough * max(a, _TINY)), 1)) / u)
        f, b = logit[i], threshold[i]
        score = optimistic_logit(f, u, pull * (1 + np.exp(b)), b) - caution * max(np.sqrt(v - u) - familiar, 0)
        accept[i], shortfall[i] = score >= b, 1 / (1 + np.exp(-b)) - 1 / (1 + np.exp(-min(score, f)))
        information[i] = np.log1p(u / (2 + 2 * np.cosh(f)))  # Twice the information in the label, in nats.
    return accept, shortfall, information
