"""Audit queries on the ledger: the trail of one case, and the book of all decisions."""

import json
from functools import partial
from typing import Any

import polars as pl
import sqlalchemy as sa

from onesided.desk.clock import moment
from onesided.desk.ledger import entries, grounds, journal, scanning
from onesided.desk.ledger.schema import DECISIONS, ENTRIES, REPORTS
from onesided.desk.presuming import Presumption
from onesided.engine.view import PolicyView
from onesided.io.parsing.columns import as_times
from onesided.metrics.logs import latest
from onesided.utils.arrays import expit
from onesided.utils.errors import InputError
from onesided.utils.forks import require_polars_threads

_TYPES: dict[type, Any] = {int: pl.Int64, str: pl.String, float: pl.Float64, bool: pl.Boolean}
_DECIDED = ("accept", "p_good", "explored", "settled_by", "p_accept")


def trail(
    connection: sa.Connection, id: str | int, view: PolicyView | None, presumption: Presumption | None
) -> dict[str, Any]:
    """Gather all that the ledger has on one case. Given a view of the desk's policy, also score it again."""
    keys = journal.keys_of([id])
    decisions, reports = (entries.rows_of(connection, table, keys) for table in (DECISIONS, REPORTS))
    if not (decisions or reports):
        raise InputError(f"The desk has no decision or report on the id {keys[0]!r}. Loans of its history have none.")
    shown = []
    for row in decisions:
        facts = {name: getattr(row, name) for name in ("entry", "kind", *_DECIDED, "version", "referred")}
        facts |= {"at": moment(row.at), "case": json.loads(row.cells)}
        facts |= {"erased": journal.is_erased(row._asdict()), **grounds.read(row.reasons)}
        if view and facts["erased"]:
            raise InputError(f"Case {keys[0]!r} was erased, so it cannot be scored again.")
        if view and row.version:
            version = view.look_up(row.version, partial(entries.record, connection))
            facts["rescored"] = float(expit(version.logit(journal.cases_in([row.cells], view)))[0])
        shown.append(facts)
    reported = [
        {"entry": r.entry, "kind": r.kind, "at": moment(r.at), "good": r.good, "profit": r.profit} for r in reports
    ]
    if presumption and decisions:
        now = presumption.applied_to(book(connection, DECISIONS.c.id == keys[0])).row(-1, named=True)
        if now["report"] not in (None, *(row.kind for row in reports[-1:])):
            at = now["known_at"] and now["known_at"].isoformat(timespec="seconds")
            reported.append({"entry": None, "kind": now["report"], "at": at, "good": None, "profit": None})
    return {"id": keys[0], "decisions": shown, "reports": reported}


def frame_of(connection: sa.Connection, query: sa.Select[Any]) -> pl.DataFrame:
    require_polars_threads()
    schema = {column.name: _TYPES[column.type.python_type] for column in query.selected_columns}
    rows = connection.execute(query.execution_options(yield_per=50_000)).partitions()
    parts = [pl.DataFrame(list(map(tuple, part)), schema, orient="row") for part in rows]
    return pl.concat(parts) if parts else pl.DataFrame(schema=schema)


def latest_reports(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> pl.DataFrame:
    reports = frame_of(connection, REPORTS.select().where(*conditions).order_by(REPORTS.c.entry, REPORTS.c.place))
    return latest(reports).select("id", "good", "profit", report="kind", known_at="at")


def book(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> pl.DataFrame:
    """Build the export: a row for each decision that meets the conditions, with the latest report on its case."""
    frame = frame_of(connection, DECISIONS.select().where(*conditions).order_by(DECISIONS.c.entry, DECISIONS.c.place))
    frame = frame.with_columns(grounds.as_frame(frame["reasons"]))
    about = [REPORTS.c.id.in_(sa.select(DECISIONS.c.id).where(*conditions))] if conditions else []
    frame = frame.join(latest_reports(connection, *about), on="id", how="left", maintain_order="left")
    return frame.with_columns(as_times(pl.col("at", "known_at"))).select(
        *("id", *_DECIDED, "reasons", "kind", "at", "good", "profit", "report", "known_at", "entry"),
        case="cells",
        version=pl.col("version").fill_null(0),
        referred="referred",
        reason_codes="reason_codes",
        erased=pl.col("salt") == "",
        expected_profit="expected_profit",
        requested="requested",
        offer="offer",
        trial_amount="trial_amount",
        by="by",
        points="points",
    )


def referrals(connection: sa.Connection) -> pl.DataFrame:
    """List the referred cases on which no underwriter has decided yet, oldest first."""
    later = DECISIONS.alias()
    closed = sa.exists().where(
        later.c.id == DECISIONS.c.id, later.c.entry > DECISIONS.c.entry, later.c.kind != "shadow"
    )
    waiting = book(connection, DECISIONS.c.referred == sa.true(), DECISIONS.c.kind != "shadow", ~closed)
    return waiting.filter(~pl.col("erased")).select("id", "at", "p_good", "settled_by", "reasons", "version", "case")


def resizings(connection: sa.Connection) -> list[int]:
    """The entries that changed the option `trial_amount`."""
    changes = sa.select(*ENTRIES.c["number", "note"]).where(ENTRIES.c.kind == "configure").order_by(ENTRIES.c.number)
    notes = {number: json.loads(note) for number, note in connection.execute(changes)}
    sizes = {number: note["trial_amount"] for number, note in notes.items() if "trial_amount" in note}
    if not sizes:
        return []
    first = entries.events_of(connection, 1)["options"].get("trial_amount")
    return [number for number, before in zip(sizes, [first, *sizes.values()], strict=False) if sizes[number] != before]


def totals(connection: sa.Connection) -> dict[str, int]:
    """Count the decisions from their rows. The ledger's head keeps the same totals as it goes."""
    counts = dict.fromkeys(("decided", "accepted", "explored", "referred"), 0)
    for row in scanning.latest_by_id(connection, DECISIONS, "settled_by", "accept", "explored", "referred"):
        if row.settled_by != journal.VOID:
            counts["decided"] += 1
            counts["accepted"] += bool(row.accept)
            counts["explored"] += bool(row.explored)
            counts["referred"] += bool(row.referred)
    shadows = sa.select(sa.func.count()).where(DECISIONS.c.kind == "shadow")
    return counts | {"shadow": connection.execute(shadows).scalar_one()}


def latest_cells(connection: sa.Connection, count: int) -> list[str]:
    """Fetch the cells of the latest applications, each once, and leave out the erased ones."""
    columns = sa.select(*DECISIONS.c["id", "cells", "salt", "settled_by"])
    newest = columns.order_by(DECISIONS.c.entry.desc(), DECISIONS.c.place.desc()).limit(count)
    latest_rows = {row.id: row for row in reversed(connection.execute(newest).all())}
    return [row.cells for row in reversed(latest_rows.values()) if row.salt and row.settled_by != journal.VOID]
