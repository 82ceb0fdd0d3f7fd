"""Whether a segment pays: a sequential test that a committee may look at every month.

The segment's log odds of bad are the model's plus an unknown shift. A case with a risk q has turned bad by now with the
chance q F, where F is the share of its risk that has shown. The shifts that the likelihood ratio does not reject give
an interval for the profit per case. The verdict is to widen if all of it is above 0, and to stop if all is below.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import rel_entr, xlog1py

from onesided.data.units import MONTH
from onesided.metrics.forecast import effective_share
from onesided.training.timing import Curves
from onesided.utils.arrays import Flags, Floats, expit, thinned

WIDEN, STOP, WAIT = "widen", "stop", "wait"
BOUNDARY = 2.8
"""Pocock's boundary for the signed root of the likelihood ratio. Over 36 looks, chance crosses it either way in under
5% of pilots. A single look would need 1.645."""
_ONE_SIDED = 1.645
_OWN_TIMING_SD = 0.25
"""How far a new segment's timing may differ from the book's, in the logit of the share that has shown."""
_MAX_SHIFT = 15.0
_MAX_MONTHS, _PROJECTED_CASES = 120, 500


@dataclass(frozen=True, eq=False)
class Trials:
    """Cases of one segment, with their stakes as trials. `score` is each one's logit of bad by the model."""

    score: Floats
    gain: Floats
    loss: Floats
    weight: Floats

    def profit_per_case(self, shift: float) -> float:
        risk = expit(self.score + shift)
        return float(np.average(self.gain - risk * (self.gain + self.loss), weights=self.weight))

    def shift_at(self, profit_per_case: float) -> float:
        return _root(lambda shift: self.profit_per_case(shift) - profit_per_case, -_MAX_SHIFT, _MAX_SHIFT)

    def shift_interval(self, bad: Flags, shown: Floats, timing_error: float) -> tuple[float, float]:
        """The riskiest and the safest shift that the outcomes so far allow, for repeated looks.

        `timing_error` is the standard error in the logit of `shown`. It is the same error at every look.
        """
        weight = self.weight * effective_share(self.weight)

        def log_likelihood(shift: float) -> float:
            risk = expit(self.score + shift).clip(1e-300, 1 - 1e-12)
            return float(weight @ np.where(bad, np.log(risk), xlog1py(1, -risk * shown)))

        def slope(shift: float) -> float:
            risk = expit(self.score + shift).clip(max=1 - 1e-12)
            return float(weight @ ((1 - risk) * np.where(bad, 1, -risk * shown / (1 - risk * shown))))

        best = _root(slope, -_MAX_SHIFT, _MAX_SHIFT)
        lowest = log_likelihood(best) - BOUNDARY**2 / 2
        safest = _root(lambda shift: lowest - log_likelihood(shift), -_MAX_SHIFT, best)
        riskiest = _root(lambda shift: log_likelihood(shift) - lowest, best, _MAX_SHIFT)

        still_to_show = 1 - np.average(shown, weights=shown + 1e-12)
        by_timing = _ONE_SIDED * np.hypot(timing_error, _OWN_TIMING_SD) * still_to_show
        safest = best - np.hypot(best - safest, by_timing)
        riskiest = best + np.hypot(riskiest - best, by_timing)
        return riskiest, safest

    def months_to_tell(
        self, risk: Floats, curves: Curves, age: Floats, break_even: float, new_a_month: float = 0
    ) -> int | None:
        """In how many months the test is expected to give its verdict, if the cases' true risks are `risk`.

        That is when twice the Kullback-Leibler divergence from the break-even reaches the square of the boundary.

        Args:
            age: Each case's age in days. It is negative for one that is still to be accepted.
            break_even: The shift at which the segment earns nothing.
            new_a_month: How many more cases like these are tried each month.

        Returns:
            None if that would take more than ten years.
        """
        rows = thinned(risk, _PROJECTED_CASES)
        curves = curves[rows]
        age = age[rows]
        count = self.weight.sum()
        at_break_even = expit(self.score[rows] + break_even)

        def evidence_per_case(age: Floats) -> float:
            shown = curves.shown(age.clip(min=0)).clip(max=1) * (age > 0)
            true = risk[rows] * shown
            null = at_break_even * shown
            return float(np.mean(rel_entr(true, null) + rel_entr(1 - true, 1 - null)))

        from_new = 0.0
        for month in range(1, _MAX_MONTHS + 1):
            from_new += new_a_month * evidence_per_case(np.full(len(age), (month - 0.5) * MONTH))
            if 2 * (count * evidence_per_case(age + month * MONTH) + from_new) >= BOUNDARY**2:
                return month
        return None


def verdict(low: float, high: float) -> str:
    return WIDEN if low > 0 else STOP if high < 0 else WAIT


def _root(falling: Callable[[float], float], low: float, high: float) -> float:
    """Where a falling function crosses 0, or the nearer end if it does not."""
    if falling(low) <= 0:
        return low
    if falling(high) >= 0:
        return high
    return float(brentq(falling, low, high, xtol=1e-9))
