"""Past cases with their true outcomes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from onesided.data.cases import Cases
from onesided.utils.arrays import Flags, Floats, Integers


@dataclass(frozen=True, eq=False)
class Labelled:
    """Cases with their true outcomes. A replayed policy sees the outcomes only of those that it accepts.

    Attributes:
        rows: Where each case stands in the user's table, from 0.
        outcome: 1 for good, 0 for bad, and NaN for a case that is still open.
        reference: P(good) by the reference model, against which regret is measured.
        profit: What each case really earned, if that is not just its gain or its loss.
        date, known: When it was decided, and when its outcome was reported (NaN for never), in days since 1970.
    """

    rows: Integers
    cases: Cases
    outcome: Floats
    gain: Floats
    loss: Floats
    reference: Floats
    incumbent: Flags | None = None
    profit: Floats | None = None
    amount: Floats | None = None
    date: Floats | None = None
    known: Floats | None = None
    exposure: Floats | None = None

    @cached_property
    def finished(self) -> Flags:
        return ~np.isnan(self.outcome)

    @cached_property
    def earned(self) -> Floats:
        stated = np.where(self.outcome == 1, self.gain, -self.loss)
        return np.where(self.finished, stated if self.profit is None else self.profit, np.nan)
