"""Filling in what each version of the format adds to a desk of the one before."""

import json
from collections import Counter
from typing import Any

import sqlalchemy as sa

from onesided.desk import auditing, chain, ledger, snapshots
from onesided.desk.replica import Replica
from onesided.desk.schema import DECISIONS, ENTRIES, HEAD, REPORTS, VERSIONS
from onesided.engine.events import Learned
from onesided.training.registry import Record, record_of


def from_version_1(connection: sa.Connection) -> None:
    """Replay the ledger, to number its models and chain its rows. The caller's transaction makes it all or none."""
    head, replica = ledger.head(connection), Replica.at_start(connection, None)
    state, counts = replica.planner.state, Counter(outcomes_at_start=replica.planner.store.outcomes)
    first = connection.execute(ENTRIES.select().where(ENTRIES.c.number == 1)).one()
    digest, numbered = (
        _fill(connection, first, list(state.registry.records.values()), state.numbered, ""),
        state.numbered,
    )
    for entry, events in replica.replaying(connection, head.entry):
        new = [record_of(e.version) for e in events if isinstance(e, Learned) and e.version.number > numbered]
        digest, numbered = _fill(connection, entry, new, state.numbered, digest), state.numbered
    counts.update(auditing.totals(connection))
    settings = {"table_options": head.settings, "last_of_version_1": head.entry}
    connection.execute(
        HEAD.update(), {"settings": json.dumps(settings), "digest": digest, "counts": json.dumps(counts)}
    )
    replica.digest = digest
    snapshots.replace_all(connection, replica.entry, replica.saved())


def from_version_2(connection: sa.Connection) -> None:
    """Give each entry the digest of its contents, and count the decisions again without the void ones."""
    head, digests = ledger.head(connection), []
    for number in range(1, head.entry + 1):
        digests.append(ledger.contents_of(connection, number))
        connection.execute(ENTRIES.update().where(ENTRIES.c.number == number), {"contents": digests[-1]})
    settings = head.settings | {"unsealed": [head.entry, chain.contents(map(str.encode, digests))]}
    counts = head.counts | {"decided": auditing.totals(connection)["decided"]}
    connection.execute(HEAD.update(), {"settings": json.dumps(settings), "counts": json.dumps(counts)})


def _fill(connection: sa.Connection, entry: sa.Row[Any], new: list[Record], active: int, before: str) -> str:
    """Complete one entry's rows, and return its digest."""

    def rows(table: sa.Table) -> list[dict[str, Any]]:
        query = table.select().where(table.c.entry == entry.number).order_by(table.c.place)
        return [row._asdict() for row in connection.execute(query)]

    decisions, added = rows(DECISIONS), []
    for row in decisions:
        # A shadow decision that brought on a fit was scored by a model that nobody kept.
        scored = row["kind"] == "decision" or (row["kind"] == "shadow" and row["model"] != entry.number)
        added.append({"version": active or None if scored else None, "referred": False, **chain.sealed(row)})
        row.update(added[-1])
    if added:
        place = sa.and_(DECISIONS.c.entry == entry.number, DECISIONS.c.place == sa.bindparam("at_place"))
        places = ({"at_place": row["place"]} for row in decisions)
        connection.execute(DECISIONS.update().where(place), [a | b for a, b in zip(added, places, strict=True)])
    if versions := ledger.version_rows(new, entry.number):
        connection.execute(VERSIONS.insert(), versions)
    digest = chain.link(before, entry._asdict(), decisions, rows(REPORTS), versions)
    connection.execute(ENTRIES.update().where(ENTRIES.c.number == entry.number), {"digest": digest})
    return digest
