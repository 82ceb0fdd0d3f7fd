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
    rival: Floats,
    latest: Flags,
    rng: Generator,
    tuning: BoostingTuning,
    monotone: list[int],
) -> tuple[Trees | None, float]:
    """Grow trees on from the logits `start`. Returns them, scaled by their share in a blend, and that share.

    The number of trees and their share are chosen on the `latest` rows, which a trial run does not see. `rival` holds
    the scorecard's logits for those rows, likewise without having seen them. The trees are then grown on all rows.
    `monotone` has 1, -1 or 0 for each column of `cells`.
    """
    library = lightgbm()
    later = rows[latest]
    settings: dict[str, Any] = REPEATABLE | dict(tuning.trees) | {"seed": int(rng.integers(2**31)), "metric": "none"}
    settings["feature_fraction"] = min(max(settings["feature_fraction"], _MIN_COLUMNS / cells.shape[1]), 1)
    settings |= {"monotone_constraints": monotone} if any(monotone) else {}
    medians = stand_ins(cells)
    cells = np.where(np.isnan(cells), medians, cells)
    everything = library.Dataset(cells, rows.target, init_score=start, params=settings).construct()

    def grow(data: Any, part: DatedRows, count: int, **more: Any) -> Any:
        def objective(logit: Floats, _: Any) -> tuple[Floats, Floats]:
            slope, information = part.gradient(logit)
            return -slope, information

        return library.train(settings | {"objective": objective}, data, count, keep_training_booster=True, **more)

    def loss(logit: Floats, share: float) -> float:
        return _EVEN_BLEND * (share - 0.5) ** 2 - later.log_likelihood(rival + share * (logit - rival))

    training, checking = (everything.subset(np.flatnonzero(part).tolist(), settings) for part in (~latest, latest))
    stop = {"feval": lambda logit, _: ("loss", loss(logit, 0.5), False), "valid_sets": [checking]}
    trial = grow(
        training, rows[~latest], _MAX_TREES, callbacks=[library.early_stopping(_PATIENCE, verbose=False)], **stop
    )
    logit = start[latest] + trial.predict(cells[latest], raw_score=True, num_threads=1)
    share = float(min(_SHARES, key=partial(loss, logit)))
    if not share:
        return None, 0.0
    trees = Trees.of(grow(everything, rows, max(trial.best_iteration, 1) * 9 // 8).dump_model(), medians)
    return replace(trees, value=trees.value * share), share
