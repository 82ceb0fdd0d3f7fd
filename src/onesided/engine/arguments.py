"""The checks on ids, outcomes, amounts and times that users pass to a policy's methods."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Set
from typing import Any
from uuid import UUID

import numpy as np

from onesided.io.parsing.columns import days_in, numbers_in
from onesided.io.parsing.dates import unix_days
from onesided.options.declare import MAX_MONEY
from onesided.utils.arrays import Flags, Floats
from onesided.utils.errors import InputError, listed, refuse_rows

_MAX_WEIGHT = 1e6
_UNIX_TIME = re.compile(r"\d{10}(\d{3})?(\.\d+)?")
"""Unix time in seconds or milliseconds. A shorter number is far more likely a date such as 20241226."""
GENERATED = "onesided:"
"""Generated ids start with this, and users' ids may not, so the two cannot collide."""


def as_list(values: Any, name: str, count: int | None = None) -> list[Any]:
    """Turn one value or many into a list, and check that it has `count` items if that is given."""
    if isinstance(values, Mapping | Set):
        raise InputError(f"{name} must be in order, such as a list, not a {type(values).__name__}.")
    if len(getattr(values, "shape", ())) == 2:  # A frame or an array with one column will do.
        if values.shape[1] != 1:
            raise InputError(f"{name} must be one column, but it has {values.shape[1]}.")
        values = np.asarray(values)[:, 0]
    if isinstance(values, np.ndarray | np.datetime64):
        if values.dtype.kind == "M":  # tolist() would turn times in nanoseconds into integers.
            values = values.astype("datetime64[us]")
        values = values.tolist()
    is_single = isinstance(values, str | bytes) or not isinstance(values, Iterable)
    items = [values] if is_single else list(values)
    if count is not None and len(items) != count:
        raise InputError(f"{name} has {len(items)} entries, but there are {count} cases.")
    return items


def one_or_each(values: Any, name: str, count: int) -> list[Any]:
    """Return a value per case, from one that holds for all or from one each."""
    items = as_list(values, name)
    return items * count if len(items) == 1 else as_list(items, name, count)


def keys_of(ids: list[Any]) -> list[str]:
    """Turn ids into text keys, so that 7 and "7" are the same id but "007" is another."""
    if not {str, int}.issuperset(map(type, ids)):
        wrong = [isinstance(id, bool) or not isinstance(id, str | int | np.integer | UUID) for id in ids]
        refuse_rows(wrong, ids, lambda id, _: f"An id must be a string, an integer or a UUID, not {id!r}.", "ids")
    return list(map(str, ids))


def new_keys(ids: list[Any], taken: Container[str], *, allow_generated: bool) -> list[str]:
    """Check users' ids for new cases, and turn them into text."""

    def fault(key: str) -> str:
        if not key.strip() or "\0" in key:
            return f"An id must not be blank or hold a NUL character, as {key!r} does."
        if key.startswith(GENERATED) and not (allow_generated and serial(key)):
            return f"Id {key!r} starts with {GENERATED!r}, which is kept for generated ids."
        return f"Id {key!r} already belongs to an accepted case." if key in taken else ""

    keys = keys_of(ids)
    refuse_rows(map(fault, keys), keys, lambda key, _: fault(key), "ids")
    if len(set(keys)) < len(keys):
        repeated = {key: None for key, count in Counter(keys).items() if count > 1}
        rows = [row for row, key in enumerate(keys) if key in repeated]
        raise InputError(
            f"Id {listed(repeated)} is given more than once.", column="ids", rows=rows, value=keys[rows[0]]
        )
    return keys


def serial(key: str) -> int:
    """Return the serial number in a generated id, or 0 for any other id."""
    number = key.removeprefix(GENERATED)
    return int(number) if number != key and number.isdecimal() else 0


def outcomes(good: Any, count: int, name: str = "good") -> Floats:
    """Check outcomes, or other truth values, and turn them into 1 and 0."""
    items = as_list(good, name, count)
    numeric = int | float | np.number | np.bool_
    wrong = [row for row, item in enumerate(items) if not (isinstance(item, numeric) and item in (0, 1))]
    if wrong:
        fault = f"must be True, False, 1 or 0, but number {wrong[0] + 1} is {items[wrong[0]]!r}."
        advice = "Leave out a case whose outcome is not known yet."
        message = f"An outcome {fault} {advice}" if name == "good" else f"{name} {fault}"
        raise InputError(message, column=name, rows=wrong, value=items[wrong[0]])
    return np.array(items, dtype=float)


