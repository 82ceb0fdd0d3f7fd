"""A committee's cut-off and bad rate, and what a budget reserves."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from onesided import Desk, FastPLOT, Greedy, InputError, PointsScorecard

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")


def applicants(count, seed):
    rng = np.random.default_rng(seed)
    cases = pl.DataFrame({"x": rng.normal(size=count), "z": rng.normal(size=count), "amount": 1000.0})
    return cases, rng.random(count) < expit(1.5 + 1.2 * cases["x"] + 0.5 * cases["z"]).to_numpy()


HISTORY, NEW = applicants(3000, 0), applicants(600, 1)[0]


@pytest.mark.parametrize("options", [{}, {"audit_rate": 0.3}, {"incumbent": "z > 0", "keep_incumbent": True}])
def test_without_a_budget_nothing_below_the_cut_off_is_accepted(options):
    policy = FastPLOT(cut_off=0.9, **options).fit(*HISTORY)
    singly = [policy.decide(case) for case in NEW[:40].to_dicts()]
    for made in (*singly, policy.decide(NEW)):
        assert (made.accept == (made.p_good >= 0.9)).all()
        assert set(made.settled_by[~made.accept]) <= {"below cut_off"}


def test_a_budget_pays_for_trials_below_the_cut_off():
    made = FastPLOT(cut_off=0.9, audit_rate=0.3, amount="amount", budget=20_000).fit(*HISTORY).decide(NEW)
    trials = made.accept & (made.p_good < 0.9)
    assert trials.sum() == 20
    assert (made.explored == trials).all()


def test_a_hard_rule_that_accepts_stands():
    made = Greedy(cut_off=0.9, must_accept={"staff": "x < -2"}).fit(*HISTORY).decide(NEW)
    assert made.accept[NEW["x"].to_numpy() < -2].all()


def test_a_points_scorecard_takes_its_cut_off_in_points():
    why = Greedy(model=PointsScorecard(), cut_off=550).fit(*HISTORY).explain(NEW)
    assert why.decisions.accept.tolist() == (why.points.sum_horizontal() >= 550).to_list()
    assert 0.1 < why.decisions.accept.mean() < 0.9
    with pytest.raises(InputError, match="Only a PointsScorecard takes points"):
        Greedy(cut_off=550)


@pytest.mark.parametrize(
    ("options", "said"), [({"cut_off": 0.9}, "below the cut-off"), ({"max_bad_rate": 0.06}, "keeps the bad rate")]
)
def test_a_decline_says_so_and_gives_the_models_reasons(options, said):
    case = {"x": -0.5, "z": 0, "amount": 1000}
    (reasons,) = Greedy(**options).fit(*HISTORY).explain(case).reasons
    assert said in str(reasons[0])
    assert reasons[1].name == "x"


@pytest.mark.parametrize("target", [0.06, 0.12])
@pytest.mark.thorough
def test_the_real_bad_rate_ends_near_the_target(target):
    policy, outcomes = FastPLOT(max_bad_rate=target).fit(*HISTORY), []
    for seed in range(1, 31):
        cases, good = applicants(1000, seed)
        made = policy.decide(cases)
        policy.observe(made.ids[made.accept], good[made.accept])
        outcomes += good[made.accept].tolist()
    assert 1 - np.mean(outcomes) == pytest.approx(target, rel=0.1)


def test_a_bad_rate_that_is_kept_anyway_declines_nobody():
    free, kept = (Greedy(**options).fit(*HISTORY).decide(NEW) for options in ({}, {"max_bad_rate": 0.4}))
    assert (free.accept == kept.accept).all()


def test_under_approval_the_cut_off_holds_still_and_a_desk_replays_it(tmp_path):
    policy = Greedy(max_bad_rate=0.08, approval=True).fit(*HISTORY)
    before = policy.decide(NEW, shadow=True).accept
    with Desk.create(tmp_path / "desk.db", policy) as desk:
        cases, good = applicants(3000, 2)
        made = desk.decide(cases.with_columns(x=-abs(pl.col("x")) + 0.5))
        desk.observe(made.ids[made.accept], good[made.accept])
        assert (desk.decide(NEW).accept == before).all()
        desk.promote(desk.train())
        after = desk.decide(NEW, ids=range(600), shadow=True).accept
        assert after.sum() < before.sum()
    with Desk.open(tmp_path / "desk.db") as desk:
        assert (desk.decide(NEW, ids=range(600, 1200), shadow=True).accept == after).all()


STATED = {"gain": "0.1 * amount", "loss": "0.4 * amount", "incumbent": "x > 9", "budget": 4000}


def test_the_budget_reserves_the_amount_beside_a_stated_loss():
    for options, trials in (({"amount": "amount"}, 4), ({"amount": "amount", "exposure": 500}, 8), ({}, 10)):
        assert FastPLOT(**STATED, **options).fit(*HISTORY).decide(NEW).explored.sum() == trials


def test_losses_beyond_the_reserves_make_later_cases_reserve_more():
    policy = FastPLOT(**STATED).fit(*HISTORY)
    first = policy.decide(NEW.filter(pl.col("x") > 1)[:1]).ids
    assert policy.budget_left == 3600
    policy.observe(first, [False], profit=[-1000])
    assert policy.decide(NEW, shadow=True).explored.sum() == 3
    policy.observe(first, [False], profit=[-400], correct=True)
    assert policy.decide(NEW, shadow=True).explored.sum() == 9


def test_the_losses_of_a_history_count_too_but_not_a_fee_on_a_tiny_amount():
    cases, good = HISTORY
    cases = cases.with_columns(amount=pl.when(pl.int_range(3000) == int(good.argmin())).then(1).otherwise("amount"))
    profit = np.where(good, 100, -cases["amount"].to_numpy().clip(min=20))
    assert FastPLOT(**STATED).fit(cases, good, profit=profit).decide(NEW).explored.sum() == 4
