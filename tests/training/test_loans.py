"""A loan's terms in, its expected profit out."""

import copy
import tomllib
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from instalments import LOAN_COLUMNS, TERMS, cash_flows, day, fit_as_of, instalment_loans, present_value
from numpy.testing import assert_allclose

import onesided
from onesided import Desk, EpsilonGreedy, FastPLOT, Greedy, InputError
from onesided.data.intake import to_cases
from onesided.studies.starter import starter
from onesided.training.payoff import Loans
from onesided.training.payoff.repayment import Repayment

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

BOOK = instalment_loans(8000, days=2000)
CASES = BOOK.select(LOAN_COLUMNS)


def stakes_of(policy, cases=CASES):
    return policy.explain(cases).loans


def assert_right_stakes(policy, book, tolerance):
    stakes = stakes_of(policy, book.select(LOAN_COLUMNS))
    good = book["good"]
    assert stakes["gain"].filter(good).sum() == pytest.approx(book["worth"].filter(good).sum(), rel=tolerance)
    assert stakes["loss"].filter(~good).sum() == pytest.approx(-book["worth"].filter(~good).sum(), rel=tolerance)


@pytest.fixture(scope="module")
def lender():
    return fit_as_of(FastPLOT(**TERMS, cost_of_funds=0.05), BOOK, 2000)


@pytest.mark.parametrize("rate", [0, 0.1065, 0.9])
@pytest.mark.parametrize("cost_of_funds", [0, 0.07])
def test_present_values_are_those_of_a_month_by_month_schedule(rate, cost_of_funds):
    repaid, failed = np.array([[5, 20, 36]]), np.array([[2, 3, 17, 41]])
    repayment = Repayment(np.array([36.0]), repaid / 36, failed / 36, lag=3, recovery=0.3)
    loans = Loans("amount", rate, 36, cost_of_funds, "0.02 * amount", 50, repayment)
    gain, loss = loans.gain_and_loss(to_cases({"amount": 8000}))

    if_good = [cash_flows(8000, rate, 36, age) for age in repaid[0]]
    endings = [(0, 2), (0, 3), (14, 3), (35, 6)]
    if_bad = [cash_flows(8000, rate, 36, paid, recovery=0.3, lag=lag) for paid, lag in endings]
    for found, schedules in ((gain, if_good), (-loss, if_bad)):
        worth = np.mean([present_value(8000, flows, cost_of_funds) for flows in schedules])
        assert found[0] == pytest.approx(worth + 160 - 50, abs=0.01)


def test_an_old_book_teaches_its_stakes_and_its_recoveries(lender):
    assert_right_stakes(lender, BOOK, 0.08)
    repayment = lender._planner.state.version.loans.repayment
    assert repayment.recovery == pytest.approx(0.4, abs=0.02)
    assert repayment.lag == pytest.approx(4, abs=0.3)


def test_a_young_book_does_not_bias_the_stakes():
    book = instalment_loans(12000, days=450, seed=1)
    ended = book.filter(pl.col("ended") <= 450)
    for good in (True, False):
        so_far, in_the_end = (each.filter(good=good)["worth"].mean() for each in (ended, book))
        assert abs(so_far / in_the_end - 1) > 0.5
    why = fit_as_of(Greedy(**TERMS, cost_of_funds=0.05), book, 450).explain(book.select(LOAN_COLUMNS))
    p_good, earned = why.decisions.p_good, book.group_by("good").agg(pl.sum("worth")).sort("good")["worth"]
    assert (1 - p_good) @ why.loans["loss"].to_numpy() == pytest.approx(-earned[0], rel=0.1)
    assert p_good @ why.loans["gain"].to_numpy() == pytest.approx(earned[1], rel=0.1)


@pytest.mark.parametrize("prepaid", [0, 0.05])
def test_a_history_without_dates_is_read_from_its_profits(prepaid):
    book = instalment_loans(3000, days=1, prepaid=prepaid)
    policy = Greedy(**TERMS, cost_of_funds=0.05).fit(book.select(LOAN_COLUMNS), book["good"], profit=book["profit"])
    assert_right_stakes(policy, book, 0.1)


