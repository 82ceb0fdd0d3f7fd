"""A PyTorch module as a model. PyTorch is imported only once one is used."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from onesided.data.cases import Cases
from onesided.models.network.inputs import Inputs
from onesided.models.network.model import Training
from onesided.models.own.devices import seeded, usable_device
from onesided.models.own.wrapper import checked_logit
from onesided.models.protocols import Context, TrainingRows
from onesided.utils.arrays import Floats
from onesided.utils.errors import InputError
from onesided.utils.extras import derives_from


@dataclass(frozen=True, eq=False)
class Weights:
    """A module's `state_dict` as arrays, and the inputs that it was trained on."""

    inputs: Inputs
    arrays: dict[str, Any]


class TorchModel(Training):
    """A PyTorch module, trained as the paper trains its network. Use it directly only to set training options.

    The module gets a row of numbers per case, and returns a logit per case, or two: for bad and for good. An array
    is passed as it is. A frame is standardised and one-hot encoded, by the categories seen up to the first fit.
    Each fit continues from the weights of the last, and works on a copy: your module stays as it is.
    """

    module: Any
    _device: str | None = field(default=None, repr=False)
    _weights: Weights | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not derives_from(self.module, "torch", "Module"):
            raise InputError(f"module must be a torch.nn.Module, not {self.module!r}.")
        if not any(parameter.requires_grad for parameter in self.module.parameters()):
            raise InputError(f"{type(self.module).__name__} has no parameter that could be trained.")
        last = type(list(self.module.modules())[-1]).__name__
        if derives_from(self.module, "torch", "Sequential") and last in ("Sigmoid", "Softmax"):
            raise InputError(f"The module must return logits, not probabilities. Remove its final {last}.")

    def on(self, device: str | None) -> "TorchModel":
        usable_device(device, "A PyTorch model")
        return replace(self, _device=device)

    @property
    def learned(self) -> Weights | None:
        return self._weights

    def restored(self, weights: Weights) -> "TorchModel":
        restored = replace(self, _weights=weights)
        restored._ready  # noqa: B018, SLF001  Refuses weights that do not fit, now and not at the next decision.
        return restored

    def fit(self, rows: TrainingRows, context: Context) -> "TorchModel":
        import torch

        sample = context.sample.without_prior()
        offset = np.full(len(rows), rows.cases.prior_or(0))
        inputs = self._weights.inputs if self._weights else Inputs.blank(sample.schema).covering(sample, sample)
        module = self._copy().train()
        weight = rows.weight / rows.weight.mean()
        with seeded(context.rng, usable_device(self._device, "A PyTorch model")), torch.enable_grad():
            optimiser = None
            for batch in context.rng.integers(len(rows), size=(self.steps, self.minibatch)):
                logit = self._forward(module, inputs.encode(rows.cases[batch]))
                logit = logit + logit.new_tensor(offset[batch])
                # Lazy layers have no weights before their first pass.
                optimiser = optimiser or torch.optim.Adam(module.parameters(), self.rate)
                optimiser.zero_grad()
                target = logit.new_tensor(rows.target[batch])
                batch_weight = logit.new_tensor(weight[batch])
                loss = torch.nn.functional.binary_cross_entropy_with_logits(logit, target, batch_weight)
                torch.autograd.backward(loss)
                optimiser.step()
        arrays = {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}
        return replace(self, _weights=Weights(inputs, arrays))

    def optimistic(self) -> "TorchModel":
        return replace(self, steps=self.optimistic_steps)

    def logit(self, cases: Cases) -> Floats:
        import torch

        assert self._weights is not None, "The module has not been fitted."
        with torch.no_grad():
            logit = self._forward(self._ready, self._weights.inputs.encode(cases)).cpu().numpy()
        return checked_logit(logit + cases.prior_or(0), len(cases), type(self.module).__name__)

    @cached_property
    def _ready(self) -> Any:
        return self._copy().eval()

    def _copy(self) -> Any:
        import torch

        module = copy.deepcopy(self.module)
        if self._weights:
            try:
                module.load_state_dict({name: torch.tensor(array) for name, array in self._weights.arrays.items()})
            except RuntimeError as error:
                raise InputError(f"The saved weights do not fit this module. {error}") from error
        return module.to(self._device or "cpu")

    def _forward(self, module: Any, inputs: Floats) -> Any:
        name = type(module).__name__
        try:
            parameter = next(module.parameters()).data  # It gives the inputs their dtype and device.
            output = module(parameter.new_tensor(inputs))
        except RuntimeError as error:
            raise InputError(
                f"{name} failed on inputs of shape {inputs.shape}: {error}. A frame gives an input per numeric column, "
                "category and column with empty cells; torch.nn.LazyLinear takes any number."
            ) from error
        if output.shape[0:1] != inputs.shape[:1] or output.numel() not in (len(inputs), 2 * len(inputs)):
            raise InputError(f"{name} must return one logit per case, or two, but gave shape {tuple(output.shape)}.")
        output = output.reshape(len(inputs), -1)
        return output[:, 1] - output[:, 0] if output.shape[1] == 2 else output[:, 0]
