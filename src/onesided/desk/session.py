"""One process's use of a desk: catch up with the ledger, plan, commit, and only then apply."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from onesided.desk import ledger
from onesided.desk.calls import Plan
from onesided.desk.database import Database
from onesided.desk.replica import Replica
from onesided.utils.errors import InputError, StorageError, notify


class Session:
    """Keeps a `Replica` in step with the database. Any number of threads may share it."""

    def __init__(self, database: Database) -> None:
        self.database, self._lock = database, threading.RLock()
        self._replica: Replica | None = None
        self._identity = ""

    @contextmanager
    def reading(self) -> Iterator[tuple[sa.Connection, Replica]]:
        """Yield a connection and the replica, both as of one moment."""
        with self._lock, self.database.reading() as connection:
            yield connection, self._synced_replica(connection)

    def write(self, plan: Callable[..., Plan], *arguments: Any) -> Any:
        """Call `plan(connection, replica, *arguments)` under the write lock, commit, and return its answer."""
        with self._lock:
            if self._replica is None:  # The slow part of opening must not hold up other writers.
                with self.reading():
                    pass
            with self.database.writing() as connection:
                replica = self._synced_replica(connection)
                entry, events, answer = plan(connection, replica, *arguments)
                if entry is None:
                    return answer
                ledger.append(connection, replica.entry + 1, entry)
            self._replica = None
            replica.apply(entry, events)
            self._replica = replica
            self._snapshot(closing=False)
            return answer

    def table_options(self) -> dict[str, Any]:
        """Return the options for reading the user's files that were stored when the desk was created."""
        with self.database.reading() as connection:
            return dict(json.loads(ledger.head(connection).table_options))

    def close(self) -> None:
        with self._lock:
            self._snapshot(closing=True)
            self.database.close()

    def _synced_replica(self, connection: sa.Connection) -> Replica:
        """Bring the replica up to date. It is detached meanwhile, so an interruption cannot leave it half updated."""
        head, replica, self._replica = ledger.head(connection), self._replica, None
        if replica and head.identity == self._identity and replica.entry <= head.entry:
            replica.catch_up(connection, head.entry)
        else:
            try:
                replica = Replica.from_snapshot(connection, head.entry)
            except InputError:
                replica = Replica.rebuilt(connection, head.entry)
        self._replica, self._identity = replica, head.identity
        return replica

    def _snapshot(self, *, closing: bool) -> None:
        if self._replica and self._replica.wants_snapshot(closing=closing):
            self._replica.backlog, data = 0, ledger.encoded(self._replica.saved(), compress=False)
            try:
                with self.database.writing() as connection:
                    ledger.write_snapshot(connection, data)
            except StorageError as error:
                notify(f"All is recorded, but no snapshot could be written, so opening may be slow. {error}")
