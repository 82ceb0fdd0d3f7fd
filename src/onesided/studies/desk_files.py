"""A desk fed from files: a history, the day's applications, and the month's export of the loan book."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from onesided._base.errors import InputError, listed, notify
from onesided.live import Desk, calls, journal, ledger
from onesided.live.schema import DECISIONS
from onesided.options.groups import Outcome, Reading, Realised
from onesided.policies import Decisions
from onesided.tables.columns import texts_in
from onesided.tables.files import Table, read
from onesided.tables.formulas import parse
from onesided.tables.intake import to_cases
from onesided.tables.spelling.labels import find, fold
from onesided.tables.spelling.survey import NO_VALUE

_MOST_FAULTS = 20
_TRUTHS = dict.fromkeys(["true", "1", "yes", "y", "accept", "accepted", "approved"], True)
_TRUTHS |= dict.fromkeys(["false", "0", "no", "n", "reject", "rejected", "declined"], False)
_Rows = list[int]


@dataclass(frozen=True, eq=False)
class Feed:
    """A file, with the options that the desk remembers and those given now."""

    desk: Desk
    table: Table
    options: Mapping[str, Any]
    skip_bad: bool

    @classmethod
    def of(cls, desk: Desk, source: Any, given: Mapping[str, Any], skip_bad: bool, *, typed: bool = True) -> "Feed":
        """Unless `typed`, the policy's columns play no part."""
        options = desk._table_options() | dict(given)
        with desk._reading() as (_, replica):
            history = replica.policy._history() if typed else None
        reading = Reading._among(options)
        table = read(source, reading, history, verbatim=[options["id"]] if options.get("id") else [])
        for notice in table.checked(used=()):
            notify(notice)
        return cls(desk, table, options, skip_bad)

    def column(self, option: str) -> pl.Series | None:
        name = self.options.get(option)
        return self.table.found.columns[find(name, self.table.found.columns)] if name else None

    @property
    def ids(self) -> list[str]:
        if (ids := self.column("id")) is None:
            raise InputError("Name the column of ids with --id. Outcomes are matched by it, and repeats are found.")
        return [id or "" for id in ids.cast(pl.String)]

    def taken(self, rows: _Rows, attempt: Callable[[_Rows], Any], faults: dict[int, str] | None = None) -> _Rows:
        """Those of `rows` on which `attempt` raises nothing. Without `skip_bad`, any fault refuses the file."""
        faults = dict(faults or {})
        with warnings.catch_warnings(action="ignore"):
            for row, fault in _faults([row for row in rows if row not in faults], attempt):
                faults[row] = fault
                if len(faults) > _MOST_FAULTS and not self.skip_bad:
                    break
        lines = [f"{self.table.cells.place(row)}: {fault}" for row, fault in sorted(faults.items())]
        if faults and not (self.skip_bad and len(faults) < len(rows)):
            hint = "" if self.skip_bad else " Mend them, or pass --skip-bad to take the other rows."
            heading = f"{self.table.name}: nothing was recorded, because of faults in its rows.{hint}"
            raise InputError("\n".join([heading, *lines[:_MOST_FAULTS], *["..."] * (len(lines) > _MOST_FAULTS)]))
        for line in lines:
            notify(f"Skipped {line}")
        return [row for row in rows if row not in faults]


