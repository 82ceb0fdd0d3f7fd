"""Guessing which of a table's columns hold a loan's amount, its rate and its term."""

import re
from collections.abc import Sequence

import numpy as np

from onesided.data.loan_terms import MOST_YEARS
from onesided.data.units import split_unit, with_unit
from onesided.io.parsing.columns import as_floats
from onesided.io.parsing.labels import words_of
from onesided.io.reading import Table

_AMOUNT = r"(amount|amnt|amt|principal)"
_NAMES = {
    "amount": [rf"(funded|disbursed) {_AMOUNT}", rf"(loan|credit|original|orig) {_AMOUNT}", _AMOUNT],
    "interest": [r"(loan |annual |note )?(int|interest) rate( pct| percent)?", r"interest|rate|apr"],
    "term": [r"(loan |original |orig )?(term|tenor|tenure)( in)?( months| years)?", r"duration( in)?( months?)?"],
}
"""For each option, the whole names that its column may have, the likeliest first."""


def loan_columns(table: Table, kept: Sequence[str]) -> dict[str, str]:
    """Guess the three options, each with the unit that its cells call for. Without all three, only the amount."""
    numeric = [name for name in kept if table.found.kinds[name] == "number"]
    found = {}
    for option, patterns in _NAMES.items():
        names = [name for pattern in patterns for name in numeric if re.fullmatch(pattern, words_of(name))]
        if names:
            found[option] = names[0]
    if found.keys() != _NAMES.keys():
        return {option: name for option, name in found.items() if option == "amount"}

    def largest(name: str) -> float:
        return float(np.fmax.reduce(as_floats(table.found.columns[name])))

    def lacks_unit(name: str) -> bool:
        return not split_unit(with_unit(name, table.found.styles), [name])[1]

    interest = found["interest"]
    term = found["term"]
    if lacks_unit(interest) and largest(interest) >= 1:
        found["interest"] = f"{interest} %"
    if lacks_unit(term) and (unit := re.search(r"\b(months|years)$", words_of(term))):
        found["term"] = f"{term} {unit[1]}"
    elif lacks_unit(term) and largest(term) <= MOST_YEARS:
        found["term"] = f"{term} years"
    return found
