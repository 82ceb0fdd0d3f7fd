"""Offers of another amount than was requested, and what is at stake in them."""

from dataclasses import dataclass, fields

import numpy as np

from onesided.data.cases import Cases
from onesided.data.formulas import parse
from onesided.io.parsing.labels import fold
from onesided.options.groups import PolicyOptions
from onesided.training.payoff.stakes import Payoff, Stakes, amounts_in
from onesided.utils.arrays import Floats, Rows
from onesided.utils.errors import InputError, refuse_rows


@dataclass(frozen=True, eq=False)
class Offers:
    """What some cases are offered, with the gain, the loss and the exposure of that.

    Attributes:
        column: The column that holds the requests.
        amount: Each offer; NaN where it is the request.
    """

    column: str
    amount: Floats
    gain: Floats
    loss: Floats
    exposure: Floats

    @classmethod
    def of(cls, amount: Floats, cases: Cases, column: str, stakes: Stakes, payoff: Payoff) -> "Offers":
        """Scale the `stakes` of the requests to these amounts."""
        requested = cases.column(column)
        amount = np.where(amount == requested, np.nan, amount)
        refuse_rows(
            ~np.isnan(amount) & ~(requested > 0),
            requested,
            lambda _, where: f"{column!r} is 0 or empty{where}, so its stakes cannot be scaled to another amount.",
            column,
        )
        share = np.where(np.isnan(amount), 1, amount / np.where(np.isnan(amount), 1, requested))
        gain, loss = payoff.fixed(cases.schema).stakes_at(share, stakes.gain, stakes.loss)
        return cls(column, amount, gain, loss, share * stakes.exposure)

    def __getitem__(self, rows: Rows) -> "Offers":
        return Offers(self.column, *(getattr(self, field.name)[rows] for field in fields(self)[1:]))

    def applied_to(self, cases: Cases) -> Cases:
        """The cases with each offer in the place of its request. The model learns from what was really lent."""
        return with_amounts(cases, self.column, self.amount)


def with_amounts(cases: Cases, column: str | None, amount: Floats) -> Cases:
    """Put these amounts in the column of the requests. NaN leaves a request as it is."""
    if column is None:
        return cases
    changed = Cases(cases.schema, cases.numbers.copy(), cases.texts)
    np.copyto(changed.column(column), amount, where=~np.isnan(amount))
    return changed


def request_column(options: PolicyOptions, cases: Cases) -> str | None:
    """The column with the amount that each case asks for, if the options name one."""
    formula = options.amount or options.trial_amount
    if not isinstance(formula, str):
        formula = options.amount or options.exposure
    if not isinstance(formula, str):
        return None
    parsed = parse(formula, cases.names)
    columns = list(dict.fromkeys(parsed.columns_among(cases.names)))
    if len(columns) != 1 or cases.schema.kind[columns[0]] == "text":
        return None
    is_the_column = fold(formula.strip("` ")) == fold(columns[0])
    return columns[0] if is_the_column or formula is options.trial_amount else None


def required_request_column(options: PolicyOptions, cases: Cases, purpose: str) -> str:
    column = request_column(options, cases)
    if column is None:
        raise InputError(f"{purpose} needs the option amount, set to the one column that holds each request.")
    return column


def requests_in(cases: Cases, options: PolicyOptions) -> Floats:
    """The amount that each case asks for; NaN if no option says."""
    if options.amount is not None:
        return amounts_in(cases, "amount", options.amount, strict=False)
    column = request_column(options, cases)
    return np.full(len(cases), np.nan) if column is None else cases.column(column)


def trial_amounts(cases: Cases, options: PolicyOptions, *, strict: bool = True) -> Floats:
    """What each case would be offered as a trial. That is never more than it asks for."""
    if options.trial_amount is None or not len(cases):
        return requests_in(cases, options)
    requested = cases.column(required_request_column(options, cases, "trial_amount"))
    limit = amounts_in(cases, "trial_amount", options.trial_amount, strict=strict)
    if strict:
        nothing = (limit == 0) & (requested > 0)
        refuse_rows(nothing, limit, lambda _, where: f"trial_amount is 0{where}. An offer must be above 0.", "ids")
    return np.asarray(np.minimum(limit, requested))


def trial_shares(cases: Cases, options: PolicyOptions) -> Floats:
    """Each trial's amount as a share of the request."""
    if options.trial_amount is None:
        return np.ones(len(cases))
    return shares_of(trial_amounts(cases, options, strict=False), requests_in(cases, options))


def shares_of(offered: Floats, requested: Floats) -> Floats:
    """Each offer as a share of its request; 1 where either is unknown."""
    return np.divide(offered, requested, out=np.ones(len(offered)), where=(requested > 0) & (offered > 0))
