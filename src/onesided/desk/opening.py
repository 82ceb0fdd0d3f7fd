"""Creating a desk's database, and opening one."""

import json
import math
import os
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

import onesided
from onesided.desk.ledger import entries, snapshots
from onesided.desk.ledger.database import REVISIONS, Database
from onesided.desk.ledger.entries import Entry
from onesided.desk.ledger.schema import HEAD
from onesided.desk.migrations import contents
from onesided.policies import Policy
from onesided.policies.base import packed, view_of
from onesided.utils.errors import InputError


def opened(address: str | os.PathLike[str]) -> Database:
    """Connect to an existing desk, and migrate it if it comes from an earlier release."""
    database = Database(address)
    try:
        if database.path and not database.path.is_file():
            raise InputError(f"There is no desk at {database.name}. Create one with onesided init.")
        with database.reading() as connection:
            version = database.version(connection)
        if version is None:
            raise InputError(f"{database.name} holds no desk: it is empty, or has other tables.")
        if version != REVISIONS[-1]:
            with database.writing() as connection:
                version = database.version(connection)  # Another process may have migrated it meanwhile.
                database.migrate(connection)
                contents.fill_in(connection, version)
    except BaseException:
        database.close()
        raise
    return database


def initialise(database: Database, policy: Policy, settings: Mapping[str, Any]) -> None:
    """Make the tables and the first entry in an empty database, and close it."""
    saved = packed(policy)
    versions, _ = saved["state"].registry
    saved["state"] = replace(saved["state"], registry=((), ()))
    entry = Entry(
        "start",
        saved,
        {"policy": policy.name(), **saved["options"]},
        versions=versions,
        counts={"outcomes_at_start": view_of(policy).store.outcomes},
    )
    try:
        with database.writing() as connection:
            tables = sa.inspect(connection).get_table_names()
            if tables:
                what = "a desk" if database.version(connection) else f"other tables, such as {tables[0]!r}"
                raise InputError(f"{database.name} already holds {what}. A new desk needs an empty database or schema.")
            database.require_unicode(connection)
            database.migrate(connection)
            row = {"identity": uuid.uuid4().hex, "entry": 0, "settings": json.dumps(settings, default=str)}
            connection.execute(HEAD.insert(), row)
            head = entries.append(connection, entries.head(connection), entry)
            snapshots.replace_all(connection, 1, (saved, 1, head.digest, math.nan, onesided.__version__))
    finally:
        database.close()
