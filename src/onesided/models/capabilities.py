"""What a model can do besides `fit` and `logit`.

Code outside `models` asks here, and never for a model's class. Each question is answered from the methods that the
model has, so a new model gains an ability by offering them. The type that a question returns documents those methods.
"""

from functools import cache
from typing import Any, TypeGuard

from onesided.models.dated import DatedModel
from onesided.models.network import Network
from onesided.models.own import OwnModel, WrappedModel
from onesided.models.protocols import (
    DoubtingModel,
    ExplainableModel,
    IncrementalModel,
    Model,
    RefittableModel,
    UncertainModel,
)
from onesided.models.scorecard.base import BaseScorecard
from onesided.models.scorecard.points import PointsScorecard


@cache
def _class_offers(kind: type, names: tuple[str, ...]) -> bool:
    return all(hasattr(kind, name) for name in names)


def _offers(model: object, *names: str) -> bool:
    """Look on the class, since an unfitted model's properties cannot be read."""
    kind: type = type(model)
    return _class_offers(kind, names)


def can_step(model: object) -> TypeGuard[IncrementalModel]:
    """Whether it takes in a few more labels without a full fit, and can be fitted on none at all."""
    return _offers(model, "step", "surprised")


def learns_from_ages(model: object) -> TypeGuard[DatedModel]:
    """Whether it learns from open cases by their age and their early signals, with no weighted labels made for it."""
    return _offers(model, "updated", "present", "at")


def has_scorecard(model: object) -> TypeGuard[BaseScorecard]:
    """Whether it scores from flat arrays of bins, weights and trees.

    Such a model keeps `monotone` and `special`, is exported to SQL, and is small enough to keep in every version.
    """
    return _offers(model, "scorecard", "for_scoring", "with_weights")


def has_points(model: object) -> TypeGuard[PointsScorecard]:
    """Whether its score is a sum of whole points from a table. That is the whole score, so it takes no prior."""
    return _offers(model, "bin_points", "base_points", "table")


def can_explain(model: object) -> TypeGuard[ExplainableModel]:
    """Whether it attributes a case's logit exactly to the columns."""
    return isinstance(model, ExplainableModel)


def knows_its_variance(model: object) -> TypeGuard[UncertainModel]:
    """Whether it gives the variance of a case's logit."""
    return isinstance(model, UncertainModel)


def can_name_doubts(model: object) -> TypeGuard[DoubtingModel]:
    """Whether it says which columns make it unsure of a case."""
    return _offers(model, "doubts")


def has_optimistic_fit(model: object) -> TypeGuard[RefittableModel]:
    """Whether it fits in a way of its own when PLOT gives it pseudo-labels."""
    return _offers(model, "optimistic")


def has_hidden_layer(model: object) -> TypeGuard[Network]:
    """Whether it gives the units of a last hidden layer, from which its uncertainty can be worked out."""
    return _offers(model, "hidden_units", "drawn")


def needs_code(model: object) -> TypeGuard[WrappedModel]:
    """Whether it wraps a user's code. It is then stored as its `learned` data, from which `restored` rebuilds it."""
    return _offers(model, "restored")


def is_restored_by_refitting(model: object) -> TypeGuard[OwnModel]:
    """Whether restoring it repeats its last fit, so that one already fitted is worth handing over between threads."""
    return _offers(model, "restored", "fitted")


def runs_on_a_device(model: object) -> bool:
    """Whether it can be moved to a GPU."""
    return _offers(model, "on")


def unwrapped(model: Model | None) -> Any:
    """Return the user's own fitted model that this one wraps, or else the model itself."""
    return getattr(model, "fitted", model)
