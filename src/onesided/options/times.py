"""Options that hold a length of time or a date."""

import math
import re
from datetime import date, timedelta
from typing import Any

from onesided.options.declare import Declaration, declared, real_in

_DAYS = {"h": 1 / 24, "d": 1, "w": 7, "m": 365.25 / 12, "y": 365.25}
_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?(h|hours?|d|days?|w|weeks?|m|months?|y|years?)", re.IGNORECASE)
_SPANS = "a timedelta, or text such as 90d, 36m or 3y"


def _span(value: Any) -> timedelta:
    if isinstance(value, str) and (parts := _SPAN.fullmatch(value.strip())):
        value = timedelta(days=min(float(parts[1]) * _DAYS[parts[2][0].lower()], 1e6))
    if not isinstance(value, timedelta) or value < timedelta():
        raise ValueError
    return timedelta(value.days, value.seconds, value.microseconds)  # Not pandas' subclass.


def duration(help: str) -> Any:
    """A length of time. A month is a twelfth of a year of 365.25 days."""

    def clean(value: Any) -> timedelta:
        span = _span(value)
        if not span:
            raise ValueError
        return span

    return declared(None, Declaration(help, f"{_SPANS}, above 0", clean, str, "TIME"))


def duration_or_formula(help: str) -> Any:
    """A length of time, or a formula that gives one for each case."""

    def clean(value: Any) -> timedelta | str:
        if isinstance(value, str) and value.strip() and not re.fullmatch(r"[-+]?[\d.,]+ ?\w*", value.strip()):
            return value.strip()
        span = _span(value)
        if not span:
            raise ValueError
        return span

    return declared(None, Declaration(help, f"{_SPANS}, above 0; or a column or formula", clean, str, "TIME"))


def cases_or_time(help: str) -> Any:
    """A number of cases, by default 0, or a length of time."""

    def clean(value: Any) -> int | timedelta:
        return int(value) if str(value).strip().isdecimal() else _span(value)

    return declared(0, Declaration(help, f"a whole number of cases, {_SPANS}", clean, str, "N|TIME"))


def share_or_date(help: str) -> Any:
    """A share below 1, by default 0, or a date."""

    def clean(value: Any) -> float | date:
        if isinstance(value, str) and (parts := re.fullmatch(r"(\d{4})(-\d\d)?(-\d\d)?", value.strip())):
            return date.fromisoformat(parts[1] + (parts[2] or "-01") + (parts[3] or "-01"))
        if isinstance(value, date):
            return date(value.year, value.month, value.day)
        if not 0 <= (share := real_in(float(value) if isinstance(value, str) else value)) < 1:
            raise ValueError
        return share

    allowed = "a number in [0, 1), or a date such as 2010-01-01"
    return declared(0.0, Declaration(help, allowed, clean, str, "SHARE|DATE"))


def in_days(span: timedelta | str | None) -> float:
    """A length of time in days. It is 0 if not set, and NaN for a formula."""
    return math.nan if isinstance(span, str) else span / timedelta(days=1) if span else 0.0
