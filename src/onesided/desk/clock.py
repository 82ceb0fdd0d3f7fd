"""A desk's times. Unlike a policy, a desk reads the clock, and so can catch a mistyped year."""

from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from onesided.engine import arguments
from onesided.utils.arrays import Floats
from onesided.utils.errors import refuse_rows

_MAX_DAYS_AHEAD = 1
"""Enough for any time zone, and for a clock that is a little fast."""
_MAX_SIMULATED_STEP = 366
_EARLIEST, _LATEST = -25_567, 2_932_000
"""The year 1900, before which a date can only be a program's way to write an empty one; and the year 9997."""


def now() -> datetime:
    return datetime.now(UTC)


def today() -> float:
    """Return the current time, in days since 1970."""
    return now().timestamp() / 86_400


def moment(days: float | None) -> str | None:
    if days is None or np.isnan(days):
        return None
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days)).isoformat(timespec="seconds")


def refuse_implausible(times: Floats, desk_time: float, *, simulated: bool) -> None:
    """Refuse a time in the future, which would renew the budget and age every case for good."""

    def shown(time: float) -> str:
        return str(np.datetime64(round(time * 86_400), "s"))

    if simulated:
        latest = np.fmax(today(), desk_time) + _MAX_SIMULATED_STEP
        fault = "is over a year ahead. Check it"
    else:
        latest = np.fmax(today() + _MAX_DAYS_AHEAD, desk_time)
        fault = "is in the future. Only a desk created with --simulated (simulated=True) takes that"
    ahead = times > min(latest, _LATEST)
    refuse_rows(ahead, times, lambda time, _: f"The time {shown(time)} {fault}: a desk's time never goes back.", "at")
    advice = "If the date is unknown, leave it out."
    refuse_rows(times < _EARLIEST, times, lambda time, _: f"The time {shown(time)} is before 1900. {advice}", "at")


def checked(at: Any, desk_time: float, *, simulated: bool) -> Any:
    """Return `at` as a list of plausible times, or else now."""
    if at is None:
        return now()
    times = arguments.as_list(at, "at")
    refuse_implausible(arguments.times(times, len(times), -np.inf, gaps=True)[0], desk_time, simulated=simulated)
    return times
