"""The built-in models by the names that flags and settings files use."""

from collections.abc import Callable, Mapping
from typing import Any

from onesided.models.protocols import Model
from onesided.models.scorecard.boosted.model import BoostedScorecard, Scorecard
from onesided.models.scorecard.points import PointsScorecard
from onesided.options.declare import option_names
from onesided.options.groups import PointsOptions
from onesided.utils.errors import InputError, listed, unknown

MODELS: dict[str, Callable[..., Model]] = {
    "boosted": BoostedScorecard,
    "points": PointsScorecard,
    "scorecard": Scorecard,
}


def with_model(options: Mapping[str, Any]) -> dict[str, Any]:
    """Build the built-in model that the option `model` names, with the scale of its points if it has any."""
    scale = {name: options[name] for name in option_names(PointsOptions) if name in options}
    rest = {key: value for key, value in options.items() if key not in scale}
    name = options.get("model")
    if scale and name != "points":
        raise InputError(f"The option {listed(scale)} needs the model 'points'.")
    if isinstance(name, str) and name not in MODELS:
        raise unknown("model", name, MODELS)
    if isinstance(name, str):
        rest["model"] = MODELS[name](**scale)
    return rest
