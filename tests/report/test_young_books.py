"""What the pack says of a book whose loans are still running, against how they really end."""

import datetime as dt
import json
import subprocess
import sys

import numpy as np
import pack as simulations
import polars as pl
import pytest

from onesided import Desk, FastPLOT, Greedy, InputError, backtest, evaluate
from onesided.data.intake import to_cases
from onesided.desk import validation
from onesided.desk.desk import session_of
from onesided.metrics.pilot import pilot
from onesided.report import desk_page, version_text
from onesided.training.payoff import payoff_of

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

COLUMNS = ["score", "trade", "age", "amount"]
RULE = "trade != 'builder' and score > -1.5"


def day(month):
    return dt.date(1970, 1, 1) + dt.timedelta(18_000 + round(month * simulations.MONTH))


def loans(seed, count, first, last):
    rng = np.random.default_rng(seed)
    table = simulations.simulated(rng, count, first, last, level=-2.6)
    return table.with_columns(
        pl.col("at", "ended").floor().cast(pl.Int32).cast(pl.Date),
        id=pl.format(f"{seed}-{{}}", pl.int_range(count)),
        trade=rng.choice(["builder", "office"], count, p=[0.3, 0.7]),
        age=rng.integers(20, 80, count),
        amount=rng.choice([100, 300], count),
        profit=pl.when("bad").then(-5).otherwise(1),
    )


@pytest.fixture(scope="module")
def young(tmp_path_factory):
    """A desk that has lent for two years under approval, and all its accepts with their true ends."""
    past = loans(1, 8000, -48, 0)
    funded = past.filter(pl.col("trade") == "office", pl.col("score") > -1.5)
    done, waiting = (funded.filter((pl.col("ended") <= day(0)) == ended) for ended in (True, False))
    options = {"loss": 5, "amount": "amount", "maturity": "36m", "protected": "age"}
    policy = FastPLOT(**options, incumbent=RULE, approval=True, budget=1e6).fit(
        done[COLUMNS],
        ~done["bad"],
        ids=done["id"],
        at=done["at"],
        known_at=done["ended"],
        pending=waiting[COLUMNS],
        pending_ids=waiting["id"],
        pending_at=waiting["at"],
        rejected=past.join(funded, on="id", how="anti")[COLUMNS],
    )
    new = loans(2, 6000, 0.1, 24)
    with Desk.create(tmp_path_factory.mktemp("young") / "desk.db", policy) as desk:
        taken = waiting.clear()
        for first, last in ((0, 12), (12, 24)):
            year = new.filter(pl.col("at").is_between(day(first), day(last), "right"))
            decided = desk.decide(year[COLUMNS], ids=year["id"], at=year["at"])
            taken = pl.concat([taken, year.filter(decided.accept)])
            due = pl.concat([waiting, taken]).filter(pl.col("ended").is_between(day(first), day(last), "right"))
            desk.observe(due["id"], ~due["bad"], at=due["ended"], as_of=day(last))
            if not first:
                desk.promote(desk.train(), by="risk", note="The yearly refit")
        desk.train()
        yield desk, taken, desk.tables()


@pytest.mark.thorough
def test_the_profit_and_the_bad_rate_are_those_of_the_end(young):
    _, taken, tables = young
    whole = tables["cut_offs"].filter(choice="as decided").row(0, named=True)
    assert whole["profit_low"] < taken["profit"].sum() < whole["profit_high"]
    assert whole["profit_high"] - whole["profit_low"] < 0.6 * whole["profit"]
    assert whole["bad_rate_low"] < taken["bad"].mean() < whole["bad_rate_high"]
    assert whole["profit_so_far"] == taken.filter(pl.col("ended") <= day(24))["profit"].sum() < 0.2 * whole["profit"]


def test_the_tables_and_evaluate_agree(young):
    desk, _, tables = young
    expected = tables["cut_offs"].filter(choice="as decided")["profit"].item()
    known = evaluate(desk, "score > -99").known
    assert known.profit + known.open_profit == pytest.approx(expected)
    assert known.open_low < known.open_profit < known.open_high
    assert tables["months"]["profit"].sum() == pytest.approx(expected)
    assert tables["swap_set"]["profit"].sum() == pytest.approx(expected)
    assert tables["beyond_rule"]["profit"].sum() == pytest.approx(tables["exploring"]["profit"].sum())


@pytest.mark.thorough
def test_a_right_model_is_called_right_wherever_it_is_judged(young):
    desk, taken, tables = young
    overall = tables["ranking"].filter(period="All").row(0, named=True)
    bands = desk.status()["calibration"]
    compared = validation.comparison(session_of(desk), 1)["performance"]["active"]
    page = validation.documentation(session_of(desk), 2)
    rates = [overall["actual_bad"], 1 - np.mean([band["good_rate"][0] for band in bands])]
    rates += [compared["actual_bad"], page.new["actual_bad"], page.trained_on["actual_bad"]]
    assert rates == pytest.approx([taken["bad"].mean()] * 5, rel=0.3)
    assert overall["gini_low"] < 0.33 < overall["gini_high"]  # That of the true risks.


