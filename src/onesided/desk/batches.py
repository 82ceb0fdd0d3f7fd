"""Loads as numbered batches: listing them, and taking one back. A batch's number is that of its entry."""

import json
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa

from onesided.desk import journal, ledger
from onesided.desk.auditing import frame_of
from onesided.desk.calls import Plan, entry_of
from onesided.desk.replica import Replica
from onesided.desk.schema import DECISIONS, ENTRIES, REPORTS
from onesided.engine.events import Event, SignalsReceived, SignalsReversed
from onesided.engine.listings import taken_back
from onesided.engine.outcomes import plan_withdrawals
from onesided.engine.planner import Planner
from onesided.engine.versions import logged
from onesided.parsing.columns import as_times
from onesided.policies.saving import saved_state
from onesided.training.coverage import Coverage, Listed
from onesided.training.status import Reversed, Status, StatusChange, Withdrawn
from onesided.utils.errors import InputError

_LOADS = ("observe", "withdraw", "signal", "record")
_Report = tuple[int, float, float]
"""A case's status, profit, and the time at which those became known."""
_OPEN: _Report = (Status.PENDING, np.nan, np.nan)


def listing(connection: sa.Connection) -> pl.DataFrame:
    """A row for each load and each reversal. Decisions count as a load only if they came from a file."""
    loads = ENTRIES.c.kind.in_([*_LOADS, "reverse"]) | ((ENTRIES.c.kind == "decision") & ENTRIES.c.note.is_not(None))

    def count(table: sa.Table, *conditions: sa.ColumnElement[bool]) -> sa.ScalarSelect[int]:
        return sa.select(sa.func.count()).where(table.c.entry == ENTRIES.c.number, *conditions).scalar_subquery()

    query = sa.select(
        *ENTRIES.c["number", "kind", "written_at", "note"],
        count(DECISIONS).label("decisions"),
        count(REPORTS, REPORTS.c.kind.not_in(journal.DERIVED)).label("reports"),
        count(REPORTS, REPORTS.c.good == sa.false()).label("bad"),
    )
    frame = frame_of(connection, query.where(loads).order_by(ENTRIES.c.number))
    notes = [json.loads(note or "{}") for note in frame["note"]]
    reversals = {note["reverses"]: n for n, note in zip(frame["number"], notes, strict=True) if "reverses" in note}

    def noted(name: str, dtype: Any) -> pl.Series:
        return pl.Series(name, [note.get(name) for note in notes], dtype)

    return frame.select(
        pl.col("number").alias("batch"),
        "kind",
        as_times(pl.col("written_at")),
        noted("file", pl.String),
        pl.max_horizontal("decisions", "reports", noted("signals", pl.Int64)).alias("cases"),
        "bad",
        noted("reverses", pl.Int64),
        pl.Series("reversed_by", [reversals.get(number) for number in frame["number"]], pl.Int64),
        noted("by", pl.String),
        noted("note", pl.String),
    )


def reverse(connection: sa.Connection, replica: Replica, number: Any, by: Any, note: Any) -> Plan:
    """Plan the entry that takes a batch back. The plan's answer is how many cases that changes."""
    planner, kind = replica.planner, _reversible(connection, replica, number)
    number, about = int(number), {"reverses": int(number), "by": logged(np.nan, by, note).by, "note": note}
    if kind == "signal":
        sent = next(each for each in ledger.events_of(connection, number) if isinstance(each, SignalsReceived))
        events: list[Event] = [SignalsReversed(sent.ids, sent.at)]
        return Plan(
            entry_of("reverse", events, replica, note=about | {"signals": len(sent.ids)}), events, len(sent.ids)
        )
    changes = _reports_undone(connection, replica, number)
    rows, in_force = _decisions_undone(connection, number)
    touched = {id for change in changes for id in change.ids}
    lapsed = [row["id"] for row in rows if in_force[row["id"]]["accept"] and not row["accept"]]
    held = planner.store.find([id for id in lapsed if id not in touched])
    changes += plan_withdrawals(planner.store, held, np.fmax(planner.store["decided_at"][held], planner.state.time))
    events = _taking_back(connection, planner, number, changes)
    entry = entry_of("reverse", events, replica, note=about, decisions=rows, counts=journal.tally(rows, in_force))
    return Plan(entry, events, len(touched | {row["id"] for row in rows}))


def _taking_back(connection: sa.Connection, planner: Planner, number: int, changes: list[StatusChange]) -> list[Event]:
    """Plan the changes. The times and the net loss go back too, if they still stand where the batch moved them."""
    state, store = planner.state, planner.store
    note = connection.scalar(sa.select(ENTRIES.c.note).where(ENTRIES.c.number == number))
    now = {"time": state.time, "reported_at": store.reported_at, "lost": state.account.lost}
    moved = json.loads(note or "{}").get("moved", {})
    back = now | {name: np.nan if old is None else old for name, (old, new) in moved.items() if new == now[name]}

    def latest(table: sa.Table, *conditions: sa.ColumnElement[bool]) -> float:
        found = connection.scalar(sa.select(sa.func.max(table.c.at)).where(table.c.entry > number, *conditions))
        return np.nan if found is None else float(found)

    reported = latest(REPORTS, REPORTS.c.kind.in_(["outcome", "correction"]))
    until = float(np.minimum(np.fmax(back["reported_at"], reported), store.reported_at))
    time = float(np.fmin(np.fmax.reduce([back["time"], reported, latest(DECISIONS)]), state.time))
    listings = (event for event in ledger.events_of(connection, number) if isinstance(event, Listed))
    listed = next((taken_back(store, listing) for listing in listings), None)
    lost = back["lost"] if "lost" in moved and moved["lost"][1] == now["lost"] else None
    return planner.advance(changes, time, coverage=Coverage(until, listed), lost=lost)[0]


