"""Following change over time: the level of the whole book, and the spells of its segments.

The level is a shift of every case's logit, which takes a random walk. A spell is a temporary shift in one segment.
"""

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
from onesided.utils.arrays import Flags, Floats

_MAX_LEVEL_MOVE = 0.3
"""If the level has moved by more logits than this since the last fit, more than the level may have changed."""
_USUAL_QUANTILE = 0.75
_MAX_SEGMENTS = 64
_LEAST_SHIFT = 0.1
"""A segment that is now shifted by fewer logits than this needs no weight of its own."""
_MAX_VARIANCE = 1.0


@dataclass(frozen=True, eq=False)
class Present:
    """The current level and spells. Nothing else changes between two full fits, while open cases count by their age.

    Attributes:
        level, variance: The mean and the variance of the book's level, in logits.
        shifts, variances: The same for the shift of each of the layout's segments.
        odds: For each watched segment, the odds that its risk has changed.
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
        past: How far each of those rows' logits was shifted by spells that were over by then.
        intercept: The scorecard's intercept without the level.
        at_fit: The level at the time of the fit.
        level, variance: What the level now adds to the scorecard's intercept, and to that intercept's variance.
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
        """Append the logits of the rows that are new. They leave out the level, so it does not matter when."""
        weights = scorecard.posterior.weights.copy()
        weights[len(scorecard.layout.basis)] = self.intercept
        scorecard = replace(scorecard, posterior=replace(scorecard.posterior, weights=weights))
        new_logits = scorecard.usual_logits(rows.cases[len(self.logits) :])
        return replace(self, logits=np.r_[self.logits, new_logits].astype(np.float32))

    def thinned(self, stays: Flags) -> "Baseline":
        logits, levels, past = (values[stays[: len(values)]] for values in (self.logits, self.levels, self.past))
        return replace(self, logits=logits, levels=levels, past=past)


def spells_in(
    layout: FeatureLayout, rows: DatedRows, logit: Floats, context: Context, tuning: BoostingTuning
) -> list[Spells]:
    """Find the segments whose outcomes departed from `logit` for a time, by more than the book's level explains."""
    if not (tuning.scorecard.max_rounds and len(rows)):
        return []
    rows = hastened(rows, logit)
    search = Search(layout, rows, context, tuning.scorecard)
    return search.found(logit, lambda shifts: _level(rows, logit, shifts, context, tuning).then)


def departures(spells: Sequence[Spells], count: int) -> Floats:
    """Return how far spells moved each of `count` rows from its segment's usual risk, in logits.

    The usual risk is the upper quartile of the segment's shifts, and not a shift of 0: the logits against which the
    spells were found may already have absorbed part of a bad spell.
    """
    shifts = shifts_of(spells, count)
    for spell in spells:
        if len(spell.members):
            shifts[spell.members] -= np.quantile(spell.shifts, _USUAL_QUANTILE)
    return shifts


def allowing_for(rows: DatedRows, shifts: Floats, tuning: BoostingTuning) -> DatedRows:
    """Give the rows these offsets, and down-weight the shifted ones: in a spell, more than the level may differ."""
    return replace(rows, shift=shifts, weight=rows.weight / (1 + tuning.scorecard.fade * shifts**2))


