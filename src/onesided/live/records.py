"""Decisions made elsewhere, and overrides, as an entry of the ledger. Nothing here changes anything."""

import json
from typing import Any

import numpy as np
import sqlalchemy as sa

from onesided._base.errors import InputError, listed, notify
from onesided.live import journal, ledger
from onesided.live.calls import Plan, first_of_each, latest_on, some, sources, times_of
from onesided.live.journal import Received
from onesided.live.ledger import Entry
from onesided.live.replica import Replica
from onesided.live.schema import DECISIONS
from onesided.policies import Decisions
from onesided.policies.core import arguments
from onesided.policies.core.replaying import lightened


def record(
    connection: sa.Connection, replica: Replica, cases: Any, accept: Any, ids: Any, at: Any, p_accept: Any
) -> Plan:
    """The answer is the ids, and how many records were news. With no `cases`, they are those that the ids had."""
    if cases is None and ids is None:
        raise InputError("record needs the cases, or the ids of cases that the desk has seen.")
    policy = replica.policy
    received = Received.of(policy, cells_of(connection, ids) if cases is None else cases, ids)
    accepts = arguments.outcomes(accept, len(received.cells), "accept")
    chances, known = arguments.chances(p_accept, accepts), latest_on(connection, received, shadow=False)
    said: dict[str, float] = {}
    for key, verdict in zip(received.keys or [], accepts, strict=False):
        if said.setdefault(key, verdict) != verdict:
            raise InputError(f"Id {key!r} is recorded both as accepted and as rejected.")
    repeats = {key for key, row in known.items() if row["accept"] == said[key]}
    when = dict(zip(received.keys or [], arguments.times(at, len(accepts), -np.inf)[0], strict=False))
    stale = _overridden(connection, {key: when[key] for key in known.keys() - repeats}, known)
    fresh = first_of_each(received, repeats | stale)
    if not fresh.any():
        return Plan(None, [], (np.array(received.ids or [], dtype=object), 0))

    times, made = times_of(at, fresh, policy), (accepts[fresh], some(received.ids, fresh))
    events, shown = policy._planner.record(policy._state, received.only(fresh), *made, times, chances[fresh])
    unknown, settled_by = np.full(len(shown), np.nan), np.full(len(shown), "recorded", dtype=object)
    decisions = Decisions(shown, accepts[fresh] == 1, unknown, np.zeros(len(shown), bool), settled_by, chances[fresh])
    days, _ = arguments.times(times, len(shown), np.nan)
    rows = journal.decision_rows(
        "record", decisions, [journal.NO_WHY] * len(shown), days, replica.model, sources(received, fresh)
    )
    entry = Entry("record", lightened(events), None, rows, journal.report_rows(policy, events))
    return Plan(entry, events, (shown if received.ids is None else np.array(received.ids, dtype=object), len(rows)))


def cells_of(connection: sa.Connection, ids: Any) -> list[dict[str, Any]]:
    """The cases that came with these ids."""
    keys = journal.keys_of(arguments.as_list(ids, "ids"))
    cells = {row.id: json.loads(row.cells) for row in ledger.rows_of(connection, DECISIONS, keys)}
    for key in (key for key in keys if key not in cells):
        raise InputError(f"The desk has no decision on the id {key!r}, so it needs the case's columns too.")
    names = dict.fromkeys(name for case in cells.values() for name in case)
    return [{name: cells[key].get(name) for name in names} for key in keys]


def _overridden(connection: sa.Connection, times: dict[str, float], latest: dict[str, dict[str, Any]]) -> set[str]:
    """Of the ids whose latest decision is contradicted, those for which this is an old record that comes again."""
    stale = {
        row.id
        for row in ledger.rows_of(connection, DECISIONS, list(times))
        if row.kind == "record" and row.accept != latest[row.id]["accept"] and times[row.id] <= latest[row.id]["at"]
    }
    if stale:
        notify(
            f"The record on {listed(sorted(stale))} came before, and has been overridden since. It is passed over. "
            "To reverse the override, give a later time."
        )
    return stale
