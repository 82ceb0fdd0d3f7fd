"""All the cases that a policy remembers: the accepted ones with what became of them, and samples of the others."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onesided.data.cases import Cases, Schema
from onesided.data.formats import ColumnFormats
from onesided.data.ids import ids_respelt
from onesided.data.sample import Sample
from onesided.training.absent import Absent
from onesided.training.case_batch import CaseBatch
from onesided.training.payoff.offers import Offers, with_amounts
from onesided.training.signal_log import SignalLog
from onesided.training.status import Observed, Presumed, Status, StatusChange, Voided
from onesided.utils.arrays import Flags, Floats, Integers, Objects
from onesided.utils.compiled import compiled_exactly
from onesided.utils.errors import refuse_rows

MAX_TYPICAL_THRESHOLD = 7.0
_MANY = 500
_NONE_FOUND: tuple[Any, Integers] = (None, np.empty(0, np.intp))

# What is kept of each accepted case besides its cells: the type, and the default. The names are stored.
_FACTS: dict[str, tuple[Any, Any]] = {
    "key": (object, ""),  # The id as text, or "" for a case of the history that came with none.
    "gain": (float, np.nan),
    "loss": (float, np.nan),
    "exposure": (float, np.nan),
    "requested": (float, np.nan),  # What it asked for, if it got another amount. Its cells then hold that amount.
    "position": (np.int64, 0),  # Its number among the decided cases, from 1. The history has 0.
    "explored": (bool, False),
    "decided_at": (float, np.nan),
    "status": (np.int8, Status.PENDING),
    "known_at": (float, np.nan),
    "profit": (float, np.nan),
    "maturity": (float, np.nan),  # In days, where each case has its own.
    "weight": (float, 1.0),  # How many cases it stands for, if the history is a sample or the store was thinned.
    "reported": (np.int64, 0),  # The store's count of reports when its label last changed.
    "reserved": (bool, False),  # Whether its exposure is held against the budget.
    "heard_until": (float, np.nan),  # For an open case that the latest book left out: see `Listed`.
    "resized": (bool, False),  # Whether its amount has been changed since its decision.
    "erased": (bool, False),  # Whether its cells are gone, so that it teaches nothing.
    # What its cells told of its money, once they are erased: see `Money`.
    "lent": (float, np.nan),
    "share": (float, 1.0),
    "revaluation": (float, 0.0),
}


@dataclass(frozen=True, eq=False)
class Recalled:
    """The event that a call names some cases, each of which from now on is in the store and stands only for itself.

    Attributes:
        ids: Those that stood for others too.
        cases, facts: Those that had left the store.
        ahead: Whether the call is a large load that is still to come, so that the store should not be thinned yet.
    """

    ids: Objects
    cases: Cases
    facts: dict[str, NDArray[Any]]
    ahead: bool = False


class CaseStore:
    """A row per accepted case, in the order of decision. `store["status"]` is one fact about all of them.

    A large desk thins its store to a weighted sample. A case that it calls back gets a new row at the end.

    Attributes:
        row_of: The row of each id.
        counts, absent: How many rows have each `Status`, and the totals of the cases that have none.
        decided: How many cases have been decided since the history, whether accepted or not.
        voided: How many of the withdrawn rows are left from reversed decisions.
        schema, formats: The columns of the cases so far, and how they are written.
        sample, rejected: A bounded sample of all cases seen, and one of the history's rejections.
        thresholds: The sum and the count of the logits of all break-evens seen.
        reported_at: The latest time up to which outcomes have been reported.
        book_at: The time of the latest report that listed all open cases.
        reports: How many reports have changed a label.
        corrected: The value of `reports` after the last one that overturned a known outcome.
        silent: The rows that are presumed good, and still hold a reserve.
        signals: The early signals on accepted cases.
    """

    def __init__(self) -> None:
        self.row_of: dict[str, int] = {}
        self.counts = np.zeros(len(Status.ALL), dtype=np.int64)
        self.absent = Absent()
        self.decided = 0
        self.voided = 0
        self.schema: Schema | None = None
        self.formats = ColumnFormats()
        self.sample = Sample()
        self.rejected = Sample()
        self.thresholds = (0.0, 0)
        self.reported_at = np.nan
        self.signals = SignalLog()
        self.book_at = np.nan
        self.reports = 0
        self.corrected = 0
        self.silent = np.empty(0, dtype=np.intp)
        self._found = _NONE_FOUND  # The last large array of ids, with their rows: one call asks for them many times.
        self._size = 0
        self._first_open = 0  # No earlier row is pending.
        self._ordered_from = 0  # From this row on, the times of decision do not fall.
        self._earliest_open = np.inf  # No pending case was decided before this time.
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

    @property
    def outcomes(self) -> int:
        """How many cases have an outcome."""
        return int((self.counts + self.absent.reported)[: Status.PENDING].sum())

    @property
    def left_out(self) -> Integers:
        """The rows of the pending cases that are missing from the latest full list of open cases."""
        (rows,) = (~np.isnan(self["heard_until"])).nonzero()
        return np.asarray(rows[self["status"][rows] == Status.PENDING])

    def find(self, keys: Collection[str]) -> Integers:
        """The rows of accepted cases. Refuses an id that belongs to none."""
        if keys is self._found[0]:
            return self._found[1]
        rows = np.fromiter(map(self.row_of.get, keys, repeat(-1)), np.intp, len(keys))
        unknown = rows < 0
        respelt = ids_respelt(compress(keys, unknown), self.row_of) if unknown.any() else {}

        def describe(key: str, _: str) -> str:
            if key in respelt:
                return (
                    f"{key!r} is not an accepted case, but {respelt[key]!r} is. Export the ids as text, not as numbers."
                )
            return f"{key!r} is not an accepted case. If it was accepted elsewhere, record that first."

        refuse_rows(unknown, keys, describe, "ids")
        if len(keys) > _MANY and isinstance(keys, np.ndarray):
            self._found = keys, rows
        return rows

    def pending_since(self, time: float) -> Integers:
        """The pending rows that were decided by `time`. While times come in order, the cost is that of the answer."""
        if not time >= self._earliest_open:
            return np.empty(0, dtype=np.intp)
        start = self._first_open
        times = self["decided_at"]
        status = self["status"]
        ordered_from = max(start, self._ordered_from)
        stop = ordered_from + times[ordered_from:].searchsorted(time, side="right")
        rows = slice(start, stop)
        is_pending = status[rows] == Status.PENDING
        next_in_order = times[stop] if stop < len(times) else np.inf
        self._earliest_open = np.fmin.reduce(times[rows][is_pending], initial=next_in_order)
        return start + np.flatnonzero(is_pending & (times[rows] <= time))

    def thresholds_with(self, threshold: Floats) -> tuple[float, int]:
        """`thresholds` with these logits added. Each is clipped, or a case with nothing to lose would rule the mean."""
        total, count = self.thresholds
        return _bounded_sum(float(total), threshold), count + len(threshold)

    def counts_after(self, change: StatusChange) -> NDArray[np.int64]:
        """`counts` as they would be after `change`."""
        before = self["status"][self.find(change.ids)]
        return self.counts + _tally(change.status) - _tally(before)

    def relabelled(self, change: StatusChange) -> tuple[Integers, bool]:
        """The rows whose label `change` would alter, and whether it overturns a known outcome of one."""
        rows = self.find(change.ids)
        before = self["status"][rows]
        outcome_before_or_after = np.minimum(before, change.status) <= Status.GOOD
        labelled = outcome_before_or_after | (change.status == Status.PRESUMED)
        altered = labelled & (before != change.status)
        overturned = bool((before[altered] <= Status.GOOD).any())
        return rows[altered], overturned

    def see(self, cases: Cases, formats: ColumnFormats, threshold: Floats) -> None:
        """Take note of cases, whether or not they are accepted."""
        self.schema = cases.schema
        self.formats = formats
        self.sample = self.sample.plus(cases)
        self.thresholds = self.thresholds_with(threshold)

    def unsee(self, draws: Floats, threshold: Floats) -> None:
        """Undo `see`, for the cases that have these draws in the sample and these break-evens."""
        total, count = self.thresholds
        self.sample = self.sample.without(draws)
        self.thresholds = _bounded_sum(float(total), -threshold), count - len(threshold)

    def add(self, batch: CaseBatch, **facts: Any) -> None:
        """Append accepted cases."""
        if batch.maturity is not None:
            facts["maturity"] = batch.maturity
        self.append(batch.cases, key=batch.keys, gain=batch.gain, loss=batch.loss, decided_at=batch.at, **facts)
        if batch.offers:
            self.resize(np.arange(len(self) - len(batch), len(self)), batch.offers)

    def resize(self, rows: Integers, offers: Offers) -> None:
        """Set what these cases are lent. An erased one's cells stay blank."""
        cells = self.cases.column(offers.column)
        request = self.as_requested(rows, offers.column).column(offers.column)
        is_other = ~np.isnan(offers.amount) & ~self["erased"][rows]
        cells[rows] = np.where(is_other, offers.amount, request)
        self["requested"][rows] = np.where(is_other, request, np.nan)
        self["gain"][rows] = offers.gain
        self["loss"][rows] = offers.loss
        self["exposure"][rows] = offers.exposure

    def offers(self, rows: Integers, column: str) -> Offers:
        """What these cases are lent now."""
        amount = np.where(np.isnan(self["requested"][rows]), np.nan, self.cases.column(column)[rows])
        return Offers(column, amount, self["gain"][rows], self["loss"][rows], self["exposure"][rows])

    def as_requested(self, rows: Integers, column: str | None) -> Cases:
        """These cases as they applied. `column` is that of their requests."""
        return with_amounts(self.cases[rows], column, self["requested"][rows])

    def append(self, cases: Cases, **facts: Any) -> None:
        """Append rows, in constant time each on average. Facts that are left out take their defaults."""
        start = self._size
        stop = self._size + len(cases)
        self._cells = self._cells.select(cases.schema)
        if stop > len(self._cells):
            capacity = max(stop, len(self._cells) * 3 // 2, 64)
            self._grow(capacity - len(self._cells))
        self._cells.numbers[start:stop] = cases.numbers
        self._cells.texts[start:stop] = cases.texts
        for name, values in facts.items():
            self._facts[name][start:stop] = values
        self.row_of.update(zip(self._facts["key"][start:stop], range(start, stop), strict=True))
        self.row_of.pop("", None)
        self.counts = self.counts + _tally(self._facts["status"][start:stop])
        self._earliest_open = np.fmin.reduce(self._facts["decided_at"][start:stop], initial=self._earliest_open)
        self._size = stop
        if "status" in facts and "reserved" in facts:
            self.voided = int(np.count_nonzero((self["status"] == Status.WITHDRAWN) & (self["key"] == "")))
            self.silent = np.flatnonzero(self["reserved"] & (self["status"] == Status.PRESUMED))
        times = self["decided_at"][max(start - 1, 0) :]
        ordered = times[1:] >= times[:-1]
        if not ordered.all():
            rows_after_last_fall = int(ordered[::-1].argmin())
            self._ordered_from = stop - 1 - rows_after_last_fall

    def update(self, change: StatusChange) -> None:
        """Apply a change of status, whose ids must be distinct."""
        rows = self.find(change.ids)
        status = self["status"]
        relabelled, overturned = self.relabelled(change)
        if len(relabelled):
            self.reports += 1
        self["reported"][relabelled] = self.reports
        if overturned:
            self.corrected = self.reports
        self.counts = self.counts + _tally(change.status) - _tally(status[rows])
        status[rows] = change.status
        self["profit"][rows] = change.profit
        self["known_at"][rows] = change.at
        if isinstance(change, Observed):
            self.reported_at = float(np.fmax.reduce(change.at, initial=self.reported_at))
        pending = change.status == Status.PENDING
        if isinstance(change, Presumed):
            self.silent = np.union1d(self.silent, rows[self["reserved"][rows]])
        else:
            self.set_reserved(rows, self["explored"][rows] & pending)
        if isinstance(change, Voided):
            self.erase(rows)
            self["key"][rows] = ""
            self.voided += len(rows)
            self._found = _NONE_FOUND
            for id in change.ids:
                del self.row_of[id]
        self._earliest_open = np.fmin.reduce(self["decided_at"][rows[pending]], initial=self._earliest_open)
        self._first_open = int(rows[pending].min(initial=self._first_open))
        if self._first_open < self._size and status[self._first_open] != Status.PENDING:
            self._first_open += int(np.append(status[self._first_open :] == Status.PENDING, True).argmax())

    def thin(self, weights: Floats) -> None:
        """Give the rows new weights. Those that get 0 leave the store, and count as `absent`."""
        stays = weights > 0
        self.absent = self.absent.plus(self["status"][~stays], self["decided_at"][~stays])
        self.signals = self.signals.renumbered(stays.cumsum() - 1)
        cases = self.cases[stays]
        facts = {name: values[stays] for name, values in self.facts.items()} | {"weight": weights[stays]}
        self._remove_rows_from(0)
        self.append(cases, **facts)

    def recall(self, event: Recalled) -> None:
        self["weight"][self.find(event.ids)] = 1
        if len(event.cases):
            self.absent = self.absent.plus(event.facts["status"], event.facts["decided_at"], sign=-1)
            self.append(event.cases, **event.facts)

    @contextmanager
    def as_if(self, event: Recalled) -> Iterator[None]:
        """Apply the event for the length of the block, so that a call can be planned on the cases that it names."""
        size = self._size
        absent = self.absent
        rows = self.find(event.ids)
        weights = self["weight"][rows]
        try:
            self.recall(event)
            yield
        finally:
            self._remove_rows_from(size)
            self.absent = absent
            self["weight"][rows] = weights

    def take_listing(self, ids: Objects, heard_until: Floats, book_at: float) -> None:
        """Apply a `Listed` event. It changes these cases' censoring times, so it counts as a correction."""
        self["heard_until"][self.find(ids)] = heard_until
        self.book_at = book_at
        if len(ids):
            self.count_correction()

    def count_correction(self) -> None:
        """Note that something which the model may have learned from no longer holds."""
        self.reports += 1
        self.corrected = self.reports

    def set_reserved(self, rows: Integers, reserved: Flags | bool) -> None:
        self["reserved"][rows] = reserved
        if reserved is True:
            self.silent = np.union1d(self.silent, rows)
        if len(self.silent):
            still_reserved = self["reserved"][self.silent]
            still_presumed = self["status"][self.silent] == Status.PRESUMED
            self.silent = self.silent[still_reserved & still_presumed]

    def widen(self, schema: Schema) -> None:
        """Add columns, which are empty for the cases so far."""
        self._cells = self._cells.select(schema)
        self.schema = schema

    def erase(self, rows: Integers) -> None:
        """Blank these cases' cells, and forget their signals."""
        self._cells.numbers[rows] = np.nan
        self._cells.texts[rows] = ""
        self["requested"][rows] = np.nan
        self["erased"][rows] = True
        self.signals = self.signals.without(rows)

    def _remove_rows_from(self, start: int) -> None:
        if start < self._size:
            self._found = _NONE_FOUND
        for key in self["key"][start:].tolist():
            self.row_of.pop(key, None)
        self.counts = self.counts - _tally(self["status"][start:])
        for name, (_, default) in _FACTS.items():
            self[name][start:] = default
        self._size = start
        self._first_open = min(self._first_open, start)
        self._ordered_from = min(self._ordered_from, start)

    def _grow(self, rows: int) -> None:
        self._cells = Cases.stack([self._cells, Cases.blank(self._cells.schema, rows)])
        for name, (dtype, default) in _FACTS.items():
            self._facts[name] = np.concatenate([self._facts[name], np.full(rows, default, dtype)])


def _tally(status: Integers) -> NDArray[np.int64]:
    return np.bincount(status, minlength=len(Status.ALL))


@compiled_exactly
def _bounded_sum(total: float, logits: Floats) -> float:
    """Add the clipped logits one by one, so that rounding does not depend on how the cases were split into calls."""
    for logit in logits:
        total += min(max(logit, -MAX_TYPICAL_THRESHOLD), MAX_TYPICAL_THRESHOLD)
    return float(total)