@pytest.mark.parametrize("wait", [None, 1, 90])
def test_outcomes_without_their_true_dates_say_nothing_of_when_loans_end(wait):
    book = BOOK[::3]
    dates = {"at": day(book["made"]), "known_at": wait and day(book["made"] + wait)}
    policy = Greedy(**TERMS, cost_of_funds=0.05)
    assert_right_stakes(policy.fit(book.select(LOAN_COLUMNS), book["good"], profit=book["profit"], **dates), book, 0.1)


def test_a_loan_of_under_a_month_has_one_payment():
    policy = Greedy(amount=1000, interest="391%", term="days days", recovery=0)
    loans = stakes_of(policy, [{"days": 7}, {"days": 14}])
    assert_allclose(loans["gain"], 3910 * np.array([7, 14]) / 365.25, rtol=0.01)
    assert_allclose(loans["loss"], 1000)


@pytest.mark.parametrize("cell", [{"rate": "0.9%"}, {"term": "20 years"}])
def test_a_later_cell_in_another_unit_is_refused(lender, cell):
    case = CASES.row(0, named=True)
    with pytest.raises(InputError, match="but the earlier cases were in"):
        lender.decide(case | cell, shadow=True)
    assert len(lender.decide(case | {"term": "36 months"}, shadow=True)) == 1


def test_shares_in_a_column_of_percentages_are_refused():
    with pytest.raises(InputError, match="should be in percent"):
        Greedy(**TERMS | {"interest": "rate %"}).decide(CASES[:50])


def test_a_stated_recovery_stands_and_none_is_a_fifth():
    book = BOOK[::4]
    stated, unknown = fit_as_of(Greedy(**TERMS, recovery=0), book, 2000), Greedy(**TERMS)
    assert stated._planner.state.version.loans.repayment.recovery == 0
    assert fit_as_of(unknown, book, 2000, profit=False)._planner.state.version.loans.repayment.recovery == 0.2


def test_cash_given_as_profit_is_refused():
    book = BOOK[::4].with_columns(profit=pl.col("profit") + pl.col("amount"))
    with pytest.raises(InputError, match="the cash received less the amount"):
        fit_as_of(Greedy(**TERMS), book, 2000)


def test_the_expected_profit_comes_true_and_settles_the_decision(lender):
    later = instalment_loans(8000, days=1, seed=2)
    made = fit_as_of(Greedy(**TERMS, cost_of_funds=0.05), BOOK, 2000).decide(later.select(LOAN_COLUMNS))
    assert (made.accept == (made.expected_profit >= 0)).all()
    assert made.expected_profit[made.accept].sum() == pytest.approx(later["worth"].filter(made.accept).sum(), rel=0.12)
    cheap, dear = ({"x": -0.7, "amount": 5000, "rate": rate, "term": 36} for rate in (0.08, 0.24))
    assert lender.decide([cheap, dear], shadow=True).accept.tolist() == [False, True]


@pytest.mark.parametrize("policy", [FastPLOT, Greedy, EpsilonGreedy])
def test_every_policy_gives_the_expected_profit_of_stated_stakes(policy):
    policy = policy(gain="0.1 * amount", loss=400).fit(CASES[:500], BOOK["good"][:500])
    for cases in (CASES[:20], *CASES[:5].to_dicts()):
        made, amount = policy.decide(cases), np.asarray(cases["amount"])
        assert_allclose(made.expected_profit, made.p_good * 0.1 * amount - (1 - made.p_good) * 400)


def test_a_loan_below_the_cost_of_funds_is_never_accepted(lender):
    made = lender.decide({"x": 5, "amount": 5000, "rate": 0.03, "term": 36}, shadow=True)
    assert not made.accept[0]
    assert made.expected_profit[0] < 0


