"""The paper's network as a model."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from onesided.data.cases import Cases
from onesided.models.network import kernel
from onesided.models.network.inputs import Inputs
from onesided.models.protocols import Context, TrainingRows
from onesided.options import Options, number, switch, whole
from onesided.utils.arrays import Floats, thinned
from onesided.utils.errors import notify

_LARGEST_INPUT = 100


@dataclass(frozen=True, eq=False)
class Layers:
    """What a network has learned. `kernel` describes the layout of the weights."""

    inputs: Inputs
    weights: Floats


class Training(Options):
    """The options for training a network, with the paper's defaults."""

    rate: float = number(0.01, "Adam's learning rate.", ends="()")
    minibatch: int = whole(32, "The rows in one step.", least=1)
    steps: int = whole(100, "The steps of one fit.", least=1)
    optimistic_steps: int = whole(800, "The steps of PLOT's fit on pseudo-labels.", least=1)


class Network(Training):
    """One hidden layer of ReLUs, trained on cross-entropy by Adam, as in the PLOT paper.

    Each `fit` continues from the present weights, with a fresh Adam, on minibatches drawn with replacement.
    A numeric array is used as it is; the columns of a frame are standardised and one-hot encoded.
    """

    hidden: int = whole(40, "The number of hidden units.", least=1)
    saturate: bool = switch(False, "Learn nothing from a label that the network is sure is wrong, as the paper's does.")
    _layers: Layers | None = field(default=None, repr=False)

    def fit(self, rows: TrainingRows, context: Context) -> "Network":
        """Return the network after `steps` more steps of training."""
        batches = context.rng.integers(len(rows), size=(self.steps, self.minibatch))
        cases = rows.cases
        target = rows.target
        weight = rows.weight / rows.weight.mean()
        if batches.size < len(rows):
            # Encoding only the rows that were drawn keeps the cost of a fit flat as labels pile up.
            drawn = batches.ravel()
            cases = cases[drawn]
            target = target[drawn]
            weight = weight[drawn]
            batches = np.arange(batches.size).reshape(batches.shape)

        inputs = self._layers.inputs if self._layers else Inputs.blank(cases.schema)
        inputs = inputs.covering(cases, context.sample)
        dense = inputs.encode(cases)
        if self._layers is None:
            _notify_if_unscaled(dense)
        subsample = np.sort(dense[thinned(dense, 32)], axis=0)
        medians = subsample[len(subsample) // 2]
        weights = kernel.train(
            self._start(inputs, context.rng),
            kernel.sparse_rows(dense, usual=medians),
            np.full(len(cases), cases.prior_or(0), dtype=np.float32),
            target.astype(np.float32),
            weight.astype(np.float32),
            batches,
            self.rate,
            self.saturate,
        )
        return replace(self, _layers=Layers(inputs, weights))

    def drawn(self, context: Context) -> "Network":
        """Return the network with its initial random weights, before any training."""
        inputs = Inputs.blank(context.sample.schema).covering(context.sample, context.sample)
        return replace(self, _layers=Layers(inputs, self._start(inputs, context.rng)))

    def optimistic(self) -> "Network":
        """Return this network, set to train for `optimistic_steps`."""
        return replace(self, steps=self.optimistic_steps)

    def logit(self, cases: Cases) -> Floats:
        """ln(p / (1 - p)) for each case."""
        assert self._layers is not None, "The network has not been fitted."
        output_weights = self._layers.weights[-2]
        output_bias = self._layers.weights[-1, 0]
        return np.asarray(self.hidden_units(cases) @ output_weights + output_bias + cases.prior_or(0), dtype=float)

    def hidden_units(self, cases: Cases) -> Floats:
        """The hidden layer's output, a row per case."""
        assert self._layers is not None
        inputs = self._layers.inputs
        input_weights = self._layers.weights[: -kernel.EXTRA_ROWS]
        biases = self._layers.weights[-3]
        hidden: Floats = np.maximum(inputs.encode(cases) @ input_weights + biases, 0)
        return hidden

    def _start(self, inputs: Inputs, rng: Generator) -> Floats:
        """Return the present weights, with any new ones drawn as PyTorch draws them, within 1 / sqrt(fan-in)."""
        if self._layers and self._layers.inputs is inputs:
            return self._layers.weights
        weights = rng.uniform(-1, 1, (len(inputs.terms) + kernel.EXTRA_ROWS, self.hidden)).astype(np.float32)
        weights[:-2] /= np.sqrt(max(len(inputs.terms), 1))
        weights[-2:] /= np.sqrt(self.hidden)
        if self._layers:
            before = self._layers.inputs.terms
            learned = self._layers.weights
            kept = [name for name in inputs.terms if name in before]
            weights[[inputs.terms[name] for name in kept]] = learned[[before[name] for name in kept]]
            weights[-kernel.EXTRA_ROWS :] = learned[-kernel.EXTRA_ROWS :]
        return weights


def _notify_if_unscaled(dense: Floats) -> None:
    largest = abs(dense).max(initial=0)
    if largest > _LARGEST_INPUT:
        notify(
            "unscaled-array",
            f"The network takes an array as it is, and learns badly from values as large as {largest:g}. "
            "Scale the array to about 1, or pass a frame, whose columns it standardises.",
            largest=largest,
        )
