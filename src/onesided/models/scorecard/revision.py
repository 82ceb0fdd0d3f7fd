"""Revision of the change points before a fit: known ones are refined, and after an alarm one more is adopted."""

from dataclasses import replace

import numpy as np

from onesided.models.laplace import log_likelihood
from onesided.models.protocols import Context, TrainingRows
from onesided.models.scorecard.basis import Basis
from onesided.models.scorecard.change_points import ChangePoint
from onesided.models.scorecard.drift import DriftDetector
from onesided.models.scorecard.fitted import FittedScorecard, Scores
from onesided.models.scorecard.fitting import faded
from onesided.models.scorecard.segments import Segments
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.utils.arrays import Floats

_MAX_ROWS = 4000
"""The most labels after each change that are used to place a segment's bounds."""
_OVERLAP = 0.7
"""Two segments count as the same if this share of the cases in either is in both."""


def detector_after(
    segments: Segments,
    shifts: tuple[ChangePoint, ...],
    rows: TrainingRows,
    context: Context,
    read: Scores,
    tuning: ScorecardTuning,
) -> DriftDetector:
    """Build a new drift detector, and update it with all `rows`."""
    detector = DriftDetector.start(segments, shifts, history=context.seen - context.position, tuning=tuning)
    detector = detector.for_weights(rows.weight[rows.position > 0])
    return detector.after_all(
        rows.position, read.bins, detector.evidence(read.logit, rows.target, faded(rows, shifts, tuning.fade))
    )


def revised(
    card: FittedScorecard, alarmed: DriftDetector | None, rows: TrainingRows, context: Context, tuning: ScorecardTuning
) -> tuple[ChangePoint, ...]:
    """Return the change points to fit next."""
    read, basis = card.read_all(rows), card.layout.basis
    shifts, logit = _refine(card.layout.shifts, rows, read.logit)
    if alarmed and shifts != card.layout.shifts:
        # A bound that was merely misplaced may have been all that raised the alarm.
        bins = replace(card, layout=replace(card.layout, shifts=shifts), trees=None).read_all(rows).bins
        alarmed = detector_after(alarmed.segments, shifts, rows, context, read._replace(bins=bins, logit=logit), tuning)
    if alarmed and alarmed.total_log_odds > np.log(tuning.alarm):
        shifts = _adopt(alarmed, basis, shifts, rows, logit)
    return shifts[-tuning.max_shifts :]


def _refine(
    shifts: tuple[ChangePoint, ...], rows: TrainingRows, logit: Floats
) -> tuple[tuple[ChangePoint, ...], Floats]:
    """Refit each change point's segment. Return the change points, and the rows' logits under them."""
    refined = []
    for shift in shifts:
        departure = shift.size * shift.on_at(rows.position)
        without = logit - departure * shift.segment.holds(rows.cases)
        firsts = np.searchsorted(rows.position, shift.changes[::2][-2:])
        near = np.unique(np.concatenate([np.arange(i, min(i + _MAX_ROWS, len(rows))) for i in firsts]))
        near = near[departure[near] != 0]
        segment = shift.segment.sharpened(rows.cases[near], _gain(rows, without, departure)[near])
        refined.append(replace(shift, segment=segment))
        logit = without + departure * segment.holds(rows.cases)
    return tuple(refined), logit


def _adopt(
    detector: DriftDetector, basis: Basis, shifts: tuple[ChangePoint, ...], rows: TrainingRows, logit: Floats
) -> tuple[ChangePoint, ...]:
    """Add the detector's likeliest hypothesis as the last change point, and return them all."""
    likeliest = detector.log_odds > detector.log_odds.max() - 1e-6  # Of segments that tie, rounding must not choose.
    k, g = map(int, np.unravel_index(likeliest.argmax(), likeliest.shape))
    size = float(detector.sizes[g])
    known = shifts[k - len(detector.segments)] if k > detector.segments.plain else None
    segment = known.segment if known else detector.segments.describe(k, basis)

    gain = _gain(rows, logit, size) * (rows.position > (known.changes[-1] if known else 0))
    first = len(rows) - 1 - int((gain * segment.holds(rows.cases))[::-1].cumsum().argmax())
    change = int(rows.position[first])
    if not known:
        since = slice(first, first + _MAX_ROWS)
        segment = segment.sharpened(rows.cases[since], gain[since])
        inside = segment.holds(rows.cases)
        overlaps = ((shift, shift.segment.holds(rows.cases)) for shift in shifts)
        known = next((s for s, other in overlaps if (inside & other).sum() > _OVERLAP * (inside | other).sum()), None)

    if known is None:
        shift = ChangePoint(segment, (change,), size)
    elif size * known.reversal > 0 and change > known.changes[-1]:
        shift = replace(known, changes=(*known.changes, change))
    else:  # More of a change that is known already: the fit will enlarge it.
        return shifts
    return (*(other for other in shifts if other is not known), shift)


def _gain(rows: TrainingRows, logit: Floats, size: Floats | float) -> Floats:
    return rows.weight * (log_likelihood(logit + size, rows.target) - log_likelihood(logit, rows.target))
