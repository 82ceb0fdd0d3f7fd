"""The unit at the end of a formula, as in "term months" or "rate %"."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from onesided.io.parsing.labels import fold
from onesided.io.parsing.typed import Style

MONTH = 365.25 / 12
PERCENT = "%"
DAYS_IN = {"hour": 1 / 24, "day": 1.0, "week": 7.0, "month": MONTH, "year": 365.25}

_WITH_UNIT = re.compile(r"(.*?[\w)`%\]])(?:\s*(%)|\s+(hour|day|week|month|year)s?)", re.IGNORECASE)
_SHORT_FORMS = {"hr": "hour", "wk": "week", "mo": "month", "mth": "month", "yr": "year"}
_OPTIONS_WITH_UNITS = ("maturity", "interest", "term")


def split_unit(text: str, names: Sequence[str]) -> tuple[str, str]:
    """Split a formula from its unit, which is "" if it has none. A column's own name may end in its unit.

    >>> split_unit("term + 1 weeks", ["term"]), split_unit("Rate %", ["Rate %"]), split_unit("term", ["term"])
    (('term + 1', 'week'), ('Rate %', '%'), ('term', ''))
    """
    found = _WITH_UNIT.fullmatch(text.strip())
    if not found:
        return text, ""
    formula = text if fold(text) in map(fold, names) else found[1]
    return formula, found[2] or found[3].lower()


def with_unit(option: Any, styles: Mapping[str, Style]) -> Any:
    """If the option is a column whose cells were written with a unit, as in "36 months", append that unit."""
    for name, style in styles.items():
        unit = _SHORT_FORMS.get(style.unit.removesuffix("s"), style.unit.removesuffix("s"))
        if isinstance(option, str) and fold(name) == fold(option) and unit in (PERCENT, *DAYS_IN):
            return f"{option} {unit}" if unit == PERCENT else f"{option} {unit}s"
    return option


def with_units(options: Mapping[str, Any], styles: Mapping[str, Style]) -> dict[str, Any]:
    """Those of the options that may have a unit, each with that of its column."""
    return {name: with_unit(options[name], styles) for name in _OPTIONS_WITH_UNITS if name in options}
