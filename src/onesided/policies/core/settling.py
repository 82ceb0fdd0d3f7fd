"""The plans of `observe` and `withdraw`: which reports are new, repeated or in conflict."""

from collections.abc import Sequence

import numpy as np

from onesided._base.arrays import Flags, Floats, Integers
from onesided._base.errors import InputError
from onesided.policies.core.ageing import SLACK
from onesided.policies.core.events import Corrected, Observed, Presumed, Reopened, Settled, Withdrawn
from onesided.policies.core.portfolio import Portfolio, Status
from onesided.policies.guards.budget import Purse

# A date without an hour means midnight, which may fall before a decision made on that day.
_DAYS_OF_GRACE = 1


def plan_outcomes(
    portfolio: Portfolio, rows: Integers, good: Floats, profit: Floats, at: Floats, *, correct: bool
) -> list[Settled]:
    """Events for the outcomes that are news. A repeat is ignored, and a conflict needs `correct`."""
    status = good.astype(np.int8)
    if len(set(rows.tolist())) < len(rows):
        _, first, twin = np.unique(rows, return_index=True, return_inverse=True)
        agree = (status == status[first][twin]) & np.isclose(profit, profit[first][twin], 0, 0, equal_nan=True)
        _refuse(portfolio, rows, ~agree, "is given twice, with different outcomes.")
        rows, status, profit, at = rows[first], status[first], profit[first], at[first]

    before, reported = portfolio["status"][rows], portfolio["profit"][rows]
    _refuse(portfolio, rows, before == Status.WITHDRAWN, "was withdrawn, so it can have no outcome.")
    _refuse_early(portfolio, rows, at)
    new = (before == Status.PENDING) | (before == Status.PRESUMED)
    revised = ~new & ((status != before) | (~np.isnan(profit) & (profit != reported)))
    at = np.where(status == before, portfolio["known_at"][rows], at)  # A profit may follow its outcome.
    if not correct:
        conflict = revised & ((status != before) | ~np.isnan(reported))
        _refuse(portfolio, rows, conflict, "already has another outcome. Pass correct=True to replace it.")
    return [
        event(rows[news], status[news], profit[news], at[news])
        for event, news in ((Observed, new), (Corrected, revised))
        if news.any()
    ]


def plan_withdrawals(portfolio: Portfolio, rows: Integers, at: Floats) -> list[Settled]:
    """The event for those of `rows` that are not withdrawn already."""
    rows, first = np.unique(rows, return_index=True)
    before, at = portfolio["status"][rows], at[first]
    _refuse(portfolio, rows, before <= Status.GOOD, "already has an outcome, so it cannot be withdrawn.")
    _refuse_early(portfolio, rows, at)
    new = before != Status.WITHDRAWN
    status, profit = np.full(new.sum(), Status.WITHDRAWN, np.int8), np.full(new.sum(), np.nan)
    return [Withdrawn(rows[new], status, profit, at[new])] if new.any() else []


def plan_overrides(portfolio: Portfolio, rows: Integers, accept: Flags, at: Floats) -> list[Settled]:
    """Events for accepted cases that someone else has decided anew."""
    again = accept & (portfolio["status"][rows] == Status.WITHDRAWN)
    unknown = np.full(again.sum(), np.nan)
    reopened = Reopened(rows[again], np.full(again.sum(), Status.PENDING, np.int8), unknown, unknown)
    return [*plan_withdrawals(portfolio, rows[~accept], at[~accept]), *[reopened] * bool(again.any())]


def purse_after(
    purse: Purse, portfolio: Portfolio, settled: Sequence[Settled], call: tuple[float, float], period: float
) -> Purse:
    """`call` is the policy's time before and after it. No report counts in a period that had already closed."""
    changes = []
    for event in settled:
        if (explored := portfolio["explored"][event.rows]).any():
            rows = event.rows[explored]
            status, gain, loss = portfolio["status"][rows], portfolio["gain"][rows], portfolio["loss"][rows]
            before = earned(status, portfolio["profit"][rows], gain, loss)
            after = earned(event.status[explored], event.profit[explored], gain, loss)
            freed = np.where(status == Status.PENDING, portfolio["exposure"][rows], np.nan)
            earliest = call[isinstance(event, Corrected)]  # A revised profit keeps the date of its outcome.
            changes.append((freed, after - before, np.fmax(event.at[explored], earliest)))
    if not changes:
        return purse
    freed, profit, time = map(np.concatenate, zip(*changes, strict=True))
    return purse.after(freed, profit, time, period)


def earned(status: Integers, profit: Floats, gain: Floats, loss: Floats) -> Floats:
    """A presumption earns nothing: it may yet be overturned."""
    stated = np.where(status == Status.GOOD, gain, -loss)
    return np.where(status <= Status.GOOD, np.where(np.isnan(profit), stated, profit), 0)


def plan_presumptions(
    portfolio: Portfolio, reported: Sequence[Settled], time: float, good_after: float
) -> tuple[Settled, ...]:
    """The event for the cases that are silent at the age `good_after`, other than those `reported` just now."""
    rows = portfolio.pending_since(time - good_after + SLACK)
    for event in reported:
        rows = np.setdiff1d(rows, event.rows)
    status, profit = np.full(len(rows), Status.PRESUMED, np.int8), np.full(len(rows), np.nan)
    return (Presumed(rows, status, profit, portfolio["decided_at"][rows] + good_after),) if len(rows) else ()


def _refuse_early(portfolio: Portfolio, rows: Integers, at: Floats) -> None:
    early = at <= portfolio["decided_at"][rows] - _DAYS_OF_GRACE
    _refuse(portfolio, rows, early, "is reported at a time before it was accepted. Check at=.")


def _refuse(portfolio: Portfolio, rows: Integers, wrong: Flags, why: str) -> None:
    if wrong.any():
        raise InputError(f"Case {portfolio['key'][rows[wrong.argmax()]]!r} {why}")
