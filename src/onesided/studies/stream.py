"""When each case arrives, and when its outcome is known."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from onesided.history.table import Labelled
from onesided.options.groups import ReplayOptions
from onesided.utils.arrays import Integers


@dataclass(frozen=True, eq=False)
class Stream:
    """A replay's schedule: the rows that form the history (`past`), and the order in which the others arrive.

    Attributes:
        starts: Where in `arriving` each batch begins.
        due: For each row of the table, the batch before which its outcome is reported; -1 if the history holds it.
    """

    past: Integers
    arriving: Integers
    starts: Integers
    due: Integers

    @classmethod
    def of(cls, table: Labelled, options: ReplayOptions, seed: int) -> "Stream":
        """Schedule the rows in random order or, if the table has dates, by date and at random within each date."""
        order = np.random.default_rng(seed).permutation(len(table.rows))
        history = options.history
        if table.date is None:
            assert isinstance(history, float)
            return cls.in_order(order, round(history * len(order)), options)
        order = order[table.date[order].argsort(kind="stable")]
        dates = table.date[order]
        if isinstance(history, float):
            first_day = dates[min(round(history * len(dates)), len(dates) - 1)]
        else:
            first_day = np.datetime64(history, "D").astype(float)
        past, arriving = np.split(order, [dates.searchsorted(first_day)])
        dates = dates[len(past) :]
        starts = np.flatnonzero((np.arange(len(dates)) - dates.searchsorted(dates)) % options.batch == 0)
        if table.known is None:
            due = _due_by_count(past, arriving, starts, options.delay)
        else:  # An outcome comes after the cases of its own date. NaN sorts last.
            due = np.where(table.known < first_day, -1, dates[starts].searchsorted(table.known, side="right"))
        return cls(past, arriving, starts, np.where(table.finished, due, len(starts)))

    @classmethod
    def in_order(cls, order: Integers, history: int, options: ReplayOptions) -> "Stream":
        past, arriving = np.split(order, [history])
        starts = np.arange(0, len(arriving), options.batch)
        return cls(past, arriving, starts, _due_by_count(past, arriving, starts, options.delay))


def _due_by_count(past: Integers, arriving: Integers, starts: Integers, delay: int | timedelta) -> Integers:
    assert isinstance(delay, int)
    due = np.full(len(past) + len(arriving), -1)
    due[arriving] = starts.searchsorted(np.arange(len(arriving)) + min(delay, len(due)), side="right")
    return due
