"""Each case's own maturity, from a column or a formula."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onesided.data.cases import Cases
from onesided.data.formulas import parse
from onesided.options.times import formula_and_unit
from onesided.parsing.labels import fold
from onesided.parsing.typed import Style
from onesided.utils.arrays import Floats
from onesided.utils.errors import refuse_rows

MAX_DAYS = 1e6


def maturity_formula(maturity: Any, names: Sequence[str]) -> tuple[str, float | None] | None:
    """Return the formula in the option `maturity`, and its unit in days if it names one; None if it is no formula."""
    if not isinstance(maturity, str):
        return None
    return (maturity, None) if fold(maturity) in map(fold, names) else formula_and_unit(maturity)


def with_unit(maturity: Any, styles: Mapping[str, Style]) -> Any:
    """If the option `maturity` is a column that was written with a unit, as in "36 months", append that unit."""
    units = [style.unit for name, style in styles.items() if isinstance(maturity, str) and fold(name) == fold(maturity)]
    return f"{maturity} {units[0]}" if units and formula_and_unit(f"1 {units[0]}")[1] else maturity


def maturities_in(cases: Cases, maturity: Any, styles: Mapping[str, Style]) -> Floats | None:
    """Each case's maturity in days, if the option is a formula. A formula without a unit is in days."""
    if not isinstance(maturity, str) or not (found := maturity_formula(with_unit(maturity, styles), cases.names)):
        return None
    text, unit = found[0], found[1] or 1
    days = parse(text, cases.names).amounts(cases) * unit if len(cases) else np.empty(0)

    def describe(found: float, where: str) -> str:
        shown = "empty" if np.isnan(found) else f"{found:g}"
        return f"maturity must be a time above 0, but {maturity!r} is {shown}{where}."

    refuse_rows(~((days > 0) & (days < MAX_DAYS)), days, describe, "maturity")
    return days
