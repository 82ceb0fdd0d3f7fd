"""Dates as people and spreadsheets write them."""

import re
from typing import Any

import numpy as np
import polars as pl

DAY_FIRST, MONTH_FIRST = "day-first", "month-first"

_MONTH_NAMES = (
    "january januar janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, start=1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
_MONTHS |= {f"m{m:0{n}}": m for m in range(1, 13) for n in (1, 2)}  # Stata's and SAS's, as in 2001m4.
_MONTHS |= {spelled: 3 * q - 2 for q in range(1, 5) for spelled in (f"q{q}", f"{q} q")}
_TIME = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)\p{L}*,? )?(?P<date>.*?)(?:[t ,:]+(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)? ?(?:z|utc|gmt|(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_YEAR, _NAME = r"(?P<year>\d{4}|\d\d)", r"(?P<month>\p{L}{3,})\.?"
_EITHER_ORDER = rf"^(?P<day>\d\d?)[-/.] ?(?P<month>\d\d?)[-/.] ?{_YEAR}$"
_ONE_ORDER = (
    r"^(?P<year>\d{4})[-/.](?P<month>\d\d?|\p{L}{3,})[-/.](?P<day>\d\d?)$",
    r"^(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>(?:\d\d)?)$",
    rf"^(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?{_NAME},?[-/ ]?{_YEAR}$",
    rf"^{_NAME}[-/ ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[-/ ]{_YEAR}$",
    rf"^{_NAME}[-/ ]{_YEAR}(?P<day>)$",
    rf"^{_NAME}(?P<year>(?:19|20)\d\d)(?P<day>)$",
    r"^(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d|\p{L}{3,})(?P<day>)$",
    r"^(?P<year>(?:19|20)\d\d)(?P<month>\p{L}{3}|q[1-4]|m\d\d?)(?P<day>)$",
    r"^(?P<month>\d\d?)[-/.](?P<year>(?:19|20)\d\d)(?P<day>)$",
    rf"^(?P<month>[1-4] q) {_YEAR}(?P<day>)$",
)
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(dates?|fecha|dob)([\W_]|$)|datum|[\W_](d|dt|at|on)$)|[a-z]Date")
_SUM_NAME = re.compile(r"(?i)(^|[\W_])(to|since|amount|amnt|amt|balance|income)([\W_]|$)")
_BIRTH_NAME = re.compile(r"(?i)birth|born|geburt|naissance|nacimiento|(^|[\W_])dob($|[\W_])")
_END_NAME = re.compile(r"(?i)matur|expir")
ORIGINS = {
    "spreadsheet": (-25_569, 10_000, 73_050, 86_400, None),
    "sas": (-3_653, -3e6, 3e6, 86_400, 1),
    "stata": (-3_653, -3e6, 3e6, 86_400, 1e-3),
    "spss": (-141_428, 1e9, 3e11, 1, None),
    "unix": (0, -1e11, 1e11, 1, 1e-3),
}
"""How programs count time: their day 0 in days since 1970, a range of numbers, and the seconds that a step is worth
inside that range and outside it."""

COUNT = r"^\s*-?(0|[1-9]\d{0,6}|\d{9,})([.,]\d+)?\s*$"
"""A plain number that can be a date only by counting from an origin, unlike 20240131."""
DOTTED = r"^\d\d?\.\d\d?\.\d+"
"""A date written with dots, in which hardly anyone puts the month first."""
YEAR_IN_DOUBT = r"^\d\d-\d\d-\d\d$"
"""A date whose two-digit year could be first or last."""


def names_a_date(name: str) -> bool:
    """Whether a column's name is reason enough to take its numbers for dates. "paid_to_date" is not."""
    return bool(_DATE_NAME.search(name)) and not _SUM_NAME.search(name)


def origin_of(cells: pl.Series, stated: str, alone: bool = False) -> str:
    """Name the program whose day numbers the cells may be: the `stated` one, or a spreadsheet. "" if that is unlikely.

    SAS's and Stata's days up to 2050 are a spreadsheet's up to 1990, and Stata's months resemble days of the 1960s.
    """
    counts = cells.str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False).fill_nan(None)
    middle: Any = counts.min() if alone else counts.median()
    birth = _BIRTH_NAME.search(cells.name)
    if middle is None or (stated and (birth or not 0 <= middle < 3_653)):
        return stated
    return "spreadsheet" if middle >= (21_916 if birth else 32_874) else ""


def readings(cells: pl.Series, origin: str = "") -> pl.DataFrame:
    """Parse the cells as UTC times under each order of day and month, giving a column per order, null where it fails.

    A year of two digits is one from 1950 to 2049, or 30 years earlier for a birth and later for a maturity.
    Plain numbers are read only with an `origin`, which is a key of `ORIGINS`.

    >>> readings(pl.Series(["Dec-2011", "13/1/24 6:30 pm"]))[DAY_FIRST].cast(pl.String).to_list()
    ['2011-12-01 00:00:00.000000', '2024-01-13 18:30:00.000000']
    """
    plain = pl.first().str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
    # Oracle and Db2 put dots in a time, and SQL Server a colon before its fraction.
    plain = plain.str.replace(r"(\d)[ -](\d\d)\.(\d\d)\.(\d\d)\b", "$1 $2:$3:$4")
    plain = plain.str.replace(r"( \d\d?:\d\d:\d\d)[:,](\d)", "$1.$2")
    parts = cells.to_frame().select(parts=plain.str.extract_groups(_TIME)).unnest("parts")
    date = pl.col("date")
    pivot = 20 if _BIRTH_NAME.search(cells.name) else 80 if _END_NAME.search(cells.name) else 50
    parts = parts.with_columns(
        either=date.str.extract_groups(_EITHER_ORDER),
        **{f"shape{i}": date.str.extract_groups(shape) for i, shape in enumerate(_ONE_ORDER)},
    )
    year, month, day = (
        pl.coalesce(pl.col(f"shape{i}").struct.field(part) for i in range(len(_ONE_ORDER)))
        for part in ("year", "month", "day")
    )
    unambiguous = [_day(year, month.replace({k: str(v) for k, v in _MONTHS.items()}), day.replace("", "1"), pivot)]
    if origin:
        start, least, most, inside, outside = ORIGINS[origin]
        plain_number = ~date.str.contains(r"^0\d|^(19|20)\d{6}$") & pl.col("hour").is_null()
        number = pl.when(plain_number).then(date).str.replace(",", ".").cast(pl.Float64, strict=False)
        seconds = number * pl.when(number.is_between(least, most)).then(inside).otherwise(outside) + start * 86_400
        seconds = pl.when(seconds.is_between(-1e10, 253_402_300_799)).then(seconds.round())  # The years 1653 to 9999.
        unambiguous.append((seconds.cast(pl.Int64) * 10**6).cast(pl.Datetime("us")))
    year, month, day = (pl.col("either").struct.field(part) for part in ("year", "month", "day"))
    orders = {DAY_FIRST: _day(year, month, day, pivot), MONTH_FIRST: _day(year, day, month, pivot)}
    return parts.select(**{order: pl.coalesce(*unambiguous, found) + _time_of_day() for order, found in orders.items()})


def _day(year: pl.Expr, month: pl.Expr, day: pl.Expr, pivot: int) -> pl.Expr:
    century = pl.when(year.str.len_chars() == 4).then(pl.lit("")).when(year < f"{pivot}").then(pl.lit("20"))
    spelled = pl.concat_str(century.otherwise(pl.lit("19")) + year, month.str.zfill(2), day.str.zfill(2), separator="-")
    return spelled.str.to_date("%Y-%m-%d", strict=False).cast(pl.Datetime("us"))


def _time_of_day() -> pl.Expr:
    hour, minute, second, zone, zone_minute = (
        pl.col(part).cast(pl.Float64, strict=False).fill_null(0)
        for part in ("hour", "minute", "second", "zone", "zone_minute")
    )
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "pm"))
    offset = 60 * zone + pl.when(pl.col("zone").str.starts_with("-")).then(-zone_minute).otherwise(zone_minute)
    microseconds = ((60 * hour + minute - offset) * 60 + second) * 1e6
    return pl.when(hour <= 24, minute < 60, second < 61).then(
        microseconds.round().cast(pl.Int64).cast(pl.Duration("us"))
    )


def unix_days(number: float) -> float:
    """A Unix time in seconds or in milliseconds, as days since 1970.

    >>> unix_days(1_735_689_600), unix_days(1_735_689_600_000)
    (20089.0, 20089.0)
    """
    return number / (86_400 if number < 1e11 else 86_400_000)


def shown_day(days: float) -> str:
    """Write a time, given in days since 1970, as its date.

    >>> shown_day(19723.5)
    '2024-01-01'
    """
    return str(np.datetime64(int(np.floor(days)), "D"))