def _reversible(connection: sa.Connection, replica: Replica, number: Any) -> str:
    """Return the batch's kind, or say why it cannot be reversed."""
    valid = isinstance(number, Integral) and not isinstance(number, bool) and 1 <= int(number) <= replica.entry
    kind = connection.scalar(sa.select(ENTRIES.c.kind).where(ENTRIES.c.number == int(number))) if valid else None
    if kind == "reverse":
        raise InputError(f"Batch {number} is itself a reversal. To undo it, load the file again.")
    if kind not in (*_LOADS, "decision"):
        raise InputError(f"There is no batch {number!r}. onesided batches lists them.")
    later = sa.select(*ENTRIES.c["number", "note"]).where(ENTRIES.c.number > int(number), ENTRIES.c.kind == "reverse")
    for reversal, note in connection.execute(later).all():
        if json.loads(note)["reverses"] == number:
            raise InputError(f"Batch {number} was reversed already, by batch {reversal}.")
    return str(kind)


def _refuse_overtaken(number: int, row: Any) -> None:
    raise InputError(f"Batch {row.entry} has changed the case {row.id!r} since batch {number}. Reverse that one first.")


def _report(row: Any) -> _Report:
    """What a row of `reports` left its case as. One that was presumed good is open, and will be presumed again."""
    status = Status.WITHDRAWN if row.kind == "withdrawal" else Status.PENDING if row.good is None else int(row.good)
    if status == Status.PENDING:
        return _OPEN
    return status, np.nan if row.profit is None else row.profit, np.nan if row.at is None else row.at


def _reports_undone(connection: sa.Connection, replica: Replica, number: int) -> list[StatusChange]:
    own = sa.select(REPORTS.c.id).where(REPORTS.c.entry == number, REPORTS.c.kind.not_in(journal.DERIVED))
    ids = list(dict.fromkeys(connection.scalars(own.order_by(REPORTS.c.place))))
    before, left, latest = dict[str, _Report](), dict[str, _Report](), {}
    for row in ledger.rows_of(connection, REPORTS, ids):
        latest[row.id] = row
        if row.entry <= number:
            (before if row.entry < number else left)[row.id] = _report(row)
    for id, row in latest.items():
        if row.entry > number and not np.array_equal(_report(row)[:2], left[id][:2], equal_nan=True):
            _refuse_overtaken(number, row)
    if first_reports := [id for id in ids if id not in before]:
        facts = saved_state(ledger.events_of(connection, 1)["state"]).accepted[1]
        for id, row in zip(first_reports, replica.planner.store.find(first_reports).tolist(), strict=True):
            known = row < len(facts["key"]) and facts["status"][row] not in (Status.PENDING, Status.PRESUMED)
            before[id] = (facts["status"][row], facts["profit"][row], facts["known_at"][row]) if known else _OPEN
    status, profit, at = np.array([before[id] for id in ids], dtype=float).reshape(-1, 3).T
    keys, withdrawn = np.array(ids, dtype=object), status == Status.WITHDRAWN
    kinds = ((Reversed, ~withdrawn), (Withdrawn, withdrawn))
    return [
        kind(keys[rows], status[rows].astype(np.int8), profit[rows], at[rows]) for kind, rows in kinds if rows.any()
    ]


def _decisions_undone(connection: sa.Connection, number: int) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Return the rows that put each case's earlier decision back, or void its first; and the rows now in force."""
    own = sa.select(DECISIONS.c.id).where(DECISIONS.c.entry == number).order_by(DECISIONS.c.place)
    ids, before, left, latest = list(connection.scalars(own)), dict[str, Any](), dict[str, Any](), {}
    for row in (row for row in ledger.rows_of(connection, DECISIONS, ids) if row.kind != "shadow"):
        latest[row.id] = row
        if row.entry <= number:
            (before if row.entry < number else left)[row.id] = row
    for id, row in latest.items():
        if row.entry > number and (row.kind, row.accept) != ("reversal", left[id].accept):
            _refuse_overtaken(number, row)
    void: dict[str, Any] = {"accept": False, "explored": False, "referred": False, "settled_by": "reversal"}
    void |= {"p_good": None, "p_accept": None, "version": None, "reasons": journal.ERASED["reasons"]}
    rows = [before[id]._asdict() if id in before else left[id]._asdict() | void for id in ids]
    return [row | {"kind": "reversal"} for row in rows], {id: row._asdict() for id, row in latest.items()}
