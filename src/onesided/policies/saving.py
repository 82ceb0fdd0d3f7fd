"""A policy's options and state as a value for the archive. docs/formats.md describes it."""

from dataclasses import dataclass
from typing import Any

from onesided.data.cases import Cases, Schema
from onesided.data.formats import ColumnFormats
from onesided.data.sample import Sample
from onesided.engine.budget import BudgetAccount
from onesided.engine.events import Change
from onesided.engine.state import State
from onesided.models.protocols import Model
from onesided.training.absent import Absent
from onesided.training.censoring import CensoringWeights
from onesided.training.registry import Record, Registry, with_code, without_code
from onesided.training.signal_log import SignalLog
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Floats, expit
from onesided.utils.errors import InputError, notify

FORMAT: dict[str, Any] = {"kind": "onesided policy", "version": 3}
_CHECK_CASES = 20
_SAME_ESTIMATE = 0.01


@dataclass(frozen=True, eq=False)
class SavedState:
    """A `State` with its case store, laid out flat.

    Attributes:
        learner, version: The newest model and the active version, without a user's code. `version` is True if it is
            the same as `learner`.
        check: For a user's own model, a few cases with their logits.
        registry: The registry's records, and the numbers of those that may be dropped.
        accepted: The accepted cases, and the facts about each.
        absent: The totals of those that a desk has left to its ledger, if any.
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
    absent: Absent | None = None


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


def packed(name: str, options: dict[str, Any], state: State, registry: Registry, *, own_model: bool) -> dict[str, Any]:
    """Return the value to store for a policy of the class `name`, with the model versions in `registry`."""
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
        registry=(tuple(registry.records.values()), tuple(registry.passing)),
        check=check,
        accepted=(store.cases, store.facts),
        absent=store.absent or None,
    )
    return {"policy": name, "options": options, "state": saved}


def unpacked(value: Any, path: object, own_model: Any) -> tuple[str, dict[str, Any], SavedState]:
    """Return the name of the policy's class, its options and its state. `path` names the source in messages."""
    if not isinstance(value, dict) or value.keys() != {"policy", "options", "state"}:
        raise InputError(f"{path} is damaged: it holds no policy.")
    options = dict(value["options"])
    if isinstance(options["model"], str):
        if own_model is None:
            raise MissingModelError(
                f"{path} was saved with your own model, whose code is not in the file. "
                f"Pass it: load(path, model={options['model']}(...))."
            )
        options["model"] = own_model
    elif own_model is not None:
        raise MissingModelError(f"{path} holds its own {type(options['model']).__name__}, so leave out model=.")
    return value["policy"], options, value["state"]


class MissingModelError(InputError):
    """The user's own model was not given, or one was given in vain."""


def state_of(saved: SavedState, unfitted: Model, registry: Registry, path: object) -> State:
    """Rebuild the state. `unfitted` is the policy's model, which brings the code if it is the user's own."""
    state = State(**{name: getattr(saved, name) for name in _STATE_FIELDS}, registry=registry)
    for name in _STORE_FIELDS:
        setattr(state.store, name, getattr(saved, name))
    state.store.absent = saved.absent or Absent()
    cases, facts = saved.accepted
    state.store.append(cases, **facts)
    if saved.learner:
        state.learner = with_code(saved.learner, unfitted)
    if isinstance(saved.version, ModelVersion):
        state.version = with_code(saved.version, unfitted)
    elif saved.version:
        state.version = state.learner
    if saved.check and state.learner:
        _check_same_model(state.learner, *saved.check, path)
    return state


def _check_same_model(learner: ModelVersion, cases: Cases, saved_logit: Floats, path: object) -> None:
    """Give notice if the user's own model scores a few cases otherwise than the one that was saved did."""
    gap = abs(expit(learner.logit(cases)) - expit(saved_logit)).max(initial=0)
    if gap > _SAME_ESTIMATE:
        message = f"{path} was saved with another model: the estimates of this one differ by up to {gap:.2f}."
        notify("other-model", message, gap=gap)
