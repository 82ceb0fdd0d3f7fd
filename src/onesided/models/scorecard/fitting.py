"""Fitting a scorecard on all its labels."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from onesided.data.cases import PRIOR, Cases
from onesided.models import laplace
from onesided.models.protocols import Context, TrainingRows
from onesided.models.scorecard.basis import Basis
from onesided.models.scorecard.change_points import ChangePoint
from onesided.models.scorecard.fitted import FeatureLayout, FittedScorecard
from onesided.models.scorecard.trees import Trees
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.utils.arrays import Floats, expit, thinned

_MAX_REJECTED = 512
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
    sample, most = context.sample, tuning.max_columns
    if len(sample.schema.numeric) > most:
        names = np.array(list(sample.schema.numeric))
        kept = names[np.argsort(-_association(rows[thinned(rows, 4096)], sample), kind="stable")[:most]]
        sample = sample.select(sample.schema.only([PRIOR, *kept.tolist(), *sample.schema.textual]))
    importance = {name: 1 / penalty for name, penalty in _penalties(before).items() if name}
    return Basis.of(sample, importance, tuning, ids, unpaired=context.constraints.monotone)


def faded(rows: TrainingRows, shifts: tuple[ChangePoint, ...], fade: float) -> Floats:
    """Down-weight rows from when their segment was in another state, since more than its level may have differed."""
    weight = rows.weight
    for shift in shifts:
        outdated = (shift.on_at(rows.position) != shift.on) & shift.segment.holds(rows.cases)
        weight = weight / (1 + fade * shift.size**2 * outdated)
    return weight


def fit_weights(
    layout: FeatureLayout,
    rows: TrainingRows,
    context: Context,
    before: FittedScorecard | None,
    start: Floats,
    tuning: ScorecardTuning,
    *,
    trees: bool,
) -> FittedScorecard:
    """Fit a scorecard to `rows`. `start` is a guess at their logits, and `before` supplies the first penalties."""
    chunks, target, weight, start = _regression(rows, layout, context, before, start, tuning)
    offset = context.typical_threshold
    penalty, adapt = first_penalty(layout, before, tuning), partial(new_penalty, layout.basis, tuning)
    posterior, penalty, fitted = laplace.fit(
        chunks,
        laplace.Labels(target, weight),
        offset=rows.cases.prior_or(offset),
        start=start,
        penalty=penalty,
        adapt=adapt,
    )

    sizes, errors = posterior.weights[layout.changes], np.sqrt(posterior.covariance.diagonal()[layout.changes])
    shifts = tuple(replace(shift, size=float(size)) for shift, size in zip(layout.shifts, sizes, strict=True))
    card = FittedScorecard(
        FeatureLayout(layout.basis, shifts), offset, posterior, penalty, posterior.weights, tuning.fade
    )
    significant = tuple(s for s, error in zip(shifts, errors, strict=True) if abs(s.size) >= tuning.min_z * error)
    if significant != shifts:
        return fit_weights(
            FeatureLayout(layout.basis, significant), rows, context, card, fitted[: len(rows)], tuning, trees=trees
        )
    if not trees or len(rows) < tuning.trees_from:
        return card

    # The trees learn from leave-one-out logits. The fitted ones are too good, and would hide what is left.
    pull = weight * np.concatenate([posterior.variance(features) for _, features in chunks()])
    held_out = fitted - pull * (target - expit(fitted)) / np.maximum(1 - pull * laplace.curvature(fitted), 0.1)
    cells = card.tree_cells(rows.cases)
    return replace(card, trees=Trees.grow(cells, rows.target, weight[: len(rows)], held_out[: len(rows)], context.rng))


def refit_weights(
    card: FittedScorecard, rows: TrainingRows, context: Context, tuning: ScorecardTuning
) -> FittedScorecard:
    """Refit only the scorecard's weights, and keep its features, penalties and trees."""
    chunks, target, weight, start = _regression(rows, card.layout, context, card, card.read_all(rows).linear, tuning)
    posterior, _, _ = laplace.fit(
        chunks,
        laplace.Labels(target, weight),
        offset=rows.cases.prior_or(card.offset),
        start=start,
        penalty=card.penalty,
    )
    return replace(card, posterior=posterior)


