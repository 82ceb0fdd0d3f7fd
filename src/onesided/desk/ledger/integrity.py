"""Working out the ledger's digests again, to find what has been changed since it was written."""

from collections.abc import Container, Mapping
from typing import Any

import sqlalchemy as sa

from onesided.desk.ledger import chain, entries, journal, scanning
from onesided.desk.ledger.entries import Head
from onesided.desk.ledger.scanning import ByEntry
from onesided.desk.ledger.schema import DECISIONS, ENTRIES, REPORTS, VERSIONS


def changed_contents(connection: sa.Connection, head: Head) -> list[str]:
    """Check each entry's events and models against their digest."""
    with_models = set(connection.scalars(sa.select(VERSIONS.c.entry)))
    rewritten = entries.contents_now(connection)
    changed = []
    for row in entries.rows_between(connection, 0, head.entry):
        if row.number in with_models:
            with_models.remove(row.number)
            digest = entries.contents_of(connection, row.number)
        else:
            digest = chain.contents([row.events])
        if digest != rewritten.get(row.number, row.contents):
            changed.append(row.number)
    changed += with_models  # Those that are left belong to no entry.
    if changed:
        return [f"The events or models of {len(changed):,} entries, such as entry {min(changed)}, have been changed."]

    last_unsealed, their_contents = head.settings.get("unsealed", (0, None))
    unsealed = sa.select(ENTRIES.c.contents).where(ENTRIES.c.number <= last_unsealed).order_by(ENTRIES.c.number)
    earlier = chain.contents((row.contents or "").encode() for row in scanning.rows(connection, unsealed))
    if last_unsealed and earlier != their_contents:
        return [f"The events or models of an entry up to entry {last_unsealed} have been changed."]
    return []


def broken_links(connection: sa.Connection, head: Head) -> list[str]:
    """Check the rows' digests. Each entry is checked against the stored one before it, so each fault shows."""
    erased = {id for erasure in entries.erasures(connection) for id in erasure.ids}
    summaries = sa.select(*VERSIONS.c["entry", "version", "summary"])
    tables = (
        ByEntry(connection, DECISIONS.select().order_by(DECISIONS.c.entry, DECISIONS.c.place)),
        ByEntry(connection, REPORTS.select().order_by(REPORTS.c.entry, REPORTS.c.place)),
        ByEntry(connection, summaries.order_by(VERSIONS.c.entry, VERSIONS.c.version)),
    )
    links = sa.select(*ENTRIES.c["number", "kind", "written_at", "note", "digest", "contents"])
    before = ""
    broken = []
    cases = []
    for entry in scanning.rows(connection, links.order_by(ENTRIES.c.number)):
        decisions, reports, versions = (table.up_to(entry.number) for table in tables)
        covered = chain.start_of(entry.number, before, entry.contents or "", head.settings)
        moved = any(row["entry"] != entry.number for row in (*decisions, *reports, *versions))
        digest = chain.link(covered, entry._asdict(), decisions, chain.text_of_reports(reports), versions)
        if moved or digest != entry.digest:
            broken.append(entry.number)
        cases += [row["id"] for row in decisions if not _is_intact(row, erased)]
        before = entry.digest or ""

    found = []
    if before != head.digest or any(_has_rows_after(connection, table, head.entry) for table in (DECISIONS, REPORTS)):
        found.append("The table head disagrees with the last entry.")
    if broken:
        found.append(f"The rows of {len(broken):,} entries, such as entry {broken[0]}, have been changed.")
    if cases:
        found.append(f"The cells or reasons of {len(cases):,} cases, such as {cases[0]!r}, have been changed.")
    return found


def _has_rows_after(connection: sa.Connection, table: sa.Table, entry: int) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(table.c.entry > entry))))


def _is_intact(row: Mapping[Any, Any], erased: Container[str]) -> bool:
    if journal.is_erased(row):
        return row["id"] in erased and all(row[name] == value for name, value in journal.ERASED.items())
    return bool(chain.personal_digest(row, row["salt"] or "") == row["digest"])
