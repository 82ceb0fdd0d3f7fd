"""Taking a batch back: its reports, its decisions, its signals, the time that it moved and what it taught."""

import json
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import sqlalchemy as sa

from onesided.desk import batches
from onesided.desk.calls import Plan, entry_of, standing
from onesided.desk.ledger import entries, finishing, journal, reports
from onesided.desk.ledger.schema import DECISIONS, ENTRIES, REPORTS, VERSIONS
from onesided.desk.recalling import recalled
from onesided.desk.replica import Replica
from onesided.desk.session import Session, Written
from onesided.engine.budget import BudgetAccount
from onesided.engine.events import Decided, Event, Learned, Promoted, Resized, SignalsReceived, SignalsReversed, Unseen
from onesided.engine.listings import taken_back
from onesided.engine.planner import Planner
from onesided.engine.recording import account_after_resizing
from onesided.engine.versions import logged
from onesided.training.coverage import Coverage, Listed
from onesided.training.status import Presumed, Reversed, Status, StatusChange, Voided, Withdrawn, status_change
from onesided.utils.arrays import Objects
from onesided.utils.errors import InputError, notify

_TRY_AGAIN = Plan(None)


def reverse(session: Session, number: Any, by: Any, note: Any, *, dry_run: bool = False) -> Written:
    """Take a batch back by a new entry. The plan's answer is how many cases that changes."""
    while True:
        finishing.finish(session.database)
        written = session.load(_plan, number, by, note, dry_run=dry_run)
        if written.plan is not _TRY_AGAIN:
            return written


def _plan(connection: sa.Connection, replica: Replica, number: Any, by: Any, note: Any) -> Plan:
    if entries.head(connection).unfinished:  # Another large load has just come, and its rows are needed.
        return _TRY_AGAIN
    _require_reversible(connection, replica, number)
    number = int(number)
    own = entries.events_of(connection, number)
    with recalled(connection, replica, _named_in(own)) as recall:
        about = {"reverses": number, "by": logged(np.nan, by, note).by, "note": note}
        return _reversal(connection, replica, number, own, about)._replace(recall=recall)


def _named_in(events: Sequence[Any]) -> list[str]:
    """The accepted cases that a batch brought or changed, other than by presuming them good."""
    ids = []
    for event in events:
        if isinstance(event, Decided):
            ids += event.batch.keys[event.decisions.accept].tolist()
        elif isinstance(event, StatusChange | Listed | Resized | SignalsReceived) and not isinstance(event, Presumed):
            ids += event.ids.tolist()
    return ids


def _reversal(
    connection: sa.Connection, replica: Replica, number: int, own: Sequence[Any], about: dict[str, Any]
) -> Plan:
    planner = replica.planner
    changes = _reports_undone(connection, replica, number)
    rows, in_force = _decisions_undone(connection, number)
    changed = {id for change in changes for id in change.ids} | {row["id"] for row in rows}

    events = list[Event]()
    signals = 0
    for event in own:
        if isinstance(event, Decided):
            changes += _voided(connection, planner, number, event)
            events.append(Unseen(planner.store.sample.draws_of(event.batch.cases), event.batch.threshold))
        elif isinstance(event, SignalsReceived):
            held = np.array([id in planner.store.row_of for id in event.ids])
            events.append(SignalsReversed(event.ids[held], event.at[held], event.cells[held]))
            about["signals"] = signals = len(event.ids)
    if signals:  # The store still has them, so the model must wait for the next call.
        with planner.without_learning():
            events += _taking_back(connection, planner, number, own, changes)
    else:
        events += _taking_back(connection, planner, number, own, changes)
    events += _amounts_restored(connection, planner, number, own, changes, events)
    restored = _version_restored(connection, replica, number, events)
    if restored:
        events.append(restored)
        about["version"] = restored.version.number

    entry = entry_of("reverse", events, replica, note=about, decisions=rows, counts=journal.tally(rows, in_force))
    return Plan(entry, events, signals or len(changed))


