"""Past cases with their true outcomes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from onesided.data.cases import Cases
from onesided.history.signals import PastSignals
from onesided.metrics.book import Book
from onesided.training.payoff import Fixed, Payoff, Stated
from onesided.utils.arrays import Flags, Floats, Integers, Rows


@dataclass(frozen=True, eq=False)
class Labelled:
    """Cases with their true outcomes. A replayed policy sees the outcomes only of those that it accepts.

    Attributes:
        rows: Where each case stands in the user's table, from 0.
        outcome: 1 for good, 0 for bad, and NaN for a case that is still open.
        reference: P(good) by the reference model, against which regret is measured.
        profit: What each case really earned, if that is not just its gain or its loss.
        worth: That profit as the gain and the loss are valued: for a loan, at present value and with its fee and cost.
        date, known: When it was decided, and when its outcome was reported (NaN for never), in days since 1970.
        weight: How many cases each stands for, if the table is a sample.
        today: What today's rule accepts behind the hard rules, if the table was read with any guards.
        payoff: What gave the gains and the losses.
        book: For a backtest, all the cases as they have ended or are expected to end.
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
    weight: Floats | None = None
    signals: PastSignals | None = None
    today: Flags | None = None
    worth: Floats | None = None
    payoff: Payoff | None = None
    book: Book | None = None

    @cached_property
    def finished(self) -> Flags:
        return ~np.isnan(self.outcome)

    def history(self, finished: Integers, pending: Integers, ids: Any) -> dict[str, Any]:
        """The arguments of `Policy.fit`, other than the cases, for these finished and pending ones among `ids`."""
        arguments = {
            "good": self.outcome[finished],
            "profit": None if self.profit is None else self.profit[finished],
            "ids": None if ids is None else ids[finished],
            "at": as_dates(self.date, finished),
            "known_at": as_dates(self.known, finished),
            "pending_ids": None if ids is None else ids[pending],
            "pending_at": as_dates(self.date, pending),
        }
        if self.weight is not None:
            arguments |= {"weights": self.weight[finished], "pending_weights": self.weight[pending]}
        if self.signals and (theirs := np.isin(self.signals.case, np.r_[finished, pending])).any():
            case, known, cells = self.signals.only(theirs)
            arguments |= {"signals": cells, "signal_ids": ids[case], "signal_at": known.astype("datetime64[D]")}
        return arguments

    def lending(self, share: Floats) -> "Labelled":
        """The table as if each case had been lent this share of its request, and had ended in the same way."""
        if (share == 1).all():
            return self
        assert self.payoff is not None
        fixed = self.payoff.fixed(self.cases.schema)
        gain, loss = fixed.stakes_at(share, self.gain, self.loss)
        return replace(
            self,
            gain=gain,
            loss=loss,
            profit=self.reported(slice(None), share),
            worth=None if self.worth is None else fixed.profit_at(share, self.worth, self.outcome == 1),
            amount=None if self.amount is None else share * self.amount,
            exposure=None if self.exposure is None else share * self.exposure,
            book=self.book and self.book.lending(share),
        )

    def reported(self, rows: Rows, share: Floats) -> Floats | None:
        """The profits that these cases report if they are lent this share. A loan's is cash, with no fixed cost."""
        if self.profit is None:
            return None
        fixed = self.payoff.fixed(self.cases.schema) if isinstance(self.payoff, Stated) else Fixed(0, 0)
        return fixed.profit_at(share[rows], self.profit[rows], self.outcome[rows] == 1)

    @cached_property
    def earned(self) -> Floats:
        stated = np.where(self.outcome == 1, self.gain, -self.loss)
        realised = self.profit if self.worth is None else self.worth
        return np.where(self.finished, stated if realised is None else realised, np.nan)


def as_dates(days: Floats | None, rows: Integers | Flags) -> Any:
    """Convert the `rows` of `days` since 1970 to dates. Return None if there are no days, or no rows."""
    return None if days is None or not len(chosen := days[rows]) else chosen.astype("datetime64[D]")
