"""The money that exploring has lost and may still lose, and the pace at which it is released."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from onesided.data.units import MONTH
from onesided.utils.arrays import Flags, Floats

_HEAD_START = 1 / 12
"""The share of the budget that is free on the first day. The candidates are remembered over about that share too."""


@dataclass(frozen=True)
class Pace:
    """When pacing began, and a fading record of the cases that the policy has wanted to explore.

    Attributes:
        demand: Their exposure, as of the time `at`.
        mean, square: The mean of the log of what they teach per unit of exposure, and of its square.
    """

    started: float
    at: float
    demand: float = 0.0
    mean: float = 0.0
    square: float = 0.0

    def withheld(self, now: float, period_began: float, days: float) -> float:
        """The share of the budget that is not yet released. With a budget period, each period is paced anew."""
        elapsed = max(now, self.at) - np.fmax(self.started, period_began)
        return float(np.clip((1 - _HEAD_START) * (1 - elapsed / days), 0, 1 - _HEAD_START))

    def price(self, left: float, budget: float) -> float:
        """The least that a case must teach per unit of exposure, so that those above it just use up the budget's flow.

        Money that has been released and not spent lowers the price.
        """
        affordable = (budget * _HEAD_START + max(left, 0)) / 2
        if affordable >= self.demand:
            return 0.0
        deviation = np.sqrt(max(self.square - self.mean**2, 0))
        # The small discount lets cases through where all teach alike.
        return float(
            np.exp(self.mean - 1e-6 + deviation * scipy.special.ndtri(1 - max(affordable / self.demand, 1e-6)))
        )

    def after(self, exposure: Floats, worth: Floats, now: float, days: float) -> "Pace":
        """Add some more candidates to the record."""
        now = max(now, self.at)
        old = self.demand * np.exp((self.at - now) / (_HEAD_START * days))
        ratio = np.log(np.maximum(worth, 1e-300) / np.maximum(exposure, 1e-300)).clip(-50, 50)
        demand = old + exposure.sum()
        if not demand:
            return replace(self, at=now)
        mean, square = (
            (old * before + exposure @ ratio**k) / demand for k, before in ((1, self.mean), (2, self.square))
        )
        return Pace(self.started, now, float(demand), float(mean), float(square))


_ROUNDING = 1e-12


@dataclass(frozen=True)
class BudgetAccount:
    """The account of the explored cases. It is kept with or without a budget.

    Attributes:
        lost: The period's losses, less the profits that came after them. Profit beyond that is not saved up.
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
            month = int(np.datetime64(int(np.floor(time)), "D").astype("datetime64[M]").astype(int))
            start = float(np.datetime64(month - month % round(months), "M").astype("datetime64[D]").astype(int))
        else:
            origin = np.floor(time) if np.isnan(self.since) else self.since
            start = float(origin + (time - origin) // period * period)
        if np.isnan(self.since):
            return replace(self, since=start)
        return replace(self, since=start, lost=0.0) if start > self.since else self

    def reserving(self, exposure: Floats) -> "BudgetAccount":
        if not len(exposure):
            return self
        return replace(self, reserved=self.reserved + float(exposure.sum()), held=self.held + len(exposure))

    def after(self, freed: Floats, profit: Floats, time: Floats, period: float) -> "BudgetAccount":
        """Book reports in order of `time`. Each frees a reserve (NaN for none), and brings a profit or a loss."""
        account = self
        for i in time.argsort(kind="stable"):
            account = account.at(time[i], period)
            held = account.held - (not np.isnan(freed[i]))
            reserved = max(account.reserved - np.nan_to_num(freed[i]), 0) if held else 0  # Drops rounding error.
            lost = float(max(account.lost - profit[i], 0))
            account = replace(account, lost=lost, reserved=float(reserved), held=held, worst=max(account.worst, lost))
        return account


def covers(left: float, exposure: float | Floats, budget: float) -> Flags:
    """Return whether `left` covers each exposure. A budget of 0 covers nothing, not even an exposure of 0."""
    return np.asarray((exposure <= left + _ROUNDING * budget) & (budget > 0))


def funded(candidates: Flags, exposure: Floats, worth: Floats, left: float, budget: float) -> Flags:
    """Choose the candidates that `left` can pay for, starting with those that teach most per unit of money."""
    chosen = np.zeros_like(candidates)
    (rows,) = candidates.nonzero()
    for i in rows[(exposure[rows] / np.maximum(worth[rows], 1e-300)).argsort(kind="stable")]:
        if covers(left, exposure[i], budget):
            chosen[i] = True
            left = left - exposure[i]
    return chosen
