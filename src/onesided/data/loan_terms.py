"""Each loan's yearly rate and its term, with checks that they are in the right units."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from onesided.data.cases import Cases
from onesided.data.formats import ColumnFormats
from onesided.data.formulas import parse
from onesided.data.maturities import durations_in
from onesided.data.sample import Sample
from onesided.data.units import MONTH, PERCENT, split_unit
from onesided.io.parsing.labels import fold
from onesided.io.parsing.typed import Style
from onesided.utils.arrays import Floats
from onesided.utils.errors import InputError, refuse_rows

MAX_RATE = 1000.0
_MIN_RATES = 5
MOST_YEARS = 10
"""Terms that are all this short may be years."""


def rates_in(cases: Cases, interest: float | str, *, strict: bool = True) -> Floats:
    """Each loan's yearly rate as a share. One of 100% or more is refused, unless the option says "%"."""
    formula, unit = split_unit(str(interest), cases.names)
    if unit not in ("", PERCENT):
        raise InputError(f"interest must be a yearly rate, but {interest!r} is in {unit}s.")
    written = parse(formula, cases.names).amounts(cases) if len(cases) else np.empty(0)
    rates = written / 100 if unit else written
    usable = (rates >= 0) & (rates < (MAX_RATE if unit else 1))
    if not strict:
        return np.where(usable, rates, np.median(rates[usable]) if usable.any() else 0.0)

    def describe(found: float, where: str) -> str:
        shown = "empty" if np.isnan(found) else f"{found:g}"
        fault = f"interest must be a yearly rate as a share, such as 0.1065, but {interest!r} is {shown}{where}."
        if unit or not found >= 1:
            return fault
        return (
            f"{fault} If that means {found:g}%, write '{formula} %'. If it really is {100 * found:g}% a year, write "
            f"'100 * ({formula}) %'."
        )

    refuse_rows(~usable, written, describe, "interest")
    return rates


def months_in(cases: Cases, term: float | str, *, strict: bool = True) -> Floats:
    return durations_in(cases, "term", term, "month", strict=strict) / MONTH


def units_expected(options: Mapping[str, Any], formats: ColumnFormats, names: Sequence[str]) -> dict[str, Style]:
    """For the columns of the rate and the term that were plain numbers so far, a style with the unit that they are in.

    Cases are read against these, so that a cell in another unit is refused.
    """
    expected = {}
    for option, usual_unit in (("interest", "shares"), ("term", "month")):
        formula, unit = split_unit(str(options[option]), names)
        for name in (name for name in names if fold(name) == fold(formula)):
            style = formats.styles.get(name, Style())
            if not style.unit:
                expected[name] = replace(style, unit=unit or usual_unit)
    return expected


def refuse_shares(cases: Cases, interest: float | str) -> None:
    """Refuse a column of rates that should be in percent, but is all below 1."""
    formula, unit = split_unit(str(interest), cases.names)
    if not unit or len(cases) < _MIN_RATES or fold(formula) not in map(fold, cases.names):
        return
    if 0 < rates_in(cases, interest).max() < 0.01:
        raise InputError(
            f"{formula!r} should be in percent, but is below 1 for all of these loans. If 0.12 means 12%, send 12. If "
            f"the rates really are under 1%, set interest to '{formula} / 100'."
        )


def refuse_years(cases: Cases, term: float | str, earlier: Sample) -> None:
    """Refuse terms without a unit that may be years: short ones at the start, or later a twelfth of the known ones."""
    formula, unit = split_unit(str(term), cases.names)
    if unit or not len(cases) or (months := months_in(cases, term)).max() > MOST_YEARS + 1e-9:
        return
    known = parse(formula, cases.names).amounts(earlier.cases(cases.schema))
    terms = np.unique(months).round(6)
    if not len(known) or (np.isin(12 * terms, known).all() and not (known <= MOST_YEARS).any()):
        raise InputError(
            f"term must be in months, but {term!r} is at most {terms.max():g}, which looks like years. Say which it "
            f"is: write '{formula} years', or '{formula} months'."
        )
