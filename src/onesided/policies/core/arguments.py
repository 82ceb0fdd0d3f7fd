"""The checks on ids, outcomes, amounts and times that users pass to a policy's verbs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from onesided._base.arrays import Floats
from onesided._base.errors import InputError, listed
from onesided.options.declare import MOST_MONEY
from onesided.tables.columns import days_in, numbers_in

GENERATED = "onesided:"
"""Generated ids start with this, and users' ids may not, so the two cannot collide."""


def as_list(values: Any, name: str, count: int | None = None) -> list[Any]:
    """One value or many as a list; of `count` items, if that is given."""
    if isinstance(values, Mapping | Set):
        raise InputError(f"{name} must be in order, such as a list, not a {type(values).__name__}.")
    if len(getattr(values, "shape", ())) == 2:  # A frame or an array with one column will do.
        if values.shape[1] != 1:
            raise InputError(f"{name} must be one column, but it has {values.shape[1]}.")
        values = np.asarray(values)[:, 0]
    if isinstance(values, np.ndarray):
        # tolist() would turn times in nanoseconds into integers.
        values = (values.astype("datetime64[us]") if values.dtype.kind == "M" else values).tolist()
    items = [values] if isinstance(values, str | bytes) or not isinstance(values, Iterable) else list(values)
    if count is not None and len(items) != count:
        raise InputError(f"{name} has {len(items)} entries, but there are {count} cases.")
    return items


def keys_of(ids: list[Any]) -> list[str]:
    """Ids as text, under which 7 is "7" but not "007"."""
    for id in ids:
        if type(id) is not str and (isinstance(id, bool) or not isinstance(id, str | int | np.integer)):
            raise InputError(f"An id must be a string or an integer, not {id!r}.")
    return list(map(str, ids))


def new_keys(ids: list[Any], taken: Mapping[str, int], *, inherited: bool) -> list[str]:
    """The keys of users' ids for new cases. Only an `inherited` case may have a generated id."""
    keys = keys_of(ids)
    for key in keys:
        if not key.strip() or "\0" in key:
            raise InputError(f"An id must not be blank or hold a NUL character, as {key!r} does.")
        if key.startswith(GENERATED) and not (inherited and serial(key)):
            raise InputError(f"Id {key!r} starts with {GENERATED!r}, which is kept for generated ids.")
        if key in taken:
            raise InputError(f"Id {key!r} already belongs to an accepted case.")
    if len(set(keys)) < len(keys):
        raise InputError(f"Id {listed(k for k, n in Counter(keys).items() if n > 1)} is given more than once.")
    return keys


def serial(key: str) -> int:
    """The number in a generated id; 0 for any other."""
    number = key.removeprefix(GENERATED)
    return int(number) if number != key and number.isdecimal() else 0


def outcomes(good: Any, count: int, name: str = "good") -> Floats:
    """Outcomes, or other truth values, as 1 and 0."""
    items = as_list(good, name, count)
    for row, item in enumerate(items, start=1):
        if not (isinstance(item, int | float | np.number | np.bool_) and item in (0, 1)):
            if name != "good":
                raise InputError(f"{name} must be True, False, 1 or 0, but number {row} is {item!r}.")
            raise InputError(
                f"An outcome must be True, False, 1 or 0, but number {row} is {item!r}. "
                "Leave out a case whose outcome is not known yet."
            )
    return np.array(items, dtype=float)


def chances(p_accept: Any, accept: Floats) -> Floats:
    """The chance that each case had of being accepted; NaN where that was not given."""
    if p_accept is None:
        return np.full(len(accept), np.nan)
    items = as_list(p_accept, "p_accept")
    given = numbers_in("p_accept", as_list(items * len(accept) if len(items) == 1 else items, "p_accept", len(accept)))
    if (wrong := (given < 0) | (given > 1) | (given == 1 - accept)).any():
        raise InputError(
            f"p_accept is {given[wrong][0]:g} in row {wrong.argmax() + 1}. It must be from 0 to 1, above 0 for an "
            "accept and below 1 for a rejection."
        )
    return given


def profits(profit: Any, count: int) -> Floats:
    """What each case really earned; NaN where that was not given."""
    if profit is None:
        return np.full(count, np.nan)
    amounts = np.array(numbers_in("profit", as_list(profit, "profit", count)), dtype=float)
    if (huge := abs(amounts) >= MOST_MONEY).any():
        raise InputError(f"profit must be finite and below {MOST_MONEY:g}, unlike that in row {huge.argmax() + 1}.")
    return amounts


def times(at: Any, count: int, default: float, name: str = "at", *, gaps: bool = False) -> tuple[Floats, float]:
    """A time per case in days since 1970, and the latest of those and `default`. NaN is an unknown time."""
    if at is None:
        return np.full(count, default, dtype=float), default
    items = as_list(at, name)
    days = days_in(name, as_list(items, name, 1 if len(items) == 1 else count))
    if not gaps and np.isnan(days).any():
        raise InputError(f"{name} is empty in row {np.isnan(days).argmax() + 1}.")
    return np.broadcast_to(days, count), float(np.fmax.reduce(days, initial=default))
