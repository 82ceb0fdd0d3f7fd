"""Guessing what a table's cases earn: a loan's amount, rate, term and cash received, or a payment's amount."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from onesided.data.loan_terms import MOST_YEARS
from onesided.data.units import split_unit, with_unit
from onesided.io.parsing.columns import as_floats
from onesided.io.parsing.labels import words_of
from onesided.io.reading import Table
from onesided.studies.starter.names import best_named, columns_of_kind
from onesided.studies.starter.outcomes import rows_that_are
from onesided.utils.arrays import Floats

ASSUMED_MARGIN = 0.02

_AMOUNT = r"(amount|amnt|amt|principal)"
_NAMES = {
    "amount": [
        rf"^(funded|disbursed) {_AMOUNT}$",
        rf"^(loan|credit|original|orig) {_AMOUNT}$",
        rf"^{_AMOUNT}( usd| eur| gbp)?$",
        rf"^(transaction|trans|txn|payment|order|purchase|gross) ({_AMOUNT}|value|total)( usd| eur| gbp)?$",
    ],
    "interest": [r"^(loan |annual |note )?(int|interest) rate( pct| percent)?$", r"^(interest|rate|apr)$"],
    "term": [r"^(loan |original |orig )?(term|tenor|tenure)( in)?( months| years)?$", r"^duration( in)?( months?)?$"],
    "received": [r"^(total|cash|amount) (pymnt|payments?|paid|repaid|received|collected)$", r"^(received|repaid)$"],
}
"""For each role, the names that its column may have, the likeliest first."""


def money(table: Table, options: Mapping[str, Any]) -> dict[str, Any]:
    """Guess a loan's terms and its profit, or a payment's amount and stakes, or else only the amount."""
    numeric = columns_of_kind(table, "number")
    matching = {role: best_named(numeric, patterns) for role, patterns in _NAMES.items()}
    columns = {role: names[0] for role, names in matching.items() if names}
    if options.keys() & {"gain", "loss"} or "amount" not in columns:
        return {}
    if columns.keys() >= {"interest", "term"}:
        return _loan(table, columns, options)
    found = {"amount": columns["amount"]}
    if options.get("good_after"):
        amount = _in_a_formula(columns["amount"])
        found |= {"gain": f"{ASSUMED_MARGIN} * {amount}", "loss": amount}
    return found


def _loan(table: Table, columns: Mapping[str, str], options: Mapping[str, Any]) -> dict[str, str]:
    def cells(role: str) -> Floats:
        return as_floats(table.found.columns[columns[role]])

    def lacks_unit(role: str) -> bool:
        name = columns[role]
        return not split_unit(with_unit(name, table.found.styles), [name])[1]

    found = {role: columns[role] for role in ("amount", "interest", "term")}
    if lacks_unit("interest") and np.fmax.reduce(cells("interest")) >= 1:
        found["interest"] += " %"
    if lacks_unit("term"):
        named_unit = re.search(r"\b(months|years)$", words_of(columns["term"]))
        if named_unit:
            found["term"] += f" {named_unit[1]}"
        elif np.fmax.reduce(cells("term")) <= MOST_YEARS:
            found["term"] += " years"

    good = rows_that_are("good", table, options)
    if "received" in columns and good.any():
        paid_back = cells("received")[good] >= cells("amount")[good]
        if paid_back.mean() > 0.5:
            found["profit"] = f"{_in_a_formula(columns['received'])} - {_in_a_formula(columns['amount'])}"
    return found


def _in_a_formula(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"
