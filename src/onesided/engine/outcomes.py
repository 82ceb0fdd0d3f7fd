"""Reports on accepted cases: which are new, repeated or in conflict, and what they do to the budget."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from onesided.engine.budget import BudgetAccount, covers
from onesided.engine.events import ReservesReleased, ReservesRestored
from onesided.training.case_store import CaseStore
from onesided.training.payoff import earned
from onesided.training.status import (
    Corrected,
    Observed,
    Presumed,
    Reopened,
    Reversed,
    Status,
    StatusChange,
    Withdrawn,
    status_change,
)
from onesided.training.timing.lives import is_unlikely_run
from onesided.utils.arrays import Flags, Floats, Integers, Objects
from onesided.utils.errors import InputError, refuse_rows, rows_among

# A date without an hour means midnight, which may fall before a decision made on that day.
DAYS_OF_GRACE = 1
_MIN_BADS = 20


class Report(NamedTuple):
    """The arguments of `observe`, as the user gave them. The cases in `reopen` lose any outcome that they have."""

    ids: Any
    good: Any
    profit: Any = None
    correct: bool = False
    at: Any = None
    as_of: Any = None
    pending_ids: Any = None
    withdraw_missing: bool = False
    reopen: Any = ()


def plan_outcomes(
    store: CaseStore, rows: Integers, good: Floats, profit: Floats, at: Floats, *, correct: bool
) -> list[StatusChange]:
    """Return events for the outcomes that are news. A repeat is ignored, and a conflict needs `correct`."""
    ids = store["key"][rows]
    status = good.astype(np.int8)
    once = np.arange(len(rows))
    if len(set(rows.tolist())) < len(rows):
        _, once, twin = np.unique(rows, return_index=True, return_inverse=True)
        agree = (status == status[once][twin]) & np.isclose(profit, profit[once][twin], 0, 0, equal_nan=True)
        _refuse(ids, ~agree, "is given twice, with different outcomes.")
    before = store["status"][rows]
    reported = store["profit"][rows]
    _refuse(ids, before == Status.WITHDRAWN, "was withdrawn, so it can have no outcome.")
    _refuse_early(store, rows, at)

    new = (before == Status.PENDING) | (before == Status.PRESUMED)
    revised = ~new & ((status != before) | (~np.isnan(profit) & (profit != reported)))
    at = np.where(status == before, store["known_at"][rows], at)  # A profit may follow its outcome.
    if not correct:
        conflict = revised & ((status != before) | ~np.isnan(reported))
        refuse_rows(
            conflict, ids, lambda id, _: f"Case {id!r} already has another outcome.", "ids", allowed_by="correct"
        )
    return [
        event(ids[news], status[news], profit[news], at[news])
        for event, news in ((Observed, once[new[once]]), (Corrected, once[revised[once]]))
        if len(news)
    ]


def refuse_undated_bads(store: CaseStore, changes: Sequence[StatusChange]) -> None:
    """Refuse a feed of only bad outcomes on cases without dates. Nothing would show that the silent ones do well."""
    news = next((change for change in changes if isinstance(change, Observed)), None)
    if news is None or news.status.any() or not np.isnan(store["decided_at"][store.find(news.ids)]).all():
        return
    status = store["status"]
    earlier = store["reported"] > 0
    bads = len(news.ids) + np.count_nonzero(earlier & (status == Status.BAD))
    silent = store.counts[Status.PENDING] - len(news.ids)
    history = status[~earlier & (status <= Status.GOOD)]
    bad_rate = (np.count_nonzero(history == Status.BAD) + 1) / (len(history) + 2)
    if silent > bads >= _MIN_BADS and is_unlikely_run(bads, bad_rate) and not (earlier & (status == Status.GOOD)).any():
        raise InputError(
            f"All {bads:,} outcomes so far are bad, and {silent:,} cases without dates are still open, so the model "
            "would take nearly everyone for bad. Report the good outcomes with these, or first. If only bad ones are "
            "ever reported, the cases need the dates of their decisions (at=)."
        )


def plan_withdrawals(store: CaseStore, rows: Integers, at: Floats) -> list[StatusChange]:
    """Return the event for those of `rows` that are not withdrawn already."""
    ids = store["key"][rows]
    before = store["status"][rows]
    _refuse(ids, before <= Status.GOOD, "already has an outcome, so it cannot be withdrawn.")
    _refuse_early(store, rows, at)
    once = np.unique(rows, return_index=True)[1]
    new = once[before[once] != Status.WITHDRAWN]
    return status_change(Withdrawn, ids[new], Status.WITHDRAWN, at[new])


def plan_overrides(store: CaseStore, rows: Integers, accept: Flags, at: Floats) -> list[StatusChange]:
    """Return events for accepted cases that someone else has decided anew."""
    again = rows[accept & (store["status"][rows] == Status.WITHDRAWN)]
    with rows_among(np.flatnonzero(~accept)):
        withdrawn = plan_withdrawals(store, rows[~accept], at[~accept])
    return withdrawn + status_change(Reopened, store["key"][again], Status.PENDING, np.full(len(again), np.nan))


def plan_reopenings(store: CaseStore, rows: Integers) -> list[StatusChange]:
    """Return the event that takes back the outcomes of those of `rows` that have one."""
    rows = np.unique(rows[store["status"][rows] <= Status.GOOD])
    return status_change(Reversed, store["key"][rows], Status.PENDING, np.full(len(rows), np.nan))


def account_after(
    account: BudgetAccount,
    store: CaseStore,
    events: Sequence[StatusChange | ReservesReleased | ReservesRestored],
    then: float,
    now: float,
    period: float,
) -> BudgetAccount:
    """Book the reports on explored cases. None counts in a period that had closed by `then`, when the call began."""
    entries = []
    for event in events:
        rows = store.find(event.ids)
        if isinstance(event, ReservesReleased):
            entries.append((store["exposure"][rows], np.zeros(len(rows)), np.full(len(rows), then)))
        elif isinstance(event, ReservesRestored):
            account = account.reserving(store["exposure"][rows])
        elif (explored := store["explored"][rows]).any() and not isinstance(event, Presumed):
            rows = rows[explored]
            status = event.status[explored]
            gain, loss, exposure, reserved = (store[fact][rows] for fact in ("gain", "loss", "exposure", "reserved"))
            before = earned(store["status"][rows], store["profit"][rows], gain, loss)
            after = earned(status, event.profit[explored], gain, loss)
            account = account.reserving(exposure[~reserved & (status == Status.PENDING)])
            freed = np.where(reserved & (status != Status.PENDING), exposure, np.nan)
            earliest = now if isinstance(event, Corrected | Reversed) else then  # These keep the outcome's own date.
            entries.append((freed, after - before, np.fmax(event.at[explored], earliest)))
    if not entries:
        return account
    freed, profit, time = map(np.concatenate, zip(*entries, strict=True))
    return account.after(freed, profit, time, period)


def refuse_unfunded(store: CaseStore, rows: Integers, accept: Flags, left: float, budget: float) -> None:
    """Refuse to take up withdrawn explored cases, unless what is `left` of the budget can reserve for them again."""
    again = accept & store["explored"][rows] & (store["status"][rows] == Status.WITHDRAWN)
    unfunded = again & ~covers(left, (store["exposure"][rows] * again).cumsum(), budget)
    why = "was explored and then withdrawn, and too little of the budget is left to take it up. Raise the budget first."
    _refuse(store["key"][rows], unfunded, why)


def _refuse_early(store: CaseStore, rows: Integers, at: Floats) -> None:
    early = at <= store["decided_at"][rows] - DAYS_OF_GRACE
    _refuse(store["key"][rows], early, "is reported at a time before it was accepted. Check at=.")


def _refuse(ids: Objects, wrong: Flags, why: str) -> None:
    refuse_rows(wrong, ids, lambda id, _: f"Case {id!r} {why}", "ids")
