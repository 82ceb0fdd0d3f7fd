"""Reading and appending the ledger's entries, and keeping its snapshot."""

import io
import json
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from onesided.desk import clock
from onesided.desk.schema import DECISIONS, ENTRIES, HEAD, REPORTS, SNAPSHOT
from onesided.storage import archive

_FORMAT: dict[str, Any] = {"kind": "onesided ledger entry", "version": 2}
_PART_BYTES = 2**25
_MAX_IDS_PER_QUERY = 900
"""Old builds of SQLite take 999 parameters at most."""


@dataclass(eq=False)
class Entry:
    """The ledger's record of one call. `events` replays it; the rows hold the same facts for people and for SQL."""

    kind: str
    events: Any = ()
    note: Any = None
    decisions: list[dict[str, Any]] = field(default_factory=list)
    reports: list[dict[str, Any]] = field(default_factory=list)


def head(connection: sa.Connection) -> sa.Row[Any]:
    return connection.execute(HEAD.select()).one()


def append(connection: sa.Connection, number: int, entry: Entry) -> None:
    """Write an entry. The caller holds the write lock, so numbers have no gaps and are committed in order."""
    note = None if entry.note is None else json.dumps(entry.note, default=str)
    row = {"number": number, "kind": entry.kind, "written_at": clock.today(), "note": note}
    connection.execute(ENTRIES.insert(), row | {"events": encoded(entry.events)})
    for table, rows in ((DECISIONS, entry.decisions), (REPORTS, entry.reports)):
        if rows:
            connection.execute(table.insert(), [row | {"entry": number, "place": i} for i, row in enumerate(rows)])
    connection.execute(HEAD.update(), {"entry": number})


def entries(connection: sa.Connection, after: int, until: int) -> Iterator[tuple[int, str, Any]]:
    """Yield the number, kind and events of the entries after `after` up to `until`, fetching 50 at a time."""
    for start in range(after, until, 50):
        wanted = ENTRIES.c.number.between(start + 1, min(start + 50, until))
        for row in connection.execute(ENTRIES.select().where(wanted).order_by(ENTRIES.c.number)).all():
            yield row.number, row.kind, decoded(row.events, f"Entry {row.number} of the ledger")


def rows_of(connection: sa.Connection, table: sa.Table, ids: Sequence[str]) -> list[sa.Row[Any]]:
    """Fetch all decisions or reports on these ids. The rows of any one id come in the ledger's order."""
    query = table.select().where(table.c.id.in_(sa.bindparam("ids", expanding=True))).order_by(table.c.entry)
    chunks = (ids[start : start + _MAX_IDS_PER_QUERY] for start in range(0, len(ids), _MAX_IDS_PER_QUERY))
    return [row for chunk in chunks for row in connection.execute(query, {"ids": chunk})]


def read_snapshot(connection: sa.Connection) -> Any:
    parts = connection.execute(sa.select(SNAPSHOT.c.data).order_by(SNAPSHOT.c.part)).scalars()
    return decoded(b"".join(parts), "The snapshot")


def write_snapshot(connection: sa.Connection, data: bytes) -> None:
    connection.execute(SNAPSHOT.delete())
    for part, start in enumerate(range(0, len(data), _PART_BYTES)):
        connection.execute(SNAPSHOT.insert(), {"part": part, "data": data[start : start + _PART_BYTES]})


def encoded(value: Any, *, compress: bool = True) -> bytes:
    archive.dump(buffer := io.BytesIO(), value, compress=compress, **_FORMAT)
    return buffer.getvalue()


def decoded(data: bytes, name: str) -> Any:
    return archive.read(io.BytesIO(data), name=name, **_FORMAT)


def digest(value: Any) -> list[int]:
    """Compute checksums that match for equal values. An archive's bytes would not: they hold the time of writing."""
    with zipfile.ZipFile(io.BytesIO(encoded(value, compress=False))) as members:
        return [member.CRC for member in members.infolist()]
