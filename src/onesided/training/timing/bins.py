"""The time grid of the survival model: bins of a case's age, each with its own hazards."""

from dataclasses import dataclass

import numpy as np

from onesided.utils.arrays import Floats

_WIDTH = 1.12
"""The ratio of consecutive bin edges. Edges are rounded to whole ticks, which are usually days."""
_TICKS_IN_SHORTEST_MATURITY = 7
_NEAR_MATURITY = (0.95, 1.01, 1.035, 1.06, 1.12, 1.25, 1.5, 2.0, 3.0, 10.0)
"""Bin edges as multiples of the maturity. None is 1, since cases that end on time do so a day before or after it."""


@dataclass(frozen=True, eq=False)
class AgeBins:
    """Bins of age in days, followed by bins around and after the maturity.

    A case passes through the bins of age until it is near its own maturity, and then skips to the later bins. So loans
    of 36 and of 60 months share their first three years, and also share the rush of endings at their term.

    A *place* is a real number: 3.5 is halfway through the fourth bin. The first bin holds the day of the decision.

    Attributes:
        ages: The edges of the bins of age, in days.
        shares: The edges of the later bins, as shares of a case's maturity.
    """

    ages: Floats
    shares: Floats

    @classmethod
    def up_to(cls, longest: float, shortest_maturity: float) -> "AgeBins":
        """Make bins up to an age in days. Their edges are whole days, unless a maturity is under a week."""
        tick = min(1.0, shortest_maturity / _TICKS_IN_SHORTEST_MATURITY)
        count = int(np.log(longest / tick) / np.log(_WIDTH)) + 2
        ticks = np.unique(np.round(np.geomspace(1, longest / tick, count)))
        edges_in_ticks = np.r_[-1, 0, ticks[:-1], longest / tick]
        return cls(edges_in_ticks * tick, np.array(_NEAR_MATURITY))

    def __len__(self) -> int:
        return len(self.ages) + len(self.shares) - 2

    @property
    def at_maturity(self) -> int:
        """The bin in which cases reach their maturity. All bins before it are bins of age."""
        return len(self.ages) - 1

    def place_by_age(self, age: Floats | float) -> Floats:
        return np.asarray(np.interp(age, self.ages, np.arange(len(self.ages))))

    def cut_off(self, maturity: Floats) -> Floats:
        """The place (fractional bin index) at which each case skips from the bins of age to those near maturity."""
        return self.place_by_age(self.shares[0] * self._finite(maturity))

    def place(self, age: Floats | float, maturity: Floats) -> Floats:
        """Convert ages in days to places, which are fractional bin indices. An unknown age gives 0."""
        share = age / self._finite(maturity)
        near_maturity = share > self.shares[0]
        place_by_share = self.at_maturity + np.interp(share, self.shares, np.arange(len(self.shares)))
        return np.nan_to_num(np.where(near_maturity, place_by_share, self.place_by_age(age)))

    def exposure(self, place: Floats, maturity: Floats) -> Floats:
        """Time at risk: the fraction of each bin (columns) that each case (rows) passes through to reach `place`."""
        bin_start = np.arange(len(self))
        by_age = np.minimum(place, self.cut_off(maturity))
        reached = np.where(bin_start < self.at_maturity, by_age[:, None], place[:, None])
        return np.asarray((reached - bin_start).clip(0, 1))

    def _finite(self, maturity: Floats) -> Floats:
        return np.where(np.isfinite(maturity), maturity, self.ages[-1])
