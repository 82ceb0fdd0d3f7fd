"""One process's copy of the policy, kept in step with the ledger."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

import onesided
from onesided._base.errors import InputError
from onesided.live import ledger
from onesided.policies import Policy
from onesided.policies.core.events import Decided, Event, Refitted, Settled
from onesided.policies.core.policy import restored
from onesided.policies.core.replaying import replay

_LEAST_BACKLOG = 300


@dataclass(eq=False)
class Replica:
    """The policy after the entry numbered `entry`.

    Attributes:
        model: The entry in which the model last learned, which is its version.
        backlog: The work of replaying what has happened since the snapshot, in blocks of cases.
        release: The one that began to work out the model's steps, here or in the snapshots that led here.
    """

    policy: Policy
    entry: int = 1
    model: int = 1
    backlog: int = 0
    release: str = onesided.__version__

    @classmethod
    def rebuilt(cls, connection: sa.Connection, until: int) -> "Replica":
        """From the ledger alone."""
        for _, _, saved in ledger.entries(connection, 0, 1):
            replica = cls(restored(saved, "The desk"), backlog=_LEAST_BACKLOG)
            replica.catch_up(connection, until)
            return replica
        raise InputError("The ledger lacks its first entry. Restore a backup.")

    @classmethod
    def from_snapshot(cls, connection: sa.Connection, until: int) -> "Replica":
        """Raises `InputError` if there is none that can be used."""
        entry, model, release, saved = ledger.read_snapshot(connection)
        if entry > until:
            raise InputError("The snapshot is ahead of the ledger.")
        replica = cls(restored(saved, "The snapshot"), entry, model, release=release)
        replica.catch_up(connection, until)
        return replica

    def catch_up(self, connection: sa.Connection, until: int) -> None:
        for number, kind, stored in ledger.entries(connection, self.entry, until):
            if number != self.entry + 1:
                break
            if kind == "configure":
                self.policy._adopt(self.policy._among(self.policy._values() | stored))
                self.count(())
            else:
                self.count(replay(self.policy._planner, self.policy._state, stored))
        if self.entry != until:
            raise InputError(f"The ledger lacks entry {self.entry + 1}. Restore a backup.")

    def count(self, applied: tuple[Event, ...]) -> None:
        """Note that one more entry has been applied."""
        self.entry += 1
        self.backlog += 1
        for event in applied:
            if isinstance(event, Refitted):
                self.model, self.backlog = self.entry, self.backlog + 5
            elif isinstance(event, Decided | Settled):
                self.backlog += len(event.decisions if isinstance(event, Decided) else event.rows) // 32

    def wants_snapshot(self, *, closing: bool) -> bool:
        """A snapshot costs in proportion to the book, so a large book takes them more seldom."""
        return self.backlog >= (
            _LEAST_BACKLOG // 3 if closing else max(_LEAST_BACKLOG, len(self.policy._state.portfolio) // 200)
        )

    def saved(self) -> tuple[int, int, str, Any]:
        return self.entry, self.model, self.release, self.policy._saved()
