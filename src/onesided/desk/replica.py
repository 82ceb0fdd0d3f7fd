"""One process's copy of the policy, kept in step with the ledger."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

import onesided
from onesided.desk import clock
from onesided.desk.ledger import entries, snapshots
from onesided.engine.events import Decided, Event, Learned, Promoted, Thinned, TimePassed
from onesided.engine.planner import Planner
from onesided.engine.replay import replay
from onesided.engine.view import PolicyView
from onesided.policies import Policy
from onesided.policies.base import packed, planner_of, restored, set_options, view_of
from onesided.training.case_store import CaseStore, Recalled
from onesided.training.registry import NoRegistry, Record
from onesided.training.status import StatusChange, Voided
from onesided.training.version import ModelVersion
from onesided.utils.errors import InputError

_MIN_BACKLOG = 300
_OWN_MODEL_GROWTH = 1.05
"""The ledger holds a user's own model as the data of its fit. So it is refitted only once the labels have grown so."""


class Fetched(NamedTuple):
    """The `accepts` that the ledger had among the ids `asked`. They hold until a case leaves the store."""

    asked: set[str]
    accepts: CaseStore


@dataclass(eq=False)
class Replica:
    """The policy after the entry numbered `entry`. It keeps no registry, since the ledger has the versions.

    Attributes:
        digest: That entry's digest, by which a restored database is told from the one that was left.
        timed_at: The clock's time, in days, when an entry last moved the desk's time; NaN if none has.
        release: The version of onesided that began computing the model's updates. Snapshots carry it forward.
        backlog: The work of replaying what has happened since the snapshot, in blocks of cases.
        simulated: Whether the desk may run ahead of the clock.
        staying, decided_before: For thinning: how many rows could not leave the store when that was last counted, and
            how many cases were decided before the ledger began.
        thinnings: How often this replica has been thinned. A model that was fitted before that knows other rows.
        recalling: Whether cases have been called back for a load that is still to come.
        fetched: The cases that were last called back, so that a file's check and its load read them only once.
    """

    policy: Policy
    entry: int = 1
    digest: str | None = None
    timed_at: float = np.nan
    release: str = onesided.__version__
    backlog: int = 0
    simulated: bool = False
    staying: int = 0
    decided_before: int | None = None
    thinnings: int = 0
    recalling: bool = False
    fetched: Fetched | None = None

    def __post_init__(self) -> None:
        if self.planner.own_model:
            self.planner.trainer = replace(self.planner.trainer, min_growth=_OWN_MODEL_GROWTH)

    @property
    def planner(self) -> Planner:
        return planner_of(self.policy)

    @property
    def view(self) -> PolicyView:
        return view_of(self.policy)

    @classmethod
    def at_start(cls, connection: sa.Connection, model: Any) -> "Replica":
        """The policy that the desk was created with. `model` is the user's own, if the desk has one."""
        for row, saved in entries.entries(connection, 0, 1):
            policy = _restored(saved, model)
            return cls(policy, digest=row.digest, backlog=_MIN_BACKLOG)
        raise InputError("The ledger lacks its first entry. Restore a backup.")

    @classmethod
    def rebuilt(cls, connection: sa.Connection, until: int, model: Any) -> "Replica":
        """Replay the ledger from its first entry."""
        replica = cls.at_start(connection, model)
        replica.catch_up(connection, until)
        return replica

    @classmethod
    def of_saved(cls, value: Sequence[Any], model: Any) -> "Replica":
        """Undo `saved`."""
        policy, *facts = value
        return cls(_restored(policy, model), *facts)

    @classmethod
    def from_snapshot(cls, connection: sa.Connection, until: int, model: Any) -> "Replica":
        """Start from the snapshot. Raises `InputError` if there is none that can be used."""
        replica = cls.of_saved(snapshots.read(connection), model)
        if not replica.belongs_to(connection, until):
            raise InputError("The snapshot is not of this ledger.")
        replica.catch_up(connection, until)
        return replica

    def belongs_to(self, connection: sa.Connection, until: int) -> bool:
        return self.entry <= until and self.digest == entries.digest_of(connection, self.entry)

    def catch_up(self, connection: sa.Connection, until: int) -> None:
        """Replay the entries up to `until`."""
        for row, stored in entries.entries(connection, self.entry, until):
            self.replay(row, stored, partial(entries.records_in, connection, row.number))
        self._require_entry(until)

    def replay(self, row: sa.Row[Any], stored: Sequence[Any], recorded: Callable[[], list[Record]]) -> None:
        """Replay the next entry. `recorded` fetches the model versions that it made."""
        self._require_entry(row.number - 1)
        set_options(self.policy, stored)
        self._advance(replay(self.planner, stored, recorded), row.digest, row.written_at)

    def apply(self, events: Sequence[Event], digest: str) -> None:
        """Apply the entry that this process has just written."""
        set_options(self.policy, events)
        self.planner.state.apply(*events)
        self._advance(events, digest, clock.today())

    def checked_times(self, at: Any) -> Any:
        return clock.checked(at, self.planner.state.time, simulated=self.simulated)

    def present(self) -> float:
        """The desk's time, plus that which has passed since it was set. In a replay of the past it is not today."""
        time = self.planner.state.time
        if np.isnan(self.timed_at):
            return float(np.fmax(clock.today(), time))
        return time + max(clock.today() - self.timed_at, 0)

    def look_up(self, connection: sa.Connection, number: Any) -> ModelVersion:
        return self.view.look_up(number, partial(entries.record, connection))

    def wants_snapshot(self, *, closing: bool) -> bool:
        """Say whether a snapshot is due. Its cost grows with the case store, so a large one takes them less often."""
        return self.backlog >= (_MIN_BACKLOG // 3 if closing else max(_MIN_BACKLOG, len(self.planner.store) // 200))

    def saved(self) -> tuple[Any, ...]:
        return packed(self.policy), self.entry, self.digest, self.timed_at, self.release

    def _require_entry(self, number: int) -> None:
        if self.entry != number:
            raise InputError(f"The ledger lacks entry {self.entry + 1}. Restore a backup.")

    def _advance(self, applied: Sequence[Event], digest: str | None, written_at: float) -> None:
        """Note that one more entry has been applied."""
        self.entry += 1
        self.digest = digest
        self.backlog += 1
        if not any(isinstance(event, Decided) for event in applied):
            self.recalling = any(isinstance(event, Recalled) and event.ahead for event in applied)
        for event in applied:
            if isinstance(event, Thinned | Voided):
                self.fetched = None
            if isinstance(event, Learned | Promoted):
                self.backlog += 5
            elif isinstance(event, Decided | StatusChange):
                self.backlog += len(event.decisions if isinstance(event, Decided) else event.ids) // 32
            elif isinstance(event, TimePassed):
                self.timed_at = written_at
            elif isinstance(event, Thinned):
                self.thinnings += 1


def _restored(saved: Any, model: Any) -> Policy:
    return restored(saved, "The desk", model, registry=NoRegistry())
