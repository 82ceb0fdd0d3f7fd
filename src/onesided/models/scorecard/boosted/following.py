"""Following change over time: the level of the whole book, and the spells of its segments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from onesided.models import laplace
from onesided.models.dated import DatedRows
from onesided.models.protocols import Context
from onesided.models.scorecard.boosted.fitting import Fit
from onesided.models.scorecard.boosted.haste import hastened
from onesided.models.scorecard.boosted.tuning import BoostingTuning
from onesided.models.scorecard.boosted.walks import Walk, level_walk
from onesided.models.scorecard.fitted import FeatureLayout, FittedScorecard
from onesided.models.scorecard.spells.search import Search, Spells, shifts_of
from onesided.models.scorecard.spells.watch import Odds, Watch
from onesided.utils.arrays import Floats

_MAX_LEVEL_MOVE = 0.3
"""If the level has moved by more logits than this since the last fit, more than the level may have changed."""
_USUAL_QUANTILE = 0.75
_MAX_SEGMENTS = 64
_LEAST_SHIFT = 0.1
"""A segment that is now shifted by fewer logits than this needs no weight of its own."""
_MAX_VARIANCE = 1.0


@dataclass(frozen=True, eq=False)
class Present:
    """How things stand now. It is all that changes between two full fits, while open cases count by their age.

    Attributes:
        level, variance: The mean and the variance of the book's level, in logits.
        shifts, variances: The same for the shift of each of the layout's segments.
        odds: The watch's.
    """

    level: float
    variance: float
    shifts: Floats | None = None
    variances: Floats | None = None
    odds: Odds | None = None


@dataclass(frozen=True, eq=False)
class Baseline:
    """What the last full fit found, against which the present is measured.

    Attributes:
        logits: Each row's logit, without the level or any spell.
        levels: The level at the time of each row of that fit.
        past: How far each of those rows was moved by spells that were over.
        intercept: The card's intercept without the level.
        at_fit: The level at the time of the fit.
        level, variance: The level's part in the card's intercept now, and in the variance of that.
        steady: The weights of that fit, without the columns' drift.
    """

    logits: Floats
    levels: Floats
    past: Floats
    intercept: float
    at_fit: float
    level: float = 0.0
    variance: float = 0.0
    steady: Floats | None = None

    def extended(self, rows: DatedRows, scorecard: FittedScorecard) -> "Baseline":
        """Add the rows that have come since. A row gets the same logit whenever it is added."""
        weights = scorecard.posterior.weights.copy()
        weights[len(scorecard.layout.basis)] = self.intercept
        scorecard = replace(scorecard, posterior=replace(scorecard.posterior, weights=weights))
        newer = scorecard.usual_logits(rows.cases[len(self.logits) :])
        return replace(self, logits=np.r_[self.logits, newer].astype(np.float32))


def spells_in(
    layout: FeatureLayout, rows: DatedRows, logit: Floats, context: Context, tuning: BoostingTuning
) -> list[Spells]:
    """Find the segments that have departed from `logit` for a time, beyond what the whole book did."""
    if not (tuning.scorecard.max_rounds and len(rows)):
        return []
    rows = hastened(rows, logit)
    search = Search(layout, rows, context, tuning.scorecard)
    return search.found(logit, lambda shifts: _level(rows, logit, shifts, context, tuning).then)


def departures(spells: Sequence[Spells], count: int) -> Floats:
    """How far each row was from its segment's usual risk, which is the best that it has kept up for long.

    The logits against which spells are found may have taken a part of a bad spell for the segment's usual risk.
    """
    shifts = shifts_of(spells, count)
    for each in spells:
        shifts[each.members] -= np.quantile(each.shifts, _USUAL_QUANTILE) if len(each.members) else 0
    return shifts


def allowing_for(rows: DatedRows, shifts: Floats, tuning: BoostingTuning) -> DatedRows:
    """Take spells out of the rows. Their rows also count for less, since more than the level of risk may differ."""
    return replace(rows, shift=shifts, weight=rows.weight / (1 + tuning.scorecard.fade * shifts**2))


def set_up(
    fit: Fit,
    rows: DatedRows,
    found: Sequence[Spells],
    context: Context,
    tuning: BoostingTuning,
) -> tuple[FittedScorecard, Baseline, Watch, Present]:
    """Measure the level and the spells against a fit that has just been made.

    Returns the scorecard with a weight for each segment whose spell may be going on, and what it takes to follow them.
    """
    scorecard = fit.scorecard
    logit = fit.logit
    before = departures(found, len(rows))
    rows = hastened(rows, logit + before)
    walk = _level(rows, logit, before, context, tuning)
    spells = list[Spells]()
    if found:
        search = Search(scorecard.layout, rows, context, tuning.scorecard)
        spells = search.followed([each.segment for each in found], logit + walk.then)
        walk = _level(rows, logit, shifts_of(spells, len(rows)), context, tuning)

    least = max(_LEAST_SHIFT, *sorted(abs(each.shift) for each in spells)[:-_MAX_SEGMENTS], 0)
    live = [each for each in spells if abs(each.shift) > least]
    past = shifts_of((each for each in spells if abs(each.shift) <= least), len(rows))
    scorecard = scorecard.with_segments(tuple(each.segment for each in live))
    known = logit + walk.then + past + shifts_of(live, len(rows))
    watch, _ = Search(scorecard.layout, rows, context, tuning.scorecard).watch(live, known)

    # Where only outcomes teach, each of them is a step on the weights, and nothing need be kept of the rows.
    kept = slice(None if rows.ageing else 0)
    logits, levels, past = (each[kept].astype(np.float32) for each in (logit, walk.then, past))
    intercept = float(scorecard.posterior.weights[len(scorecard.layout.basis)])
    baseline = Baseline(logits, levels, past, intercept, walk.now.item(), steady=fit.steady)
    return scorecard, baseline, watch, _present(walk.now.item(), walk.covariance.item(), live, watch)


def present_of(
    scorecard: FittedScorecard,
    baseline: Baseline,
    watch: Watch,
    rows: DatedRows,
    context: Context,
    tuning: BoostingTuning,
    *,
    with_level: bool,
) -> Present | None:
    """Bring the known spells up to date, and perhaps the level. Returns None if a change needs a full fit."""
    logit = baseline.logits.astype(float)
    newer = (0, len(rows) - len(baseline.levels))
    level = np.pad(baseline.levels, newer, constant_values=baseline.at_fit)
    past = np.pad(baseline.past, newer)
    rows = hastened(rows, logit + past)
    # The segments come first, so that the trouble of one is not charged to the whole book.
    search = Search(scorecard.layout, rows, context, tuning.scorecard, watch.candidates)
    spells = search.followed(scorecard.layout.segments, logit + level + past)
    shifts = past + shifts_of(spells, len(rows))
    watch, has_news = search.watch(spells, logit + level + shifts, watch.alarm)
    if has_news:
        return None
    if not with_level:
        return _present(baseline.level, baseline.variance, spells, watch)
    walk = _level(rows, logit, shifts, context, tuning)
    if abs(walk.now.item() - baseline.at_fit) > _MAX_LEVEL_MOVE:
        return None
    return _present(walk.now.item(), walk.covariance.item(), spells, watch)


def moved(scorecard: FittedScorecard, baseline: Baseline, present: Present) -> tuple[FittedScorecard, Baseline]:
    """Return the scorecard and its baseline as they are in this present."""
    weights = scorecard.posterior.weights.copy()
    covariance = scorecard.posterior.covariance.copy()
    intercept = len(scorecard.layout.basis)
    weights[intercept] += present.level - baseline.level
    covariance[intercept, intercept] += present.variance - baseline.variance
    if present.shifts is not None:
        shifts = np.arange(len(weights))[scorecard.layout.shifts]
        weights[shifts] = present.shifts
        covariance[shifts, shifts] = present.variances
    scorecard = replace(scorecard, posterior=laplace.Posterior(weights, covariance))
    return scorecard, replace(baseline, level=present.level, variance=present.variance)


def _level(rows: DatedRows, logit: Floats, shifts: Floats, context: Context, tuning: BoostingTuning) -> Walk:
    return level_walk(allowing_for(rows, shifts, tuning), logit, context.position, tuning)


def _present(level: float, variance: float, spells: Sequence[Spells], watch: Watch) -> Present:
    shifts = np.array([each.shift for each in spells], np.float32)
    variances = np.array([each.course.variance for each in spells], np.float32).clip(1e-3, _MAX_VARIANCE)
    return Present(level, variance, shifts, variances, watch.odds)
