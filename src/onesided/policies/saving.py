"""A policy's options and state as a value for the archive. docs/formats.md describes it."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy.special import expit

from onesided.data.cases import Cases, Schema
from onesided.data.formats import ColumnFormats
from onesided.data.sample import Sample
from onesided.engine.budget import BudgetAccount
from onesided.engine.state import State
from onesided.models.own import wrapped
from onesided.storage.names import STORED
from onesided.training.censoring import CensoringWeights
from onesided.training.signal_log import SignalLog
from onesided.training.status import Status
from onesided.training.version import ModelVersion
from onesided.utils.errors import InputError, notify

FORMAT: dict[str, Any] = {"kind": "onesided policy", "version": 2}
_CHECK_CASES = 20


@dataclass(frozen=True, eq=False)
class SavedState:
    """A `State` with its case store, laid out flat.

    Attributes:
        model: For a user's own model, the data of its last fit, and a few cases with their logits.
        version, fitted_on: The model version's number, and the labels, cases seen, features and time of its fit.
        accepted: The accepted cases, and the facts about each.
    """

    events: int
    time: float
    decided: int
    issued: int
    schema: Schema | None
    formats: ColumnFormats
    thresholds: tuple[float, int]
    model: Any
    version: int
    fitted_on: tuple[Any, ...]
    weights: CensoringWeights | None
    memory: Any
    account: BudgetAccount
    sample: Sample
    rejected: Sample
    accepted: tuple[Cases, dict[str, Any]]
    reported_at: float
    signals: SignalLog


_STATE_FIELDS = ("events", "time", "issued", "weights", "memory", "account")
_STORE_FIELDS = ("decided", "schema", "formats", "thresholds", "sample", "rejected", "reported_at", "signals")


def packed(name: str, options: dict[str, Any], state: State, *, own_model: bool) -> dict[str, Any]:
    """Return the value to store for a policy of the class `name`."""
    store, version, model = state.store, state.version, cast(Any, state.model)
    if own_model:
        options = options | {"model": type(options["model"]).__name__}
        if version:
            cases = store.cases[:_CHECK_CASES].select(version.features)
            model = model.learned, cases, model.logit(cases)
    saved = SavedState(
        **{name: getattr(state, name) for name in _STATE_FIELDS},
        **{name: getattr(store, name) for name in _STORE_FIELDS},
        model=model,
        version=version.number if version else 0,
        fitted_on=(version.labels, version.seen, version.features, version.trained_at) if version else (),
        accepted=(store.cases, store.facts),
    )
    return {"policy": name, "options": options, "state": saved}


def unpacked(value: Any, path: object, own_model: Any) -> tuple[str, dict[str, Any], State]:
    """Return the name of the policy's class, its options and its state. `path` names the source in messages."""
    if not isinstance(value, dict) or value.keys() != {"policy", "options", "state"}:
        raise InputError(f"{path} is damaged: it holds no policy.")
    options, saved = value["options"], value["state"]
    if isinstance(saved, dict):  # Version 1 of the format.
        saved = STORED["State"].build(saved)
        facts = saved.accepted[1]
        reported = np.where(np.isnan(facts["known_at"]), saved.time, facts["known_at"])[facts["status"] <= Status.GOOD]
        saved = replace(saved, reported_at=float(np.fmax.reduce(reported, initial=np.nan)), signals=SignalLog())
    model = saved.model
    if isinstance(options["model"], str):
        if own_model is None:
            raise InputError(
                f"{path} was saved with your own model, whose code is not in the file. "
                f"Pass it: load(path, model={options['model']}(...))."
            )
        options["model"] = own_model
        if model:
            learned, cases, logit = model
            model = wrapped(own_model, options["device"]).restored(learned)
            if (gap := abs(expit(model.logit(cases)) - expit(logit)).max()) > 0.01:
                notify(f"This is not the model that {path} was saved with: its estimates differ by up to {gap:.2f}.")
    elif own_model is not None:
        raise InputError(f"{path} holds its own {type(options['model']).__name__}, so leave out model=.")

    state = State(**{name: getattr(saved, name) for name in _STATE_FIELDS})
    state.version = ModelVersion(saved.version, model, *saved.fitted_on) if model else None
    for name in _STORE_FIELDS:
        setattr(state.store, name, getattr(saved, name))
    state.store.append(saved.accepted[0], **saved.accepted[1])
    return value["policy"], options, state
