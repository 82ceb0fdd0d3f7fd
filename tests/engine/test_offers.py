"""Starter amounts: what is offered, reserved, learned and reported."""

import numpy as np
import polars as pl
import pytest

import onesided
from onesided import FastPLOT, InputError, Notice
from onesided.policies.base import view_of

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")
STAKES = {"gain": "0.2 * amount", "loss": "0.5 * amount + 100", "amount": "amount", "incumbent": "trade != 'builder'"}


def applicants(count, seed=0):
    rng = np.random.default_rng(seed)
    trade = rng.choice(["office", "builder"], count)
    return pl.DataFrame({"score": rng.normal(size=count), "trade": trade, "amount": rng.choice([2e3, 1e4], count)})


def lender(**options):
    past = applicants(1500).filter(trade="office")
    return FastPLOT(**STAKES | options).fit(past, np.arange(len(past)) % 15 > 0)


def case(trade, amount):
    return {"score": 1.0, "trade": trade, "amount": amount}


@pytest.mark.parametrize("size", ["min(amount, 2500)", 2500])
def test_a_trial_is_offered_less_and_its_reserve_and_stakes_follow(size):
    policy = lender(trial_amount=size, budget=10_000)
    made = policy.decide([case("office", 1e4), case("builder", 1e4), case("builder", 2e3)], ids=["a", "b", "c"])
    assert made.amount.tolist() == [10_000, 2500, 2000]
    assert policy.budget_left == 10_000 - 4500
    assert made.expected_profit[1] == pytest.approx(made.p_good[1] * 500 - (1 - made.p_good[1]) * 1350)
    policy.observe(["b"], [False])
    assert policy.budget_left == 10_000 - 2000 - 1350


def test_a_request_that_the_budget_cannot_cover_can_still_be_tried_small():
    assert lender(budget=3000).decide(case("builder", 1e4)).amount == 0
    assert lender(budget=3000, trial_amount=2500).decide(case("builder", 1e4)).amount == 2500


def test_the_model_learns_from_what_was_lent_and_a_saved_policy_keeps_both(tmp_path):
    policy = lender(trial_amount=2500)
    policy.decide(case("builder", 1e4), ids="a")
    policy.save(tmp_path / "policy")
    store = view_of(onesided.load(tmp_path / "policy")).store
    assert (store.cases.column("amount")[-1], store["requested"][-1]) == (2500, 10_000)


def test_a_reduced_offer_has_reasons_and_a_full_one_has_none():
    reasons = lender(trial_amount=2500).explain([case("builder", 1e4), case("builder", 2e3)]).reasons
    assert [list(map(str, each)) for each in reasons] == [["today's rule requires: trade != 'builder'"], []]


def test_every_hard_rule_that_holds_is_a_reason():
    rules = {"large": "amount > 5000", "small": "amount < 10", "trade": "trade == 'builder'"}
    (reasons,) = lender(must_reject=rules, must_refer={"high": "score > 0"}).explain(case("builder", 1e4)).reasons
    assert [reason.name for reason in reasons] == ["large", "trade"]


def test_a_record_resizes_a_trial_within_the_budget():
    policy = lender(trial_amount=2500, budget=6000)
    policy.decide(case("builder", 1e4), ids="a")
    policy.record(case("builder", 1e4), True, ids="a")
    assert policy.budget_left == 3500
    policy.record(case("builder", 1e4), True, ids="a", amount=5000)
    assert policy.budget_left == 1000
    with pytest.raises(InputError, match="too little of the budget is left for that amount"):
        policy.record(case("builder", 1e4), True, ids="a", amount=10_000)
    policy.record(case("builder", 4000), True, ids="a")
    assert policy.budget_left == 2000
    policy.observe("a", False)
    assert policy.budget_left == pytest.approx(6000 - 2100)
    with pytest.raises(InputError, match="has ended, so its amount cannot be changed"):
        policy.record(case("builder", 1e4), True, ids="a", amount=100)


def test_a_policy_says_that_it_keeps_no_names_or_reasons():
    with pytest.warns(Notice, match="A Desk keeps them"):
        lender().record(case("office", 1e4), False, by="desk 4")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FastPLOT(trial_amount=100).decide(case("builder", 1e4)), "trial_amount needs the option amount"),
        (lambda: lender(trial_amount="0 * amount").decide(case("builder", 1e4)), "An offer must be above 0"),
        (lambda: FastPLOT().record(case("office", 1e4), True, amount=5), "amount needs the option amount"),
        (lambda: lender().record(case("office", 1e4), True, amount=-5), "must be above 0"),
        (lambda: lender().record(case("office", 1e4), False, amount=5), "Record a counter-offer as an accept"),
    ],
)
def test_offers_that_make_no_sense_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_backtest_scales_real_profits_to_the_offer_and_says_so():
    table = applicants(1500).with_columns(paid=np.arange(1500) % 10 > 0)
    table = table.with_columns(earned=pl.when("paid").then(0.17).otherwise(-0.4) * pl.col("amount"))
    options = STAKES | {"loss": "0.5 * amount", "trial_amount": 2500, "budget": 50_000, "seeds": 1}
    result = onesided.backtest(table, target="paid", good=True, profit="earned", policy="fast-plot", **options)
    (book,) = result.books["fast-plot"]
    rows = table[book["row"]]
    lent = np.where(book["explored"], rows["amount"].clip(upper_bound=2500), rows["amount"]) * book["accept"].to_numpy()
    assert (rows["amount"].filter(book["explored"]) > 2500).any()
    figures = result.policies["fast-plot"]
    assert figures["lent"] == pytest.approx(lent.sum())
    assert figures["profit"] == pytest.approx(lent @ np.where(rows["paid"], 0.17, -0.4))
    assert figures["worst_loss"] <= 50_000
    assert result.tables()["exploring"]["profit"].sum() == pytest.approx(figures["explored_profit"])
    assert "This assumes that the smaller amount" in result.setting
