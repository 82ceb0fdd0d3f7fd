"""Boosted trees on the censored likelihood, stopped and blended by the loss on the latest cases."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from onesided.models.dated import DatedRows
from onesided.models.scorecard.boosted.gaps import stand_ins
from onesided.models.scorecard.boosted.tuning import BoostingTuning
from onesided.models.scorecard.trees import REPEATABLE, Trees, lightgbm
from onesided.utils.arrays import Flags, Floats

HELD_OUT = 0.2
_MAX_TREES, _PATIENCE = 300, 10
_MIN_COLUMNS = 8
"""Each tree sees at least this many columns, or it could find no interaction in a narrow table."""
_SHARES = np.linspace(0, 1, 11)
_EVEN_BLEND = 8.0
"""A share s for the trees costs this times (s - 1/2)^2 in log likelihood, so a few cases cannot decide it."""


def boost(
    rows: DatedRows,
    cells: Floats,
    start: Floats,
    scorecard_logit: Floats,
    latest: Flags,
    rng: Generator,
    tuning: BoostingTuning,
    monotone: list[int],
) -> tuple[Trees | None, float]:
    """Boost trees from the logits `start`, and choose their share in a blend with the scorecard.

    A trial run without the `latest` rows chooses the number of trees, by early stopping, and their share. The trees
    are then grown again on all rows.

    Args:
        scorecard_logit: The scorecard's logits for the `latest` rows, as if it had not seen them either.
        monotone: 1, -1 or 0 for each column of `cells`.

    Returns:
        The trees, already scaled by their share, and that share. There are no trees if it is 0.
    """
    library = lightgbm()
    validation_rows = rows[latest]
    settings: dict[str, Any] = REPEATABLE | dict(tuning.trees) | {"seed": int(rng.integers(2**31)), "metric": "none"}
    settings["feature_fraction"] = min(max(settings["feature_fraction"], _MIN_COLUMNS / cells.shape[1]), 1)
    if any(monotone):
        settings["monotone_constraints"] = monotone
    medians = stand_ins(cells)
    cells = np.where(np.isnan(cells), medians, cells)
    full_set = library.Dataset(cells, rows.target, init_score=start, params=settings).construct()

    def grow(data: Any, data_rows: DatedRows, count: int, **options: Any) -> Any:
        def objective(logit: Floats, _: Any) -> tuple[Floats, Floats]:
            slope, information = data_rows.gradient(logit)
            return -slope, information

        return library.train(settings | {"objective": objective}, data, count, keep_training_booster=True, **options)

    def validation_loss(tree_logit: Floats, share: float) -> float:
        blended = scorecard_logit + share * (tree_logit - scorecard_logit)
        return _EVEN_BLEND * (share - 0.5) ** 2 - validation_rows.log_likelihood(blended)

    training_set = full_set.subset(np.flatnonzero(~latest).tolist(), settings)
    validation_set = full_set.subset(np.flatnonzero(latest).tolist(), settings)
    trial = grow(
        training_set,
        rows[~latest],
        _MAX_TREES,
        valid_sets=[validation_set],
        feval=lambda logit, _: ("loss", validation_loss(logit, 0.5), False),
        callbacks=[library.early_stopping(_PATIENCE, verbose=False)],
    )
    trial_logit = start[latest] + trial.predict(cells[latest], raw_score=True, num_threads=1)
    share = float(min(_SHARES, key=partial(validation_loss, trial_logit)))
    if not share:
        return None, 0.0

    tree_count = max(trial.best_iteration, 1) * 9 // 8  # More rows bear a few more trees.
    booster = grow(full_set, rows, tree_count)
    trees = Trees.of(booster.dump_model(), medians)
    return replace(trees, value=trees.value * share), share
