"""Each verb as an entry of the ledger. Nothing here writes or changes anything."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from onesided._base.arrays import Flags
from onesided._base.errors import InputError
from onesided.live import journal, ledger
from onesided.live.journal import Received
from onesided.live.ledger import Entry
from onesided.live.replica import Replica
from onesided.live.schema import DECISIONS
from onesided.policies import Decisions
from onesided.policies.core import arguments
from onesided.policies.core.events import Decided, Event, Refitted
from onesided.policies.core.explaining import explained
from onesided.policies.core.replaying import lightened


class Plan(NamedTuple):
    """What to write, if anything; what to apply once it is written; and what to return."""

    entry: Entry | None
    events: list[Event]
    answer: Any = None


def decide(connection: sa.Connection, replica: Replica, cases: Any, ids: Any, at: Any, shadow: bool) -> Plan:
    """An id that has been decided gets its latest recorded decision. Shadow decisions are a record of their own."""
    policy, received = replica.policy, Received.of(replica.policy, cases, ids)
    if shadow and ids is None:
        raise InputError("A desk's shadow decisions need ids, by which they are set beside the recorded ones.")
    known = _known(connection, received, shadow)
    fresh = _first_of_each(received, known)
    if not fresh.any():
        return Plan(None, [], journal.decisions_in([known[key] for key in received.keys or []], received.ids or []))

    new_ids, times = _some(received.ids, fresh), _times(at, fresh)
    events, decisions = policy._planner.decide(policy._state, received.only(fresh), new_ids, times, shadow)
    if not shadow:
        policy._review(decisions)
    decided = events[-1]
    assert isinstance(decided, Decided)
    refits = [event.model for event in events if isinstance(event, Refitted)]
    model = refits[-1] if refits else policy._state.model
    with policy._planner.threads(len(decisions)):
        reasons = explained(decisions, decided.arrivals.cases, None, model, policy._planner.terms)
    kind, version = "shadow" if shadow else "decide", replica.entry + 1 if refits else replica.model
    rows = journal.decision_rows(kind, decisions, reasons, decided.arrivals.at, version, _sources(received, fresh))
    if received.keys is not None:
        known |= {row["id"]: row for row in rows}
        decisions = journal.decisions_in([known[key] for key in received.keys], received.ids or [])
    events = [] if shadow else events
    return Plan(Entry(kind, lightened(events), None, rows, journal.report_rows(policy, events)), events, decisions)


def record(
    connection: sa.Connection, replica: Replica, cases: Any, accept: Any, ids: Any, at: Any, p_accept: Any
) -> Plan:
    """A record that agrees with the latest decision on its id is a repeat, and any other an override."""
    policy, received = replica.policy, Received.of(replica.policy, cases, ids)
    accepts = arguments.outcomes(accept, len(received.cells), "accept")
    chances, known = arguments.chances(p_accept, accepts), _known(connection, received, shadow=False)
    said: dict[str, float] = {}
    for key, verdict in zip(received.keys or [], accepts, strict=False):
        if said.setdefault(key, verdict) != verdict:
            raise InputError(f"Id {key!r} is recorded both as accepted and as rejected.")
    fresh = _first_of_each(received, {key: row for key, row in known.items() if row["accept"] == said[key]})
    if not fresh.any():
        return Plan(None, [], np.array(received.ids or [], dtype=object))

    times, made = _times(at, fresh), (accepts[fresh], _some(received.ids, fresh))
    events, shown = policy._planner.record(policy._state, received.only(fresh), *made, times, chances[fresh])
    unknown, settled_by = np.full(len(shown), np.nan), np.full(len(shown), "recorded", dtype=object)
    decisions = Decisions(shown, accepts[fresh] == 1, unknown, np.zeros(len(shown), bool), settled_by, chances[fresh])
    days, _ = arguments.times(times, len(shown), np.nan)
    rows = journal.decision_rows("record", decisions, None, days, replica.model, _sources(received, fresh))
    entry = Entry("record", lightened(events), None, rows, journal.report_rows(policy, events))
    return Plan(entry, events, shown if received.ids is None else np.array(received.ids, dtype=object))


def observe(replica: Replica, ids: Any, good: Any, profit: Any, correct: bool, at: Any) -> Plan:
    policy = replica.policy
    return _settling("observe", replica, policy._planner.observe(policy._state, ids, good, profit, correct, _when(at)))


def withdraw(replica: Replica, ids: Any, at: Any) -> Plan:
    return _settling("withdraw", replica, replica.policy._planner.withdraw(replica.policy._state, ids, _when(at)))


def check(connection: sa.Connection, replica: Replica, cases: Any, ids: Any, at: Any) -> None:
    """Raise what `decide` would for these cases, without deciding."""
    policy = replica.policy
    received = Received.of(policy, cases, ids)
    fresh = _first_of_each(received, _known(connection, received, shadow=False))
    if fresh.any():
        policy._planner.arrivals(policy._state, received.only(fresh), _some(received.ids, fresh), _times(at, fresh))


def check_outcomes(replica: Replica, ids: Any, good: Any, profit: Any, correct: bool, at: Any) -> None:
    replica.policy._planner.outcomes(replica.policy._state, ids, good, profit, correct, _when(at))


def check_withdrawals(replica: Replica, ids: Any, at: Any) -> None:
    replica.policy._planner.withdrawals(replica.policy._state, ids, _when(at))


def now() -> datetime:
    return datetime.now(UTC)


def _settling(kind: str, replica: Replica, events: list[Event]) -> Plan:
    """The answer is how many reports were news."""
    reports = journal.report_rows(replica.policy, events)
    entry = Entry(kind, lightened(events), reports=reports) if events else None
    return Plan(entry, events, sum(report["kind"] != "presumed" for report in reports))


def _known(connection: sa.Connection, received: Received, shadow: bool) -> dict[str, dict[str, Any]]:
    """The latest decision on each id that has one. Refuses an id that has stood for another case."""
    rows = ledger.rows_of(connection, DECISIONS, received.keys or [])
    prints = {row.id: row.fingerprint for row in rows}
    for key, fingerprint in zip(received.keys or [], received.fingerprints, strict=False):
        if prints.setdefault(key, fingerprint) != fingerprint:
            raise InputError(f"Id {key!r} already stands for another case. A changed application needs a new id.")
    return {row.id: row._asdict() for row in rows if (row.kind == "shadow") == shadow}


def _first_of_each(received: Received, known: dict[str, Any]) -> Flags:
    if received.keys is None:
        return np.ones(len(received.cells), dtype=bool)
    first = {key: i for i, key in reversed(list(enumerate(received.keys)))}
    return np.array([first[key] == i and key not in known for i, key in enumerate(received.keys)], dtype=bool)


def _some(values: list[Any] | None, rows: Flags) -> list[Any] | None:
    return None if values is None else [values[i] for i in np.flatnonzero(rows)]


def _sources(received: Received, rows: Flags) -> list[tuple[Any, str]]:
    return [(received.cells[i], received.fingerprints[i]) for i in np.flatnonzero(rows)]


def _when(at: Any) -> Any:
    return now() if at is None else at


def _times(at: Any, rows: Flags) -> Any:
    times = arguments.as_list(_when(at), "at")
    return times if len(times) == 1 else _some(arguments.as_list(times, "at", len(rows)), rows)
