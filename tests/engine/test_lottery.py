"""Trials by lot: the recorded chances are the true ones, and no draw overspends."""

import copy
import datetime as dt

import numpy as np
import polars as pl
import pytest

from onesided import FastPLOT
from onesided.engine.lottery import Lottery
from onesided.policies.studying import reseed

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")
START = dt.date(2024, 1, 1)


@pytest.mark.parametrize("seed", range(20))
def test_each_entrant_is_drawn_with_its_chance_and_no_draw_costs_more_than_is_left(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 30)
    exposure = np.sort(rng.lognormal(size=count))
    left = exposure.max() + rng.random() * exposure.sum()
    lottery = Lottery.of(exposure, rng.uniform(0.5, 2, count), rng.choice([0.1, 1], count), left, left)
    draws = np.array([lottery._drawn(start) for start in (np.arange(2000) + 0.5) / 2000])
    assert draws.mean(axis=0) == pytest.approx(lottery.chance, abs=1e-3)
    assert (draws @ exposure).max() <= left
    assert (lottery.chance > 0).all()


def applicants(count, seed, trade):
    rng = np.random.default_rng(seed)
    amount = rng.choice([1000.0, 5000, 20_000], count)
    return pl.DataFrame({"score": rng.normal(size=count), "trade": trade, "amount": amount})


def lender(**options):
    stakes = {"gain": "0.2 * amount", "loss": "0.6 * amount", "amount": "amount", "incumbent": "trade != 'builder'"}
    return FastPLOT(**stakes, **options).fit(applicants(800, 0, "office"), np.arange(800) % 10 > 0)


@pytest.mark.thorough
def test_p_accept_is_how_often_a_case_is_accepted_whatever_its_size_or_place():
    fitted = lender(budget=100_000)
    cases = applicants(60, 1, "builder")
    runs = []
    for seed in range(300):
        policy = copy.deepcopy(fitted)
        reseed(policy, seed)
        runs.append(policy.decide(cases))
        assert policy.budget_left >= 0
    chance = np.mean([run.p_accept for run in runs], axis=0)
    assert ((chance > 0) & (chance < 1)).all()
    errors = (np.mean([run.accept for run in runs], axis=0) - chance) / np.sqrt(chance * (1 - chance) / 300)
    assert abs(errors).max() < 4
    assert chance[cases["amount"] == 20_000].mean() > 0.7 * chance[cases["amount"] == 1000].mean()


def test_like_applicants_have_like_chances_in_any_block():
    p_accept = lender(budget=100_000).decide([{"score": 0.5, "trade": "builder", "amount": 5000}] * 200).p_accept
    assert p_accept == pytest.approx(np.full(200, 0.1), abs=1e-4)


def test_a_budget_that_covers_all_candidates_draws_no_lots_among_them():
    cases = applicants(20, 1, "builder")
    candidates = lender().decide(cases).accept
    assert candidates.any()
    assert (lender(budget=1e7).decide(cases).p_accept[candidates] == 1).all()


def test_a_case_that_is_not_worth_a_try_keeps_a_small_chance_unless_it_is_below_the_floor():
    past = applicants(2000, 0, "office")
    options = {"loss": 4, "incumbent": "score > 0", "budget": 1000}
    hopeless = {"score": -3, "trade": "office", "amount": 1000}
    assert FastPLOT(**options).fit(past, past["score"] > -1).decide(hopeless).p_accept == 0.01
    assert FastPLOT(**options, explore_floor=0.3).fit(past, past["score"] > -1).decide(hopeless).p_accept == 0


@pytest.mark.parametrize("a_call", [1, 30])
@pytest.mark.thorough
def test_under_a_pace_the_chances_follow_it(a_call):
    policy = lender(budget=300_000, budget_pace="120d", trial_amount=1000)
    tried = np.zeros(4)
    for day in range(0, 120, 2):
        cases = applicants(30, day, "builder")
        for part in cases.iter_slices(a_call):
            tried[day // 30] += policy.decide(part, at=START + dt.timedelta(day)).explored.sum()
    assert tried.sum() > 260
    assert tried[1:].min() > 50
