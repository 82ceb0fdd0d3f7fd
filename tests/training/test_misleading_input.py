"""Empty cells that training never saw, sample weights and erasure must not lead the model astray."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from books import COLUMNS, dates, fitted, simulated
from numpy.testing import assert_allclose
from scipy.special import expit

import onesided
from onesided import Desk, FastPLOT, Greedy, InputError, Notice, PointsScorecard


def with_debts(empty=0):
    """Most applicants have no arrears, and the few who do hold much of the risk."""
    rng = np.random.default_rng(0)
    dti, arrears, owner = rng.uniform(0, 0.6, 8000), rng.poisson(0.2, 8000) * 1.0, rng.random(8000) < 0.5
    good = rng.random(8000) < expit(2.2 - 1.5 * arrears * (1 + owner) - np.where(owner, 2, 9) * (dti - 0.3))
    dti[:empty] = arrears[:empty] = np.nan
    return pl.DataFrame({"dti": dti, "arrears": arrears, "owner": owner}, nan_to_null=True), good


@pytest.mark.filterwarnings("ignore:The column")
@pytest.mark.parametrize("model", [None, PointsScorecard()])
@pytest.mark.parametrize("empty", [0, 2])
def test_a_column_that_goes_empty_does_not_lower_the_mean_risk(model, empty):
    cases, good = with_debts(empty)
    policy = Greedy(model=model).fit(cases, good)
    for column in ("dti", "arrears"):
        blank = cases.with_columns(pl.lit(None, pl.Float64).alias(column))
        rise = policy.predict_proba(blank)[:, 0].mean() - (1 - good.mean())
        assert -0.025 < rise < (0.25 if empty else 0.025)


def test_an_empty_cell_is_noticed_once_on_either_path_and_scored_alike_in_sql():
    cases, good = with_debts()
    policy, case = Greedy().fit(cases, good), {"dti": 0.1, "arrears": 0.0, "owner": True}
    policy.decide(case)
    with pytest.warns(Notice, match="'dti' is empty in 1 of 1 cases, and never was in training"):
        p_good = policy.decide(case | {"dti": None}).p_good
    assert_allclose(policy.decide([case | {"dti": None}]).p_good, p_good)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE applications AS SELECT NULL AS dti, 0.0 AS arrears, 1 AS owner")
        assert_allclose(
            database.execute(f"SELECT p_good FROM ({policy.to_sql('sqlite')})").fetchone(), p_good, atol=1e-5
        )


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_stored_trees_no_longer_read_an_empty_cell_as_zero(version):
    policy = onesided.load(Path(__file__).parents[1] / "frozen" / version / "greedy.onesided")
    card = policy._planner.state.model.scorecard
    cells = card.tree_cells(policy._planner.store.cases[:20])
    empty, zero, middle = (card.trees.predict(np.c_[np.full(20, score), cells[:, 1]]) for score in (np.nan, 0, 650))
    assert abs(empty - middle).mean() < abs(empty - zero).mean() / 3


@pytest.mark.filterwarnings("ignore::onesided.Notice")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.thorough
def test_sample_weights_invent_no_change(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=60_000)
    good = rng.random(len(x)) < expit(3.5 + x)
    table = pl.DataFrame({"x": x, "good": good, "weight": np.where(good, 20, 1)}).filter(
        ~good | (rng.random(len(x)) < 0.05)
    )
    options = {"target": "good", "good": True, "sample_weight": "weight", "loss": 15, "history": 0.3}
    book = onesided.backtest(table, **options, policy="greedy", seeds=1, jobs=1).books["greedy"][0]
    for part in book.iter_slices(len(book) // 4 + 1):
        risk = np.average(1 - part["p_good"], weights=table["weight"][part["row"]])
        assert risk == pytest.approx(1 - good.mean(), rel=0.5)


@pytest.mark.filterwarnings("ignore::onesided.Notice")
def test_an_attack_shows_in_a_history_whose_good_cases_were_sampled():
    rng = np.random.default_rng(0)
    day = np.sort(rng.integers(300, size=200_000))
    shop = rng.choice(list("abcdefghijklmnopqrst"), len(day))
    good = rng.random(len(day)) > np.where((shop == "a") & (day >= 295), 0.3, 0.005)
    kept = ~good | (rng.random(len(day)) < 0.02)
    at = np.datetime64("2024-01-01") + day[kept]
    policy = onesided.Greedy(loss=20).fit(
        pl.DataFrame({"shop": shop[kept]}), good[kept], at=at, known_at=at, weights=np.where(good, 50, 1)[kept]
    )
    attacked, other = policy.predict_proba([{"shop": "a"}, {"shop": "b"}])[:, 0]
    assert attacked > 0.08
    assert other == pytest.approx(0.005, rel=0.6)


@pytest.mark.filterwarnings("ignore::onesided.Notice")
@pytest.mark.parametrize("maturity", [None, "360d"])
def test_a_desk_goes_on_after_its_whole_book_is_erased(maturity, tmp_path):
    book = simulated("early", 900, count=1500)
    with Desk.create(tmp_path / "desk.db", fitted(book, 900, policy=FastPLOT, maturity=maturity)) as desk:
        desk.erase(older_than="1y")
        assert np.isfinite(desk.decide(book[COLUMNS][:50], at=dates(2000)).p_good).all()
        desk.train()
        assert_allclose(desk.decide(book[COLUMNS][:50], at=dates(2001)).p_good, 0.75, atol=0.01)


def test_a_model_that_gives_no_number_decides_nothing_until_it_is_trained_again():
    book = simulated("early", 900, count=1500)
    policy, case = fitted(book, 900), book[COLUMNS].row(0, named=True)
    policy.decide(case)
    state = policy._planner.state
    state.version = state.learner = replace(state.version, model=state.model.with_weights(state.model.weights * np.nan))
    for cases in (case, [case]):
        with pytest.raises(InputError, match="Train a new one"):
            policy.decide(cases)
    policy.train()
    assert 0 < policy.decide(case).p_good[0] < 1
