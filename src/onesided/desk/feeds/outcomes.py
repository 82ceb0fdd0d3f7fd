"""Feeding a desk a file of outcomes or withdrawals."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa

from onesided.data.formulas import parse
from onesided.data.ids import ids_respelt
from onesided.data.intake import to_cases
from onesided.desk import calls
from onesided.desk.feeds.feed import Feed, Rows, picked
from onesided.desk.ledger import entries, journal
from onesided.desk.ledger.schema import DECISIONS
from onesided.desk.recalling import recalled
from onesided.desk.replica import Replica
from onesided.engine.events import Event
from onesided.engine.outcomes import Report, plan_outcomes
from onesided.engine.signals import plan_signals
from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import find, fold
from onesided.io.parsing.survey import NO_VALUE
from onesided.options.declare import from_options
from onesided.options.groups import ProfitOptions, TargetOptions
from onesided.training.case_store import CaseStore
from onesided.training.coverage import Listed
from onesided.training.status import Status, StatusChange, Withdrawn
from onesided.utils.errors import InputError

_SYNONYMS = {"1": ("true",), "true": ("1",), "0": ("false",), "false": ("0",)}


class Loading(NamedTuple):
    """How to take a file of outcomes: the flags of `onesided observe`."""

    at: str | None
    correct: bool
    ignore_unknown: bool
    withdraw_missing: bool
    signals: list[str]


def observe(feed: Feed, loading: Loading) -> dict[str, int]:
    """Report the file's outcomes, and the cases that it lists as open. Those may bring signals."""
    ids = feed.ids
    frame = feed.table.frame
    dates = feed.optional("outcome_date")
    statuses = _statuses(feed)
    only_bad_reports = bool(feed.session.current().policy.good_after)
    if only_bad_reports and dates is not None:
        statuses = _with_silent_goods(statuses, dates.is_null().to_list())
    ended = [i for i, good in enumerate(statuses.good) if good is not None or i in statuses.unnamed]
    still_open = sorted(set(range(len(ids))) - set(ended))
    formula = from_options(ProfitOptions, feed.options).profit
    profit = parse(str(formula), tuple(frame.columns)) if formula else None
    if profit and "profit" not in feed.given and _lists_only_bad(feed):
        profit = profit if set(map(fold, profit.columns)) <= set(map(fold, frame.columns)) else None
    money = frame.select(pl.selectors.by_name(profit.columns_among(frame.columns) if profit else []))

    def report(rows: Rows) -> Report:
        earned = profit.amounts(to_cases(money[rows])) if profit and rows else None
        at = picked(dates, rows) if dates is not None and dates[rows].count() else None
        return Report(picked(ids, rows), picked(statuses.good, rows), earned, loading.correct, at, loading.at)

    with (
        feed.session.reading() as (connection, replica),
        recalled(connection, replica, ids),
    ):
        store = replica.planner.store
        known = _known(connection, store, ids, ended) if loading.ignore_unknown else ended

        def attempt(rows: Rows) -> None:
            outcomes = calls.read(report(rows))
            calls.check_times(outcomes, replica)
            plan_outcomes(store, outcomes)

        rows = feed.taken(known, attempt, {i: statuses.unnamed[i] for i in known if i in statuses.unnamed})
        said_open = {ids[i] for i in (*statuses.named_open, *statuses.silent) if loading.correct}
        said_open -= {ids[i] for i in ended}
        reopen = sorted(
            id for id in said_open if id in store.row_of and store["status"][store.row_of[id]] <= Status.GOOD
        )
        # A row that is skipped for a fault still shows that its case exists.
        listed = [ids[i] for i in (*still_open, *set(ended) - set(rows))] if still_open else []
        if only_bad_reports and not loading.withdraw_missing and not _lists_open_cases(feed, statuses):
            listed = []  # A file of this month's payments does not say that earlier ones are gone.
        respelt = ids_respelt((id for id in listed if id not in store.row_of), store.row_of)
        pending_ids = [id for id in listed if id in store.row_of or (id in respelt and loading.withdraw_missing)]
        book = report(rows)._replace(pending_ids=pending_ids, withdraw_missing=loading.withdraw_missing, reopen=reopen)
        whole = calls.read(book)
        signalled, cells = _checked_signals(feed, replica, still_open if loading.signals else [], loading)
        if loading.signals:  # A report that will be refused must not leave its signals behind.
            with warnings.catch_warnings(action="ignore"), replica.planner.without_learning():
                calls.observe(connection, replica, whole)
        missing = {*store["key"][store.left_out]}

    # Signals go first, so that the model's update on the outcomes can use them.
    more = {}
    if loading.signals:
        more["signals"] = feed.load(calls.signal, picked(ids, signalled), cells[signalled], loading.at)
    new = feed.load(calls.observe, whole, outcomes=len(rows))
    more |= {"reopened": len(reopen)} if reopen else {}
    more |= _missing_counts(feed.written[-1].plan.events, missing)
    counts = {"rows": len(ids), "new": new, "repeated": len(rows) - new, "open": len(still_open)}
    return counts | {"unknown": len(ended) - len(known), "skipped": len(known) - len(rows)} | more


class _Statuses(NamedTuple):
    """Each row's outcome, or None; the fault of each row whose status has no meaning; and the rows named as open.

    `silent` are the rows whose good status says only that nothing has been reported.
    """

    good: list[bool | None]
    unnamed: dict[int, str]
    named_open: Rows
    silent: Sequence[int] = ()


