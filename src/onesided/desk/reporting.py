"""A desk's decisions and outcomes as a `LoanBook`, and the tables of its report."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onesided.desk import auditing
from onesided.desk.ledger import journal
from onesided.desk.session import Session
from onesided.engine.protected import groups_of
from onesided.engine.view import PolicyView
from onesided.io.parsing.columns import as_floats
from onesided.io.parsing.labels import find
from onesided.metrics.agreement import agreement
from onesided.metrics.books import beside_records, in_force, latest
from onesided.metrics.effects import main_effects
from onesided.metrics.groups import group_figures
from onesided.metrics.loan_book import LoanBook
from onesided.metrics.pack import Tables, frames, group_rows, pack
from onesided.training.payoff.stakes import amounts_in, earned
from onesided.training.status import Status


class DeskBook(NamedTuple):
    """The export; the rows in force, in order of time; and those as a `LoanBook`, if any."""

    view: PolicyView
    export: pl.DataFrame
    rows: pl.DataFrame
    book: LoanBook | None


def read(session: Session) -> DeskBook:
    with session.database.reading() as connection:
        export = auditing.book(connection)
    with session.reading() as (_, replica):
        view = replica.view
        facts = {name: values.copy() for name, values in view.store.facts.items()}
        # The history shows how soon outcomes come, where the desk's own young cases cannot.
        timing = view.fitted_timing()
        maturity = view.maturity
    estimates = latest(export.drop_nulls("p_good")).select("id", "p_good")
    rows = in_force(export).filter(pl.col("settled_by") != journal.VOID).drop("p_good")
    rows = rows.join(estimates, on="id", how="left", maintain_order="left").sort("at", maintain_order=True)
    if not len(rows):
        return DeskBook(view, export, rows, None)
    cases = journal.cases_in(rows["case"], view)
    erased = rows["erased"].to_numpy()
    place = np.array([view.store.row_of.get(id, -1) for id in rows["id"]])

    def fact(name: str, otherwise: Any) -> Any:
        return np.where(place >= 0, np.append(facts[name], 0)[place], otherwise)

    status = fact("status", Status.WITHDRAWN)
    options = view.options
    payoff = view.payoff
    at = as_floats(rows["at"])
    known_at = fact("known_at", np.nan)
    gain, loss = payoff.gain_and_loss(cases, strict=False)
    gain = fact("gain", gain)
    loss = fact("loss", loss)
    by_rule = view.guards.incumbent_accepts(cases)
    reported = fact("profit", np.nan)
    reported = np.where(erased, reported, payoff.realised(cases, status == Status.GOOD, reported, known_at - at))
    profit = np.where(status == Status.PRESUMED, gain, earned(status, reported, gain, loss))
    explored = rows["explored"].to_numpy() | fact("explored", False).astype(bool)
    matches = view.guards.rules.match(cases)
    by_rule = None if by_rule is None else (by_rule | matches.accept) & ~matches.reject
    if np.isnan(maturity) or (options.term and not options.maturity):
        maturity = fact("maturity", np.median(facts["maturity"]) if len(facts["maturity"]) else np.inf)
    book = LoanBook(
        cases,
        view.features_of(cases),
        rows["accept"].to_numpy(),
        explored & rows["accept"].to_numpy(),
        status,
        rows["p_good"].to_numpy(),
        gain,
        loss,
        profit=np.where((status == Status.PENDING) | (status == Status.WITHDRAWN), np.nan, profit),
        amount=loss if options.amount is None else amounts_in(cases, "amount", options.amount, strict=False),
        at=at,
        known_at=known_at,
        now=float(np.fmin(view.store.reported_at, view.time)),
        maturity=maturity,
        rule=view.options.incumbent,
        # An erased case cannot be put to the rule, but an accept that was not explored had passed it.
        by_rule=None if by_rule is None else np.where(erased, rows["accept"].to_numpy() & ~explored, by_rule),
        barred=matches.reject,
        known_timing=timing,
        left_out_since=fact("heard_until", np.nan),
        only_bad_reported=bool(view.options.good_after),
    )
    return DeskBook(view, export, rows, book)


def tables(desk: DeskBook) -> Tables:
    book = desk.book
    shadowed = beside_records(desk.export)
    rows = {
        "groups": list(group_rows(groups(desk))),
        "importance": [{"column": name, "log_odds": size} for name, size in main_effects(desk.view).items()],
    }
    own = {"months": _months(book), **pack(book)} if book else {}
    return own | ({"shadow": agreement(shadowed)} if len(shadowed) else {}) | frames(rows)


def groups(desk: DeskBook) -> dict[str, Any]:
    """The figures of each protected column's groups."""
    if desk.book is None:
        return {}
    rows = desk.rows.with_row_index("row").filter(~pl.col("erased"))
    columns = [find(name, desk.book.cases.names) for name in desk.view.options.protected] if len(rows) else []
    return {name: group_figures([rows], pl.Series(groups_of(desk.book.cases, name).tolist())) for name in columns}


def _months(book: LoanBook) -> pl.DataFrame:
    flags = {"accepted": book.accept, "explored": book.explored, "open": book.open, "good": book.ended & ~book.bad}
    frame = pl.DataFrame(
        {"month": book.months.tolist(), **flags, "bad": book.bad, "profit": np.nan_to_num(book.profit)}
    )
    return frame.group_by("month", maintain_order=True).agg(pl.len().alias("decided"), pl.all().sum())
