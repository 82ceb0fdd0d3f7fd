"""Planning the ledger entry for decisions made elsewhere, and for overrides. Nothing here writes."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from onesided.desk.calls import Plan, entry_of, first_of_each, is_withdrawn, latest_on, picked, times_of
from onesided.desk.ledger import entries, grounds, journal
from onesided.desk.ledger.journal import Received
from onesided.desk.ledger.schema import DECISIONS
from onesided.desk.recalling import recalled
from onesided.desk.replica import Replica
from onesided.engine import arguments
from onesided.engine.reasons import MAX_REASONS, Codes
from onesided.engine.recording import plan_records
from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import fold
from onesided.policies import Decisions
from onesided.training.payoff.offers import request_column, requests_in
from onesided.utils.arrays import Flags, Floats
from onesided.utils.errors import InputError, refuse_rows, rows_among

Row = Mapping[str, Any]


class Records(NamedTuple):
    """The arguments of `Desk.record`."""

    cases: Any
    accept: Any
    ids: Any
    at: Any
    p_accept: Any
    correct: bool
    amount: Any = None
    by: Any = None
    reason: Any = None


class _Said(NamedTuple):
    """What a record says of one case. `amount` is None, and `by` and `reasons` are empty, where it says nothing."""

    accept: bool
    amount: float | None
    by: str
    reasons: tuple[str, ...]
    requested: float | None

    def is_in(self, row: Row) -> bool:
        """Whether a decision of the ledger says all this already."""
        if row["accept"] != self.accept or row["referred"]:
            return False
        if not (self.amount or self.by or self.reasons):
            return True
        stored = grounds.read(row["reasons"])
        same_amount = self.amount in (None, stored["offer"] or self.requested)
        same_reasons = self.reasons in ((), tuple(reason["text"] for reason in stored["reasons"]))
        return same_amount and same_reasons and self.by in ("", stored["by"])


class Checked(NamedTuple):
    """A call of `record`, checked. `fresh` marks the rows that are news, and `in_force` has each id's decision."""

    received: Received
    said: list[_Said]
    chances: Floats
    fresh: Flags
    times: Any
    in_force: dict[str, Any]


def record(connection: sa.Connection, replica: Replica, call: Records) -> Plan:
    """Plan a call of `Desk.record`. The plan's answer is the ids, and how many of the records were new."""
    ids = None if call.ids is None else arguments.as_list(call.ids, "ids")
    with recalled(connection, replica, ids or ()) as recall:
        return _record(connection, replica, call._replace(ids=ids))._replace(recall=recall)


def _record(connection: sa.Connection, replica: Replica, call: Records) -> Plan:
    received, said, chances, fresh, times, in_force = checked(connection, replica, call)
    if not fresh.any():
        return Plan(None, [], (np.array(received.ids or [], dtype=object), 0))
    said = [said[i] for i in np.flatnonzero(fresh)]
    accept = np.array([each.accept for each in said])
    amounts = [each.amount for each in said]
    ids = picked(received.ids, fresh)
    with rows_among(np.flatnonzero(fresh)):
        recorded = plan_records(replica.planner, received.only(fresh), accept, ids, times, chances[fresh], amounts)

    count = len(said)
    upheld = [_upheld(in_force.get(str(id)), each) for id, each in zip(recorded.ids, said, strict=True)]
    store = replica.planner.store
    explored = accept & [id in store.row_of and store["explored"][store.row_of[id]] for id in map(str, recorded.ids)]
    settled_by = np.full(count, "recorded", dtype=object)
    decisions = Decisions(recorded.ids, accept, np.full(count, np.nan), explored, settled_by, chances[fresh])
    codes = Codes.of_options(replica.planner.options)
    reasons = [
        grounds.of_record(each.by, each.reasons, codes, requested, lent, row["reasons"] if row else None)
        for each, row, requested, lent in zip(said, upheld, recorded.requested, recorded.lent, strict=True)
    ]
    days = arguments.times(times, count, np.nan)[0]
    rows = journal.decision_rows("record", decisions, reasons, days, received, fresh)
    entry = entry_of("record", recorded.events, replica, decisions=rows, counts=journal.tally(rows, in_force))
    all_ids = recorded.ids if received.ids is None else np.array(received.ids, dtype=object)
    return Plan(entry, recorded.events, (all_ids, count))


def _upheld(row: Row | None, said: _Said) -> Row | None:
    """Return the decision in force if the record gives the same answer."""
    return row if row and row["accept"] == said.accept and not row["referred"] else None


