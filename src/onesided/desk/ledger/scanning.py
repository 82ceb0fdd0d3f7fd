"""Going through whole tables of the ledger, in memory that does not grow with them."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from onesided.desk.ledger.schema import DECISIONS

_ROWS_AT_ONCE = 2000
DECISIONS_IN_A_PART = 50_000


def rows(connection: sa.Connection, query: sa.Select[Any]) -> Iterator[sa.Row[Any]]:
    with connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)) as result:
        yield from result


def latest_by_id(connection: sa.Connection, table: sa.Table, *columns: str) -> Iterator[Any]:
    """Yield each case's last decision or report, with its id and these columns. Shadow decisions do not count."""
    query = sa.select(*table.c["id", *columns]).where(table.c.kind != "shadow")
    ordered = query.order_by(table.c.id, table.c.entry, table.c.place)
    for _, of_one_case in groupby(rows(connection, ordered), lambda row: row[0]):
        *_, last = of_one_case
        yield last


def cases_in_parts(connection: sa.Connection) -> Iterator[sa.ColumnElement[bool]]:
    """Yield conditions on the table `decisions` that split it into parts. All rows of a case are in the same part."""
    first = DECISIONS.alias()
    earlier = DECISIONS.alias()
    is_first = ~sa.exists().where(earlier.c.id == first.c.id, earlier.c.entry < first.c.entry)
    place = sa.tuple_(first.c.entry, first.c.place)
    start: Any = (0, 0)
    while start:
        later = sa.select(first.c.entry, first.c.place).where(place >= tuple(start))
        stop = connection.execute(later.order_by(*place).offset(DECISIONS_IN_A_PART).limit(1)).first()
        part = later.where(place < tuple(stop)) if stop else later
        yield DECISIONS.c.id.in_(part.with_only_columns(first.c.id).where(is_first))
        start = stop


class ByEntry:
    """Hands out the rows of a query entry by entry. The query is in the order of its column `entry`."""

    def __init__(self, connection: sa.Connection, query: sa.Select[Any]) -> None:
        self._rows = rows(connection, query)
        self._next = next(self._rows, None)

    def up_to(self, entry: int) -> list[dict[str, Any]]:
        """Take the rows of this entry, and any of earlier entries that have not been taken."""
        taken = []
        while self._next is not None and self._next.entry <= entry:
            taken.append(self._next._asdict())
            self._next = next(self._rows, None)
        return taken
