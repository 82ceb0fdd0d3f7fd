"""Filling in what each version of the format adds to a desk of the one before."""

import json
from collections import Counter
from typing import Any

import sqlalchemy as sa

from onesided.desk import auditing
from onesided.desk.ledger import chain, entries, snapshots
from onesided.desk.ledger.schema import DECISIONS, ENTRIES, HEAD, REPORTS, VERSIONS
from onesided.desk.replica import Replica
from onesided.engine.events import Learned
from onesided.training.registry import Record, record_of


def from_version_1(connection: sa.Connection) -> None:
    """Replay the ledger, to number its models and chain its rows. The caller's transaction makes it all or none."""
    head = entries.head(connection)
    replica = Replica.at_start(connection, None)
    state = replica.planner.state
    counts = Counter(outcomes_at_start=replica.planner.store.outcomes)
    first = connection.execute(ENTRIES.select().where(ENTRIES.c.number == 1)).one()
    digest = _fill(connection, first, list(state.registry.records.values()), state.last_number, "")
    numbered = state.last_number
    for entry, events in replica.replaying(connection, head.entry):
        new = [record_of(e.version) for e in events if isinstance(e, Learned) and e.version.number > numbered]
        digest = _fill(connection, entry, new, state.last_number, digest)
        numbered = state.last_number
    counts.update(auditing.totals(connection))
    settings = {"table_options": head.settings, "last_of_version_1": head.entry}
    connection.execute(
        HEAD.update(), {"settings": json.dumps(settings), "digest": digest, "counts": json.dumps(counts)}
    )
    replica.digest = digest
    snapshots.replace_all(connection, replica.entry, replica.saved())


def from_version_2(connection: sa.Connection) -> None:
    """Give each entry the digest of its contents, and count the decisions again without the void ones."""
    head = entries.head(connection)
    digests = []
    for number in range(1, head.entry + 1):
        digests.append(entries.contents_of(connection, number))
        connection.execute(ENTRIES.update().where(ENTRIES.c.number == number), {"contents": digests[-1]})
    settings = head.settings | {"unsealed": [head.entry, chain.contents(map(str.encode, digests))]}
    counts = head.counts | {"decided": auditing.totals(connection)["decided"]}
    connection.execute(HEAD.update(), {"settings": json.dumps(settings), "counts": json.dumps(counts)})


def _fill(connection: sa.Connection, entry: sa.Row[Any], new: list[Record], active: int, before: str) -> str:
    """Complete one entry's rows, and return its digest."""

    def rows(table: sa.Table) -> list[dict[str, Any]]:
        query = table.select().where(table.c.entry == entry.number).order_by(table.c.place)
        return [row._asdict() for row in connection.execute(query)]

    decisions = rows(DECISIONS)
    added = []
    for row in decisions:
        # A shadow decision that brought on a fit was scored by a model that nobody kept.
        scored = row["kind"] == "decision" or (row["kind"] == "shadow" and row["model"] != entry.number)
        added.append({"version": active or None if scored else None, "referred": False, **chain.sealed(row)})
        row.update(added[-1])
    if added:
        place = sa.and_(DECISIONS.c.entry == entry.number, DECISIONS.c.place == sa.bindparam("at_place"))
        places = ({"at_place": row["place"]} for row in decisions)
        connection.execute(DECISIONS.update().where(place), [a | b for a, b in zip(added, places, strict=True)])
    versions = entries.version_rows(new, entry.number)
    if versions:
        connection.execute(VERSIONS.insert(), versions)
    digest = chain.link(before, entry._asdict(), decisions, rows(REPORTS), versions)
    connection.execute(ENTRIES.update().where(ENTRIES.c.number == entry.number), {"digest": digest})
    return digest