def set_up(
    fit: Fit,
    rows: DatedRows,
    found: Sequence[Spells],
    context: Context,
    tuning: BoostingTuning,
) -> tuple[FittedScorecard, Baseline, Watch, Present]:
    """Measure the level and the spells against a fit that has just been made.

    Returns:
        The scorecard, with a weight of 0 added for each segment whose spell may be going on; the baseline and the
        watch that later updates start from; and the present level and shifts, which `moved` puts into the weights.
    """
    scorecard = fit.scorecard
    logit = fit.logit
    first_shifts = departures(found, len(rows))
    rows = hastened(rows, logit + first_shifts)
    walk = _level(rows, logit, first_shifts, context, tuning)
    spells = list[Spells]()
    if found:
        search = Search(scorecard.layout, rows, context, tuning.scorecard)
        spells = search.followed([spell.segment for spell in found], logit + walk.then)
        walk = _level(rows, logit, shifts_of(spells, len(rows)), context, tuning)

    # Only the segments with the largest present shifts get weights. The spells of the others count as over.
    surplus_sizes = sorted(abs(spell.shift) for spell in spells)[:-_MAX_SEGMENTS]
    min_size = max([_LEAST_SHIFT, *surplus_sizes])
    live = [spell for spell in spells if abs(spell.shift) > min_size]
    over = [spell for spell in spells if abs(spell.shift) <= min_size]
    past = shifts_of(over, len(rows))
    scorecard = scorecard.with_segments(tuple(spell.segment for spell in live))
    full_logit = logit + walk.then + past + shifts_of(live, len(rows))
    search = Search(scorecard.layout, rows, context, tuning.scorecard)
    watch, _ = search.watch(live, full_logit)

    # Where only outcomes teach, each of them is a step on the weights, and nothing need be kept of the rows.
    kept = slice(None) if rows.ageing else slice(0)
    baseline = Baseline(
        logits=logit[kept].astype(np.float32),
        levels=walk.then[kept].astype(np.float32),
        past=past[kept].astype(np.float32),
        intercept=float(scorecard.posterior.weights[len(scorecard.layout.basis)]),
        at_fit=walk.now.item(),
        steady=fit.steady,
    )
    present = _present(walk.now.item(), walk.covariance.item(), live, watch)
    return scorecard, baseline, watch, present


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
    padding = (0, len(rows) - len(baseline.levels))
    level = np.pad(baseline.levels, padding, constant_values=baseline.at_fit)
    past = np.pad(baseline.past, padding)
    rows = hastened(rows, logit + past)
    # The segments come first, so that the trouble of one is not charged to the whole book.
    search = Search(scorecard.layout, rows, context, tuning.scorecard, watch.candidates)
    spells = search.followed(scorecard.layout.segments, logit + level + past)
    shifts = past + shifts_of(spells, len(rows))
    watch, alarmed = search.watch(spells, logit + level + shifts, watch.alarm)
    if alarmed:
        return None
    if not with_level:
        return _present(baseline.level, baseline.variance, spells, watch)
    walk = _level(rows, logit, shifts, context, tuning)
    if abs(walk.now.item() - baseline.at_fit) > _MAX_LEVEL_MOVE:
        return None
    return _present(walk.now.item(), walk.covariance.item(), spells, watch)


def moved(scorecard: FittedScorecard, baseline: Baseline, present: Present) -> tuple[FittedScorecard, Baseline]:
    """Write the `present` level and segment shifts into the scorecard's posterior, and the level into the baseline."""
    weights = scorecard.posterior.weights.copy()
    covariance = scorecard.posterior.covariance.copy()
    intercept = len(scorecard.layout.basis)
    weights[intercept] += present.level - baseline.level
    covariance[intercept, intercept] += present.variance - baseline.variance
    if present.shifts is not None:
        segment_features = np.arange(len(weights))[scorecard.layout.shifts]
        weights[segment_features] = present.shifts
        covariance[segment_features, segment_features] = present.variances
    scorecard = replace(scorecard, posterior=laplace.Posterior(weights, covariance))
    return scorecard, replace(baseline, level=present.level, variance=present.variance)


def _level(rows: DatedRows, logit: Floats, shifts: Floats, context: Context, tuning: BoostingTuning) -> Walk:
    return level_walk(allowing_for(rows, shifts, tuning), logit, context.position, tuning)


def _present(level: float, variance: float, spells: Sequence[Spells], watch: Watch) -> Present:
    shifts = np.array([spell.shift for spell in spells], np.float32)
    variances = np.array([spell.course.variance for spell in spells], np.float32).clip(1e-3, _MAX_VARIANCE)
    return Present(level, variance, shifts, variances, watch.odds)
