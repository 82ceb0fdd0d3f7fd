"""The money that exploring has lost and may still lose, and the pace at which it is released."""

from dataclasses import dataclass, replace

import numpy as np

from onesided.data.units import MONTH
from onesided.utils.arrays import Flags, Floats

_HEAD_START = 1 / 12
"""The share of a paced budget that is released on the first day.

`Pace` also forgets past candidates with a time constant of this share of the pacing period.
"""


@dataclass(frozen=True)
class Pace:
    """The state of budget pacing, which spreads a budget over time. Its statistics of past cases decay.

    Attributes:
        started, at: When pacing began, and when the statistics were last updated, in days since 1970.
        demand: The total exposure of the cases that took part in its lotteries, each times its weight.
        teaches: What the candidates among them would teach, on average; NaN before the first.
    """

    started: float
    at: float
    demand: float = 0.0
    teaches: float = np.nan

    def withheld(self, now: float, period_began: float, days: float) -> float:
        """The share of the budget that is not yet released. It falls linearly to 0 over `days`.

        With a budget period, each period is paced anew.
        """
        elapsed = max(now, self.at) - np.fmax(self.started, period_began)
        paced_share = 1 - _HEAD_START
        return float(np.clip(paced_share * (1 - elapsed / days), 0, paced_share))

    def at_time(self, now: float, days: float) -> "Pace":
        now = max(now, self.at)
        return replace(self, at=now, demand=float(self.demand * np.exp((self.at - now) / (_HEAD_START * days))))

    def with_candidates(self, exposure: Floats, teaches: Floats) -> "Pace":
        if not exposure.sum():
            return self
        earlier = 0.0 if np.isnan(self.teaches) else self.demand
        total = earlier * np.nan_to_num(self.teaches) + exposure @ teaches
        return replace(self, teaches=float(total / (earlier + exposure.sum())))

    def share_for(self, demand: float) -> float:
        """The share of the released money that a new `demand` may take, which is its share of the recent demand.

        Money that is left over thus raises the next chances. The new demand counts by half, as in the trapezoid rule.
        """
        return min(demand / (self.demand + demand / 2), 1.0) if demand else 1.0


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


def with_leeway(left: float, budget: float) -> float:
    """Allow for the rounding in sums of exposures."""
    return left + _ROUNDING * budget


def covers(left: float, exposure: float | Floats, budget: float) -> Flags:
    """Return whether `left` covers each exposure. A budget of 0 covers nothing, not even an exposure of 0."""
    return np.asarray((exposure <= with_leeway(left, budget)) & (budget > 0))
