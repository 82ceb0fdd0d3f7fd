"""What an auditor asks of the ledger: one case's history, the whole book, and whether it all agrees."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa

from onesided._base.errors import InputError
from onesided.live import journal, ledger
from onesided.live.replica import Replica
from onesided.live.schema import DECISIONS, REPORTS
from onesided.policies.core.portfolio import Status
from onesided.tables.cases import MICROSECONDS_A_DAY

_TYPES: dict[type, Any] = {int: pl.Int64, str: pl.String, float: pl.Float64, bool: pl.Boolean}
_STATUSES = {
    Status.BAD: "bad",
    Status.GOOD: "good",
    Status.PENDING: "pending",
    Status.WITHDRAWN: "withdrawn",
    Status.PRESUMED: "presumed good",
}


def moment(days: float | None) -> str | None:
    if days is None or np.isnan(days):
        return None
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(days)).isoformat(timespec="seconds")


def history(connection: sa.Connection, id: str | int, rescore: bool) -> dict[str, Any]:
    keys = journal.keys_of([id])
    decisions, reports = (ledger.rows_of(connection, table, keys) for table in (DECISIONS, REPORTS))
    if not (decisions or reports):
        raise InputError(f"The desk has no decision or report on the id {keys[0]!r}.")
    shown = []
    for row in decisions:
        why, case = json.loads(row.reasons), json.loads(row.cells)
        facts = {name: getattr(row, name) for name in ("entry", "kind", "accept", "p_good", "p_accept", "explored")}
        facts |= {"settled_by": row.settled_by, "model": row.model, "at": moment(row.at), "case": case}
        facts["reasons"] = [dict(zip(("name", "value", "effect", "text"), r, strict=True)) for r in why["reasons"]]
        facts["unfamiliar"] = why["unfamiliar"]
        if rescore and row.kind == "decide":
            policy = Replica.rebuilt(connection, row.entry).policy
            assert policy._state.schema is not None
            policy._planner.terms.columns.ignore(list(case))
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
    return reports.unique("id", keep="last").select("id", "good", "profit", report="kind", reported_at="at")


def book(connection: sa.Connection) -> pl.DataFrame:
    frame = frame_of(connection, DECISIONS.select().order_by(DECISIONS.c.entry, DECISIONS.c.place))
    texts = ["; ".join(reason[-1] for reason in json.loads(why)["reasons"]) for why in frame["reasons"]]
    frame = frame.with_columns(reasons=pl.Series(texts, dtype=pl.String)).drop("place", "fingerprint")
    frame = frame.join(latest_reports(connection), on="id", how="left", maintain_order="left")
    times = (pl.col("at", "reported_at") * MICROSECONDS_A_DAY).round().cast(pl.Int64).cast(pl.Datetime("us"))
    return frame.with_columns(times).select("id", pl.exclude("id", "cells"), "cells")


def discrepancies(connection: sa.Connection, *, sqlite: bool) -> list[str]:
    found = []
    if sqlite and (health := connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar()) != "ok":
        found.append(f"SQLite finds the file damaged: {health}")
    last = ledger.head(connection).entry
    try:
        truth = Replica.rebuilt(connection, last)
    except InputError as error:
        return [*found, str(error)]
    state = truth.policy._state
    try:
        quick = Replica.from_snapshot(connection, last)
        if not _alike(truth, quick):
            found.append("The snapshot disagrees with the ledger. Delete the rows of the table snapshot to rebuild it.")
    except InputError as error:
        found.append(f"{error} It is rebuilt from the ledger when the desk is next used.")

    real = sa.select(*DECISIONS.c["id", "accept"]).where(DECISIONS.c.kind != "shadow")
    decided = frame_of(connection, real.order_by(DECISIONS.c.entry, DECISIONS.c.place)).unique("id", keep="last")
    held = {
        key: _STATUSES[status] for key, status in zip(state.portfolio["key"], state.portfolio["status"], strict=True)
    }
    wrong = [
        id
        for id, accept in decided.iter_rows()
        if (id not in held if accept else held.get(id, "withdrawn") != "withdrawn")
    ]
    for id, good in latest_reports(connection).select("id", "good").iter_rows():
        wrong += [id] * (id not in held or good != {"good": True, "bad": False}.get(held[id]))
    if wrong:
        found.append(f"The rows on {len(wrong):,} cases, such as {wrong[0]!r}, disagree with the ledger's events.")
    return found


def _alike(first: Replica, second: Replica) -> bool:
    """The facts must be equal. The models may differ by rounding, if they were stepped on different machines."""
    ours, theirs = first.policy._state, second.policy._state
    facts = [
        ledger.digest((s.portfolio.facts, s.portfolio.cases.numbers, s.purse, s.position, s.events))
        for s in (ours, theirs)
    ]
    if facts[0] != facts[1] or repr(first.policy) != repr(second.policy):
        return False
    if ours.schema is None:
        return True
    cases = ours.sample.cases(ours.schema).without_prior()
    return bool(np.allclose(first.policy.predict_proba(cases), second.policy.predict_proba(cases), atol=1e-3))
