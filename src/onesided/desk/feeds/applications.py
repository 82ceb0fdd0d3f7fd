"""Feeding a desk a file of applications, either to decide or with decisions that were made elsewhere."""

import warnings
from dataclasses import replace
from typing import Any, cast

import polars as pl

from onesided.data.cases import Cases
from onesided.desk import calls, records
from onesided.desk.feeds.feed import Feed, Rows, picked
from onesided.desk.ledger import entries, grounds
from onesided.desk.ledger.schema import DECISIONS
from onesided.desk.recalling import recalled
from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import fold
from onesided.training.payoff.offers import request_column
from onesided.utils.errors import InputError, listed, notify

ACCEPT_WORDS = dict.fromkeys(["true", "1", "yes", "y", "accept", "accepted", "approved"], True)
ACCEPT_WORDS |= dict.fromkeys(["false", "0", "no", "n", "reject", "rejected", "declined"], False)


def _applications(
    feed: Feed, *, recording: bool = False, shadow: bool = False
) -> tuple[pl.DataFrame, list[str], Any, Rows]:
    """Read and check the file, and return its cases, their ids and dates, and the rows that can be decided."""
    table = feed.table
    ids = feed.ids
    roles = _named(feed, "id", "target", "date", "outcome_date", "accept", "by", "reason", "amount")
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
            if recording:  # A known id may come with another amount. `records.checked` judges that.
                calls.check_cells(replica, frame[rows], picked(dates, rows))
            else:
                calls.check(connection, replica, frame[rows], picked(ids, rows), picked(dates, rows), shadow=shadow)

        first: dict[str, int] = {}
        twice = {
            i: f"Id {id!r} stands for another case in {table.cells.place(first[id])}."
            for i, id in enumerate(ids)
            if first.setdefault(id, i) != i and frame.row(i) != frame.row(first[id])
        }
        return frame, ids, dates, feed.taken(list(range(len(frame))), attempt, twice)


def _named(feed: Feed, *options: str) -> set[str]:
    return {fold(feed.options[option]) for option in options if feed.options.get(option)}


def decide(feed: Feed, at: str | None, shadow: bool, *, with_reasons: bool) -> pl.DataFrame:
    """Decide a file's cases. The reasons are those that the ledger keeps, also for a case that is sent again."""
    frame, ids, dates, rows = _applications(feed, shadow=shadow)
    ids = picked(ids, rows)
    decisions = feed.load(calls.decide, frame[rows], ids, at or picked(dates, rows), shadow).to_frame().fill_nan(None)
    if not with_reasons:
        return cast(pl.DataFrame, decisions)
    with feed.session.database.reading() as connection:
        stored = [row._asdict() for row in entries.rows_of(connection, DECISIONS, ids, "id", "kind", "reasons")]
    entry = feed.written[-1].plan.entry
    stored += entry.decisions if entry else []
    reasons = {row["id"]: row["reasons"] for row in stored if (row["kind"] == "shadow") == shadow}
    shown = grounds.as_frame(reasons[id] for id in ids).select(
        pl.col("points").alias("score"), "reasons", "reason_codes"
    )
    return cast(pl.DataFrame, decisions.with_columns(shown))


def record(feed: Feed, at: str | None, correct: bool) -> dict[str, int]:
    """Record a file's decisions. One with none of the policy's columns holds overrides of known cases, by id."""
    column = feed.column("accept")
    if column is None:
        raise InputError("Name the column that holds the decisions with --accept.")
    accept = [ACCEPT_WORDS.get(fold(text)) for text in texts_in("accept", column)]
    feed, has_cases = _with_usual_columns(feed)
    terms = {name: feed.column(name) for name in ("p_accept", "amount", "by", "reason")}
    if terms["amount"] is not None:
        feed.table.checked([terms["amount"].name])
    frame = None
    ids = feed.ids
    dates = feed.optional("date")
    rows = list(range(len(column)))
    if has_cases:
        frame, ids, dates, rows = _applications(feed, recording=True)

    def call(part: Rows) -> records.Records:
        return records.Records(
            cases=None if frame is None else frame[part],
            accept=picked(accept, part),
            ids=picked(ids, part),
            at=at or picked(dates, part),
            correct=correct,
            **{name: picked(values, part) for name, values in terms.items()},
        )

    unclear = {i: f"{column[i]!r} is not one of {listed(ACCEPT_WORDS, 14)}." for i in rows if accept[i] is None}
    with feed.session.reading() as (connection, replica), recalled(connection, replica, ids):
        rows = feed.taken(rows, lambda part: records.checked(connection, replica, call(part)), unclear)
    _, new = feed.load(records.record, call(rows))
    return {"rows": len(ids), "new": new, "repeated": len(rows) - new, "skipped": len(ids) - len(rows)}


def _with_usual_columns(feed: Feed) -> tuple[Feed, bool]:
    """Give a file of records' columns their roles, and name those that have none. Also says if it holds the cases.

    Columns called by, reason and amount need no flag, unless they are the policy's own. In a file with no other column
    of the policy's, that of the requests says what is lent.
    """
    with feed.session.reading() as (_, replica):
        view = replica.view
        schema = view.store.schema
        left_out = set(map(fold, (*view.options.ignore, *view.options.drop)))
    roles = _named(feed, "id", "date", "accept", "p_accept", "by", "reason", "amount")
    others = {fold(name): name for name in feed.table.found.columns if fold(name) not in roles}
    if schema is None:
        return feed, bool(others)
    kept = set(map(fold, schema.names))
    found: dict[str, str] = {
        name: others.pop(name) for name in ("by", "reason", "amount") if name in others.keys() - kept - {*feed.given}
    }
    request = fold(request_column(view.options, Cases.blank(schema)) or "")
    if others.keys() & kept == {request} != kept and not {"amount"} & {*found, *feed.given}:
        found["amount"] = others.pop(request)
    known = kept | left_out | _named(feed, "target", "outcome_date", "profit")
    unused = [name for folded, name in others.items() if folded not in known]
    if unused:
        notify(
            "unused-columns",
            f"{feed.table.name}: the column {listed(unused)} is not recorded. If it says who decided, why, or what "
            "was lent, name it with --by, --reason or --amount.",
            columns=unused,
        )
    return replace(feed, options={**feed.options, **found}), bool(others.keys() & kept)