def test_at_the_break_even_rate_the_expected_profit_is_nil():
    policy = fit_as_of(Greedy(**TERMS, cost_of_funds=0.05, fee=30, features="x"), BOOK[::4], 2000)
    loans = stakes_of(policy, CASES[:50])
    repriced = policy.decide(CASES[:50].with_columns(rate=loans["break_even_rate"]))
    assert_allclose(repriced.expected_profit, 0, atol=0.01)


def test_the_expected_loss_is_what_is_written_off(lender):
    bad = instalment_loans(8000, days=2000, recovery=1.0)["profit"] - BOOK["profit"]
    assert stakes_of(lender)["expected_loss"].sum() == pytest.approx(bad.sum(), rel=0.08)


def test_the_term_serves_as_the_maturity_and_needs_no_dates():
    young = instalment_loans(3000, days=200)
    with pytest.raises(InputError, match="too young"):
        fit_as_of(Greedy(), young, 200)
    assert len(fit_as_of(Greedy(**TERMS), young, 200).decide(CASES[:3])) == 3
    assert len(FastPLOT(amount=1000, interest="12%", term=36).decide(CASES[:3])) == 3


def test_a_fit_in_the_same_call_gives_the_stakes_too():
    policy = fit_as_of(Greedy(**TERMS, cost_of_funds=0.05), BOOK.filter(pl.col("made") < 300), 300)
    policy.observe([], [], as_of=day(600))
    made = policy.decide(CASES, at=day(700))
    loans = policy.explain(CASES, made).loans
    assert_allclose(made.expected_profit, made.p_good * loans["gain"] - (1 - made.p_good) * loans["loss"])


def test_new_stakes_wait_for_approval():
    policy = fit_as_of(Greedy(**TERMS, approval=True), BOOK[::4], 2000)
    before = policy.decide(CASES[:50], shadow=True).expected_profit
    policy.configure(cost_of_funds=0.1)
    assert_allclose(policy.decide(CASES[:50], shadow=True).expected_profit, before)
    policy.promote(2)
    assert (policy.decide(CASES[:50], shadow=True).expected_profit < before).all()


def test_a_policy_with_stated_stakes_can_go_over_to_the_terms():
    policy = fit_as_of(Greedy(loss=4), BOOK, 2000)
    with pytest.raises(InputError, match="write '100 \\* rate %'"):
        policy.configure(**TERMS | {"interest": "100 * rate"}, loss=1)
    policy.configure(**TERMS, cost_of_funds=0.05, loss=1)
    assert_right_stakes(policy, BOOK, 0.08)


