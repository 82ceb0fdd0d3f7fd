"""The snapshot of the policy, which spares a process the replay of the whole ledger."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import sqlalchemy as sa

from onesided.desk.ledger import entries
from onesided.desk.ledger.schema import SNAPSHOT

_PART_BYTES = 2**20
_LARGE_PART_BYTES = 2**24
"""Within one transaction no other writer gets a turn, so small parts would gain nothing."""


def read(connection: sa.Connection) -> Any:
    """Decode the latest whole snapshot. Raises `InputError` if there is none."""
    latest = sa.select(sa.func.max(SNAPSHOT.c.entry)).where(SNAPSHOT.c.part == 0).scalar_subquery()
    parts = connection.scalars(sa.select(SNAPSHOT.c.data).where(SNAPSHOT.c.entry == latest).order_by(SNAPSHOT.c.part))
    return entries.decoded(b"".join(parts), "The snapshot")


def write(
    writing: Callable[[], AbstractContextManager[sa.Connection]], entry: int, value: Any, size: int = _PART_BYTES
) -> None:
    """Store the snapshot as of `entry`, and delete the older ones.

    Each part takes a transaction from `writing`, so that other writers get their turns. Part 0 comes last, and
    marks the snapshot as whole.
    """
    data = entries.encoded(value, compress=False)
    for part in reversed(range(-(-len(data) // size))):
        with writing() as connection:
            taken = sa.select(SNAPSHOT.c.part).where(SNAPSHOT.c.entry == entry, SNAPSHOT.c.part <= part)
            if entries.head(connection).erased > entry or connection.scalar(taken) is not None:
                return  # It holds erased cells, or another process is writing the same.
            piece = data[part * size : (part + 1) * size]
            connection.execute(SNAPSHOT.insert(), {"entry": entry, "part": part, "data": piece})
            older = connection.execute(sa.select(*SNAPSHOT.c["entry", "part"]).where(SNAPSHOT.c.entry < entry)).all()
    for old, part in older:
        with writing() as connection:
            connection.execute(SNAPSHOT.delete().where(SNAPSHOT.c.entry == old, SNAPSHOT.c.part == part))


def replace_all(connection: sa.Connection, entry: int, value: Any) -> None:
    """Make this the only snapshot, within the caller's transaction."""
    connection.execute(SNAPSHOT.delete())
    write(lambda: nullcontext(connection), entry, value, _LARGE_PART_BYTES)
