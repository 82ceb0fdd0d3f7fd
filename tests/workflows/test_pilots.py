"""Exploring with late outcomes: what an outcome is worth, early signals, a paced budget, and the plan of a pilot."""

import copy
import json
from functools import partial

import numpy as np
import offers
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from scipy.special import expit

import onesided
from onesided import Desk, FastPLOT, Greedy, InputError, Network
from onesided.data.intake import to_cases
from onesided.policies.fast_plot.tuning import RuleTuning
from onesided.policies.fast_plot.value import weighed
from onesided.studies.pilot import plan_pilot

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

START, TODAY = np.datetime64("2018-01-01"), np.datetime64("2021-12-31")
COLUMNS = ["x", "trade", "amount"]


def applicants(count, seed, *, first=0, days=1460, handicap=0.0, term=720):
    """Builders are `handicap` logits worse. Most loans that will go bad have missed a payment by day 20."""
    rng = np.random.default_rng(seed)
    x, builder, made = rng.normal(size=count), rng.random(count) < 0.3, np.sort(first + rng.integers(days, size=count))
    good = rng.random(count) < expit(2.3 + x - handicap * builder)
    ended = made + np.where(good, term, term * rng.beta(3, 3, count)).astype(int)
    columns = {"x": x, "trade": np.where(builder, "builder", "other"), "amount": rng.choice([50, 100, 200], count)}
    truth = {"good": good, "made": START + made, "ended": START + ended}
    missed = rng.random(count) < np.where(good, 0.04, 0.7)
    return pl.DataFrame({"id": [f"{seed}-{i}" for i in range(count)], **columns, **truth, "missed": missed})


PAST = applicants(6000, 0)
FUNDED, REJECTED = PAST.filter(trade="other"), PAST.filter(trade="builder")
MONEY = {"gain": "0.1 * amount", "loss": "0.5 * amount", "maturity": "720d"}


def lender(make=FastPLOT, funded=FUNDED, signals=None, **options):
    done, waiting = funded.filter(pl.col("ended") <= TODAY), funded.filter(pl.col("ended") > TODAY)
    told = funded.filter(pl.col("made") + pl.duration(days=20) <= TODAY)
    past = (
        {"signals": told.select(signals), "signal_ids": told["id"], "signal_at": told["made"].dt.offset_by("20d")}
        if signals
        else {}
    )
    return make(**MONEY | options).fit(
        done[COLUMNS],
        done["good"],
        ids=done["id"],
        at=done["made"],
        known_at=done["ended"],
        pending=waiting[COLUMNS],
        pending_ids=waiting["id"],
        pending_at=waiting["made"],
        rejected=REJECTED[COLUMNS],
        **past,
    )


def explored_builders(policy, amount=100):
    cases = pl.DataFrame({"x": np.linspace(-2, 0, 100), "trade": "builder", "amount": amount})
    return sum(policy.decide(case, at=TODAY, shadow=True).explored[0] for case in cases.to_dicts())


def value_of(valuation, z, spread, logit):
    """The value of one case's outcome. At its break-even, all of that goes to its priority."""
    products = (z, spread, spread, spread @ valuation.matrix)
    return weighed((logit, logit, np.ones(1)), products, (0.0, 0.0), valuation.scales(RuleTuning()))[2].item()


def test_an_outcome_is_worth_less_the_later_it_comes():
    def worth(term):
        policy = lender(funded=applicants(6000, 0, term=term).filter(trade="other"), maturity=f"{term}d")
        state, case = (
            policy._planner.state,
            policy._planner.reader.cases({"x": -0.7, "trade": "builder", "amount": 100}),
        )
        z = state.model.basis(case)
        spread = z @ state.memory.pending.base
        return value_of(state.memory.value, z, spread, state.model.logit(case))

    assert worth(20) > 1.5 * worth(1400) > 0


def test_small_cases_are_explored_before_large_ones_that_teach_the_same():
    policy = lender(drop="amount")
    assert explored_builders(policy, 20) > 1.5 * explored_builders(policy, 5000)


