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
"""The ids of this many of the latest bad outcomes are suspected, however rare they are."""
_ALARM_MARGIN = 1.5
"""Log odds that a fit could not explain must grow by this much before they call for another."""


class Spells(NamedTuple):
    """The spells of one segment.

    Attributes:
        members: Its rows.
        shifts: How far each of those was moved at its own time.
        shift: How far the segment's logit is moved now.
    """

    segment: Segment
    members: Integers
    course: Course
    shifts: Floats
    shift: float


def shifts_of(spells: Iterable[Spells], count: int) -> Floats:
    """How far each of `count` rows was moved by all the spells."""
    shifts = np.zeros(count)
    for each in spells:
        shifts[each.members] += each.shifts
    return shifts


class Search:
    """A book's rows, laid out by segment and period. Each `logit` holds what is known of them besides the spells."""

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
        """Adopt the likeliest segment, allow for its spells, and repeat while any is likely enough.

        Args:
            level: Given how far spells have moved each row, returns how far the level of the whole book has.
        """
        spells = list[Spells]()
        passed = self._barred()
        for _ in range(self._tuning.max_rounds):
            shifts = shifts_of(spells, len(logit))
            known = logit + shifts + level(shifts)
            scan = self._scan(known)
            peak = np.where(passed, -np.inf, scan.peak.max(axis=1))
            # Of candidates that tie, rounding must not choose.
            best = int(np.argmax(peak > peak.max() - 1e-6))
            if peak[best] < np.log(self._tuning.adoption):
                break
            segment = self._candidates.describe(best, self._layout)
            chosen = np.array([best])
            segments = [segment]
            if segment.is_range:
                segments = [self._sharpened(segment, known, scan, best)]
            else:  # The values of one column do not overlap, so all that are likely can be adopted at once.
                alike = self._candidates.column == self._candidates.column[best]
                alike &= segment.column in self._layout.id_columns(self._rows.cases.schema) or peak == peak[best]
                (chosen,) = (alike & (peak >= np.log(self._tuning.adoption))).nonzero()
                segments = [self._candidates.describe(int(k), self._layout) for k in chosen]
            passed[chosen] = True
            adopted = {each.segment for each in spells}
            spells += [self._spells_of(each, known) for each in segments if each not in adopted]
        return spells

    def followed(self, segments: Sequence[Segment], logit: Floats) -> list[Spells]:
        """Work out the spells of these segments, each given those before it."""
        spells = []
        logit = logit.copy()
        for segment in segments:
            spells.append(each := self._spells_of(segment, logit))
            logit[each.members] += each.shifts
        return spells

    def watch(self, spells: Sequence[Spells], logit: Floats, alarm: Floats | None = None) -> tuple[Watch, bool]:
        """Set a watch on the candidates, and say whether any has had a spell that passes the `alarm` unexplained.

        Args:
            spells: Those of the layout's segments. `logit` holds them already.
        """
        scan = self._scan(logit)
        count = len(self._watched)
        usual = np.log(self._tuning.alarm)
        log_odds = scan.log_odds[:count]
        onset = scan.onset[:count]
        rate = self._rate[:count].copy()
        origin = np.full(count, self.timeline.starts[0] - YOUNGEST)
        for k, each in enumerate(spells, self._watched.everyone + 1):
            # The change that is likeliest in a spell is its end.
            course = each.course
            g = abs(SIZES + each.shift).argmin()
            if abs(each.shift) > SIZES[SIZES > 0].min() / 2:
                log_odds[k, g] = np.log(course.over + 1e-30) - np.log(course.going_on.sum() + 1e-30)
                onset[k, g] = max(course.ended, 0)
                origin[k] = course.born
                rate[k, g] = self._tuning.recovery_rate if each.shift < 0 else self._tuning.relapse_rate

        peak = scan.peak.max(axis=1)
        if alarm is None:
            alarm = np.maximum(np.maximum(peak[:count], log_odds.max(axis=1)) + _ALARM_MARGIN, usual)
        news = (peak > np.r_[alarm, np.full(len(peak) - count, usual)]) & ~self._barred()
        arrays = (each.astype(np.float32) for each in (log_odds, onset, rate))
        odds = Odds(next(arrays), next(arrays), next(arrays), origin, int(self.timeline.now))
        return Watch(self._watched, SIZES, odds, alarm, self._heaviest), bool(news.any())

    def _barred(self) -> Flags:
        """Mark the candidates that may get no spells of their own.

        The book's level follows everyone. A derived column may be gone after the next fit, and a step in a monotone one
        could go the wrong way.
        """
        names = self._layout.basis.names
        candidates = self._candidates
        allowed = {*self._context.sample.names} - {PRIOR, *self._context.constraints.monotone}
        columns = [j for j, name in enumerate(names) if name not in allowed]
        return np.isin(candidates.column, [*columns, len(names)]) | (not self._tuning.max_rounds)

    def _sharpened(self, segment: Segment, logit: Floats, scan: Scan, k: int) -> Segment:
        g = int(scan.peak[k].argmax())
        period = self.timeline.of_row
        (during,) = ((scan.first[k, g] <= period) & (period <= scan.last[k, g])).nonzero()
        cells = self._rows.cases.column(str(segment.column))[during]
        return sharpened(segment, cells, self._evidence(logit, SIZES[g : g + 1], during)[:, 0])

    def _spells_of(self, segment: Segment, logit: Floats) -> Spells:
        (members,) = segment.holds(self._rows.cases).nonzero()
        period = self.timeline.of_row[members]
        evidence = self._evidence(logit, SHIFTS, members)
        by_period = np.column_stack([np.bincount(period, each, len(self.timeline)) for each in evidence.T])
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

    def _evidence(self, logit: Floats, shifts: Floats, some: Rows = slice(None)) -> Floats:
        rows = self._rows
        ratios = log_likelihood_ratios(logit[some], rows.target[some], rows.odds_ratio[some], shifts)
        return ratios * (rows.weight[some] / self._heaviest)[:, None]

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
        rate = self._tuning.segments_rate * self._candidates.prior / self._watched.prior.sum()
        rate[self._watched.everyone] = self._tuning.everyone_rate
        return np.repeat(rate[:, None] / len(SIZES), len(SIZES), axis=1)


def log_likelihood_ratios(logit: Floats, target: Floats, odds_ratio: Floats | float, shifts: Floats) -> Floats:
    """How much likelier each row is with its logit moved by each of `shifts`. The arguments are as in `DatedRows`."""
    odds = np.exp(logit.clip(-25, 25)).astype(np.float32)
    factors = np.exp(shifts).astype(np.float32)[:, None]
    # With odds o of being good, a row's likelihood is (a o + b) / (o + 1), where a is 0 for a bad one.
    a_odds = (target * odds).astype(np.float32)
    b = (1 - target + target * odds_ratio).astype(np.float32)
    return np.asarray(np.log((a_odds * factors + b) / (a_odds + b) * (odds + 1) / (odds * factors + 1)).T)
