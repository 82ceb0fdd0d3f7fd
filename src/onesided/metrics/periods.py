"""Calendar months and periods. Times are in days since 1970."""

import numpy as np

from onesided.utils.arrays import Floats, Integers, Objects

_MAX_PERIODS = 8
_FORMS = {1: "{}-{:02}", 3: "{} Q{}", 12: "{}"}


def months_of(at: Floats) -> Objects:
    """Name each time's month or, if any is unknown, its quarter of the stream.

    >>> months_of(np.array([0.0, 31.0])).tolist()
    ['1970-01', '1970-02']
    """
    return _labels(at, 1)


def periods_of(at: Floats) -> Objects:
    """As `months_of`, but in quarters or years if there would be more than eight."""
    for span in (1, 3):
        labels = _labels(at, span)
        if len(set(labels)) <= _MAX_PERIODS:
            return labels
    return _labels(at, 12)


def whole_months(start: Floats, stop: Floats | float, *, round_up: bool = False) -> Integers:
    """Count the calendar months from each `start` to its `stop`.

    >>> whole_months(np.array([14.0]), 44.0).tolist(), whole_months(np.array([14.0]), 44.0, round_up=True).tolist()
    ([0], [1])
    """
    first_month, first_day = _month_and_day(start)
    last_month, last_day = _month_and_day(np.broadcast_to(stop, len(start)))
    months = last_month - first_month
    return months + (last_day > first_day) if round_up else months - (last_day < first_day)


def _month_and_day(at: Floats) -> tuple[Integers, Integers]:
    days = np.floor(at).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    return months.astype(int), (days - months).astype(int)


def _labels(at: Floats, span: int) -> Objects:
    if np.isnan(at).any():
        names = np.array([f"Part {part} of 4" for part in range(1, 5)], dtype=object)
        return names[np.arange(len(at)) * 4 // len(at)]
    distinct, place = np.unique(_month_and_day(at)[0] // span, return_inverse=True)
    years, parts = np.divmod(distinct, 12 // span)
    return np.array(list(map(_FORMS[span].format, 1970 + years, parts + 1)), dtype=object)[place]
