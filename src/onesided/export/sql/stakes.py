"""Each case's gain and loss in SQL. The query gives up on a case whose stakes the library would refuse."""

import numpy as np

from onesided.data.formulas.nodes import Node, Number
from onesided.data.loan_terms import MAX_RATE
from onesided.data.maturities import MAX_DAYS
from onesided.data.units import MONTH
from onesided.export.description import LoanStakes, StatedStakes
from onesided.export.sql.formulas import Formulas
from onesided.export.sql.writing import case, double, number, total
from onesided.options.declare import MAX_MONEY
from onesided.training.payoff.contracts import MIN_PERIODIC_RATE
from onesided.training.payoff.repayment import boundaries
from onesided.utils.arrays import Floats


def gain_and_loss(stakes: StatedStakes | LoanStakes, formulas: Formulas) -> tuple[str, str]:
    if isinstance(stakes, LoanStakes):
        return _of_loans(stakes, formulas)
    return _money("gain", stakes.gain, formulas), _money("loss", stakes.loss, formulas)


def break_even(gain: str, loss: str) -> str:
    """The logit that a case must reach to pay, as `threshold_of` gives it."""
    branches = [
        (f"{gain} > 0 AND {loss} > 0", f"LN({loss}) - LN({gain})"),
        (f"{gain} > 0", "-100"),
        (f"{loss} > 0", "100"),
    ]
    return case(branches, "0")


def _money(option: str, formula: Node, formulas: Formulas) -> str:
    amount = formulas.steps.let(option, formulas.number(formula))
    if isinstance(formula, Number) and 0 <= formula.value < MAX_MONEY:
        return amount
    return _usable(option, amount, f"{amount} >= 0 AND {amount} < {number(MAX_MONEY)}", formulas)


def _usable(option: str, value: str, is_in_range: str, formulas: Formulas) -> str:
    """The value where it is in range. Elsewhere it is NULL, so that no sum fails on it."""
    usable = formulas.steps.let(option, case([(is_in_range, value)]))
    formulas.cells.give_up(f"{usable} IS NULL", f"{option} is empty or out of range")
    return usable


def _of_loans(loans: LoanStakes, formulas: Formulas) -> tuple[str, str]:
    """This follows `Loans` and `Contracts`. Ages are in months, and sums are shares of the amount."""
    let = formulas.steps.let
    repayment = loans.repayment
    amount = _money("amount", loans.amount, formulas)
    fee = _money("fee", loans.fee, formulas)
    cost = _money("cost_per_loan", loans.cost_per_loan, formulas)

    rate = let("interest", f"{formulas.number(loans.interest)} / {100 if loans.in_percent else 1}")
    rate = _usable("interest", rate, f"{rate} >= 0 AND {rate} < {MAX_RATE if loans.in_percent else 1}", formulas)
    days = let("days", f"{formulas.number(loans.term)} * {number(loans.days_in_unit)}")
    days = _usable("term", days, f"{days} > 0 AND {days} < {number(MAX_DAYS)}", formulas)
    term = let("term", f"{days} / {number(MONTH)}")
    period = let("period", case([(f"{term} >= 1", "1")], term))

    def periodic(yearly: str) -> str:
        each = f"{yearly} / 12 * {period}"
        least = number(MIN_PERIODIC_RATE)
        return let("rate", case([(f"{each} < {least}", least)], each))

    def annuity(periodic_rate: str, months: str) -> str:
        growth = f"{months} / {period} * LN(1 + {periodic_rate})"
        left = case([(f"{growth} > 600", "0")], f"EXP(0 - {growth})")
        return f"((1 - {left}) / {periodic_rate})"

    def age(shares: Floats) -> str:
        """The age at an ending, given its share of the term for each kind of term."""
        kinds = zip(boundaries(repayment.terms), shares, strict=False)
        share = case(((f"{term} <= {number(most)}", number(share)) for most, share in kinds), number(shares[-1]))
        return let("age", f"{term} * ({share})")

    def paid_before_default(failed_at: str) -> str:
        due = f"{failed_at} - {number(repayment.lag)}"
        last = f"{term} - 1"
        return let("paid", case([(f"{due} < 0 OR {last} < 0", "0e0"), (f"{due} > {last}", last)], due))

    own_rate = periodic(rate)
    funds_rate = periodic(double(number(loans.cost_of_funds)))

    def cash(paid: str, share_of_balance: float, ended_at: str) -> str:
        """The present value, in instalments, of those paid and of a share of the balance."""
        balance = annuity(own_rate, f"({term} - {paid})")
        discount = f"EXP(0 - {ended_at} * {number(np.log1p(loans.cost_of_funds / 12))})"
        return f"{annuity(funds_rate, paid)} + {number(share_of_balance)} * {balance} * {discount}"

    def worth(endings: list[str]) -> str:
        mean = f"{total(endings)} / {len(endings)}"
        return let("worth", f"{amount} * ({mean} / {annuity(own_rate, term)} - 1) + {fee} - {cost}")

    repaid_at = list(map(age, repayment.repaid_at.T))
    failed_at = list(map(age, repayment.failed_at.T))
    gain = worth([cash(each, 1, each) for each in repaid_at])
    if_bad = worth([cash(paid_before_default(each), repayment.recovery, each) for each in failed_at])
    loss = let("loss", case([(f"{if_bad} > {gain}", f"0 - {gain}")], f"0 - {if_bad}"))
    return gain, loss
