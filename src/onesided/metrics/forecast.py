"""How a book's open cases are expected to end, given how cases like them have done so far.

A case with a final risk q has turned bad by now with the chance q F, where F is the share of its risk that shows by
its age. Fitting that likelihood corrects the estimates of the time, by level, slope and group. An open case then ends
bad with the chance q r / (1 - q + q r), where r is the odds ratio that its age and its early signals give.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from onesided.metrics.intervals import Z
from onesided.utils.arrays import Flags, Floats, Integers, Rows, expit

_LEVEL_SCALE, _LEVEL_FREEDOM = 0.25, 3
"""The error in the level of the model's logit has Student's distribution: it is mostly small, but may be anything."""
_SLOPE_SD = 0.3
_STEPS = 50


class Grouping(NamedTuple):
    """Groups of cases, numbered from 0, whose log odds may each be off by about `sd`. A case in none has -1."""

    codes: Integers
    sd: float


class Calibrated(NamedTuple):
    """Each case's corrected final risk, and its chance of ending bad if it is still open.

    Attributes:
        sensitivity: The change in the logit of each `if_open` (rows) under each error of the fit (columns). The errors
            are independent, with a variance of 1.
    """

    risk: Floats
    if_open: Floats
    sensitivity: Floats


def calibrated(
    score: Floats,
    bad: Flags,
    shown: Floats,
    odds_ratio: Floats,
    weight: Floats,
    groupings: Sequence[Grouping] = (),
    timing_error: float = 0.0,
    merged: Integers | int = 1,
) -> Calibrated:
    """Correct each case's `score`, its logit of bad, by Fisher scoring. A case of no `weight` is not learned from.

    Args:
        shown, odds_ratio: Each case's F and r.
        timing_error: The standard error that the logits of all the F share. Few bad outcomes in a young book may mean
            a low risk or late defaults, so the fit puts a part of the surprise down to each.
        merged: How many cases share each row.
    """
    centre = np.average(score, weights=weight) if weight.any() else 0.0
    columns = [np.ones(len(score)), _SLOPE_SD * (score - centre)]
    for codes, sd in groupings:
        columns += [sd * (codes == group) for group in range(codes.max(initial=-1) + 1)]
    design = np.column_stack(columns)
    weight = weight * effective_share(weight, merged)

    change = np.zeros(design.shape[1] + 1)  # The last is that of the timing.
    precision = np.ones(len(change))
    for _ in range(_STEPS):
        risk = expit(score + design @ change[:-1]).clip(1e-9, 1 - 1e-9)
        sooner = np.exp(timing_error * change[-1])
        still_to_show = 1 / (1 - shown + shown * sooner)
        now_shown = shown * sooner * still_to_show
        bad_by_now = risk * now_shown
        scale = weight / (1 - bad_by_now)
        # The timing has been fitted to these ages already. So its error is judged only as a rival to the level's.
        informs = scale * bad_by_now * (1 - risk)
        as_level = timing_error * (informs @ (1 - now_shown)) / (informs @ (1 - risk) + 1e-12)
        slopes = np.column_stack([design, np.full(len(score), as_level)]) * (1 - risk)[:, None]
        information = slopes.T * (scale * bad_by_now) @ slopes + np.diag(precision)
        step = np.linalg.solve(information, (scale * (bad - bad_by_now)) @ slopes - precision * change)
        change += step / max(abs(step).max(), 1)

        covariance = np.linalg.inv(information)
        level_squared = change[0] ** 2 + covariance[0, 0]
        precision[0] = (_LEVEL_FREEDOM + 1) / (_LEVEL_FREEDOM * _LEVEL_SCALE**2 + level_squared)
        if abs(step).max() < 1e-4:
            break

    if_open = chance_if_open(risk, odds_ratio * still_to_show)
    sensitivity = np.column_stack([design, -timing_error * now_shown]) @ np.linalg.cholesky(covariance)
    return Calibrated(risk, if_open, sensitivity)


def effective_share(weight: Floats, merged: Integers | int = 1) -> float:
    """The factor that makes sample weights add up to Kish's effective number of cases."""
    return float(weight.sum() / max(weight @ (weight / merged), 1e-300))


def chance_if_open(risk: Floats, odds_ratio: Floats) -> Floats:
    """The chance of ending bad, for a case with this final risk whose age and signals multiply its odds so.

    >>> chance_if_open(np.array([0.2]), np.array([0.25])).round(3).tolist()
    [0.059]
    """
    return risk * odds_ratio / (1 - risk + risk * odds_ratio + 1e-12)


@dataclass(frozen=True, eq=False)
class Forecast:
    """Each case's chance of ending bad, and what it earns either way. For an ended case, those are facts.

    Attributes:
        risk: Its chance of ending bad as of its decision, corrected by the book's outcomes.
        chance: That chance as of now: 0 or 1 once it has ended.
        if_good, if_bad: Its profit under each ending.
        sensitivity: The change in each `chance` (rows) under each error that the cases share (columns). The errors
            are independent, with a variance of 1.
        stakes_error: The change in each expected profit under one more such error, that of the stakes.
        merged: How many cases share its row. Each has its own luck.
    """

    risk: Floats
    chance: Floats
    if_good: Floats
    if_bad: Floats
    sensitivity: Floats
    stakes_error: Floats
    merged: Integers

    def __getitem__(self, rows: Rows) -> "Forecast":
        return Forecast(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def profit(self) -> Floats:
        """Each case's expected final profit."""
        return self.if_good + self.chance * (self.if_bad - self.if_good)

    def total_profit(self, weight: Floats) -> list[float]:
        """The weighted sum of the final profits, with its 95% interval."""
        total = float(weight @ self.profit)
        margin = Z * self.profit_deviation(weight)
        leeway = Z * abs(float(weight @ self.stakes_error))
        lowest = float(weight @ np.where(self.chance > 0, self.if_bad, self.if_good)) - leeway
        highest = float(weight @ np.where(self.chance < 1, self.if_good, self.if_bad)) + leeway
        return [total, min(max(total - margin, lowest), total), max(min(total + margin, highest), total)]

    def bad_rate(self, weight: Floats) -> list[float]:
        """The weighted share of the cases that end bad, with its 95% interval."""
        share = weight / weight.sum()
        rate = float(share @ self.chance)
        margin = Z * self.deviation(share)
        return [rate, min(max(rate - margin, float(share @ (self.chance == 1))), rate), min(rate + margin, 1.0)]

    def profit_deviation(self, weight: Floats) -> float:
        """The standard deviation of the weighted sum of the final profits."""
        return float(np.hypot(self.deviation(weight * (self.if_good - self.if_bad)), weight @ self.stakes_error))

    def deviation(self, cost: Floats) -> float:
        """The standard deviation of the sum of `cost` over the cases that end bad: luck, plus the shared errors."""
        luck = cost**2 @ (self.chance * (1 - self.chance) / self.merged)
        shared = cost @ self.sensitivity
        return float(np.sqrt(luck + shared @ shared))
