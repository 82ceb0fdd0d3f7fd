"""Rewriting the entries that version 1 of the format wrote, as today's events."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import sqlalchemy as sa

from onesided.data.formats import ColumnFormats
from onesided.desk.ledger import entries
from onesided.desk.ledger.schema import ENTRIES
from onesided.desk.replica import Replica
from onesided.engine.events import Change, Decided, Learned, NoLongerExplored, ReservesReleased
from onesided.engine.planner import Planner
from onesided.engine.replay import Stepped, snapshot_after
from onesided.policies.base import planned_options
from onesided.storage.upgrades import OldPresumed, OldRefit, OldReopened
from onesided.training.registry import Record, record_of
from onesided.training.status import Presumed, Reopened, StatusChange
from onesided.training.trainer import lineage_of
from onesided.training.version import ModelVersion


def rewrite(
    connection: sa.Connection, replica: Replica, last: int, *, has_versions: bool
) -> Iterator[tuple[sa.Row[Any], list[Record]]]:
    """Rewrite and replay the entries up to `last`. Yields each one's row, with the model versions that it made.

    Args:
        replica: The desk's policy at its start.
        has_versions: Whether a migration to version 2 has recorded those versions. If not, they are worked out.
    """
    for row, stored in entries.entries(connection, 1, last):
        events = _converted(replica, row, stored)
        records = entries.records_in(connection, row.number) if has_versions else _versions(replica.planner, events)
        connection.execute(ENTRIES.update().where(ENTRIES.c.number == row.number), {"events": entries.encoded(events)})
        replica.replay(row, events, records.copy)
        yield row, records


def _converted(replica: Replica, row: sa.Row[Any], stored: Any) -> tuple[Any, ...]:
    if isinstance(stored, dict):  # A change of options was stored as the changed guards alone.
        with warnings.catch_warnings(action="ignore"):
            events, _ = planned_options(replica.policy, Change(row.written_at, None, None, stored))
        return tuple(events)
    converted: list[Any] = []
    for event in stored:
        converted += _as_today(replica.planner, event, converted)
    return tuple(converted)


def _as_today(planner: Planner, event: Any, earlier: list[Any]) -> list[Any]:
    """Convert one event, given the `earlier` ones of its entry, which are converted already."""
    match event:
        case None:
            return [Stepped()]
        case Decided(batch=batch):  # Each repeated all spellings so far, which erasure would have had to search.
            return [replace(event, batch=replace(batch, formats=ColumnFormats(batch.formats.styles)))]
        case OldPresumed(rows, status, profit, at):
            ids = _ids_in(planner, rows)
            return [Presumed(ids, status, profit, at), ReservesReleased(ids)]
        case OldReopened(rows, status, profit, at):
            ids = _ids_in(planner, rows)
            return [Reopened(ids, status, profit, at), NoLongerExplored(ids)]
        case StatusChange(ids=rows):
            return [replace(event, ids=_ids_in(planner, rows))]
        case OldRefit():
            return [_learned(planner, event, earlier)]
    return [event]


def _ids_in(planner: Planner, rows: Any) -> Any:
    """Cases were named by their rows in the store."""
    return planner.store["key"][rows.astype(np.intp)]


def _learned(planner: Planner, refit: OldRefit, earlier: list[Any]) -> Learned:
    """Give a full fit its lineage and its number. With no approval yet, every new model took over."""
    snapshot = snapshot_after(planner, earlier)
    lineage = lineage_of(snapshot, float(np.fmax(planner.state.time, snapshot.coverage.until)))
    settings = planner.trainer.settings
    version = ModelVersion(0, refit.model, *refit.fitted_on, goods=snapshot.goods, settings=settings, lineage=lineage)
    after = max((event.version.number for event in earlier if isinstance(event, Learned)), default=0)
    return planner.assign_number(Learned(version, refit.memory, "fit", False), after=after)


def _versions(planner: Planner, events: tuple[Any, ...]) -> list[Record]:
    """Work out the versions that an entry made. The result of a small step was not stored, so it is repeated."""
    state = planner.state
    learned = [event for event in events if isinstance(event, Learned)]
    if state.learner and any(isinstance(event, Stepped) for event in events):
        with planner.threads():
            update = planner.trainer.step(state.learner, snapshot_after(planner, events))
        learned += [event for event in planner.adopt(update) if isinstance(event, Learned)]
    return [record_of(event.version) for event in learned if event.version.number > state.last_number]
