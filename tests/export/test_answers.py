"""The test cases that come with an export: the export passes them, and a faulty one does not."""

import copy

import numpy as np
import polars as pl
import pytest
from awkward_book import HISTORY, JOB, RULES
from helpers import loans
from instalments import TERMS, fit_as_of, instalment_loans
from odd_cells import fitted, usual_cases
from polars.testing import assert_frame_equal

from onesided import Desk, EpsilonGreedy, FastPLOT, Greedy, InputError, PointsScorecard

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")


def with_rules():
    return FastPLOT(model=PointsScorecard(), loss=2, incumbent="debt < 9", budget=100, **RULES).fit(*HISTORY)


def with_loans():
    exploring = {"budget": 1e6, "audit_rate": 0.2, "explore_floor": 0.1, "trial_amount": "min(amount, 500)"}
    policy = EpsilonGreedy(**TERMS, epsilon=0.5, cut_off=0.7, **exploring)
    return fit_as_of(policy, instalment_loans(1500, days=1500), 1500)


def with_odd_columns():
    policy = copy.deepcopy(fitted())
    policy.configure(must_reject={"new": "blank is not None and blank > 5", "use": "use in (7, 'other') and a == 0.35"})
    return policy


def with_a_column_that_was_empty():
    policy = copy.deepcopy(fitted())
    policy.decide(usual_cases(1, np.random.default_rng(0)).with_columns(blank=pl.lit("chapter 7")))
    return policy


def with_a_date_to_come():
    policy = copy.deepcopy(fitted())
    policy.configure(must_accept={"known": "blank < '2024-01-01'"})
    return policy


ODD = [with_odd_columns, with_a_column_that_was_empty, with_a_date_to_come]


@pytest.fixture(scope="module", params=[with_rules, with_loans, *ODD])
def policy(request):
    return request.param()


@pytest.fixture(scope="module")
def table(policy):
    return policy.to_test_cases()


def assert_answers(found, table):
    answers = table.select("^answer_.*$").rename(lambda name: name.removeprefix("answer_"))
    results = found.select(answers.columns).cast(answers.schema)
    for name, dtype in answers.schema.items():
        if dtype == pl.Float64:
            assert (results[name] - answers[name]).abs().max() < (1e-6 if name == "p_good" else 0.02)
        else:
            assert results[name].to_list() == answers[name].to_list(), name


@pytest.mark.thorough
def test_the_query_gives_the_answers(database, policy, table):
    assert_answers(database.results(policy, table), table)


@pytest.mark.parametrize("make_policy", [with_rules, *ODD])
@pytest.mark.thorough
def test_the_pmml_gives_the_answers(evaluate_pmml, make_policy):
    policy = make_policy()
    table = policy.to_test_cases("pmml")
    found = evaluate_pmml(policy.to_pmml(), table.drop("^answer_.*$"))
    code = "reason_code_{}".format
    repeats_dropped = {code(k): pl.when(pl.col(code(k)) != pl.col(code(k - 1))).then(code(k)) for k in (2, 3, 4)}
    assert_answers(found.with_columns(**repeats_dropped), table)
    assert "answer_accept" not in table.columns


def test_every_bin_and_every_rule_is_met():
    policy = with_rules()
    table = policy.to_test_cases()
    settlers = {"it's thin", "job", "new", "staff", "refer_band", "incumbent", "model"}
    assert settlers <= set(table["answer_settled_by"])
    points = policy.explain(table.drop("^answer_.*$")).points
    for (column,), bins in policy.points_table().group_by("column"):
        assert set(points[column]) == set(bins["points"]), column
    assert {8.9999, 9, 9.0001, None} <= set(table["debt"])
    assert "any other value" in table[JOB]


def test_a_limit_that_is_off_by_one_case_is_caught(database):
    cases, good = loans(600)
    right = Greedy(must_reject={"low": "score < 612.5"}).fit(cases, good)
    wrong = Greedy(must_reject={"low": "score <= 612.5"}).fit(cases, good)
    table = right.to_test_cases()
    with pytest.raises(AssertionError, match="accept"):
        assert_answers(database.results(wrong, table), table)


def test_they_are_repeatable_change_nothing_and_hold_no_customer():
    cases, good = loans(600)
    cases = cases.with_columns(email=pl.format("person{}@example.org", pl.int_range(600)))
    policy = FastPLOT(drop=["email"], must_reject={"anonymous": "email is None"}).fit(cases, good)
    untouched = copy.deepcopy(policy)
    table = policy.to_test_cases()
    assert_frame_equal(table, policy.to_test_cases())
    assert not table["email"].str.contains("person").any()
    assert_frame_equal(policy.decide(cases).to_frame(), untouched.decide(cases).to_frame())


def test_a_desk_answers_by_the_version_that_is_asked_for(database, tmp_path):
    cases, good = loans(900)
    with Desk.create(tmp_path / "desk.db", FastPLOT(approval=True, loss=3).fit(cases[:400], good[:400])) as desk:
        desk.observe(desk.record(cases[400:], [True] * 500), good[400:])
        desk.configure(loss=6, drop=["income"])
        desk.promote(2)
        for version in (1, 2):
            table = desk.to_test_cases(version=version)
            assert_answers(database.results(desk, table, version=version), table)


def test_what_has_no_test_cases_is_refused():
    cases, good = loans(300)
    for policy, export, message in (
        (Greedy().fit(cases, good), "onnx", "export"),
        (Greedy().fit(cases, good), "pmml", "Only a PointsScorecard"),
        (Greedy().fit(cases[:8], good[:8]), "sql", "too few good outcomes"),
    ):
        with pytest.raises(InputError, match=message):
            policy.to_test_cases(export)
