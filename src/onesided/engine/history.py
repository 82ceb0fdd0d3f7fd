"""Starting afresh from a history of past cases."""

import copy
from typing import Any, NamedTuple

import numpy as np

from onesided.engine import arguments
from onesided.engine.events import HistoryLoaded, RejectionsLoaded
from onesided.engine.planner import Planner
from onesided.engine.protected import proxies
from onesided.engine.state import State
from onesided.training.censoring import CensoringWeights
from onesided.training.status import Status
from onesided.utils.errors import InputError, notify, refuse_rows


class PastCases(NamedTuple):
    """Accepted cases of a history, with their ids and the times of their decisions, all as the user gave them."""

    cases: Any
    ids: Any
    at: Any


def state_from_history(
    planner: Planner, finished: PastCases, good: Any, known_at: Any, pending: PastCases, rejected: Any
) -> State:
    """Build a new state, with a model that is fitted on the history. The planner's own state is left as it is."""
    planner = copy.copy(planner)
    weights = CensoringWeights() if planner.trainer.maturity else None
    state = planner.state = State(weights=weights, issued=planner.state.issued)

    batch, _, last_decided = planner.read_batch(*finished, allow_generated=True)
    if finished.ids is None:
        batch.keys[:] = ""
    status = arguments.outcomes(good, len(batch)).astype(np.int8)
    ended, last_ended = arguments.times(known_at, len(batch), np.nan, "known_at", gaps=True)
    refuse_rows(ended <= batch.at - 1, ended, lambda _, where: f"known_at is before at{where}.", "known_at")
    if len(batch):
        state.apply(HistoryLoaded(batch, status, ended))

    batch, _, last_pending = planner.read_batch(*pending, prefix="pending_", allow_generated=True)
    if len(batch):
        if pending.ids is None:
            raise InputError("pending needs pending_ids, or the outcomes of those cases could never be reported.")
        planner.require_times(batch, "pending_at")
        state.apply(HistoryLoaded(batch, np.full(len(batch), Status.PENDING, np.int8), np.full(len(batch), np.nan)))

    store = state.store
    cases, formats = planner.columns.read(rejected, store.schema, store.formats, deciding=False)
    if len(cases):
        state.apply(RejectionsLoaded(cases, formats))

    time = float(np.fmax.reduce([last_decided, last_ended, last_pending]))
    if store.schema and len(store):  # Rejections alone show no break-even, so with only those the first call fits.
        state.apply(*planner.train((), time))
        seen = store.sample.cases(store.schema)
        for notice in proxies(seen, planner.features_of(seen), planner.options.protected):
            notify(notice)
    state.apply(*state.until(time))
    return state
