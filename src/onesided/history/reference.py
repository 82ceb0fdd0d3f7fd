"""The reference model against which a backtest measures regret: a scorecard cross-fitted on every label."""

import numpy as np

from onesided.data.cases import Cases
from onesided.data.sample import Sample
from onesided.metrics.effects import importance
from onesided.models.protocols import estimate
from onesided.models.scorecard.boosted.offline import fitted_on
from onesided.utils.arrays import Flags, Floats, expit, thinned
from onesided.utils.threads import one_thread

FOLDS = 5
DESCRIPTION = (
    "The reference is a scorecard with boosted trees, cross-fitted on every label: each case is judged by a model "
    f"trained on the other {FOLDS - 1} of {FOLDS} folds, rejected and future cases included. No policy has that "
    "knowledge, but a policy can still beat the reference by luck."
)


def cross_fitted(cases: Cases, good: Flags, weight: Floats | None = None, counts: Floats | float = 1.0) -> Floats:
    """P(good) for each case, from a model that did not see that case's label.

    `weight` is that of a sample, and `counts` says for how much of a label each case counts.
    """
    counts = np.broadcast_to(counts, len(cases))
    rng = np.random.default_rng(0)
    sample = Sample().plus(cases).cases(cases.schema)
    fold = rng.permutation(len(cases)) % FOLDS
    logit = np.empty(len(cases))
    with one_thread():
        for held_out in (fold == k for k in range(FOLDS)):
            used = ~held_out & (counts > 0)
            model = fitted_on(cases[used], good[used], sample, rng, counts[used])
            logit[held_out] = estimate(model, cases[held_out], 0)
    if weight is not None and 0 < good.sum() < len(good):  # Undo the sampling by outcome.
        logit += np.log(weight[good].mean() / weight[~good].mean())
    p_good: Floats = expit(logit)
    return p_good


def weightiest(cases: Cases, outcome: Floats) -> list[str]:
    """Rank the columns by their importance in a scorecard fitted on up to 10,000 of the cases with an outcome."""
    (rows,) = (~np.isnan(outcome)).nonzero()
    rows = rows[thinned(rows, 10_000)]
    sample = Sample().plus(cases).cases(cases.schema)
    model = fitted_on(cases[rows], outcome[rows], sample, np.random.default_rng(0))
    return [name for name, size in importance(model, model.logit, sample).items() if size > 0]
