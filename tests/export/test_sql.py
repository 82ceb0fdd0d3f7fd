"""The exported query, run in real databases, against the library."""

import copy
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from awkward_book import HISTORY, JOB, NEW, PAY, RULES, assert_decides_alike
from instalments import LOAN_COLUMNS, TERMS, fit_as_of, instalment_loans
from numpy.testing import assert_allclose

from onesided import Desk, FastPLOT, Greedy, InputError, Network, PointsScorecard, Scorecard
from onesided.models.scorecard.segment import Segment

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")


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


def test_a_version_that_reads_a_column_which_is_now_protected_is_refused():
    policy = Greedy(approval=True).fit(HISTORY[0][:300], HISTORY[1][:300])
    policy.configure(drop=["owner"])
    policy.promote(2)
    policy.configure(protected=["owner"])
    with pytest.raises(InputError, match="Version 1 reads 'owner'"):
        policy.to_sql("sqlite", version=1)


def test_a_stale_score_in_the_table_decides_nothing(database, boosted):
    found = database.results(boosted, NEW.with_columns(logit=9.0, c0=1, x0=2, points=3, value=4, code=6, place=5))
    assert_decides_alike(found, boosted, NEW)


@pytest.mark.parametrize(
    "rule", ["kind == True", "kind in (-1, 2)", "kind != 'NORTH'", "kind >= 'north'", "kind == '02'"]
)
@pytest.mark.thorough
def test_odd_spellings_are_read_as_the_library_reads_them(database, rule):
    kinds = ["2.0", "north ", "NORTH", "-1", "true", "Ärztin", ".", None]
    cases, rng = pl.DataFrame({"kind": kinds * 150}), np.random.default_rng(0)
    policy = Greedy(must_reject={"no": rule}).fit(cases, rng.random(1200) < np.tile([9, 2, 2, 5, 7, 3, 8, 6], 150) / 10)
    assert_decides_alike(database.results(policy, cases[:8]), policy, cases[:8])


@pytest.mark.parametrize("model", [None, PointsScorecard(bins={"x": [-1.5, -1, 0, 1, 1.5]})])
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