def test_the_value_of_an_outcome_is_the_profit_that_it_adds_to_later_decisions():
    """Against the definition: draw the truth from the posterior, and see what a little less variance would earn."""
    cases, good = [{"group": "a"}] * 40, np.arange(40) < 21
    state = FastPLOT(_tuning=RuleTuning(worth=1, learned_anyway=0, tail=3**0.5 / np.pi)).fit(cases, good)._planner.state
    z, f = state.model.basis(to_cases(cases[:1])), state.model.logit(to_cases(cases[:1]))
    spread = z @ state.model.covariance()
    variance = np.vecdot(spread, z)
    learned = variance**2 * 0.25 / (1 + 0.25 * variance)

    def profit(known):  # Of 40 more cases with stakes of 2, decided once so much of the variance is resolved.
        means = f + np.sqrt(known) * np.random.default_rng(0).logistic(scale=3**0.5 / np.pi, size=10**6)
        return 40 * 2 * 0.25 * means.clip(0).mean()

    exact = profit(variance) - profit(variance - learned)
    assert value_of(state.memory.value, z, spread, f) == pytest.approx(exact, rel=0.3)


def builders_risk_after(signals, handicap):
    """The estimate for a typical builder, seven weeks into a pilot of 600 of them."""
    policy = lender(Greedy, FUNDED.with_columns(noise=pl.int_range(pl.len()) % 7), signals)
    pilot = applicants(2000, 1, first=1461, days=30, handicap=handicap)
    pilot = pilot.with_columns(noise=pl.int_range(pl.len()) % 7)
    policy.record(pilot[COLUMNS], np.ones(len(pilot)), ids=pilot["id"], at=pilot["made"])
    if signals:
        policy.signal(pilot["id"], pilot.select(signals), at=pilot["made"].dt.offset_by("20d"))
    due = pl.concat([FUNDED, pilot.drop("noise")]).filter(pl.col("ended").is_between(TODAY, TODAY + 52, "right"))
    policy.observe(due["id"], due["good"], at=due["ended"])
    policy.train()
    pilot = pilot.filter(trade="builder")
    return policy.predict_proba(pilot[COLUMNS])[:, 0].mean(), 1 - pilot["good"].mean()


@pytest.mark.parametrize("handicap", [0, 1.5])
@pytest.mark.thorough
def test_signals_show_a_segments_risk_long_before_its_outcomes(handicap):
    estimate, truth = builders_risk_after("missed", handicap)
    assert estimate == pytest.approx(truth, abs=0.06)
    if handicap:
        assert builders_risk_after(None, handicap)[0] < truth - 0.12


def test_signals_of_pure_noise_change_nothing():
    assert builders_risk_after("noise", 1.5) == pytest.approx(builders_risk_after(None, 1.5), abs=0.01)


@pytest.mark.thorough
def test_a_signal_is_no_outcome_frees_no_budget_and_survives_a_restart(tmp_path):
    new = applicants(200, 2, first=1461, days=1)
    policy = lender(signals="missed", incumbent="trade == 'other'", budget=1000)
    with Desk.create(tmp_path / "desk.db", policy) as desk:
        for each in (policy, desk):
            accept = each.decide(new[COLUMNS], ids=new["id"], at=TODAY + 1).accept
            left, accepted = each.budget_left, new.filter(accept)
            each.signal(accepted["id"], accepted.select("missed", calls=1), at=TODAY + 60)
            each.observe([], [], at=TODAY + 61)
            assert each.budget_left == left < 1000
        assert desk.signal(accepted["id"], accepted.select("missed", calls=1), at=TODAY + 60) == 0
        assert desk.status()["observed"] == 0
    policy.save(tmp_path / "policy")
    with Desk.open(tmp_path / "desk.db") as desk:
        assert desk.verify() == []
        first, *others = (
            each.decide(new[COLUMNS], at=TODAY + 99) for each in (policy, desk, onesided.load(tmp_path / "policy"))
        )
    for other in others:
        assert_frame_equal(first.to_frame(), other.to_frame())


