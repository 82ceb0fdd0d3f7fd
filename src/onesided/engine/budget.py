"""The money that exploring has lost and may still lose, and the pace at which it is released."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from onesided.data.units import MONTH
from onesided.utils.arrays import Flags, Floats

_HEAD_START = 1 / 12
"""The share of a paced budget that is released on the first day.

`Pace` also forgets past candidates with a time constant of this share of the pacing period.
"""


@dataclass(frozen=True)
class Pace:
    """The state of budget pacing, which spreads a budget over time and spends it on the most informative cases.

    It keeps exponentially decaying statistics of the candidates: the cases that the policy has wanted to explore.

    Attributes:
        started, at: When pacing began, and when the statistics were last updated, in days since 1970.
        demand: The candidates' total exposure, in money.
        mean, square: The first two moments of ln(priority / exposure), weighted by exposure.
    """

    started: float
    at: float
    demand: float = 0.0
    mean: float = 0.0
    square: float = 0.0

    def withheld(self, now: float, period_began: float, days: float) -> float:
        """The share of the budget that is not yet released. It falls linearly to 0 over `days`.

        With a budget period, each period is paced anew.
        """
        elapsed = max(now, self.at) - np.fmax(self.started, period_began)
        paced_share = 1 - _HEAD_START
        return float(np.clip(paced_share * (1 - elapsed / days), 0, paced_share))

    def price(self, left: float, budget: float) -> float:
        """Return the least priority per unit of exposure at which a candidate is funded.

        Taking that ratio to be log-normal, this is the quantile above which the demand just uses up the money as it is
        released. Money that has been released and not spent (`left`) lowers the price.
        """
        affordable = (budget * _HEAD_START + max(left, 0)) / 2
        if affordable >= self.demand:
            return 0.0
        deviation = np.sqrt(max(self.square - self.mean**2, 0))
        funded_share = max(affordable / self.demand, 1e-6)
        z_score = scipy.special.ndtri(1 - funded_share)
        # The discount of 1e-6 lets cases through when all have the same ratio.
        return float(np.exp(self.mean - 1e-6 + deviation * z_score))

    def after(self, exposure: Floats, worth: Floats, now: float, days: float) -> "Pace":
        """Decay the statistics until `now`, and add candidates with these exposures and priorities (`worth`)."""
        now = max(now, self.at)
        old_demand = self.demand * np.exp((self.at - now) / (_HEAD_START * days))
        ratio = np.maximum(worth, 1e-300) / np.maximum(exposure, 1e-300)
        log_ratio = np.log(ratio).clip(-50, 50)
        demand = old_demand + exposure.sum()
        if not demand:
            return replace(self, at=now)
        mean = (old_demand * self.mean + exposure @ log_ratio) / demand
        square = (old_demand * self.square + exposure @ log_ratio**2) / demand
        return Pace(self.started, now, float(demand), float(mean), float(square))


_ROUNDING = 1e-12


@dataclass(frozen=True)
class BudgetAccount:
    """The account of the explored cases. It is kept with or without a budget.

    Attributes:
        lost: The period's losses, less the profits that came after them. It never falls below 0, so profit is not
            saved up.
        reserved: The exposure of the explored cases that are pending, and `held` their number.
        since: The day on which the period began.
        worst: The most that `lost` has ever been.
        pace: With `budget_pace`, what is needed to release the budget bit by bit.
        reserve_factor: A case reserves this many times its stated exposure, if losses have gone beyond that.
    """

    lost: float = 0.0
    reserved: float = 0.0
    held: int = 0
    since: float = np.nan
    worst: float = 0.0
    pace: Pace | None = None
    reserve_factor: float = 1.0

    def left(self, budget: float) -> float:
        """Return what further cases may reserve; negative if a revision has overdrawn the budget."""
        return budget - self.lost - self.reserved

    def at(self, time: float, period: float) -> "BudgetAccount":
        """Roll the account on to `time`. Whole-month periods follow the calendar; others count from the first day."""
        if not period or np.isnan(time):
            return self
        months = period / MONTH
        if months >= 1 and abs(months - round(months)) < 1e-6:
            start = _calendar_start(time, round(months))
        else:
            origin = np.floor(time) if np.isnan(self.since) else self.since
            start = float(origin + (time - origin) // period * period)
        if np.isnan(self.since):
            return replace(self, since=start)
        if start > self.since:
            return replace(self, since=start, lost=0.0)
        return self

    def reserving(self, exposure: Floats) -> "BudgetAccount":
        if not len(exposure):
            return self
        return replace(self, reserved=self.reserved + float(exposure.sum()), held=self.held + len(exposure))

    def after(self, freed: Floats, profit: Floats, time: Floats, period: float) -> "BudgetAccount":
        """Book reports in order of `time`. Each frees a reserve (NaN for none), and brings a profit or a loss."""
        account = self
        for i in time.argsort(kind="stable"):
            account = account.at(time[i], period)
            held = account.held if np.isnan(freed[i]) else account.held - 1
            # Once no case is held, the reserve is set to exactly 0, which drops any rounding error.
            reserved = max(account.reserved - np.nan_to_num(freed[i]), 0) if held else 0
            lost = float(max(account.lost - profit[i], 0))
            account = replace(account, lost=lost, reserved=float(reserved), held=held, worst=max(account.worst, lost))
        return account


def _calendar_start(time: float, months: int) -> float:
    """Return the first day of the period of `months` calendar months that holds `time`, in days since 1970."""
    day = np.datetime64(int(np.floor(time)), "D")
    month = int(day.astype("datetime64[M]").astype(int))
    first_month = np.datetime64(month - month % months, "M")
    return float(first_month.astype("datetime64[D]").astype(int))


def covers(left: float, exposure: float | Floats, budget: float) -> Flags:
    """Return whether `left` covers each exposure. A budget of 0 covers nothing, not even an exposure of 0."""
    return np.asarray((exposure <= left + _ROUNDING * budget) & (budget > 0))


def funded(candidates: Flags, exposure: Floats, worth: Floats, left: float, budget: float) -> Flags:
    """Choose the candidates that `left` can pay for: a greedy knapsack, by `worth` per unit of exposure."""
    chosen = np.zeros_like(candidates)
    (rows,) = candidates.nonzero()
    exposure_per_worth = exposure[rows] / np.maximum(worth[rows], 1e-300)
    for i in rows[exposure_per_worth.argsort(kind="stable")]:
        if covers(left, exposure[i], budget):
            chosen[i] = True
            left -= exposure[i]
    return chosen
