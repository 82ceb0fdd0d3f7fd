"""A lottery with exact chances that cannot overspend: systematic sampling, in the order of the exposures.

The chances are laid end to end on a line, and the cases at one random point and at every whole step from it are drawn.
So each is drawn with just its chance, and the total exposure varies by less than the largest one.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from onesided.utils.arrays import Flags, Floats

_HALVINGS = 50


@dataclass(frozen=True, eq=False)
class Lottery:
    """Each entrant's exposure and its chance, in rising order of exposure."""

    exposure: Floats
    chance: Floats

    @classmethod
    def of(cls, exposure: Floats, weight: Floats, most: Floats, money: float, left: float) -> "Lottery":
        """Give chances in proportion to `weight`, but not above `most`, and as high as the money allows.

        Args:
            money: The most that the drawn cases' exposures may add up to on average.
            left: The most that they may add up to in any draw. It covers each one alone.
        """

        def scaled(factor: float) -> "Lottery":
            return cls(exposure, np.minimum(factor * weight, most))

        low = 0.0
        high = 2 * float((most / weight).max())
        if scaled(high).fits(money, left):
            return scaled(high)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            if scaled(middle).fits(money, left):
                low = middle
            else:
                high = middle
        return scaled(low)

    def fits(self, money: float, left: float) -> bool:
        return bool(self.chance @ self.exposure <= money and self.exposure[self._drawn(0.0)].sum() <= left)

    def draw(self, rng: Generator) -> Flags:
        return self._drawn(rng.random())

    def _drawn(self, start: float) -> Flags:
        """Draw at `start` from the line's far end, and at each step back. A start of 0 gives the dearest draw."""
        ends = np.r_[0, self.chance[::-1].cumsum()]
        points_passed = np.ceil(ends - start)
        return np.asarray((np.diff(points_passed) > 0)[::-1] | (self.chance == 1))
