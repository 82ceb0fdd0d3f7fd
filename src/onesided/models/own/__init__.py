"""Users' own models: their own classes, scikit-learn's classifiers and PyTorch's modules."""

from typing import Any

from onesided.models.own.pytorch import TorchModel as TorchModel
from onesided.models.own.wrapper import OwnModel as OwnModel
from onesided.models.protocols import Model
from onesided.utils.errors import InputError
from onesided.utils.extras import derives_from

WrappedModel = OwnModel | TorchModel
"""A wrapped model can be saved without its code: `restored(model.learned)` restores a fitted one."""


def wrapped(model: Any, device: str | None) -> WrappedModel:
    """Wrap a user's model in the form in which a policy holds it. Refuses one that cannot serve."""
    if isinstance(model, type):
        raise InputError(f"model must be an instance, not a class: pass {model.__name__}().")
    if isinstance(model, TorchModel):
        return model.on(device)
    if isinstance(model, Model):
        return OwnModel(model)
    if derives_from(model, "torch", "Module"):
        return TorchModel(module=model).on(device)
    if derives_from(model, "sklearn", "BaseEstimator"):
        from onesided.models.own.scikit import Classifier

        return OwnModel(Classifier.of(model))
    raise InputError(
        f"model needs the methods fit(rows, context) and logit(cases), or must be a scikit-learn classifier or a "
        f"PyTorch module. {model!r} is none of those."
    )
