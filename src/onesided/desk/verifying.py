"""Checks that the ledger's events, its snapshot and its rows agree."""

import numpy as np
import polars as pl
import sqlalchemy as sa

import onesided
from onesided.desk import ledger
from onesided.desk.auditing import frame_of, latest_reports
from onesided.desk.replica import Replica
from onesided.desk.schema import DECISIONS
from onesided.metrics.books import latest
from onesided.training.status import Status
from onesided.utils.errors import InputError


def discrepancies(connection: sa.Connection, *, sqlite: bool) -> list[str]:
    found = []
    if sqlite and (health := connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar()) != "ok":
        found.append(f"SQLite finds the file damaged: {health}")
    last = ledger.head(connection).entry
    try:
        rebuilt = Replica.rebuilt(connection, last)
    except InputError as error:
        return [*found, str(error)]
    store = rebuilt.planner.store
    try:
        restored = Replica.from_snapshot(connection, last)
        if not _replicas_agree(rebuilt, restored):
            found.append("The snapshot disagrees with the ledger. Delete the rows of the table snapshot to rebuild it.")
    except InputError as error:
        found.append(f"{error} It is rebuilt from the ledger when the desk is next used.")

    real = sa.select(*DECISIONS.c["id", "accept"]).where(DECISIONS.c.kind != "shadow")
    decided = latest(frame_of(connection, real.order_by(DECISIONS.c.entry, DECISIONS.c.place)))
    held = dict(zip(store["key"], store["status"], strict=True))
    wrong = [
        id
        for id, accept in decided.iter_rows()
        if (id not in held if accept else held.get(id, Status.WITHDRAWN) != Status.WITHDRAWN)
    ]
    for id, good in latest_reports(connection).select("id", "good").iter_rows():
        wrong += [id] * (id not in held or good != {Status.GOOD: True, Status.BAD: False}.get(held[id]))
    wrong = list(dict.fromkeys([*wrong, *_mismatched_decisions(connection, last)]))
    if wrong:
        found.append(f"The rows on {len(wrong):,} cases, such as {wrong[0]!r}, disagree with the ledger's events.")
    return found


def _mismatched_decisions(connection: sa.Connection, last: int) -> list[str]:
    """List the ids of decisions whose row is missing, or differs from the entry's events."""
    query = sa.select(*DECISIONS.c["entry", "id", "accept", "p_good", "explored", "settled_by", "p_accept", "at"])
    rows = frame_of(connection, query.where(DECISIONS.c.kind == "decision"))
    told = [
        events[-1].decisions.to_frame().with_columns(entry=number, at=events[-1].batch.at).fill_nan(None)
        for number, kind, events in ledger.entries(connection, 1, last)
        if kind == "decision"
    ]
    both = pl.concat([rows, *(frame.select(rows.columns).cast(rows.schema) for frame in told)])
    return both.filter(both.is_unique())["id"].to_list()


def _replicas_agree(first: Replica, second: Replica) -> bool:
    """Compare two replicas. Facts must be equal; models may differ by the rounding of different machines."""
    ours, theirs = first.planner.state, second.planner.state
    facts = [
        ledger.digest((s.store.facts, s.store.cases.numbers, s.account, s.store.decided, s.events))
        for s in (ours, theirs)
    ]
    if facts[0] != facts[1] or repr(first.policy) != repr(second.policy):
        return False
    if ours.store.schema is None or second.release != onesided.__version__:  # Releases may update models differently.
        return True
    cases = ours.store.sample.cases(ours.store.schema).without_prior()
    return bool(np.allclose(first.policy.predict_proba(cases), second.policy.predict_proba(cases), atol=1e-3))
