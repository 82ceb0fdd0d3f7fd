"""The adapter that fits a model which knows only labels and weights on a book with open cases.

An open case becomes a label whose weight depends on its age and on its own risk. The risk comes from the model, so the
two are iterated to a fixed point, as in EM.
"""

from dataclasses import replace

import numpy as np

from onesided.models.capabilities import can_step
from onesided.models.dated import DatedRows, labels_for
from onesided.models.protocols import Model, estimate
from onesided.training.censoring import CensoringWeights
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import Status
from onesided.utils.arrays import Floats, expit

MAX_PASSES = 6
_TOLERANCE = 0.01
_RISK_QUANTILES = (0.5, 0.8, 0.95, 0.99)


def fit_until_settled(
    model: Model, fitted: bool, rows: DatedRows, snapshot: TrainingSnapshot
) -> tuple[Model | None, TrainingSnapshot]:
    """Return the new model, or None if it has nothing to learn from, and the snapshot with the weights it used."""
    (young,) = ((rows.odds_ratio > 1e-3) & (rows.odds_ratio != 1)).nonzero()
    cases = rows.cases[young]
    odds_ratio = rows.odds_ratio[young]
    before = snapshot
    risk = np.full(len(rows), snapshot.bad_rate)
    if fitted and snapshot.labels:
        risk[young] = expit(-estimate(model, cases))
    for _ in range(MAX_PASSES):
        snapshot = reweighted(before, rows, risk)
        if not (len(snapshot.rows) or can_step(model)):
            return None, snapshot
        model = model.fit(snapshot.rows, snapshot.context)
        previous_risk = risk[young]
        risk[young] = expit(-estimate(model, cases))
        if _settled(odds_ratio, previous_risk, risk[young]):
            break
    return model, snapshot


def reweighted(snapshot: TrainingSnapshot, rows: DatedRows, risk: Floats | float) -> TrainingSnapshot:
    """The snapshot with new weights for the open cases among `rows`, given each one's risk."""
    assert snapshot.weights is not None
    target, weight = labels_for(rows.target, rows.by_age, risk)
    counts = snapshot.totals
    weights = CensoringWeights(
        number=snapshot.weights.number + 1,
        time=rows.now,
        bad=target == 0,
        weight=weight,
        bads=int(counts[Status.BAD]),
        goods=float(weight @ target),
        reported_at=snapshot.coverage.until,
        outcomes=int(counts[Status.BAD] + counts[Status.GOOD] + counts[Status.PRESUMED]),
    )
    return replace(snapshot, weights=weights)


def _settled(odds_ratio: Floats, previous_risk: Floats, risk: Floats) -> bool:
    """Whether the open cases' weights have converged, judged by their sums within quantile groups of risk.

    Single weights never quite settle, and the grand total would hide a change in one segment.
    """
    if not len(risk):
        return True
    group = np.searchsorted(np.quantile(risk, _RISK_QUANTILES), risk)
    not_bad = np.ones(len(risk))
    _, old_weight = labels_for(not_bad, odds_ratio, previous_risk)
    _, new_weight = labels_for(not_bad, odds_ratio, risk)
    old = np.bincount(group, old_weight)
    new = np.bincount(group, new_weight)
    # The riskiest groups are small, and a change of a few percent there is within the model's own noise.
    allowed = _TOLERANCE * old + 0.05 * np.sqrt(old)
    return bool((abs(new - old) <= allowed).all())
