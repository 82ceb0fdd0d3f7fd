"""Reject inference: what the old lender's rejections say about risk.

After a scorecard they say much, since the lender turned away those whom it had reason to doubt. After a knock-out rule
they say nothing. The two can be told apart: only a rule is matched almost exactly by a tree with a few leaves.
"""

from typing import NamedTuple

import numpy as np

from onesided.data.cases import Cases
from onesided.models import laplace
from onesided.models.protocols import Context, TrainingRows
from onesided.models.scorecard.encoding import is_own
from onesided.models.scorecard.fitted import FeatureLayout
from onesided.models.scorecard.trees import REPEATABLE, lightgbm
from onesided.utils.arrays import Floats, thinned

_MIN_CASES, _MAX_CASES = 30, 1500
_RULE_LEAVES = 4
_RULE_ERROR, _SCORE_ERROR = 0.03, 0.15
"""The tree's errors over the size of the smaller class. Below the first they show a rule, above the second a score."""
_CUT_OFF_SHARES = (0.6, 0.75)
"""As its share of rejections rises through this range, even a simple rule is taken to be a cut-off on risk."""


class OldScore(NamedTuple):
    """The old lender's score as weights on the features, and how sure we are, from 0 to 1, that it judged risk."""

    weights: Floats
    judged_risk: float


def old_score(rows: TrainingRows, context: Context, layout: FeatureLayout) -> OldScore:
    """Estimate the old lender's score by a logistic regression of accepted against rejected cases.

    It is centred on the accepted cases, and scaled down to a standard deviation of at most 1.
    The score is 0 if the cases are too few, or if a prior already says what the old lender thought.
    """
    accepted = np.flatnonzero(rows.position == 0)
    rejected = context.rejected
    if min(len(accepted), len(rejected)) < _MIN_CASES or rows.cases.prior is not None:
        return OldScore(np.zeros(len(layout)), 0.0)
    accepted_sample = rows.cases[accepted[thinned(accepted, _MAX_CASES)]]
    rejected_sample = layout.encoded(rejected[thinned(rejected, _MAX_CASES)])
    cases = Cases.stack([accepted_sample, rejected_sample])
    class_sizes = [len(accepted_sample), len(rejected_sample)]
    target = np.repeat([1.0, 0.0], class_sizes)
    for name in cases.schema.numeric:
        if not is_own(name):
            cases.column(name)[:] = 0  # Only accepted cases have built up track records, which would give them away.
    features, _ = layout.expand(cases)
    posterior, _, score = laplace.fit(
        lambda: [(slice(None), features)],
        laplace.Labels(target, weight=np.ones(len(cases))),
        offset=0,
        start=np.zeros(len(cases)),
        penalty=np.ones(len(layout)),
    )
    weights = posterior.weights.astype(float)
    weights[len(layout.basis)] -= score[target == 1].mean()

    cells = layout.tree_cells(cases, posterior.weights)
    tree_error = _errors_of_small_tree(cells, target) / min(class_sizes)
    rejected_share = context.rejections / max(context.seen - context.position, 1)
    judged_risk = max(
        np.interp(tree_error, [_RULE_ERROR, _SCORE_ERROR], [0, 1]),
        np.interp(rejected_share, _CUT_OFF_SHARES, [0, 1]),
    )
    return OldScore(weights / max(score.std(), 1), float(judged_risk))


def _errors_of_small_tree(cells: Floats, target: Floats) -> int:
    """Fit one tree with a few leaves, and count the training rows that it misclassifies."""
    library = lightgbm()
    settings = REPEATABLE | {"num_leaves": _RULE_LEAVES, "learning_rate": 1, "min_data_in_leaf": 5}
    tree = library.train(settings, library.Dataset(cells, target, params=settings), 1)
    predicted = tree.predict(cells, num_threads=1) > 0.5
    return int(np.count_nonzero(predicted != target))
