"""The default model's full fit: a scorecard, its slow drift over time, and trees. docs/method.md has the method."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from onesided.models import laplace
from onesided.models.dated import DatedRows
from onesided.models.protocols import Context
from onesided.models.scorecard.boosted.boosting import HELD_OUT, boost
from onesided.models.scorecard.boosted.features import in_order_of_time
from onesided.models.scorecard.boosted.gaps import with_unknowns_priced
from onesided.models.scorecard.boosted.haste import hastened
from onesided.models.scorecard.boosted.rejections import old_score
from onesided.models.scorecard.boosted.tuning import BoostingTuning
from onesided.models.scorecard.boosted.walks import column_walk, level_walk
from onesided.models.scorecard.fitted import FeatureLayout, FittedScorecard
from onesided.models.scorecard.fitting import first_penalty, new_penalty
from onesided.utils.arrays import Flags, Floats, thinned

_MAX_DIRECTIONS = 32
_MAX_ROUNDS, _LEVEL_TOLERANCE = 8, 0.05
"""The scorecard and the level are fitted in turn, until the level moves by less than this many logits."""
_MIN_RARER_OUTCOMES = 20


class Fit(NamedTuple):
    """The result of a full fit.

    Attributes:
        scorecard: The fitted model, to which the book's level and the segments' spells are still to be added.
        logit: Each training row's logit, with the columns' effects as they were when the row was decided.
        steady: The scorecard's weights without the drift of the columns' effects.
    """

    scorecard: FittedScorecard
    logit: Floats
    steady: Floats


def fit_scorecard(
    layout: FeatureLayout,
    rows: DatedRows,
    context: Context,
    before: FittedScorecard | None,
    guess: Floats,
    tuning: BoostingTuning,
) -> Fit:
    """Fit the default model in three stages: logistic regression, the drift of its weights, and boosted trees.

    Args:
        before: The previous fit, if any, whose penalties are the starting values.
        guess: A starting value for each row's logit.
    """
    design = _design(layout, rows)
    width = len(layout)
    features = design[:, :width]

    # Reject inference: the old lender's score is one more feature. Its weight's prior mean goes into the offset.
    old = old_score(rows, context, layout)
    design[:, width] = features @ old.weights.astype(np.float32)
    old_prior_mean = old.judged_risk * tuning.old_score_mean
    offset = rows.cases.prior_or(context.typical_threshold) + old_prior_mean * design[:, width]
    penalty = np.r_[first_penalty(layout, before, tuning.scorecard), tuning.old_score_sd**-2]

    # Backfitting: the regression and the level of each period are fitted in turn, so that a new kind of case is not
    # mistaken for a change over time.
    chunks = laplace.spans(len(rows))
    label_share = rows.known / max(rows.known.sum(), 1e-9)
    logit = guess
    level = level_walk(rows, guess, context.position, tuning).then
    unhastened = rows
    for _ in range(_MAX_ROUNDS):
        rows = hastened(unhastened, logit)
        previous_logit = logit
        centred_level = level - level @ label_share
        posterior, penalty, logit = laplace.fit(
            lambda: [(span, design[span]) for span in chunks],
            rows,
            offset=offset + centred_level,
            start=logit + level,
            penalty=penalty,
            adapt=partial(new_penalty, layout.basis, tuning.scorecard),
        )
        logit = logit - centred_level
        level = level_walk(rows, logit, context.position, tuning).then

        level_change = level - level @ label_share - centred_level
        # With open cases the logits' spread must settle too, since `hastened` depends on it.
        spread_change = np.std(logit) - np.std(previous_logit) if rows.ageing and len(rows) else 0
        if level_change**2 @ label_share + spread_change**2 < _LEVEL_TOLERANCE**2:
            break
    effects = posterior.weights[:width]
    scorecard = FittedScorecard(layout, context.typical_threshold, posterior, penalty[:width], effects)

    # Slow drift in the columns' effects.
    directions = _drift_directions(scorecard, features)
    drift = column_walk(rows, logit + level, features @ directions, context.position, tuning)
    logit = logit + level + drift.then

    # The trees start from the logit with the columns' steady effects replaced by a constant. Blending then gives the
    # trees a share of those effects, and leaves the rest with the scorecard.
    weights = effects.astype(float)
    intercept = len(layout.basis)
    trees = None
    if _enough_for_trees(rows, tuning):
        latest = _latest_rows(rows, context)
        steady_logit = features[:, :intercept] @ effects[:intercept]
        constant = _best_constant(rows, logit - steady_logit)
        start = logit - steady_logit + constant
        cells = scorecard.tree_cells(rows.cases)
        held_out_logit = _held_out_logits(rows[latest], design[latest], logit[latest], posterior)
        monotone = [layout.monotone.get(name, 0) for name in layout.basis.names]
        trees, tree_share = boost(rows, cells, start, held_out_logit, latest, context.rng, tuning, monotone)
        weights[:intercept] *= 1 - tree_share
        weights[intercept] += tree_share * constant
        tree_logit = trees.predict(cells) if trees else 0
        logit = logit + tree_share * (constant - steady_logit) + tree_logit

    # The old score and the drift are linear in the features, so they fold into the features' own weights.
    old_weight = old_prior_mean + posterior.weights[width]
    weights += old_weight * old.weights + directions @ drift.now
    fold = np.column_stack([np.eye(width), old.weights]).astype(np.float32)
    covariance = fold @ posterior.covariance @ fold.T + directions @ drift.covariance @ directions.T
    posterior = laplace.Posterior(weights.astype(np.float32), covariance.astype(np.float32))
    scorecard = replace(scorecard, trees=trees).with_posterior(posterior)

    # Monotone constraints may have moved the weights, and the logits follow.
    projection_change = features @ (scorecard.posterior.weights - posterior.weights) if layout.monotone else 0
    logit = logit - level + projection_change
    scorecard = with_unknowns_priced(scorecard, rows)
    steady_weights = scorecard.posterior.weights - directions @ drift.now
    return Fit(scorecard, logit, steady_weights.astype(np.float32))


def _enough_for_trees(rows: DatedRows, tuning: BoostingTuning) -> bool:
    labels = rows.known.sum()
    bads = np.count_nonzero(rows.target == 0)
    return bool(labels >= tuning.trees_from and min(bads, labels - bads) >= _MIN_RARER_OUTCOMES)


def _latest_rows(rows: DatedRows, context: Context) -> Flags:
    """Mark the validation set: the most recent rows, which together hold the share `HELD_OUT` of the labels."""
    order = in_order_of_time(rows, context)
    latest = np.zeros(len(rows), dtype=bool)
    latest[order] = rows.known[order].cumsum() > (1 - HELD_OUT) * rows.known.sum()
    return latest


def _design(layout: FeatureLayout, rows: DatedRows) -> Floats:
    """Return the design matrix: the rows' features, then a column of zeros for the old lender's score."""
    design = np.zeros((len(rows), len(layout) + 1), np.float32)
    for span in laplace.spans(len(rows)):
        design[span, : len(layout)] = layout.expand(rows.cases[span])[0]
    return design


def _drift_directions(scorecard: FittedScorecard, features: Floats) -> Floats:
    """Return a matrix D whose columns are the directions in which the weights may drift; features @ D is standardised.

    The directions are the trends of numeric columns and the common categories, those with the lowest penalties first.
    The last direction scales the whole score.
    """
    basis = scorecard.layout.basis
    sample = features[thinned(features, 2000)]
    if not len(sample):
        return np.zeros((features.shape[1], 1), np.float32)
    deviation = sample.std(axis=0)
    numeric_count = len(basis.schema.numeric)
    trends = basis.starts[1 : numeric_count + 1] - 2  # The sum of a column's ramps is its last feature but one.
    categories = np.arange(basis.starts[numeric_count], basis.starts[-1])
    eligible = np.r_[trends[deviation[trends] > 0.05], categories[deviation[categories] > 0.3]]
    by_importance = scorecard.penalty[eligible].argsort(kind="stable")
    chosen = eligible[by_importance[:_MAX_DIRECTIONS]]

    directions = np.zeros((features.shape[1], len(chosen) + 1), np.float32)
    directions[chosen, np.arange(len(chosen))] = 1 / deviation[chosen]
    score_deviation = (sample @ scorecard.effects).std()
    directions[:, -1] = scorecard.effects / max(score_deviation, 0.5)
    directions[len(basis)] -= sample.mean(axis=0) @ directions  # The intercept centres each direction.
    return directions


def _best_constant(rows: DatedRows, logit: Floats) -> float:
    """Return the constant to add to every logit that maximises the likelihood, by clipped Newton steps."""
    constant = 0.0
    for _ in range(6):
        slope, information = rows.gradient(logit + constant)
        constant += np.clip(slope.sum() / information.sum(), -1, 1)
    return constant


def _held_out_logits(rows: DatedRows, design: Floats, logit: Floats, posterior: laplace.Posterior) -> Floats:
    """Approximate these rows' logits under a fit that left them out, by one Newton step from the full fit.

    With H the posterior precision, Z the rows' design, h their information and g their slopes, leaving them out moves
    the weights by -(H - Z' diag(h) Z)^-1 Z' g.
    """
    slope, information = rows.gradient(logit)
    precision = laplace.inverse(posterior.covariance.astype(float))
    # The logits have moved a little since the fit, so not quite all of the rows' information is taken out.
    precision_without = precision - 0.97 * laplace.gram(design, information)
    weight_change = np.linalg.solve(precision_without, slope.astype(np.float32) @ design)
    return np.asarray(logit - design @ weight_change.astype(np.float32))
