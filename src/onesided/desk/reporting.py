"""The tables of a desk's report."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa

from onesided.data.cases import Cases
from onesided.desk import auditing, books
from onesided.desk.ledger import entries, scanning
from onesided.desk.merging import Merging
from onesided.desk.presuming import Presumption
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


class _Read(NamedTuple):
    """A desk's book, unless it has no real decision yet, and what else the report needs of its decisions.

    Attributes:
        shadowed: The shadow decisions, beside the records of the same cases.
        takeovers: The first decision of each spell in which one version decided.
    """

    book: Book | None
    shadowed: pl.DataFrame
    takeovers: pl.DataFrame


def whole(session: Session) -> tuple[pl.DataFrame, Book | None]:
    """Return the decisions in force, and their book with a row for each, unless there are none."""
    with session.reading_rows() as (connection, replica):
        view = replica.view
        rows = books.rows_in_force(_export(connection, view))
        if not len(rows):
            return rows, None
        timing, evidence = view.timing_and_evidence()
        columns = books.columns_of(connection, rows, view, auditing.resizings(connection), evidence)
        return rows, books.of_columns([columns], view, timing)


def _export(connection: sa.Connection, view: PolicyView, *conditions: sa.ColumnElement[bool]) -> pl.DataFrame:
    export = auditing.book(connection, *conditions)
    return Presumption.of(view).applied_to(export) if view.store.absent else export


def _read(connection: sa.Connection, view: PolicyView, merging: Merging | None) -> _Read:
    """Go through the ledger part by part."""
    resizings = auditing.resizings(connection)
    timing, evidence = view.timing_and_evidence()
    parts = []
    shadowed = []
    takeovers = []
    for part in scanning.cases_in_parts(connection):
        export = _export(connection, view, part)
        shadowed.append(beside_records(export).select("accept", "p_good", "recorded", "good"))
        takeovers.append(_takeovers(export.filter(kind="decision")))
        rows = books.rows_in_force(export)
        if len(rows):
            columns = books.columns_of(connection, rows, view, resizings, evidence)
            parts.append(merging.merged(columns) if merging else columns)
    book = books.of_columns(parts, view, timing) if parts else None
    return _Read(book, pl.concat(shadowed), _takeovers(pl.concat(takeovers)))


def _takeovers(decisions: pl.DataFrame) -> pl.DataFrame:
    version = pl.col("version")
    return decisions.select("at", "version").sort("at", maintain_order=True).filter(version.ne_missing(version.shift()))


def report(session: Session, options: DeskReportOptions) -> Report:
    since = -np.inf if options.since is None else days_in("since", [options.since])[0]
    until = np.inf if options.until is None else days_in("until", [options.until])[0]
    with session.reading_rows() as (connection, replica):
        view = replica.view
        book, shadowed, takeovers = _read(connection, view, Merging.of(view, (since, until)))
        baselines = _baselines(connection, view, takeovers) if book else []
    tables: Tables = {}
    groups = {}
    if book:
        if not ((since <= book.at) & (book.at < until)).any():
            raise InputError(f"No decision falls in that period. They run from {book.months[0]} to {book.months[-1]}.")
        book = book[book.at < until] if options.until else book
        tables |= pack(book, baselines, since)
        book = book[book.at >= since] if options.since else book
        groups = groups_in_book(book, view.options.protected, options.bands)
    if len(shadowed):
        tables["shadow"] = agreement(shadowed)
    importance = [{"column": name, "log_odds": size} for name, size in main_effects(view).items()]
    return Report(book, groups, tables | frames({"groups": list(group_rows(groups)), "importance": importance}))


def _baselines(connection: sa.Connection, view: PolicyView, takeovers: pl.DataFrame) -> list[Baseline]:
    """The applicants on whom the first model was trained, and each promoted version from its first decision on."""
    baselines = [Baseline(_first_applicants(view, view.store.sample.seen - view.store.decided))]
    promoted = [change.values["version"] for change in view.changes if "version" in change.values]
    takeovers = takeovers.filter(pl.col("version").is_in(promoted))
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
