"""Audit queries on the ledger: the trail of one case, and the book of all decisions."""

import json
from typing import Any

import polars as pl
import sqlalchemy as sa

from onesided.desk import journal, ledger
from onesided.desk.clock import moment
from onesided.desk.replica import Replica
from onesided.desk.schema import DECISIONS, REPORTS
from onesided.metrics.books import latest
from onesided.parsing.columns import MICROSECONDS_A_DAY
from onesided.policies.base import planner_of
from onesided.utils.errors import InputError

_TYPES: dict[type, Any] = {int: pl.Int64, str: pl.String, float: pl.Float64, bool: pl.Boolean}
_DECIDED = ("accept", "p_good", "explored", "settled_by", "p_accept")


def trail(connection: sa.Connection, id: str | int, rescore: bool) -> dict[str, Any]:
    keys = journal.keys_of([id])
    decisions, reports = (ledger.rows_of(connection, table, keys) for table in (DECISIONS, REPORTS))
    if not (decisions or reports):
        raise InputError(f"The desk has no decision or report on the id {keys[0]!r}. Loans of its history have none.")
    shown = []
    for row in decisions:
        case = json.loads(row.cells)
        facts = {name: getattr(row, name) for name in ("entry", "kind", *_DECIDED)}
        facts |= {"model_entry": row.model, "at": moment(row.at), "case": case, **json.loads(row.reasons)}
        if rescore and row.kind == "decision":
            policy = Replica.rebuilt(connection, row.entry).policy
            planner_of(policy).columns.ignore(list(case))
            facts["rescored"] = float(policy.predict_proba(case)[0, 1])
        shown.append(facts)
    reported = [
        {"entry": r.entry, "kind": r.kind, "at": moment(r.at), "good": r.good, "profit": r.profit} for r in reports
    ]
    return {"id": keys[0], "decisions": shown, "reports": reported}


def frame_of(connection: sa.Connection, query: sa.Select[Any]) -> pl.DataFrame:
    schema = {column.name: _TYPES[column.type.python_type] for column in query.selected_columns}
    rows = connection.execute(query.execution_options(yield_per=50_000)).partitions()
    parts = [pl.DataFrame(list(map(tuple, part)), schema, orient="row") for part in rows]
    return pl.concat(parts) if parts else pl.DataFrame(schema=schema)


def latest_reports(connection: sa.Connection) -> pl.DataFrame:
    reports = frame_of(connection, REPORTS.select().order_by(REPORTS.c.entry, REPORTS.c.place))
    return latest(reports).select("id", "good", "profit", report="kind", known_at="at")


def book(connection: sa.Connection) -> pl.DataFrame:
    frame = frame_of(connection, DECISIONS.select().order_by(DECISIONS.c.entry, DECISIONS.c.place))
    texts = ["; ".join(reason["text"] for reason in json.loads(why)["reasons"]) for why in frame["reasons"]]
    frame = frame.with_columns(reasons=pl.Series(texts, dtype=pl.String))
    frame = frame.join(latest_reports(connection), on="id", how="left", maintain_order="left")
    times = (pl.col("at", "known_at") * MICROSECONDS_A_DAY).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
    return frame.with_columns(times).select(
        "id",
        *_DECIDED,
        "reasons",
        "kind",
        "at",
        "good",
        "profit",
        "report",
        "known_at",
        "entry",
        model_entry="model",
        case="cells",
    )
