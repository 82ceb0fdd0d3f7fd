"""Each case's own maturity, from a column, a formula or a loan's term."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from onesided.data.cases import Cases
from onesided.data.formulas import parse
from onesided.data.units import DAYS_IN, split_unit, with_unit
from onesided.io.parsing.typed import Style
from onesided.utils.arrays import Floats
from onesided.utils.errors import InputError, refuse_rows

MAX_DAYS = 1e6


def maturities_in(
    cases: Cases, maturity: Any, term: float | str | None, styles: Mapping[str, Style], *, strict: bool = True
) -> Floats | None:
    """Each case's maturity in days, or None if the options give no case its own.

    A maturity without a unit is in days. Where none is stated the term serves, which without a unit is in months.
    Unless `strict`, a case for which it cannot be worked out takes the median.
    """
    if isinstance(maturity, str):
        return durations_in(cases, "maturity", with_unit(maturity, styles), "day", strict=strict)
    if maturity is None and term is not None:
        return durations_in(cases, "term", with_unit(term, styles), "month", strict=strict)
    return None


def durations_in(cases: Cases, name: str, option: float | str, usual_unit: str, *, strict: bool = True) -> Floats:
    """Evaluate the option `name` for each case, in days."""
    formula, unit = split_unit(str(option), cases.names)
    if unit and unit not in DAYS_IN:
        raise InputError(f"{name} must be a time, but {option!r} is in {unit}.")
    if not len(cases):
        return np.empty(0)
    written = parse(formula, cases.names).amounts(cases)
    days = written * DAYS_IN[unit or usual_unit]
    usable = (days > 0) & (days < MAX_DAYS)
    if not strict:
        return np.where(usable, days, np.median(days[usable]) if usable.any() else DAYS_IN[usual_unit])

    def describe(found: float, where: str) -> str:
        shown = "empty" if np.isnan(found) else f"{found:g}"
        return f"{name} must be a time above 0, but {option!r} is {shown}{where}."

    refuse_rows(~usable, written, describe, name)
    return days
