"""Reading and appending the ledger's entries."""

import io
import json
import secrets
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple, cast

import sqlalchemy as sa

from onesided.desk import clock
from onesided.desk.ledger import briefs, chain
from onesided.desk.ledger.reports import Reports
from onesided.desk.ledger.schema import DECISIONS, ENTRIES, HEAD, REPORTS, VERSIONS
from onesided.engine.events import Decided, Erased
from onesided.engine.versions import summary
from onesided.storage import archive
from onesided.training.registry import Record
from onesided.utils.errors import InputError

MAX_REPORTS = 1500
"""The most rows of `reports` that one transaction should write."""
_FORMAT: dict[str, Any] = {"kind": "onesided ledger entry", "version": 3}
_SELECT_HEAD = f"SELECT {', '.join(HEAD.c.keys())} FROM head"
_UPDATE_HEAD = HEAD.update()
_VERSIONS_OF_ENTRY = sa.select(*VERSIONS.c["version", "model"]).where(VERSIONS.c.entry == sa.bindparam("entry"))
_DECISIONS_OF_ENTRY = DECISIONS.select().where(DECISIONS.c.entry == sa.bindparam("entry")).order_by(DECISIONS.c.place)
_ENTRIES_AT_ONCE = 20
_MAX_IDS_PER_QUERY = 900
"""Old builds of SQLite take 999 parameters at most."""


class Head(NamedTuple):
    """The one row that says how far the ledger goes.

    Attributes:
        identity: Tells this desk from any other.
        entry, digest: The number and the digest of the last entry.
        settings: What was fixed when the desk was created.
        counts: Running totals of the decisions, so that a status need not read them all.
        erased: The last entry that erased cases, or 0.
        trainer_until: The clock's time, in seconds, until which a service has promised to do the slow learning.
        unfinished: The entry, if any, whose rows of `reports` are not all written yet.
    """

    identity: str
    entry: int
    settings: dict[str, Any]
    digest: str
    counts: dict[str, int]
    erased: int
    trainer_until: float
    unfinished: int | None


@dataclass(eq=False)
class Entry:
    """The ledger's record of one call. `events` replays it; the rows hold the same facts for people and for SQL."""

    kind: str
    events: Any = ()
    note: dict[str, Any] | None = None
    decisions: list[dict[str, Any]] = field(default_factory=list)
    reports: Reports = field(default_factory=Reports)
    versions: Sequence[Record] = ()
    counts: Mapping[str, int] = field(default_factory=dict)


def head(connection: sa.Connection) -> Head:
    row = connection.exec_driver_sql(_SELECT_HEAD).one()
    identity, entry, settings, digest, counts, erased, until, unfinished = row
    counts = json.loads(counts or "{}")
    return Head(identity, entry, json.loads(settings), digest or "", counts, erased or 0, until or 0, unfinished)


def append(connection: sa.Connection, last: Head, entry: Entry) -> Head:
    """Write an entry. The caller holds the write lock, so numbers have no gaps and are committed in order.

    If the new head names this entry as `unfinished`, its rows of `reports` are left to `finishing`.
    """
    number = last.entry + 1
    note = None if entry.note is None else json.dumps(entry.note, default=str)
    row = {"number": number, "kind": entry.kind, "written_at": clock.today(), "note": note}
    decisions = [each if each.get("salt") == "" else each | chain.sealed(each) for each in entry.decisions]
    versions = version_rows(entry.versions, number)
    events = encoded(briefs.shortened(entry.events, decisions) if entry.kind == "decision" else entry.events)
    contents = chain.contents([events, *(version["model"] for version in versions)])
    start = chain.start_of(number, last.digest, contents, last.settings)
    digest = chain.link(start, row, decisions, entry.reports.text, versions)
    row |= {"events": events, "digest": digest, "contents": contents}
    connection.exec_driver_sql(_insertion(ENTRIES, connection.dialect.name), itemgetter(*ENTRIES.c.keys())(row))
    insert(connection, DECISIONS, number, decisions)
    is_left = len(entry.reports) > MAX_REPORTS and not last.unfinished
    insert(connection, REPORTS, number, [] if is_left else entry.reports.rows)
    if versions:
        connection.execute(VERSIONS.insert(), versions)
    counts = Counter(last.counts)
    counts.update(entry.counts)
    moved: dict[str, Any] = {"entry": number, "digest": digest, "unfinished": number if is_left else last.unfinished}
    connection.execute(_UPDATE_HEAD, moved | {"counts": json.dumps(counts)})
    return last._replace(**moved, counts=counts)


def insert(connection: sa.Connection, table: sa.Table, entry: int, rows: Sequence[Any], first: int = 0) -> None:
    """Write an entry's rows of `decisions` or `reports`, at the places from `first` on."""
    if rows:
        cells = itemgetter(*table.c.keys()[2:])
        placed = [(entry, place, *cells(row)) for place, row in enumerate(rows, first)]
        connection.exec_driver_sql(_insertion(table, connection.dialect.name), placed)


@cache
def _insertion(table: sa.Table, dialect: str) -> str:
    """Plain SQL to insert a row, which is quicker than SQLAlchemy's own."""
    names = table.c.keys()
    marks = ", ".join(["?" if dialect == "sqlite" else "%s"] * len(names))
    return f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ({marks})"