def _with_silent_goods(statuses: _Statuses, is_undated: list[bool]) -> _Statuses:
    """A payment is "paid" until a chargeback comes, so without a date of its own that status is only silence."""
    is_silent = [bool(good) and undated for good, undated in zip(statuses.good, is_undated, strict=True)]
    good = [None if silent else good for good, silent in zip(statuses.good, is_silent, strict=True)]
    return statuses._replace(good=good, silent=np.flatnonzero(is_silent).tolist())


def _lists_open_cases(feed: Feed, statuses: _Statuses) -> bool:
    """Whether the file tells open cases from good ones, as a loan book does and an export of payments does not."""
    return bool(statuses.named_open and from_options(TargetOptions, feed.options).good and not statuses.silent)


def _lists_only_bad(feed: Feed) -> bool:
    """Whether --bad alone was given for a file that has no column of statuses, under that name or another."""
    if feed.given.keys() & {"target", "good", "bad", "open"} != {"bad"} or feed.optional("target") is not None:
        return False
    outcome = from_options(TargetOptions, feed.options)
    bad, others = (set(map(fold, texts_in("value", list(each)))) for each in (outcome.bad, outcome.good + outcome.open))
    for name, column in feed.table.found.columns.items():
        cells = set(map(fold, texts_in(name, column.unique()))) if fold(name) != fold(outcome.id or "") else set()
        if cells & others or (cells & bad and cells - bad):
            raise InputError(f"The column {name!r} seems to hold the outcomes. Name it with --target.")
    return True


def _statuses(feed: Feed) -> _Statuses:
    outcome = from_options(TargetOptions, feed.options)
    if _lists_only_bad(feed):
        return _Statuses([False] * len(feed.ids), {}, [])
    target = feed.column("target") if "target" in feed.given else feed.optional("target")
    if target is None or not (outcome.good or outcome.bad):
        lacking = f"{feed.table.name} has no column {outcome.target!r}. " if outcome.target and target is None else ""
        raise InputError(
            f"{lacking}Name the column of outcomes with --target, and its values with --good and --bad. If the file "
            "lists only bad cases, such as chargebacks, pass --bad chargeback and neither of the others."
        )
    meanings: dict[str, bool | None] = dict.fromkeys(NO_VALUE - {"none"})
    for meaning, values in ((None, outcome.open), (False, outcome.bad), (True, outcome.good)):
        for text in map(fold, texts_in("value", list(values))):
            meanings |= dict.fromkeys({text, *_SYNONYMS.get(text, ())}, meaning)
    texts = list(map(fold, texts_in("target", target)))
    fault = "is not a value of --good, --bad or --open."
    unnamed = {i: f"{target[i]!r} {fault}" for i, text in enumerate(texts) if text not in meanings}
    open_texts = set(map(fold, texts_in("value", list(outcome.open))))
    return _Statuses(list(map(meanings.get, texts)), unnamed, [i for i, text in enumerate(texts) if text in open_texts])


def _known(connection: sa.Connection, store: CaseStore, ids: list[str], rows: Rows) -> Rows:
    """Those of `rows` whose ids the desk has met, in that spelling or in another."""
    unheld = [ids[i] for i in rows if ids[i] not in store.row_of]
    seen = {row.id for row in entries.rows_of(connection, DECISIONS, journal.keys_of(unheld)) if row.kind != "shadow"}
    respelt = ids_respelt((id for id in unheld if id not in seen), store.row_of)
    return [i for i in rows if ids[i] in store.row_of or ids[i] in seen or ids[i] in respelt]


def _missing_counts(events: Sequence[Event], left_out: set[str]) -> dict[str, int]:
    """How many open cases are left out of the book after these events, and how many were withdrawn for that."""
    withdrawn = 0
    for event in events:
        if isinstance(event, Listed):
            found = np.isnan(event.heard_until)
            left_out = (left_out | {*event.ids[~found]}) - {*event.ids[found]}
        elif isinstance(event, StatusChange):
            left_out = left_out - {*event.ids}
            withdrawn += len(event.ids) if isinstance(event, Withdrawn) else 0
    return {name: count for name, count in (("left_out", len(left_out)), ("withdrawn", withdrawn)) if count}


def _checked_signals(feed: Feed, replica: Replica, rows: Rows, loading: Loading) -> tuple[Rows, pl.DataFrame]:
    """Return those of the open `rows` whose signals can be taken, and the signals of all rows."""
    ids = feed.ids
    names = list(dict.fromkeys(find(name, feed.table.found.columns) for name in loading.signals))
    if fold(feed.options.get("target") or "") in map(fold, names):
        raise InputError("The target cannot be a signal: a signal comes before the outcome.")
    cells = feed.table.frame.select(pl.selectors.by_name(names))
    when = replica.checked_times(loading.at)
    planner = replica.planner
    rows = [i for i in rows if ids[i] in planner.store.row_of] if loading.ignore_unknown else rows
    return feed.taken(rows, lambda part: plan_signals(planner, picked(ids, part), cells[part], when)), cells


def withdraw(feed: Feed, at: str | None) -> dict[str, int]:
    ids = feed.ids
    with feed.session.reading() as (connection, replica), recalled(connection, replica, ids):
        when = replica.checked_times(at)
        rows = feed.taken(
            list(range(len(ids))), lambda rows: replica.planner.check_withdrawals(picked(ids, rows), when)
        )
    new = feed.load(calls.withdraw, picked(ids, rows), at)
    return {"rows": len(ids), "new": new, "repeated": len(rows) - new, "skipped": len(ids) - len(rows)}
