"""Starting afresh from a history of past cases."""

import copy
from typing import Any, NamedTuple

import numpy as np

from onesided.data.month_dates import are_months, names_the_month_of
from onesided.engine import arguments
from onesided.engine.budget import BudgetAccount
from onesided.engine.events import HistoryLoaded, RejectionsLoaded, ReportsReceived
from onesided.engine.outcomes import refuse_positive_losses
from onesided.engine.planner import Planner
from onesided.engine.protected import proxies
from onesided.engine.reserving import reserve_factor
from onesided.engine.signals import plan_signals
from onesided.engine.state import State
from onesided.training.censoring import CensoringWeights
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import Status
from onesided.training.timing.holding import MAX_GUESSED, sound_level
from onesided.utils.errors import InputError, issue, refuse_rows


class PastCases(NamedTuple):
    """Accepted cases of a history, with their ids, times of decision and weights, all as the user gave them."""

    cases: Any
    ids: Any
    at: Any
    weights: Any


def state_from_history(
    planner: Planner,
    finished: PastCases,
    good: Any,
    known_at: Any,
    profit: Any,
    pending: PastCases,
    rejected: Any,
    signals: tuple[Any, Any, Any],
) -> State:
    """Build a new state, with a model that is fitted on the history. `signals` are their ids, cells and times."""
    issued = planner.state.issued  # Reading the state also applies what the quick path has gathered.
    planner = copy.copy(planner)
    planner.reads_history = True
    weights = CensoringWeights() if planner.trainer.maturity else None
    state = State(weights=weights, issued=issued)
    planner.state = state

    batch, _, last_decided = planner.reader.batch(*finished[:3], allow_generated=True)
    if finished.ids is None:
        batch.keys[:] = ""
    status = arguments.outcomes(good, len(batch)).astype(np.int8)
    ended, last_ended = arguments.times(known_at, len(batch), np.nan, "known_at", gaps=True)
    early = (ended <= batch.at - 1) & ~names_the_month_of(ended, batch.at)
    refuse_rows(early, ended, lambda _, where: f"known_at is before at{where}.", "known_at")
    if len(batch):
        weight = arguments.weights(finished.weights, len(batch), "weights")
        profits = arguments.profits(profit, len(batch))
        refuse_positive_losses(status, profits)
        state.apply(HistoryLoaded(batch, status, ended, profits, weight))

    batch, _, last_pending = planner.reader.batch(*pending[:3], prefix="pending_", allow_generated=True)
    if len(batch):
        if pending.ids is None:
            raise InputError("pending needs pending_ids, or the outcomes of those cases could never be reported.")
        planner.require_times(batch, "pending_at")
        weight = arguments.weights(pending.weights, len(batch), "pending_weights")
        unknown = np.full(len(batch), np.nan)
        state.apply(HistoryLoaded(batch, np.full(len(batch), Status.PENDING, np.int8), unknown, unknown, weight))

    store = state.store
    state.apply(BudgetAccount(reserve_factor=reserve_factor(store, [], planner.options)))
    cases, formats = planner.columns.read(
        rejected, store.schema, store.formats, planner.reader.needs(None, deciding=False), store.sample, history=True
    )
    if len(cases):
        state.apply(RejectionsLoaded(cases, formats))

    signal_ids, signal_cells, signal_at = signals
    if signal_cells is not None:
        if signal_ids is None or signal_at is None:
            raise InputError("signals needs signal_ids and signal_at: which case each is about, and when it came.")
        state.apply(*plan_signals(planner, *signals, prefix="signal_"))

    time = float(np.fmax.reduce([last_decided, last_ended, last_pending, state.time]))
    if (store["status"] != Status.PENDING).any():
        until = time if np.isnan(last_ended) or are_months(ended) else float(np.fmax(last_ended, last_decided))
        state.apply(ReportsReceived(until))
    store.book_at = time
    if store.schema and len(store):  # Rejections alone show no break-even, so with only those the first call fits.
        if not (planner.trainer.maturity or planner.options.term or planner.guessing):
            _refuse_too_young(planner.snapshot())
        state.apply(*planner.learn((), time))
        seen = store.sample.cases(store.schema)
        for notice in proxies(seen, planner.reader.features_of(seen), planner.options.protected):
            issue(notice)
    state.apply(*state.until(time))
    return state


def _refuse_too_young(snapshot: TrainingSnapshot) -> None:
    """Refuse a history whose final bad rate would be mostly a guess, since its bad outcomes are still coming in."""
    if not snapshot.counts[Status.PENDING] or sound_level(snapshot.lives) is not None:
        return
    if snapshot.timing and snapshot.timing.guessed > MAX_GUESSED:
        oldest = np.nanmax(snapshot.lives.age)
        raise InputError(
            f"The history is too young to tell its bad rate: its oldest cases have run for {oldest:,.0f} days, and "
            "nothing shows when bad outcomes stop coming. Say how long a case can take with maturity= (--maturity), "
            "such as '36m' or 'term months'."
        )
