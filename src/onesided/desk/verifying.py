"""Checks that the ledger's events, its snapshot and its rows agree."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import sqlalchemy as sa

import onesided
from onesided.desk.auditing import totals
from onesided.desk.ledger import entries, integrity, journal, reports, scanning
from onesided.desk.ledger.schema import DECISIONS, ENTRIES, REPORTS
from onesided.desk.replica import Replica
from onesided.models.capabilities import has_scorecard
from onesided.training.case_store import CaseStore
from onesided.training.registry import version_of
from onesided.training.status import Status
from onesided.utils.errors import InputError

_DECIDED = ("id", "accept", "p_good", "explored", "settled_by", "p_accept", "at")


def discrepancies(connection: sa.Connection, model: Any, kept: str | None, *, sqlite: bool) -> list[str]:
    """List what is amiss. `kept` is a digest that the chain had as its head at some earlier time."""
    found: list[str] = []
    if sqlite and (health := connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar()) != "ok":
        found.append(f"SQLite finds the file damaged: {health}")
    head = entries.head(connection)
    last = head.entry
    if kept and not re.fullmatch(f"[0-9a-f]{{{len(head.digest)}}}", kept := kept.strip().lower()):
        raise InputError(f"A head has {len(head.digest)} hexadecimal digits, unlike {kept!r}. Give the whole of it.")
    if kept and not connection.scalar(sa.select(ENTRIES.c.number).where(ENTRIES.c.digest == kept)):
        found.append(f"No entry has the digest {kept}. The ledger has been rewritten or cut short, or is another one.")
    found += integrity.changed_contents(connection, head)
    try:
        rebuilt = Replica.rebuilt(connection, last, model)
    except InputError as error:
        return [*found, str(error), *integrity.broken_links(connection, head)]
    store = rebuilt.view.store
    try:
        restored = Replica.from_snapshot(connection, last, model)
        if not (_replicas_agree(rebuilt, restored) and _scores_as_stored(connection, restored)):
            found.append("The snapshot disagrees with the ledger. Delete the rows of the table snapshot to rebuild it.")
    except InputError as error:
        found.append(f"{error} It is rebuilt from the ledger when the desk is next used.")

    wrong = list(dict.fromkeys([*_unlike_the_store(connection, store), *_unlike_the_events(connection, last)]))
    if wrong:
        found.append(f"The rows on {len(wrong):,} cases, such as {wrong[0]!r}, disagree with the ledger's events.")
    if store.absent and not _absent_add_up(connection, store):
        found.append("The rows of the cases that are only in the ledger disagree with the policy's totals of them.")
    if any(head.counts.get(name, 0) != count for name, count in totals(connection).items()):
        found.append("The totals in the table head disagree with the decisions.")
    return found + integrity.broken_links(connection, head)


def _scores_as_stored(connection: sa.Connection, replica: Replica) -> bool:
    """Whether an active scorecard is the version that the ledger has under its number, in whichever release."""
    view = replica.view
    active = view.version
    if not (active and has_scorecard(active.model)):
        return True
    stored = version_of(active.number, partial(entries.record, connection), view.unfitted)
    cases = view.store.sample.cases(active.features)
    return bool(np.allclose(active.logit(cases), stored.logit(cases), atol=0.01))


def _unlike_the_store(connection: sa.Connection, store: CaseStore) -> Iterator[str]:
    """Yield the ids whose latest decision or report differs from what the policy holds."""
    status = store["status"]
    for id, accept in scanning.latest_by_id(connection, DECISIONS, "accept"):
        row = store.row_of.get(id)
        is_taken_up = row is not None and status[row] != Status.WITHDRAWN
        if (row is None and not store.absent) if accept else is_taken_up:
            yield id
    for id, good in scanning.latest_by_id(connection, REPORTS, "good"):
        row = store.row_of.get(id)
        if row is None and store.absent:
            continue
        if good != (None if row is None else reports.OUTCOME_OF.get(status[row])):
            yield id


def _absent_add_up(connection: sa.Connection, store: CaseStore) -> bool:
    """Whether the reports on the cases outside the store are as many of each kind as the store has counted."""
    latest = scanning.latest_by_id(connection, REPORTS, "kind", "good", "profit", "at")
    found = Counter(reports.standing_after(row)[0] for row in latest if row.id not in store.row_of)
    return all(found[status] == store.absent.reported[status] for status in (Status.BAD, Status.GOOD, Status.WITHDRAWN))


def _unlike_the_events(connection: sa.Connection, last: int) -> Iterator[str]:
    """Yield the ids of decisions whose row is missing, or differs from the entry's events."""
    query = sa.select(*DECISIONS.c["entry", *_DECIDED]).where(DECISIONS.c.kind == "decision")
    rows = scanning.ByEntry(connection, query.order_by(DECISIONS.c.entry, DECISIONS.c.place))
    for entry, events in entries.entries(connection, 1, last):
        written = set(map(itemgetter(*_DECIDED), rows.up_to(entry.number)))
        told = set[tuple[Any, ...]]()
        if entry.kind == "decision":
            facts = journal.facts_of(events[-1].decisions, events[-1].batch.at)
            told.update(zip(*(facts[name] for name in _DECIDED), strict=True))
        yield from sorted(id for id, *_ in written ^ told)


def _replicas_agree(first: Replica, second: Replica) -> bool:
    """Compare two replicas. Facts must be equal; models may differ by the rounding of different machines."""
    ours = first.view
    facts = [
        entries.checksums((view.store.facts, view.store.cases.numbers, view.account, view.store.decided, view.events))
        for view in (ours, second.view)
    ]
    if facts[0] != facts[1] or repr(first.policy) != repr(second.policy):
        return False
    if ours.store.schema is None or second.release != onesided.__version__:  # Releases may update models differently.
        return True
    cases = ours.store.sample.cases(ours.store.schema).without_prior()
    return bool(np.allclose(first.policy.predict_proba(cases), second.policy.predict_proba(cases), atol=1e-3))
