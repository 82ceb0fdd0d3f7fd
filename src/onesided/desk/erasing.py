"""Erasure: removing cases' cells from the ledger's rows and events, from its models, and from the snapshot."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import sqlalchemy as sa

from onesided.data.cases import Cases, Schema
from onesided.data.values import Values
from onesided.desk import clock
from onesided.desk.calls import entry_of
from onesided.desk.ledger import entries, journal, snapshots
from onesided.desk.ledger.schema import DECISIONS, ENTRIES, HEAD, VERSIONS
from onesided.desk.replica import Replica
from onesided.desk.scrubbing import Scrubber, among
from onesided.desk.session import Session
from onesided.engine import arguments
from onesided.engine.events import Decided, Erased, Event, Learned, Money
from onesided.engine.versions import logged
from onesided.engine.view import PolicyView
from onesided.options.groups import RetentionOptions
from onesided.training.payoff.offers import requests_in, shares_of
from onesided.training.status import Status
from onesided.utils.arrays import Objects
from onesided.utils.errors import InputError, notify, refuse_rows

_ROWS_AT_ONCE = 20_000
_OWN_MODEL = (
    "The ledger holds your own model as its training data, which erasure reaches too. Versions that learned from "
    "these cases then score differently, even an approved one: compare and approve the model again."
)


def erase(session: Session, ids: Any, older_than: Any, by: Any, note: Any, *, dry_run: bool) -> int:
    """Erase the named cases and those older than a time, and return how many were not erased already."""
    if ids is None and older_than is None:
        raise InputError("Name the cases to erase by their ids, or by older_than (--older-than).")
    keys = [] if ids is None else journal.keys_of(arguments.as_list(ids, "ids"))
    cutoff = cutoff_of(older_than)
    about = {"by": logged(np.nan, by, note).by, "note": note}
    with session.lock:
        session.current()
        with (session.database.reading if dry_run else session.database.writing)() as connection:
            replica = session.synced(connection, entries.head(connection))
            erased, decided_in, whole_history = _chosen(connection, replica, keys, cutoff)
            count = len(erased.ids) + len(erased.unnamed)
            if (count or whole_history) and replica.planner.own_model:
                notify("own-model-not-erased", _OWN_MODEL)
            if (count or whole_history) and not dry_run:
                _rewrite(connection, session, replica, erased, decided_in, whole_history, about | {"cases": count})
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
    named = entries.rows_of(connection, DECISIONS, keys, "id", "entry", "salt")
    known = {row.id for row in named}
    strange = [key not in known and key not in store.row_of for key in keys]
    refuse_rows(strange, keys, lambda id, _: f"The desk has no case with the id {id!r}, so nothing was erased.", "ids")
    decided = [row for row in named if row.salt]
    if np.isfinite(cutoff):
        old = sa.select(DECISIONS.c.id).group_by(DECISIONS.c.id).having(sa.func.max(DECISIONS.c.at) < cutoff)
        columns = sa.select(*DECISIONS.c["id", "entry"])
        decided += connection.execute(columns.where(DECISIONS.c.id.in_(old), DECISIONS.c.salt != "")).all()
    start = entries.events_of(connection, 1)["state"]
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
    planner = replica.planner
    head = entries.head(connection)
    ids = set(erased.ids.tolist())
    state = planner.state
    store = planner.store
    rows = np.r_[store.find([id for id in ids if id in store.row_of]), erased.unnamed]
    start = entries.events_of(connection, 1)["state"]
    schema = store.schema or Schema((), ())
    doomed = [store.cases[rows], *[start.sample.cases(schema), start.rejected.cases(schema)] * whole_history]
    # These are read first, since a brief event cannot be once its rows are erased.
    events_in = {number: entries.events_of(connection, number) for number in decided_in}
    for stored in events_in.values():
        batches = (event.batch for event in stored if isinstance(event, Decided))
        for batch in batches:
            theirs_here = batch[among(batch.keys, ids)]
            doomed += [theirs_here.cases, theirs_here.as_offered.cases]
    scrubber = Scrubber(ids, rows, Cases.stack([*doomed, Cases.blank(schema)]))
    if ids:
        theirs = DECISIONS.update().where(DECISIONS.c.id == sa.bindparam("erased_id")).values(journal.ERASED)
        connection.execute(theirs, [{"erased_id": id} for id in ids])
    scrubber = replace(scrubber, gone=_values_gone(connection, replica.view, scrubber))

    until = head.entry if scrubber.gone or planner.own_model else 0  # Any entry may hold a model.
    others = connection.scalars(sa.select(ENTRIES.c.number).where(ENTRIES.c.kind.in_(["signal", "reverse", "recall"])))
    digests = entries.contents_now(connection)
    rewritten = {}
    for number in sorted({1, *decided_in, *others, *range(2, until + 1)}):
        stored = events_in[number] if number in events_in else entries.events_of(connection, number)
        digest = _scrub_entry(connection, number, stored, scrubber, digests.get(number))
        if digest:
            rewritten[number] = digest

    # A replay can no longer repeat the model's steps on these cases, so the entry holds the model as it now stands.
    events: list[Event] = [replace(erased, money=_money_of(replica.view, erased.ids))]
    events += [Learned(state.learner, state.memory, "fit", state.version is state.learner)] if state.learner else []
    entry = entry_of("erase", events, replica, note=note | {"rewritten": rewritten})
    entry.events = scrubber.scrubbed(entry.events)
    head = entries.append(connection, head, entry)
    connection.execute(HEAD.update(), {"erased": head.entry})
    saved, *facts = replica.saved()
    cleaned = Replica.of_saved([scrubber.scrubbed(saved), *facts], session.model)
    cleaned.catch_up(connection, head.entry)
    snapshots.replace_all(connection, head.entry, cleaned.saved())


def _money_of(view: PolicyView, ids: Objects) -> Money:
    store = view.store
    rows = store.find([id for id in ids if id in store.row_of])
    rows = rows[~store["erased"][rows]]
    if not len(rows):
        return Money(ids[:0], *np.empty((3, 0)))
    cases = store.cases[rows]
    lent = requests_in(cases, view.options)
    profit = store["profit"][rows]
    days = store["known_at"][rows] - store["decided_at"][rows]
    worth = view.payoff.realised(cases, store["status"][rows] == Status.GOOD, profit, days)
    return Money(store["key"][rows], lent, shares_of(lent, store["requested"][rows]), np.nan_to_num(worth - profit))


def _values_gone(connection: sa.Connection, view: PolicyView, scrubber: Scrubber) -> Values:
    """The erased cases' values that no other case holds: no accepted one, no past rejection, and no decline since."""
    store = view.store
    gone = Values.of(scrubber.cases)
    if store.schema is None:
        return gone
    gone = gone.not_in(store.cases[np.setdiff1d(np.arange(len(store)), scrubber.rows)])
    gone = gone.not_in(scrubber.sample(store.rejected).cases(store.schema))
    unheld = sa.select(DECISIONS.c.cells).where(DECISIONS.c.salt != "")
    unheld = unheld if store.absent else unheld.where(DECISIONS.c.accept == sa.false())
    with connection.scalars(unheld.execution_options(yield_per=_ROWS_AT_ONCE)) as rows:
        for cells in rows.partitions():
            if not gone:
                break
            gone = gone.not_in(journal.cases_in(cells, view))
    return gone


def _scrub_entry(
    connection: sa.Connection, number: int, stored: Any, scrubber: Scrubber, sealed: str | None
) -> str | None:
    """Rewrite an entry's events and versions, if they hold anything that is erased. Returns their new digest.

    Contents that were not as `sealed` get none, so that an erasure cannot cover up an earlier change.
    """
    sealed = sealed or connection.scalar(sa.select(ENTRIES.c.contents).where(ENTRIES.c.number == number))
    values = [(ENTRIES.c.events, number, stored)]
    for version in connection.scalars(sa.select(VERSIONS.c.version).where(VERSIONS.c.entry == number)).all():
        values.append((VERSIONS.c.model, version, entries.record(connection, version)))
    changes = [(column, key, new) for column, key, old in values if (new := scrubber.scrubbed(old)) is not old]
    if not changes:
        return None
    was_whole = entries.contents_of(connection, number) == sealed
    for column, key, value in changes:
        (primary,) = column.table.primary_key
        connection.execute(column.table.update().where(primary == key), {column.name: entries.encoded(value)})
    return entries.contents_of(connection, number) if was_whole else None
