"""A desk's times. Unlike a policy it has a clock, and so can tell a mistyped year."""

from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from onesided._base.errors import InputError, notify
from onesided.policies import Policy
from onesided.policies.core import arguments

_FURTHEST = 366
"""In days. Up to this a desk can be rehearsed ahead of the calendar."""


def now() -> datetime:
    return datetime.now(UTC)


def today() -> float:
    """Now, in days since 1970."""
    return now().timestamp() / 86_400


def moment(days: float | None) -> str | None:
    if days is None or np.isnan(days):
        return None
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days)).isoformat(timespec="seconds")


def refuse_far_ahead(time: float, present: float) -> None:
    if time > present + _FURTHEST:
        raise InputError(f"The time {moment(time)} is over a year ahead. Check it: a desk's time never goes back.")


def checked(at: Any, policy: Policy) -> Any:
    """`at`, or else now. Time never goes back, so one far ahead would renew the budget and age every case for good."""
    if at is None:
        return now()
    times = arguments.as_list(at, "at")
    _, latest = arguments.times(times, len(times), -np.inf)
    refuse_far_ahead(latest, np.fmax(today(), policy._state.time))
    if latest > np.fmax(today() + 1, policy._state.time) and (policy.budget_period or policy._planner.terms.maturity):
        notify(f"The time {moment(latest)} is in the future. The budget's period and cases' ages now count from then.")
    return times
