"""Each verb as an entry of the ledger. Nothing here writes or changes anything."""

from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from onesided._base.arrays import Flags
from onesided._base.errors import InputError, notify
from onesided.live import clock, journal, ledger
from onesided.live.journal import Received
from onesided.live.ledger import Entry
from onesided.live.replica import Replica
from onesided.live.schema import DECISIONS
from onesided.policies import Policy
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
    known = latest_on(connection, received, shadow)
    fresh = first_of_each(received, known)
    if not fresh.any():
        return Plan(None, [], journal.decisions_in([known[key] for key in received.keys or []], received.ids or []))

    new_ids, times = some(received.ids, fresh), times_of(at, fresh, policy)
    events, decisions = policy._planner.decide(policy._state, received.only(fresh), new_ids, times, shadow)
    if not shadow:
        policy._review(decisions)
    decided = events[-1]
    assert isinstance(decided, Decided)
    refits = [event.model for event in events if isinstance(event, Refitted)]
    model = refits[-1] if refits else policy._state.model
    with policy._planner.threads(len(decisions)):
        reasons = explained(decisions, decided.arrivals.cases, None, model, policy._planner.terms)
    kind, version = "shadow" if shadow else "decision", replica.entry + 1 if refits else replica.model
    whys = journal.whys(reasons, decided.arrivals, policy._planner.terms)
    rows = journal.decision_rows(kind, decisions, whys, decided.arrivals.at, version, sources(received, fresh))
    if received.keys is not None:
        known |= {row["id"]: row for row in rows}
        decisions = journal.decisions_in([known[key] for key in received.keys], received.ids or [])
    events = [] if shadow else events
    return Plan(Entry(kind, lightened(events), None, rows, journal.report_rows(policy, events)), events, decisions)


def observe(replica: Replica, ids: Any, good: Any, profit: Any, correct: bool, at: Any) -> Plan:
    policy = replica.policy
    events = policy._planner.observe(policy._state, ids, good, profit, correct, clock.checked(at, policy))
    plan = _settling("observe", replica, events)
    losses = (
        [row["profit"] for row in plan.entry.reports if row["good"] is False and row["profit"]] if plan.entry else []
    )
    if losses and min(losses) > 0:
        notify("Every bad outcome here has a profit above 0. If those are losses, correct them to negative numbers.")
    return plan


def withdraw(replica: Replica, ids: Any, at: Any) -> Plan:
    return _settling(
        "withdraw",
        replica,
        replica.policy._planner.withdraw(replica.policy._state, ids, clock.checked(at, replica.policy)),
    )


def check(connection: sa.Connection, replica: Replica, cases: Any, ids: Any, at: Any) -> None:
    """Raise what `decide` would for these cases, without deciding."""
    policy = replica.policy
    received = Received.of(policy, cases, ids)
    fresh = first_of_each(received, latest_on(connection, received, shadow=False))
    if fresh.any():
        policy._planner.arrivals(
            policy._state, received.only(fresh), some(received.ids, fresh), times_of(at, fresh, policy)
        )


def check_outcomes(replica: Replica, ids: Any, good: Any, profit: Any, correct: bool, at: Any) -> None:
    replica.policy._planner.outcomes(
        replica.policy._state, ids, good, profit, correct, clock.checked(at, replica.policy)
    )


def check_withdrawals(replica: Replica, ids: Any, at: Any) -> None:
    replica.policy._planner.withdrawals(replica.policy._state, ids, clock.checked(at, replica.policy))


def _settling(kind: str, replica: Replica, events: list[Event]) -> Plan:
    """The answer is how many reports were news."""
    reports = journal.report_rows(replica.policy, events)
    entry = Entry(kind, lightened(events), reports=reports) if events else None
    return Plan(entry, events, sum(report["kind"] != "presumed" for report in reports))


def latest_on(connection: sa.Connection, received: Received, shadow: bool) -> dict[str, dict[str, Any]]:
    """The latest decision on each id that has one. Refuses an id that has stood for another case."""
    rows = ledger.rows_of(connection, DECISIONS, received.keys or [])
    prints = {row.id: row.fingerprint for row in rows}
    for key, fingerprint in zip(received.keys or [], received.fingerprints, strict=False):
        if prints.setdefault(key, fingerprint) != fingerprint:
            raise InputError(f"Id {key!r} already stands for another case. A changed application needs a new id.")
    return {row.id: row._asdict() for row in rows if (row.kind == "shadow") == shadow}


def first_of_each(received: Received, known: Container[str]) -> Flags:
    if received.keys is None:
        return np.ones(len(received.cells), dtype=bool)
    first = {key: i for i, key in reversed(list(enumerate(received.keys)))}
    return np.array([first[key] == i and key not in known for i, key in enumerate(received.keys)], dtype=bool)


def some(values: list[Any] | None, rows: Flags) -> list[Any] | None:
    return None if values is None else [values[i] for i in np.flatnonzero(rows)]


def sources(received: Received, rows: Flags) -> list[tuple[Any, str]]:
    return [(received.cells[i], received.fingerprints[i]) for i in np.flatnonzero(rows)]


def times_of(at: Any, rows: Flags, policy: Policy) -> Any:
    times = arguments.as_list(clock.checked(at, policy), "at")
    return times if len(times) == 1 else some(arguments.as_list(times, "at", len(rows)), rows)
