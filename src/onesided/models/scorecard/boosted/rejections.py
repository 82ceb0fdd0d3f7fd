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
"""If the tree's errors are below the first share of the smaller group it was a rule, and above the second a score."""
_CUT_OFF_SHARES = (0.6, 0.75)
"""Whatever turned away so large a share of all applicants was a cut-off, however simple."""


class OldScore(NamedTuple):
    """The old lender's score as weights on the features, and how sure we are, from 0 to 1, that it judged risk."""

    weights: Floats
    judged_risk: float


def old_score(rows: TrainingRows, context: Context, layout: FeatureLayout) -> OldScore:
    """Regress who was accepted on the features, and scale the result to a standard deviation of 1.

    The score is 0 if the cases are too few, or if a prior already says what the old lender thought.
    """
    accepted = np.flatnonzero(rows.position == 0)
    rejected = context.rejected
    if min(len(accepted), len(rejected)) < _MIN_CASES or rows.cases.prior is not None:
        return OldScore(np.zeros(len(layout)), 0.0)
    parts = rows.cases[accepted[thinned(accepted, _MAX_CASES)]], layout.encoded(rejected[thinned(rejected, _MAX_CASES)])
    cases = Cases.stack(parts)
    target = np.repeat([1.0, 0.0], list(map(len, parts)))
    for name in (name for name in cases.schema.numeric if not is_own(name)):
        cases.column(name)[:] = 0  # Only accepted cases have built up track records, which would give them away.
    features = layout.expand(cases)[0]
    ones = np.ones(len(cases))
    penalty = np.ones(len(layout))
    posterior, _, score = laplace.fit(
        lambda: [(slice(None), features)], laplace.Labels(target, ones), offset=0, start=0 * ones, penalty=penalty
    )
    weights = posterior.weights.astype(float)
    weights[len(layout.basis)] -= score[target == 1].mean()

    library = lightgbm()
    cells = layout.tree_cells(cases, posterior.weights)
    settings = REPEATABLE | {"num_leaves": _RULE_LEAVES, "learning_rate": 1, "min_data_in_leaf": 5}
    matched = library.train(settings, library.Dataset(cells, target, params=settings), 1).predict(cells, num_threads=1)
    error = np.count_nonzero((matched > 0.5) != target) / min(map(len, parts))
    share = context.rejections / max(context.seen - context.position, 1)
    judged_risk = max(np.interp(error, [_RULE_ERROR, _SCORE_ERROR], [0, 1]), np.interp(share, _CUT_OFF_SHARES, [0, 1]))
    return OldScore(weights / max(score.std(), 1), float(judged_risk))
