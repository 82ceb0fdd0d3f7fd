"""The status of an accepted case, and the events that change it."""

from dataclasses import dataclass

import numpy as np

from onesided.utils.arrays import Flags, Floats, Integers, Objects


class Status:
    """Plain integers, which numpy handles many times faster than the members of an enum."""

    BAD, GOOD, PENDING, WITHDRAWN, PRESUMED = ALL = range(5)
    """The order matters: `status <= GOOD` means that the outcome is known.

    A case is presumed good when the reports cover it up to the age `good_after`, and hold no outcome for it.
    """


def has_ended(status: Integers) -> Flags:
    """Mark the cases with an outcome. One that is presumed good counts as having one."""
    return np.asarray((status <= Status.GOOD) | (status == Status.PRESUMED))


@dataclass(frozen=True, eq=False)
class StatusChange:
    """Some accepted cases get a new status at the times `at`. The subclass says why."""

    ids: Objects
    status: Integers
    profit: Floats
    at: Floats


class Observed(StatusChange):
    """Pending cases have their outcomes."""


class Corrected(StatusChange):
    """Outcomes that were already known are revised."""


class Presumed(StatusChange):
    """Pending cases have been silent for so long that they count as good. Explored ones keep their reserve."""


class Unpresumed(StatusChange):
    """The reports or the option by which cases were presumed good no longer hold. Explored ones reserve again."""


class Reopened(StatusChange):
    """Withdrawn cases were taken up after all. Explored ones reserve again."""


class Reversed(StatusChange):
    """Reports that were made by mistake are taken back, so the cases are as they were before."""


class Voided(StatusChange):
    """The decisions that accepted these cases are reversed. Their rows stay, as withdrawn, with no id and no cells."""


class Withdrawn(StatusChange):
    """Pending cases were never taken up."""


def status_change(event: type[StatusChange], ids: Objects, status: int, at: Floats) -> list[StatusChange]:
    """The event that gives these cases one status and no profit; no event if there are no cases."""
    if not len(ids):
        return []
    statuses = np.full(len(ids), status, np.int8)
    profits = np.full(len(ids), np.nan)
    return [event(ids, statuses, profits, at)]
