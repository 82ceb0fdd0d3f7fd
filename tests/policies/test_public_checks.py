"""check_policy and check_model pass what is sound, and name what is not."""

from functools import partial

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


class TooSure(Policy):
    def propose(self, block):
        return certain(block.pays | (block.rng.random(len(block)) < 0.1))


class InPlace(Policy):
    def propose(self, block):
        memory = np.zeros(1) if block.memory is None else block.memory
        memory += 1
        return certain(block.pays, lambda _: memory)


class Pretending(Policy):
    """PLOT's idea on a user's own model, by public names alone."""

    default_model = partial(Shares, "region")

    def propose(self, block):
        if block.own_model is None:
            return certain(block.blind)
        assert block.own_model.column == "region"
        rows, context = block.training()
        return certain(block.model.fit(rows.plus(block.cases, 1, 0.1), context).logit(block.cases) >= block.threshold)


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


class Probable(Shares):
    def fit(self, rows, context):
        return Probable(self.column, super().fit(rows, context).tallies)

    def logit(self, cases):
        return 1 / (1 + np.exp(-super().logit(cases)))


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
    [EveryTenth, Pretending, FastPLOT(maturity="1y", budget=9, prior="1 / (1 + exp(13 - score / 50))")],
)
@pytest.mark.thorough
def test_a_sound_policy_passes(policy):
    assert "a restart changes no decision" in check_policy(policy)


@pytest.mark.parametrize("model", [Shares("region"), Scorecard(), Network(), LogisticRegression()])
@pytest.mark.thorough
def test_a_sound_model_passes(model):
    assert {"weights count", "a seed repeats a run"} <= {*check_model(model)}


@pytest.mark.parametrize(
    ("check", "subject", "message"),
    [
        (check_policy, Unseeded, "a seed repeats a run: .* block.rng"),
        (check_policy, Boastful, "fails 1 of 8 checks:\n- p accept .* promises 1152 accepts"),
        (check_policy, TooSure, "changes with the draw"),
        (check_policy, InPlace, "alters the memory"),
        (check_model, Probable("region"), "Are they probabilities"),
        (check_policy, Stateful, "looking changes nothing.*\n- a restart"),
        (check_policy, Unsaveable, "type set cannot be saved"),
        (check_policy, Fractional, "must hold True and False"),
        (check_model, Unweighted("region"), "\n- weights count"),
        (check_model, Centred("region"), "changes with the other cases"),
        (check_model, Unsound("region"), "contributions add up.*\n- variances shrink.*negative"),
    ],
)
@pytest.mark.thorough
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
