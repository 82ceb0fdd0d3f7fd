"""Decisions made elsewhere, and overrides, as an entry of the ledger. Nothing here changes anything."""

import json
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from onesided._base.arrays import Flags, Floats
from onesided._base.errors import InputError
from onesided.live import journal, ledger
from onesided.live.calls import Plan, first_of_each, latest_on, some, sources, times_of
from onesided.live.journal import Received
from onesided.live.ledger import Entry
from onesided.live.replica import Replica
from onesided.live.schema import DECISIONS
from onesided.policies import Decisions
from onesided.policies.core import arguments
from onesided.policies.core.replaying import lightened
from onesided.tables.spelling.labels import fold


class Records(NamedTuple):
    """The arguments of `Desk.record`."""

    cases: Any
    accept: Any
    ids: Any
    at: Any
    p_accept: Any
    correct: bool


def record(connection: sa.Connection, replica: Replica, call: Records) -> Plan:
    """The answer is the ids, and how many records were news."""
    policy, (received, accepts, chances, fresh, times) = replica.policy, checked(connection, replica, call)
    if not fresh.any():
        return Plan(None, [], (np.array(received.ids or [], dtype=object), 0))
    made = (accepts[fresh], some(received.ids, fresh), times, chances[fresh])
    events, shown = policy._planner.record(policy._state, received.only(fresh), *made)
    unknown, settled_by = np.full(len(shown), np.nan), np.full(len(shown), "recorded", dtype=object)
    decisions = Decisions(shown, accepts[fresh] == 1, unknown, np.zeros(len(shown), bool), settled_by, chances[fresh])
    days, whys = arguments.times(times, len(shown), np.nan)[0], [journal.NO_WHY] * len(shown)
    rows = journal.decision_rows("record", decisions, whys, days, replica.model, sources(received, fresh))
    entry = Entry("record", lightened(events), None, rows, journal.report_rows(policy, events))
    return Plan(entry, events, (shown if received.ids is None else np.array(received.ids, dtype=object), len(rows)))


def checked(connection: sa.Connection, replica: Replica, call: Records) -> tuple[Received, Floats, Floats, Flags, Any]:
    """The cases, the accepts, their chances, which are no repeats of the latest decision, and the times of those."""
    if call.cases is None and call.ids is None:
        raise InputError("record needs the cases, or the ids of cases that the desk has seen.")
    ids = None if call.ids is None else arguments.as_list(call.ids, "ids")
    received = Received.of(replica.policy, _cells_of(connection, ids or []) if call.cases is None else call.cases, ids)
    accepts = arguments.outcomes(call.accept, len(received.cells), "accept")
    chances, known = arguments.chances(call.p_accept, accepts), latest_on(connection, received, shadow=False)
    said: dict[str, float] = {}
    for key, verdict in zip(received.keys or [], accepts, strict=False):
        if said.setdefault(key, verdict) != verdict:
            raise InputError(f"Id {key!r} is recorded both as accepted and as rejected.")
    overrides = [key for key, row in known.items() if row["accept"] != said[key]]
    for row in ledger.rows_of(connection, DECISIONS, [] if call.correct else overrides):
        if row.kind != "shadow" and row.accept == said[row.id]:  # An old file, sent again, would do just this.
            raise InputError(f"This would undo the override of {row.id!r}. If that is meant, pass correct=True.")
    fresh = first_of_each(received, known.keys() - overrides)
    return received, accepts, chances, fresh, times_of(call.at, fresh, replica.policy)


def _cells_of(connection: sa.Connection, ids: list[Any]) -> list[dict[str, Any]]:
    """The cases that came with these ids, with one spelling of each column."""
    keys, names, cells = journal.keys_of(ids), dict[str, str](), {}
    for row in ledger.rows_of(connection, DECISIONS, keys):
        cells[row.id] = {names.setdefault(fold(name), name): cell for name, cell in json.loads(row.cells).items()}
    for key in (key for key in keys if key not in cells):
        raise InputError(f"The desk has no decision on the id {key!r}, so it needs the case's columns too.")
    return [{name: cells[key].get(name) for name in names.values()} for key in keys]
