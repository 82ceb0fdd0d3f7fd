"""check_policy and check_model pass what is sound, and name what is not."""

import numpy as np
import pytest
from helpers import Shares, loans
from sklearn.linear_model import LogisticRegression

from onesided import FastPLOT, InputError, Network, Policy, Proposal, Scorecard, check_model, check_policy


def certain(accept, remember=None):
    return Proposal(accept, accept.astype(float), remember)


class EveryTenth(Policy):
    def propose(self, block):
        count = block.memory or 0
        accept = block.pays | (np.arange(count, count + len(block)) % 10 == 0)
        return certain(accept, lambda _: count + len(block))


class Unseeded(Policy):
    def propose(self, block):
        return Proposal(np.random.default_rng().random(len(block)) < 0.5, np.full(len(block), 0.5))


class Boastful(Policy):
    def propose(self, block):
        return Proposal(block.rng.random(len(block)) < 0.1, np.full(len(block), 0.6))


class Stateful(Policy):
    def propose(self, block):
        calls = vars(self)["calls"] = vars(self).get("calls", 0) + 1
        return certain(np.arange(len(block)) % 7 != calls % 7)


class Unsaveable(Policy):
    def propose(self, block):
        return certain(block.pays, lambda _: {1, 2})


class Fractional(Policy):
    def propose(self, block):
        return Proposal(block.logit, block.logit)


class Unweighted(Shares):
    def fit(self, rows, context):
        return self


class Centred(Unweighted):
    def logit(self, cases):
        return (cases.column("score") - cases.column("score").mean()) / 60


class Unsound(Unweighted):
    def basis(self, cases):
        return np.ones((len(cases), 1))

    def covariance(self):
        return -np.eye(1)

    def contributions(self, cases):
        return np.tile(cases.column("score")[:, None], 3)


@pytest.mark.parametrize(
    "policy",
    [EveryTenth, FastPLOT(maturity="1y", budget=9, prior="1 / (1 + exp(13 - score / 50))")],
)
def test_a_sound_policy_passes(policy):
    assert "a restart changes no decision" in check_policy(policy)


@pytest.mark.parametrize("model", [Shares("region"), Scorecard(), Network(), LogisticRegression()])
def test_a_sound_model_passes(model):
    assert {"weights count", "a seed repeats a run"} <= {*check_model(model)}


@pytest.mark.parametrize(
    ("check", "subject", "message"),
    [
        (check_policy, Unseeded, "a seed repeats a run: .* block.rng"),
        (check_policy, Boastful, "fails 1 of 8 checks:\n- p accept .* promises 150 accepts"),
        (check_policy, Stateful, "looking changes nothing.*\n- a restart"),
        (check_policy, Unsaveable, "A set cannot be saved"),
        (check_policy, Fractional, "must hold True and False"),
        (check_model, Unweighted("region"), "fails 1 of 3 checks:\n- weights count"),
        (check_model, Centred("region"), "changes with the other cases"),
        (check_model, Unsound("region"), "contributions add up.*\n- variances are not negative"),
    ],
)
def test_a_fault_is_named(check, subject, message):
    with pytest.raises(AssertionError, match=message):
        check(subject)


def test_the_checks_run_on_cases_of_ones_own():
    cases, good = loans(120)
    assert check_model(Shares("area"), cases.rename({"region": "area"}), good)
    with pytest.raises(InputError, match="100 cases or more"):
        check_policy(EveryTenth, cases[:50], good[:50])
    with pytest.raises(InputError, match="use check_model"):
        check_policy(Shares("region"))
