"""Feeding a desk a file of applications, either to decide or with decisions that were made elsewhere."""

import warnings
from typing import Any

import polars as pl

from onesided.desk import calls, records
from onesided.desk.feeds.feed import Feed, Rows, picked
from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import fold
from onesided.policies import Decisions
from onesided.utils.errors import InputError, listed, notify

ACCEPT_WORDS = dict.fromkeys(["true", "1", "yes", "y", "accept", "accepted", "approved"], True)
ACCEPT_WORDS |= dict.fromkeys(["false", "0", "no", "n", "reject", "rejected", "declined"], False)


def _applications(feed: Feed, *, deciding: bool = False) -> tuple[pl.DataFrame, list[str], Any, Rows]:
    """Read and check the file, and return its cases, their ids and dates, and the rows that can be decided."""
    table = feed.table
    ids = feed.ids
    roles = {fold(feed.options.get(name) or "") for name in ("id", "target", "date", "outcome_date", "accept")}
    with feed.session.reading() as (connection, replica):
        schema = replica.view.store.schema
        used = schema.names if schema else table.found.columns.keys() - roles
        frame = table.frame.drop(n for n in table.found.columns if fold(n) in roles and (n not in used or not schema))
        for name, notice in table.found.notices.items():
            if name in used:
                notify("reading", f"{table.name}: {notice}", column=name)
        # A fault of a whole column belongs to no row, so it refuses the file even with --skip-bad.
        table.checked([name for name, fault in table.found.faults.items() if name in used and not fault.rows])
        dates = feed.optional("date")
        if len(frame):
            with warnings.catch_warnings(action="ignore"):
                replica.view.require_columns(frame.columns, schema)

        def attempt(rows: Rows) -> None:
            calls.check(connection, replica, frame[rows], picked(ids, rows), picked(dates, rows), shadow=not deciding)

        first: dict[str, int] = {}
        twice = {
            i: f"Id {id!r} stands for another case in {table.cells.place(first[id])}."
            for i, id in enumerate(ids)
            if first.setdefault(id, i) != i and frame.row(i) != frame.row(first[id])
        }
        return frame, ids, dates, feed.taken(list(range(len(frame))), attempt, twice)


def decide(feed: Feed, at: str | None, shadow: bool) -> Decisions:
    frame, ids, dates, rows = _applications(feed, deciding=not shadow)
    decisions: Decisions = feed.load(calls.decide, frame[rows], picked(ids, rows), at or picked(dates, rows), shadow)
    return decisions


def record(feed: Feed, at: str | None, correct: bool) -> dict[str, int]:
    """Record a file's decisions. One with none of the policy's columns holds overrides of known cases, by id."""
    column = feed.column("accept")
    if column is None:
        raise InputError("Name the column that holds the decisions with --accept.")
    accept = [ACCEPT_WORDS.get(fold(text)) for text in texts_in("accept", column)]
    chances = feed.column("p_accept")
    others = set(map(fold, feed.table.found.columns))
    others -= {fold(feed.options.get(name) or "") for name in ("id", "date", "accept", "p_accept")}
    with feed.session.reading() as (_, replica):
        kept = set(map(fold, replica.policy.__onesided_columns__()[0])) or others
    frame = None
    ids = feed.ids
    dates = feed.optional("date")
    rows = list(range(len(column)))
    if kept & others:
        frame, ids, dates, rows = _applications(feed)

    def call(part: Rows) -> records.Records:
        cases = None if frame is None else frame[part]
        when = at or picked(dates, part)
        return records.Records(cases, picked(accept, part), picked(ids, part), when, picked(chances, part), correct)

    unclear = {i: f"{column[i]!r} is not one of {listed(ACCEPT_WORDS, 14)}." for i in rows if accept[i] is None}
    with feed.session.reading() as (connection, replica):
        rows = feed.taken(rows, lambda part: records.checked(connection, replica, call(part)), unclear)
    _, new = feed.load(records.record, call(rows))
    return {"rows": len(ids), "new": new, "repeated": len(rows) - new, "skipped": len(ids) - len(rows)}
