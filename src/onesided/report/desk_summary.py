"""The first screen of a desk's page: a verdict, a few figures, a chart, and what needs attention."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from onesided.metrics.book import Book
from onesided.metrics.outcomes import outcomes
from onesided.metrics.pack import Tables
from onesided.metrics.pilot import KEEP_TO_PICKS, NEARLY_IN_FULL
from onesided.metrics.segments import TOGETHER
from onesided.metrics.verdicts import STOP, WAIT, WIDEN
from onesided.report import attention, charts, text
from onesided.report.page import Answer, Chart, KeyFigure
from onesided.report.sections import drifted_columns, rows_of
from onesided.report.wording import Wording, month_name, span


def answer(book: Book | None, tables: Tables, status: Mapping[str, Any], words: Wording) -> Answer:
    findings = [*status["warnings"], *attention.in_tables(tables), *_in_status(tables, status)]
    if book is None:
        return Answer("The desk has no real decision yet.", attention=findings)
    whole = outcomes(book, book.accept)
    pilot = rows_of(tables, "pilot")
    headline = " ".join([_on_book(whole, words), *_on_pilot(pilot, words)])
    if book.is_valued_by_terms:
        headline = f"{headline} {attention.NO_PROFITS}"
    figures = list(_figures(book, whole, tables, status, words))
    return Answer(headline, figures, _chart(tables, words), findings)


def _on_book(whole: Mapping[str, Any], words: Wording) -> str:
    if whole["profit"] is None:
        return "Nothing has been accepted and taken up."
    amount = words.round_money(abs(whole["profit"]))
    if not whole["open"]:
        return f"The book has {'earned' if whole['profit'] >= 0 else 'lost'} {amount}."
    if whole["profit_low"] <= 0 <= whole["profit_high"]:
        return "It is too early to tell whether the book pays."
    return f"The book is expected to {'earn' if whole['profit'] >= 0 else 'lose'} {amount}."


def _on_pilot(rows: Sequence[Mapping[str, Any]], words: Wording) -> Iterator[str]:
    """Yield the verdict in a sentence or three. The last row covers all trials."""
    if not rows:
        return
    together = rows[-1]
    segments = [row for row in rows if row["segment"] != TOGETHER]
    is_reduced = together["share_of_request"] < NEARLY_IN_FULL
    if together["next_step"] == KEEP_TO_PICKS:
        yield "Go on with the trials that the model picks, but do not widen today's rule: the others would not pay."
    elif together["verdict"] == WIDEN and len(segments) == 1 and is_reduced:
        yield "The pilot pays at its starter amounts: try larger ones next."
    elif together["verdict"] == WAIT:
        expected = f"{'earn' if together['profit'] >= 0 else 'lose'} {words.round_money(abs(together['profit']))}"
        until = f" until about {month_name(together['known_by'])}" if together["known_by"] else ""
        yield f"The pilot's {words.accepts} should {expected}."
        yield f"Whether more like them would pay is not yet proven: keep it going{until}."
    elif len(segments) == 1:
        yield (
            "The pilot pays: widen today's rule." if together["verdict"] == WIDEN else "The pilot loses money: stop it."
        )
    else:
        yield f"The pilot as a whole {'pays' if together['verdict'] == WIDEN else 'loses money'}."
    if len(segments) == 1:
        return
    for verdict in (WIDEN, STOP):
        names = [row["segment"] for row in segments if row["verdict"] == verdict]
        action = "Try larger amounts for" if verdict == WIDEN and is_reduced else verdict.capitalize()
        if len(names) > 2:
            yield f"{action} {len(names)} of its {len(segments)} segments."
        elif names:
            yield f"{action}: {'; '.join(names)}."
    if together["verdict"] != WAIT and all(row["verdict"] == WAIT for row in segments):
        yield "No single segment has a verdict yet."


def _figures(
    book: Book, whole: Mapping[str, Any], tables: Tables, status: Mapping[str, Any], words: Wording
) -> Iterator[KeyFigure]:
    period = " to ".join(dict.fromkeys(book.months[[0, -1]]))
    accepted = text.share(book.count(book.accept) / book.count())
    yield KeyFigure("Accepted", accepted, f"of {book.count():,} {words.applications}, {period}")
    if whole["profit"] is None:
        return
    yield _money("Expected final profit", whole, words, book)
    so_far = f"So far {whole['bad_so_far']:,} bad, with {whole['open']:,} open" if whole["open"] else ""
    yield KeyFigure(
        "Expected final bad rate", text.share(whole["bad_rate"]), span(whole, "bad_rate", text.share), so_far
    )

    explored = outcomes(book, book.explored)
    if explored["profit"] is not None:
        yield _money(f"Expected profit of the pilot's {explored['cases']:,} {words.accepts}", explored, words, book)
    beyond = rows_of(tables, "beyond_rule")
    if beyond:
        still_open = sum(row["open_amount"] for row in beyond)
        uncapped = sum(row["open_amount"] for row in beyond if not row["capped"] or status["budget"] is None)
        label = "Outstanding beyond today's rule" if book.rule else "Outstanding on trials"
        budget = "" if status["budget"] is None else f"{words.round_money(status['budget_left'])} of the budget is left"
        cap = f"no budget caps {words.round_money(uncapped)} of it" if uncapped else "all within the budget"
        yield KeyFigure(label, words.round_money(still_open), cap, budget)


def _money(label: str, figures: Mapping[str, Any], words: Wording, book: Book) -> KeyFigure:
    so_far = f"So far {words.round_money(figures['profit_so_far'])}, as bad ones end first"
    if figures["profit_so_far"] >= figures["profit"] or not figures["bad_so_far"]:
        so_far = f"So far {words.round_money(figures['profit_so_far'])}"
    ends = span(figures, "profit", words.round_money)
    knows_so_far = figures["open"] and not book.is_valued_by_terms
    return KeyFigure(label, words.round_money(figures["profit"]), ends, so_far if knows_so_far else "")


def _chart(tables: Tables, words: Wording) -> Chart | None:
    pilot = rows_of(tables, "pilot")
    if pilot:
        caption = "What a further case of each segment would earn as a trial. A bar that crosses 0 means wait."
        return charts.inline(charts.verdicts(pilot, words.currency), caption)
    months = [row for row in rows_of(tables, "months") if row["profit"] is not None]
    if months:
        caption = f"The profit of each month's {words.accepts}: expected at the end, and on those that have ended."
        return charts.inline(charts.months(months, words.currency), caption)
    return None


def _in_status(tables: Tables, status: Mapping[str, Any]) -> Iterator[str]:
    if status["budget"] and status["budget_left"] <= 0:
        yield "The budget is used up, so exploring has stopped."
    if status["overdue"]:
        yield f"{status['overdue']:,} open cases are past the time by which an outcome was due."
    if status["referred"]:
        yield f"{status['referred']:,} cases wait for an underwriter."
    if status["drifted"] and not drifted_columns(tables):
        yield f"The latest cases differ from earlier ones in {', '.join(status['drifted'])}."