def _regression(
    rows: TrainingRows,
    layout: FeatureLayout,
    context: Context,
    before: FittedScorecard | None,
    start: Floats,
    tuning: ScorecardTuning,
) -> tuple[laplace.Chunks, Floats, Floats, Floats]:
    """Return the features, targets, weights and guessed logits of the labels, then of the history's rejections.

    The rejections are weak soft labels below the break-even. They are dated now, as they are no evidence of how a
    segment did in the past. A prior already says what the old lender thought, so with one they are left out.
    """
    cases = context.rejected[thinned(context.rejected, _MAX_REJECTED) if rows.cases.prior is None else slice(0)]
    each = min(tuning.rejected_each, tuning.rejected_labels / max(len(cases), 1))
    soft_logit = np.full(len(cases), context.typical_threshold - tuning.rejected_gap)
    position = np.full(len(cases), context.position + 1)
    rejected = TrainingRows(cases, expit(soft_logit), np.full(len(cases), each), position)
    guess = before.read(cases).linear if before else soft_logit
    target = np.r_[rows.target, rejected.target]
    weight = np.r_[faded(rows, layout.shifts, tuning.fade), rejected.weight]
    return feature_chunks(layout, (rows, rejected), tuning), target, weight, np.r_[start, guess]


def feature_chunks(layout: FeatureLayout, parts: tuple[TrainingRows, ...], tuning: ScorecardTuning) -> laplace.Chunks:
    def expand() -> Iterator[tuple[slice, Floats]]:
        done = 0
        for rows in parts:
            for span in laplace.spans(len(rows)):
                features, _ = layout.expand(rows.cases[span], rows.position[span])
                yield slice(done, done := done + len(features)), features

    if sum(map(len, parts)) * len(layout) > tuning.max_kept_cells:
        return expand
    kept = list(expand())
    return lambda: kept


def _association(rows: TrainingRows, sample: Cases) -> Floats:
    """Score each numeric column by how much being above its median predicts the outcome. Constant ones rank last."""
    middle = np.sort(sample.numbers, axis=0)[(~np.isnan(sample.numbers)).sum(0) // 2, range(sample.numbers.shape[1])]
    above = rows.cases.numbers > middle
    residual = rows.target - rows.target.sum() / max(len(rows), 1)
    return np.asarray(abs(residual @ above) + (sample.numbers > middle).mean(axis=0))


def _penalties(card: FittedScorecard | None) -> dict[str | None, float]:
    """Each column's penalty. A low one shows that the column matters."""
    if card is None:
        return {}
    basis = card.layout.basis
    names = [*basis.names, *[_PRODUCTS] * bool(len(basis.pairs))]
    return dict(zip(names, card.penalty[basis.starts].tolist(), strict=False))


def _prior_trust(basis: Basis, tuning: ScorecardTuning) -> float:
    return tuning.prior_trust if PRIOR in basis.names else 1


def first_penalty(layout: FeatureLayout, before: FittedScorecard | None, tuning: ScorecardTuning) -> Floats:
    known = _penalties(before)
    known.setdefault(PRIOR, tuning.first_penalty)
    usual = tuning.first_penalty * _prior_trust(layout.basis, tuning)
    by_column = np.array([known.get(name, usual) for name in (*layout.basis.names, _PRODUCTS)])
    level = tuning.prior_level_sd if PRIOR in layout.basis.names else tuning.intercept_sd
    deviations = np.r_[level, np.tile([1, tuning.shift_sd], len(layout.shifts))]
    return np.concatenate([by_column[layout.basis.owners], deviations**-2])


def new_penalty(basis: Basis, tuning: ScorecardTuning, penalty: Floats, weights: Floats, variances: Floats) -> Floats:
    """Update the penalties by MacKay's rule: the number of well-determined weights, over their sum of squares.

    Each column's penalty is drawn toward that of all columns, and that toward the first penalty.
    """
    determined = np.bincount(basis.owners, np.maximum(1 - penalty * variances, 0)[: len(basis)])
    size = np.bincount(basis.owners, weights[: len(basis)] ** 2)
    overall = (determined.sum() + tuning.first_penalty) / (size.sum() + 1 / _prior_trust(basis, tuning))
    by_column = (determined + tuning.column_prior) / (size + tuning.column_prior / overall)
    by_column = np.maximum(by_column, _MIN_PENALTY)
    return np.concatenate([by_column[basis.owners], penalty[len(basis) :]])
