"""Planning the ledger entry for each of a desk's methods. Nothing here writes or changes anything."""

from collections.abc import Container, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import sqlalchemy as sa

from onesided.desk import batches, clock
from onesided.desk.ledger import entries, grounds, journal
from onesided.desk.ledger.entries import Entry
from onesided.desk.ledger.journal import Received
from onesided.desk.ledger.reports import Reports
from onesided.desk.ledger.schema import DECISIONS
from onesided.desk.recalling import recalled
from onesided.desk.replica import Replica
from onesided.engine import arguments
from onesided.engine.budget import BudgetAccount
from onesided.engine.events import (
    Change,
    Decided,
    Event,
    Learned,
    Registered,
    ReportsReceived,
    SignalsReceived,
    TimePassed,
)
from onesided.engine.explanations import explained, models_after
from onesided.engine.notices import check_shadow
from onesided.engine.outcomes import Outcomes, Report
from onesided.engine.promotion import plan_promotion
from onesided.engine.reconfiguring import added_to
from onesided.engine.replay import compacted
from onesided.engine.signals import plan_signals
from onesided.engine.state import State
from onesided.engine.versions import logged
from onesided.policies.base import planned_options
from onesided.training.case_store import Recalled
from onesided.training.registry import record_of
from onesided.training.status import Corrected, Observed, Status, Withdrawn
from onesided.utils.arrays import Flags
from onesided.utils.errors import InputError, notify, refuse_rows, rows_among

_COUNTED = {"observe": (Observed, Corrected), "withdraw": (Withdrawn,)}


class Plan(NamedTuple):
    """What to write, if anything; what to apply once it is written; and what to return.

    Attributes:
        recall: What must first bring the cases that the call names into the store. It gets an entry of its own.
    """

    entry: Entry | None
    events: Sequence[Event] = ()
    answer: Any = None
    recall: Recalled | None = None


def entry_of(kind: str, events: Sequence[Event], replica: Replica, **more: Any) -> Entry:
    """Build the entry for these events, with the rows of the reports and the model versions among them."""
    state = replica.planner.state
    made = [event.version for event in events if isinstance(event, Learned | Registered)]
    versions = [record_of(version) for version in made if version.number > state.last_number]
    return Entry(kind, compacted(events, state), reports=Reports(events), versions=versions, **more)


def decide(connection: sa.Connection, replica: Replica, cases: Any, ids: Any, at: Any, shadow: bool) -> Plan:
    """Plan decisions. A repeated id gets its latest recorded decision; shadow and real ones are looked up apart."""
    planner = replica.planner
    received = Received.of(replica.policy, cases, ids)
    if shadow and ids is None:
        raise InputError("A desk's shadow decisions need ids, by which they are set beside the recorded ones.")
    known = latest_on(connection, received, shadow)
    _refuse_withdrawn(replica, received, {} if shadow else known)
    fresh = first_of_each(received, known)
    if not fresh.any():
        return Plan(None, [], journal.decisions_in([known[key] for key in received.keys or []], received.ids or []))

    times = times_of(at, fresh, replica)
    if shadow:
        check_shadow(planner.options, planner.state.account, planner.notices)
    with planner.without_learning() if shadow else nullcontext(), rows_among(np.flatnonzero(fresh)):
        events, decisions = planner.decide(received.only(fresh), picked(received.ids, fresh), times, shadow=shadow)
    batch = cast(Decided, events[-1]).batch
    version, learner = models_after(planner, events)
    explanations = explained(planner, decisions, batch.cases, version, learner)
    reasons = grounds.of_decisions(explanations, batch, planner.guards)
    kind = "shadow" if shadow else "decision"
    rows = journal.decision_rows(kind, decisions, reasons, batch.at, received, fresh)
    if not fresh.all():
        known |= {row["id"]: row for row in rows}
        decisions = journal.decisions_in([known[key] for key in received.keys or []], received.ids or [])
    events = [] if shadow else events
    return Plan(entry_of(kind, events, replica, decisions=rows, counts=journal.tally(rows, {})), events, decisions)


def read(report: Report) -> Outcomes:
    """Read a report before its plan takes the write lock. One that has no time at all was drawn now."""
    return report.read(clock.today())


