"""The rows of the table `reports`, which repeat the changes of status among an entry's events."""

from collections.abc import Iterable
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np

from onesided.desk.ledger import chain
from onesided.desk.ledger.journal import numbers
from onesided.training.status import (
    Corrected,
    Observed,
    Presumed,
    Reopened,
    Reversed,
    Status,
    StatusChange,
    Unpresumed,
    Voided,
    Withdrawn,
)

DERIVED = ("presumed", "unpresumed")
"""The kinds of row that nobody reported: they follow from the others."""
OUTCOME_OF = {Status.BAD: False, Status.GOOD: True}
"""What the column `good` holds for a case with each status. For any other it is empty."""
_KINDS: dict[type, str] = {
    Observed: "outcome",
    Corrected: "correction",
    Withdrawn: "withdrawal",
    Presumed: "presumed",
    Unpresumed: "unpresumed",
    Reopened: "reopened",
    Reversed: "reversal",
    Voided: "reversal",
}

Standing = tuple[int, float, float]
"""A case's status, profit, and the time at which those became known."""
OPEN: Standing = (Status.PENDING, np.nan, np.nan)


class Reports:
    """One entry's rows. They are built when they are first asked for, since a large load has many."""

    def __init__(self, events: Iterable[Any] = ()) -> None:
        self.changes: list[StatusChange] = [event for event in events if type(event) in _KINDS]

    def __len__(self) -> int:
        return sum(len(change.ids) for change in self.changes)

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """A case that is only presumed good is not given an outcome."""
        return [
            {"id": id, "kind": _KINDS[type(change)], "at": at, "good": OUTCOME_OF.get(status), "profit": profit}
            for change in self.changes
            for id, status, profit, at in zip(
                change.ids.tolist(), change.status.tolist(), numbers(change.profit), numbers(change.at), strict=True
            )
        ]

    @cached_property
    def text(self) -> str:
        """The rows as the chain of digests covers them."""
        return chain.text_of_reports(self.rows)

    def prepared(self) -> "Reports":
        """Build the rows and their text now."""
        self.text = chain.text_of_reports(self.rows)
        return self

    def is_like(self, other: "Reports") -> bool:
        return len(self.changes) == len(other.changes) and all(map(_are_alike, self.changes, other.changes))


def _are_alike(first: StatusChange, second: StatusChange) -> bool:
    return type(first) is type(second) and all(
        np.array_equal(getattr(first, each.name), getattr(second, each.name), equal_nan=each.name != "ids")
        for each in fields(first)
    )


def standing_after(row: Any) -> Standing:
    """What a row left its case as. One that was presumed good is open, and will be presumed again."""
    status = Status.WITHDRAWN if row.kind == "withdrawal" else Status.PENDING if row.good is None else int(row.good)
    if status == Status.PENDING:
        return OPEN
    return status, np.nan if row.profit is None else row.profit, np.nan if row.at is None else row.at
