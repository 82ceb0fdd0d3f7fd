"""The sample weights by which open (right-censored) cases counted as labels when the model last learned."""

from dataclasses import dataclass, field, replace

import numpy as np

from onesided.utils.arrays import Flags, Floats

SLACK = 1e-6
"""The tolerance, in days, for rounding in a sum of times."""


@dataclass(frozen=True, eq=False)
class CensoringWeights:
    """Each stored case as a weighted label, set at the latest scheduled update and fixed until the next.

    Attributes:
        number: How many such updates there have been.
        bad: Which rows count as bad labels. The others count as good ones.
        weight: Each row's sample weight. It is None if it follows from the timing alone, and so need not be kept.
        bads, goods: How many cases had ended bad, and the total weight of the good labels.
        time, reported_at: The policy's time then, and the time up to which outcomes had been reported.
        outcomes: How many cases had ended, with those that were presumed good.
    """

    number: int = 0
    time: float = np.nan
    bad: Flags = field(default_factory=lambda: np.empty(0, dtype=bool))
    weight: Floats | None = field(default_factory=lambda: np.empty(0))
    bads: int = 0
    goods: float = 0.0
    reported_at: float = np.nan
    outcomes: float = 0

    def thinned(self, stays: Flags) -> "CensoringWeights":
        """The weights of the rows that stay in the store."""
        if self.weight is None:
            return self
        stays = stays[: len(self.weight)]
        return replace(self, bad=self.bad[stays], weight=self.weight[stays])
