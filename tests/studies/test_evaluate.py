"""What `evaluate` says of a rule, against simulations in which every outcome is known."""

import datetime as dt
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from helpers import dated_loans, loans
from scipy.special import expit

import onesided
from onesided import Desk, Greedy, InputError

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

FILE = {"target": "status", "good": "paid", "bad": "lost", "loss": 3}
DATED = {"date": "made", "outcome_date": "ended", "maturity": "360d", "open": "open"}


def logged(seed, *, rate=0.15, young=False):
    """Today's rule takes x > 0, and an audit some of those down to -1.5. The logged model is too kind."""
    rng, book = np.random.default_rng(seed + 1000), dated_loans(3000, seed)
    x = book["x"].to_numpy()
    chance = np.select([x > 0, x > -1.5], [1, rate], 0)
    accept, still_open = rng.random(3000) < chance, (book["ended"] > book["made"].max()) & young
    status = pl.when(still_open).then(pl.lit("open")).when("good").then(pl.lit("paid")).otherwise(pl.lit("lost"))
    log = book.select(
        "x",
        "made",
        ended=pl.when(pl.Series(accept) & ~still_open).then("ended"),
        status=pl.when(pl.Series(accept)).then(status),
        accept=pl.Series(accept),
        p_accept=pl.Series(chance),
        p_good=pl.Series(expit(2 + 1.2 * x + 0.5 * book["z"].to_numpy())),
    )
    return log, x, 4 * book["good"].to_numpy() - 3


def test_the_three_parts_are_kept_apart():
    log, x, profit = logged(0)
    found = onesided.evaluate(log, "x > -2", **FILE)
    unseen = (x > -2) & (x <= -1.5)
    assert (found.known.cases, found.known.profit) == ((x > 0).sum(), profit[x > 0].sum())
    assert found.audited.cases == ((x <= 0) & (x > -1.5)).sum()
    assert found.unseen[:3] == (unseen.sum(), -3 * unseen.sum(), unseen.sum())
    assert found.to_dict()["low"] < profit[x > -2].sum() < found.to_dict()["high"]
    assert "only a guess" in " ".join(str(found).split())
    assert found.to_frame()["cases"].sum() == (x > -2).sum()


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "young"), [(0.15, False), (0.03, False), (0.15, True)])
def test_the_interval_holds_the_truth_and_beats_inverse_weighting(rate, young):
    rows = []
    for seed in range(200):
        log, x, profit = logged(seed, rate=rate, young=young)
        audited = onesided.evaluate(log, "x > -1.5", **FILE, **DATED).audited
        rows.append(np.array(audited[3:]) - profit[(x <= 0) & (x > -1.5)].sum())
    error, low, high, plain = np.array(rows).T
    assert 0.92 <= np.mean((low <= 0) & (high >= 0)) < 1
    assert (error**2).mean() < (plain**2).mean()


def test_open_loans_count_by_their_age():
    errors = []
    for seed in range(15):
        log, x, profit = logged(seed, young=True)
        known = onesided.evaluate(log, "x > 0", **FILE, **DATED).known
        assert known.open > 400
        errors.append((known.profit + known.open_profit) / profit[x > 0].sum() - 1)
    assert abs(np.mean(errors)) < 0.03


def test_a_log_without_chances_or_estimates_gives_bounds():
    log, x, _ = logged(0)
    found = onesided.evaluate(log.drop("p_accept", "p_good"), "x > -1", **FILE)
    assert (found.audited.cases, found.unseen.cases) == (0, (~log["accept"].to_numpy() & (x > -1)).sum())
    assert found.unseen.low < found.unseen.guess < found.unseen.high


@pytest.mark.thorough
def test_a_desk_answers_for_a_rule_and_for_a_version(tmp_path):
    cases, good = loans(2500)
    policy = Greedy(loss=3, audit_rate=0.2, approval=True).fit(cases[:500], good[:500], at="2023-01-01")
    cases, good = cases[500:], good[500:]
    with Desk.create(path := tmp_path / "desk.db", policy) as desk:
        made = desk.decide(cases, at="2024-01-01")
        desk.observe(made.ids[made.accept], good[made.accept], at="2024-06-01")
        own = onesided.evaluate(desk, version=1)
        assert (own.known.profit, own.audited.cases) == ((4 * good - 3)[made.p_accept == 1].sum(), 0)
        assert "flatters" in " ".join(onesided.evaluate(desk, version=desk.train()).notes)
        with pytest.raises(InputError, match="No logged decision"):
            onesided.evaluate(desk, "score > 0", since="2025-01-01")
    command = [sys.executable, "-m", "onesided", "evaluate", path, "--rule", "score >= 600", "--json"]
    facts, wanted = json.loads(subprocess.check_output(command)), cases["score"].to_numpy() >= 600
    assert facts["accepted"] == wanted.sum()
    assert facts["low"] < (4 * good - 3)[wanted].sum() < facts["high"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"version": 1}, "either a rule"),
        ({"accept": pl.lit("maybe")}, {}, "'maybe'"),
        ({"p_accept": pl.lit(20)}, {}, "p_accept"),
        ({"p_good": pl.lit(700)}, {}, "no probability"),
        ({}, {"since": "2021-01-01"}, "--date"),
    ],
)
def test_bad_input_names_its_cause(change, options, message):
    with pytest.raises(InputError, match=message):
        onesided.evaluate(logged(0)[0].with_columns(**change), "x > 0", **FILE, **options)


def test_a_young_desk_takes_the_pace_of_defaults_from_its_history(tmp_path):
    book, start = dated_loans(6000, days=1080), dt.date(2022, 10, 1)
    past, new = book.filter(pl.col("made") < start), book.filter(pl.col("made") >= start)
    done, now = past["ended"] < start, new["made"].max()
    finished, still_open = past.filter(done), past.filter(~done)
    policy = onesided.Greedy(loss=2, maturity="360d").fit(
        finished["x", "z"], finished["good"], at=finished["made"], known_at=finished["ended"],
        pending=still_open["x", "z"], pending_ids=np.flatnonzero(~done), pending_at=still_open["made"],
    )  # fmt: skip
    with onesided.Desk.create(tmp_path / "desk.db", policy) as desk:
        desk.record(new["x", "z"], [True] * len(new), ids=range(len(past), len(book)), at=new["made"])
        ended = book.with_row_index().filter(pl.col("ended").is_between(start, now))
        desk.observe(ended["index"], ended["good"], at=ended["ended"])
        known = onesided.evaluate(desk, "p_good >= 0").known
    assert known.open > 0.9 * len(new)
    assert known.profit + known.open_profit == pytest.approx((3 * new["truth"] - 2).sum(), abs=0.15 * len(new))


def test_a_log_in_which_only_bad_outcomes_are_reported():
    log = pl.DataFrame({"x": range(100), "accept": True, "chargeback": [None, None, None, "fraud"] * 25})
    log = log.with_columns(day=np.datetime64("2024-01-01") + np.arange(100))
    known = onesided.evaluate(log, "x < 60", target="chargeback", bad="fraud", date="day", good_after="30d").known
    assert (known.ended, known.bad, known.profit) == (60, 15, 30)
    with pytest.raises(onesided.InputError, match="same unit"):
        onesided.evaluate(log, "x < 60", target="chargeback", bad="fraud", profit="x")
