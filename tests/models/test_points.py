"""Shaping a points scorecard: merged bins, bins set by hand, and each bin's figures."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from helpers import dated_loans
from scipy.special import expit

import onesided
from onesided import FastPLOT, Greedy, InputError, PointsScorecard, ScorecardClassifier

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")
YEARS = ["under 1 year", "1 year", "2 years", "5 years", "10+ years"]
JOBS = ["cook", "driver", "nurse", "clerk"]
BINS = {"score": [600, 650, 700], "job": [["cook", "driver"], ["nurse"]]}


def book(count=6000, seed=0, by_years=(0, 0.1, 0.2, 0.3, 0.4)):
    rng = np.random.default_rng(seed)
    score = rng.normal(660, 50, count).round()
    years = rng.integers(5, size=count)
    job = rng.integers(4, size=count)
    good = rng.random(count) < expit(1.2 + (score - 660) / 60 + np.array(by_years)[years] + 0.8 * (job == 2))
    cases = {"score": score, "years": np.array(YEARS)[years], "job": np.array(JOBS)[job], "noise": rng.random(count)}
    return pl.DataFrame(cases), good


def table_of(cases, good, *, bins=(), **options):
    return Greedy(model=PointsScorecard(bins=bins), **options).fit(cases, good).points_table()


def test_noise_makes_no_zigzag_and_seldom_any_points():
    tables = [table_of(*book(4000, seed)) for seed in range(10)]
    for table in tables:
        points = table.filter(column="score").drop_nulls("low")["points"]
        assert len(points) >= 4
        assert (points.diff().drop_nulls() > 0).all()
    assert sum("noise" in table["column"] for table in tables) <= 2


def test_doubt_about_drift_does_not_merge_steps_that_the_history_supports():
    policy = FastPLOT(model=PointsScorecard(), approval=True).fit(*book(1000))
    later, good = book(300, 1)
    strong = (later["score"] > 700).to_numpy()
    policy.observe(policy.record(later.filter(strong), np.ones(strong.sum())), good[strong])
    assert len(policy.points_table(policy.train()).filter(column="score")) >= 4


def test_a_real_turn_stays():
    x = np.random.default_rng(0).normal(size=6000)
    good = np.random.default_rng(1).random(6000) < expit(2 - abs(x))
    points = table_of(pl.DataFrame({"x": x}), good).drop_nulls("low")["points"].to_numpy()
    assert points[0] < points.max() - 20 > points[-1]


def test_a_kind_of_applicant_that_was_kept_out_does_not_borrow_anothers_points():
    cases, good = book()
    funded = cases["job"] != "cook"
    policy = FastPLOT(model=PointsScorecard()).fit(cases.filter(funded), good[funded], rejected=cases.filter(~funded))
    assert policy.points_table().filter(value="cook").select("bin", "cases").rows() == [("cook", 0)]


def test_bins_set_by_hand_are_kept_and_score_their_cases():
    cases, good = book()
    policy = Greedy(model=PointsScorecard(bins=BINS | {"noise": [0.5]})).fit(cases, good)
    table = policy.points_table()
    assert table.filter(column="score")["low"].to_list() == [-np.inf, 600, 650, 700, None]
    assert len(table.filter(column="noise")) == 3
    jobs = table.filter(column="job")
    assert jobs.select("bin", "value").rows() == [
        ("cook, driver", "cook"),
        ("cook, driver", "driver"),
        ("nurse", "nurse"),
        ("any other", None),
    ]
    assert jobs["points"][2] - jobs["points"][0] == pytest.approx(0.8 * 20 / np.log(2), abs=6)
    asked = pl.DataFrame({"score": [649, 650, 650], "years": "1 year", "job": ["COOK", "Driver", "pilot"], "noise": 0})
    points = policy.explain(asked).points
    assert points["job"].to_list() == jobs["points"].gather([0, 0, 3]).to_list()
    assert points["score"].to_list() == table.filter(column="score")["points"].gather([1, 2, 2]).to_list()


def test_bins_come_from_settings_flags_and_the_classifier(tmp_path):
    expected = PointsScorecard(bins=BINS).bins
    assert PointsScorecard(bins=["score=700,600,650", "job=cook|driver,nurse"]).bins == expected
    (tmp_path / "card.toml").write_text(f'model = "points"\n[bins]\nscore = {BINS["score"]}\njob = {BINS["job"]}\n')
    policy = Greedy.from_settings(tmp_path / "card.toml").fit(*book(500))
    policy.save(tmp_path / "policy")
    assert onesided.load(tmp_path / "policy").model.bins == expected
    assert onesided.load(tmp_path / "policy").points_table().equals(policy.points_table())
    assert "cook, driver" in ScorecardClassifier(bins=BINS).fit(*book(500)).points_table()["bin"]


def test_bands_with_an_order_merge_only_with_neighbours_and_can_be_monotone():
    cases, good = book(by_years=(-0.6, 0.3, 0.3, 0.9, 0.3))

    def by_years(table):
        return table.filter(column="years").drop_nulls("value")

    ordered = by_years(table_of(cases, good, bins={"years": YEARS}))
    assert ordered["value"].to_list() == YEARS
    assert ordered["bin"][1] == ordered["bin"][2] == "1 year, 2 years"
    assert ordered["points"][4] < ordered["points"][3]

    policy = FastPLOT(model=PointsScorecard(bins={"years": YEARS}), monotone={"years": "up", "score": "up"})
    policy.fit(cases, good)
    for seed in range(1, 4):
        later, good = book(150, seed, by_years=(0, 0, 0, 0, -3))
        made = policy.decide(later)
        policy.observe(made.ids[made.accept], good[made.accept])
        assert by_years(policy.points_table())["points"].is_sorted()


def test_a_column_of_dates_takes_dates():
    cases, good = book(1000)
    cases = cases.with_columns(joined=np.datetime64("2020-01-01") + np.arange(1000))
    table = table_of(cases, good, bins={"joined": [dt.date(2021, 1, 1)]})
    assert table.filter(column="joined").select("bin", "cases").rows()[:2] == [
        ("below 2021-01-01", 366),
        ("from 2021-01-01", 634),
    ]


@pytest.mark.parametrize(
    ("bins", "message"),
    [
        ({"scor": [600]}, "no column for bins named 'scor'"),
        ({"job": [1, 2]}, "'job' holds text, so list its groups"),
        ({"score": [["a"], ["b"]]}, "'score' holds numbers, so list where its bins start"),
        ({"job": [["cook"], ["Cook", "nurse"]]}, "lists 'Cook' twice"),
        ({"job": 5}, "bins must be"),
    ],
)
def test_bins_that_do_not_suit_their_column_are_refused(bins, message):
    with pytest.raises(InputError, match=message):
        table_of(*book(100), bins=bins)


def test_each_bins_figures_follow_their_formulas():
    cases, good = book()
    cases = cases.with_columns(score=pl.when(pl.col("noise") < 0.1).then(-9).when(pl.col("noise") < 0.9).then("score"))
    table = table_of(cases, good, bins=BINS, special={"score": [-9]}).filter(column="score")
    score = cases["score"].to_numpy()
    place = np.select([score == -9, np.isnan(score)], [4, 5], np.digitize(score, BINS["score"]))
    goods, bads = np.bincount(place, good), np.bincount(place, ~good)
    woe = np.log(goods / goods.sum() / (bads / bads.sum()))
    assert table["cases"].to_list() == (goods + bads).tolist()
    assert table["bad_rate"].to_numpy() == pytest.approx(bads / (goods + bads))
    assert table["woe"].to_numpy() == pytest.approx(woe)
    assert table["iv"].to_numpy() == pytest.approx((goods / goods.sum() - bads / bads.sum()) * woe)


def test_the_figures_are_optbinnings():
    optbinning = pytest.importorskip("optbinning")
    cases, good = book()
    fixed = {"user_splits": BINS["score"], "user_splits_fixed": [True] * 3}
    theirs = optbinning.OptimalBinning(**fixed).fit(cases["score"].to_numpy(), 1 - good).binning_table.build()[:4]
    ours = table_of(cases, good, bins=BINS).filter(column="score")[:4]
    for own, name in {"cases": "Count", "bad_rate": "Event rate", "woe": "WoE", "iv": "IV"}.items():
        assert ours[own].to_list() == pytest.approx(theirs[name].tolist())


def test_a_bins_bad_rate_allows_for_open_cases():
    loans = dated_loans(12_000, days=500)
    today = loans["made"].max()
    done = loans.filter(pl.col("ended") <= today)
    waiting = loans.filter(pl.col("ended") > today)
    policy = Greedy(model=PointsScorecard(bins={"x": [0]}), maturity="360d").fit(
        done[["x"]],
        done["good"],
        at=done["made"],
        known_at=done["ended"],
        pending=waiting[["x"]],
        pending_ids=range(len(waiting)),
        pending_at=waiting["made"],
    )
    truth = [1 - loans.filter((pl.col("x") >= 0) == side)["good"].mean() for side in (False, True)]
    assert 1 - done.filter(pl.col("x") < 0)["good"].mean() > truth[0] + 0.1
    assert policy.points_table().filter(column="x")["bad_rate"][:2].to_list() == pytest.approx(truth, abs=0.02)
