"""The parts of a scorecard's fit: its features and its penalties."""

from collections.abc import Collection

import numpy as np

from onesided.data.cases import PRIOR, Cases
from onesided.models.protocols import Context, TrainingRows
from onesided.models.scorecard.basis import Basis
from onesided.models.scorecard.fitted import FeatureLayout, FittedScorecard
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.utils.arrays import Floats, thinned

_MIN_PENALTY = 1e-3
"""Where the classes separate, large weights and small penalties would feed each other without end."""
_PRODUCTS = None
"""The key that stands for the product features among the names of columns."""


def choose_basis(
    rows: TrainingRows,
    context: Context,
    before: FittedScorecard | None,
    tuning: ScorecardTuning,
    ids: Collection[str] = (),
) -> Basis:
    """Build a basis on the sample of all cases. If numeric columns are too many, keep the most predictive."""
    sample = context.sample
    if len(sample.schema.numeric) > tuning.max_columns:
        names = np.array(list(sample.schema.numeric))
        association = _association(rows[thinned(rows, 4096)], sample)
        strongest_first = np.argsort(-association, kind="stable")
        kept = names[strongest_first[: tuning.max_columns]]
        sample = sample.select(sample.schema.only([PRIOR, *kept.tolist(), *sample.schema.textual]))
    importance = {name: 1 / penalty for name, penalty in _penalties(before).items() if name}
    return Basis.of(sample, importance, tuning, ids, context.constraints)


def _association(rows: TrainingRows, sample: Cases) -> Floats:
    """Score each numeric column by how much being above its median predicts the outcome. Constant ones rank last."""
    filled_counts = (~np.isnan(sample.numbers)).sum(axis=0)
    ordered = np.sort(sample.numbers, axis=0)  # NaNs come last.
    median = ordered[filled_counts // 2, range(ordered.shape[1])]
    above = rows.cases.numbers > median
    residual = rows.target - rows.target.sum() / max(len(rows), 1)
    tie_breaker = (sample.numbers > median).mean(axis=0)
    return np.asarray(abs(residual @ above) + tie_breaker)


def _penalties(scorecard: FittedScorecard | None) -> dict[str | None, float]:
    """Each column's penalty. A low one shows that the column matters."""
    if scorecard is None or not np.isfinite(scorecard.penalty).all():
        return {}
    basis = scorecard.layout.basis
    names: list[str | None] = [*basis.names]
    if len(basis.pairs):
        names.append(_PRODUCTS)
    return dict(zip(names, scorecard.penalty[basis.starts].tolist(), strict=False))


def _prior_trust(basis: Basis, tuning: ScorecardTuning) -> float:
    return tuning.prior_trust if PRIOR in basis.names else 1


def first_penalty(layout: FeatureLayout, before: FittedScorecard | None, tuning: ScorecardTuning) -> Floats:
    """Return each weight's starting L2 penalty, a prior precision: its column's in the fit `before`, or a default."""
    previous = _penalties(before)
    previous.setdefault(PRIOR, tuning.first_penalty)
    default = tuning.first_penalty * _prior_trust(layout.basis, tuning)
    by_column = np.array([previous.get(name, default) for name in (*layout.basis.names, _PRODUCTS)])
    intercept_sd = tuning.prior_level_sd if PRIOR in layout.basis.names else tuning.intercept_sd
    return np.append(by_column[layout.basis.owners], intercept_sd**-2)


def new_penalty(basis: Basis, tuning: ScorecardTuning, penalty: Floats, weights: Floats, variances: Floats) -> Floats:
    """Update the penalties by MacKay's rule: the number of well-determined weights, over their sum of squares.

    Each column's penalty is drawn toward that of all columns, and that toward the first penalty.
    """
    determined_by_weight = np.maximum(1 - penalty * variances, 0)
    determined = np.bincount(basis.owners, determined_by_weight[: len(basis)])
    sum_of_squares = np.bincount(basis.owners, weights[: len(basis)] ** 2)
    overall = (determined.sum() + tuning.first_penalty) / (sum_of_squares.sum() + 1 / _prior_trust(basis, tuning))
    by_column = (determined + tuning.column_prior) / (sum_of_squares + tuning.column_prior / overall)
    by_column = np.maximum(by_column, _MIN_PENALTY)
    return np.concatenate([by_column[basis.owners], penalty[len(basis) :]])
