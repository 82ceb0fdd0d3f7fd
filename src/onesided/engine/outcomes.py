"""Reports on accepted cases: which are new, repeated or in conflict, and what they do to the budget."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from onesided.data.month_dates import names_the_month_of
from onesided.engine import arguments
from onesided.engine.budget import BudgetAccount
from onesided.engine.events import ReservesReleased, ReservesRestored
from onesided.options.groups import PolicyOptions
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
_MIN_LOSSES = 5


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

    def read(self, now: float) -> "Outcomes":
        """Check all that needs no store. A report that has no time at all was drawn `now`."""
        keys = arguments.keys_of(arguments.as_list(self.ids, "ids"))
        good = arguments.outcomes(self.good, len(keys))
        profit = arguments.profits(self.profit, len(keys))
        as_of = arguments.times(self.as_of, 1, np.nan, "as_of")[1]
        if self.at is None and self.as_of is None:
            as_of = now
        at, until = arguments.times(self.at, len(keys), as_of, gaps=True)
        listed = self.pending_ids
        if listed is not None:
            listed = arguments.keys_of(arguments.as_list(listed, "pending_ids"))
        elif self.withdraw_missing:
            raise InputError("withdraw_missing needs pending_ids, which says which cases are still open.")
        ids = np.array(keys, dtype=object)
        return Outcomes(ids, good, profit, at, as_of, until, self.correct, listed, self.withdraw_missing, self.reopen)


class Outcomes(NamedTuple):
    """A `Report` that has been read. It vouches for the open cases up to `until`, the latest of its times."""

    ids: Objects
    good: Floats
    profit: Floats
    at: Floats
    as_of: float
    until: float
    correct: bool
    listed: list[str] | None
    withdraw_missing: bool
    reopen: Sequence[str]


def plan_outcomes(store: CaseStore, report: Outcomes) -> list[StatusChange]:
    """Return events for new and revised outcomes. A repeat is ignored, and a conflict is refused unless `correct`."""
    ids = report.ids
    rows = store.find(ids)
    status = report.good.astype(np.int8)
    profit = report.profit
    at = report.at
    firsts = np.arange(len(rows))  # Where each case first appears in the report.
    if not np.diff(np.sort(rows)).all():
        _, firsts, inverse = np.unique(rows, return_index=True, return_inverse=True)
        same_status = status == status[firsts][inverse]
        same_profit = np.isclose(profit, profit[firsts][inverse], rtol=0, atol=0, equal_nan=True)
        _refuse(ids, ~(same_status & same_profit), "is given twice, with different outcomes.")
    old_status = store["status"][rows]
    old_profit = store["profit"][rows]
    _refuse(ids, old_status == Status.WITHDRAWN, "was withdrawn, so it can have no outcome.")
    _refuse_early(store, rows, np.where(names_the_month_of(at, store["decided_at"][rows]), np.nan, at))

    new = (old_status == Status.PENDING) | (old_status == Status.PRESUMED)
    status_differs = status != old_status
    profit_differs = ~np.isnan(profit) & (profit != old_profit)
    revised = ~new & (status_differs | profit_differs)
    at = np.where(status_differs, at, store["known_at"][rows])  # A profit that comes later keeps its outcome's date.
    if not report.correct:
        conflict = revised & (status_differs | ~np.isnan(old_profit))  # Filling in a missing profit is no conflict.
        refuse_rows(
            conflict, ids, lambda id, _: f"Case {id!r} already has another outcome.", "ids", allowed_by="correct"
        )

    events: list[StatusChange] = []
    for event_type, applies in ((Observed, new), (Corrected, revised)):
        selected = firsts[applies[firsts]]
        if len(selected):
            theirs = ids if len(selected) == len(ids) else ids[selected]  # The store finds the same array at no cost.
            events.append(event_type(theirs, status[selected], profit[selected], at[selected]))
    return events


def most_earned(store: CaseStore, ids: Objects, options: PolicyOptions) -> Floats | None:
    """The most that each case can plausibly earn if it ends bad. It is None unless a budget is at stake.

    A loan's gain is a discounted average, which the cash of a late default may well exceed.
    """
    if options.budget is None:
        return None
    rows = store.find(ids)
    gain = store["gain"][rows]
    return np.asarray(gain if options.interest is None else np.maximum(gain, store["loss"][rows] / 2))


def refuse_positive_losses(good: Floats | Integers, profit: Floats, most: Floats | None = None) -> None:
    """Refuse losses that are written as positive numbers, which would refill the budget and pass for recoveries.

    A loan that defaults late may well have earned something. So no bad case may have lost money, and either there must
    be many of them, or each must have earned more than the `most` that is plausible for it.
    """
    bad = (good == 0) & (profit != 0) & ~np.isnan(profit)
    if not bad.any() or (profit[bad] < 0).any():
        return
    if bad.sum() >= _MIN_LOSSES or (most is not None and (profit > most)[bad].all()):
        raise InputError(
            "Every bad outcome here has a profit above 0. Write a loss as a negative profit, such as the cash received "
            "less the amount. If these profits are true, send them to observe with correct=True (--correct).",
            column="profit",
        )


def refuse_undated_bads(store: CaseStore, changes: Sequence[StatusChange]) -> None:
    """Refuse a feed that reports only bad outcomes, if its cases have no dates.

    Without dates an open case has no age, so its silence cannot count as a sign that it is good.
    """
    observed = next((change for change in changes if isinstance(change, Observed)), None)
    if observed is None or observed.status.any():  # A good outcome has the status 1.
        return
    if not np.isnan(store["decided_at"][store.find(observed.ids)]).all():
        return
    status = store["status"]
    reported_earlier = store["reported"] > 0
    if (reported_earlier & (status == Status.GOOD)).any():
        return

    bads = len(observed.ids) + np.count_nonzero(reported_earlier & (status == Status.BAD))
    silent = store.counts[Status.PENDING] - len(observed.ids)
    history = status[~reported_earlier & (status <= Status.GOOD)]
    bad_rate = (np.count_nonzero(history == Status.BAD) + 1) / (len(history) + 2)  # Laplace's rule of succession.
    if silent > bads >= _MIN_BADS and is_unlikely_run(bads, bad_rate):
        raise InputError(
            f"All {bads:,} outcomes so far are bad, and {silent:,} cases without dates are still open, so the model "
            "would take nearly everyone for bad. Report the good outcomes with these, or first. If only bad ones are "
            "ever reported, the cases need the dates of their decisions (at=)."
        )


def plan_withdrawals(store: CaseStore, rows: Integers, at: Floats) -> list[StatusChange]:
    """Return the event for those of `rows` that are not withdrawn already."""
    ids = store["key"][rows]
    old_status = store["status"][rows]
    _refuse(ids, old_status <= Status.GOOD, "already has an outcome, so it cannot be withdrawn.")
    _refuse_early(store, rows, at)
    _, firsts = np.unique(rows, return_index=True)
    new = firsts[old_status[firsts] != Status.WITHDRAWN]
    return status_change(Withdrawn, ids[new], Status.WITHDRAWN, at[new])


def plan_overrides(store: CaseStore, rows: Integers, accept: Flags, at: Floats) -> list[StatusChange]:
    """Return events for a person's overrides: a rejection withdraws a case, and an accept reopens a withdrawn one."""
    taken_up = rows[accept & (store["status"][rows] == Status.WITHDRAWN)]
    with rows_among(np.flatnonzero(~accept)):
        withdrawn = plan_withdrawals(store, rows[~accept], at[~accept])
    reopened = status_change(Reopened, store["key"][taken_up], Status.PENDING, np.full(len(taken_up), np.nan))
    return withdrawn + reopened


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
    """Return the budget's account after these events. Only explored cases count.

    `then` and `now` are the policy's time before and after the call. No entry is dated before `then`, so none falls in
    a budget period that had already closed.
    """
    entries = []  # Each holds three arrays: the reserves freed, the profits, and their times.
    for event in events:
        rows = store.find(event.ids)
        if isinstance(event, ReservesReleased):
            entries.append((store["exposure"][rows], np.zeros(len(rows)), np.full(len(rows), then)))
            continue
        if isinstance(event, ReservesRestored):
            account = account.reserving(store["exposure"][rows])
            continue
        explored = store["explored"][rows]
        if isinstance(event, Presumed) or not explored.any():  # A case that is presumed good keeps its reserve.
            continue

        rows = rows[explored]
        status = event.status[explored]
        gain = store["gain"][rows]
        loss = store["loss"][rows]
        earned_before = earned(store["status"][rows], store["profit"][rows], gain, loss)
        earned_after = earned(status, event.profit[explored], gain, loss)

        exposure = store["exposure"][rows]
        reserved = store["reserved"][rows]
        is_pending = status == Status.PENDING
        account = account.reserving(exposure[~reserved & is_pending])
        freed = np.where(reserved & ~is_pending, exposure, np.nan)

        # The date on a correction or a reversal is that of the outcome, so these are booked no earlier than now.
        earliest = now if isinstance(event, Corrected | Reversed) else then
        entries.append((freed, earned_after - earned_before, np.fmax(event.at[explored], earliest)))
    if not entries:
        return account
    freed, profit, time = map(np.concatenate, zip(*entries, strict=True))
    return account.after(freed, profit, time, period)


def _refuse_early(store: CaseStore, rows: Integers, at: Floats) -> None:
    early = at <= store["decided_at"][rows] - DAYS_OF_GRACE
    if early.any():
        _refuse(store["key"][rows], early, "is reported at a time before it was accepted. Check at=.")


def _refuse(ids: Objects, wrong: Flags, why: str) -> None:
    refuse_rows(wrong, ids, lambda id, _: f"Case {id!r} {why}", "ids")
