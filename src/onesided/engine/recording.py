"""Decisions that were made elsewhere: on new cases, as overrides, and as offers of another amount."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from onesided.engine import arguments
from onesided.engine.budget import BudgetAccount, covers
from onesided.engine.events import Event, Resized
from onesided.engine.outcomes import plan_overrides
from onesided.engine.planner import Planner
from onesided.training.case_batch import CaseBatch
from onesided.training.case_store import CaseStore
from onesided.training.payoff import Stakes
from onesided.training.payoff.offers import Offers, request_column, requests_in, required_request_column
from onesided.training.status import Status, StatusChange
from onesided.utils.arrays import Flags, Floats, Integers, Objects
from onesided.utils.errors import refuse_rows, rows_among


class Recorded(NamedTuple):
    """The events of a call of `record`, and for each case its id, its request and what it is now lent."""

    events: list[Event]
    ids: Objects
    requested: Floats
    lent: Floats


def plan_records(planner: Planner, data: Any, accept: Any, ids: Any, at: Any, p_accept: Any, amount: Any) -> Recorded:
    store = planner.store
    period = planner.guards.budget_period
    batch, ids, time = planner.reader.batch(data, ids, at, allow_known=True, allow_generated=True)
    planner.require_times(batch, "at")
    accepts = arguments.outcomes(accept, len(batch), "accept")
    chances = arguments.chances(p_accept, accepts)
    accepted = accepts == 1
    requested = requests_in(batch.cases, planner.options).copy()
    amounts = arguments.amounts(amount, accepted, requested)
    lent = np.where(np.isnan(amounts), requested, amounts)

    known = np.array([key in store.row_of for key in batch.keys], dtype=bool)
    overrides = _Overrides([], None, np.empty(0), np.empty(0))
    if known.any():
        with rows_among(np.flatnonzero(known)):
            overrides = _overrides(planner, batch[known], accepted[known], amounts[known])
        requested[known] = overrides.requested
        lent[known] = overrides.lent
    with rows_among(np.flatnonzero(~known)):
        new = _with_offers(planner, batch[~known], amounts[~known])

    events, start = planner.advance(overrides.changes, time, new)
    account = start.account.at(time, period)
    if overrides.resized:
        account = account_after_resizing(account, store, overrides.resized, overrides.changes)
        events += [overrides.resized, account]
    if len(new):
        # A fit in this call may have changed the stakes of the requests.
        start = start.with_batch(_with_offers(planner, start.batch, amounts[~known]))._replace(account=account)
        with planner.threads(len(batch)):
            events.append(planner.engine.record(start, ids[~known], accepted[~known], chances[~known]))
    return Recorded(events, ids, requested, lent * accepted)


def _with_offers(planner: Planner, batch: CaseBatch, amounts: Floats) -> CaseBatch:
    if np.isnan(amounts).all():
        return batch
    column = required_request_column(planner.options, batch.cases, "A record's amount")
    payoff = planner.reader.payoff(planner.state.version, batch.formats)
    return replace(batch, offers=Offers.of(amounts, batch.cases, column, batch.stakes, payoff))


class _Overrides(NamedTuple):
    changes: list[StatusChange]
    resized: Resized | None
    requested: Floats
    lent: Floats


def _overrides(planner: Planner, batch: CaseBatch, accept: Flags, amounts: Floats) -> _Overrides:
    """Plan records on cases that were accepted before. A decline withdraws one, and an accept reopens or resizes it.

    A case that differs only in its request is the same case, and that cell is taken for its new amount.
    """
    store = planner.store
    options = planner.options
    rows = store.find(batch.keys)
    column = request_column(options, batch.cases)
    applied = store.as_requested(rows, column).select(batch.cases.schema)
    is_erased = store["erased"][rows]
    differs = ~np.isclose(batch.cases.numbers, applied.numbers, equal_nan=True) & ~is_erased[:, None]
    if column:
        place = batch.cases.schema.numeric[column]
        amounts = np.where(np.isnan(amounts) & differs[:, place] & accept, batch.cases.column(column), amounts)
        differs[:, place] &= ~accept
    is_another = differs.any(1) | ((batch.cases.texts != applied.texts).any(1) & ~is_erased)
    _refuse(batch.keys, is_another, "belongs to an accepted case with other cells.")

    before = requests_in(store.cases[rows], options)
    lent = np.where(np.isnan(amounts), before, amounts)
    is_resized = ~np.isnan(amounts) & (amounts != before)
    exposure = store["exposure"][rows]
    resized = None
    if is_resized.any():
        _refuse(batch.keys, is_resized & is_erased, "was erased, so its amount cannot be changed.")
        has_ended = ~np.isin(store["status"][rows], [Status.PENDING, Status.WITHDRAWN])
        _refuse(batch.keys, is_resized & has_ended, "has ended, so its amount cannot be changed.")
        column = required_request_column(options, batch.cases, "A record's amount")
        resized = _resized(planner, rows[is_resized], amounts[is_resized], column)
        exposure[is_resized] = resized.offers.exposure
    if options.budget is not None:
        account = planner.state.account.at(float(batch.at.max()), planner.guards.budget_period)
        _refuse_unfunded(store, rows, np.where(accept, exposure, 0), account.left(options.budget), options.budget)
    return _Overrides(plan_overrides(store, rows, accept, batch.at), resized, requests_in(applied, options), lent)


def _resized(planner: Planner, rows: Integers, amounts: Floats, column: str) -> Resized:
    """Scale the stakes that these cases were accepted at to new amounts."""
    store = planner.store
    before = store.offers(rows, column)
    stakes = Stakes(before.gain, before.loss, np.full(len(rows), np.nan), before.exposure)
    offers = Offers.of(amounts, store.cases[rows], column, stakes, planner.reader.payoff(planner.state.version))
    is_the_request = amounts == store.as_requested(rows, column).column(column)
    return Resized(store["key"][rows], replace(offers, amount=np.where(is_the_request, np.nan, amounts)), before)


def account_after_resizing(
    account: BudgetAccount, store: CaseStore, resized: Resized, changes: Sequence[StatusChange]
) -> BudgetAccount:
    """Let the reserves follow the new amounts. `account` has booked the `changes` already, at the old amounts."""
    rows = store.find(resized.ids)
    status = dict(zip(resized.ids, store["status"][rows], strict=True))
    for change in changes:
        status.update(zip(change.ids, change.status, strict=True))
    is_pending = np.array([status[id] == Status.PENDING for id in resized.ids])
    growth = (resized.offers.exposure - store["exposure"][rows])[is_pending & store["explored"][rows]]
    return replace(account, reserved=account.reserved + float(growth.sum()))


def _refuse_unfunded(store: CaseStore, rows: Integers, exposure: Floats, left: float, budget: float) -> None:
    """Refuse to raise explored cases, or to take up withdrawn ones, unless what is `left` can reserve for that."""
    is_withdrawn = store["status"][rows] == Status.WITHDRAWN
    held = np.where(is_withdrawn, 0, store["exposure"][rows])
    needed = np.where(store["explored"][rows], (exposure - held).clip(min=0), 0)
    is_unfunded = (needed > 0) & ~covers(left, needed.cumsum(), budget)
    ids = store["key"][rows]
    why = "was explored and then withdrawn, and too little of the budget is left to take it up. Raise the budget first."
    _refuse(ids, is_unfunded & is_withdrawn, why)
    _refuse(
        ids, is_unfunded, "is a trial, and too little of the budget is left for that amount. Raise the budget first."
    )


def _refuse(ids: Objects, wrong: Flags, why: str) -> None:
    refuse_rows(wrong, ids, lambda id, _: f"Id {id!r} {why}", "ids")
