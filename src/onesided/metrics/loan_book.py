"""One policy's decisions with what became of them, in the form that a committee's tables are made from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from onesided.data.cases import Cases
from onesided.training.payoff import expected_profit
from onesided.training.status import Status
from onesided.training.timing import Curves, Lives, Timing, fit_timing
from onesided.utils.arrays import Flags, Floats, Integers, Objects

_MAX_PERIODS = 8


@dataclass(frozen=True, eq=False)
class LoanBook:
    """Arrays with an entry per decided case, in the order of decision. A backtest knows rejected cases' outcomes too.

    Attributes:
        cases, features: All columns, and those that the model sees.
        status: A `Status`. It is `WITHDRAWN` wherever no outcome will come, as for a desk's rejections.
        p_good: The estimate at the time of the decision; NaN if there was none.
        profit: What the case earned, or would have; NaN unless it has ended.
        amount: How much was at stake, for rates by amount.
        at, known_at: When it was decided, and when it ended, in days since 1970; NaN if unknown.
        now: The time up to which outcomes are known.
        maturity: In days, for all cases or for each; 0 if it is not set.
        rule, by_rule: Today's rule, and the cases that it accepts.
        barred: The cases that a hard rule kept from being accepted.
        known_timing: When each ending shows, if that is known from more than these cases.
        left_out_since: For an open case that a book has left out, the last time that was vouched for it; else NaN.
    """

    cases: Cases
    features: Cases
    accept: Flags
    explored: Flags
    status: Integers
    p_good: Floats
    gain: Floats
    loss: Floats
    profit: Floats
    amount: Floats
    at: Floats
    known_at: Floats
    now: float
    maturity: Floats | float
    rule: str | None
    by_rule: Flags | None
    barred: Flags
    known_timing: Timing | None = None
    left_out_since: Floats | float = np.nan
    only_bad_reported: bool = False

    def __len__(self) -> int:
        return len(self.accept)

    @cached_property
    def bad(self) -> Flags:
        return np.asarray(self.status == Status.BAD)

    @cached_property
    def ended(self) -> Flags:
        """The cases with an outcome. One that is presumed good counts as having one."""
        return np.asarray((self.status <= Status.GOOD) | (self.status == Status.PRESUMED))

    @cached_property
    def open(self) -> Flags:
        return np.asarray(self.status == Status.PENDING)

    @cached_property
    def expected(self) -> Floats:
        """Each case's profit as the model expected it."""
        return expected_profit(self.p_good, self.gain, self.loss)

    @cached_property
    def dated(self) -> bool:
        return bool(len(self)) and not np.isnan(self.at).any()

    @cached_property
    def lives(self) -> Lives:
        heard_until = np.where(self.open, np.fmin(self.left_out_since, self.now), self.now)
        maturity = np.broadcast_to(np.where(np.greater(self.maturity, 0), self.maturity, np.inf), len(self))
        weight = 1.0 * (self.status != Status.WITHDRAWN)
        return Lives(self.features, self.status, self.at, self.known_at, heard_until, maturity, weight)

    @cached_property
    def timing(self) -> Timing | None:
        """When each ending shows. It is None without the dates for that."""
        if self.known_timing or not self.dated or np.isnan(self.known_at[self.bad]).all():
            return self.known_timing
        threshold = np.log((self.loss.sum() + 1e-9) / (self.gain.sum() + 1e-9))
        return fit_timing(self.lives, float(threshold))

    @cached_property
    def curves(self) -> Curves | None:
        return self.timing.of(self.features, self.at, self.lives.maturity) if self.timing else None

    @cached_property
    def shown(self) -> Floats:
        """The share of each case's risk that has shown by now. Without dates, an open case has shown none."""
        if self.curves is None or not self.open.any():
            return np.asarray(1.0 * self.ended)
        return self.curves.shown(self.lives.age) * (self.ended | self.open)

    def of_age(self) -> "LoanBook":
        """The book without the outcomes of the cases that are too young to be presumed good, which are all bad."""
        if not self.only_bad_reported or (self.status == Status.GOOD).any():
            return self
        young = self.ended & (self.at > self.at[self.status == Status.PRESUMED].max(initial=-np.inf))
        status = np.where(young, Status.PENDING, self.status)
        profit = np.where(young, np.nan, self.profit)
        return replace(self, status=status, profit=profit)

    @cached_property
    def months(self) -> Objects:
        """Each case's month of decision or, without dates, its quarter of the stream."""
        return self._labels(1)

    @cached_property
    def periods(self) -> Objects:
        """As `months`, but in quarters or years if the book is so long that those make a better table."""
        return next(
            labels for span in (1, 3, 12) if len({*(labels := self._labels(span))}) <= _MAX_PERIODS or span == 12
        )

    def _labels(self, span: int) -> NDArray[np.object_]:
        if not self.dated:
            names = np.array([f"Part {part} of 4" for part in range(1, 5)], dtype=object)
            return names[np.arange(len(self)) * 4 // max(len(self), 1)]
        month = np.floor(self.at).astype("datetime64[D]").astype("datetime64[M]").astype(int)
        distinct, place = np.unique(month // span, return_inverse=True)
        forms = {1: "{}-{:02}", 3: "{} Q{}", 12: "{}"}
        years, parts = np.divmod(distinct, 12 // span)
        return np.array(list(map(forms[span].format, 1970 + years, parts + 1)), dtype=object)[place]
