"""One process's copy of the policy, kept in step with the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

import onesided
from onesided.desk import ledger
from onesided.engine.events import Decided, Event, Promoted
from onesided.engine.planner import Planner
from onesided.engine.replay import replay
from onesided.policies import Policy
from onesided.policies.base import packed, planner_of, restored, set_guards
from onesided.training.status import StatusChange
from onesided.utils.errors import InputError

_MIN_BACKLOG = 300


@dataclass(eq=False)
class Replica:
    """The policy after the entry numbered `entry`.

    Attributes:
        model: The entry in which the model last learned, which is its version.
        backlog: The work of replaying what has happened since the snapshot, in blocks of cases.
        release: The version of onesided that began computing the model's updates. Snapshots carry it forward.
    """

    policy: Policy
    entry: int = 1
    model: int = 1
    backlog: int = 0
    release: str = onesided.__version__

    @property
    def planner(self) -> Planner:
        return planner_of(self.policy)

    @classmethod
    def rebuilt(cls, connection: sa.Connection, until: int) -> "Replica":
        """Replay the ledger from its first entry."""
        for _, _, saved in ledger.entries(connection, 0, 1):
            replica = cls(restored(saved, "The desk"), backlog=_MIN_BACKLOG)
            replica.catch_up(connection, until)
            return replica
        raise InputError("The ledger lacks its first entry. Restore a backup.")

    @classmethod
    def from_snapshot(cls, connection: sa.Connection, until: int) -> "Replica":
        """Start from the snapshot. Raises `InputError` if there is none that can be used."""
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
                set_guards(self.policy, stored)
                self._advance(())
            else:
                self._advance(replay(self.planner, stored))
        if self.entry != until:
            raise InputError(f"The ledger lacks entry {self.entry + 1}. Restore a backup.")

    def apply(self, entry: ledger.Entry, events: Sequence[Event]) -> None:
        """Apply an entry that this process has just written."""
        if entry.kind == "configure":
            set_guards(self.policy, entry.events)
        self.planner.state.apply(*events)
        self._advance(events)

    def _advance(self, applied: Sequence[Event]) -> None:
        """Note that one more entry has been applied."""
        self.entry += 1
        self.backlog += 1
        for event in applied:
            if isinstance(event, Promoted):
                self.model, self.backlog = self.entry, self.backlog + 5
            elif isinstance(event, Decided | StatusChange):
                self.backlog += len(event.decisions if isinstance(event, Decided) else event.ids) // 32

    def wants_snapshot(self, *, closing: bool) -> bool:
        """Say whether a snapshot is due. Its cost grows with the case store, so a large one takes them less often."""
        return self.backlog >= (_MIN_BACKLOG // 3 if closing else max(_MIN_BACKLOG, len(self.planner.store) // 200))

    def saved(self) -> tuple[int, int, str, Any]:
        return self.entry, self.model, self.release, packed(self.policy)
