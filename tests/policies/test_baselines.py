"""The paper's baselines, against their formulas."""

import numpy as np
import pytest
from helpers import Shares, needs_torch
from numpy.testing import assert_allclose, assert_array_equal

from onesided import AdOpt, EpsilonGreedy, Greedy, InputError, NeuralUCB, Scorecard
from onesided.data.intake import to_cases


def test_epsilon_falls_in_a_straight_line_and_then_stays():
    policy = EpsilonGreedy(model=Shares("x"), epsilon=0.2, final_epsilon=0.1, decay_cases=100)
    policy.fit([{"x": 0}], [False])
    p_accept = np.r_[policy.decide([{"x": 0}] * 70).p_accept, policy.decide([{"x": 0}] * 70).p_accept]
    assert_allclose(p_accept, np.maximum(0.2 - np.arange(140) / 1000, 0.1))


def test_neural_ucb_follows_its_formula():
    rng, policy, design, bonuses = np.random.default_rng(0), NeuralUCB(), np.zeros((40, 40)), 0
    for _ in range(12):
        x = rng.normal(size=(32, 5))
        decisions, network = policy.decide(x), policy._planner.state.model
        if network:
            hidden = network.hidden_units(to_cases(x))
            width = np.sqrt(np.diag(hidden @ np.linalg.inv(0.1 * np.eye(40) + design) @ hidden.T))
            assert_array_equal(decisions.accept, network.logit(to_cases(x)) + 4 * width >= 0)
            bonuses += (decisions.settled_by == "exploration").sum()
        accept = decisions.accept
        policy.observe(decisions.ids[accept], (x[:, 0] + rng.normal(size=32) > 0.5)[accept])
        hidden = policy._planner.state.model.hidden_units(to_cases(x[accept])).astype(float)
        design = 0.9 * design + hidden.T @ hidden
    assert bonuses > 10


def test_neural_ucb_refuses_a_model_with_no_hidden_layer():
    with pytest.raises(InputError, match="hidden layer"):
        NeuralUCB(model=Scorecard())


@needs_torch
@pytest.mark.thorough
def test_ad_opt_tries_a_region_that_the_accepted_cases_never_covered():
    rng = np.random.default_rng(0)
    past = rng.normal(size=(200, 2))
    new = rng.normal(size=(32, 2)) - [4, 0]
    policy = AdOpt(weight=8).fit(past, past[:, 0] > -0.5)
    assert not Greedy(model=policy.model).fit(past, past[:, 0] > -0.5).decide(new).accept.any()
    decisions = policy.decide(new)
    assert decisions.explored.sum() > 8
    assert np.isnan(decisions.p_accept).all()


@needs_torch
def test_ad_opt_leaves_well_known_bad_cases_alone():
    past = np.random.default_rng(0).normal(size=(232, 2))
    decisions = AdOpt(weight=8).fit(past[32:], past[32:, 0] > 0).decide(past[:32])
    assert not decisions.accept[past[:32, 0] < -0.5].any()
