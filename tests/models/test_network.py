"""The compiled kernel against finite differences and a plain float64 Adam."""

import numpy as np
import pytest
from helpers import lesson, needs_torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from onesided import Network
from onesided.data.intake import to_cases
from onesided.models.network import kernel
from onesided.models.network.inputs import MAX_CATEGORIES, Inputs


@pytest.fixture(params=[0.0, -0.42], ids=["mostly zeros", "mostly background"])
def problem(request):
    rng = np.random.default_rng(0)
    x = np.where(rng.random((50, 9)) < 0.4, rng.normal(size=(50, 9)), request.param)
    weights = rng.uniform(-0.5, 0.5, (9 + kernel.EXTRA_ROWS, 11))
    arrays = (weights, x, rng.random(50) < 0.5, rng.uniform(0.5, 2, 50), np.full(9, request.param))
    return [np.float32(array) for array in arrays]


def loss(w, x, y, weight):
    logit = np.maximum(x @ w[:-3] + w[-3], 0) @ w[-2] + w[-1, 0]
    return np.mean(weight * (np.logaddexp(0, logit) - y * logit))


def plain_gradient(w, x, y, weight):
    hidden = np.maximum(x @ w[:-3] + w[-3], 0)
    error = weight * (expit(hidden @ w[-2] + w[-1, 0]) - y) / len(y)
    back = np.outer(error, w[-2]) * (hidden > 0)
    return np.vstack([x.T @ back, back.sum(0), error @ hidden, np.eye(w.shape[1])[0] * error.sum()])


def test_the_gradient_matches_finite_differences(problem):
    weights, x, y, weight, usual = problem
    found = np.zeros_like(weights)
    kernel.gradient(weights, kernel.sparse_rows(x, usual), 0 * y, y, weight, np.arange(50), found, False)
    steps = 1e-6 * np.eye(weights.size).reshape(-1, *weights.shape)
    expected = [(loss(weights + step, x, y, weight) - loss(weights - step, x, y, weight)) / 2e-6 for step in steps]
    assert_allclose(found.ravel(), expected, atol=1e-6)


@needs_torch
def test_the_saturating_gradient_is_that_of_a_sigmoid_and_bce_loss(problem):
    import torch

    weights, x, y, weight, usual = problem
    weights[-2] *= 90
    w, found = torch.tensor(weights, requires_grad=True), np.zeros_like(weights)
    logit = torch.relu(torch.tensor(x) @ w[:-3] + w[-3]) @ w[-2] + w[-1, 0]
    torch.nn.BCELoss(torch.tensor(weight))(torch.sigmoid(logit), torch.tensor(y)).backward()
    kernel.gradient(weights, kernel.sparse_rows(x, usual), 0 * y, y, weight, np.arange(50), found, True)
    assert_allclose(found, w.grad, atol=2e-3)
    assert abs(found - plain_gradient(weights, x, y, weight)).max() > 0.5


def test_a_run_of_steps_matches_plain_adam(problem):
    weights, x, y, weight, usual = problem
    batches = np.random.default_rng(1).integers(50, size=(60, 16))
    w, first, second = weights.astype(float), 0, 0
    for t, batch in enumerate(batches, start=1):
        g = plain_gradient(w, x[batch], y[batch], weight[batch])
        first, second = 0.9 * first + 0.1 * g, 0.999 * second + 0.001 * g**2
        w = w - 0.01 * first / (1 - 0.9**t) / (np.sqrt(second / (1 - 0.999**t)) + 1e-8)
    found = kernel.train(weights, kernel.sparse_rows(x, usual), 0 * y, y, weight, batches, 0.01, False)
    assert abs(w - weights).max() > 0.2
    assert_allclose(found, w, atol=2e-4)


def test_it_learns_what_no_line_separates_and_leaves_the_old_model_as_it_was():
    x = np.random.default_rng(0).normal(size=(2000, 2))
    good, cases = x[:, 0] * x[:, 1] > 0, to_cases(x)
    first = Network(steps=5).fit(*lesson(x, good))
    before = first.logit(cases)
    assert ((first.optimistic().fit(*lesson(x, good)).logit(cases) > 0) == good).mean() > 0.95
    assert_array_equal(first.logit(cases), before)


def test_a_numeric_array_is_taken_unchanged():
    cases = to_cases(np.array([[1000.0, -3.5], [0.0, 255.0]]))
    assert_array_equal(Inputs.blank(cases.schema).covering(cases, cases).encode(cases), cases.numbers)


def test_categories_are_capped():
    cases = to_cases([{"shop": f"s{i}"} for i in range(3 * MAX_CATEGORIES)])
    encoded = Inputs.blank(cases.schema).covering(cases, cases).encode(cases)
    assert encoded.shape[1] == MAX_CATEGORIES + 1
    assert (encoded.sum(axis=1) == 1).all()
