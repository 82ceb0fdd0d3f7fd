"""The public `Desk` class."""

import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import sqlalchemy as sa

from onesided.desk import auditing, calls, clock, ledger, overview, records, verifying
from onesided.desk.database import VERSIONS, Database
from onesided.desk.ledger import Entry
from onesided.desk.replica import Replica
from onesided.desk.schema import HEAD
from onesided.desk.session import Session
from onesided.engine.reasons import Explanations
from onesided.options.declare import option_values
from onesided.policies import Decisions, Policy
from onesided.policies.base import packed, planner_of
from onesided.utils.arrays import Floats, Objects
from onesided.utils.errors import InputError
from onesided.utils.files import whole_file

Address = str | os.PathLike[str]


class Desk:
    """A policy with an append-only ledger. Get one from `create` or `open`; docs/desk.md is the guide.

    The methods are those of a `Policy`, and return only once their effect is on disk. Any number of threads and
    processes may share a desk. Where `at` is left out, it is now.
    """

    def __init__(self, database: Database) -> None:
        self._database, self._session = database, Session(database)

    @classmethod
    def create(cls, address: Address, policy: Policy, *, table_options: Mapping[str, Any] | None = None) -> Self:
        """Create a desk that starts from a copy of `policy`, fitted or not. It never overwrites an existing desk.

        Args:
            address: A file's name, for SQLite, or a postgresql:// address.
            table_options: Options that the commands will reuse to read your files, such as `target` and `good`.
        """
        if not isinstance(policy, Policy) or planner_of(policy).own_model:
            raise InputError(
                "A desk needs a policy with a built-in model: the ledger could not hold the code of yours."
            )
        clock.refuse_far_ahead(np.array([planner_of(policy).state.time]), clock.today())
        database = Database(address)
        if database.path is None:
            _initialise(database, policy, table_options)
        else:  # Built under another name, so that a crash leaves a whole desk or none.
            if Path(f"{database.path}-wal").exists() and not database.path.exists():
                raise InputError(
                    f"{database.name}-wal is left from another desk, and would damage this one. Remove it."
                )
            with whole_file(database.name) as draft:
                (building := Database(draft)).use_write_ahead_log()
                try:
                    _initialise(building, policy, table_options)
                finally:
                    Path(f"{draft}-lock").unlink(missing_ok=True)
        return cls.open(address)

    @classmethod
    def open(cls, address: Address) -> Self:
        """Open an existing desk, and migrate it if it comes from an earlier release."""
        desk = cls(database := Database(address))
        try:
            if database.path and not database.path.is_file():
                raise InputError(f"There is no desk at {database.name}. Create one with onesided init.")
            with database.reading() as connection:
                version = database.version(connection)
            if version is None:
                raise InputError(f"{database.name} holds no desk: it is empty, or has other tables.")
            if version != VERSIONS[-1]:
                with database.writing() as connection:
                    database.migrate(connection)
        except BaseException:
            database.close()
            raise
        return desk

    def decide(self, cases: Any, *, ids: Any = None, at: Any = None, shadow: bool = False) -> Decisions:
        """As `Policy.decide`. An id that comes again gets its recorded decision, and is refused with another case."""
        decisions: Decisions = self._session.write(calls.decide, cases, ids, at, shadow)
        return decisions

    def record(
        self, cases: Any, accept: Any, *, ids: Any = None, at: Any = None, p_accept: Any = None, correct: bool = False
    ) -> Objects:
        """As `Policy.record`. Known ids may come with `cases=None`. Undoing an override needs `correct`."""
        call = records.Records(cases, accept, ids, at, p_accept, correct)
        recorded: Objects = self._session.write(records.record, call)[0]
        return recorded

    def observe(self, ids: Any, good: Any, *, profit: Any = None, correct: bool = False, at: Any = None) -> int:
        """As `Policy.observe`. Returns how many outcomes were new or corrected."""
        return int(self._session.write(calls.observe, ids, good, profit, correct, at))

    def signal(self, ids: Any, signals: Any, *, at: Any = None) -> int:
        """As `Policy.signal`. Returns how many signals were not known already."""
        return int(self._session.write(calls.signal, ids, signals, at))

    def withdraw(self, ids: Any, *, at: Any = None) -> int:
        """As `Policy.withdraw`. Returns how many cases were not withdrawn already."""
        return int(self._session.write(calls.withdraw, ids, at))

    def configure(self, **guards: Any) -> None:
        """As `Policy.configure`. The ledger keeps the change and its time."""
        self._session.write(calls.configure, guards)

    def predict_proba(self, cases: Any) -> Floats:
        """As `Policy.predict_proba`."""
        with self._session.reading() as (_, replica):
            return replica.policy.predict_proba(cases)

    def explain(self, cases: Any, decisions: Decisions | None = None) -> Explanations:
        """As `Policy.explain`, by the present model. For the reasons that a decision had, see `explain_decision`."""
        if isinstance(cases, int) or (isinstance(cases, str) and not Path(cases).exists()):
            raise InputError(f"explain takes cases, and there is no file {cases!r}. For an id, use explain_decision.")
        with self._session.reading() as (_, replica):
            return replica.policy.explain(cases, decisions)

    def save(self, path: Address) -> None:
        """Write the policy as it is now, without the ledger."""
        if Path(path).resolve() == self._database.path:
            raise InputError(f"{path} is the desk itself. Pick another name.")
        with self._session.reading() as (_, replica):
            replica.policy.save(path)

    def explain_decision(self, id: str | int, *, rescore: bool = False) -> dict[str, Any]:
        """Return one case's audit trail. `rescore` replays the ledger, to score it with the model of that time."""
        with self._database.reading() as connection:
            return auditing.trail(connection, id, rescore)

    @property
    def budget_left(self) -> float | None:
        """As `Policy.budget_left`, but as of now."""
        with self._session.reading() as (_, replica):
            return overview.budget_left(replica.planner)

    def status(self) -> dict[str, Any]:
        """Counts, the budget left, overdue outcomes, calibration, and columns that have drifted."""
        with self._session.reading() as (connection, replica):
            return overview.status(connection, replica)

    def to_frame(self) -> pl.DataFrame:
        """A row per decision, with its reasons, the case's latest report, and the case as JSON."""
        with self._database.reading() as connection:
            return auditing.book(connection)

    def verify(self) -> list[str]:
        """Replay the whole ledger, and list where the snapshot or the rows disagree with it."""
        with self._database.reading() as connection:
            return verifying.discrepancies(connection, sqlite=self._database.path is not None)

    def backup(self, path: Address) -> None:
        """Copy a SQLite desk to a new file, also while it is in use."""
        if self._database.path is None:
            raise InputError("Back up a desk on PostgreSQL with pg_dump.")
        with whole_file(path) as draft:
            self._database.backup(draft)

    def close(self) -> None:
        """Close the desk, first writing a snapshot if that would speed up reopening. Nothing is lost without it."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Desk({self._database.name!r})"


def session_of(desk: Desk) -> Session:
    """Return a desk's internal session, for the commands and the service."""
    return desk._session  # noqa: SLF001


def _initialise(database: Database, policy: Policy, table_options: Mapping[str, Any] | None) -> None:
    try:
        with database.writing() as connection:
            if tables := sa.inspect(connection).get_table_names():
                what = "a desk" if database.version(connection) else f"other tables, such as {tables[0]!r}"
                raise InputError(f"{database.name} already holds {what}. A new desk needs an empty database or schema.")
            database.migrate(connection)
            options = json.dumps(dict(table_options or {}), default=str)
            connection.execute(HEAD.insert(), {"identity": uuid.uuid4().hex, "entry": 0, "table_options": options})
            ledger.append(
                connection, 1, Entry("start", packed(policy), note={"policy": policy.name(), **option_values(policy)})
            )
            ledger.write_snapshot(connection, ledger.encoded(Replica(policy).saved(), compress=False))
    finally:
        database.close()
