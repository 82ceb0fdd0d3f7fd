"""A policy's options and state as a value for the archive. docs/formats.md describes it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.data.formats import ColumnFormats
from onesided.data.sample import Sample
from onesided.engine.budget import BudgetAccount
from onesided.engine.events import Change
from onesided.engine.planner import Planner
from onesided.engine.state import State
from onesided.storage.names import STORED
from onesided.training.censoring import CensoringWeights
from onesided.training.registry import Record, Registry, with_code, without_code
from onesided.training.signal_log import SignalLog
from onesided.training.status import Status
from onesided.training.trainer import lineage_of
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Floats, expit
from onesided.utils.errors import InputError, notify

FORMAT: dict[str, Any] = {"kind": "onesided policy", "version": 3}
_CHECK_CASES = 20


@dataclass(frozen=True, eq=False)
class SavedState:
    """A `State` with its case store, laid out flat.

    Attributes:
        learner, version: The newest model and the active version, without a user's code. `version` is True if it is
            the same as `learner`.
        check: For a user's own model, a few cases with their logits.
        registry: The registry's records, and the numbers of those that may be dropped.
        accepted: The accepted cases, and the facts about each.
        model, fitted_on: What version 1 of the format had in place of `learner` and `check`.
    """

    events: int
    time: float
    decided: int
    issued: int
    schema: Schema | None
    formats: ColumnFormats
    thresholds: tuple[float, int]
    weights: CensoringWeights | None
    memory: Any
    account: BudgetAccount
    sample: Sample
    rejected: Sample
    accepted: tuple[Cases, dict[str, Any]]
    reported_at: float
    book_at: float
    signals: SignalLog
    reports: int
    corrected: int
    learner: ModelVersion | None
    version: ModelVersion | bool | None
    last_number: int
    registry: tuple[tuple[Record, ...], tuple[int, ...]]
    changes: tuple[Change, ...]
    check: tuple[Cases, Floats] | None
    model: Any = None
    fitted_on: tuple[Any, ...] = ()


_STATE_FIELDS = ("events", "time", "issued", "weights", "memory", "account", "last_number", "changes")
_STORE_FIELDS = (
    "decided",
    "schema",
    "formats",
    "thresholds",
    "sample",
    "rejected",
    "reported_at",
    "book_at",
    "signals",
    "reports",
    "corrected",
)


def packed(name: str, options: dict[str, Any], state: State, *, own_model: bool) -> dict[str, Any]:
    """Return the value to store for a policy of the class `name`."""
    store = state.store
    learner = state.learner
    check = None
    if own_model:
        options = options | {"model": type(options["model"]).__name__}
        if learner:
            cases = store.cases[:_CHECK_CASES].select(learner.features)
            check = cases, learner.logit(cases)
    saved = SavedState(
        **{name: getattr(state, name) for name in _STATE_FIELDS},
        **{name: getattr(store, name) for name in _STORE_FIELDS},
        learner=learner and without_code(learner),
        version=state.version and (state.version is learner or without_code(state.version)),
        registry=(tuple(state.registry.records.values()), tuple(state.registry.passing)),
        check=check,
        accepted=(store.cases, store.facts),
    )
    return {"policy": name, "options": options, "state": saved}


def unpacked(value: Any, path: object, own_model: Any) -> tuple[str, dict[str, Any], SavedState]:
    """Return the name of the policy's class, its options and its state. `path` names the source in messages."""
    if not isinstance(value, dict) or value.keys() != {"policy", "options", "state"}:
        raise InputError(f"{path} is damaged: it holds no policy.")
    options = dict(value["options"])
    saved = value["state"]
    if isinstance(options["model"], str):
        if own_model is None:
            raise MissingModelError(
                f"{path} was saved with your own model, whose code is not in the file. "
                f"Pass it: load(path, model={options['model']}(...))."
            )
        options["model"] = own_model
    elif own_model is not None:
        raise MissingModelError(f"{path} holds its own {type(options['model']).__name__}, so leave out model=.")
    return value["policy"], options, saved_state(saved)


class MissingModelError(InputError):
    """The user's own model was not given, or one was given in vain."""


def state_of(saved: SavedState, planner: Planner, path: object) -> State:
    """Rebuild the state, for a new planner with the saved options."""
    state = State(**{name: getattr(saved, name) for name in _STATE_FIELDS}, registry=Registry(*saved.registry))
    for name in _STORE_FIELDS:
        setattr(state.store, name, getattr(saved, name))
    state.store.append(saved.accepted[0], **saved.accepted[1])
    learner = saved.learner
    check = saved.check
    if saved.model is not None:  # Version 1 of the format.
        model, check = (saved.model[0], saved.model[1:]) if planner.own_model else (saved.model, None)
        planner.state = state
        snapshot = planner.snapshot()
        settings = planner.trainer.settings
        lineage = lineage_of(snapshot, state.time)
        labels, seen, features = saved.fitted_on
        learner = ModelVersion(
            1, model, labels, seen, features, fit=1, goods=snapshot.goods, settings=settings, lineage=lineage
        )
    state.learner = learner and with_code(learner, planner.trainer.unfitted)
    if isinstance(saved.version, ModelVersion):
        state.version = with_code(saved.version, planner.trainer.unfitted)
    elif saved.version:
        state.version = state.learner
    if saved.model is not None and state.learner:
        state.last_number = 1
        state.registry.add(state.learner, lasting=True)
    if (
        check
        and state.learner
        and (gap := abs(expit(state.learner.logit(check[0])) - expit(check[1])).max(initial=0)) > 0.01
    ):
        notify(
            "other-model",
            f"{path} was saved with another model: the estimates of this one differ by up to {gap:.2f}.",
            gap=gap,
        )
    return state


def saved_state(fields: SavedState | dict[str, Any]) -> SavedState:
    """Upgrade a state of version 1 of the format, which stored it as a dict, and knew less about each case."""
    if isinstance(fields, SavedState):
        return fields
    saved: SavedState = STORED["State"].build(fields)
    cases, facts = saved.accepted
    reported = np.where(np.isnan(facts["known_at"]), saved.time, facts["known_at"])[facts["status"] <= Status.GOOD]
    facts = facts | {"reserved": facts["explored"] & (facts["status"] == Status.PENDING)}
    reported_at = float(np.fmax.reduce(reported, initial=np.nan))
    return replace(saved, accepted=(cases, facts), reported_at=reported_at, signals=SignalLog())