def _require_reversible(connection: sa.Connection, replica: Replica, number: Any) -> None:
    valid = isinstance(number, Integral) and not isinstance(number, bool) and 1 <= int(number) <= replica.entry
    kind = connection.scalar(sa.select(ENTRIES.c.kind).where(ENTRIES.c.number == int(number))) if valid else None
    if kind == "reverse":
        raise InputError(f"Batch {number} is itself a reversal. To undo it, load the file again.")
    if kind not in (*batches.LOADS, "decision"):
        raise InputError(f"There is no batch {number!r}. onesided batches lists them.")
    reversal = batches.reversals(connection).get(int(number))
    if reversal:
        raise InputError(f"Batch {number} was reversed already, by batch {reversal}.")


def _taking_back(
    connection: sa.Connection, planner: Planner, number: int, own: Sequence[Any], changes: list[StatusChange]
) -> list[Event]:
    """Plan the changes. The times and the budget go back too, if they still stand where the batch moved them."""
    state = planner.state
    store = planner.store
    now = standing(planner.state)
    note = connection.scalar(sa.select(ENTRIES.c.note).where(ENTRIES.c.number == number))
    moved = json.loads(note or "{}").get("moved", {})
    back = {name: np.nan if old is None else old for name, (old, new) in moved.items() if new == now[name]}
    undone = list(batches.reversals(connection))

    def latest(table: sa.Table, *kinds: str) -> float:
        since = (table.c.entry > number, table.c.entry.not_in(undone), table.c.kind.in_(kinds))
        found = connection.scalar(sa.select(sa.func.max(table.c.at)).where(*since))
        return np.nan if found is None else float(found)

    reported = latest(REPORTS, "outcome", "correction")
    decided = latest(DECISIONS, "decision", "record")
    until = float(np.minimum(np.fmax(back.get("reported_at", store.reported_at), reported), store.reported_at))
    time = float(np.fmin(np.fmax.reduce([back.get("time", state.time), reported, decided]), state.time))
    listed = next((taken_back(store, event) for event in own if isinstance(event, Listed)), None)
    account = {name: back[name] for name in ("lost", "since") if name in back} if "lost" in back else {}
    return planner.advance(changes, time, coverage=Coverage(until, listed), account_as=account)[0]


def _amounts_restored(
    connection: sa.Connection,
    planner: Planner,
    number: int,
    own: Sequence[Any],
    changes: list[StatusChange],
    events: Sequence[Event],
) -> list[Event]:
    """Give the cases that the batch resized their earlier amounts and reserves, after the reversal's other `events`."""
    resized = next((event for event in own if isinstance(event, Resized)), None)
    if resized is None:
        return []
    store = planner.store
    rows = store.find(resized.ids)
    _refuse_ended(connection, number, resized.ids[~np.isin(store["status"][rows], [Status.PENDING, Status.WITHDRAWN])])
    back = Resized(resized.ids, resized.before, resized.offers)
    account = next((event for event in reversed(events) if isinstance(event, BudgetAccount)), planner.state.account)
    return [back, account_after_resizing(account, store, back, changes)]


def _version_restored(
    connection: sa.Connection, replica: Replica, number: int, events: Sequence[Event]
) -> Promoted | None:
    """Bring back the version that was active before the batch, unless something else has changed the model since."""
    planner = replica.planner
    active = replica.planner.state.version
    trained = sa.select(*VERSIONS.c["version", "entry"]).where(VERSIONS.c.entry < number)
    before = connection.execute(trained.order_by(VERSIONS.c.version.desc()).limit(1)).first()
    if planner.options.approval:
        entry_of_active = sa.select(VERSIONS.c.entry).where(VERSIONS.c.version == (active.number if active else 0))
        if (connection.scalar(entry_of_active) or 0) >= number:
            notify(
                "learned-from-reversed-batch",
                "The active version has learned from this batch. Train a new one and promote it, or go back.",
            )
        return None

    undone = batches.reversals(connection)
    harmless = [each for batch, reversal in undone.items() if batch > number for each in (batch, reversal)]
    others = sa.select(ENTRIES.c.number).where(
        ENTRIES.c.number > number,
        ENTRIES.c.number.not_in(harmless),
        ENTRIES.c.kind.not_in(["shadow", "decision", "train", "thin", "recall"]),
    )
    if before is None or connection.scalar(others.limit(1)):
        return None
    chosen = sa.select(ENTRIES.c.note).where(
        ENTRIES.c.number.between(before.entry, number), ENTRIES.c.kind.in_(["promote", "reverse"])
    )
    notes = map(json.loads, connection.scalars(chosen.order_by(ENTRIES.c.number.desc())).all())
    version = replica.look_up(
        connection, next((each["version"] for each in notes if "version" in each), before.version)
    )
    stays = version is active and not any(isinstance(event, Learned) for event in events)
    return None if stays or planner.trainer.is_outdated(version, planner.snapshot()) else Promoted(version)