def _faults(rows: _Rows, attempt: Callable[[_Rows], Any]) -> Iterator[tuple[int, str]]:
    """Halves the rows until each fault is alone."""
    try:
        if rows:
            attempt(rows)
    except InputError as error:
        if len(rows) == 1:
            yield rows[0], re.sub(r"( in | \(|\b)row 1\b\)?", lambda m: "it" if m[0] == "row 1" else "", str(error))
        else:
            yield from _faults(rows[: len(rows) // 2], attempt)
            yield from _faults(rows[len(rows) // 2 :], attempt)


def _some(values: Sequence[Any] | pl.Series | None, rows: _Rows) -> Any:
    return None if values is None else values[rows] if isinstance(values, pl.Series) else [values[i] for i in rows]


def _applications(feed: Feed) -> tuple[pl.DataFrame, list[str], Any, _Rows]:
    """The cases, their ids and dates, and the rows that can be decided."""
    table, ids = feed.table, feed.ids
    roles = {fold(feed.options.get(name) or "") for name in ("id", "target", "date", "outcome_date", "accept")}
    with feed.desk._reading() as (connection, replica):
        policy = replica.policy
        used = policy._state.schema.names if policy._state.schema else table.found.columns.keys() - roles
        frame = table.frame.drop(
            n for n in table.found.columns if fold(n) in roles and (n not in used or not policy._state.schema)
        )
        for name, notice in table.found.notices.items():
            if name in used:
                notify(f"{table.name}: {notice}")
        # A doubt about a whole column is no row's fault.
        table.checked([name for name, fault in table.found.faults.items() if name in used and "--d" in fault])
        dated = "date" in feed.options and fold(feed.options["date"]) in map(fold, table.found.columns)
        dates = feed.column("date") if dated else None
        if len(frame):
            with warnings.catch_warnings(action="ignore"):
                policy._planner.terms.require(frame.columns, policy._state.schema)

        def attempt(rows: _Rows) -> None:
            calls.check(connection, replica, frame[rows], _some(ids, rows), _some(dates, rows))

        first: dict[str, int] = {}
        twice = {
            i: f"Id {id!r} stands for another case in {table.cells.place(first[id])}."
            for i, id in enumerate(ids)
            if first.setdefault(id, i) != i and frame.row(i) != frame.row(first[id])
        }
        return frame, ids, dates, feed.taken(list(range(len(frame))), attempt, twice)


def decide(feed: Feed, at: str | None, shadow: bool) -> Decisions:
    frame, ids, dates, rows = _applications(feed)
    return feed.desk.decide(frame[rows], ids=_some(ids, rows), at=at or _some(dates, rows), shadow=shadow)


def record(feed: Feed, at: str | None) -> dict[str, int]:
    if (column := feed.column("accept")) is None:
        raise InputError("Name the column that holds the decisions with --accept.")
    accept = [_TRUTHS.get(fold(text)) for text in texts_in("accept", column)]
    frame, ids, dates, rows = _applications(feed)
    unclear = {i: f"{column[i]!r} is not one of {listed(_TRUTHS, 14)}." for i in rows if accept[i] is None}
    rows = feed.taken(rows, lambda rows: None, unclear)
    made: dict[str, Any] = {"ids": _some(ids, rows), "at": at or _some(dates, rows)}
    feed.desk.record(frame[rows], _some(accept, rows), **made, p_accept=_some(feed.column("p_accept"), rows))
    return {"rows": len(frame), "recorded": len(rows), "skipped": len(frame) - len(rows)}


def observe(feed: Feed, at: str | None, correct: bool, ignore_unknown: bool) -> dict[str, int]:
    outcome, ids, frame = Outcome._among(feed.options), feed.ids, feed.table.frame
    if (target := feed.column("target")) is None or not (outcome.good or outcome.bad):
        raise InputError("Name the column of outcomes with --target, and its values with --good and --bad.")
    meanings: dict[str, bool | None] = dict.fromkeys(NO_VALUE - {"none"})
    for meaning, values in ((None, outcome.open), (False, outcome.bad), (True, outcome.good)):
        for text in map(fold, texts_in("value", list(values))):
            meanings |= dict.fromkeys({text, *_SAME.get(text, ())}, meaning)
    texts = list(map(fold, texts_in("target", target)))
    others = sorted(set(texts) - meanings.keys())
    if not outcome.bad and len(others) == 1:  # Of two values, the one that is not good is bad.
        meanings[others[0]] = False
    good = [meanings.get(text) for text in texts]
    unnamed = {
        i: f"{target[i]!r} is not a value of --good, --bad or --open." for i, t in enumerate(texts) if t not in meanings
    }
    ended = [i for i in range(len(ids)) if good[i] is not None or i in unnamed]
    dates, formula = _remembered(feed, "outcome_date"), Realised._among(feed.options).profit
    profit = parse(str(formula), tuple(frame.columns)) if formula else None

    def reports(rows: _Rows) -> tuple[Any, Any, Any, bool, Any]:
        earned = None
        if profit:
            earned = profit.amounts(
                to_cases(frame[rows].select(pl.selectors.by_name(profit.columns_among(frame.columns))))
            )
        when = at if at or dates is None else [day or calls.now() for day in _some(dates, rows)]
        return _some(ids, rows), _some(good, rows), earned, correct, when

    with feed.desk._reading() as (connection, replica):
        held, rows = replica.policy._state.portfolio.row_of, ended
        if profit:
            profit.columns_among(frame.columns)
        if ignore_unknown:
            strangers = journal.keys_of([ids[i] for i in ended if ids[i] not in held])
            seen = {row.id for row in ledger.rows_of(connection, DECISIONS, strangers) if row.kind != "shadow"}
            rows = [i for i in ended if ids[i] in held or ids[i] in seen]
        known = len(rows)
        rows = feed.taken(
            rows,
            lambda some: calls.check_outcomes(replica, *reports(some)),
            {i: unnamed[i] for i in rows if i in unnamed},
        )
    ids_, good_, earned, _, when = reports(rows)
    news = feed.desk.observe(ids_, good_, profit=earned if rows else None, correct=correct, at=when if rows else at)
    counts = {"rows": len(ids), "new": news, "repeated": len(rows) - news, "open": len(ids) - len(ended)}
    return counts | {"unknown": len(ended) - known, "skipped": known - len(rows)}


_SAME = {"1": ("true",), "true": ("1",), "0": ("false",), "false": ("0",)}


def _remembered(feed: Feed, option: str) -> pl.Series | None:
    """A column that the history had is used where a later file has it too."""
    name = feed.options.get(option)
    return feed.column(option) if name and fold(name) in map(fold, feed.table.found.columns) else None


def withdraw(feed: Feed, at: str | None) -> dict[str, int]:
    ids = feed.ids
    with feed.desk._reading() as (_, replica):
        rows = feed.taken(list(range(len(ids))), lambda rows: calls.check_withdrawals(replica, _some(ids, rows), at))
    news = feed.desk.withdraw(_some(ids, rows), at=at)
    return {"rows": len(ids), "new": news, "repeated": len(rows) - news, "skipped": len(ids) - len(rows)}
