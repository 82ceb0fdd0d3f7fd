"""Backtests with dates and with money per loan."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from helpers import Shares, dated_loans
from polars.testing import assert_frame_equal

import onesided
from onesided import InputError, Notice, Policy, Proposal, backtest

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

BOOK = dated_loans(1500).drop("truth").with_columns(size=100.0 + pl.int_range(1500) % 7)
CUT = dt.date(2020, 9, 1)


def run(table=BOOK, **options):
    usual = {"target": "good", "good": True, "date": "made", "outcome_date": "ended", "policy": "greedy"}
    return backtest(table, **usual | {"seeds": 1, "jobs": 1} | options)


def spy(log):
    """Accepts everyone, and logs its columns, its first case and what it knows."""

    class Spy(Policy):
        def propose(self, block):
            lives = block._snapshot.lives
            known = set(lives.cases.column("x")[lives.ended]) if len(lives) else set()
            log.append((block.cases.names, block.cases.column("x")[0], known, block.pending))
            return Proposal(np.ones(len(block), dtype=bool), np.ones(len(block)))

    return Spy(model=Shares("size"))


@pytest.mark.parametrize("options", [{}, {"outcome_date": None, "delay": "90d", "drop": "ended"}])
@pytest.mark.thorough
def test_a_policy_knows_just_the_outcomes_of_earlier_dates(options):
    log = []
    book = run(policy=spy(log), history=CUT, **options).books["spy"][0]
    ended = pl.col("made") + dt.timedelta(90) if options else pl.col("ended")
    for names, first, known, _ in log:
        today = BOOK.filter(pl.col("x") == first)["made"].item()
        assert (names, known) == (("x", "z", "size"), set(BOOK.filter(ended < today)["x"]))
    assert book["date"].is_sorted()
    assert len(book) == (BOOK["made"] >= CUT).sum()
    assert log[0][3] == len(BOOK.filter(pl.col("made") < CUT, ended >= book["date"][0]))


@pytest.mark.parametrize("maturity", [None, "360d"])
@pytest.mark.thorough
def test_outcomes_that_come_after_a_date_change_no_decision_before_it(maturity):
    later = pl.col("ended") >= (middle := dt.date(2021, 3, 1))
    changed = BOOK.with_columns(
        good=pl.col("good") ^ later, ended=pl.when(later).then(pl.col("ended") + dt.timedelta(40)).otherwise("ended")
    )
    first, second = (
        run(table, policy="fast-plot", history=CUT, loss=3, maturity=maturity).books["fast-plot"][0]
        for table in (BOOK, changed)
    )
    assert_frame_equal(*(b.filter(pl.col("date") <= middle).select("row", "accept", "p_good") for b in (first, second)))
    assert not first["accept"].equals(second["accept"])


@pytest.mark.thorough
def test_each_seed_shuffles_within_a_date_and_years_add_up():
    result = run(seeds=2)
    first, second = result.books["greedy"]
    assert first["date"].equals(second["date"])
    assert not first["row"].equals(second["row"])
    assert list(result.years) == [2020, 2021]
    assert sum(year["greedy"]["profit"] for year in result.years.values()) == result.policies["greedy"]["profit"]
    assert "another year's" in str(result)
    assert "By year" in str(result)


def test_real_profits_count_and_their_columns_stay_hidden():
    table = BOOK.with_columns(paid=pl.col("size") * pl.when("good").then(1.2).otherwise(0.5))
    log, money = [], {"gain": "0.2 * size", "loss": "0.4 * size", "profit": "paid - size", "amount": "size"}
    result = run(table, policy=spy(log), **money)
    figures, earned = result.policies["spy"], (table["paid"] - table["size"]).sum()
    assert {names for names, *_ in log} == {("x", "z", "size")}
    assert (figures["profit"], figures["lent"]) == pytest.approx((earned, table["size"].sum()))
    assert figures["return"] == pytest.approx(earned / table["size"].sum())
    assert result.stakes["realised_loss"] == pytest.approx(result.stakes["stated_loss"] * 0.5 / 0.4)
    assert "a bad one lost 51.5 (stated: 41.2)" in result.setting


@pytest.mark.thorough
def test_open_cases_and_undated_outcomes_are_never_reported():
    row = pl.int_range(pl.len())
    status = pl.when(row % 10 == 0).then(pl.lit("Current")).otherwise(pl.col("good").cast(pl.String))
    table, log = BOOK.with_columns(good=status, ended=pl.when(row % 10 != 1).then("ended")), []
    result = run(table, open="current", good="true", policy=spy(log))
    assert log[-1][2].isdisjoint(BOOK.filter(row % 10 < 2)["x"])
    assert (result.rows, len(result.books["spy"][0])) == (1350, 1500)
    assert result.policies["spy"]["profit_so_far"] == 2 * BOOK.filter(row % 10 > 0)["good"].sum() - 1350
    assert "150 outcomes have no date" in str(result.notices)
    undated = run(table, open="current", good="true", date=None, outcome_date=None, drop=["made", "ended"])
    assert len(undated.books["greedy"][0]) == 1350


def test_with_good_after_an_empty_target_means_nothing_was_reported():
    table = BOOK.with_columns(
        good=pl.when(~pl.col("good")).then(pl.lit("chargeback")), ended=pl.when(~pl.col("good")).then("ended")
    )
    result = run(table, good=(), bad="chargeback", good_after="360d", history=dt.date(2021, 3, 1))
    decided = BOOK.filter(pl.col("made") >= dt.date(2021, 3, 1))
    assert result.rows == 1500
    assert result.policies["accept-all"]["profit"] == 2 * decided["good"].sum() - len(decided)
    assert result.policies["greedy"]["mean_p_good"] == pytest.approx(decided["good"].mean(), abs=0.04)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gain": 0.12, "loss": "size"}, "nearly everyone is rejected"),
        ({"profit": "-size"}, "The stated gain is 1 on average, but by --profit it was -103"),
        ({"outcome_date": None, "drop": "ended"}, "flatters"),
    ],
)
@pytest.mark.thorough
def test_what_would_give_a_wrong_number_is_noticed(options, message):
    with pytest.warns(Notice) as caught:
        run(**options)
    assert sum(message in str(notice.message) for notice in caught) == 1


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (BOOK, {"date": None}, "--outcome-date needs --date"),
        (BOOK, {"delay": "90d"}, "only one"),
        (BOOK, {"history": "2030"}, "leaves none"),
        (BOOK, {"history": "soon"}, "or a date such as"),
        (BOOK, {"date": "ended", "outcome_date": "made"}, "is before --date"),
        (BOOK, {"incumbent": "ended > '2020-01-01'"}, "known too late"),
        (BOOK, {"profit": "log(x)"}, "empty or beyond 1e.30 in row"),
        (BOOK.with_columns(made=pl.when(pl.col("x") < 3).then("made")), {}, "is empty in row"),
    ],
)
def test_bad_dates_and_amounts_are_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        run(table, **options)


@pytest.mark.thorough
def test_a_delay_as_long_as_the_maturity_is_calibrated_and_so_is_a_longer_one():
    options = {"outcome_date": None, "drop": "ended", "maturity": "6m", "history": "2021"}
    for delay in ("6m", "8m"):
        result = run(delay=delay, **options)
        book = result.books["greedy"][0]
        assert book["p_good"].mean() == pytest.approx(book["good"].mean(), abs=0.06)
    assert "set a longer maturity" in str(result.notices)


@pytest.mark.thorough
def test_todays_rule_has_the_hard_rules_too_and_young_silence_is_forecast():
    book = dated_loans(1500).with_columns(chargeback=pl.when(~pl.col("good")).then(pl.lit("fraud")))
    end = book["made"].max()
    book = book.with_columns(pl.when(pl.col("ended") <= end, ~pl.col("good")).then(pl.col("chargeback", "ended")))
    dates = {"date": "made", "outcome_date": "ended", "good_after": "300d", "features": ["x", "z"]}
    rules = {"incumbent": "x > -1", "must_reject": {"listed": "z < -1"}}
    with pytest.warns(onesided.Notice) as notices:
        result = onesided.backtest(
            book, target="chargeback", bad="fraud", policy="greedy", seeds=1, jobs=1, **dates, **rules
        )
    accepted = book.filter(pl.col("x") > -1, pl.col("z") >= -1)
    young_and_silent = (pl.col("made") > end - dt.timedelta(300)) & pl.col("chargeback").is_null()
    ended = accepted.filter(~young_and_silent)
    figures = result.policies["incumbent"]
    assert figures["profit_so_far"] == len(ended) - 2 * ended["chargeback"].count()
    assert figures["profit"] == pytest.approx((2 * accepted["good"].cast(int) - 1).sum(), rel=0.05)
    assert any("count as they are expected to end" in str(each.message) for each in notices)
