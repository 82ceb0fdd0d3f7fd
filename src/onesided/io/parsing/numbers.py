"""Numbers as people write them: with thousands marks, a decimal comma, brackets, a currency or a unit."""

import re

import polars as pl

POINT, COMMA = ".", ","

_CURRENCY = (
    r"(?:[a-z]{0,2}\p{Sc}|usd|eur|gbp|chf|cad|aud|nzd|jpy|cny|inr|sek|nok|dkk|pln|czk|brl|mxn|zar|(?:kr|rs)[. ])"
)
_PARTS = (
    rf"^(?P<open>\()? ?(?P<first>[-+])? ?(?P<prefix>{_CURRENCY})? ?(?P<second>[-+(])? ?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?[.,]?)(?P<power>e[-+]?\d+)?(?P<minus>-)? ?(?P<close>\))? ?"
    r"(?P<suffix>%|\p{Sc}|\b\p{L}{2,12}\.?|eur|usd|months?|years?|days?)? ?(?P<last>[-)])?$"
)
_LOOKALIKES = {"\u2212": "-", "\u2013": "-", "\u2019": "'"}
_NO_UNIT = r"^(st|nd|rd|th|mn|bn|mio|mrd|tsd|teur|keur|tusd|kusd|thousand|million|billion|lakh|crore|am|pm|cr|dr)$"
"""Suffixes that change a number's meaning, and so cannot be dropped as a unit."""
_SIGNS = {"eur": "€", "usd": "$", "us$": "$", "gbp": "£"}
_ACCOUNTANTS_ZERO = rf"^{_CURRENCY} ?-$|^- ?{_CURRENCY}$"

IN_DOUBT = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
"""A plain number whose point could also mark thousands."""
CODE = r"^(\+?0\d+|[-+]?\d{16,}|\+\d{9,})$"
"""A leading zero, or more digits than a float holds, marks a code that must stay as typed."""
_LIKE_A_NUMBER = re.compile(r"[\W\s]*([A-Z]{3} ?)?[\W\s]*\d[\d\W\s]*([eE][-+]?\d+|\w{2,12}\.?)?")


def is_currency(unit: str) -> bool:
    return bool(pl.Series([f"{unit} "]).str.contains(rf"^{_CURRENCY} ?$").item())


def beyond_doubt(text: str) -> str:
    """Rewrite a number's text in a form that means the same under either decimal mark.

    >>> beyond_doubt("3.125")
    '3125e-3'
    """
    whole, _, decimals = text.partition(".")
    return f"{whole}{decimals}e-{len(decimals)}" if decimals.isdecimal() else text


def like_a_number(cell: str) -> bool:
    """Whether a cell looks like a number, by a quick, loose test that most dates pass too."""
    return len(cell) < 50 and _LIKE_A_NUMBER.fullmatch(cell) is not None


def readings(cells: pl.Series) -> pl.DataFrame:
    """Parse the cells under each decimal mark, giving a column per mark (null where it fails) and a "unit" column.

    >>> readings(pl.Series(["(1,200)", "3,5 %", " 36 months"])).rows()
    [(-1200.0, -1.2, None), (None, 3.5, '%'), (36.0, 36.0, 'month')]
    """
    plain = pl.first().str.normalize("NFKC").str.replace_many(_LOOKALIKES).str.to_lowercase()
    plain = plain.str.replace_all(r"\s+", " ").str.strip_chars().str.replace(_ACCOUNTANTS_ZERO, "0")
    plain = plain.str.replace(r"(\d[.,])--?", "${1}00")  # In German, 12,- is a whole amount.
    parts = cells.to_frame().select(parts=plain.str.extract_groups(_PARTS)).unnest("parts")

    def count(sign: str) -> pl.Expr:
        return pl.sum_horizontal(
            pl.col(name).eq_missing(sign) for name in ("open", "first", "second", "minus", "close", "last")
        )

    negatives = count("-") + count("(")
    unit = pl.coalesce("prefix", "suffix").str.replace(r"\.$", "")
    unit = unit.str.strip_chars().str.replace(r"^(\p{L}{3,}?)(s|e|en)$", "${1}").replace(_SIGNS)
    valid = (count("(") == count(")")) & (negatives <= 1) & ~unit.str.contains(_NO_UNIT).fill_null(False)
    valid &= pl.col("prefix").is_null() | pl.col("suffix").is_null()
    values = {
        mark: pl.when(valid).then(_magnitude(mark) * (1 - 2 * negatives.cast(pl.Int8))) for mark in (POINT, COMMA)
    }
    return parts.select(**values, unit=unit)


def _magnitude(decimal: str) -> pl.Expr:
    digits = pl.col("digits")
    marks = "[,' ]" if decimal == POINT else "[.' ]"
    # In India the groups before the last are of two digits.
    whole = rf"\d*|[1-9]\d{{0,2}}({marks}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}"
    plain = digits.str.replace_all(marks, "").str.replace(decimal, ".", literal=True) + pl.col("power").fill_null("")
    return pl.when(digits.str.contains(rf"^({whole})(\{decimal}\d*)?$".replace(r"\,", ","))).then(
        plain.cast(pl.Float64, strict=False)
    )
