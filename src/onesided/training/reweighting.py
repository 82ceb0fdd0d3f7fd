"""Fitting on a book with open cases, for a model that knows only labels and weights.

An open case counts as a good label whose weight depends on its age and on its own risk. The risk comes from the
model, so the model is fitted again and again until the weights settle.
"""

from dataclasses import replace

import numpy as np

from onesided.models.dated import good_weight
from onesided.models.incremental import IncrementalModel
from onesided.models.protocols import Model
from onesided.training.censoring import CensoringWeights, MaturityCurve
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import Status
from onesided.training.version import estimate
from onesided.utils.arrays import Floats, expit

MAX_PASSES = 6
_TOLERANCE = 0.01
_RISK_QUANTILES = (0.5, 0.8, 0.95, 0.99)


def fit_until_settled(
    model: Model, fitted: bool, snapshot: TrainingSnapshot, curve: MaturityCurve, now: float
) -> tuple[Model | None, TrainingSnapshot]:
    """Return the new model, or None if it has nothing to learn from, and the snapshot with the weights it used."""
    bad, before = snapshot.status == Status.BAD, snapshot
    (young,) = (~bad & (curve.share > 0) & (curve.share < 1)).nonzero()
    cases, share = snapshot.store.cases[young].select(snapshot.features), curve.share[young]
    p_bad = expit(-estimate(model, cases)) if fitted and snapshot.labels else np.full(len(young), curve.bad_rate)
    for turn in range(MAX_PASSES):
        weight = curve.share.copy()
        weight[young] = good_weight(share, p_bad)
        snapshot = reweighted(before, weight, now)
        if not (len(snapshot.rows) or isinstance(model, IncrementalModel)):
            return None, snapshot
        if fitted and not turn and isinstance(model, IncrementalModel):
            model = model.reviewed(snapshot.rows, snapshot.context)
        model = model.fit(snapshot.rows, snapshot.context)
        p_bad = expit(-estimate(model, cases))
        if _settled(weight[young], good_weight(share, p_bad), p_bad):
            break
    return model, snapshot


def reweighted(snapshot: TrainingSnapshot, weight: Floats, now: float) -> TrainingSnapshot:
    """The snapshot with new weights for the cases that have not turned bad."""
    assert snapshot.weights is not None
    bad, number = snapshot.status == Status.BAD, snapshot.weights.number + 1
    totals = int(bad.sum()), float(weight[~bad].sum())
    weights = CensoringWeights(number, now, bad, np.where(bad, 1, weight), *totals, snapshot.reported_at)
    return replace(snapshot, weights=weights)


def _settled(before: Floats, after: Floats, p_bad: Floats) -> bool:
    """Compare the weights by groups of risk. Single ones never quite settle, and the total would hide a segment."""
    if not len(p_bad):
        return True
    group = np.searchsorted(np.quantile(p_bad, _RISK_QUANTILES), p_bad)
    old, new = np.bincount(group, before), np.bincount(group, after)
    # In the riskiest groups a chance of some points more or less is within the model's own noise.
    return bool((abs(new - old) <= _TOLERANCE * old + 0.05 * np.sqrt(old)).all())
