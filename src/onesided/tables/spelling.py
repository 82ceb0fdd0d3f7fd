"""What text in a cell means: a number, a date, a truth value or nothing.

Files, frames and dicts all go through these functions, so they agree on every spelling.
"""

import polars as pl

from onesided._base.errors import InputError, notify

# These mean "empty" only among numbers and dates: "NA" and "None" are fine names for categories.
_NO_VALUE = ["", "na", "n/a", "nan", "null", "none", "?"]
_TRUTH = {"true": 1.0, "false": 0.0}
# A leading zero, or more digits than a float holds, marks a code that must stay as typed.
_CODE = r"^(0\d+|\d{16,})$"
_ISO_DATE = r"^\d{4}-\d\d-\d\d"
_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S%.f%#z")
_STYLED_NUMBER = r"^[-+(\p{Sc}\s]*\d[\d.,'\s]*[%)\p{Sc}]?$"
_MOSTLY = 0.9


def typed(text: pl.Series) -> pl.Series:
    """A column of text in the type that all its cells have; else as text, with nulls for blanks.

    >>> typed(pl.Series([" 1", "n/a", "3"])).to_list()
    [1, None, 3]
    >>> typed(pl.Series(["007", "12", ""])).to_list()
    ['007', '12', None]
    """
    text = text.str.strip_chars().replace("", None)
    cells = _filled(text)
    count = cells.count()
    if count == 0:
        return text
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.count() == count:
        if cells.str.contains(_CODE).any():
            return text
        integers = cells.cast(pl.Int64, strict=False)
        return integers if integers.count() == count else numbers
    if numbers.count() >= _MOSTLY * count and numbers.n_unique() > 20:
        row, cell = _first_unread(cells, numbers)
        notify(
            f"Column {text.name!r} is mostly numbers, but row {row} holds {cell!r}, so all of it is read "
            "as categories. Empty or correct such cells to have it read as numbers."
        )
    elif cells.str.contains(_STYLED_NUMBER).sum() >= _MOSTLY * count and cells.n_unique() > 20:
        notify(
            f"Column {text.name!r} holds cells such as {_first_unread(cells, numbers)[1]!r}, so it is read as "
            "categories. Write numbers plainly, as in 1200.5, to have it read as numbers."
        )
    lowered = cells.str.to_lowercase()
    if lowered.drop_nulls().is_in(list(_TRUTH)).all():
        return lowered == "true"
    if cells.str.contains(_ISO_DATE).all() and (times := _times(cells)).count() == count:
        return times.dt.date() if (times == times.dt.truncate("1d")).all() else times
    return text


def has_value(text: pl.Series) -> pl.Series:
    """Where a cell is neither blank nor one of the usual spellings of "empty"."""
    return _filled(text.str.strip_chars()).is_not_null()


def as_numbers(text: pl.Series) -> pl.Series:
    """A column of text that must hold numbers."""
    cells = _filled(text.str.strip_chars())
    truth = cells.str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=pl.Float64)
    return _whole(cells, cells.cast(pl.Float64, strict=False).fill_null(truth), "numbers")


def as_times(text: pl.Series) -> pl.Series:
    """A column of text that must hold dates or times."""
    cells = _filled(text.str.strip_chars())
    return _whole(cells, _times(cells), "dates such as 2024-01-31")


def _filled(text: pl.Series) -> pl.Series:
    return text.set(text.str.to_lowercase().is_in(_NO_VALUE).fill_null(False), None)


def _times(cells: pl.Series) -> pl.Series:
    iso = pl.when(pl.first().str.contains(_ISO_DATE)).then(pl.first().str.replace(" ", "T"))
    tries = [iso.str.to_datetime(form, time_unit="us", time_zone="UTC", strict=False) for form in _ISO_FORMATS]
    return cells.to_frame().select(pl.coalesce(tries).dt.replace_time_zone(None)).to_series()


def _first_unread(cells: pl.Series, values: pl.Series) -> tuple[int, str]:
    index = (cells.is_not_null() & values.is_null()).arg_true()[0]
    return index + 1, cells[index]


def _whole(cells: pl.Series, values: pl.Series, what: str) -> pl.Series:
    if values.count() < cells.count():
        row, cell = _first_unread(cells, values)
        raise InputError(f"{cells.name!r} must hold {what}, but row {row} has {cell!r}.")
    return values