def test_a_saved_policy_and_a_desk_keep_the_stakes(lender, tmp_path):
    lender.save(tmp_path / "lender")
    expected = lender.decide(CASES[:9], shadow=True).expected_profit
    assert_allclose(onesided.load(tmp_path / "lender").decide(CASES[:9], shadow=True).expected_profit, expected)
    ids = [f"new-{i}" for i in range(9)]
    with Desk.create(tmp_path / "desk.db", copy.deepcopy(lender), simulated=True) as desk:
        assert_allclose(desk.decide(CASES[:9], ids=ids, at=day(2000)).expected_profit, expected)
    with Desk.open(tmp_path / "desk.db") as desk:
        assert_allclose(desk.decide(CASES[:9], ids=ids).expected_profit, expected)
        assert_allclose(desk.to_frame()["expected_profit"], expected)
        (made,) = desk.explain_decision("new-0")["decisions"]
        assert made["loan"] == pytest.approx(stakes_of(lender, CASES[:1]).row(0, named=True))


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"rate": pl.format("{}%", (100 * pl.col("rate")).round(2)), "term": pl.format(" {} months", "term")}, {}),
        ({"term": pl.format("{} yrs", pl.col("term") // 12)}, {}),
        ({"rate": 100 * pl.col("rate"), "term": pl.col("term") / 12}, {"interest": "rate %", "term": "term years"}),
        ({"Rate %": 100 * pl.col("rate")}, {"interest": "Rate %"}),
        ({"rate": 100 * pl.col("rate")}, {"interest": "rate / 100"}),
    ],
)
def test_rates_and_terms_are_read_in_their_units(columns, options):
    plain = Greedy(**TERMS, features="x").fit(CASES[:300], BOOK["good"][:300])
    written = CASES[:300].with_columns(**columns)
    policy = Greedy(**TERMS | options, features="x").fit(written, BOOK["good"][:300])
    assert_allclose(policy.decide(written).expected_profit, plain.decide(CASES[:300]).expected_profit, atol=1e-6)


def test_a_rule_still_reads_a_percentage_as_it_is_written():
    written = CASES[:300].with_columns(rate=pl.format("{}%", (100 * pl.col("rate")).round(2)))
    made = Greedy(**TERMS, must_reject={"dear": "rate > 20"}).decide(written)
    assert (made.settled_by == "dear").tolist() == (CASES["rate"][:300] > 0.2).to_list()


def test_a_rate_in_percent_and_a_term_in_years_are_refused_with_a_way_to_insist(lender):
    case = {"x": 0, "amount": 500, "rate": 10.65, "term": 36}
    with pytest.raises(InputError, match=r"write 'rate %'.*write '100 \* \(rate\) %'"):
        lender.decide(case, shadow=True)
    assert Greedy(**TERMS | {"interest": "100 * (rate) %"}).decide(case).expected_profit[0] > 2000
    in_years = case | {"rate": 0.1, "term": 3}
    for policy in (lender, Greedy(**TERMS)):
        with pytest.raises(InputError, match="write 'term years', or 'term months'"):
            policy.decide(in_years, shadow=True)
    assert len(replace(lender, term="term months").decide(in_years)) == 1
    assert len(lender.decide(in_years | {"term": 6}, shadow=True)) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interest": "rate"}, "also give 'amount'"),
        (TERMS | {"loss": 4}, "Unset 'loss'"),
        ({"cost_of_funds": 0.04}, "needs amount, interest and term"),
        (TERMS | {"cost_of_funds": 4}, r"cost_of_funds must be a number in \[0, 1\)"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        FastPLOT(**options)


def as_export(book):
    return book.select(
        "x",
        loan_amnt="amount",
        int_rate=pl.format("{}%", (100 * pl.col("rate")).round(2)),
        term=pl.format(" {} months", "term"),
        status=pl.when("good").then(pl.lit("paid")).otherwise(pl.lit("lost")),
        received=pl.col("profit") + pl.col("amount"),
        issued=day(book["made"]),
        closed=day(book["ended"]),
    )


@pytest.mark.thorough
def test_a_backtest_counts_each_loan_at_its_present_value():
    book = BOOK[::4]
    result = onesided.backtest(
        as_export(book),
        target="status",
        good="paid",
        date="issued",
        outcome_date="closed",
        history=0.7,
        amount="loan_amnt",
        interest="int_rate",
        term="term",
        cost_of_funds=0.05,
        profit="received - loan_amnt",
        policy="greedy",
        seeds=1,
        jobs=1,
    )
    everyone = result.books["accept-all"][0]
    assert_allclose(everyone["profit"], book["worth"].gather(everyone["row"]), atol=10)
    assert result.policies["greedy"]["profit"] > result.policies["accept-all"]["profit"]
    assert "cost of funds of 5% a year" in str(result)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({}, {"interest": "int_rate", "term": "term"}),
        (
            {"int_rate": 100 * BOOK["rate"], "term": BOOK["term"] // 12},
            {"interest": "int_rate %", "term": "term years"},
        ),
    ],
)
def test_inspect_finds_the_terms(columns, expected):
    settings = tomllib.loads(starter(as_export(BOOK).with_columns(**columns)[:500], {})[1])
    assert settings.items() >= (expected | {"amount": "loan_amnt"}).items()
