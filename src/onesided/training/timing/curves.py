"""A fitted timing, and what it says of a case at each age."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from onesided.data.cases import Cases
from onesided.models import laplace
from onesided.models.scorecard.basis import Basis
from onesided.training.timing.bins import AgeBins
from onesided.training.timing.schedules import Schedule
from onesided.utils.arrays import Floats, Rows
from onesided.utils.compiled import compiled

VINTAGE, TERM = "\0decided", "\0maturity"
"""The columns in which the basis sees the date of the decision, and the maturity."""


@dataclass(frozen=True, eq=False)
class Timing:
    """The hazards of ending bad and of ending good, as competing risks, by age and by kind of case.

    A case's hazard of each ending is that ending's baseline in the bin of age, times the case's *pace*. The pace is the
    exponential of a linear function of the date of the decision, the maturity and a few columns. A case that outlives
    all hazards is good.

    The risk model says whether a case will end bad. This says only when, so it is asked for shares and ratios.

    Attributes:
        schedule: The column that says when each case is due to end, if there is one. It then serves as the maturity.
        baseline: The chance of ending in each bin if still open at its start: a column for bad, and one for good.
        rush: The first bin in which many cases end at once, as loans do at their term. Who ends then has little to do
            with who ended early, so from there on the cases have other paces.
        basis, weights: The features of the paces, and their weights: bad and good before the rush, then after.
        max_log_pace: The bound on the logarithm of a pace, either way.
        guessed: The share of the book's bad outcomes that is put at ages which too few cases have reached.
        wait: The age in days by which nearly all bad outcomes show.
        bads: How many bad outcomes it was learned from.
        alike: Whether both endings show alike, so that the cases which have ended are a fair sample of all.
        only_bad: Whether the feed had stopped reporting good outcomes. The earlier ones then count as silence too,
            since the timing of good outcomes would take the new silence for a bad sign.
    """

    bins: AgeBins
    schedule: Schedule | None
    baseline: Floats
    rush: int
    basis: Basis
    weights: Floats
    max_log_pace: float
    guessed: float = 0.0
    wait: float = 0.0
    bads: int = 0
    alike: bool = False
    only_bad: bool = False

    def of(self, cases: Cases, decided_at: Floats, maturity: Floats) -> "Curves":
        """The curves of these cases. One that is decided after the last vintage, or has no date, is like the last."""
        maturity = self.schedule.maturity(cases, decided_at, maturity) if self.schedule else maturity
        cases = with_times(cases.select(self.basis.schema.only(cases.names)), decided_at, maturity)
        parts = [self.basis.expand(cases[span])[0] @ self.weights for span in laplace.spans(len(cases))]
        log_pace = np.concatenate(parts).clip(-self.max_log_pace, self.max_log_pace)
        return Curves(self, np.exp(log_pace, dtype=float), maturity)


@dataclass(frozen=True, eq=False)
class Curves:
    """The timing of some cases. Each method takes an age in days for each case, or one for all."""

    timing: Timing
    pace: Floats
    maturity: Floats

    def __getitem__(self, rows: Rows) -> "Curves":
        return Curves(self.timing, self.pace[rows], self.maturity[rows])

    @cached_property
    def risk(self) -> Floats:
        """Each case's chance of ever ending bad, by the hazards alone."""
        return self.ended_by(np.inf)[:, 0].clip(min=1e-300)

    def ended_by(self, age: Floats | float) -> Floats:
        """Each case's chances of having ended bad, and of having ended good, by this age: its cumulative incidence."""
        place = self.timing.bins.place(age, self.maturity)
        return self._between(np.zeros(len(place)), place)

    def shown(self, age: Floats | float) -> Floats:
        """Of the cases like each that end bad, the share that has done so by this age."""
        return np.asarray(self.ended_by(age)[:, 0] / self.risk)

    def odds_ratio(self, age: Floats | float) -> Floats:
        """The factor by which being still open at this age multiplies a case's odds of ending bad.

        It is the share of bad outcomes that is still to come, over that share of the good ones. So it is below 1 where
        bad outcomes come first, above 1 where good ones do, and 1 where both come alike.
        """
        place = self.timing.bins.place(age, self.maturity)
        later = self._between(place, np.full(len(place), np.inf))[:, 0]
        return np.asarray(later / self.risk * (1 - self.risk + 1e-9) / (1 - later + 1e-9))

    def _between(self, start: Floats, stop: Floats) -> Floats:
        timing = self.timing
        bins = self.timing.bins
        cut_off = bins.cut_off(self.maturity)
        return _incidence(timing.baseline, self.pace, start, stop, cut_off, bins.at_maturity, timing.rush)


def with_times(cases: Cases, decided_at: Floats, maturity: Floats) -> Cases:
    numbers = np.column_stack([cases.numbers, np.nan_to_num(decided_at, nan=np.inf), maturity])
    return Cases(cases.schema.plus([VINTAGE, TERM], "number"), numbers, cases.texts)


@compiled
def _incidence(
    baseline: Floats, pace: Floats, start: Floats, stop: Floats, cut_off: Floats, at_maturity: int, rush: int
) -> Floats:
    """For cases that are open at the place `start`, the chance of each ending before the place `stop`."""
    ended = np.zeros((len(pace), 2))
    for i in range(len(pace)):
        still_open = 1.0
        for k in range(int(start[i]), len(baseline)):
            until = min(stop[i], cut_off[i]) if k < at_maturity else stop[i]
            entered = max(start[i] - k, 0.0)
            passed = min(until - k, 1.0) - entered
            phase = 0 if k < rush else 2
            bad = baseline[k, 0] * pace[i, phase]
            good = baseline[k, 1] * pace[i, phase + 1]
            if passed > 0 and bad + good > 1e-200:
                chance = min(bad + good, 1 - 1e-9)  # Endings are spread evenly over the bin.
                ending = still_open * chance * passed / (1 - chance * entered)
                ended[i, 0] += ending * bad / (bad + good)
                ended[i, 1] += ending * good / (bad + good)
                still_open -= ending
    return ended
