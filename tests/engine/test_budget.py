"""What exploring may cost."""

import datetime as dt
import warnings

import numpy as np
import polars as pl
import pytest
from helpers import Shares, loans, stream

import onesided
from onesided import PLOT, EpsilonGreedy, FastPLOT, Greedy, InputError, LocalPLOT, NeuralUCB, Notice

PAST, REPAID = loans(600, seed=1)
START = dt.date(2024, 1, 10)
STALLS = pytest.mark.filterwarnings("ignore:The budget is holding up")
MAKERS = [FastPLOT, PLOT, Greedy, EpsilonGreedy, NeuralUCB, LocalPLOT]


def sized(rng, count):
    cases, _ = loans(count, seed=rng.integers(2**31))
    return cases.with_columns(size=rng.choice([1.0, 3, 20], count))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.thorough
def test_no_hostile_history_overdraws_the_budget(seed, tmp_path):
    """An account kept here, case by case, is held against the promise."""
    rng, budget, monthly = np.random.default_rng(seed), 50, seed % 2
    options = {"gain": "0.2 * size", "loss": "0.5 * size", "exposure": "size", "incumbent": "score > 720"}
    options |= {"budget": budget, "budget_period": "1m" if monthly else None, "audit_rate": 0.2 * (seed % 3 == 0)}
    policy = MAKERS[seed // 2](seed=seed, **options)
    pending, ended, net, revised, funded, today = {}, {}, 0, 0, 0, START
    warnings.filterwarnings("ignore", "The budget is overdrawn|After 1,000|With no outcome|At first")
    for _ in range(60):
        before, today = today, today + dt.timedelta(int(rng.integers(6)))
        if monthly and today.month != before.month:
            net = revised = 0
        action, ids = rng.random(), [id for id in pending if rng.random() < 0.5]
        if action < 0.45:
            cases = sized(rng, rng.choice([1, 20, 70]))
            decisions = policy.decide(cases, at=today)
            pending |= dict(
                zip(decisions.ids[decisions.explored], cases["size"].filter(decisions.explored), strict=True)
            )
            funded += decisions.explored.sum()
            assert not decisions.explored.any() or net + sum(pending.values()) <= budget + 1e-9
        elif action < 0.75:
            good = rng.random(len(ids)) < 0.5
            profit = [0.2 * pending[id] if fine else -pending[id] for id, fine in zip(ids, good, strict=True)]
            policy.observe(ids, good, profit=profit, at=today)
            ended |= {id: (pending.pop(id), earned) for id, earned in zip(ids, profit, strict=True)}
            net -= sum(profit)
        elif action < 0.85:
            policy.withdraw(ids[:2], at=today)
            pending = {id: size for id, size in pending.items() if id not in ids[:2]}
        elif action < 0.92 and ended:
            size, earned = ended.pop(id := next(iter(ended)))
            policy.observe(id, False, profit=-1.5 * size, correct=True, at=today)
            net, revised = net + earned + 1.5 * size, revised + earned + 1.5 * size
        else:
            policy.save(tmp_path / "policy")
            policy = onesided.load(tmp_path / "policy")
        assert net + sum(pending.values()) <= budget + revised + 1e-9
    assert funded > 5


@STALLS
@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("budget", [0, 30])
def test_with_every_loan_failing_a_cold_start_tries_and_loses_at_most_its_budget(make, budget):
    decided = stream(make(loss=4, budget=budget), PAST[:200], np.zeros(200, dtype=bool))
    assert budget / 2 <= 4 * decided["accept"].sum() <= budget
    assert "budget" in decided["settled_by"]


def test_a_stalled_cold_start_is_noticed_once():
    policy = Greedy(budget=2)
    with pytest.warns(Notice, match="holding up a cold start"):
        policy.decide(PAST[:5])
    assert not policy.decide(PAST[:5]).accept.any()


def eager(**options):
    """A policy that wants every case, each beyond today's rule."""
    return EpsilonGreedy(epsilon=1, incumbent="score < 0", **{"gain": 1, "loss": 4, "budget": 12} | options)


def test_profit_refills_the_budget_but_not_beyond_it():
    policy = eager()
    first, second, third = np.flatnonzero(policy.decide(PAST[:5], ids=range(5)).accept)
    policy.observe(first, True, profit=100)
    assert policy.budget_left == 4
    policy.observe(second, False)
    assert policy.budget_left == 4
    policy.observe(third, True)
    assert policy.budget_left == 9
    policy.withdraw(policy.decide(PAST[:2]).ids)
    assert policy.budget_left == 9


@pytest.mark.parametrize(("late_reports", "freed"), [(None, 210), ("10d", 40)])
def test_a_presumed_case_keeps_its_reserve_while_late_reports_may_come(late_reports, freed):
    policy = eager(good_after="30d", late_reports=late_reports)
    first = policy.decide(PAST[:3], at=START)
    policy.observe([], [], at=START + dt.timedelta(freed - 1))
    assert not policy.decide(PAST[:3], at=START + dt.timedelta(freed)).accept.any()
    policy.observe([], [], at=START + dt.timedelta(freed))
    assert policy.decide(PAST[:3]).accept.all()
    with pytest.warns(Notice, match="overdrawn by 4"):
        policy.observe(first.ids[:1], [False])
    assert policy.decide(PAST[:3]).settled_by.tolist() == ["budget"] * 3


@pytest.mark.parametrize(
    ("period", "renewal"), [("1m", "2024-02-01"), (dt.timedelta(30), "2024-02-09"), ("1y", "2025-01-01")]
)
def test_a_period_renews_what_was_lost_but_not_what_is_reserved(period, renewal):
    policy, renewal = eager(budget_period=period), dt.date.fromisoformat(renewal)
    policy.observe(policy.decide(PAST[:3], at=START).ids[:2], [False, False])
    assert policy.decide(PAST[:9], at=renewal - dt.timedelta(1)).accept.sum() == 0
    assert policy.decide(PAST[:9], at=renewal).accept.sum() == 2


def test_what_teaches_most_has_the_best_chance_and_what_the_budget_cannot_cover_has_none():
    past = pl.DataFrame({"job": ["known"] * 400 + ["rare"] * 3, "size": 1})
    policy = FastPLOT(incumbent="size < 0", exposure="size", drop="size", budget=2).fit(past, np.arange(403) % 5 > 0)
    cases = pl.DataFrame({"job": ["known", "rare", "known", "rare"], "size": [2.0, 100, 1.5, 2]})
    decisions = policy.decide(cases)
    known, too_large, known_and_small, rare = decisions.p_accept
    assert 0 == too_large < known == known_and_small < rare < 1
    assert decisions.settled_by[~decisions.accept].tolist() == ["budget"] * 3


def test_ordinary_accepts_need_no_budget_and_the_floor_stops_only_exploring():
    free = Greedy(loss=4).fit(PAST, REPAID).decide(PAST)
    assert (EpsilonGreedy(loss=4, epsilon=0.5, budget=0).fit(PAST, REPAID).decide(PAST).accept == free.accept).all()
    floored = EpsilonGreedy(loss=4, epsilon=1, explore_floor=0.6).fit(PAST, REPAID).decide(PAST)
    assert (floored.accept == (free.p_good >= 0.6)).all()
    assert set(floored.settled_by[~floored.accept]) == {"floor"}


def test_the_chance_of_a_random_accept_is_not_overstated_under_a_budget():
    policy = EpsilonGreedy(model=Shares("x"), epsilon=0.5, budget=3).fit([{"x": 0}] * 30, np.arange(30) < 10)
    assert policy.decide([{"x": 0}] * 3, shadow=True).p_accept.tolist() == [0.5] * 3
    p_accept = policy.decide([{"x": 0}] * 64).p_accept
    assert p_accept == pytest.approx(np.full(64, 3 / 64))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Greedy(budget=-1), "budget must be a number"),
        (lambda: Greedy(budget_period="1m"), "needs a budget"),
        (lambda: eager(budget_period="1m").decide(PAST), "Pass them in at="),
        (lambda: eager(exposure="income").decide(PAST), "exposure must be an amount"),
    ],
)
def test_bad_budgets_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_changed_budget_counts_what_is_already_at_stake_and_is_saved(tmp_path):
    policy = eager(budget=None)
    first = policy.decide(PAST[:5])
    with pytest.warns(Notice, match="overdrawn by 10"):
        policy.configure(budget=10)
    for wrong, message in [
        ({"gian": 2}, "Did you mean 'gain'"),
        ({"seed": 2}, "cannot be changed"),
        ({"must_reject": "agee < 18"}, "no column 'agee'"),
    ]:
        with pytest.raises(InputError, match=message):
            policy.configure(**wrong)
    policy.save(tmp_path / "policy")
    for each in (policy, onesided.load(tmp_path / "policy")):
        assert not each.decide(PAST[:5]).accept.any()
        each.withdraw(first.ids[:4])
        assert each.decide(PAST[:5]).accept.sum() == 1


@pytest.mark.filterwarnings("ignore:At first")
def test_a_late_date_in_a_call_frees_no_reserve_for_its_earlier_cases():
    policy = eager(good_after="30d")
    policy.decide(PAST[:3], at=START)
    assert not policy.decide(PAST[:4], at=[START] * 3 + [START + dt.timedelta(60)]).accept.any()
    with pytest.warns(Notice, match="Time never goes back"):
        policy.decide(PAST[:1], at=START)


def test_a_new_period_forgives_no_loss_at_once_and_a_new_fit_says_that_it_does():
    policy = eager(budget_period="1y")
    policy.observe(policy.decide(PAST[:3], at="2024-06-10").ids, [False] * 3)
    policy.configure(budget_period="1m")
    assert [policy.decide(PAST[:5], at=day).accept.sum() for day in ("2024-06-11", "2024-07-01")] == [0, 3]
    with pytest.warns(Notice, match="budget is whole again"):
        policy.fit(PAST, REPAID)
