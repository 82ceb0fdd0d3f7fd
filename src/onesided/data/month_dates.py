"""Outcomes that are dated only by their month, as in "Dec-2011", which is read as the month's first day."""

import numpy as np

from onesided.data.units import MONTH
from onesided.utils.arrays import Flags, Floats

_FEWEST = 10
_NEARLY_ALL = 0.9


def is_first_of_month(days: Floats) -> Flags:
    return np.asarray(days == _first_of_month(days))


def are_months(days: Floats) -> bool:
    """Whether these dates of outcomes stand for whole months."""
    days = days[~np.isnan(days)]
    return len(days) >= _FEWEST and bool(is_first_of_month(days).mean() >= _NEARLY_ALL)


def not_before(known_at: Floats, decided_at: Floats) -> Floats:
    """Move an outcome that is dated by the very month of its decision to the time of that decision."""
    early = known_at < decided_at
    if not early.any():
        return known_at
    return np.where(early & (known_at == _first_of_month(decided_at)), decided_at, known_at)


def on_the_scale_of_months(drawn_at: float, latest_outcome: float) -> float:
    """The time up to which a report that is dated by the month vouches for the open cases.

    A report drawn on 31 January dates all of January's outcomes 1 January. If open cases aged until the 31st, each
    month would end in weeks without one bad outcome, and the book would look far too good. So the report's own time is
    moved back as far as its outcomes were. One that has no time but that of its latest outcome keeps that.
    """
    return drawn_at if drawn_at == latest_outcome else drawn_at - MONTH + 1


def _first_of_month(days: Floats) -> Floats:
    months = np.floor(np.nan_to_num(days)).astype("datetime64[D]").astype("datetime64[M]")
    return np.where(np.isnan(days), np.nan, months.astype("datetime64[D]").astype(float))
