"""Monotone effects, special codes, and the points scorecard."""

import numpy as np
import polars as pl
import pytest
from helpers import dated_loans, loans, stream
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from onesided import BoostedScorecard, FastPLOT, Greedy, InputError, PointsScorecard, check_model

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")
MODELS = pytest.mark.parametrize("model", [BoostedScorecard, PointsScorecard])


def wavy(count, rng, tilt):
    """The truth is far from monotone: it bends, depends on other columns, and has gaps and whole numbers."""
    a, b, c = rng.normal(size=count), rng.integers(40, size=count) * 1.0, rng.normal(size=count)
    good = rng.random(count) < expit(1 + np.sin(3 * a) + tilt * a + a * c + np.cos(b) - 3 * (tilt < 0) * (a > 1))
    cases = pl.DataFrame({"a": np.where(rng.random(count) < 0.1, np.nan, a), "b": b, "c": c})
    return cases.with_columns(kind=rng.choice(["x", "y"], count)), good


def assert_monotone(policy, cases, name, sign, grid):
    varied = cases[:40].drop(name).join(pl.DataFrame({name: grid}), how="cross", maintain_order="left_right")
    assert (sign * np.diff(policy.predict_proba(varied)[:, 1].reshape(40, -1))).min() >= 0


@MODELS
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.thorough
def test_p_good_never_moves_against_a_constraint_after_any_update(model, seed):
    rng = np.random.default_rng(seed)
    policy = FastPLOT(model=model(), monotone={"a": "up", "B": "down"}, seed=seed).fit(*wavy(300 * seed, rng, 1))
    for turn in range(24):
        cases, good = wavy(int(rng.choice([1, 20, 200])), rng, 1 if turn < 10 else -1)
        policy.observe(policy.record(cases, np.ones(len(good))), good)
        probe = wavy(40, rng, 0)[0]
        assert_monotone(policy, probe, "a", 1, np.sort(rng.normal(0, 2, 60)))
        assert_monotone(policy, probe, "b", -1, np.arange(-2.0, 44))
    assert set(policy.versions()["kind"]) == {"fit", "update"}


def test_a_constraint_holds_as_a_book_ages_and_costs_nothing_where_it_is_true():
    book = dated_loans(3000)
    dates = {"at": book["made"], "known_at": book["ended"]}
    free, held = (
        FastPLOT(maturity="12m", monotone=each).fit(book["x", "z"], book["good"], **dates)
        for each in ({}, ["x=up", "z=up"])
    )
    errors = [
        abs(policy.predict_proba(book["x", "z"])[:, 1] - book["truth"].to_numpy()).mean() for policy in (free, held)
    ]
    assert errors[1] < errors[0] * 1.1
    held.observe([], [], at="2023-03-01")
    assert_monotone(held, book["x", "z"], "z", 1, np.linspace(-4, 4, 200))


@MODELS
def test_special_codes_have_effects_of_their_own(model):
    rng = np.random.default_rng(0)
    months = rng.choice([-9, -8, np.nan, *range(12)], 6000)
    truth = expit(np.select([months == -9, months == -8, np.isnan(months)], [3, -2, 1], months / 4 - 1))
    policy = Greedy(model=model(), special={"months": [-9, -8]}, monotone={"months": "up"})
    policy.fit(pl.DataFrame({"months": months}), rng.random(6000) < truth)
    asked = pl.DataFrame({"months": [-9, -8, None, 0, 11, -8.5]}, {"months": pl.Float64})
    assert_allclose(policy.predict_proba(asked)[:, 1], expit([3, -2, 1, -1, 1.75, -1]), atol=0.07)
    assert str(policy.explain(asked).reasons[1][0]) == "months is -8"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"scor": "up"}}, "Did you mean 'score'"),
        ({"monotone": {"score": "higher"}}, "up|down"),
        ({"monotone": {"region": "up"}}, "holds text"),
        ({"special": {"score": ["none"]}}, "special must be"),
        ({"monotone": {"score": "up"}, "model": LogisticRegression()}, "need one of the built-in scorecards"),
        ({"monotone": {"score": "up"}, "prior": "min(score, income) / 1e6"}, "prior reads 'score'"),
        ({"model": PointsScorecard(), "prior": "score / 1000"}, "takes no prior"),
    ],
)
def test_a_constraint_that_cannot_be_kept_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Greedy(**options).fit(*loans(100))


def by_hand(table, case):
    """Add up a case's points from the printed table."""
    total = table["points"][0]
    for (name,), bins in table[1:].group_by("column"):
        cell = case[name]
        exact = bins.filter(value="" if cell is None else cell if isinstance(cell, str) else f"{cell:g}")
        if len(exact):
            total += exact["points"].item()
        elif cell is None or isinstance(cell, str):
            total += bins.filter(bin="any other")["points"].item()
        else:
            total += bins.filter(pl.col("low") <= cell, pl.col("high") > cell)["points"].item()
    return total


def test_the_table_of_points_is_the_model_that_decides():
    cases, good = loans(3000)
    cases = cases.with_columns(pl.col("score") // 10 * 10)
    model = PointsScorecard(base_score=500, base_odds=20, pdo=40)
    policy = FastPLOT(model=model, loss=2, special={"score": [600, 1]}).fit(cases[:2000], good[:2000])
    stream(policy, cases[2000:2100], good[2000:2100])
    asked = pl.concat([cases[2100:2400], cases[:1].with_columns(region=pl.lit("abroad"))])
    made, table = policy.decide(asked), policy.points_table()
    scores = np.array([by_hand(table, case) for case in asked.to_dicts()])
    odds = 20 * 2 ** ((scores - 500) / 40)
    assert_allclose(made.p_good, odds / (1 + odds))
    assert_array_equal(policy.explain(asked, made).points.sum_horizontal(), scores)
    assert roc_auc_score(good[2100:2400], scores[:-1]) > 0.8
    with pytest.raises(InputError, match="PointsScorecard"):
        FastPLOT().points_table()


def test_the_points_scorecard_keeps_the_contract_of_a_model():
    assert "contributions add up to the logit" in check_model(PointsScorecard(), *loans(300))
