"""Forward pass, backward pass and Adam for one hidden layer of ReLUs, compiled, in float32.

The parameters are one matrix with a column per hidden unit. Its rows are the inputs' weights, then the
hidden biases, then the output weights, then a row whose first cell is the output bias. So Adam is one flat
loop.

Rows of inputs are sparse, as differences from a `usual` row: zero for one-hot columns, and the background
for normalised images. The usual row's share of both passes is computed once a step.
"""

from typing import NamedTuple

import numpy as np

from onesided.utils.arrays import Floats, Integers
from onesided.utils.compiled import compiled

EXTRA_ROWS = 3
_ZERO, _ONE = np.float32(0), np.float32(1)
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8
# Moments of idle weights decay into denormal numbers, on which some processors are 100 times slower.
_TINY = np.float32(1e-30)
_MIN_ERROR = _SATURATED = np.float32(1e-12)


class SparseRows(NamedTuple):
    """Row i is `usual`, plus `values[starts[i]:starts[i + 1]]` at the same span of `places`."""

    usual: Floats
    starts: Integers
    places: Integers
    values: Floats


@compiled
def sparse_rows(dense: Floats, usual: Floats) -> SparseRows:
    """Store each row of `dense` as its differences from the row `usual`."""
    rows, width = dense.shape
    starts = np.zeros(rows + 1, dtype=np.uint64)
    places = np.empty(rows * width + 1, dtype=np.uint32)
    values = np.empty(rows * width + 1, dtype=np.float32)
    count = 0
    for i in range(rows):
        for j in range(width):
            places[count] = j
            values[count] = dense[i, j] - usual[j]
            count += dense[i, j] != usual[j]
        starts[i + 1] = count
    return SparseRows(usual, starts, places[:count], values[:count])


@compiled
def gradient(
    weights: Floats,
    inputs: SparseRows,
    offset: Floats,
    target: Floats,
    weight: Floats,
    batch: Integers,
    out: Floats,
    saturate: bool,
) -> None:
    """Add to `out` the gradient of the mean over `batch` of weight * cross-entropy.

    With `saturate` it fades where p (1 - p) is below 1e-12 in float32, as it does through PyTorch's `BCELoss`.
    """
    usual, starts, places, values = inputs
    unit_count = weights.shape[1]
    width = len(usual)
    baseline = weights[width].copy()
    for j in range(width):
        if usual[j] != 0:
            for h in range(unit_count):
                baseline[h] += usual[j] * weights[j, h]

    hidden = np.empty(unit_count, dtype=np.float32)
    bias_gradient = np.zeros(unit_count, dtype=np.float32)
    for i in batch:
        for h in range(unit_count):
            hidden[h] = baseline[h]
        for k in range(starts[i], starts[i + 1]):
            place = places[k]
            value = values[k]
            for h in range(unit_count):
                hidden[h] += value * weights[place, h]
        logit = weights[width + 2, 0] + offset[i]
        for h in range(unit_count):
            logit += max(hidden[h], _ZERO) * weights[width + 1, h]

        p = _ONE / (_ONE + np.exp(-logit))
        error = (p - target[i]) * weight[i] / np.float32(len(batch))
        if saturate:
            error *= min(_ONE, p * (_ONE - p) / _SATURATED)
        if abs(error) < _MIN_ERROR:
            continue
        # The backward pass. `hidden` is reused for the gradient at each unit's input.
        out[width + 2, 0] += error
        for h in range(unit_count):
            out[width + 1, h] += error * max(hidden[h], _ZERO)
        for h in range(unit_count):
            back = error * weights[width + 1, h]
            hidden[h] = back if hidden[h] > 0 else _ZERO
        for h in range(unit_count):
            bias_gradient[h] += hidden[h]
        for k in range(starts[i], starts[i + 1]):
            place = places[k]
            value = values[k]
            for h in range(unit_count):
                out[place, h] += value * hidden[h]

    for h in range(unit_count):
        out[width, h] += bias_gradient[h]
    for j in range(width):
        if usual[j] != 0:
            for h in range(unit_count):
                out[j, h] += usual[j] * bias_gradient[h]


@compiled
def train(
    start: Floats,
    inputs: SparseRows,
    offset: Floats,
    target: Floats,
    weight: Floats,
    batches: Integers,
    rate: float,
    saturate: bool,
) -> Floats:
    """Return the weights after one step of a fresh Adam on each row of `batches`."""
    weights = start.copy()
    slopes = np.zeros_like(weights)
    w = weights.reshape(-1)
    g = slopes.reshape(-1)
    first_moment = np.zeros_like(w)
    second_moment = np.zeros_like(w)
    for step in range(len(batches)):
        gradient(weights, inputs, offset, target, weight, batches[step], slopes, saturate)
        # Adam's bias corrections are folded into the step size and epsilon.
        root = np.sqrt(1 - _BETA_2 ** (step + 1))
        step_size = np.float32(rate * root / (1 - _BETA_1 ** (step + 1)))
        epsilon = np.float32(_EPSILON * root)
        for k in range(len(w)):
            m = np.float32(_BETA_1) * first_moment[k] + np.float32(1 - _BETA_1) * g[k]
            v = np.float32(_BETA_2) * second_moment[k] + np.float32(1 - _BETA_2) * g[k] * g[k]
            first_moment[k] = m if abs(m) > _TINY else _ZERO
            second_moment[k] = v if v > _TINY else _ZERO
            w[k] -= step_size * m / (np.sqrt(v) + epsilon)
            g[k] = 0
    return weights
