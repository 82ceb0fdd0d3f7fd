"""Rules, protected groups, the audit and the file of settings."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from helpers import Shares, loans, stream
from scipy import stats

import onesided
from onesided import PLOT, EpsilonGreedy, FastPLOT, Greedy, InputError, Notice, good_turned_away

PAST, REPAID = loans(600, seed=1)
CASES, GOOD = loans(400, seed=2)
TABLE = CASES.with_columns(good=GOOD)
RUN = {"target": "good", "good": True, "policy": "greedy", "seeds": 2, "jobs": 1, "loss": 2}


@pytest.mark.parametrize("make", [FastPLOT, PLOT, EpsilonGreedy])
def test_rules_beat_the_model_and_rejection_beats_acceptance(make):
    rules = {"must_reject": {"poor": "income < 25000", "east": "region == 'east'"}, "must_accept": "staff: score < 600"}
    policy = make(loss=4, budget=0, audit_rate=0.5, **rules).fit(PAST, REPAID)
    decided = pl.concat([CASES, policy.decide(CASES).to_frame()], how="horizontal")
    income, east = pl.col("income"), pl.col("region") == "east"
    expected = (
        pl.when(income < 25_000)
        .then(pl.lit("poor"))
        .when(east)
        .then(pl.lit("east"))
        .when(income.is_null())
        .then(pl.lit("poor (an empty cell leaves it undecided)"))
        .when(pl.col("score") < 600)
        .then(pl.lit("staff"))
    )
    ruled = decided.with_columns(expected=expected).drop_nulls("expected")
    assert ruled["expected"].n_unique() == 4
    assert (ruled["settled_by"] == ruled["expected"]).all()
    assert (ruled["accept"] == (ruled["expected"] == "staff")).all()
    assert (ruled["p_accept"] == ruled["accept"]).all()
    assert not decided["explored"].any()
    assert policy.budget_left == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"must_reject": {"young": "agee < 18"}}, "no column 'agee'"),
        ({"must_accept": {"all": "1 > 0"}}, "names no column"),
        ({"must_reject": {"budget": "score < 1"}}, "is taken"),
        ({"must_reject": ["a: score < 1", "a: score < 2"]}, "distinct names"),
        ({"protected": "regoin"}, "Did you mean 'region'"),
        ({"protected": "score", "prior": "score / 1000"}, "prior uses the protected column"),
    ],
)
def test_a_guard_that_cannot_work_is_refused_at_the_start(options, message):
    with pytest.raises(InputError, match=message):
        FastPLOT(**options).fit(PAST, REPAID)


def test_a_protected_column_never_reaches_the_model():
    policy, blind = FastPLOT(protected="region").fit(PAST, REPAID), FastPLOT().fit(PAST.drop("region"), REPAID)
    expected = stream(blind, CASES.drop("region"), GOOD)
    assert stream(policy, CASES, GOOD).equals(expected)
    assert len(policy.decide(CASES.drop("region"))) == len(CASES)


def test_the_figures_of_groups_are_those_counted_by_hand():
    table = TABLE.with_columns(
        sex=pl.Series(np.where(np.arange(400) < 30, None, np.resize(["f", "m", "m"], 400)).tolist())
    )
    result = onesided.backtest(table, **RUN | {"seeds": 1, "protected": "sex", "incumbent": "score > 680"})
    book, groups = result.books["greedy"][0], result.groups["greedy"]["sex"]
    women, men = (book.filter(table["sex"][book["row"]] == sex) for sex in "fm")
    interval = stats.binomtest(women["accept"].sum(), len(women)).proportion_ci(method="wilson")
    assert groups["f"]["accept_rate"] == pytest.approx([women["accept"].mean(), *interval])
    rates = [women["accept"].mean(), men["accept"].mean()]
    assert groups["f"]["ratio_to_highest"][0] == pytest.approx(rates[0] / max(rates))
    assert groups["f"]["share_of_exploration"][0] == pytest.approx(women["explored"].sum() / book["explored"].sum())
    assert groups["f"]["bad_rate"][0] == pytest.approx(1 - women.filter("accept")["good"].mean())
    assert groups["f"]["good_rejected"] == women.filter(~pl.col("accept"))["good"].sum()
    assert {name: group["small"] for name, group in groups.items()} == {"(empty)": True, "f": False, "m": False}
    assert "do not show that any law" in " ".join(str(result).split())


def test_a_proxy_for_a_protected_column_is_reported():
    table = TABLE.with_columns(age=(pl.col("score") / 10).round())
    with pytest.warns(Notice, match="predict the protected column 'age' well") as caught:
        result = onesided.backtest(table, protected="age", history=0.6, **RUN)
    assert len(caught) == 1
    assert len(result.groups["greedy"]["age"]) == 4
    with pytest.warns(Notice, match="protected column 'age'"):
        Greedy(protected="age").fit(table.drop("good"), GOOD)


def rejecting(**options):
    past = [{"kind": "weak", "card": "0"}] * 30
    return Greedy(model=Shares("kind"), loss=4, **options).fit(past, np.arange(30) < 10)


def test_the_audit_accepts_at_its_rate_and_within_the_budget():
    cases = [{"kind": "weak", "card": "1"}] * 4000
    decisions = rejecting(audit_rate=0.1).decide(cases)
    assert decisions.accept.mean() == pytest.approx(0.1, abs=0.015)
    assert (decisions.p_accept == 0.1).all()
    assert (decisions.explored == (decisions.settled_by == "audit")).all()
    capped = rejecting(audit_rate=0.1, budget=40).decide(cases)
    assert capped.accept.sum() == 10
    assert capped.p_accept == pytest.approx(np.full(4000, 10 / 4000))


def test_trying_again_buys_no_second_draw(tmp_path):
    policy = rejecting(audit_rate=0.2, audit_by="card")
    cases = [{"kind": "weak", "card": 4000_0000_0000_0000_1 + i} for i in range(500)] + [{"kind": "weak", "card": None}]
    first = policy.decide(cases)
    policy.save(tmp_path / "policy")
    again = onesided.load(tmp_path / "policy", model=Shares("kind")).decide(cases[::-1])
    assert (first.accept == again.accept[::-1]).all()
    assert first.accept.mean() == pytest.approx(0.2, abs=0.05)
    assert first.p_accept[-1] == 0


@pytest.mark.parametrize("by", [None, "card"])
@pytest.mark.slow
def test_the_interval_for_good_cases_turned_away_covers_the_truth(by):
    covered = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        card = rng.integers(250, size=800)
        good = rng.random(800) < rng.choice([0.05, 0.7], 250)[card]
        cases = pl.DataFrame({"kind": "weak", "card": card})
        book = rejecting(audit_rate=0.15, audit_by=by, seed=seed).decide(cases).to_frame()
        found = good_turned_away(book.with_columns(card=card, good=pl.when("accept").then(pl.Series(good))), by=by)
        covered.append(found.low <= good[~book["accept"].to_numpy()].sum() <= found.high)
    assert 0.91 <= np.mean(covered) <= 1
    assert found.high - found.low < 0.45 * found.rejected


def test_nothing_is_claimed_of_cases_that_had_no_chance():
    cases = [{"kind": "weak", "card": str(i)} for i in range(100)]
    book = rejecting(audit_rate=0.5, must_reject="card < 45").decide(cases).to_frame().with_columns(good=None)
    found = good_turned_away(book)
    assert (found.estimate, found.no_chance) == (None, 45)
    assert "nothing is known of those" in str(found)


SETTINGS = """
target = "good"
good = true
loss = 4
budget = 20
explore-floor = 0.3
incumbent = "score > 680"
policy = ["fast-plot"]
seeds = 2
jobs = 1

