"""The paper's algorithm and its baselines, on a model whose refit can be worked out by hand."""

import numpy as np
import pytest
from helpers import Shares, loans, stream
from numpy.testing import assert_array_equal

from onesided import PLOT, EpsilonGreedy, Greedy


def history(good, bad):
    return [{"x": 0}] * (good + bad), [True] * good + [False] * bad


def test_the_defaults_are_the_authors():
    policy = PLOT()
    assert (policy.epsilon, policy.weight, policy.radius) == (0.1, 1, None)
    network = policy.model
    assert (network.hidden, network.rate, network.steps, network.optimistic_steps) == (40, 0.01, 100, 800)


@pytest.mark.parametrize("make", [PLOT, Greedy, EpsilonGreedy])
def test_with_no_labels_the_batch_is_accepted(make):
    assert make(loss=9).decide(loans(32)[0]).accept.all()


@pytest.mark.parametrize("break_even", [0.3, 0.5, 0.8])
def test_a_candidate_is_accepted_iff_the_share_with_pseudo_labels_reaches_the_break_even(break_even):
    rng = np.random.default_rng(0)
    for _ in range(40):
        good, bad, weight = rng.integers(6), rng.integers(1, 8), rng.uniform(0.1, 8)
        policy = PLOT(model=Shares("x"), epsilon=1, weight=weight, gain=1 - break_even, loss=break_even)
        accepted = policy.fit(*history(good, bad)).decide({"x": 0}).accept[0]
        assert accepted == ((good + weight) / (good + bad + weight) >= break_even)


def test_pseudo_labels_are_thrown_away():
    policy = PLOT(model=Shares("x"), epsilon=1, weight=9).fit(*history(1, 3))
    decisions = policy.decide({"x": 0})
    assert decisions.settled_by[0] == "exploration"
    assert np.isnan(decisions.p_accept[0])
    policy.observe(decisions.ids, [False])
    assert policy.predict_proba({"x": 0})[0, 1] == pytest.approx(1 / 5)


def test_the_radius_leaves_far_labels_out_of_the_refit():
    cases = [{"x": 0, "y": 0.0}] * 10 + [{"x": 0, "y": 3.0}]
    for radius, accepted in [(None, False), (3, False), (2.9, True)]:
        policy = PLOT(model=Shares("x"), epsilon=1, weight=2, radius=radius).fit(cases, [False] * 11)
        assert policy.decide(cases[-1]).accept[0] == accepted


def test_rejected_cases_become_candidates_at_the_rate_epsilon():
    policy = PLOT(model=Shares("x"), epsilon=0.25, weight=100).fit(*history(0, 5))
    assert policy.decide([{"x": 0}] * 2000).accept.mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize("option", ["epsilon", "weight"])
def test_without_optimism_it_is_greedy(option):
    cases, good = loans(320)
    plot, greedy = PLOT(model=Shares("region"), loss=2, **{option: 0}), Greedy(model=Shares("region"), loss=2)
    assert_array_equal(stream(plot, cases, good)["accept"], stream(greedy, cases, good)["accept"])


def test_the_network_finds_a_good_group_that_greedy_shuts_out():
    past = [{"group": "known"}] * 200 + [{"group": "burnt"}] * 2
    repaid = [True] * 150 + [False] * 52
    cases, good = [{"group": "burnt"}] * 320, np.random.default_rng(0).random(320) < 0.9
    plot = PLOT().fit(past, repaid)
    assert stream(plot, cases, good)["accept"][-64:].all()
    assert not stream(Greedy(model=plot.model).fit(past, repaid), cases, good)["accept"].any()


def test_epsilon_greedy_accepts_at_the_stated_rate():
    decisions = EpsilonGreedy(model=Shares("x"), epsilon=0.2).fit(*history(0, 5)).decide([{"x": 0}] * 4000)
    assert (decisions.p_accept == 0.2).all()
    assert decisions.accept.mean() == pytest.approx(0.2, abs=0.02)
