"""Caution: a case waits while the pending cases are about to teach much of what is unknown of it."""

import numpy as np

from onesided.engine.rule import Counts
from onesided.policies.fast_plot.tuning import RuleTuning
from onesided.utils.compiled import compiled

Caution = tuple[float, float]
"""The factor of the doubt that a case waits for, and the doubt that is put up with."""


def caution_at(counts: Counts, tuning: RuleTuning, settled: float = np.inf) -> Caution:
    """The caution at this stage of the book. It has halved by `settled` labels."""
    factor = tuning.caution * (1 + tuning.few_labels * (not counts.has_prior) / max(counts.observed, 5))
    factor /= 1 + counts.observed / settled
    if counts.decided == counts.seen and untried(counts, tuning) > 0:
        factor = 0.0  # With no history, too little has been tried to be worth waiting for.
    return float(factor), tuning.familiar * (counts.ageing or counts.has_prior)


def untried(counts: Counts, tuning: RuleTuning) -> float:
    """By how many cases the accepts fall short of a trickle, which grows more slowly than the cases seen."""
    return float(tuning.trickle * counts.seen ** (2 / 3) - counts.observed - counts.pending)


@compiled
def held_back(variance: float, remaining: float, caution: Caution) -> float:
    """What is taken off a logit, whose variance will fall to `remaining` once the pending outcomes are in."""
    factor, familiar = caution
    return float(factor * max(np.sqrt(max(variance - remaining, 0.0)) - familiar, 0.0))
