"""Planning the ledger entry for decisions made elsewhere, and for overrides. Nothing here writes."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from onesided.desk.calls import Plan, entry_of, first_of_each, is_withdrawn, latest_on, picked, times_of
from onesided.desk.ledger import entries, journal
from onesided.desk.ledger.journal import Received
from onesided.desk.ledger.schema import DECISIONS
from onesided.desk.replica import Replica
from onesided.engine import arguments
from onesided.io.parsing.labels import fold
from onesided.policies import Decisions
from onesided.utils.arrays import Flags, Floats
from onesided.utils.errors import InputError, refuse_rows, rows_among


class Records(NamedTuple):
    """The arguments of `Desk.record`."""

    cases: Any
    accept: Any
    ids: Any
    at: Any
    p_accept: Any
    correct: bool


def record(connection: sa.Connection, replica: Replica, call: Records) -> Plan:
    """Plan a call of `Desk.record`. The plan's answer is the ids, and how many of the records were new."""
    received, accepts, chances, fresh, times, known = checked(connection, replica, call)
    if not fresh.any():
        return Plan(None, [], (np.array(received.ids or [], dtype=object), 0))
    made = (accepts[fresh], picked(received.ids, fresh), times, chances[fresh])
    with rows_among(np.flatnonzero(fresh)):
        events, shown = replica.planner.record(received.only(fresh), *made)
    unknown = np.full(len(shown), np.nan)
    settled_by = np.full(len(shown), "recorded", dtype=object)
    decisions = Decisions(shown, accepts[fresh] == 1, unknown, np.zeros(len(shown), bool), settled_by, chances[fresh])
    days = arguments.times(times, len(shown), np.nan)[0]
    reasons = [journal.NO_REASONS] * len(shown)
    rows = journal.decision_rows("record", decisions, reasons, days, received, fresh)
    entry = entry_of("record", events, replica, decisions=rows, counts=journal.tally(rows, known))
    return Plan(entry, events, (shown if received.ids is None else np.array(received.ids, dtype=object), len(rows)))


def checked(
    connection: sa.Connection, replica: Replica, call: Records
) -> tuple[Received, Floats, Floats, Flags, Any, dict[str, Any]]:
    """Check a call, and return its cases, accepts and their probabilities, which rows are new, and their times.

    Last comes the decision that each id has in force.
    """
    if call.cases is None and call.ids is None:
        raise InputError("record needs the cases, or the ids of cases that the desk has seen.")
    ids = None if call.ids is None else arguments.as_list(call.ids, "ids")
    received = Received.of(replica.policy, _cells_of(connection, ids or []) if call.cases is None else call.cases, ids)
    accepts = arguments.outcomes(call.accept, len(received.cells), "accept")
    chances = arguments.chances(call.p_accept, accepts)
    known = latest_on(connection, received, shadow=False)
    keys = received.keys or []
    said = dict[str, float]()
    both = [said.setdefault(key, accept) != accept for key, accept in zip(keys, accepts, strict=False)]
    refuse_rows(both, keys, lambda id, _: f"Id {id!r} is recorded both as accepted and as rejected.", "ids")
    overrides = [key for key, row in known.items() if _is_news(replica, row, said[key] == 1, call.correct)]
    doubted = [key for key in overrides if not call.correct and known[key]["kind"] == "record"]
    undone = {
        row["id"]
        for row in _rows_of(connection, doubted)
        if row["kind"] != "shadow" and not row["referred"] and row["accept"] == said[row["id"]]
    }
    refuse_rows(  # Resending an old file would otherwise undo overrides.
        [key in undone for key in keys],
        keys,
        lambda id, _: f"This would undo the override of {id!r}.",
        "ids",
        allowed_by="correct",
    )
    fresh = first_of_each(received, known.keys() - overrides)
    return received, accepts, chances, fresh, times_of(call.at, fresh, replica), known


def _rows_of(connection: sa.Connection, ids: list[str]) -> list[dict[str, Any]]:
    return journal.since_void(row._asdict() for row in entries.rows_of(connection, DECISIONS, ids))


def _is_news(replica: Replica, latest: Mapping[str, Any], accept: bool, correct: bool) -> bool:
    """Whether a record changes anything about a case whose decision in force is `latest`."""
    if latest["accept"] != accept or latest["referred"]:
        return True
    if not (accept and is_withdrawn(replica, latest["id"])):
        return False
    # The offer is taken up after all, unless this is merely an old file of records that is sent again.
    store = replica.planner.store
    return bool(correct or latest["kind"] != "record" or store["explored"][store.row_of[latest["id"]]])


def _cells_of(connection: sa.Connection, ids: list[Any]) -> list[dict[str, Any]]:
    """Look up the stored cases of these ids, using one spelling of each column's name."""
    keys = journal.keys_of(ids)
    names = dict[str, str]()
    cells = {}
    for row in _rows_of(connection, keys):
        if journal.is_erased(row):
            raise InputError(f"Case {row['id']!r} was erased, so it can take no record. It can still be withdrawn.")
        case = json.loads(row["cells"])
        cells[row["id"]] = {names.setdefault(fold(name), name): cell for name, cell in case.items()}
    advice = "so it needs the case's columns too."
    strange = [key not in cells for key in keys]
    refuse_rows(strange, keys, lambda id, _: f"The desk has no decision on the id {id!r}, {advice}", "ids")
    return [{name: cells[key].get(name) for name in names.values()} for key in keys]
