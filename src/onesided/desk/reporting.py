"""The tables of a desk's report."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa

from onesided.data.cases import Cases
from onesided.desk import auditing, books
from onesided.desk.ledger import entries
from onesided.desk.session import Session
from onesided.engine.view import PolicyView
from onesided.io.parsing.columns import as_floats, days_in
from onesided.metrics.agreement import agreement
from onesided.metrics.book import Book
from onesided.metrics.effects import main_effects
from onesided.metrics.groups import groups_in_book
from onesided.metrics.logs import beside_records
from onesided.metrics.pack import Tables, frames, group_rows, pack
from onesided.metrics.stability import Baseline
from onesided.options.groups import DeskReportOptions
from onesided.training.version import ModelVersion
from onesided.utils.errors import InputError


class Report(NamedTuple):
    """The book of the period, if it has a real decision; the figures of its protected groups; and all the tables."""

    book: Book | None
    groups: dict[str, Any]
    tables: Tables


def read(session: Session) -> tuple[pl.DataFrame, Book | None]:
    """Return the desk's export, and its book unless it has no real decision yet."""
    with session.database.reading() as connection:
        export = auditing.book(connection)
        resizings = auditing.resizings(connection)
    rows = books.rows_in_force(export)
    with session.reading() as (_, replica):
        return export, books.of_decisions(rows, replica.view, resizings) if len(rows) else None


def report(session: Session, options: DeskReportOptions) -> Report:
    since = -np.inf if options.since is None else days_in("since", [options.since])[0]
    until = np.inf if options.until is None else days_in("until", [options.until])[0]
    export, book = read(session)
    with session.reading() as (connection, replica):
        view = replica.view
        baselines = _baselines(connection, view, export) if book else []
    tables: Tables = {}
    groups = {}
    if book:
        if not ((since <= book.at) & (book.at < until)).any():
            raise InputError(f"No decision falls in that period. They run from {book.months[0]} to {book.months[-1]}.")
        book = book[book.at < until] if options.until else book
        tables |= pack(book, baselines, since)
        book = book[book.at >= since] if options.since else book
        groups = groups_in_book(book, view.options.protected, options.bands)
    shadowed = beside_records(export)
    if len(shadowed):
        tables["shadow"] = agreement(shadowed)
    importance = [{"column": name, "log_odds": size} for name, size in main_effects(view).items()]
    return Report(book, groups, tables | frames({"groups": list(group_rows(groups)), "importance": importance}))


def _baselines(connection: sa.Connection, view: PolicyView, export: pl.DataFrame) -> list[Baseline]:
    """The applicants on whom the first model was trained, and each promoted version from its first decision on."""
    baselines = [Baseline(_first_applicants(view, view.store.sample.seen - view.store.decided))]
    promoted = [change.values["version"] for change in view.changes if "version" in change.values]
    decisions = export.filter(kind="decision").sort("at", maintain_order=True)
    version = pl.col("version")
    takeovers = decisions.filter(version.ne_missing(version.shift()), version.is_in(promoted))
    for number, since in zip(takeovers["version"], as_floats(takeovers["at"]), strict=True):
        record = entries.record(connection, number)
        fit = record if isinstance(record, ModelVersion) else entries.record(connection, record.fit)
        assert isinstance(fit, ModelVersion)
        baselines.append(Baseline(_first_applicants(view, fit.seen), number, since))
    return baselines


def _first_applicants(view: PolicyView, count: int) -> Cases:
    """A sample of the first `count` cases seen. A history without its rejections is left out, as it is not all."""
    store = view.store
    assert store.schema is not None
    first = 0 if store.rejected.seen else store.sample.seen - store.decided
    return store.sample.between(first, count, store.schema)