def _voided(connection: sa.Connection, planner: Planner, number: int, decided: Decided) -> list[StatusChange]:
    """The event by which the accepts that a batch brought into the store leave it."""
    ids = decided.batch.keys[decided.decisions.accept]
    rows = planner.store.find(ids)
    _refuse_ended(connection, number, ids[~np.isin(planner.store["status"][rows], [Status.PENDING, Status.PRESUMED])])
    return status_change(Voided, ids, Status.WITHDRAWN, np.full(len(ids), np.nan))


def _refuse_ended(connection: sa.Connection, number: int, ended: Objects) -> None:
    for row in reversed(entries.rows_of(connection, REPORTS, ended[:1].tolist())):
        _refuse_overtaken(number, row)


def _refuse_overtaken(number: int, row: Any) -> None:
    raise InputError(f"Batch {row.entry} has changed the case {row.id!r} since batch {number}. Reverse that one first.")


def _reports_undone(connection: sa.Connection, replica: Replica, number: int) -> list[StatusChange]:
    own = sa.select(REPORTS.c.id).where(REPORTS.c.entry == number, REPORTS.c.kind.not_in(reports.DERIVED))
    ids = list(dict.fromkeys(connection.scalars(own.order_by(REPORTS.c.place))))
    before = dict[str, reports.Standing]()
    left = dict[str, reports.Standing]()
    latest = {}
    for row in entries.rows_of(connection, REPORTS, ids):
        latest[row.id] = row
        if row.entry <= number:
            (before if row.entry < number else left)[row.id] = reports.standing_after(row)
    for id, row in latest.items():
        if row.entry > number and not np.array_equal(reports.standing_after(row)[:2], left[id][:2], equal_nan=True):
            _refuse_overtaken(number, row)
    first_reports = [id for id in ids if id not in before]
    if first_reports:
        facts = entries.events_of(connection, 1)["state"].accepted[1]
        for id, row in zip(first_reports, replica.planner.store.find(first_reports).tolist(), strict=True):
            known = row < len(facts["key"]) and facts["status"][row] not in (Status.PENDING, Status.PRESUMED)
            before[id] = (facts["status"][row], facts["profit"][row], facts["known_at"][row]) if known else reports.OPEN
    status, profit, at = np.array([before[id] for id in ids], dtype=float).reshape(-1, 3).T
    keys = np.array(ids, dtype=object)
    withdrawn = status == Status.WITHDRAWN
    kinds = ((Reversed, ~withdrawn), (Withdrawn, withdrawn))
    return [
        kind(keys[rows], status[rows].astype(np.int8), profit[rows], at[rows]) for kind, rows in kinds if rows.any()
    ]


def _decisions_undone(connection: sa.Connection, number: int) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Return the rows that put each case's earlier decision back, or void its first; and the rows now in force."""
    own = sa.select(DECISIONS.c.id).where(DECISIONS.c.entry == number).order_by(DECISIONS.c.place)
    ids = list(connection.scalars(own))
    before = dict[str, Any]()
    left = dict[str, Any]()
    latest = {}
    for row in (row for row in entries.rows_of(connection, DECISIONS, ids) if row.kind != "shadow"):
        latest[row.id] = row
        if row.entry <= number:
            (before if row.entry < number else left)[row.id] = row
    for id, row in latest.items():
        if row.entry > number and (row.kind, row.accept) != ("reversal", left[id].accept):
            _refuse_overtaken(number, row)
    void: dict[str, Any] = {"accept": False, "explored": False, "referred": False, "settled_by": journal.VOID}
    void |= {"p_good": None, "p_accept": None, "version": None, "reasons": journal.ERASED["reasons"]}
    rows = [before[id]._asdict() if id in before else left[id]._asdict() | void for id in ids]
    return [row | {"kind": "reversal"} for row in rows], {id: row._asdict() for id, row in latest.items()}