def checked(connection: sa.Connection, replica: Replica, call: Records) -> Checked:
    if call.cases is None and call.ids is None:
        raise InputError("record needs the cases, or the ids of cases that the desk has seen.")
    ids = None if call.ids is None else arguments.as_list(call.ids, "ids")
    cases = _cells_of(connection, ids or []) if call.cases is None else call.cases
    received, changed_requests = _as_applied(connection, replica, Received.of(replica.policy, cases, ids))
    said = _said_in(call, requests_in(received.cases, replica.planner.options), changed_requests)
    chances = arguments.chances(call.p_accept, np.array([each.accept for each in said], dtype=float))
    in_force = latest_on(connection, received, shadow=False)

    keys = received.keys or []
    first = dict[str, _Said]()
    pairs = [(first.setdefault(key, each), each) for key, each in zip(keys, said, strict=False)]
    both = [one.accept != other.accept for one, other in pairs]
    refuse_rows(both, keys, lambda id, _: f"Id {id!r} is recorded both as accepted and as rejected.", "ids")
    unlike = [one != other for one, other in pairs]
    refuse_rows(unlike, keys, lambda id, _: f"Id {id!r} is recorded twice, with other amounts or grounds.", "ids")

    overrides = [key for key, row in in_force.items() if _is_news(replica, row, first[key], call.correct)]
    if not call.correct:  # Resending an old file would otherwise undo overrides.
        doubted = [key for key in overrides if in_force[key]["kind"] == "record"]
        undone = {row["id"] for row in _rows_of(connection, doubted) if _goes_back_to(row, first, in_force)}
        is_undone = [key in undone for key in keys]
        refuse_rows(
            is_undone, keys, lambda id, _: f"This would undo the override of {id!r}.", "ids", allowed_by="correct"
        )
    fresh = first_of_each(received, in_force.keys() - overrides)
    return Checked(received, said, chances, fresh, times_of(call.at, fresh, replica), in_force)


def _said_in(call: Records, requested: Floats, changed_requests: Floats) -> list[_Said]:
    count = len(requested)
    accept = arguments.outcomes(call.accept, count, "accept") == 1
    stated = arguments.amounts(call.amount, accept, requested)
    amounts = np.where(np.isnan(stated), arguments.amounts(changed_requests, accept, requested), stated)
    persons = texts_in("by", arguments.one_or_each([None] if call.by is None else call.by, "by", count))
    texts = texts_in("reason", arguments.one_or_each([None] if call.reason is None else call.reason, "reason", count))
    reasons = [tuple(filter(None, dict.fromkeys(map(str.strip, text.split(";"))))) for text in texts]
    advice = f"A notice gives at most {MAX_REASONS}, and a semicolon parts them."
    too_many = [len(each) > MAX_REASONS for each in reasons]
    refuse_rows(too_many, reasons, lambda each, where: f"There are {len(each)} reasons{where}. {advice}", "reason")
    columns = (accept.tolist(), journal.numbers(amounts), persons, reasons, journal.numbers(requested))
    return [_Said(*facts) for facts in zip(*columns, strict=True)]


def _as_applied(connection: sa.Connection, replica: Replica, received: Received) -> tuple[Received, Floats]:
    """Put back the request of each known case that now comes with another. Also returns those, which are offers."""
    offers = np.full(len(received.cells), np.nan)
    column = request_column(replica.planner.options, received.cases)
    if not (column and received.keys):
        return received, offers
    stored = {row["id"]: row for row in _rows_of(connection, received.keys) if not journal.is_erased(row)}
    changed = {
        i: stored[key]["cells"]
        for i, key in enumerate(received.keys)
        if key in stored and stored[key]["fingerprint"] != received.fingerprints[i]
    }
    if not changed:
        return received, offers
    offers[list(changed)] = received.cases.column(column)[list(changed)]
    requests = journal.cases_in(changed.values(), replica.view).column(column)
    name = next(name for name in received.cells[0] if fold(name) == fold(column))
    cells = list(received.cells)
    for i, request in zip(changed, requests.tolist(), strict=True):
        cells[i] = cells[i] | {name: request}
    return Received.of(replica.policy, cells, received.ids), offers


def _rows_of(connection: sa.Connection, ids: list[str]) -> list[dict[str, Any]]:
    return journal.since_void(row._asdict() for row in entries.rows_of(connection, DECISIONS, ids))


def _is_news(replica: Replica, latest: Row, said: _Said, correct: bool) -> bool:
    """Whether a record changes anything about a case whose decision in force is `latest`."""
    if not said.is_in(latest):
        return True
    if not (said.accept and is_withdrawn(replica, latest["id"])):
        return False
    # The offer is taken up after all, unless this is merely an old file of records that is sent again.
    store = replica.planner.store
    return bool(correct or latest["kind"] != "record" or store["explored"][store.row_of[latest["id"]]])


def _goes_back_to(row: Row, said: Mapping[str, _Said], in_force: Mapping[str, Row]) -> bool:
    """Whether the record on this row's case says again what the row said."""
    now = said[row["id"]]
    if row["kind"] == "shadow" or row["referred"]:
        return False
    if now.accept != in_force[row["id"]]["accept"]:
        return bool(row["accept"] == now.accept)
    return now.is_in(row)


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
