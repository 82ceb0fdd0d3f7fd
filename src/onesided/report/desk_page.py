"""The HTML report of a desk. It shows only what the ledger holds, and so no outcomes of rejected cases."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from onesided.data.cases import Schema
from onesided.data.intake import to_cases
from onesided.desk import Desk
from onesided.desk.desk import session_of
from onesided.engine.economics import earned
from onesided.engine.protected import groups_of
from onesided.metrics.agreement import agreement
from onesided.metrics.audit import good_turned_away
from onesided.metrics.books import beside_records, in_force, latest
from onesided.metrics.calibration import calibration
from onesided.metrics.effects import main_effects
from onesided.metrics.groups import group_figures
from onesided.parsing.labels import find, fold
from onesided.policies import Policy
from onesided.policies.base import planner_of
from onesided.report import charts, desk_text, guards, text
from onesided.report.page import Bars, Section, html
from onesided.training.status import Status
from onesided.utils.versions import versions

_LIMITS = [
    "A rejected case has no outcome. So this cannot say what another policy would have earned, or name blind spots.",
    "Bad outcomes often come sooner than good ones. Months with pending cases then look worse than they will end.",
    "Where no profit was reported with an outcome, the stated gain or loss stands in for it.",
]


def page(desk: Desk) -> str:
    with session_of(desk).reading() as (_, replica):
        status, rows, policy = desk.status(), desk.to_frame(), replica.policy
        book = _book(rows, policy)
        importance = _importance(policy)
    profit, explored = (float(book.filter(part)["earned"].sum()) for part in (True, pl.col("explored")))
    scale = max(abs(profit), status["budget"] or 0)
    answer = [
        f"The desk has decided {len(book):,} cases and accepted {status['accepted']:,}; {book['good'].count():,} "
        f"of those have ended, with a profit of {text.amount(profit, scale)}.",
        f"{book['pending'].sum():,} are still pending, so that is not final, and nothing is known of the rejected.",
        f"{status['explored']:,} accepts were explored; their profit so far is {text.amount(explored, scale)}, and "
        f"at their worst they had lost {text.amount(replica.planner.state.account.worst, scale)}.",
    ]
    drifted = [f"{name} has drifted (stability index {index:.2f})." for name, index in status["drifted"].items()]
    calibrated = "Estimates at the time of decision, for the accepted cases that have ended."
    bands = calibration(
        latest(rows.drop_nulls("p_good")).with_columns(pl.col("good").fill_null(pl.when(report="presumed").then(True))),
        5,
    )
    shown = [(charts.inline(charts.calibration(bands), calibrated),)] if bands else []
    sections = [
        Section("Where it stands", [desk_text.heading(status), desk_text.count_table(status)]),
        Section("By month of decision", list(_vintages(book, scale)) if len(book) else []),
        Section("The shadow run", list(_shadow_swap_set(rows))),
        Section("The model", [*shown, *importance]),
        Section("Protected groups", list(_groups(book, policy))),
        Section("The random audit", [str(good_turned_away(book))] if policy.audit_rate and not policy.audit_by else []),
        Section("Warnings", [warnings] if (warnings := status["warnings"] + drifted) else []),
        Section("What this cannot tell", [_LIMITS]),
        Section("Source", [[f"{session_of(desk).database.name}, up to entry {status['entries']:,}.", versions()]]),
    ]
    return html("The desk's book", answer, sections)


def _book(rows: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    """Return the latest decision on each case, ignoring shadow ones, with what the case has earned."""
    held = planner_of(policy).store
    facts = {
        "id": pl.Series(held["key"].tolist(), dtype=pl.String),
        "earned": earned(held["status"], held["profit"], held["gain"], held["loss"]),
        "pending": held["status"] == Status.PENDING,
    }
    real = in_force(rows).sort("at", maintain_order=True)
    return real.join(pl.DataFrame(facts), on="id", how="left", maintain_order="left")


def _vintages(book: pl.DataFrame, scale: float) -> Iterator[Any]:
    good = pl.col("good")
    counts = [pl.len(), pl.sum("accept"), pl.sum("explored"), pl.sum("pending"), good.sum(), (~good).sum().alias("bad")]
    months = book.group_by(month=pl.col("at").dt.strftime("%Y-%m"), maintain_order=True).agg(*counts, pl.sum("earned"))
    rows = [[month, *map(text.amount, each), text.amount(profit, scale)] for month, *each, profit in months.iter_rows()]
    yield text.Table(["Month", "Decided", "Accepted", "Explored", "Pending", "Good", "Bad", "Profit so far"], rows)
    days, profit = book["at"].dt.replace_time_zone(None).dt.date().to_numpy(), book["earned"].fill_null(0).to_numpy()
    if days[0] != days[-1]:
        lines = {
            "All accepts": profit.cumsum()[None],
            "Explored ones": (profit * book["explored"].to_numpy()).cumsum()[None],
        }
        figure = charts.over_time(days, lines, "Profit so far, in your money")
        yield (charts.inline(figure, "Of the cases that have ended."),)


def _shadow_swap_set(rows: pl.DataFrame) -> Iterator[Any]:
    if len(both := beside_records(rows)):
        cells = [
            [cell.capitalize(), *map(text.amount, counts), text.share(bad), text.share(estimated)]
            for cell, *counts, bad, estimated in agreement(both).iter_rows()
        ]
        yield "We are this policy; they are today's system. Where they rejected, there is only our untested estimate."
        yield text.Table(["", "Cases", "Good", "Bad", "Pending", "Bad rate", "Our estimate of it"], cells)


def _importance(policy: Policy) -> list[Any]:
    effects = main_effects(planner_of(policy))
    return ["How far each column moves the active version's log odds, on average:", Bars(effects)] if effects else []


def _groups(book: pl.DataFrame, policy: Policy) -> Iterator[Any]:
    schema = planner_of(policy).store.schema
    if not (policy.protected and len(book) and schema):
        return
    figures, numbered = {}, book.with_columns(row=np.arange(len(book)))
    for column in (find(name, schema.names) for name in policy.protected):
        cells = [
            {column: {fold(name): cell for name, cell in json.loads(case).items()}.get(fold(column))}
            for case in book["case"]
        ]
        groups = groups_of(to_cases(cells, Schema((column,), (schema.kind[column],))), column)
        figures[column] = group_figures([numbered], pl.Series(groups.tolist()))
    yield from guards.group_tables(figures, policy.name(), truth=False)
