"""Erasure: removing cases' cells from the ledger's rows and events, and from the snapshot."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

import numpy as np
import sqlalchemy as sa

from onesided.data.cases import Cases, Schema
from onesided.data.formats import ColumnFormats
from onesided.data.sample import Sample
from onesided.desk import clock, journal, ledger, snapshots
from onesided.desk.calls import entry_of
from onesided.desk.replica import Replica
from onesided.desk.schema import DECISIONS, ENTRIES, HEAD, VERSIONS
from onesided.desk.session import Session
from onesided.engine import arguments
from onesided.engine.events import Decided, Erased, Event, Learned, Promoted, SignalsReceived
from onesided.engine.versions import logged
from onesided.models.own.wrapper import TrainingData
from onesided.options.groups import RetentionOptions
from onesided.policies.base import restored
from onesided.policies.saving import SavedState, saved_state
from onesided.training.signal_log import SignalLog
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Flags, Integers
from onesided.utils.errors import InputError, notify, refuse_rows

_OWN_MODEL = (
    "The ledger holds your own model as its training data, which erasure reaches too. Versions that learned from "
    "these cases then score differently, even an approved one: compare and approve the model again."
)


def erase(session: Session, ids: Any, older_than: Any, by: Any, note: Any, *, dry_run: bool) -> int:
    """Erase the named cases and those older than a time, and return how many were not erased already."""
    if ids is None and older_than is None:
        raise InputError("Name the cases to erase by their ids, or by older_than (--older-than).")
    keys = [] if ids is None else journal.keys_of(arguments.as_list(ids, "ids"))
    cutoff, about = cutoff_of(older_than), {"by": logged(np.nan, by, note).by, "note": note}
    with session.lock:
        session.current()
        with (session.database.reading if dry_run else session.database.writing)() as connection:
            replica = session.synced(connection, ledger.head(connection))
            erased, entries, whole_history = _chosen(connection, replica, keys, cutoff)
            count = len(erased.ids) + len(erased.unnamed)
            if (count or whole_history) and replica.planner.own_model:
                notify(_OWN_MODEL)
            if (count or whole_history) and not dry_run:
                _rewrite(connection, session, replica, erased, entries, whole_history, about | {"cases": count})
        if not dry_run:
            session.database.purge()  # Also with nothing to erase, since an earlier call may have been cut short here.
    return count


def cutoff_of(older_than: Any) -> float:
    """Return the time, by the clock, before which a case is older than that."""
    age = RetentionOptions(older_than=older_than).older_than
    return float(clock.today() - age / timedelta(days=1)) if age else -np.inf


def _chosen(
    connection: sa.Connection, replica: Replica, keys: list[str], cutoff: float
) -> tuple[Erased, set[int], bool]:
    """Return the cases to erase, the entries that decided them, and whether the history's samples must go too.

    A case is as old as its last decision. One without a date is taken to be as old as the desk.
    """
    store = replica.planner.store
    created = connection.scalar(sa.select(ENTRIES.c.written_at).where(ENTRIES.c.number == 1))
    named = ledger.rows_of(connection, DECISIONS, keys, "id", "entry", "salt")
    known = {row.id for row in named}
    strange = [key not in known and key not in store.row_of for key in keys]
    refuse_rows(strange, keys, lambda id, _: f"The desk has no case with the id {id!r}, so nothing was erased.", "ids")
    decided = [row for row in named if row.salt]
    if np.isfinite(cutoff):
        old = sa.select(DECISIONS.c.id).group_by(DECISIONS.c.id).having(sa.func.max(DECISIONS.c.at) < cutoff)
        columns = sa.select(*DECISIONS.c["id", "entry"])
        decided += connection.execute(columns.where(DECISIONS.c.id.in_(old), DECISIONS.c.salt != "")).all()
    first = ledger.events_of(connection, 1)["state"]
    start = saved_state(first)
    held = np.zeros(len(store), dtype=bool)
    held[: len(start.accepted[0])] = np.nan_to_num(store["decided_at"], nan=created)[: len(start.accepted[0])] < cutoff
    held[store.find([key for key in keys if key in store.row_of])] = True
    held &= ~store["erased"]
    ids = dict.fromkeys([*(row.id for row in decided), *filter(None, store["key"][held].tolist())])
    erased = Erased(np.array(list(ids), dtype=object), np.flatnonzero(held & (store["key"] == "")))
    whole_history = np.fmin(created, start.time) < cutoff and any(len(cases) for cases, _ in start.sample.parts)
    return erased, {row.entry for row in decided}, bool(whole_history)


def _rewrite(
    connection: sa.Connection,
    session: Session,
    replica: Replica,
    erased: Erased,
    decided_in: set[int],
    whole_history: bool,
    note: dict[str, Any],
) -> None:
    planner, head, ids = replica.planner, ledger.head(connection), set(erased.ids.tolist())
    state, store = planner.state, planner.store
    rows = np.r_[store.find([id for id in ids if id in store.row_of]), erased.unnamed]
    first = ledger.events_of(connection, 1)
    start, schema = saved_state(first["state"]), store.schema or Schema((), ())
    doomed = [store.cases[rows], *[start.sample.cases(schema), start.rejected.cases(schema)] * whole_history]
    for number in decided_in:
        batches = (event.batch for event in ledger.events_of(connection, number) if isinstance(event, Decided))
        doomed += [batch.cases[_among(batch.keys, ids)] for batch in batches]
    scrub = _Scrubber(ids, rows, Cases.stack([*doomed, Cases.blank(schema)]))

    # Version 1 of the format repeated all spellings in each entry, and a user's own model is stored as its cases.
    until = head.entry if planner.own_model else 0 if head.erased else head.settings.get("last_of_version_1", 0)
    signalled = connection.scalars(sa.select(ENTRIES.c.number).where(ENTRIES.c.kind == "signal"))
    _put(connection, ENTRIES.c.events, 1, first | {"state": scrub.state(start)})
    for number in {*decided_in, *signalled, *range(2, until + 1)}:
        if isinstance(stored := ledger.events_of(connection, number), tuple):
            _put(connection, ENTRIES.c.events, number, tuple(map(scrub.event, stored)))
    for number in connection.scalars(sa.select(VERSIONS.c.version)).all() if planner.own_model else ():
        _put(connection, VERSIONS.c.model, number, scrub.version(ledger.record(connection, number)))
    if ids:
        theirs = DECISIONS.update().where(DECISIONS.c.id == sa.bindparam("erased_id")).values(journal.ERASED)
        connection.execute(theirs, [{"erased_id": id} for id in ids])

    # A replay can no longer repeat the model's steps on these cases, so the entry holds the model as it now stands.
    events: list[Event] = [erased]
    events += [Learned(state.learner, state.memory, "fit", state.version is state.learner)] if state.learner else []
    entry = entry_of("erase", events, replica, note=note)
    entry.events = tuple(map(scrub.event, entry.events))
    head = ledger.append(connection, head, entry)
    connection.execute(HEAD.update(), {"erased": head.entry})
    saved, *facts = replica.saved()
    cleaned = Replica(restored(saved | {"state": scrub.state(saved["state"])}, "The desk", session.model), *facts)
    cleaned.catch_up(connection, head.entry)
    snapshots.replace_all(connection, head.entry, cleaned.saved())


def _put(connection: sa.Connection, column: sa.Column[Any], key: int, value: Any) -> None:
    (primary,) = column.table.primary_key
    connection.execute(column.table.update().where(primary == key), {column.name: ledger.encoded(value)})


def _among(keys: Collection[str], ids: Collection[str]) -> Flags:
    return np.array([key in ids for key in keys], dtype=bool)


def _blanked(cases: Cases, rows: Flags) -> Cases:
    return Cases(cases.schema, np.where(rows[:, None], np.nan, cases.numbers), np.where(rows[:, None], "", cases.texts))


def _contents(cases: Cases) -> list[tuple[Any, ...]]:
    return list(zip(map(bytes, np.nan_to_num(cases.numbers + 0.0, nan=np.inf)), map(tuple, cases.texts), strict=True))


@dataclass(frozen=True, eq=False)
class _Scrubber:
    """Removes some cases from stored values: by their ids or store rows, and where there are none, by their cells."""

    ids: set[str]
    rows: Integers
    cases: Cases
    _known: dict[Schema, set[tuple[Any, ...]]] = field(default_factory=dict)

    def event(self, event: Any) -> Any:
        match event:
            case Decided(batch=batch):
                cases = _blanked(batch.cases, _among(batch.keys, self.ids))
                return replace(event, batch=replace(batch, cases=cases, formats=ColumnFormats(batch.formats.styles)))
            case SignalsReceived(ids=ids, cells=cells):
                return replace(event, cells=_blanked(cells, _among(ids, self.ids)))
            case Learned(version) | Promoted(version):
                return replace(event, version=self.version(version))
        return event

    def version(self, version: Any) -> Any:
        if not (isinstance(version, ModelVersion) and isinstance(data := version.model, TrainingData)):
            return version
        doomed = self._holds(data.rows.cases)
        rows = replace(data.rows, cases=_blanked(data.rows.cases, doomed)) if doomed.all() else data.rows[~doomed]
        sample, rejected = (cases[~self._holds(cases)] for cases in (data.sample, data.rejected))
        return replace(version, model=replace(data, rows=rows, sample=sample, rejected=rejected))

    def state(self, saved: SavedState) -> SavedState:
        (cases, facts), (records, passing) = saved.accepted, saved.registry
        cases = _blanked(cases, np.isin(np.arange(len(cases)), self.rows))
        sample, rejected, signals = (
            self._sample(saved.sample),
            self._sample(saved.rejected),
            saved.signals.without(self.rows),
        )
        kept = [cases, *(part for each in (sample, rejected) for part, _ in each.parts)]
        return replace(
            saved,
            accepted=(cases, facts),
            sample=sample,
            rejected=rejected,
            formats=_spelt_in(saved.formats, kept),
            signals=SignalLog(signals.parts, _spelt_in(signals.formats, [part[2] for part in signals.parts])),
            learner=self.version(saved.learner),
            version=self.version(saved.version),
            registry=(tuple(map(self.version, records)), passing),
            check=None,
        )

    def _sample(self, sample: Sample) -> Sample:
        parts = tuple((_blanked(cases, self._holds(cases)), draws) for cases, draws in sample.parts)
        return replace(sample, parts=parts).without_blanks()

    def _holds(self, cases: Cases) -> Flags:
        if cases.schema not in self._known:
            self._known[cases.schema] = set(_contents(self.cases.select(cases.schema)))
        return np.array([row in self._known[cases.schema] for row in _contents(cases)], dtype=bool)


def _spelt_in(formats: ColumnFormats, kept: list[Cases]) -> ColumnFormats:
    """Keep only the spellings that some remaining case has."""
    spellings = {}
    for name, known in formats.spellings.items():
        used = {cell for cases in kept if name in cases.schema.textual for cell in cases.column(name).tolist()}
        spellings[name] = {folded: spelling for folded, spelling in known.items() if spelling in used}
    return ColumnFormats(formats.styles, spellings)
