"""Running beside the lender's own score, rule and decisions."""

import numpy as np
import polars as pl
import pytest
from helpers import loans, stream
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import onesided
from onesided import PLOT, EpsilonGreedy, FastPLOT, Greedy, InputError, LocalPLOT, Network, NeuralUCB, Notice

PAST, REPAID = loans(600, seed=1)
CASES, GOOD = loans(192, seed=2)
MAKERS = {
    **{make.name(): make for make in (FastPLOT, PLOT, Greedy, EpsilonGreedy, NeuralUCB, LocalPLOT)},
    "last layer": lambda **options: FastPLOT(model=Network(), **options),
    "estimator": lambda **options: Greedy(model=LogisticRegression(), **options),
}
every_policy = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


def scored(count, seed):
    """Twelve columns that all matter, the true logit, and the outcomes."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 12))
    truth = 1.2 + 0.45 * x.sum(axis=1)
    return pl.DataFrame(x), truth, rng.random(count) < expit(truth)


def regret(prior, count=2000, start=0, seeds=range(3)):
    total = 0
    for seed in seeds:
        cases, truth, good = scored(count, seed)
        if prior:
            cases = cases.with_columns(pd=expit(-prior(truth, np.random.default_rng(9 + seed))))
        accept = stream(FastPLOT(loss=4, prior=prior and "1 - pd"), cases, good)["accept"].to_numpy()
        worth = (5 * expit(truth) - 4)[start:]
        total += worth.clip(0).sum() - worth[accept[start:]].sum()
    return total


@pytest.mark.thorough
def test_a_good_prior_halves_the_regret_of_the_first_cases():
    assert regret(lambda truth, rng: truth + rng.normal(0, 0.3, len(truth))) < regret(None) / 2


@pytest.fixture(scope="module")
def long_run():
    return regret(None, 8000, 4000)


@pytest.mark.parametrize(
    "prior",
    [lambda truth, rng: rng.normal(1, 1.5, len(truth)), lambda truth, rng: 3 * truth, lambda truth, rng: truth - 2],
    ids=["useless", "too sure", "shifted"],
)
@pytest.mark.slow
def test_a_wrong_prior_costs_little_in_the_long_run(prior, long_run):
    attainable = 3 * 4000 * (5 * expit(scored(10**5, 0)[1]) - 4).clip(0).mean()
    assert regret(prior, 8000, 4000) < long_run + 0.04 * attainable


@every_policy
def test_before_any_outcome_the_estimate_is_the_prior_and_the_start_is_not_cold(make, tmp_path):
    cases = CASES[:5].with_columns(pd=pl.Series([0.01, 0.6, 0, 1, None]))
    assert len(make(prior="1 - pd").decide(cases[:0])) == 0
    policy = make(loss=4, prior="1 - pd").fit([], [], rejected=cases)
    assert_allclose(policy.predict_proba(cases)[:, 1], [0.99, 0.4, 1, 0, 0.8], atol=2e-4)
    decisions = policy.decide(cases)
    assert_allclose(decisions.p_good, [0.99, 0.4, 1, 0, 0.8], atol=2e-4)
    assert decisions.accept[[0, 2]].all()
    assert_array_equal(decisions.explored, decisions.accept & [False, True, False, True, True])
    policy.observe(decisions.ids[[0, 2]], [True, False])
    policy.save(tmp_path / "policy")
    own = policy.model if isinstance(policy.model, LogisticRegression) else None
    assert_array_equal(onesided.load(tmp_path / "policy", model=own).predict_proba(cases), policy.predict_proba(cases))


def test_reasons_name_the_prior_by_its_formula():
    cases, truth, good = scored(1000, 0)
    cases = cases.with_columns(pd=expit(-truth))
    policy = FastPLOT(loss=4, prior="1 - pd").fit(cases, good)
    explained, worst = policy.explain(cases), int(truth.argmin())
    assert explained.contributions.columns[1:] == [*cases.columns[:-1], "1 - pd"]
    assert_allclose(explained.contributions.sum_horizontal(), logit(policy.predict_proba(cases)[:, 1]), atol=1e-6)
    assert explained.contributions.to_series(0).std() < 1e-4
    assert explained.reasons[worst][0][:2] == ("1 - pd", pytest.approx(expit(truth[worst])))


def test_points_are_refused_with_the_arithmetic_that_would_convert_them():
    with pytest.raises(InputError, match=r"from 0 to 1, but 'score' is .*exp\(") as caught:
        FastPLOT(prior="score").decide(CASES)
    formula = str(caught.value).split('"')[-2]
    assert_allclose(Greedy(prior=formula).predict_proba([{"score": 600}, {"score": 620}])[:, 1], [50 / 51, 100 / 101])


@every_policy
@pytest.mark.parametrize("budget", [0, 12])
def test_keeping_todays_rule_risks_only_the_budget(make, budget):
    options = {"incumbent": "score > 660", "keep_incumbent": True, "must_reject": {"east": "region == 'east'"}}
    theirs = ((CASES["score"] > 660) & (CASES["region"] != "east")).to_numpy()
    accept = stream(make(loss=2, budget=budget, **options).fit(PAST, REPAID), CASES, GOOD & theirs)["accept"].to_numpy()
    assert accept[theirs].all()
    assert 2 * (accept & ~theirs).sum() == budget


@every_policy
def test_a_shadow_decision_is_the_real_one_and_changes_nothing(make):
    policy, twin = (make(loss=3, budget=30, audit_rate=0.1).fit(PAST[:99], REPAID[:99]) for _ in range(2))
    policy.decide(PAST, shadow=True, at="2030-01-01")
    shadow, real = policy.decide(CASES, shadow=True).to_frame(), twin.decide(CASES).to_frame()
    assert_frame_equal(shadow.drop("version"), real.drop("version"))
    policy.decide(CASES)
    assert_frame_equal(stream(policy, CASES, GOOD), stream(twin, CASES, GOOD), check_exact=True)


@every_policy
def test_recorded_accepts_teach_the_model_and_spend_no_budget(make):
    policy, accept = make(budget=5), np.arange(600) % 4 > 0
    ids = policy.record(PAST, accept, p_accept=0.75)
    assert policy.budget_left == 5
    policy.observe(ids[accept], REPAID[accept])
    p_good = policy.predict_proba(PAST.filter(accept))[:, 1]
    assert p_good[REPAID[accept]].mean() > p_good[~REPAID[accept]].mean() + 0.15
    with pytest.raises(InputError, match="not an accepted case"):
        policy.observe(ids[:1], [True])


def test_recorded_accepts_take_the_place_of_exploring():
    newcomers = pl.DataFrame({"score": np.arange(600.0, 700, 0.25), "income": 4e4, "region": "moon"})
    policy, told = (FastPLOT(loss=2.4).fit(PAST, REPAID) for _ in range(2))
    told.record(newcomers, [True] * 400)
    alone, beside = (
        sum(each.decide(newcomers[i], shadow=True).explored[0] for i in range(400)) for each in (policy, told)
    )
    assert alone > 2 * beside


@pytest.mark.parametrize("make", [FastPLOT, EpsilonGreedy])
def test_an_override_turns_a_decision_round(make):
    policy = make(loss=2, budget=2, incumbent="score < 0").fit(PAST, REPAID)
    decisions = policy.decide(CASES[:20])
    first, other = int(decisions.accept.argmax()), int(decisions.accept.argmin())
    for _ in range(2):
        policy.record(CASES[[first, other]], [False, True], ids=decisions.ids[[first, other]])
    assert policy.budget_left == 2
    policy.observe(decisions.ids[[other]], [False])
    with pytest.raises(InputError, match="was withdrawn"):
        policy.observe(decisions.ids[[first]], [True])
    policy.record(CASES[first], [True], ids=decisions.ids[[first]])
    assert policy.budget_left == 0  # It was explored, so it reserves again.
    policy.observe(decisions.ids[[first]], [False])
    with pytest.raises(InputError, match="already has an outcome"):
        policy.record(CASES[other], [False], ids=decisions.ids[[other]])
    with pytest.raises(InputError, match="with other cells"):
        policy.record(CASES[50], [False], ids=decisions.ids[[other]])
    with pytest.raises(InputError, match="above 0 for an accept"):
        policy.record(CASES[0], [True], p_accept=0)


def test_the_four_cells_of_agreement():
    book = {
        "accept": [1, 1, 1, 0, 1, 1, 0],
        "recorded": [1, 1, 1, 1, 0, 0, 0],
        "good": [1, 0, None, 0, 1, None, None],
        "p_good": [0.9, 0.9, 0.9, 0.5, 0.9, 0.7, 0.1],
    }
    assert onesided.agreement(pl.DataFrame(book)).rows() == [
        ("both accept", 3, 1, 1, 1, 0.5, pytest.approx(0.1)),
        ("only they accept", 1, 0, 1, 0, 1, 0.5),
        ("only we accept", 2, None, None, None, None, pytest.approx(0.2)),
        ("both reject", 1, None, None, None, None, 0.9),
    ]


def test_a_backtest_of_funded_loans_says_what_it_cannot_show():
    options = {
        "target": "good",
        "good": True,
        "policy": "greedy",
        "seeds": 1,
        "jobs": 1,
        "prior": "min(score / 900, 1)",
    }
    with pytest.warns(Notice, match="stricter rule, or run a small random audit"):
        onesided.backtest(CASES.with_columns(good=GOOD), incumbent="score > 500", **options)
