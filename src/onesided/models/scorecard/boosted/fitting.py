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
from onesided.utils.arrays import Floats, thinned

_MAX_DIRECTIONS = 32
_MAX_ROUNDS, _LEVEL_TOLERANCE = 8, 0.05
"""The scorecard and the level are fitted in turn, until the level moves by less than this many logits."""
_MIN_RARER_OUTCOMES = 20


class Fit(NamedTuple):
    """The result of a full fit.

    Attributes:
        scorecard: It lacks only the book's level and the spells.
        logit: What it gives each row at the row's own time.
        steady: Its weights without the columns' drift.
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
    """Fit the model on the `rows`, starting from a `guess` at their logits."""
    design = _design(layout, rows)
    width = len(layout)
    linear = tuning.scorecard
    features = design[:, :width]

    # The scorecard, whose last feature is the old lender's score. It takes turns with the level of each period, so
    # that a new kind of case is not mistaken for a change in the times.
    old = old_score(rows, context, layout)
    design[:, width] = features @ old.weights.astype(np.float32)
    trust = old.judged_risk * tuning.old_score_mean
    offset = rows.cases.prior_or(context.typical_threshold) + trust * design[:, width]
    penalty = np.r_[first_penalty(layout, before, linear), tuning.old_score_sd**-2]
    chunks = laplace.spans(len(rows))
    share = rows.known / max(rows.known.sum(), 1e-9)
    logit = guess
    level = level_walk(rows, guess, context.position, tuning).then
    by_book = rows
    for _ in range(_MAX_ROUNDS):
        rows = hastened(by_book, logit)
        before_round = logit
        held = level - level @ share
        start = logit + level
        posterior, penalty, logit = laplace.fit(
            lambda: [(span, design[span]) for span in chunks],
            rows,
            offset=offset + held,
            start=start,
            penalty=penalty,
            adapt=partial(new_penalty, layout.basis, linear),
        )
        logit = logit - held
        level = level_walk(rows, logit, context.position, tuning).then
        respread = abs(np.std(logit) - np.std(before_round)) * rows.ageing if len(rows) else 0
        if (level - level @ share - held) ** 2 @ share + respread**2 < _LEVEL_TOLERANCE**2:
            break
    effects = posterior.weights[:width]
    scorecard = FittedScorecard(layout, context.typical_threshold, posterior, penalty[:width], effects)

    # Slow drift in the columns' effects.
    directions = _drift_directions(scorecard, features)
    walk = column_walk(rows, logit + level, features @ directions, context.position, tuning)
    logit = logit + level + walk.then

    # The trees start from all but the columns' steady effects, and take over a share of those.
    weights = effects.astype(float)
    steady = slice(len(layout.basis))
    trees = None
    bads = np.count_nonzero(rows.target == 0)
    if rows.known.sum() >= tuning.trees_from and min(bads, rows.known.sum() - bads) >= _MIN_RARER_OUTCOMES:
        latest = np.zeros(len(rows), dtype=bool)
        order = in_order_of_time(rows, context)
        latest[order] = rows.known[order].cumsum() > (1 - HELD_OUT) * rows.known.sum()
        own = features[:, steady] @ effects[steady]
        constant = _best_constant(rows, logit - own)
        cells = scorecard.tree_cells(rows.cases)
        rival = _held_out_logits(rows[latest], design[latest], logit[latest], posterior)
        monotone = [layout.monotone.get(name, 0) for name in layout.basis.names]
        trees, blend = boost(rows, cells, logit - own + constant, rival, latest, context.rng, tuning, monotone)
        weights[steady] *= 1 - blend
        weights[steady.stop] += blend * constant
        logit = logit + blend * (constant - own) + (trees.predict(cells) if trees else 0)

    # The old score and the walk are sums of features, so they fold into the features' own weights.
    weights += (trust + posterior.weights[width]) * old.weights + directions @ walk.now
    fold = np.column_stack([np.eye(width), old.weights]).astype(np.float32)
    covariance = fold @ posterior.covariance @ fold.T + directions @ walk.covariance @ directions.T
    posterior = laplace.Posterior(weights.astype(np.float32), covariance.astype(np.float32))
    scorecard = replace(scorecard, trees=trees).with_posterior(posterior)
    logit = logit - level + (features @ (scorecard.posterior.weights - posterior.weights) if layout.monotone else 0)
    scorecard = with_unknowns_priced(scorecard, rows)
    return Fit(scorecard, logit, (scorecard.posterior.weights - directions @ walk.now).astype(np.float32))


def _design(layout: FeatureLayout, rows: DatedRows) -> Floats:
    """Return the rows' features, with a spare column at the end."""
    design = np.zeros((len(rows), len(layout) + 1), np.float32)
    for span in laplace.spans(len(rows)):
        design[span, : len(layout)] = layout.expand(rows.cases[span])[0]
    return design


def _drift_directions(scorecard: FittedScorecard, features: Floats) -> Floats:
    """Choose the directions in which the weights may drift: a column of weights each, whose sum is standardised.

    They are the trends of the numeric columns and the common categories that matter most, and last the whole score.
    """
    basis = scorecard.layout.basis
    some = features[thinned(features, 2000)]
    if not len(some):
        return np.zeros((features.shape[1], 1), np.float32)
    deviation = some.std(axis=0)
    numeric = len(basis.schema.numeric)
    trends = basis.starts[1 : numeric + 1] - 2
    categories = np.arange(basis.starts[numeric], basis.starts[-1])
    chosen = np.r_[trends[deviation[trends] > 0.05], categories[deviation[categories] > 0.3]]
    chosen = chosen[scorecard.penalty[chosen].argsort(kind="stable")[:_MAX_DIRECTIONS]]
    directions = np.zeros((features.shape[1], len(chosen) + 1), np.float32)
    directions[chosen, np.arange(len(chosen))] = 1 / deviation[chosen]
    directions[:, -1] = scorecard.effects / max((some @ scorecard.effects).std(), 0.5)
    directions[len(basis)] -= some.mean(axis=0) @ directions
    return directions


def _best_constant(rows: DatedRows, logit: Floats) -> float:
    constant = 0.0
    for _ in range(6):
        slope, information = rows.gradient(logit + constant)
        constant += np.clip(slope.sum() / information.sum(), -1, 1)
    return constant


def _held_out_logits(rows: DatedRows, design: Floats, logit: Floats, posterior: laplace.Posterior) -> Floats:
    """The logits that these rows would have had the scorecard not seen them, by one Newton step backwards."""
    slope, information = rows.gradient(logit)
    # The logits have moved a little since the fit, so not quite all of the rows' information is taken out.
    rest = laplace.inverse(posterior.covariance.astype(float)) - 0.97 * laplace.gram(design, information)
    return np.asarray(logit - design @ np.linalg.solve(rest, slope.astype(np.float32) @ design).astype(np.float32))
