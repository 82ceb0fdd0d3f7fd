"""One process's use of a desk: catch up with the ledger, plan, commit, and only then apply."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from onesided.desk import thinning
from onesided.desk.batches import LOADS
from onesided.desk.calls import Plan, moved
from onesided.desk.ledger import entries, snapshots
from onesided.desk.ledger.database import Database
from onesided.desk.ledger.entries import Entry, Head
from onesided.desk.replica import Replica
from onesided.models.protocols import Model
from onesided.policies.saving import MissingModelError
from onesided.utils.errors import InputError, StorageError, notify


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

    def current(self) -> Replica:
        """Return the replica, brought up to date. Without the `lock`, read only those parts that never change."""
        with self.reading() as (_, replica):
            return replica

    def write(self, plan: Callable[..., Plan], *arguments: Any) -> Any:
        """Call `plan(connection, replica, *arguments)` under the write lock, commit, and return its answer."""
        return self.load(plan, *arguments).plan.answer

    def load(
        self, plan: Callable[..., Plan], *arguments: Any, note: Mapping[str, Any] | None = None, dry_run: bool = False
    ) -> Written:
        """As `write`, with more for the entry's note. A dry run only plans."""
        with self.lock:
            if self._replica is None or dry_run:  # The slow part of opening must not hold up other writers.
                with self.reading() as (connection, replica):
                    if dry_run:
                        with replica.planner.without_learning():
                            return Written(plan(connection, replica, *arguments), None)
            with self.database.writing() as connection:
                replica = self.synced(connection, head := entries.head(connection))
                planned = plan(connection, replica, *arguments)
                if planned.entry is None:
                    return Written(planned, None)
                if note or planned.entry.kind in LOADS:
                    moves = {"moved": moved(replica.planner.state, planned.events)}
                    planned.entry.note = {**(planned.entry.note or {}), **(note or {}), **moves}
                if planned.recall:
                    head = recall = entries.append(connection, head, Entry("recall", (planned.recall,)))
                head = entries.append(connection, head, planned.entry)
            self._replica = None
            if planned.recall:
                replica.apply([planned.recall], recall.digest)
            replica.apply(planned.events, head.digest)
            self._replica = replica
            if not is_served(head):
                self.thin()
                self.snapshot()
            return Written(planned, head.entry)

    def head(self) -> Head:
        with self.database.reading() as connection:
            return entries.head(connection)

    def thin(self) -> None:
        """Thin the store, if that is due."""
        with self.lock:
            if self._replica and thinning.may_be_due(self._replica):
                with suppress(StorageError):  # The call before it is recorded, and the next one tries again.
                    self.write(thinning.thin)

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