def test_a_good_segment_is_widened_before_its_loans_end(young):
    row = young[2]["pilot"].filter(segment="fails trade != 'builder'").row(0, named=True)
    assert row["verdict"] == "widen"
    assert row["ended"] < 0.3 * row["cases"]


def test_a_vintage_never_falls(young):
    assert young[2]["vintages"].select(pl.col("actual").diff().over("vintage", "explored").min()).item() >= 0


def test_stability_is_against_the_training_period_and_marks_the_promotion(young):
    stability = young[2]["stability"].filter(column="trade")
    assert stability["against"].unique().to_list() == ["the training period"]
    assert not stability["drifted"].any()  # The history's accepts hold no builder, but its applicants do.
    assert stability.drop_nulls("promoted")["promoted"].to_list() == [2]


def test_groups_take_the_users_bands_and_claim_nothing_of_the_declined(young):
    desk, _, _ = young
    groups = desk.tables(bands={"age": 62})["groups"]
    assert groups["group"].to_list() == ["62 and over", "under 62"]
    assert groups["cases"][0] == (loans(2, 6000, 0.1, 24)["age"] >= 62).sum()
    assert groups["good_rejected"].is_null().all()
    assert "age 62 and over" in version_text.comparison(validation.comparison(session_of(desk), None, {"age": [62]}))
    with pytest.raises(InputError, match="no protected column 'score'"):
        desk.tables(bands={"score": 0})


@pytest.mark.thorough
def test_a_months_pack_covers_its_month_with_the_whole_books_forecast(young, tmp_path):
    desk, _, tables = young
    period = ["--since", "2020-06-01", "--until", "2020-07-01", "--currency", "USD"]
    command = [sys.executable, "-m", "onesided", "report", session_of(desk).database.path, tmp_path / "june.json"]
    subprocess.run([*command, *period], check=True)
    (june,) = json.loads((tmp_path / "june.json").read_text())["months"]
    assert june == pytest.approx(tables["months"].filter(month="2020-06").row(0, named=True))
    with pytest.raises(InputError, match="No decision falls in that period"):
        desk.tables(since="2030-01-01")


def test_the_first_screen_gives_the_verdict(young):
    top = desk_page.page(young[0], currency="$").partition("<h2>")[0]
    assert "The book is expected to earn $" in top
    assert (top.count('class="value"'), top.count("<svg")) == (5, 1)


def test_referrals_overrides_and_take_up_are_counted_and_have_no_cap(tmp_path):
    past = loans(1, 500, -60, -40)
    policy = Greedy(loss=0.1, amount="amount", incumbent="score > 0", must_refer={"old": "age > 70"}, protected="trade")
    policy.configure(keep_incumbent=True, must_reject={"low": "score < -1"})
    cases = pl.DataFrame(
        {"score": [1.0, 1.0, -0.5, -2.0], "trade": "office", "age": [30, 75, 30, 30], "amount": [1, 2, 4, 8]}
    )
    with Desk.create(tmp_path / "desk.db", policy.fit(past[COLUMNS], ~past["bad"])) as desk:
        desk.decide(cases, ids=list("abcd"), at="2024-01-05")
        desk.record(None, [True, True], ids=["b", "d"], at="2024-01-06")
        desk.withdraw(["a"])
        tables = desk.tables()
    counts = tables["months"].select("decided", "accepted", "taken_up", "referred", "overridden", "amount").row(0)
    assert counts == (4, 4, 3, 1, 1, 14)
    routes = tables["beyond_rule"].select("route", "capped", "open_amount").rows()
    assert routes == [("explored, with the model sure", True, 4), ("override", False, 8)]
    assert tables["groups"]["overridden_to_accept"].to_list() == [1]


def test_an_open_loan_is_valued_by_the_endings_that_are_left():
    terms = {"amount": 1000, "interest": 0.12, "term": 36, "gain": 1, "loss": 1, "recovery": 0.0}
    payoff = payoff_of(dict.fromkeys(["cost_of_funds", "fee", "cost_per_loan"]) | terms, {})
    cases = to_cases(pl.DataFrame({"x": [0.0, 0.0]}))
    gain, loss = payoff.if_still_open(cases, np.array([0, 36 * simulations.MONTH]))
    instalment = 1000 * 0.01 / (1 - 1.01**-36)
    assert (gain[0], loss[0]) == pytest.approx([each[0] for each in payoff.gain_and_loss(cases)])
    assert gain[1] == pytest.approx(36 * instalment - 1000, abs=0.01)
    assert -loss[1] == pytest.approx(33 * instalment - 1000, abs=0.01)  # A default shows three months late.


