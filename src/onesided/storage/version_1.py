"""Converting a policy that version 1 of the format stored. Its state was a plain dict, and its model had no number."""

from dataclasses import replace
from typing import Any

import numpy as np

from onesided.storage.names import STORED

_BAD, _GOOD, _PENDING, _WITHDRAWN, _PRESUMED = range(5)


def upgraded(value: Any) -> Any:
    """Return a stored policy as today's format holds it. Any other value stays as it is."""
    if not (isinstance(value, dict) and isinstance(value.get("state"), dict)):
        return value
    options = value["options"]
    fields = dict(value["state"])
    model = fields.pop("model")
    fitted_on = fields.pop("fitted_on")
    state = _with_later_facts(STORED["State"].build(fields))
    if model is None:
        return value | {"state": state}

    check = None
    is_own_model = isinstance(options["model"], str)
    if is_own_model:  # Its data came with a few cases and their logits.
        check = model[1:]
        model = model[0]
    version = _first_version(model, fitted_on, state, options)
    kept = replace(version, model=model.for_scoring()) if hasattr(model, "for_scoring") else version
    state = replace(state, learner=version, last_number=1, registry=((kept,), ()), check=check)
    return value | {"state": state}


def _with_later_facts(state: Any) -> Any:
    """Add which cases hold a reserve, how far outcomes were reported, and an empty log of signals."""
    cases, facts = state.accepted
    reserved = facts["explored"] & (facts["status"] == _PENDING)
    known_at = np.where(np.isnan(facts["known_at"]), state.time, facts["known_at"])
    reported_at = float(np.fmax.reduce(known_at[facts["status"] <= _GOOD], initial=np.nan))
    accepted = (cases, facts | {"reserved": reserved})
    return replace(state, accepted=accepted, reported_at=reported_at, signals=STORED["SignalLog"].build({}))


def _first_version(model: Any, fitted_on: tuple[Any, ...], state: Any, options: dict[str, Any]) -> Any:
    """Make the stored model version number 1, as one that has learned from all that the state holds."""
    counts = np.bincount(state.accepted[1]["status"], minlength=_PRESUMED + 1).tolist()
    lineage = {
        "time": state.time,
        "good": counts[_GOOD] + counts[_PRESUMED],
        "bad": counts[_BAD],
        "open": counts[_PENDING] if state.weights else 0,
    }
    settings = {name: options[name] for name in ("gain", "loss", "maturity", "good_after")}
    labels, seen, features = fitted_on
    fields = {
        "number": 1,
        "fit": 1,
        "model": model,
        "labels": labels,
        "seen": seen,
        "features": features,
        "goods": state.weights.goods if state.weights else counts[_GOOD],
        "settings": settings | {"monotone": {}, "special": {}},
        "lineage": STORED["Lineage"].build(lineage),
    }
    return STORED["ModelVersion"].build(fields)
