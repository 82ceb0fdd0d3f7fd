"""The exported query, run in real databases, against the library."""

import copy
import datetime as dt
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from instalments import LOAN_COLUMNS, TERMS, fit_as_of, instalment_loans
from numpy.testing import assert_allclose
from scipy.special import expit

from onesided import Desk, FastPLOT, Greedy, InputError, Network, PointsScorecard, Scorecard
from onesided.models.scorecard.segment import Segment

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

PAY, JOB = 'net "pay" %s', "job's; --"
JOBS = ["cook", "O'Neil's", 'say "no"', "a\\b", "Ärztin", "x'); DROP TABLE t; --", None]
RULES = {
    "must_reject": {
        "it's thin": f"debt / `{PAY}` > 0.9",
        "job": f"""`{JOB}` in ("o'neil's", 'ärztin') and not owner""",
    },
    "must_refer": {"new": "since > '2023-12-01' or min(months, 5) == -8"},
    "must_accept": {"staff": "shop == 's7' and log(abs(debt) + 1) < exp(2) and months is not None"},
    "refer_band": (0.6, 0.63),
    "special": {"months": [-9, -8]},
}


def book(count, seed):
    rng = np.random.default_rng(seed)
    pay, debt = rng.lognormal(3, 0.5, count).round(1), rng.gamma(2, 3, count).round(2)
    months, job = (
        np.where(rng.random(count) < 0.2, rng.choice([-9, -8], count), rng.integers(60, size=count)),
        rng.integers(7, size=count),
    )
    shop, agent, owner = (
        rng.integers(150 + 20 * seed, size=count),
        rng.integers(60, size=count),
        rng.random(count) < 0.6,
    )
    score = (
        1 + np.log(pay / 20) * (1 + 2 * owner) - debt / 9 + (months == -9) + job / 5 + np.sin(shop) + np.cos(agent**2)
    )
    cases = pl.DataFrame(
        {
            PAY: pl.Series(np.where(rng.random(count) < 0.05, rng.choice([np.nan, 0], count), pay), nan_to_null=True),
            "debt": debt,
            "months": pl.Series(months).scatter(range(0, count, 23), None),
            JOB: [JOBS[each] if seed == 0 or i % 9 else "never seen" for i, each in enumerate(job)],
            "shop": [f"s{each}" for each in shop],
            "agent": agent,
            "owner": pl.Series(owner).scatter(range(0, count, 31), None),
            "since": [dt.date(2024, 1, 1) - dt.timedelta(int(day)) for day in rng.integers(900, size=count)],
        }
    )
    return cases, rng.random(count) < expit(score)


HISTORY, NEW = book(4000, 0), book(400, 1)[0]


def assert_decides_alike(found, policy, cases):
    """With no budget to spend, the policy does not explore either."""
    paused = copy.deepcopy(policy)
    paused.configure(budget=0)
    made = paused.decide(cases, shadow=True)
    assert_allclose(found["p_good"], made.p_good, atol=1e-6, rtol=0)
    assert found["accept"].cast(bool).to_list() == made.accept.tolist()
    assert found["referred"].cast(bool).to_list() == made.referred.tolist()
    assert found["settled_by"].to_list() == [each.replace("budget", "incumbent") for each in made.settled_by]
    return paused.explain(cases, made)


@pytest.fixture(scope="module")
def boosted():
    return Greedy(gain="1 + 0 * debt", loss="max(debt, 2) / 2", **RULES).fit(*HISTORY)


def test_the_default_model_and_its_rules_match_the_library(database, boosted):
    card = boosted._planner.state.model.scorecard
    assert card.trees
    assert {"shop", "agent"} <= set(card.layout.encoder.columns)
    found = database.results(boosted, NEW)
    assert found.columns == ["n", *NEW.columns, "p_good", "accept", "referred", "settled_by", "version", "cause"]
    assert {"it's thin", "job", "new", "staff", "refer_band", "model"} < set(found["settled_by"])
    assert_decides_alike(found, boosted, NEW)


@pytest.mark.parametrize("keep", [False, True])
def test_a_points_scorecard_gives_its_points_and_reason_codes(database, keep):
    codes = {"debt": "R1: Debt isn't low", PAY: "R2", "job": "R3"}
    today = {"incumbent": "debt < 9 and `months` > 3", "keep_incumbent": keep}
    policy = Greedy(model=PointsScorecard(), loss=2, reason_codes=codes, **today, **RULES).fit(*HISTORY)
    found = database.results(policy, NEW)
    why = assert_decides_alike(found, policy, NEW)
    assert found["points"].to_list() == why.points.sum_horizontal().to_list()
    assert found[f"points_{PAY}"].to_list() == why.points[PAY].to_list()
    assert [list(filter(None, row)) for row in found.select("^reason_code_.$").rows()] == why.codes
    assert found["reason_code_4"].count()