@pytest.mark.parametrize(
    ("options", "id", "at", "message"),
    [
        ({"model": Network()}, "a", "2024-02-01", "need one of our scorecards"),
        ({"maturity": "1y"}, "b", "2024-02-01", "'b' is not an accepted case"),
        ({"maturity": "1y"}, "a", "2023-02-01", "from before it was accepted"),
    ],
)
def test_bad_signals_are_refused(options, id, at, message):
    policy = Greedy(**options)
    policy.decide({"x": 1}, ids="a", at="2024-01-01")
    with pytest.raises(InputError, match=message):
        policy.signal(id, {"late": 30}, at=at)


@pytest.mark.thorough
def test_a_backtest_uses_no_signal_before_its_date():
    table, cut = applicants(3000, 3, handicap=1.5), START + 1200
    signals = table.select("id", "missed", made=pl.col("made").dt.offset_by("20d"))
    flipped = signals.with_columns(missed=pl.col("missed") ^ (pl.col("made") >= cut))
    options = {"target": "good", "good": True, "id": "id", "date": "made", "outcome_date": "ended", "drop": "missed"}
    options |= {"history": 0.6, "policy": "greedy", "seeds": 1, "jobs": 1, **MONEY}
    true, false = (onesided.backtest(table, signals=each, **options).books["greedy"][0] for each in (signals, flipped))
    early = true["date"].to_numpy() <= cut
    assert_array_equal(true["p_good"].filter(early), false["p_good"].filter(early))
    assert not np.allclose(true["p_good"].filter(~early), false["p_good"].filter(~early))


def pilot(policy, seed, handicap=0.0):
    """A year of weekly decisions and monthly outcomes. Returns the explored applicants."""
    new, parts = applicants(1500, seed, first=1461, days=365, handicap=handicap), []
    book = FUNDED.filter(pl.col("ended") > TODAY)
    for week, (_, part) in enumerate(new.group_by(pl.col("made").dt.truncate("1w"), maintain_order=True)):
        if week % 13 == 12:
            due = book.filter(pl.col("ended") < part["made"][0])
            policy.observe(due["id"], due["good"], at=due["ended"])
        decided = policy.decide(part[COLUMNS], ids=part["id"], at=part["made"])
        book, parts = pl.concat([book, part.filter(decided.accept)]), [*parts, part.filter(decided.explored)]
    return pl.concat(parts)


@pytest.mark.thorough
def test_a_paced_budget_lasts_the_year_and_is_spent():
    guards = {"incumbent": "trade == 'other'", "budget": 3000}
    at_once, paced = (pilot(lender(**guards, budget_pace=pace), 4) for pace in (None, "12m"))
    quarters = paced.group_by(pl.col("made").dt.quarter()).agg(pl.sum("amount") / 2)["amount"]
    assert_allclose(quarters, 750, rtol=0.4)
    assert len(quarters) == 4
    assert at_once["made"].dt.month().median() <= 2
    assert 2500 < quarters.sum() <= 3000


def test_a_pace_needs_a_budget_and_dates():
    with pytest.raises(InputError, match="budget_pace needs a budget"):
        FastPLOT(budget_pace="12m")
    with pytest.raises(InputError, match="Pass them in at="):
        FastPLOT(budget=5, budget_pace="12m").decide({"x": 1})


def planned(budgets="3000", **options):
    status = pl.when(pl.col("ended") > TODAY).then(pl.lit("open")).otherwise(pl.col("good").cast(pl.String))
    funded = FUNDED.select(*COLUMNS, "made", ended=pl.when(pl.col("ended") <= TODAY).then("ended"), status=status)
    options |= {
        "target": "status",
        "good": "true",
        "bad": "false",
        "open": "open",
        "date": "made",
        "outcome_date": "ended",
    }
    return plan_pilot(funded, REJECTED.select(*COLUMNS, "made"), budgets, MONEY | options)


