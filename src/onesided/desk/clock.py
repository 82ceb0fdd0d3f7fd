"""A desk's times. Unlike a policy, a desk reads the clock, and so can catch a mistyped year."""

from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from onesided.engine import arguments
from onesided.engine.planner import Planner
from onesided.utils.arrays import Floats
from onesided.utils.errors import notify, refuse_rows

_MAX_DAYS_AHEAD = 366
"""How far ahead of the calendar a desk may be run, as in a rehearsal. A desk's time never goes back."""


def now() -> datetime:
    return datetime.now(UTC)


def today() -> float:
    """Return the current time, in days since 1970."""
    return now().timestamp() / 86_400


def moment(days: float | None) -> str | None:
    if days is None or np.isnan(days):
        return None
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days)).isoformat(timespec="seconds")


def refuse_far_ahead(times: Floats, present: float) -> None:
    advice = "Check it: a desk's time never goes back."
    wrong = times > present + _MAX_DAYS_AHEAD
    refuse_rows(wrong, times, lambda time, _: f"The time {moment(time)} is over a year ahead. {advice}", "at")


def checked(at: Any, planner: Planner) -> Any:
    """Return `at`, or now. Refuse a time far ahead, which would renew the budget and age every case for good."""
    if at is None:
        return now()
    times = arguments.as_list(at, "at")
    days, latest = arguments.times(times, len(times), -np.inf)
    refuse_far_ahead(days, np.fmax(today(), planner.state.time))
    if latest > np.fmax(today() + 1, planner.state.time) and (planner.guards.budget_period or planner.trainer.maturity):
        notify(f"The time {moment(latest)} is in the future. The budget's period and cases' ages now count from then.")
    return times
