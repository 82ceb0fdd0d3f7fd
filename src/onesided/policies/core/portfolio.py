"""The accepted cases, and what became of each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from onesided._base.arrays import Integers
from onesided._base.errors import InputError
from onesided.tables.cases import Cases, Schema


class Status:
    """Plain integers, which numpy handles many times faster than the members of an enum."""

    BAD, GOOD, PENDING, WITHDRAWN, PRESUMED = range(5)
    """A case is presumed good when it has been silent for `good_after`."""


_STATUSES = 5
_FACTS: dict[str, tuple[Any, Any]] = {
    "key": (object, ""),  # "" for a case of the history that came with no id
    "gain": (float, np.nan),
    "loss": (float, np.nan),
    "exposure": (float, np.nan),
    "position": (np.int64, 0),
    "explored": (bool, False),
    "decided_at": (float, np.nan),
    "status": (np.int8, Status.PENDING),
    "known_at": (float, np.nan),
    "profit": (float, np.nan),
}


class Portfolio:
    """A row per accepted case, in the order of decision. Adding a row takes constant time on average."""

    def __init__(self) -> None:
        self.row_of: dict[str, int] = {}
        self.counts = np.zeros(_STATUSES, dtype=np.int64)
        """How many cases have each `Status`."""
        self._size = 0
        self._first_open = 0
        """No earlier row is pending."""
        self._ordered_from = 0
        """From this row on, the times of decision do not fall."""
        self._cells = Cases.blank(Schema((), ()))
        self._facts = {name: np.empty(0, dtype) for name, (dtype, _) in _FACTS.items()}

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, fact: str) -> NDArray[Any]:
        return self._facts[fact][: self._size]

    @property
    def cases(self) -> Cases:
        return self._cells[: self._size]

    @property
    def facts(self) -> dict[str, NDArray[Any]]:
        return {name: self[name] for name in _FACTS}

    def find(self, keys: list[str]) -> Integers:
        """The rows of accepted cases."""
        try:
            return np.array([self.row_of[key] for key in keys], dtype=np.intp)
        except KeyError as error:
            raise InputError(
                f"{error.args[0]!r} is not an accepted case. If it was accepted elsewhere, record that first."
            ) from None

    def pending_since(self, time: float) -> Integers:
        """The pending rows that were decided by `time`. While times come in order, the cost is that of the answer."""
        start, times, status = self._first_open, self["decided_at"], self["status"]
        ordered = max(start, self._ordered_from)
        rows = slice(start, ordered + times[ordered:].searchsorted(time, side="right"))
        return start + np.flatnonzero((status[rows] == Status.PENDING) & (times[rows] <= time))

    def add(self, cases: Cases, **facts: Any) -> None:
        """Append cases. Facts that are left out take their defaults."""
        start, stop = self._size, self._size + len(cases)
        self._cells = self._cells.select(cases.schema)
        if stop > len(self._cells):
            self._grow(max(stop, len(self._cells) * 3 // 2, 64) - len(self._cells))
        self._cells.numbers[start:stop], self._cells.texts[start:stop] = cases.numbers, cases.texts
        for name, values in facts.items():
            self._facts[name][start:stop] = values
        self.row_of.update(zip(self._facts["key"][start:stop], range(start, stop), strict=True))
        self.row_of.pop("", None)
        self.counts += np.bincount(self._facts["status"][start:stop], minlength=_STATUSES)
        self._size = stop
        times = self["decided_at"][max(start - 1, 0) :]
        if not (ordered := times[1:] >= times[:-1]).all():
            self._ordered_from = stop - 1 - int(ordered[::-1].argmin())

    def settle(self, rows: Integers, **facts: NDArray[Any]) -> None:
        """Change the status, and other facts, of distinct rows."""
        self.counts = self.counts_after(rows, facts["status"])
        for name, values in facts.items():
            self._facts[name][rows] = values
        status = self["status"]
        self._first_open = int(rows[facts["status"] == Status.PENDING].min(initial=self._first_open))
        while self._first_open < self._size and status[self._first_open] != Status.PENDING:
            self._first_open += 1

    def counts_after(self, rows: Integers, status: Integers) -> NDArray[np.int64]:
        """`counts` as they would be if `rows` had `status`."""
        before, after = (np.bincount(s, minlength=_STATUSES) for s in (self["status"][rows], status))
        return self.counts + after - before

    def _grow(self, rows: int) -> None:
        self._cells = Cases.stack([self._cells, Cases.blank(self._cells.schema, rows)])
        for name, (dtype, default) in _FACTS.items():
            self._facts[name] = np.concatenate([self._facts[name], np.full(rows, default, dtype)])