[must_reject]
"no score" = "score < 550"
"""


@pytest.mark.thorough
def test_one_file_of_settings_serves_the_backtest_and_the_policy(tmp_path):
    (path := tmp_path / "lending.toml").write_text(SETTINGS, encoding="utf-8-sig", newline="\r\n")
    TABLE.write_csv(tmp_path / "loans.csv")
    arguments = [sys.executable, "-m", "onesided", "backtest", tmp_path / "loans.csv", "--settings", path, "--json"]
    shown = json.loads(subprocess.check_output([*arguments, "--budget", "8"], stderr=subprocess.DEVNULL))
    assert shown == onesided.backtest(TABLE, settings=path, budget=8).to_dict() | {"setting": shown["setting"]}
    figures = shown["policies"]["fast-plot"]
    assert (figures["peak_exposure"], figures["refused_for_budget"] > 0) == (8, True)
    assert 0 < figures["worst_loss"] <= 8
    both = FastPLOT.from_settings(path, must_reject="east: region == 'east'").fit(TABLE, GOOD)
    assert (list(both.must_reject), both._planner.store.schema.names) == (
        ["no score", "east"],
        ("score", "income", "region"),
    )
    policy = FastPLOT.from_settings(path, seed=3)
    assert (policy.budget, policy.must_reject, policy.seed) == (20, {"no score": "score < 550"}, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [("budgt = 5", "Did you mean 'budget'"), ("budget = 'all'", "budget must be"), ("delay = 90d", "not valid TOML")],
)
def test_a_bad_setting_is_refused_by_name(text, message, tmp_path):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(InputError, match=f"a.toml.*{message}"):
        onesided.backtest(TABLE, settings=tmp_path / "a.toml")


def test_the_worst_loss_counts_outcomes_that_come_after_the_last_decision():
    table = TABLE.with_columns(good=pl.col("score") > 660)
    options = {"incumbent": "score > 660", "budget": 20, "delay": 1000, "policy": "epsilon-greedy", "history": 0.2}
    with pytest.warns(Notice):
        figures = onesided.backtest(table, **RUN | options).policies["epsilon-greedy"]
    assert figures["worst_loss"] == -figures["explored_profit"] > 0
