"""Spreading the budget over time, and saving it for the cases that teach most per unit of exposure."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from onesided.utils.arrays import Floats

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
        ratio, demand = (
            np.log(np.maximum(worth, 1e-300) / np.maximum(exposure, 1e-300)).clip(-50, 50),
            old + exposure.sum(),
        )
        if not demand:
            return replace(self, at=now)
        mean, square = (
            (old * before + exposure @ ratio**k) / demand for k, before in ((1, self.mean), (2, self.square))
        )
        return Pace(self.started, now, float(demand), float(mean), float(square))
