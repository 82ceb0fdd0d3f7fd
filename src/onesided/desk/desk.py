"""The public `Desk` class."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import sqlalchemy as sa

from onesided.data.pairing import require_same_order
from onesided.desk import (
    auditing,
    batches,
    calls,
    clock,
    erasing,
    learning,
    notices,
    overview,
    recalling,
    records,
    reporting,
    reversing,
    training_data,
    verifying,
)
from onesided.desk.ledger import entries, finishing
from onesided.desk.ledger.database import Database
from onesided.desk.ledger.schema import VERSIONS
from onesided.desk.opening import initialise, opened
from onesided.desk.presuming import Presumption
from onesided.desk.session import Session
from onesided.engine.explanations import Explanations, explain
from onesided.engine.outcomes import Report
from onesided.engine.versions import changes_frame, points_table, versions_frame
from onesided.export.answers import cases_with_answers
from onesided.export.pmml import document
from onesided.export.sql import query
from onesided.options.groups import DeskReportOptions
from onesided.policies import Decisions, Policy, saving
from onesided.policies.base import packed, view_of
from onesided.policies.unexplored import explain_unexplored
from onesided.storage import archive
from onesided.training.registry import Registry
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Floats, Objects
from onesided.utils.errors import InputError
from onesided.utils.files import whole_file

Address = str | os.PathLike[str]


class Desk:
    """A policy with an append-only ledger. Get one from `create` or `open`; docs/desk.md is the guide.

    The methods are those of a `Policy`, and return only once their effect is on disk. Any number of threads and
    processes may share a desk. Where `at` is left out, it is now.
    """

    def __init__(self, database: Database, model: Any = None) -> None:
        self._database = database
        self._session = Session(database, model)

    @classmethod
    def create(
        cls,
        address: Address,
        policy: Policy,
        *,
        table_options: Mapping[str, Any] | None = None,
        simulated: bool = False,
    ) -> Self:
        """Create a desk that starts from a copy of `policy`, fitted or not. It never overwrites an existing desk.

        Args:
            address: A file's name, for SQLite, or a postgresql:// address.
            table_options: Options that the commands will reuse to read your files, such as `target` and `good`.
            simulated: Let the desk take dates in the future, for a rehearsal.
        """
        if not isinstance(policy, Policy):
            raise InputError(f"A desk needs a policy, such as FastPLOT(), not {policy!r}.")
        view = view_of(policy)
        if not simulated:
            clock.refuse_implausible(np.array([view.time]), np.nan, simulated=False)
        model = policy.model if view.own_model else None
        settings: dict[str, Any] = {"table_options": dict(table_options or {}), "simulated": bool(simulated)}
        settings |= {"own_model": type(model).__name__} if view.own_model else {}
        database = Database(address)
        if database.path is None:
            initialise(database, policy, settings)
        else:  # Built under another name, so that a crash leaves a whole desk or none.
            if Path(f"{database.path}-wal").exists() and not database.path.exists():
                raise InputError(
                    f"{database.name}-wal is left from another desk, and would damage this one. Remove it."
                )
            with whole_file(database.name) as draft:
                building = Database(draft)
                building.use_write_ahead_log()
                initialise(building, policy, settings)
        return cls.open(address, model=model)

    @classmethod
    def open(cls, address: Address, *, model: Any = None) -> Self:
        """Open an existing desk, and migrate it if it comes from an earlier release.

        Args:
            model: If the desk has your own model, that model, unfitted: the ledger holds its data but no code.
        """
        database = opened(address)
        desk = cls(database, model)
        own = desk._session.head().settings.get("own_model")
        if own and model is None:
            database.close()
            raise InputError(
                f"{database.name} has your own model, whose code is not in the ledger. "
                f"Pass it: model={own}(...) in Python, or --model module:name to a command."
            )
        return desk

    def decide(self, cases: Any, *, ids: Any = None, at: Any = None, shadow: bool = False) -> Decisions:
        """As `Policy.decide`. An id that comes again gets its recorded decision, and is refused with another case."""
        require_same_order(cases=cases, ids=ids, at=at)
        decisions: Decisions = self._session.write(calls.decide, cases, ids, at, shadow)
        return decisions

    def record(
        self,
        cases: Any,
        accept: Any,
        *,
        ids: Any = None,
        at: Any = None,
        p_accept: Any = None,
        amount: Any = None,
        by: Any = None,
        reason: Any = None,
        correct: bool = False,
    ) -> Objects:
        """As `Policy.record`. Known ids may come with `cases=None`. Undoing an override needs `correct`.

        Args:
            by, reason: Who decided, and why: one text, or one per case. Semicolons part up to four reasons.
        """
        require_same_order(
            cases=cases, accept=accept, ids=ids, at=at, p_accept=p_accept, amount=amount, by=by, reason=reason
        )
        call = records.Records(cases, accept, ids, at, p_accept, correct, amount, by, reason)
        recorded: Objects = self._session.write(records.record, call)[0]
        return recorded

    def observe(
        self,
        ids: Any,
        good: Any,
        *,
        profit: Any = None,
        correct: bool = False,
        at: Any = None,
        as_of: Any = None,
        pending_ids: Any = None,
        withdraw_missing: bool = False,
    ) -> int:
        """As `Policy.observe`. Returns how many outcomes were new or corrected."""
        require_same_order(ids=ids, good=good, profit=profit, at=at)
        report = calls.read(Report(ids, good, profit, correct, at, as_of, pending_ids, withdraw_missing))
        return int(self._session.load(calls.observe, report, outcomes=len(report.ids)).plan.answer)

    def signal(self, ids: Any, signals: Any, *, at: Any = None) -> int:
        """As `Policy.signal`. Returns how many signals were not known already."""
        require_same_order(ids=ids, signals=signals, at=at)
        new = int(self._session.write(calls.signal, ids, signals, at))
        if new:
            self._session.write(calls.learn)
        return new

    def withdraw(self, ids: Any, *, at: Any = None) -> int:
        """As `Policy.withdraw`. Returns how many cases were not withdrawn already."""
        require_same_order(ids=ids, at=at)
        return int(self._session.write(calls.withdraw, ids, at))

    def configure(self, *, by: str | None = None, note: str | None = None, **guards: Any) -> None:
        """As `Policy.configure`. The ledger keeps the change and its time."""
        if self._session.write(calls.configure, guards, by, note):
            learning.train(self._session, allow_blank=True)

    def train(self, *, points: Any = None) -> int:
        """As `Policy.train`. Other processes go on deciding meanwhile."""
        return learning.train(self._session) if points is None else learning.train_from_points(self._session, points)

    def promote(self, version: int, *, by: str | None = None, note: str | None = None, force: bool = False) -> None:
        """As `Policy.promote`. A version that has learned from a batch which was since reversed needs `force` too."""
        self._session.write(calls.promote, version, by, note, force)

    def versions(self) -> pl.DataFrame:
        """As `Policy.versions`."""
        view = self._session.current().view
        with self._database.reading() as connection:
            return versions_frame(
                map(json.loads, connection.scalars(sa.select(VERSIONS.c.summary))), view.version, view.changes
            )

    def changes(self) -> pl.DataFrame:
        """As `Policy.changes`."""
        return changes_frame(self._session.current().view.changes)

    def points_table(self, version: int | None = None) -> pl.DataFrame:
        """As `Policy.points_table`."""
        return points_table(self._version(version))

    def training_rows(self, version: int | None = None) -> pl.DataFrame:
        """The cases that a version was trained on, with labels and weights for a refit. By default the active one."""
        return training_data.training_rows(self._session, version)

    def to_sql(self, dialect: str, table: str | Sequence[str] = "applications", *, version: int | None = None) -> str:
        """As `Policy.to_sql`."""
        chosen = self._version(version)
        with self._session.reading() as (_, replica):
            return query.to_sql(replica.view, chosen, dialect, table)

    def to_pmml(self, *, version: int | None = None) -> str:
        """As `Policy.to_pmml`."""
        chosen = self._version(version)
        with self._session.reading() as (_, replica):
            return document.to_pmml(replica.view, chosen)

    def to_test_cases(self, export: str = "sql", *, version: int | None = None) -> pl.DataFrame:
        """As `Policy.to_test_cases`."""
        chosen = self._version(version)
        with self._session.reading() as (_, replica):
            unexplored = partial(explain_unexplored, replica.planner, chosen)
            return cases_with_answers(replica.view, chosen, export, unexplored)

    def batches(self) -> pl.DataFrame:
        """A row for each load of outcomes, withdrawals, signals or records, with the number that `reverse` takes."""
        with finishing.reading(self._database) as connection:
            return batches.listing(connection)

    def reverse(self, batch: int, *, by: str | None = None, note: str | None = None) -> int:
        """Take a batch back by a new entry, and return how many cases that changes."""
        return int(reversing.reverse(self._session, batch, by, note).plan.answer)

    def erase(self, ids: Any = None, *, older_than: Any = None, by: str | None = None, note: str | None = None) -> int:
        """Remove cases' cells for good, and return how many cases that were. docs/desk.md says what is left.

        Args:
            older_than: Also erase every case that was decided longer ago than this, such as "7y".
        """
        return erasing.erase(self._session, ids, older_than, by, note, dry_run=False)

    def referrals(self) -> pl.DataFrame:
        """The referred cases that wait for an underwriter, oldest first. `record` closes one."""
        with self._database.reading() as connection:
            return auditing.referrals(connection)

    def notices(self, *, since: Any = None, until: Any = None) -> pl.DataFrame:
        """A row for each final decline or reduced offer, with its date, its score and up to four reasons.

        Args:
            since, until: Cover only the decisions made from the first date, and before the second.
        """
        with self._database.reading() as connection:
            return notices.notices(connection, since, until)

    def predict_proba(self, cases: Any, *, version: int | None = None, horizon: Any = None) -> Floats:
        """As `Policy.predict_proba`."""
        return self._session.current().view.probabilities(cases, self._version(version), horizon)

    def explain(self, cases: Any, decisions: Decisions | None = None) -> Explanations:
        """As `Policy.explain`. For the reasons that were recorded with a decision, see `explain_decision`."""
        if isinstance(cases, int) or (isinstance(cases, str) and not Path(cases).exists()):
            raise InputError(f"explain takes cases, and there is no file {cases!r}. For an id, use explain_decision.")
        with self._session.reading() as (connection, replica):
            return explain(replica.planner, cases, decisions, partial(replica.look_up, connection))

    def save(self, path: Address) -> None:
        """Write the policy as it is now, with its model versions but without the ledger."""
        if Path(path).resolve() == self._database.path:
            raise InputError(f"{path} is the desk itself. Pick another name.")
        with self._session.reading() as (connection, replica):
            numbers = connection.scalars(sa.select(VERSIONS.c.version).order_by(VERSIONS.c.version)).all()
            registry = Registry(entries.record(connection, number) for number in numbers)
            accepted = recalling.accepted_after(connection, -np.inf) if replica.view.store.absent else []
            with recalling.recalled(connection, replica, accepted):
                value = packed(replica.policy, registry=registry)
                value["state"] = replace(value["state"], absent=None)
                archive.write(path, value, like=self._database.access, **saving.FORMAT)

    def explain_decision(self, id: str | int, *, rescore: bool = False) -> dict[str, Any]:
        """Return one case's audit trail. `rescore` scores it again, with the version that decided it."""
        view = self._session.current().view if rescore else None
        presumption = self._presumption()
        with finishing.reading(self._database) as connection:
            return auditing.trail(connection, id, view, presumption)

    @property
    def budget_left(self) -> float | None:
        """As `Policy.budget_left`, but as of now."""
        with self._session.reading() as (_, replica):
            return overview.budget_left(replica.view)

    def status(self) -> dict[str, Any]:
        """Counts, the budget left, overdue outcomes, calibration, and columns that have drifted."""
        return overview.status(self._session)

    def to_frame(self) -> pl.DataFrame:
        """A row per decision, with its reasons, the case's latest report, and the case as JSON."""
        presumption = self._presumption()
        with finishing.reading(self._database) as connection:
            export = auditing.book(connection)
        return presumption.applied_to(export) if presumption else export

    def tables(self, *, since: Any = None, until: Any = None, bands: Any = ()) -> dict[str, pl.DataFrame]:
        """Every table of the desk's report, as polars frames by name. docs/report.md describes them.

        Args:
            since, until: Cover only the cases decided from the first date, and before the second.
            bands: Where to cut protected columns into groups, such as {"age": 62}.
        """
        return reporting.report(self._session, DeskReportOptions(since=since, until=until, bands=bands)).tables

    def verify(self, *, head: str | None = None) -> list[str]:
        """Replay the whole ledger and check its chain of digests. Returns a sentence for each thing that is amiss.

        Args:
            head: A digest that `head` gave earlier, and that was kept elsewhere. The chain must still hold it.
        """
        with finishing.reading(self._database) as connection:
            return verifying.discrepancies(connection, self._session.model, head, sqlite=bool(self._database.path))

    @property
    def head(self) -> str:
        """The digest at the head of the ledger's chain. It vouches for every row so far."""
        return self._session.head().digest

    def backup(self, path: Address) -> None:
        """Copy a SQLite desk to a new file, also while it is in use."""
        if self._database.path is None:
            raise InputError("Back up a desk on PostgreSQL with pg_dump.")
        with whole_file(path, like=self._database.path) as draft:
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

    def _presumption(self) -> Presumption | None:
        """It is None as long as the ledger's own rows say which cases are presumed good."""
        if not self._session.head().counts.get("thinnings"):
            return None
        with self._session.reading() as (_, replica):
            return Presumption.of(replica.view)

    def _version(self, number: int | None) -> ModelVersion | None:
        replica = self._session.current()
        if number is None:
            return replica.view.version
        with self._database.reading() as connection:
            return replica.look_up(connection, number)


def session_of(desk: Desk) -> Session:
    """Return a desk's internal session, for the commands and the service."""
    return desk._session  # noqa: SLF001