@pytest.mark.slow
@pytest.mark.parametrize(("history", "count", "month", "at_most"), [(8000, 2000, 18, 0.99), (0, 4000, 30, 1)])
def test_the_interval_of_the_final_profit_holds_the_truth(history, count, month, at_most):
    """The interval allows for a vintage that defaults later than earlier ones. These do not, so it is wide for them."""
    held = [simulations.holds_the_truth(seed, history, count, month)[0] for seed in range(100)]
    assert 0.9 <= np.mean(held) <= at_most


@pytest.mark.slow
def test_three_years_of_monthly_looks_at_a_segment_that_breaks_even_seldom_give_a_verdict():
    found = [simulations.first_verdict(seed, 20, 1 / 6)[0] for seed in range(100)]
    assert max(found.count("widen"), found.count("stop")) <= 5


@pytest.mark.parametrize(("bad_rate", "verdict"), [(0.06, "widen"), (0.35, "stop")])
def test_a_clear_segment_gets_its_verdict_in_about_the_month_that_was_foretold(bad_rate, verdict):
    rng = np.random.default_rng(0)
    timing = simulations.as_of(simulations.simulated(rng, 4000, -60, 0), 0).timing
    level = -2.2 + simulations.off_for(bad_rate)
    tried = simulations.simulated(rng, 720, 0, 36, level=level)
    rows = [next(pilot(simulations.as_of(tried, month, known_timing=timing, explored=True))) for month in range(3, 36)]
    verdicts = [row["verdict"] for row in rows]
    assert verdicts[0] == "wait"
    assert set(verdicts) == {"wait", verdict}
    foretold = dt.date.fromisoformat(rows[0]["known_by"] + "-15")
    assert abs(foretold - day(3 + verdicts.index(verdict))) < dt.timedelta(270)


def as_of(table, month):
    """The export of these loans at that month, with nothing of how the open ones end."""
    has_ended = pl.col("ended") <= day(month)
    status = pl.when(~has_ended).then(pl.lit("open")).when("bad").then(pl.lit("lost")).otherwise(pl.lit("paid"))
    known = pl.when(has_ended).then(pl.col("ended", "profit"))
    return table.select(*COLUMNS, "at", known, status=status)


LOAN_FILE = {"target": "status", "good": "paid", "bad": "lost", "open": "open", "policy": "greedy", "jobs": 1}
DATED = {"date": "at", "outcome_date": "ended", "maturity": "36m", "batch": 500, "seeds": 2}


@pytest.mark.thorough
def test_a_backtest_counts_open_loans_as_they_will_end():
    table = loans(3, 6000, -60, 0).with_columns(pl.col("at").dt.truncate("3mo"))
    result = backtest(as_of(table, 0).drop("profit"), **LOAN_FILE, **DATED, loss=5, history=day(-24), incumbent=RULE)
    decided = table.filter(pl.col("at") >= day(-24))
    everyone = result.policies["accept-all"]
    assert everyone["profit_so_far"] < 0.2 * decided["profit"].sum()
    assert everyone["profit"] == pytest.approx(decided["profit"].sum(), rel=0.2)
    assert everyone["bad_rate"] == pytest.approx(decided["bad"].mean(), rel=0.2)

    beyond_the_rule = decided.filter((pl.col("trade") == "builder") | (pl.col("score") <= -1.5))
    gap = result.difference("accept-all", "incumbent")
    assert 0 < gap.low < beyond_the_rule["profit"].sum() < gap.high
    in_the_pack = result.tables()["cut_offs"].filter(choice="today's rule")["profit"].item()
    assert in_the_pack == pytest.approx(result.policies["incumbent"]["profit"])


@pytest.mark.thorough
def test_stakes_that_ended_vintages_show_wrong_are_corrected():
    table = loans(4, 6000, -72, 0).with_columns(pl.col("at").dt.truncate("3mo"))
    result = backtest(as_of(table, 0), **LOAN_FILE, **DATED, gain=2, loss=4, profit="profit", history=day(-24))
    decided = table.filter(pl.col("at") >= day(-24))
    assert result.policies["accept-all"]["profit"] == pytest.approx(decided["profit"].sum(), rel=0.2)


def test_a_backtest_gives_no_verdict_on_open_loans_without_dates():
    result = backtest(as_of(loans(5, 1500, -60, 0), 0).drop("at", "ended", "profit"), **LOAN_FILE, loss=5, seeds=1)
    assert "No verdict can be given" in result.to_html()
