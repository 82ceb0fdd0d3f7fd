"""Each case's gain and loss in SQL. Both are NULL where the library would refuse the case."""

from collections.abc import Iterator

from onesided.data.loan_terms import MAX_RATE
from onesided.data.units import DAYS_IN, MONTH, split_unit
from onesided.export.sql.formulas import amount
from onesided.export.sql.writing import Step, Table, case, number, total
from onesided.training.payoff import Loans, Payoff
from onesided.training.payoff.contracts import MIN_PERIODIC_RATE
from onesided.training.payoff.repayment import boundaries
from onesided.utils.arrays import Floats


def steps(payoff: Payoff, table: Table) -> Iterator[Step]:
    """After these steps there are the columns `gain` and `loss`."""
    if isinstance(payoff, Loans):
        yield from _of_loans(payoff, table)
    else:
        gain, loss = (_money(formula, table) for formula in payoff.formulas)
        yield {"gain": gain, "loss": loss}


def _money(formula: float | str | None, table: Table) -> str:
    sql = amount(formula or 0.0, table)
    return case([(f"{sql} >= 0", sql)]) if isinstance(formula, str) else f"CAST({sql} AS DOUBLE PRECISION)"


def _of_loans(loans: Loans, table: Table) -> Iterator[Step]:
    """This follows `Loans` and `Contracts`."""
    repayment = loans.repayment
    interest, percent = split_unit(str(loans.interest), table.schema.names)
    term, unit = split_unit(str(loans.term), table.schema.names)
    yield {
        "lent": _money(loans.amount, table),
        "upfront": f"{_money(loans.fee, table)} - {_money(loans.cost_per_loan, table)}",
        "yearly": f"{amount(interest, table)} / {number(100 if percent else 1)}",
        "written_term": f"{amount(term, table)} * {number(DAYS_IN[unit or 'month'] / MONTH)}",
    }
    refused = f"s.yearly < 0 OR s.yearly >= {number(MAX_RATE if percent else 1)}"
    yield {
        "months": case([("s.written_term > 0", "s.written_term")]),
        "gap": case([("s.written_term >= 1", "1e0"), ("s.written_term > 0", "s.written_term")]),
    }
    yield {
        "own_rate": case([(refused, "NULL")], _periodic("s.yearly")),
        "funds_rate": _periodic(number(loans.cost_of_funds)),
    }

    def age(shares: Floats) -> str:
        likes = zip(boundaries(repayment.terms), shares, strict=False)
        share = case(((f"s.months <= {number(most)}", number(share)) for most, share in likes), number(shares[-1]))
        return f"s.months * ({share})"

    strata = range(repayment.repaid_at.shape[1])
    yield (
        {"instalment": f"1 / {_annuity('s.own_rate', 's.months')}"}
        | {f"repaid{k}": age(repayment.repaid_at[:, k]) for k in strata}
        | {f"failed{k}": age(repayment.failed_at[:, k]) for k in strata}
    )

    def paid_before_default(age: str) -> str:
        due = f"{age} - {number(repayment.lag)}"
        last = "s.months - 1"
        return case([(f"{due} < 0 OR {last} < 0", "0e0"), (f"{due} > {last}", last)], due)

    yield {f"paid{k}": paid_before_default(f"s.failed{k}") for k in strata}

    def cash(paid: str, share_of_balance: float, age: str) -> str:
        funds = loans.cost_of_funds / 12
        instalments = _annuity("s.funds_rate", paid)
        balance = _annuity("s.own_rate", f"(s.months - {paid})")
        discount = f"EXP(0 - {age} * LN(CAST({number(1 + funds)} AS DOUBLE PRECISION)))"
        return f"{instalments} + {number(share_of_balance)} * {balance} * {discount}"

    def worth(endings: list[str]) -> str:
        return f"(s.lent * (s.instalment * {total(endings)} / {len(endings)} - 1) + s.upfront)"

    if_good = worth([cash(f"s.repaid{k}", 1, f"s.repaid{k}") for k in strata])
    if_bad = worth([cash(f"s.paid{k}", repayment.recovery, f"s.failed{k}") for k in strata])
    yield {"gain": if_good, "if_bad": if_bad}
    yield {"loss": case([("s.if_bad > s.gain", "0 - s.gain")], "0 - s.if_bad")}


def _periodic(yearly: str) -> str:
    rate = f"{yearly} / 12 * s.gap"
    least = number(MIN_PERIODIC_RATE)
    return f"CAST({case([(f'{rate} < {least}', least)], rate)} AS DOUBLE PRECISION)"


def _annuity(rate: str, months: str) -> str:
    return f"((1 - EXP(0 - {months} / s.gap * LN(1 + {rate}))) / {rate})"
