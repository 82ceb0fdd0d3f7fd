"""The HTML report of a desk. It shows only what the ledger holds, and so no outcomes of rejected cases."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from onesided.desk import Desk, reporting
from onesided.desk.desk import session_of
from onesided.desk.reporting import DeskBook
from onesided.metrics.audit import good_turned_away
from onesided.metrics.loan_book import LoanBook
from onesided.metrics.pack import Tables
from onesided.report import guards, sections, summary, text
from onesided.report.page import Answer, Section, html
from onesided.report.sections import Money, rows_of
from onesided.utils.versions import versions

_MAX_MONTHS = 12
_LIMITS = [
    "A declined case has no outcome. onesided evaluate says how far the log can tell what another rule would have "
    "earned.",
    "Bad outcomes often come sooner than good ones. Months with open cases then look worse than they will end.",
    "Where no profit was reported with an outcome, or a case is presumed good, the stated gain or loss stands in for "
    "it.",
]


def page(desk: Desk) -> str:
    status = desk.status()
    facts = reporting.read(session := session_of(desk))
    tables = reporting.tables(facts)
    options = facts.view.options
    groups = reporting.groups(facts)
    scale = max(abs(float(np.nansum(facts.book.profit))) if facts.book else 0, options.budget or 0)
    money = partial(text.amount, scale=scale)
    audited = options.audit_rate and not options.audit_by
    parts = [
        Section("By month of decision", list(_months(tables, money))),
        Section("The shadow run", list(_shadow(tables))),
        *(sections.shared(tables, money, rule=options.incumbent, knows_all=False) if facts.book else []),
        Section("Protected groups", guards.group_tables(groups, status["policy"], truth=False) if groups else []),
        Section("The random audit", [str(good_turned_away(facts.rows))] if audited else []),
        Section("What this cannot tell", [_LIMITS]),
        Section("Source", [[f"{session.database.name}, whose ledger had the digest {desk.head}.", versions()]]),
    ]
    return html("The desk's book", _answer(facts, status, tables, money), parts)


def _answer(facts: DeskBook, status: Mapping[str, Any], tables: Tables, money: Money) -> Answer:
    book = facts.book
    attention = [*summary.attention(tables, final=not status["pending"]), *status["warnings"]]
    if status["drifted"] and not sections.drifted_columns(tables):
        attention.append(f"The latest applicants differ from earlier ones in {', '.join(status['drifted'])}.")
    attention += (
        [f"{status['overdue']:,} open cases are past the time by which an outcome was due."]
        if status["overdue"]
        else []
    )
    attention += [f"{status['referred']:,} cases wait for an underwriter."] if status["referred"] else []
    attention += ["The budget is used up, so exploring has stopped."] * (
        bool(status["budget"]) and status["budget_left"] <= 0
    )
    if book is None:
        return Answer("The desk has no real decision yet.", {"Needs attention": attention})
    ended = int(book.ended.sum())
    still_open = int(book.open.sum())
    headline = (
        f"The {ended:,} cases that have ended earned {money(float(np.nansum(book.profit)))}."
        if ended
        else "No case has ended yet."
    )
    headline += f" {still_open:,} are still open, so that is not final." * bool(ended and still_open)
    if book.known_timing and 0 < ended < still_open:
        headline = (
            f"It is too early to tell what the book earns: {still_open:,} accepts are open, and {ended:,} have ended."
        )
    lines = {
        "What changes": list(_changes(book, status)),
        "What it earns": list(_earnings(book, money)),
        "What it can lose": list(_losses(facts, book, status, money)),
        "Needs attention": attention or ["The checks on this page found nothing."],
    }
    return Answer(headline, lines)


def _changes(book: LoanBook, status: Mapping[str, Any]) -> Iterator[str]:
    period = " to ".join(dict.fromkeys(book.months[[0, -1]]))
    model = f" Version {status['version']:,} of the model decides now." * bool(status["version"])
    yield f"Of {len(book):,} applications in {period}, {book.accept.mean():.1%} were accepted.{model}"
    if book.by_rule is not None:
        added = (book.accept & ~book.by_rule).sum()
        dropped = (book.by_rule & ~book.accept).sum()
        yield (
            f"Today's rule, {book.rule}, would accept {book.by_rule.mean():.1%}. Against it, {added:,} cases "
            f"were newly accepted, and {dropped:,} newly declined."
        )


def _earnings(book: LoanBook, money: Money) -> Iterator[str]:
    if book.known_timing and book.open.any():
        taken = book.ended | book.open
        due = (1 - book.p_good) * book.shown
        scored = taken & ~np.isnan(due)
        yield (
            f"The cases that have ended earned {money(float(np.nansum(book.profit)))}, and bad ones tend to end first. "
            f"{book.bad[scored].sum():,} accepts have turned bad, where {due[scored].sum():,.0f} were expected by now."
        )
    elif book.ended.any():
        yield f"Of the cases that have ended, {book.bad.sum() / book.ended.sum():.1%} were bad."
    if book.open.any():
        yield (
            "When they were accepted, the open cases were expected to earn "
            f"{money(float(np.nansum(book.expected[book.open])))}."
        )
    if book.explored.any():
        which = "beyond today's rule" if book.rule else "that the model did not yet support"
        ended = (book.explored & book.ended).sum()
        earned = money(float(np.nansum(book.profit[book.explored])))
        so_far = f"The {ended:,} of them that have ended earned {earned}." if ended else "None of them has ended."
        yield f"{book.explored.sum():,} accepts were explored, which means accepts {which}. {so_far}"
    yield "Nothing is known of what the declined cases would have earned."


def _losses(facts: DeskBook, book: LoanBook, status: Mapping[str, Any], money: Money) -> Iterator[str]:
    account = facts.view.account
    cap = "No budget caps the loss on explored accepts."
    if status["budget"] is not None:
        cap = (
            f"A budget of {money(status['budget'])} caps the net loss on explored accepts, and "
            f"{money(status['budget_left'])} of it is left."
        )
    yield (
        f"{cap} Those that are open could lose {money(account.reserved)}. At their worst so far they had lost "
        f"{money(account.worst)}."
    )
    yield (
        "Losses on other accepts are not capped. If all that are open went bad, their stated losses would come to "
        f"{money(book.loss[book.open & ~book.explored].sum())}."
    )


def _months(tables: Tables, money: Money) -> Iterator[Any]:
    counts = ("decided", "accepted", "explored", "open", "good", "bad")
    rows = rows_of(tables, "months")
    cells = [[row["month"], *(text.amount(row[key]) for key in counts), money(row["profit"])] for row in rows]
    if rows:
        yield text.Table(["Month", *map(str.capitalize, counts), "Profit so far"], cells[-_MAX_MONTHS:])
    if len(rows) > _MAX_MONTHS:
        yield f"These are the latest {_MAX_MONTHS} of {len(rows)} months. The workbook has them all."


def _shadow(tables: Tables) -> Iterator[Any]:
    if "shadow" in tables:
        cells = [
            [cell.capitalize(), *map(text.amount, counts), text.share(bad), text.share(estimated)]
            for cell, *counts, bad, estimated in tables["shadow"].iter_rows()
        ]
        yield "We are this policy; they are today's system. Where they rejected, there is only our untested estimate."
        yield text.Table(["", "Cases", "Good", "Bad", "Pending", "Bad rate", "Our estimate of it"], cells)