@pytest.mark.slow
def test_a_plan_foretells_real_pilots():
    guards = {"incumbent": "trade == 'other'", "budget_pace": "12m"}
    (plan,) = planned(**guards).to_dict()["pilots"]
    low, high = plan["assumptions"]["as_the_model_expects"]["profit_range"]
    fitted = lender(**guards, budget=3000)
    pilots = [pilot(copy.deepcopy(fitted), seed) for seed in range(10, 30)]
    profits = np.array([each["amount"].to_numpy() @ np.where(each["good"], 0.1, -0.5) for each in pilots])
    assert ((low <= profits) & (profits <= high)).mean() >= 0.7
    assert high - low < 5 * profits.std()
    assert plan["explored"] == pytest.approx(np.mean([len(each) for each in pilots]), rel=0.25)
    assert plan["exposure"] <= plan["worst_loss"] <= 3000
    assert plan["segments"][0]["segment"].startswith("fails trade == 'other'")


def test_a_plan_states_its_assumptions_and_a_larger_budget_tells_sooner():
    plan = planned("200,100000", seeds=1, months=24, loss="0.3 * amount")
    small, large = json.loads(json.dumps(plan.to_dict(), allow_nan=False))["pilots"]
    assert small["shows_by_month"] is None
    assert 6 < large["shows_by_month"] < 48
    expected, doubled = (large["assumptions"][name]["bad_rate"] for name in ("as_the_model_expects", "twice_as_bad"))
    assert doubled == pytest.approx(2 * expected, rel=0.01)
    assert "each line is an assumption" in " ".join(str(plan).split())
    with pytest.raises(InputError, match="write 1000 and not 1,000"):
        planned("100,000")


def test_signals_may_have_any_names_and_a_repeat_within_a_call_counts_once(tmp_path):
    funded = FUNDED.with_columns(pl.col("missed").cast(pl.Int8), noise=pl.int_range(pl.len()) % 7)
    policy = lender(
        Greedy, funded.with_columns(pl.col("missed").alias("mean missed")), ["missed", "mean missed", "noise"]
    )
    policy.record(FUNDED[COLUMNS][:1], [True], ids=["new"], at=TODAY)
    with Desk.create(tmp_path / "desk.db", policy) as desk:
        assert desk.signal(["new", "new"], pl.DataFrame({"missed": [1, 1]}), at=TODAY + 30) == 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::onesided.Notice")
def test_starter_amounts_bring_the_verdict_on_a_good_segment_sooner():
    verdict, month, trials = offers.month_of_verdict(0, offers.STARTER)
    assert verdict == "widen"
    with offers.pilot(0, None, partial(offers.risk, builders=-2.4)) as in_full:
        row = in_full.until_verdict(month)
    assert row["verdict"] == "wait"
    assert trials > 2 * row["cases"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::onesided.Notice")
def test_a_verdict_on_small_loans_does_not_widen_to_large_ones_that_lose():
    assert offers.next_steps(0) == ("try larger amounts, or the full request", "stop the trials")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::onesided.Notice")
def test_the_intervals_hold_for_a_whole_segment_while_the_model_learns_that_it_is_bad():
    held = [offers.intervals_hold(seed, offers.STARTER, -0.9, 12) for seed in range(6)]
    verdicts, evaluations, _ = np.sum(held, axis=0)
    assert verdicts == 6
    assert evaluations >= 5


@pytest.mark.filterwarnings("ignore::onesided.Notice")
@pytest.mark.parametrize(("cost", "expected"), [(0, "widen"), (270, "wait"), (700, "stop")])
@pytest.mark.thorough
def test_the_verdict_follows_the_trials_real_profits_and_not_their_stated_stakes(cost, expected):
    with offers.pilot(0, offers.STARTER, partial(offers.risk, builders=-3), budget=1e8) as run:
        new = offers.applicants(run.rng, 1500, 0)
        made = run.desk.decide(new[offers.COLUMNS], ids=[f"new-{i}" for i in range(1500)], at=offers.FIRST_DAY)
        good = run.rng.random(1500) > 0.05
        profit = made.amount * np.where(good, offers.GAIN, -offers.LOSS) - cost
        lent = made.accept
        run.desk.observe(made.ids[lent], good[lent], profit=profit[lent], at=offers.FIRST_DAY + offers.TERM)
        row = run.verdict()
    assert row["verdict"] == expected
    assert row["profit_per_case_low"] < profit[made.explored].mean() < row["profit_per_case_high"]