def chances(p_accept: Any, accept: Floats) -> Floats:
    """Check `p_accept`, and return each case's chance of being accepted; NaN where it was not given."""
    if p_accept is None:
        return np.full(len(accept), np.nan)
    given = numbers_in("p_accept", one_or_each(p_accept, "p_accept", len(accept)))
    allowed = "It must be from 0 to 1, above 0 for an accept and below 1 for a rejection."
    wrong = (given < 0) | (given > 1) | (given == 1 - accept)
    refuse_rows(wrong, given, lambda value, where: f"p_accept is {value:g}{where}. {allowed}", "p_accept")
    return given


def amounts(amount: Any, accept: Flags, requested: Floats) -> Floats:
    """Check `amount`, and return what each accepted case is lent; NaN for a decline, and where it was not given."""
    if amount is None:
        return np.full(len(accept), np.nan)
    given = np.array(numbers_in("amount", one_or_each(amount, "amount", len(accept))), dtype=float)
    allowed = f"An accept's amount must be above 0 and below {MAX_MONEY:g}"
    out_of_range = accept & ((given <= 0) | (given >= MAX_MONEY))
    refuse_rows(out_of_range, given, lambda value, where: f"{allowed}, not {value:g}{where}.", "amount")
    advice = "Record a counter-offer as an accept, and withdraw it if it is not taken up."
    is_offer = ~accept & ~np.isnan(given) & (given != 0) & (given != requested)
    refuse_rows(is_offer, given, lambda value, where: f"A decline has the amount {value:g}{where}. {advice}", "amount")
    return np.where(accept, given, np.nan)


def profits(profit: Any, count: int) -> Floats:
    """Check `profit`, and return what each case really earned; NaN where it was not given."""
    if profit is None:
        return np.full(count, np.nan)
    amounts = np.array(numbers_in("profit", as_list(profit, "profit", count)), dtype=float)
    allowed = f"profit must be finite and below {MAX_MONEY:g}"
    refuse_rows(abs(amounts) >= MAX_MONEY, amounts, lambda _, where: f"{allowed}, unlike that{where}.", "profit")
    return amounts


def weights(given: Any, count: int, name: str) -> Floats:
    """Check how many cases each row stands for. By default each stands for one."""
    if given is None:
        return np.ones(count)
    values = np.array(numbers_in(name, as_list(given, name, count)), dtype=float)
    allowed = f"{name} must be above 0 and below {_MAX_WEIGHT:g}"
    in_range = (values > 0) & (values < _MAX_WEIGHT)
    refuse_rows(~in_range, values, lambda value, where: f"{allowed}, not {value:g}{where}.", name)
    return values


def times(at: Any, count: int, default: float, name: str = "at", *, gaps: bool = False) -> tuple[Floats, float]:
    """Return a time per case in days since 1970 (NaN if unknown), and the latest of those and `default`."""
    if at is None:
        return np.full(count, default, dtype=float), default
    items = as_list(at, name)
    if len(items) != 1:  # A single time holds for all cases.
        items = as_list(items, name, count)
    days = _days(name, items)
    if not gaps:
        refuse_rows(np.isnan(days), items, lambda _, where: f"{name} is empty{where}.", name)
    return np.broadcast_to(days, count), float(np.fmax.reduce(days, initial=default))


def _days(name: str, times: list[Any]) -> Floats:
    """Read dates and times as days since 1970. A number of 10 digits is Unix time in seconds, of 13 in milliseconds."""
    unix_times = {
        row: float(time)
        for row, time in enumerate(times)
        if isinstance(time, str | int | float | np.number) and _UNIX_TIME.fullmatch(str(time))
    }
    if not unix_times:
        return days_in(name, times)
    other_times = [None if row in unix_times else time for row, time in enumerate(times)]
    days = days_in(name, other_times).copy()
    days[list(unix_times)] = list(map(unix_days, unix_times.values()))
    return days
