"""Planning the ledger entry for each of a desk's methods. Nothing here writes or changes anything."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import sqlalchemy as sa

from onesided.desk import clock, journal, ledger
from onesided.desk.journal import Received
from onesided.desk.ledger import Entry
from onesided.desk.replica import Replica
from onesided.desk.schema import DECISIONS
from onesided.engine import arguments
from onesided.engine.events import Decided, Event, Promoted, SignalsReceived
from onesided.engine.planner import Planner
from onesided.engine.reasons import explained
from onesided.engine.replay import compacted
from onesided.engine.signals import plan_signals
from onesided.policies.base import checked_guards
from onesided.utils.arrays import Flags
from onesided.utils.errors import InputError, notify, refuse_rows, rows_among


class Plan(NamedTuple):
    """What to write, if anything; what to apply once it is written; and what to return."""

    entry: Entry | None
    events: list[Event]
    answer: Any = None


def decide(connection: sa.Connection, replica: Replica, cases: Any, ids: Any, at: Any, shadow: bool) -> Plan:
    """Plan decisions. A repeated id gets its latest recorded decision; shadow and real ones are looked up apart."""
    planner, received = replica.planner, Received.of(replica.policy, cases, ids)
    if shadow and ids is None:
        raise InputError("A desk's shadow decisions need ids, by which they are set beside the recorded ones.")
    known = latest_on(connection, received, shadow)
    fresh = first_of_each(received, known)
    if not fresh.any():
        return Plan(None, [], journal.decisions_in([known[key] for key in received.keys or []], received.ids or []))

    times = times_of(at, fresh, planner)
    with rows_among(np.flatnonzero(fresh)):
        events, decisions = planner.decide(received.only(fresh), some(received.ids, fresh), times, shadow=shadow)
    batch = cast(Decided, events[-1]).batch
    refits = [event.version.model for event in events if isinstance(event, Promoted)]
    with planner.threads(len(decisions)):
        reasons = explained(planner, decisions, batch.cases, refits[-1] if refits else planner.state.model)
    kind, model_entry = "shadow" if shadow else "decision", replica.entry + 1 if refits else replica.model
    whys = journal.whys(reasons, batch, planner.guards)
    rows = journal.decision_rows(kind, decisions, whys, batch.at, model_entry, received, fresh)
    if received.keys is not None:
        known |= {row["id"]: row for row in rows}
        decisions = journal.decisions_in([known[key] for key in received.keys], received.ids or [])
    events = [] if shadow else events
    return Plan(Entry(kind, compacted(events), None, rows, journal.report_rows(events)), events, decisions)


def observe(_: sa.Connection, replica: Replica, ids: Any, good: Any, profit: Any, correct: bool, at: Any) -> Plan:
    events = replica.planner.observe(ids, good, profit, correct, clock.checked(at, replica.planner))
    plan = _report_plan("observe", events)
    reports = plan.entry.reports if plan.entry else []
    if min((row["profit"] for row in reports if row["good"] is False and row["profit"]), default=0) > 0:
        notify("Every bad outcome here has a profit above 0. If those are losses, correct them to negative numbers.")
    return plan


def withdraw(_: sa.Connection, replica: Replica, ids: Any, at: Any) -> Plan:
    return _report_plan("withdraw", replica.planner.withdraw(ids, clock.checked(at, replica.planner)))


def signal(_: sa.Connection, replica: Replica, ids: Any, signals: Any, at: Any) -> Plan:
    events = plan_signals(replica.planner, ids, signals, clock.checked(at, replica.planner))
    new = sum(len(event.ids) for event in events if isinstance(event, SignalsReceived))
    return Plan(Entry("signal", tuple(events)) if events else None, events, new)


def configure(_: sa.Connection, replica: Replica, guards: Mapping[str, Any]) -> Plan:
    values = checked_guards(replica.policy, guards)
    return Plan(Entry("configure", values, note=values), [])


def check(connection: sa.Connection, replica: Replica, cases: Any, ids: Any, at: Any) -> None:
    """Raise what `decide` would for these cases, without deciding."""
    received = Received.of(replica.policy, cases, ids)
    fresh = first_of_each(received, latest_on(connection, received, shadow=False))
    if fresh.any():
        times = times_of(at, fresh, replica.planner)
        with rows_among(np.flatnonzero(fresh)):
            replica.planner.read_batch(received.only(fresh), some(received.ids, fresh), times)


def _report_plan(kind: str, events: list[Event]) -> Plan:
    """Plan the entry for reports on accepted cases. The plan's answer is how many of them were new."""
    reports = journal.report_rows(events)
    entry = Entry(kind, compacted(events), reports=reports) if events else None
    return Plan(entry, events, sum(report["kind"] != "presumed" for report in reports))


def latest_on(connection: sa.Connection, received: Received, shadow: bool) -> dict[str, dict[str, Any]]:
    """Fetch the latest decision on each id that has one. Refuse an id that was used for a different case."""
    rows = ledger.rows_of(connection, DECISIONS, received.keys or [])
    fingerprints = {row.id: row.fingerprint for row in rows}
    pairs = zip(received.keys or [], received.fingerprints, strict=False)
    changed = [fingerprints.setdefault(key, fingerprint) != fingerprint for key, fingerprint in pairs]
    advice = "A changed application needs a new id."
    refuse_rows(changed, received.keys, lambda id, _: f"Id {id!r} already stands for another case. {advice}", "ids")
    return {row.id: row._asdict() for row in rows if (row.kind == "shadow") == shadow}


def first_of_each(received: Received, known: Container[str]) -> Flags:
    if received.keys is None:
        return np.ones(len(received.cells), dtype=bool)
    first = {key: i for i, key in reversed(list(enumerate(received.keys)))}
    return np.array([first[key] == i and key not in known for i, key in enumerate(received.keys)], dtype=bool)


def some(values: list[Any] | None, rows: Flags) -> list[Any] | None:
    return None if values is None else [values[i] for i in np.flatnonzero(rows)]


def times_of(at: Any, rows: Flags, planner: Planner) -> Any:
    times = arguments.as_list(clock.checked(at, planner), "at")
    return times if len(times) == 1 else some(arguments.as_list(times, "at", len(rows)), rows)
