"""Outcomes that are dated only by their month, as in "Dec-2011", which is read as the month's first day.

A report drawn on 31 January then dates all of January's outcomes 1 January. Taken at its word, each month would end in
weeks without one bad outcome, and the book would look far too good.
"""

import numpy as np

from onesided.data.units import MONTH
from onesided.utils.arrays import Flags, Floats

_FEWEST = 10
_CHECKED = 200
_NEARLY_ALL = 0.9


def on_one_scale(decided_at: Floats, known_at: Floats, drawn_at: float) -> tuple[Floats, float]:
    """Return the dates of the outcomes, and the time up to which they cover the open cases, so that the two agree.

    If the decisions are dated by the month too, ages are whole months, and the report's time is moved back as far as
    its outcomes were. Otherwise each outcome is taken to have come by the end of its month.
    """
    if np.isnan(drawn_at) or not are_months(known_at):
        return known_at, drawn_at
    has_own_time = drawn_at > np.nanmax(known_at)
    if are_months(decided_at):
        return known_at, drawn_at - (MONTH - 1) * has_own_time
    if not has_own_time:
        drawn_at = float(_month_start(np.array(drawn_at), later=1)) - 1
    month_end = np.minimum(_month_start(known_at, later=1) - 1, drawn_at)
    return np.where(known_at == _month_start(known_at), month_end, known_at), drawn_at


def names_the_month_of(known_at: Floats, decided_at: Floats) -> Flags:
    """Mark the outcomes that seem to come before their decisions only because they are dated by the month."""
    return np.asarray(known_at == _month_start(decided_at))


def are_months(days: Floats) -> bool:
    days = days[~np.isnan(days)]
    days = days[:: len(days) // _CHECKED + 1]
    return len(days) >= _FEWEST and bool(np.mean(days == _month_start(days)) >= _NEARLY_ALL)


def _month_start(days: Floats, later: int = 0) -> Floats:
    """The first day of each day's month, or of the month that is so many `later`."""
    months = np.floor(np.nan_to_num(days)).astype("datetime64[D]").astype("datetime64[M]") + later
    return np.where(np.isnan(days), np.nan, months.astype("datetime64[D]").astype(float))
