"""The payoff of instalment loans: the present values of their cash flows. docs/money.md has the method."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.data.loan_terms import months_in, rates_in
from onesided.data.units import MONTH
from onesided.training.payoff.contracts import Contracts
from onesided.training.payoff.repayment import Repayment, ages_after
from onesided.training.payoff.stakes import Fixed, Payoff, amounts_in, expected_profit, fixed_part
from onesided.utils.arrays import Flags, Floats

_HIGHEST_RATE, _HALVINGS = 100.0, 26


class Outlook(NamedTuple):
    """What some loans mean in money, at their present risk.

    Attributes:
        gain, loss: The net present value if the loan ends good, and the negative of that if it ends bad.
        expected_loss: The balance that is expected to be written off over its life, net of recoveries.
        break_even_rate: The yearly rate at which its expected profit would be 0; NaN if there is none.
    """

    gain: Floats
    loss: Floats
    expected_loss: Floats
    break_even_rate: Floats


@dataclass(frozen=True, eq=False)
class Loans(Payoff):
    """The options that give a loan's terms, with the units of their columns, and how such loans are repaid."""

    amount: float | str
    interest: float | str
    term: float | str
    cost_of_funds: float
    fee: float | str | None
    cost_per_loan: float | str | None
    repayment: Repayment

    @property
    def formulas(self) -> tuple[float | str | None, ...]:
        return self.amount, self.interest, self.term, self.fee, self.cost_per_loan

    def contracts(self, cases: Cases, *, strict: bool = True) -> Contracts:
        rate = rates_in(cases, self.interest, strict=strict)
        term = months_in(cases, self.term, strict=strict)
        return Contracts(rate[:, None], term[:, None])

    def gain_and_loss(self, cases: Cases, *, strict: bool = True) -> tuple[Floats, Floats]:
        amount = amounts_in(cases, "amount", self.amount, strict=strict)
        contracts = self.contracts(cases, strict=strict)
        upfront = self._upfront(cases, strict=strict)
        return self._valued(contracts, amount, upfront)

    def fixed(self, schema: Schema) -> Fixed:
        upfront = fixed_part(self.fee, schema) - fixed_part(self.cost_per_loan, schema)
        return Fixed(upfront, -upfront)

    def outlook(self, cases: Cases, p_good: Floats) -> Outlook:
        contracts = self.contracts(cases, strict=False)
        repayment = self.repayment
        amount = amounts_in(cases, "amount", self.amount, strict=False)
        upfront = self._upfront(cases, strict=False)

        _, failed_at = repayment.ages(contracts.term)
        paid = contracts.paid_before_default(failed_at, repayment.lag)
        owed = contracts.balance(paid).mean(axis=1)
        expected_loss = (1 - p_good) * amount * owed * (1 - repayment.recovery)

        # Find the break-even rate by bisection on ln(1 + rate), so that low rates come out as exactly as high ones.
        low = np.zeros(len(cases))
        step = np.log1p(_HIGHEST_RATE)
        for _ in range(_HALVINGS):
            step /= 2
            tried = replace(contracts, rate=np.expm1(low + step)[:, None])
            loses = expected_profit(p_good, *self._valued(tried, amount, upfront)) < 0
            low += step * loses
        rate = np.where(np.expm1(low + 2 * step) < _HIGHEST_RATE, np.expm1(low), np.nan)
        return Outlook(*self._valued(contracts, amount, upfront), expected_loss, rate)

    def realised(self, cases: Cases, good: Flags, profit: Floats, days: Floats) -> Floats:
        """The net present value of each loan's reported, undiscounted `profit`. `days` is its age at the outcome.

        An export has no payment history, so level instalments are assumed, and the rest of the cash at the end.
        """
        contracts = self.contracts(cases, strict=False)
        amount = amounts_in(cases, "amount", self.amount, strict=False)
        lag = self.repayment.lag
        profit_share = np.divide(profit, amount, out=np.zeros(len(cases)), where=amount > 0)[:, None]
        cash = 1 + profit_share
        months_covered = (cash / contracts.instalment * contracts.period).clip(0, contracts.term)

        # Where an outcome has no date, the cash implies the loan's age at it.
        implied_age = np.where(good[:, None], contracts.age_at_repayment(profit_share), months_covered + lag)
        age = np.where(np.isnan(days), implied_age[:, 0], days.clip(min=0) / MONTH)[:, None]
        months_due = np.where(good[:, None], age, contracts.paid_before_default(age, lag))
        paid = np.minimum(months_due, months_covered)
        lump_sum = cash - contracts.cash(paid)
        worth = contracts.worth(paid, lump_sum, age, self.cost_of_funds)
        return np.asarray(amount * worth[:, 0] + self._upfront(cases, strict=False))

    def if_still_open(self, cases: Cases, days: Floats) -> tuple[Floats, Floats]:
        """A loan that has lasted has paid more interest than one that ended early, and has less left to lose."""
        amount = amounts_in(cases, "amount", self.amount, strict=False)
        contracts = self.contracts(cases, strict=False)
        return self._valued(contracts, amount, self._upfront(cases, strict=False), days[:, None] / MONTH)

    def interest_to_come(self, cases: Cases, days: Floats) -> Floats:
        """How much more a good loan of this age is worth on average than if it were repaid today."""
        amount = amounts_in(cases, "amount", self.amount, strict=False)
        contracts = self.contracts(cases, strict=False)
        age = np.minimum(days[:, None] / MONTH, contracts.term)
        if_repaid_now = amount * contracts.worth(age, contracts.balance(age), age, self.cost_of_funds)[:, 0]
        gain, _ = self._valued(contracts, amount, np.zeros(len(cases)), age)
        return np.asarray(gain - if_repaid_now)

    def _valued(
        self, contracts: Contracts, amount: Floats, upfront: Floats, age: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Each loan's gain and loss: present values, averaged over the ages at which it may be repaid, or default.

        With an `age` in months, only the endings after it count.
        """
        repaid_at, failed_at = self.repayment.ages(contracts.term)
        if age is not None:
            repaid_at = np.minimum(ages_after(repaid_at, age), contracts.term)
            failed_at = ages_after(failed_at, age)
        if_good = contracts.worth(repaid_at, contracts.balance(repaid_at), repaid_at, self.cost_of_funds)
        paid = contracts.paid_before_default(failed_at, self.repayment.lag)
        recovered = self.repayment.recovery * contracts.balance(paid)
        if_bad = contracts.worth(paid, recovered, failed_at, self.cost_of_funds)
        gain = amount * if_good.mean(axis=1) + upfront
        loss = -amount * if_bad.mean(axis=1) - upfront
        return gain, np.maximum(loss, -gain)  # A default is never worth more than a repayment.

    def _upfront(self, cases: Cases, *, strict: bool) -> Floats:
        """The fee less the cost, which both fall due when the loan is made."""
        fee = amounts_in(cases, "fee", self.fee or 0.0, strict=strict)
        cost = amounts_in(cases, "cost_per_loan", self.cost_per_loan or 0.0, strict=strict)
        return fee - cost
