"""The fitted survival model, and the cumulative incidence curves that it gives for each case."""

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
"""The names of two columns that `with_times` adds: the date of the decision, and the maturity."""


@dataclass(frozen=True, eq=False)
class Timing:
    """The hazards of ending bad and of ending good, as competing risks, by age and by kind of case.

    A case's hazard of each ending is that ending's baseline in the bin of age, times the case's *pace*. The pace is
    Cox's hazard ratio: the exponential of a linear function of the date of the decision, the maturity and a few
    columns. A case that outlives all hazards is good.

    The risk model says whether a case will end bad. This says only when, so callers use its shares and ratios.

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
        alike: Whether bad and good outcomes have the same delays, so that the ended cases are an unbiased sample.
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
        """Predict these cases' curves. One that is newer than the fit, or undated, gets the latest vintage's."""
        if self.schedule:
            maturity = self.schedule.maturity(cases, decided_at, maturity)
        cases = cases.select(self.basis.schema.only(cases.names))
        cases = with_times(cases, decided_at, maturity)
        chunks = [self.basis.expand(cases[span])[0] @ self.weights for span in laplace.spans(len(cases))]
        log_pace = np.concatenate(chunks).clip(-self.max_log_pace, self.max_log_pace)
        return Curves(self, np.exp(log_pace, dtype=float), maturity)


@dataclass(frozen=True, eq=False)
class Curves:
    """The survival curves of some cases. Each method takes an age in days for each case, or one for all."""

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
        """P(has ended bad by this age | ends bad), for each case."""
        return np.asarray(self.ended_by(age)[:, 0] / self.risk)

    def odds_ratio(self, age: Floats | float) -> Floats:
        """The factor by which being still open at this age multiplies a case's odds of ending bad.

        It is P(still open | ends bad) / P(still open | ends good). So it is below 1 where bad outcomes come first,
        above 1 where good ones do, and 1 where both have the same delays.
        """
        place = self.timing.bins.place(age, self.maturity)
        risk_if_open = self._between(place, np.full(len(place), np.inf))[:, 0]
        return np.asarray(risk_if_open / self.risk * (1 - self.risk + 1e-9) / (1 - risk_if_open + 1e-9))

    def _between(self, start: Floats, stop: Floats) -> Floats:
        timing = self.timing
        bins = timing.bins
        cut_off = bins.cut_off(self.maturity)
        return _incidence(timing.baseline, self.pace, start, stop, cut_off, bins.at_maturity, timing.rush)


def with_times(cases: Cases, decided_at: Floats, maturity: Floats) -> Cases:
    numbers = np.column_stack([cases.numbers, np.nan_to_num(decided_at, nan=np.inf), maturity])
    return Cases(cases.schema.plus([VINTAGE, TERM], "number"), numbers, cases.texts)


@compiled
def _incidence(
    baseline: Floats, pace: Floats, start: Floats, stop: Floats, cut_off: Floats, at_maturity: int, rush: int
) -> Floats:
    """The cumulative incidence of ending bad and good (columns) by `stop`, given that a case is open at `start`.

    `start`, `stop` and `cut_off` are fractional bin indices. Each case i skips the bins of age beyond its `cut_off`.
    """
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
