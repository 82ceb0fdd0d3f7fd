"""The yardstick of a backtest: what a model would say that had every other row's label."""

import lightgbm
import numpy as np

from onesided._base.arrays import Flags, Floats
from onesided.tables.cases import Cases

FOLDS = 5
DESCRIPTION = (
    f"The reference is a boosted-tree model cross-fitted on every label: each case is judged by a model trained "
    f"on the other {FOLDS - 1} of {FOLDS} folds, rejected and future cases included. No policy has that "
    "knowledge, but a policy can still beat the reference by luck."
)


def cross_fitted(cases: Cases, good: Flags) -> Floats:
    """P(good) for each case, from a model that did not see that case."""
    codes = [np.unique(column, return_inverse=True)[1] for column in cases.texts.T]
    cells = np.column_stack([cases.numbers, *codes])
    fold = np.random.default_rng(0).permutation(len(cases)) % FOLDS
    p_good = np.empty(len(cases))
    settings = {
        "objective": "binary",
        "num_leaves": 12,
        "learning_rate": 0.05,
        "verbose": -1,
        "num_threads": 1,
    }
    for held_out in (fold == k for k in np.unique(fold)):
        model = lightgbm.train(settings, lightgbm.Dataset(cells[~held_out], good[~held_out]), 150)
        p_good[held_out] = model.predict(cells[held_out])
    return p_good