def observe(connection: sa.Connection, replica: Replica, report: Outcomes) -> Plan:
    check_times(report, replica)
    named = [*report.ids.tolist(), *report.reopen]
    with recalled(connection, replica, named, listed=report.listed or (), until=report.until) as recall:
        events = replica.planner.observe(report)
        plan = report_plan("observe", events, replica)._replace(recall=recall)
    changes = (event for event in events if isinstance(event, Observed | Corrected))
    losses = np.concatenate([[], *(change.profit[change.status == Status.BAD] for change in changes)])
    if (losses > 0).any() and not (losses < 0).any():  # Too few to be refused, since a late default may well earn.
        notify(
            "positive-losses",
            "Every bad outcome here has a profit above 0. If those are losses, correct them to negative numbers.",
        )
    return plan


def check_times(report: Outcomes, replica: Replica) -> None:
    for times in (np.array([report.as_of]), report.at):
        clock.refuse_implausible(times, replica.planner.state.time, simulated=replica.simulated)


def standing(state: State) -> dict[str, float]:
    """What a reversal could not work back from the cases: two times, and the budget's period and net loss."""
    account = state.account
    return {"time": state.time, "reported_at": state.store.reported_at, "since": account.since, "lost": account.lost}


def moved(state: State, events: Sequence[Event]) -> dict[str, tuple[float | None, float]]:
    """The `standing` figures before and after these events, for a batch's note."""
    before = standing(state)
    after = standing(state)
    for event in events:
        match event:
            case TimePassed(until):
                after["time"] = until
            case ReportsReceived(until):
                after["reported_at"] = until
            case BudgetAccount() as account:
                after |= {"since": account.since, "lost": account.lost}
            case Decided(account=account):
                after |= {"since": account.since, "lost": account.lost}
    known = (name for name in before if not np.isnan(after[name]))
    return {name: (None if np.isnan(before[name]) else float(before[name]), float(after[name])) for name in known}


def withdraw(connection: sa.Connection, replica: Replica, ids: Any, at: Any) -> Plan:
    ids = arguments.as_list(ids, "ids")
    with recalled(connection, replica, ids) as recall:
        events = replica.planner.withdraw(ids, replica.checked_times(at))
        return report_plan("withdraw", events, replica)._replace(recall=recall)


def signal(connection: sa.Connection, replica: Replica, ids: Any, signals: Any, at: Any) -> Plan:
    ids = arguments.as_list(ids, "ids")
    with recalled(connection, replica, ids) as recall:
        events = plan_signals(replica.planner, ids, signals, replica.checked_times(at))
    new = sum(len(event.ids) for event in events if isinstance(event, SignalsReceived))
    return Plan(entry_of("signal", events, replica, note={"signals": new}) if events else None, events, new, recall)


def recall(connection: sa.Connection, replica: Replica, ids: Sequence[str]) -> Plan:
    """Plan to call cases back ahead of a large load that names them."""
    with recalled(connection, replica, ids) as event:
        events = [replace(event, ahead=True)] if event else []
    return Plan(Entry("recall", tuple(events)) if events else None, events)


def learn(_: sa.Connection, replica: Replica) -> Plan:
    """Plan what the model learns from the signals that the store has just taken in."""
    planner = replica.planner
    events = planner.learn([], planner.state.time) if planner.state.weights else []
    return Plan(entry_of("train", events, replica) if events else None, events)


def configure(_: sa.Connection, replica: Replica, values: Mapping[str, Any], by: Any, note: Any) -> Plan:
    """Plan a change of options. The plan's answer is whether a new version must now be trained."""
    change = logged(clock.today(), by, note, **added_to(replica.policy, values))
    events, retrain = planned_options(replica.policy, change)
    shown = {**cast(Change, events[0]).values, **({"by": by, "note": note} if by or note else {})}
    return Plan(entry_of("configure", events, replica, note=shown), events, retrain)


