"""Cells that a database holds otherwise than the history did, and queries that are near a database's limits."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from awkward_book import assert_decides_alike
from helpers import loans

from onesided import Greedy, InputError, PointsScorecard

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

CASES, GOOD = loans(400)
SAFE = pl.DataFrame({"score": [800.0]})


def with_rule(rule, **columns):
    history = CASES.select("score").with_columns(**columns)
    return Greedy(model=PointsScorecard(), features=["score"], must_reject={"no": rule}).fit(history, GOOD)


def safe_but_for(**columns):
    return SAFE.join(pl.DataFrame(columns), how="cross")


@pytest.mark.parametrize(
    ("rule", "barred", "allowed"),
    [
        ("flag is not None", "x", None),
        ("flag == 'Fraud'", "FRAUD.", "fine"),
        ("flag > 2", 3.0, 2.0),
        ("flag >= '2024-01-01'", dt.date(2024, 1, 1), dt.date(2023, 12, 31)),
    ],
)
def test_a_rule_reads_a_column_that_was_empty_in_the_history(database, rule, barred, allowed):
    policy = with_rule(rule, flag=pl.lit(None, pl.String))
    found = database.results(policy, safe_but_for(flag=[barred, allowed]))
    assert found["accept"].to_list() == [False, True]


def test_a_rule_that_reads_such_a_column_in_two_ways_is_refused():
    with pytest.raises(InputError, match="'flag' has had no filled cell"):
        with_rule("flag == 'fraud' or flag + 1 > 2", flag=pl.lit(None, pl.String)).to_sql("sqlite")


def test_text_in_a_column_of_numbers_is_read_or_gets_a_cause(database):
    policy = with_rule("debt > 0.4", debt=pl.col("score") / 2000)
    empty, readable, unreadable = ["", " ", "N/A"], [" 0.4", "4e-1"], ["0,9", "90%", "high", "0.1 or 0.9"]
    found = database.results(policy, safe_but_for(debt=[*empty, *readable, *unreadable]))
    assert found["accept"].to_list() == [False] * 3 + [True] * 2 + [None] * 4
    assert found["cause"].to_list() == [None] * 5 + ["debt is not a plain number"] * 4


@pytest.mark.parametrize("cell", [float("inf"), float("-inf"), float("nan")])
def test_a_number_that_is_not_finite_is_never_accepted(database, cell):
    policy = with_rule("debt < 0", debt=pl.col("score") / 2000)
    assert not database.results(policy, safe_but_for(debt=[cell]))["accept"].item()


@pytest.mark.parametrize("kind", ["REAL", "DECIMAL(9, 4)", "DOUBLE PRECISION", "TEXT"])
def test_a_limit_is_met_exactly_in_a_column_of_any_type(database, kind):
    policy = with_rule("debt >= 0.35", debt=pl.col("score") / 2000)
    found = database.results(policy, safe_but_for(debt=[0.35, 0.3499]), {"debt": kind})
    assert found["accept"].to_list() == [False, True]


@pytest.mark.parametrize("cells", [[42, 1], [42.0, 1.0], ["042", "1"]])
def test_a_code_is_found_whatever_type_it_is_stored_as(database, cells):
    policy = with_rule("office == '0042'", office=pl.Series(["0042", "0001"] * 200))
    assert database.results(policy, safe_but_for(office=cells))["accept"].to_list() == [False, True]


def test_a_spelling_that_cannot_be_matched_gets_no_decision(database):
    policy = with_rule("job == 'cook'", job=pl.Series(["cook", "nurse"] * 200))
    found = database.results(policy, safe_but_for(job=["\uff43ook"]))  # The library reads that wide letter as c.
    assert found["accept"].item() is None
    assert found["cause"].item().startswith("job is spelt")


def test_both_ends_of_the_band_of_referrals_are_in_it(database):
    policy = Greedy(model=PointsScorecard(), approval=True).fit(CASES, GOOD)
    low, high = np.quantile(policy.predict_proba(CASES)[:, 1], [0.3, 0.6], method="nearest")
    policy.configure(refer_band=(low, high))
    assert_decides_alike(database.results(policy, CASES), policy, CASES)


@pytest.mark.parametrize("write", [str, "'c{}'".format], ids=["numbers", "texts"])
def test_a_long_list_runs(database, write):
    cards = [4999, 5000] if write is str else ["c4999", "c5000"]
    policy = with_rule(f"card in ({', '.join(map(write, range(5000)))})", card=pl.Series(cards * 200))
    assert database.results(policy, safe_but_for(card=cards))["accept"].to_list() == [False, True]


def test_many_rules_and_a_long_chain_of_conditions_run(database):
    rules = {f"rule {k}": f"score == {k}" for k in range(200)}
    rules["chain"] = " or ".join(f"score == {k}" for k in range(200, 700))
    policy = Greedy(model=PointsScorecard(), must_reject=rules).fit(CASES.select("score"), GOOD)
    cases = pl.DataFrame({"score": [199.0, 699.0, 700.0]})
    assert_decides_alike(database.results(policy, cases), policy, cases)


@pytest.mark.slow
def test_a_wide_scorecard_with_long_names_runs(database):
    rng = np.random.default_rng(0)
    cells = rng.integers(2, size=(1500, 140))
    cases = pl.DataFrame(cells, [f"{'ä' * 29}{j:03}" for j in range(140)])
    policy = Greedy(model=PointsScorecard(bins=dict.fromkeys(cases.columns, (1,)))).fit(
        cases, rng.logistic(size=1500) < (cells - 0.5).sum(axis=1) / 2
    )
    found = database.results(policy, cases[:5])
    why = assert_decides_alike(found, policy, cases[:5])
    assert found.select("^points_.*$").width > 127
    assert found["points"].to_list() == why.points.sum_horizontal().to_list()


@pytest.mark.parametrize("shape", ["min({}, 700)", "max(1, {})", "1 / ({})", "log({})", "exp({})", "({}) > 0"])
def test_the_query_grows_in_step_with_its_rules(database, shape):
    def nested(depth):
        formula = "score"
        for _ in range(depth):
            formula = shape.format(formula)
        return with_rule(f"({formula}) < 0.5")

    short, middle, long = (len(nested(depth).to_sql(database.dialect)) for depth in (10, 20, 30))
    assert long - middle < 1.5 * (middle - short)
    assert_decides_alike(database.results(nested(30), SAFE), nested(30), SAFE)
