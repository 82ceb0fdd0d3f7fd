"""A policy's options and state in a file. docs/formats.md describes it."""

from dataclasses import fields
from typing import Any

from scipy.special import expit

from onesided._base.errors import InputError, notify
from onesided.models.own import Held, held
from onesided.policies.core.state import State

FORMAT: dict[str, Any] = {"kind": "onesided policy", "version": 1}
_WITNESSES = 20


def saved(name: str, options: dict[str, Any], state: State, *, own: bool) -> dict[str, Any]:
    """If the model is the user's `own`, its last lesson is stored in its place, with a few of its estimates."""
    parts = {field.name: getattr(state, field.name) for field in fields(state)}
    parts["portfolio"] = (state.portfolio.cases, state.portfolio.facts)
    if own:
        options = options | {"model": type(options["model"]).__name__}
        parts["model"] = None
        if isinstance(state.model, Held):
            cases = state.portfolio.cases[:_WITNESSES].select(state.fitted_on[2] or state.portfolio.cases.schema)
            parts["model"] = state.model._lesson, cases, state.model.logit(cases)
    return {"policy": name, "options": options, "state": parts}


def parts_of(saved: dict[str, Any], path: object, model: Any) -> tuple[str, dict[str, Any], State]:
    """The policy's name, its options and its state."""
    if not isinstance(saved, dict) or saved.keys() != {"policy", "options", "state"}:
        raise InputError(f"{path} is damaged: it holds no policy.")
    options, parts = saved["options"], saved["state"]
    if isinstance(options["model"], str):
        if model is None:
            raise InputError(
                f"{path} was saved with your own model, whose code is not in the file. "
                f"Pass it: load(path, model={options['model']}(...))."
            )
        options["model"] = model
        if parts["model"]:
            lesson, cases, logit = parts["model"]
            parts["model"] = held(model, options["device"]).after(lesson)
            if (gap := abs(expit(parts["model"].logit(cases)) - expit(logit)).max()) > 0.01:
                notify(f"This is not the model that {path} was saved with: its estimates differ by up to {gap:.2f}.")
    elif model is not None:
        raise InputError(f"{path} holds its own {type(options['model']).__name__}, so leave out model=.")
    cases, facts = parts.pop("portfolio")
    state = State(**parts)
    state.portfolio.add(cases, **facts)
    return saved["policy"], options, state
