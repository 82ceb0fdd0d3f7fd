"""Caution at a cold start: a penalty on the logit while pending outcomes are about to remove much of its variance.

Without it, a long delay in the outcomes would turn one early guess into a thousand loans.
"""

import numpy as np

from onesided.engine.rule import Counts
from onesided.policies.fast_plot.tuning import RuleTuning
from onesided.utils.arrays import Flags
from onesided.utils.compiled import compiled

Caution = tuple[float, float]
"""The pair (factor, tolerance) that `held_back` takes. The tolerance is a standard deviation, in logits."""


def caution_at(counts: Counts, tuning: RuleTuning, settled: float = np.inf) -> Caution:
    """Return the caution for a book with these counts.

    Without a prior, the factor is raised while labels are few. It then fades by settled / (settled + labels).
    """
    extra_for_few_labels = 0.0 if counts.has_prior else tuning.few_labels / max(counts.observed, 5)
    factor = tuning.caution * (1 + extra_for_few_labels)
    factor /= 1 + counts.observed / settled
    no_history = counts.decided == counts.seen
    if no_history and untried(counts, tuning) > 0:
        factor = 0.0  # Too few cases have been accepted for their outcomes to be worth waiting for.
    tolerance = tuning.familiar if counts.ageing or counts.has_prior else 0.0
    return float(factor), tolerance


def untried(counts: Counts, tuning: RuleTuning) -> float:
    """Return by how many the accepts fall short of a cold start's quota, which is trickle * n^(2/3) of n cases seen."""
    return float(tuning.trickle * counts.seen ** (2 / 3) - counts.observed - counts.pending)


def with_quota_filled(accept: Flags, counts: Counts, tuning: RuleTuning) -> Flags:
    """Also accept cases in the order in which they come, until the cold start's quota is met.

    This is for a model that has not learned what a good case looks like, whose favourites may all be of one bad kind.
    """
    shortfall = untried(counts, tuning) - accept.sum()
    return np.asarray(accept | (np.arange(len(accept)) < shortfall))


@compiled
def held_back(variance: float, remaining: float, caution: Caution) -> float:
    """Return the penalty on a case's logit: factor * max(sqrt(variance - remaining) - tolerance, 0).

    `variance` is that of the logit now, and `remaining` is what will be left of it once the pending cases report.
    """
    factor, tolerance = caution
    pending_sd = np.sqrt(max(variance - remaining, 0.0))
    return float(factor * max(pending_sd - tolerance, 0.0))