def version_rows(records: Sequence[Record], entry: int) -> list[dict[str, Any]]:
    return [
        {"version": each.number, "entry": entry, "summary": json.dumps(summary(each)), "model": encoded(each)}
        for each in sorted(records, key=lambda each: each.number)
    ]


def record(connection: sa.Connection, number: int) -> Record:
    """Fetch a model version, as the registry keeps it."""
    data = connection.scalar(sa.select(VERSIONS.c.model).where(VERSIONS.c.version == number))
    if data is None:
        raise InputError(f"Version {number} is from before the desk was created, and its policy had not kept it.")
    found: Record = decoded(data, f"Version {number} of the model")
    return found


def records_in(connection: sa.Connection, entry: int) -> list[Record]:
    """Fetch the model versions that an entry made."""
    rows = connection.execute(_VERSIONS_OF_ENTRY, {"entry": entry})
    return [decoded(data, f"Version {number} of the model") for number, data in rows]


def entries(connection: sa.Connection, after: int, until: int) -> Iterator[tuple[sa.Row[Any], Any]]:
    """Yield the row and the events of the entries after `after` up to `until`."""
    for row in rows_between(connection, after, until):
        events = decoded(row.events, f"Entry {row.number} of the ledger")
        if row.kind == "decision" and isinstance(events[-1], briefs.Brief):
            events = (*events[:-1], _restored(connection, row.number, events[-1]))
        yield row, events


def _restored(connection: sa.Connection, number: int, brief: briefs.Brief) -> Decided:
    rows = connection.execute(_DECISIONS_OF_ENTRY, {"entry": number}).mappings().all()
    try:
        return briefs.restored(brief, rows)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(
            f"The decisions of entry {number} are damaged or have been changed. Restore a backup."
        ) from None


def rows_between(connection: sa.Connection, after: int, until: int) -> Iterator[sa.Row[Any]]:
    """Yield the rows of the entries after `after` up to `until`. Any may be large, so few are fetched at once."""
    for start in range(after, until, _ENTRIES_AT_ONCE):
        wanted = ENTRIES.c.number.between(start + 1, min(start + _ENTRIES_AT_ONCE, until))
        yield from connection.execute(ENTRIES.select().where(wanted).order_by(ENTRIES.c.number)).all()


def events_of(connection: sa.Connection, number: int) -> Any:
    for _, events in entries(connection, number - 1, number):
        return events
    raise InputError(f"The ledger lacks entry {number}. Restore a backup.")


def digest_of(connection: sa.Connection, number: int) -> str | None:
    return cast(str | None, connection.scalar(sa.select(ENTRIES.c.digest).where(ENTRIES.c.number == number)))


def contents_of(connection: sa.Connection, number: int) -> str:
    """Work out the digest of an entry's events and models."""
    events = connection.scalars(sa.select(ENTRIES.c.events).where(ENTRIES.c.number == number)).all()
    models = sa.select(VERSIONS.c.model).where(VERSIONS.c.entry == number).order_by(VERSIONS.c.version)
    return chain.contents([*events, *connection.scalars(models)])


def contents_now(connection: sa.Connection) -> dict[int, str]:
    """The digest of the contents of each entry that an erasure has rewritten, as the latest such erasure noted it."""
    notes = connection.scalars(sa.select(ENTRIES.c.note).where(ENTRIES.c.kind == "erase").order_by(ENTRIES.c.number))
    return {int(number): digest for note in notes for number, digest in json.loads(note).get("rewritten", {}).items()}


def erasures(connection: sa.Connection) -> list[Erased]:
    numbers = connection.scalars(sa.select(ENTRIES.c.number).where(ENTRIES.c.kind == "erase")).all()
    return [events_of(connection, number)[0] for number in numbers]


def rows_of(connection: sa.Connection, table: sa.Table, ids: Sequence[str], *columns: str) -> list[sa.Row[Any]]:
    """Fetch all decisions or reports on these ids. The rows of any one id come in the ledger's order."""
    chunks = (ids[start : start + _MAX_IDS_PER_QUERY] for start in range(0, len(ids), _MAX_IDS_PER_QUERY))
    return [row for chunk in chunks for row in connection.execute(_by_ids(table, columns), {"ids": chunk})]


@cache
def _by_ids(table: sa.Table, columns: tuple[str, ...]) -> sa.Select[Any]:
    query = sa.select(*table.c[columns]) if columns else table.select()
    return query.where(table.c.id.in_(sa.bindparam("ids", expanding=True))).order_by(table.c.entry, table.c.place)


def encoded(value: Any, *, compress: bool = True) -> bytes:
    """The archive's comment is a salt, without which a digest would let erased cells be guessed."""
    return archive.dumps(value, compress=compress, comment=secrets.token_bytes(12), **_FORMAT)


def decoded(data: bytes, name: str) -> Any:
    return archive.read(data, name=name, **_FORMAT)


def checksums(value: Any) -> list[int]:
    """Compute checksums that match for equal values. An archive's bytes would not: they hold the time of writing."""
    with zipfile.ZipFile(io.BytesIO(encoded(value, compress=False))) as members:
        return [member.CRC for member in members.infolist()]
