"""Filling in what each version of the format adds to a desk of the one before."""

import json
from collections import Counter
from typing import Any

import sqlalchemy as sa

from onesided.desk import auditing
from onesided.desk.ledger import chain, entries, snapshots
from onesided.desk.ledger.schema import DECISIONS, ENTRIES, HEAD, REPORTS, VERSIONS
from onesided.desk.migrations import old_entries
from onesided.desk.replica import Replica
from onesided.training.registry import Record
from onesided.utils.errors import InputError


def fill_in(connection: sa.Connection, version: str | None) -> None:
    """Convert the contents of a desk that had this version. The caller's transaction makes it all or none."""
    if version == "1":
        _number_models_and_chain_rows(connection)
    if version == "2":
        _rewrite_entries_of_version_1(connection)
        _convert_snapshot(connection)
    if version in ("1", "2"):
        _seal_contents(connection)


def _number_models_and_chain_rows(connection: sa.Connection) -> None:
    """Replay a ledger of version 1, which had neither model versions nor digests."""
    head = entries.head(connection)
    replica = Replica.at_start(connection, None)
    counts = Counter(outcomes_at_start=replica.view.store.outcomes)
    first = connection.execute(ENTRIES.select().where(ENTRIES.c.number == 1)).one()
    records, _ = entries.events_of(connection, 1)["state"].registry
    digest = _fill(connection, first, records, replica.view.last_number, "")
    for entry, records in old_entries.rewrite(connection, replica, head.entry, has_versions=False):
        digest = _fill(connection, entry, records, replica.view.last_number, digest)
    counts.update(auditing.totals(connection))
    settings = {"table_options": head.settings}
    connection.execute(
        HEAD.update(), {"settings": json.dumps(settings), "digest": digest, "counts": json.dumps(counts)}
    )
    replica.digest = digest
    snapshots.replace_all(connection, replica.entry, replica.saved())


def _rewrite_entries_of_version_1(connection: sa.Connection) -> None:
    """Version 2 left the events that version 1 had written as they were, and noted where they end."""
    settings = entries.head(connection).settings
    last = settings.pop("last_of_version_1", 0)
    if last:
        for _ in old_entries.rewrite(connection, Replica.at_start(connection, None), last, has_versions=True):
            pass
        connection.execute(HEAD.update(), {"settings": json.dumps(settings)})


def _convert_snapshot(connection: sa.Connection) -> None:
    """A snapshot of version 2 also held the entry in which the active model had taken over."""
    try:
        policy, entry, digest, _, *later = snapshots.read(connection)
    except InputError:  # It is missing or damaged, and so will be rebuilt from the ledger.
        return
    snapshots.replace_all(connection, entry, (policy, entry, digest, *later))


def _seal_contents(connection: sa.Connection) -> None:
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
    digest = chain.link(before, entry._asdict(), decisions, chain.text_of_reports(rows(REPORTS)), versions)
    connection.execute(ENTRIES.update().where(ENTRIES.c.number == entry.number), {"digest": digest})
    return digest
