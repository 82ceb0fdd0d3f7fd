"""Loads as numbered batches. A batch's number is that of its entry."""

import json
from typing import Any

import polars as pl
import sqlalchemy as sa

from onesided.desk.auditing import frame_of
from onesided.desk.ledger import reports
from onesided.desk.ledger.schema import DECISIONS, ENTRIES, REPORTS, VERSIONS
from onesided.io.parsing.columns import as_times

LOADS = ("observe", "withdraw", "signal", "record")
"""The kinds of entry that are always batches. Decisions are one if they came from a file."""


def listing(connection: sa.Connection) -> pl.DataFrame:
    """A row for each load and each reversal. Decisions count as a load only if they came from a file."""
    loads = ENTRIES.c.kind.in_([*LOADS, "reverse"]) | ((ENTRIES.c.kind == "decision") & ENTRIES.c.note.is_not(None))

    def count(table: sa.Table, *conditions: sa.ColumnElement[bool]) -> sa.ScalarSelect[int]:
        return sa.select(sa.func.count()).where(table.c.entry == ENTRIES.c.number, *conditions).scalar_subquery()

    query = sa.select(
        *ENTRIES.c["number", "kind", "written_at", "note"],
        count(DECISIONS).label("decisions"),
        count(REPORTS, REPORTS.c.kind.not_in(reports.DERIVED)).label("reports"),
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


def reversals(connection: sa.Connection) -> dict[int, int]:
    """For each batch that was reversed, the entry that reversed it."""
    notes = connection.execute(sa.select(*ENTRIES.c["number", "note"]).where(ENTRIES.c.kind == "reverse"))
    return {json.loads(note)["reverses"]: number for number, note in notes}


def reversed_in(connection: sa.Connection, version: int) -> list[int]:
    """The batches that a version learned from, and that have since been reversed."""
    trained = connection.scalar(sa.select(VERSIONS.c.entry).where(VERSIONS.c.version == version)) or 0
    return [batch for batch, reversal in reversals(connection).items() if batch <= trained < reversal]
