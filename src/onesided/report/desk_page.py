"""The HTML report of a desk. It shows only what the ledger holds, and so no outcomes of declined cases."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from onesided.desk import Desk, reporting
from onesided.desk.desk import session_of
from onesided.engine.view import PolicyView
from onesided.io.parsing.dates import shown_day
from onesided.metrics.audit import good_turned_away
from onesided.metrics.book import Book
from onesided.metrics.pack import Tables
from onesided.options.groups import DeskReportOptions
from onesided.report import desk_summary, guards, pilot_sections, sections, text
from onesided.report.page import Section, html
from onesided.report.sections import rows_of
from onesided.report.wording import Wording
from onesided.training.timing.holding import MAX_GUESSED
from onesided.utils.versions import versions

_MAX_MONTHS = 12


def page(desk: Desk, **options: Any) -> str:
    """Write the page. `options` are those of `DeskReportOptions`."""
    chosen = DeskReportOptions(**options)
    session = session_of(desk)
    status = desk.status()
    view = session.current().view
    book, groups, tables = reporting.report(session, chosen)
    profit = abs(float(book.weight @ book.forecast.profit)) if book else 0
    words = Wording.of(chosen, view.options, scale=max(profit, view.options.budget or 0))
    audited = book is not None and view.options.audit_rate and not view.options.audit_by
    parts = [
        *(pilot_sections.sections(tables, words, book.rule) if book else []),
        Section("The budget", [_budget(view, status, words)] if book and book.explored.any() else []),
        Section("By month of decision", list(_months(tables, words))),
        Section("The shadow run", list(_shadow(tables))),
        *(sections.shared(tables, words, knows_all=False) if book else []),
        Section("Protected groups", guards.group_tables(groups, None) if groups else []),
        Section("The random audit", [_audit(book)] if book and audited else []),
        Section("What this cannot tell", [list(_limits(book))] if book else []),
        Section("Source", [list(_source(desk, status, words))]),
    ]
    as_of = f", with outcomes up to {shown_day(book.now)}" if book and not np.isnan(book.now) else ""
    return html(f"The desk's book{as_of}", desk_summary.answer(book, tables, status, words), parts)


def _budget(view: PolicyView, status: Mapping[str, Any], words: Wording) -> str:
    money = words.money
    cap = "No budget caps the loss on explored accepts."
    if status["budget"] is not None:
        budget = money(status["budget"])
        cap = f"A budget of {budget} caps the net loss on explored accepts, and {money(status['budget_left'])} is left."
    return (
        f"{cap} Those that are open reserve {money(view.account.reserved)}. Those that have ended use up "
        f"{money(view.account.lost)}, which is their losses less the profits that came after those. "
        f"At its highest that was {money(view.account.worst)}."
    )


def _months(tables: Tables, words: Wording) -> Iterator[Any]:
    counts = {
        "decided": words.applications.capitalize(),
        "accepted": "Accepted",
        "taken_up": "Taken up",
        "referred": "Referred",
        "overridden": "Overridden",
        "explored": "Explored",
    }
    if words.fraud:
        del counts["taken_up"]
    rows = rows_of(tables, "months")

    def short(amount: float | None) -> str:
        return "-" if amount is None else replace(words, currency=None).round_money(amount)

    cells = [
        [
            row["month"],
            *(text.amount(row[key]) for key in counts),
            short(row["amount"]),
            text.share(row["bad_rate"]),
            *(short(row[key]) for key in ("profit", "profit_so_far")),
        ]
        for row in rows[-_MAX_MONTHS:]
    ]
    if rows:
        yield text.Table(
            ["Month", *counts.values(), "Amount", "Final bad rate", "Final profit", "On ended cases"], cells, left=()
        )
    if len(rows) > _MAX_MONTHS:
        yield f"These are the latest {_MAX_MONTHS} of {len(rows)} months. The workbook has them all, with intervals."


def _shadow(tables: Tables) -> Iterator[Any]:
    if "shadow" in tables:
        cells = [
            [cell.capitalize(), *map(text.amount, counts), text.share(bad), text.share(estimated)]
            for cell, *counts, bad, estimated in tables["shadow"].iter_rows()
        ]
        yield "We are this policy; they are today's system. Where they rejected, there is only our untested estimate."
        yield text.Table(["", "Cases", "Good", "Bad", "Pending", "Bad rate", "Our estimate of it"], cells)


def _audit(book: Book) -> str:
    good = pl.Series(np.where(book.ended, 1.0 - book.bad, np.nan), nan_to_null=True)
    rows = pl.DataFrame({"accept": book.accept, "p_accept": book.p_accept, "settled_by": "", "good": good})
    declines_one_by_one = np.arange(len(book)).repeat(np.where(book.accept, 1, book.merged))
    return str(good_turned_away(rows[declines_one_by_one]))


def _limits(book: Book) -> Iterator[str]:
    yield "A declined case has no outcome. onesided evaluate says how far the log can tell what it would have earned."
    if book.count() > len(book):
        yield (
            "This desk is large, so like cases are merged. Counts and sums of money are exact, but figures that read "
            "the cases' columns, such as those of groups, come from a sample."
        )
    if book.open.any():
        yield (
            "A final figure is a forecast, with its 95% interval. It counts each open case by its age, its signals, "
            "and how cases like it have done so far. It cannot foresee a change in the economy."
        )
        if book.timing is None:
            yield "The outcomes have no dates, so open cases are taken to be like ended ones. That is rough."
        elif book.timing.guessed > MAX_GUESSED:
            yield "The book is too young to show when most bad outcomes come, so the forecast is partly a guess."
    yield (
        "An open case is valued by the loan's terms, or by its stated gain and loss as corrected by the profits of "
        "vintages that have ended. An ended case with no reported profit counts as stated."
    )


def _source(desk: Desk, status: Mapping[str, Any], words: Wording) -> Iterator[str]:
    if words.currency:
        yield f"Amounts are in {words.currency}."
    model = f", with version {status['version']:,} of its model" if status["version"] else ""
    yield f"The policy is {status['policy']}{model}."
    yield f"{session_of(desk).database.name}, whose ledger had the digest {desk.head}."
    yield versions()
