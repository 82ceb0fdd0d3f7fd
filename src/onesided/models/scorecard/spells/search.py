"""Finding the segments that have had spells, and following those that are known."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from onesided.data.cases import PRIOR
from onesided.models.dated import DatedRows
from onesided.models.protocols import Context
from onesided.models.scorecard.encoding import with_codes
from onesided.models.scorecard.fitted import FeatureLayout
from onesided.models.scorecard.segment import Segment
from onesided.models.scorecard.spells.bounds import sharpened
from onesided.models.scorecard.spells.candidates import Candidates
from onesided.models.scorecard.spells.course import SHIFTS, Course, Prior, course_of
from onesided.models.scorecard.spells.scan import Scan
from onesided.models.scorecard.spells.timeline import YOUNGEST, Timeline
from onesided.models.scorecard.spells.watch import SIZES, Odds, Watch
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.utils.arrays import Flags, Floats, Integers, Rows, expit

_LATEST_BADS = 500
"""An id that repeats among this many of the latest bad outcomes is a candidate, however rare it is otherwise."""
_ALARM_MARGIN = 1.5
"""Log odds that a fit could not explain must grow by this much before they call for another."""


class Spells(NamedTuple):
    """The spells of one segment.

    Attributes:
        members: The indices of the segment's rows.
        shifts: The expected shift of each member's logit, at the time when it was decided.
        shift: The shift of the segment's logit now.
    """

    segment: Segment
    members: Integers
    course: Course
    shifts: Floats
    shift: float


def shifts_of(spells: Iterable[Spells], count: int) -> Floats:
    """How far each of `count` rows was moved by all the spells."""
    shifts = np.zeros(count)
    for spell in spells:
        shifts[spell.members] += spell.shifts
    return shifts


class Search:
    """A search for spells in a book's rows, which it groups by candidate segment and by period.

    Each method takes a `logit` per row, and measures shifts from that.
    """

    def __init__(
        self,
        layout: FeatureLayout,
        rows: DatedRows,
        context: Context,
        tuning: ScorecardTuning,
        watched: Candidates | None = None,
    ) -> None:
        self._layout = layout
        self._context = context
        self._tuning = tuning
        self._heaviest = float(rows.weight.max(initial=1))
        self._rows = replace(rows, cases=with_codes(rows.cases, context.constraints.special))
        self.timeline = Timeline.of(rows, context, tuning.takeover)
        self._watched = watched or Candidates.of(layout, context.sample)
        (bad,) = (rows.target == 0).nonzero()
        self._candidates = self._watched.with_ids(layout, rows.cases[bad[-_LATEST_BADS:]], context.sample)

    def found(self, logit: Floats, level: Callable[[Floats], Floats]) -> list[Spells]:
        """Select segments greedily: adopt the likeliest, add its spells to the logits, and scan again.

        This stops once no candidate's odds of a spell reach `tuning.adoption`.

        Args:
            level: Given each row's shift by the spells so far, returns the level of the whole book for each row.
        """
        spells = list[Spells]()
        excluded = self._barred()
        log_adoption_odds = np.log(self._tuning.adoption)
        for _ in range(self._tuning.max_rounds):
            shifts = shifts_of(spells, len(logit))
            full_logit = logit + shifts + level(shifts)
            scan = self._scan(full_logit)
            peak = np.where(excluded, -np.inf, scan.peak.max(axis=1))
            # Of candidates that tie, rounding must not choose.
            best = int(np.argmax(peak > peak.max() - 1e-6))
            if peak[best] < log_adoption_odds:
                break

            best_segment = self._candidates.describe(best, self._layout)
            if best_segment.is_range:
                chosen = np.array([best])
                segments = [self._sharpened(best_segment, full_logit, scan, best)]
            else:
                # The ids of one column do not overlap, so all that are likely can be adopted at once.
                alike = self._candidates.column == self._candidates.column[best]
                if best_segment.column not in self._layout.id_columns(self._rows.cases.schema):
                    alike &= peak == peak[best]
                (chosen,) = (alike & (peak >= log_adoption_odds)).nonzero()
                segments = [self._candidates.describe(int(k), self._layout) for k in chosen]
            excluded[chosen] = True
            adopted = {spell.segment for spell in spells}
            spells += [self._spells_of(segment, full_logit) for segment in segments if segment not in adopted]
        return spells

    def followed(self, segments: Sequence[Segment], logit: Floats) -> list[Spells]:
        """Work out the spells of these segments, each given those before it."""
        spells = []
        logit = logit.copy()
        for segment in segments:
            spell = self._spells_of(segment, logit)
            spells.append(spell)
            logit[spell.members] += spell.shifts
        return spells

    def watch(self, spells: Sequence[Spells], logit: Floats, alarm: Floats | None = None) -> tuple[Watch, bool]:
        """Build the change-point test for the watched candidates. Also return whether a new spell calls for a full fit.

        Args:
            spells: The spells of the layout's segments, which `logit` already includes.
            alarm: For each watched candidate, the log odds that call for a fit. By default it is set above their
                present odds, since a fit has just been made.
        """
        scan = self._scan(logit)
        count = len(self._watched)
        default_alarm = np.log(self._tuning.alarm)
        log_odds = scan.log_odds[:count]
        onset = scan.onset[:count]
        rate = self._rate[:count].copy()
        origin = np.full(count, self.timeline.starts[0] - YOUNGEST)
        for k, spell in enumerate(spells, self._watched.everyone + 1):
            # The likeliest change in a spell is its end, which is watched as the size that most nearly undoes it.
            course = spell.course
            undoing = abs(SIZES + spell.shift).argmin()
            if abs(spell.shift) > SIZES[SIZES > 0].min() / 2:
                log_odds[k, undoing] = np.log(course.over + 1e-30) - np.log(course.going_on.sum() + 1e-30)
                onset[k, undoing] = max(course.ended, 0)
                origin[k] = course.born
                rate[k, undoing] = self._tuning.recovery_rate if spell.shift < 0 else self._tuning.relapse_rate

        peak = scan.peak.max(axis=1)
        if alarm is None:
            unexplained = np.maximum(peak[:count], log_odds.max(axis=1))
            alarm = np.maximum(unexplained + _ALARM_MARGIN, default_alarm)
        new_id_alarms = np.full(len(peak) - count, default_alarm)
        alarmed = (peak > np.r_[alarm, new_id_alarms]) & ~self._barred()
        odds = Odds(
            log_odds=log_odds.astype(np.float32),
            onset=onset.astype(np.float32),
            rate=rate.astype(np.float32),
            origin=origin,
            position=int(self.timeline.now),
        )
        return Watch(self._watched, SIZES, odds, alarm, self._heaviest), bool(alarmed.any())

    def _barred(self) -> Flags:
        """Mark the candidates that may get no spells of their own.

        The candidate "everyone" is barred because the book's level covers it. A derived column may be gone after the
        next fit, and a step in a monotone column could go the wrong way.
        """
        if not self._tuning.max_rounds:
            return np.ones(len(self._candidates), dtype=bool)
        names = self._layout.basis.names
        allowed = {*self._context.sample.names} - {PRIOR, *self._context.constraints.monotone}
        barred_columns = [j for j, name in enumerate(names) if name not in allowed]
        everyone_column = len(names)
        return np.isin(self._candidates.column, [*barred_columns, everyone_column])

    def _sharpened(self, segment: Segment, logit: Floats, scan: Scan, k: int) -> Segment:
        """Refit the bounds of candidate k, a numeric range, on the rows decided during its likeliest spell."""
        size = int(scan.peak[k].argmax())
        period = self.timeline.of_row
        (during,) = ((scan.first[k, size] <= period) & (period <= scan.last[k, size])).nonzero()
        cells = self._rows.cases.column(str(segment.column))[during]
        evidence = self._evidence(logit, SIZES[size : size + 1], during)[:, 0]
        return sharpened(segment, cells, evidence)

    def _spells_of(self, segment: Segment, logit: Floats) -> Spells:
        (members,) = segment.holds(self._rows.cases).nonzero()
        period = self.timeline.of_row[members]
        evidence = self._evidence(logit, SHIFTS, members)
        by_period = np.column_stack([np.bincount(period, of_size, len(self.timeline)) for of_size in evidence.T])
        course = course_of(by_period.astype(float), self.timeline, self._prior)
        usual_risk = expit(-logit[members]).mean().clip(1e-9, 1 - 1e-9) if len(members) else 0.5
        shift = course.shift(np.log((1 - usual_risk) / usual_risk))
        return Spells(segment, members, course, course.path[period], shift)

    def _scan(self, logit: Floats) -> Scan:
        timeline = self.timeline
        evidence = self._evidence(logit, SIZES)
        by_period = self._candidates.totals_by_period(self._bins, evidence, timeline.of_row, len(timeline))
        scan = Scan.of(by_period, self._rate, timeline)
        scan.peak[:, abs(SIZES) < self._tuning.least_size] = -np.inf
        return scan

    def _evidence(self, logit: Floats, shifts: Floats, selected: Rows = slice(None)) -> Floats:
        """Return each selected row's log likelihood ratio for each shift, given that it came into the sample."""
        rows = self._rows
        logit = logit[selected]
        ratios = log_likelihood_ratios(logit, rows.target[selected], rows.odds_ratio[selected], shifts)
        if self._heaviest == 1:
            return ratios * rows.weight[selected, None]
        relative_weight, oversampling = (each[selected, None] for each in self._sampling)
        excess = (oversampling - 1) * rows.shown[selected, None]
        ratios -= np.log1p(excess * expit(-logit[:, None] - shifts)) - np.log1p(excess * expit(-logit[:, None]))
        return np.asarray(ratios * relative_weight)

    @cached_property
    def _sampling(self) -> tuple[Floats, Floats]:
        """Read the rows as a case-control sample of each period. One that stands for ten cases is one observation.

        Returns each row's weight over that of its like, and how much likelier a bad case of its time was to be kept.
        """
        rows = self._rows
        period = self.timeline.of_row
        periods = np.arange(len(self.timeline))
        usual = []
        for kind in (rows.target == 0, rows.target == 1):
            total, squares = (np.bincount(period, kind * rows.weight**power, len(periods)) for power in (1, 2))
            (filled,) = total.nonzero()
            typical = np.interp(period, filled, squares[filled] / total[filled]) if len(filled) else self._heaviest
            usual.append(np.broadcast_to(typical, len(rows)))
        bad, others = usual
        return rows.weight / np.where(rows.target == 0, bad, others), others / bad

    @cached_property
    def _bins(self) -> Integers:
        cases = self._rows.cases
        watched = self._watched
        return self._candidates.bins_of(cases, watched.bins_of_book(self._layout, cases))

    @cached_property
    def _prior(self) -> Prior:
        return Prior.of(self.timeline, self._tuning)

    @cached_property
    def _rate(self) -> Floats:
        """The prior rate of change, by candidate and size. `ScorecardTuning` gives its unit."""
        rate = self._tuning.segments_rate * self._candidates.prior / self._watched.prior.sum()
        rate[self._watched.everyone] = self._tuning.everyone_rate
        return np.repeat(rate[:, None] / len(SIZES), len(SIZES), axis=1)


def log_likelihood_ratios(logit: Floats, target: Floats, odds_ratio: Floats | float, shifts: Floats) -> Floats:
    """Return ln(L(logit + shift) / L(logit)), with a row per case and a column per shift. L is that of `DatedRows`."""
    odds = np.exp(logit.clip(-25, 25)).astype(np.float32)
    factors = np.exp(shifts).astype(np.float32)[:, None]
    # With odds o of being good, a row's likelihood is (a o + b) / (o + 1), where a is 0 for a bad one.
    a_odds = (target * odds).astype(np.float32)
    b = (1 - target + target * odds_ratio).astype(np.float32)
    ratios = (a_odds * factors + b) / (a_odds + b) * (odds + 1) / (odds * factors + 1)
    return np.asarray(np.log(ratios).T)
