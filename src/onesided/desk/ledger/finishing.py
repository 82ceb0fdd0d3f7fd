"""Writing a large load's rows of `reports` after its entry, a part at a time, so that other writers get their turns.

The entry is committed first, and holds the whole load. Until its rows are all there, the ledger's head names it as
unfinished. Whoever needs the rows writes the rest of them, so a kill in between loses nothing.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from onesided.desk.ledger import entries
from onesided.desk.ledger.database import Database
from onesided.desk.ledger.reports import Reports
from onesided.desk.ledger.schema import HEAD, REPORTS

_PAUSE_SECONDS = 0.002


def finish(database: Database) -> None:
    """Write what is missing of the rows of any unfinished entry."""
    with database.reading() as connection:
        number = entries.head(connection).unfinished
        reports = Reports(entries.events_of(connection, number) if number else ())
    if number:
        write_rows(database, number, reports)


def write_rows(database: Database, number: int, reports: Reports) -> None:
    """Finish this entry. Other processes may be doing the same."""
    rows = reports.rows
    written = sa.select(sa.func.coalesce(sa.func.max(REPORTS.c.place) + 1, 0)).where(REPORTS.c.entry == number)
    while True:
        with database.writing() as connection:
            if entries.head(connection).unfinished != number:
                return
            start = connection.execute(written).scalar_one()
            stop = start + entries.MAX_REPORTS
            entries.insert(connection, REPORTS, number, rows[start:stop], start)
            if stop >= len(rows):
                connection.execute(HEAD.update(), {"unfinished": None})
        give_way()


def give_way() -> None:
    """Pause between two transactions, or the lock would be taken again before a waiting writer has woken."""
    time.sleep(_PAUSE_SECONDS)


@contextmanager
def reading(database: Database) -> Iterator[sa.Connection]:
    """A transaction that sees the ledger at a moment when every entry has all of its rows."""
    while True:
        with database.reading() as connection:
            if not entries.head(connection).unfinished:
                yield connection
                return
        finish(database)