def test_a_prior_spells_and_a_name_that_is_taken(database):
    (cases, good), renamed = HISTORY, {"debt": "P_Good"}
    policy = Greedy(model=Scorecard(), prior="1 / (1 + P_Good / 20)").fit(cases.rename(renamed), good)
    state = policy._planner.state
    segments = (Segment(), Segment(PAY, low=20), Segment(PAY, value=""), Segment(JOB, value="cook"))
    card = state.model.scorecard
    layout = replace(card.layout, segments=segments, scales=(1, 1, -0.5, 1))
    weights = np.r_[card.posterior.weights, np.linspace(-1, 1, 4)].astype(np.float32)
    card = replace(card, layout=layout, posterior=replace(card.posterior, weights=weights))
    state.version = replace(
        state.version, model=replace(state.model, _learned=replace(state.model._learned, scorecard=card))
    )
    assert_allclose(
        database.results(policy, NEW.rename(renamed))["onesided_p_good"],
        policy.predict_proba(NEW.rename(renamed))[:, 1],
        atol=1e-6,
    )


def test_any_version_of_a_desk_can_be_exported(database, tmp_path):
    with Desk.create(tmp_path / "desk.db", FastPLOT(approval=True).fit(HISTORY[0][:500], HISTORY[1][:500])) as desk:
        desk.observe(desk.record(HISTORY[0][500:900], [True] * 400), HISTORY[1][500:900])
        desk.promote(desk.train())
        for version in (1, 2):
            found = database.results(desk, NEW[:50], version=version)
            assert_allclose(found["p_good"], desk.predict_proba(NEW[:50], version=version)[:, 1], atol=1e-6)
            assert set(found["version"]) == {version}


def test_a_case_whose_stakes_are_unknown_gets_no_decision(database, boosted):
    cases = NEW.filter(database.results(boosted, NEW)["settled_by"] == "model")[:1]
    policy = copy.deepcopy(boosted)
    policy.configure(must_reject=None)
    assert database.results(policy, cases.with_columns(debt=pl.lit(None, pl.Float64)))["accept"].to_list() == [None]


def test_what_cannot_be_exported_is_refused(boosted):
    for policy, arguments, message in (
        (Greedy(), ["sqlite"], "fitted scorecard"),
        (Greedy(model=Network()).fit(HISTORY[0][:50], HISTORY[1][:50]), ["sqlite"], "fitted scorecard"),
        (boosted, ["oracle"], "dialect"),
        (boosted, ["sqlite", "risk."], "table must be"),
    ):
        with pytest.raises(InputError, match=message):
            policy.to_sql(*arguments)


def test_a_stale_score_in_the_table_decides_nothing(database, boosted):
    found = database.results(boosted, NEW.with_columns(logit=9.0, c0=1, x0=2, points=3, value=4, code=6, place=5))
    assert_decides_alike(found, boosted, NEW)


@pytest.mark.parametrize(
    "rule", ["kind == True", "kind in (-1, 2)", "kind != 'NORTH'", "kind >= 'north'", "kind == '02'"]
)
def test_odd_spellings_are_read_as_the_library_reads_them(database, rule):
    kinds = ["2.0", "north ", "NORTH", "-1", "true", "Ärztin", ".", None]
    cases, rng = pl.DataFrame({"kind": kinds * 150}), np.random.default_rng(0)
    policy = Greedy(must_reject={"no": rule}).fit(cases, rng.random(1200) < np.tile([9, 2, 2, 5, 7, 3, 8, 6], 150) / 10)
    assert_decides_alike(database.results(policy, cases[:8]), policy, cases[:8])


@pytest.mark.parametrize("model", [None, PointsScorecard()])
def test_loans_are_valued_and_cut_off_as_in_the_library(database, model):
    loans = instalment_loans(2500, days=1500)
    terms = TERMS | {"interest": "100 * rate %", "cost_of_funds": 0.05, "fee": "0.01 * amount", "cost_per_loan": 40}
    policy = fit_as_of(Greedy(**terms, model=model, cut_off=0.7, max_bad_rate=0.08), loans, 1500)
    cases = loans.select(LOAN_COLUMNS)[:200]
    cases[0, "rate"], cases[1, "term"], cases[2, "term"] = 0, 1, 60
    cases = cases.cast({"term": float})
    cases[3, "term"] = 0.5
    found = database.results(policy, cases)
    assert {"model", "below cut_off", "above max_bad_rate"} == set(found["settled_by"])
    why = assert_decides_alike(found, policy, cases)
    assert_allclose(found["expected_profit"], why.decisions.expected_profit, atol=0.02)
    if model:
        codes = found.select(pl.concat_list(pl.col("^reason_code_.*$").cast(pl.String)).list.drop_nulls())
        assert codes.to_series().to_list() == why.codes
