"""One process's use of a desk: catch up with the ledger, plan, commit, and only then apply."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from onesided.desk import calls, thinning
from onesided.desk.batches import LOADS
from onesided.desk.calls import Plan, moved
from onesided.desk.ledger import entries, finishing, snapshots
from onesided.desk.ledger.database import Database
from onesided.desk.ledger.entries import Entry, Head
from onesided.desk.ledger.reports import Reports
from onesided.desk.replica import Replica
from onesided.engine.events import Event
from onesided.models.protocols import Model
from onesided.policies.saving import MissingModelError
from onesided.utils.errors import InputError, Notice, StorageError, notify

_RECALLED_AT_ONCE = 1000


class Written(NamedTuple):
    """A plan that was carried out, and the number of its entry; None if nothing was written."""

    plan: Plan
    number: int | None


class Session:
    """Keeps a `Replica` in step with the database. Any number of threads may share it.

    Attributes:
        model: The user's own model, unfitted, if the desk has one.
        lock: Is held while the replica is in use.
        handed_over: As in `Planner`.
    """

    def __init__(self, database: Database, model: Any = None) -> None:
        self.database = database
        self.model = model
        self.handed_over: dict[int, Model] = {}
        self._replica: Replica | None = None
        self._lock = threading.RLock()
        self._process = os.getpid()

    @property
    def lock(self) -> threading.RLock:
        if self._process != os.getpid():  # After a fork, the thread that held the lock is gone.
            self._lock = threading.RLock()
            self._process = os.getpid()
        return self._lock

    @contextmanager
    def reading(self) -> Iterator[tuple[sa.Connection, Replica]]:
        """Yield a connection and the replica, both as of one moment. This process's other calls wait meanwhile."""
        with self.lock, self.database.reading() as connection:
            yield connection, self.synced(connection, entries.head(connection))

    @contextmanager
    def reading_rows(self) -> Iterator[tuple[sa.Connection, Replica]]:
        """As `reading`, at a moment when the table `reports` is complete."""
        with self.lock, finishing.reading(self.database) as connection:
            yield connection, self.synced(connection, entries.head(connection))

    def current(self) -> Replica:
        """Return the replica, brought up to date. Without the `lock`, read only those parts that never change."""
        with self.reading() as (_, replica):
            return replica

    def write(self, plan: Callable[..., Plan], *arguments: Any) -> Any:
        """Call `plan(connection, replica, *arguments)` under the write lock, commit, and return its answer."""
        return self.load(plan, *arguments).plan.answer

    def load(
        self,
        plan: Callable[..., Plan],
        *arguments: Any,
        note: Mapping[str, Any] | None = None,
        dry_run: bool = False,
        outcomes: int = 0,
    ) -> Written:
        """As `write`, with more for the entry's note. A dry run only plans. With many `outcomes`, it is rehearsed."""
        with self.lock:
            if dry_run:
                return Written(self._dry_run(plan, arguments), None)
            if self._replica is None:  # The slow part of opening must not hold up other writers.
                self.current()
            rehearsed = self._rehearsed(plan, arguments) if outcomes > entries.MAX_REPORTS else Reports()
            planned, head = self._commit(plan, arguments, note, rehearsed)
        if planned.entry is None:
            return Written(planned, None)
        with suppress(StorageError):  # The call is recorded, and what is left is done by the next that needs it.
            if head.unfinished == head.entry:
                finishing.write_rows(self.database, head.entry, planned.entry.reports)
            if not is_served(head):
                self.thin()
                self.snapshot()
        return Written(planned, head.entry)

    def _dry_run(self, plan: Callable[..., Plan], arguments: Sequence[Any]) -> Plan:
        with self.reading() as (connection, replica), replica.planner.without_learning():
            return plan(connection, replica, *arguments)

    def _rehearsed(self, plan: Callable[..., Plan], arguments: Sequence[Any]) -> Reports:
        """Do the slow parts of a large load ahead of the write lock. They still hold if only decisions come between."""
        finishing.finish(self.database)
        with warnings.catch_warnings(action="ignore", category=Notice):
            entry, _, _, recall = self._dry_run(plan, arguments)
        if entry is None:
            return Reports()
        named = [*recall.ids, *recall.facts["key"]] if recall else []
        for start in range(0, len(named), _RECALLED_AT_ONCE):
            self._commit(calls.recall, [named[start : start + _RECALLED_AT_ONCE]], None, Reports())
            finishing.give_way()
        return entry.reports.prepared()

    def _commit(
        self, plan: Callable[..., Plan], arguments: Sequence[Any], note: Mapping[str, Any] | None, rehearsed: Reports
    ) -> tuple[Plan, Head]:
        """Plan under the write lock, write the entry, and only then apply its events."""
        with self.database.writing() as connection:
            head = entries.head(connection)
            replica = self.synced(connection, head)
            planned = plan(connection, replica, *arguments)
            entry = planned.entry
            if entry is None:
                return planned, head
            if note or entry.kind in LOADS:
                moves = {"moved": moved(replica.planner.state, planned.events)}
                entry.note = {**(entry.note or {}), **(note or {}), **moves}
            if rehearsed.is_like(entry.reports):
                entry.reports = rehearsed
            written: list[tuple[Sequence[Event], str]] = []
            if planned.recall:
                head = entries.append(connection, head, Entry("recall", (planned.recall,)))
                written.append(([planned.recall], head.digest))
            head = entries.append(connection, head, entry)
            written.append((planned.events, head.digest))
        self._replica = None
        for events, digest in written:
            replica.apply(events, digest)
        self._replica = replica
        return planned, head

    def thin(self) -> None:
        """Thin the store, if that is due."""
        with self.lock:
            if self._replica and thinning.may_be_due(self._replica):
                finishing.finish(self.database)
                self._commit(thinning.thin, (), None, Reports())

    def head(self) -> Head:
        with self.database.reading() as connection:
            return entries.head(connection)

    def snapshot(self, *, closing: bool = False) -> None:
        """Write a snapshot, if one is due."""
        with self.lock:
            replica = self._replica
            if replica and replica.wants_snapshot(closing=closing):
                replica.backlog = 0
                try:
                    snapshots.write(self.database.writing, replica.entry, replica.saved())
                except StorageError as error:
                    notify(
                        "no-snapshot",
                        f"All is recorded, but no snapshot could be written, so opening may be slow. {error}",
                    )

    def close(self) -> None:
        with self.lock:
            if self._replica and not self._replica.planner.deferring:
                self.snapshot(closing=True)
            self.database.close()

    def synced(self, connection: sa.Connection, head: Head) -> Replica:
        """Bring the replica up to date. It is detached meanwhile, so an interruption cannot leave it half updated."""
        replica = self._replica
        self._replica = None
        if replica and replica.digest != head.digest:
            if head.erased <= replica.entry and replica.belongs_to(connection, head.entry):
                replica.catch_up(connection, head.entry)
            else:
                replica = None
        if replica is None:
            try:
                replica = Replica.from_snapshot(connection, head.entry, self.model)
            except MissingModelError:
                raise
            except InputError:
                replica = Replica.rebuilt(connection, head.entry, self.model)
            replica.simulated = head.settings.get("simulated", False)
            replica.planner.handed_over = self.handed_over
        replica.planner.deferring = is_served(head)
        self._replica = replica
        return replica


def is_served(head: Head) -> bool:
    """Whether a service is doing the slow learning and the snapshots, so that no call need."""
    return head.trainer_until > time.time()
