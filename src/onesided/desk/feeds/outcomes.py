"""Feeding a desk a file of outcomes or withdrawals."""

from typing import Any

import polars as pl

from onesided.data.formulas import parse
from onesided.data.intake import to_cases
from onesided.desk import calls, clock, journal, ledger
from onesided.desk.feeds.feed import Feed, Rows, some
from onesided.desk.replica import Replica
from onesided.desk.schema import DECISIONS
from onesided.engine.signals import plan_signals
from onesided.options.declare import from_options
from onesided.options.groups import RealisedOptions, TargetOptions
from onesided.parsing.columns import texts_in
from onesided.parsing.labels import find, fold
from onesided.parsing.survey import NO_VALUE
from onesided.training.case_store import ids_respelt
from onesided.training.status import Status
from onesided.utils.errors import InputError

_SYNONYMS = {"1": ("true",), "true": ("1",), "0": ("false",), "false": ("0",)}


def observe(feed: Feed, at: str | None, correct: bool, ignore_unknown: bool, signals: list[str]) -> dict[str, int]:
    """Report the file's outcomes. Of the cases that are still open, the columns in `signals` are taken as signals."""
    outcome, ids, frame = from_options(TargetOptions, feed.options), feed.ids, feed.table.frame
    if (target := feed.column("target")) is None or not (outcome.good or outcome.bad):
        raise InputError("Name the column of outcomes with --target, and its values with --good and --bad.")
    meanings: dict[str, bool | None] = dict.fromkeys(NO_VALUE - {"none"})
    for meaning, values in ((None, outcome.open), (False, outcome.bad), (True, outcome.good)):
        for text in map(fold, texts_in("value", list(values))):
            meanings |= dict.fromkeys({text, *_SYNONYMS.get(text, ())}, meaning)
    texts = list(map(fold, texts_in("target", target)))
    good = [meanings.get(text) for text in texts]
    unnamed = {
        i: f"{target[i]!r} is not a value of --good, --bad or --open." for i, t in enumerate(texts) if t not in meanings
    }
    ended = [i for i in range(len(ids)) if good[i] is not None or i in unnamed]
    dates, formula = feed.optional("outcome_date"), from_options(RealisedOptions, feed.options).profit
    profit = parse(str(formula), tuple(frame.columns)) if formula else None

    now = clock.now()

    def reports(rows: Rows) -> tuple[Any, Any, Any, bool, Any]:
        earned = None
        if profit and rows:
            earned = profit.amounts(
                to_cases(frame[rows].select(pl.selectors.by_name(profit.columns_among(frame.columns))))
            )
        when = at if at or dates is None else [day or now for day in some(dates, rows)]
        return some(ids, rows), some(good, rows), earned, correct, when

    with feed.session.reading() as (connection, replica):
        held, rows = replica.planner.store.row_of, ended
        if profit:
            profit.columns_among(frame.columns)
        if ignore_unknown:
            unknown_ids = journal.keys_of([ids[i] for i in ended if ids[i] not in held])
            seen = {row.id for row in ledger.rows_of(connection, DECISIONS, unknown_ids) if row.kind != "shadow"}
            respelt = ids_respelt((ids[i] for i in ended if ids[i] not in held and ids[i] not in seen), held)
            rows = [i for i in ended if ids[i] in held or ids[i] in seen or ids[i] in respelt]
        known = len(rows)

        def attempt(part: Rows) -> None:
            *given, when = reports(part)
            replica.planner.check_outcomes(*given, at=replica.checked_times(when))  # type: ignore[misc]

        rows = feed.taken(rows, attempt, {i: unnamed[i] for i in rows if i in unnamed})
        named_open = {fold(text) for text in texts_in("value", list(outcome.open))} if correct else set()
        said_open = {ids[i] for i, text in enumerate(texts) if text in named_open} - {ids[i] for i in ended}
        reopen = sorted(
            id for id in said_open if id in held and replica.planner.store["status"][held[id]] <= Status.GOOD
        )
        still_open = [i for i in range(len(ids)) if good[i] is None and i not in unnamed] if signals else []
        signalled, cells = _checked_signals(feed, replica, still_open, signals, at, ignore_unknown)

    # Signals go first, so that the model's update on the outcomes can use them.
    more = {"signals": feed.load(calls.signal, some(ids, signalled), cells[signalled], at)} if signals else {}
    ids_, good_, earned, _, when = reports(rows)
    new = feed.load(calls.observe, ids_, good_, earned, correct, when if rows else at, reopen) - len(reopen)
    more |= {"reopened": len(reopen)} if reopen else {}
    counts = {"rows": len(ids), "new": new, "repeated": len(rows) - new, "open": len(ids) - len(ended)}
    return counts | {"unknown": len(ended) - known, "skipped": known - len(rows)} | more


def _checked_signals(
    feed: Feed, replica: Replica, rows: Rows, names: list[str], at: str | None, ignore_unknown: bool
) -> tuple[Rows, pl.DataFrame]:
    """Return those of the open `rows` whose signals can be taken, and the signals of all rows."""
    ids, names = feed.ids, list(dict.fromkeys(find(name, feed.table.found.columns) for name in names))
    if fold(feed.options["target"]) in map(fold, names):
        raise InputError("The target cannot be a signal: a signal comes before the outcome.")
    cells, when, planner = (
        feed.table.frame.select(pl.selectors.by_name(names)),
        replica.checked_times(at),
        replica.planner,
    )
    rows = [i for i in rows if ids[i] in planner.store.row_of] if ignore_unknown else rows
    return feed.taken(rows, lambda part: plan_signals(planner, some(ids, part), cells[part], when)), cells


def withdraw(feed: Feed, at: str | None) -> dict[str, int]:
    ids = feed.ids
    with feed.session.reading() as (_, replica):
        when = replica.checked_times(at)
        rows = feed.taken(list(range(len(ids))), lambda rows: replica.planner.check_withdrawals(some(ids, rows), when))
    new = feed.load(calls.withdraw, some(ids, rows), at)
    return {"rows": len(ids), "new": new, "repeated": len(rows) - new, "skipped": len(ids) - len(rows)}