def promote(connection: sa.Connection, replica: Replica, number: Any, by: Any, note: Any, force: bool) -> Plan:
    version = replica.look_up(connection, number)
    change = logged(clock.today(), by, note, version=version.number)
    wrong = batches.reversed_in(connection, version.number)
    objections = [f"has learned from batch {batch}, which was since reversed" for batch in wrong]
    events = plan_promotion(replica.planner, version, change, force=force, objections=objections)
    return Plan(entry_of("promote", events, replica, note={"version": version.number, "by": by, "note": note}), events)


def check(connection: sa.Connection, replica: Replica, cases: Any, ids: Any, at: Any, *, shadow: bool = False) -> None:
    """Raise what `decide` would for these cases, without deciding."""
    received = Received.of(replica.policy, cases, ids)
    fresh = first_of_each(received, known := latest_on(connection, received, shadow=False))
    _refuse_withdrawn(replica, received, {} if shadow else known)
    if fresh.any():
        times = times_of(at, fresh, replica)
        with rows_among(np.flatnonzero(fresh)):
            replica.planner.reader.batch(received.only(fresh), picked(received.ids, fresh), times)


def check_cells(replica: Replica, cases: Any, at: Any) -> None:
    """Raise what reading these cases would, whatever their ids stand for."""
    replica.planner.reader.batch(cases, None, replica.checked_times(at))


def report_plan(kind: str, events: list[Event], replica: Replica, **more: Any) -> Plan:
    """Plan the entry for reports on accepted cases. The plan's answer is how many of them were new."""
    entry = entry_of(kind, events, replica, **more)
    new = sum(len(change.ids) for change in entry.reports.changes if isinstance(change, _COUNTED[kind]))
    return Plan(entry if events else None, events, new)


def latest_on(connection: sa.Connection, received: Received, shadow: bool) -> dict[str, dict[str, Any]]:
    """Fetch the latest decision on each id that has one. Refuse an id that was used for a different case."""
    rows = journal.since_void(row._asdict() for row in entries.rows_of(connection, DECISIONS, received.keys or []))
    fingerprints = {row["id"]: row["fingerprint"] for row in rows}
    advice = "A changed application needs a new id."
    erased = {row["id"] for row in rows if journal.is_erased(row)}
    if erased:
        gone = [key in erased for key in received.keys or []]
        refuse_rows(gone, received.keys, lambda id, _: f"Case {id!r} was erased, and its id stays taken.", "ids")
    pairs = zip(received.keys or [], received.fingerprints, strict=False)
    changed = [fingerprints.setdefault(key, fingerprint) != fingerprint for key, fingerprint in pairs]
    refuse_rows(changed, received.keys, lambda id, _: f"Id {id!r} already stands for another case. {advice}", "ids")
    return {row["id"]: row for row in rows if (row["kind"] == "shadow") == shadow}


def is_withdrawn(replica: Replica, key: str) -> bool:
    store = replica.planner.store
    return key in store.row_of and bool(store["status"][store.row_of[key]] == Status.WITHDRAWN)


def _refuse_withdrawn(replica: Replica, received: Received, known: Mapping[str, Mapping[str, Any]]) -> None:
    """An explored accept that was withdrawn has given up its reserve, so it must not be handed out again."""
    if known and replica.policy.budget is not None:
        store = replica.planner.store
        lapsed = [
            key in known
            and known[key]["accept"]
            and is_withdrawn(replica, key)
            and store["explored"][store.row_of[key]]
            for key in received.keys or []
        ]
        advice = "To take it up, record it as accepted, which reserves for it again; or decide it under a new id."
        refuse_rows(lapsed, received.keys, lambda id, _: f"Case {id!r} was explored, then withdrawn. {advice}", "ids")


def first_of_each(received: Received, known: Container[str]) -> Flags:
    if received.keys is None:
        return np.ones(len(received.cells), dtype=bool)
    first = {key: i for i, key in reversed(list(enumerate(received.keys)))}
    return np.array([first[key] == i and key not in known for i, key in enumerate(received.keys)], dtype=bool)


def picked(values: list[Any] | None, rows: Flags) -> list[Any] | None:
    return None if values is None else [values[i] for i in np.flatnonzero(rows)]


def times_of(at: Any, rows: Flags, replica: Replica) -> Any:
    times = arguments.as_list(replica.checked_times(at), "at")
    return times if len(times) == 1 else picked(arguments.as_list(times, "at", len(rows)), rows)
