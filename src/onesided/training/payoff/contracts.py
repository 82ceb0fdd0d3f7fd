"""The arithmetic of loans with level monthly instalments. Sums are shares of the amount, and ages are in months."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from onesided.utils.arrays import Floats, Rows

MIN_PERIODIC_RATE = 1e-8
"""A floor on the rate per period, so that the annuity formula does not divide by 0 for an interest-free loan."""


@dataclass(frozen=True, eq=False)
class Contracts:
    """The yearly rates and the terms of some loans, each as a column. Methods take a row of ages for each loan.

    A loan that runs for less than a month has one instalment, with simple interest.
    """

    rate: Floats
    term: Floats

    def __getitem__(self, rows: Rows) -> "Contracts":
        return Contracts(self.rate[rows], self.term[rows])

    @cached_property
    def period(self) -> Floats:
        """The months between instalments."""
        return np.minimum(self.term, 1)

    @cached_property
    def instalment(self) -> Floats:
        return 1 / self.annuity(self.rate, self.term)

    def annuity(self, yearly_rate: Floats | float, months: Floats) -> Floats:
        """The present value of an instalment of 1, paid for `months`: (1 - (1 + r)^-n) / r, for n periods at rate r."""
        rate = np.maximum(yearly_rate / 12 * self.period, MIN_PERIODIC_RATE)
        periods = months / self.period
        return np.asarray(-np.expm1(-periods * np.log1p(rate)) / rate)

    def balance(self, paid: Floats) -> Floats:
        """The outstanding principal after `paid` months of instalments."""
        return self.instalment * self.annuity(self.rate, self.term - paid)

    def cash(self, paid: Floats) -> Floats:
        """The undiscounted sum of `paid` months of instalments."""
        return self.instalment * paid / self.period

    def paid_before_default(self, age: Floats, lag: float) -> Floats:
        """For how many months a loan has paid, if its default shows at this age, `lag` months after it stopped."""
        return np.asarray(np.minimum(age - lag, self.term - 1).clip(min=0))

    def worth(self, paid: Floats, rest: Floats, age: Floats, cost_of_funds: float) -> Floats:
        """The net present value of lending 1 for `paid` months of instalments, and a lump sum `rest` at `age`."""
        discount = (1 + cost_of_funds / 12) ** -age
        return np.asarray(self.instalment * self.annuity(cost_of_funds, paid) + rest * discount - 1)

    def age_at_repayment(self, profit: Floats) -> Floats:
        """The age at which each loan must have been repaid in full, for its interest to come to this profit."""
        ages = self.term * np.linspace(0, 1, 121)
        interest = self.worth(ages, self.balance(ages), ages, 0.0)
        closest = abs(interest - profit).argmin(axis=1, keepdims=True)
        return np.take_along_axis(ages, closest, axis=1)
