"""When each ending shows: against formulas, and on simulated books of known risk however they are fed."""

import numpy as np
import polars as pl
import pytest
from books import COLUMNS, TERM, WAITS, dates, estimate_over_truth, feed, fitted, simulated
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LogisticRegression

import onesided
from onesided import Desk, FastPLOT, Greedy, InputError, Notice
from onesided.data.intake import to_cases
from onesided.training.timing import Lives, fit_timing

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

KINDS = [*WAITS, "mixed terms"]
AGES = {"young": (400, False), "old": (900, False), "growing": (700, True)}
WAYS = {
    "as a history": fitted,
    "only bad": lambda book, days, **options: fitted(book, days, only_bad=True, **options),
    "some dates missing": lambda book, days, **options: fitted(book, days, undated=0.3, **options),
    "all dates missing": lambda book, days, **options: fitted(book, days, undated=1, **options),
    "daily": lambda book, days, **options: feed(fitted(book, days - 20, **options), book, days - 20, days, 1),
    "monthly, by the load's date": lambda book, days, **options: feed(
        fitted(book, days - 120, **options), book, days - 120, days, 30, own_dates=False
    ),
    "both, then only bad": lambda book, days, **options: feed(
        fitted(book, days - 60, **options), book, days - 60, days, 20, only_bad=True
    ),
    "stalled": lambda book, days, **options: feed(
        fitted(book, days - 60, **options), book, days - 60, days + 200, 40, stalled_from=days
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("age", AGES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_book_of_known_risk_is_estimated_within_a_fifth_or_refused_with_the_remedy(kind, age):
    days, growing = AGES[age]
    book = simulated(kind, days, growing=growing)
    found, refused = {}, []
    for way, make in WAYS.items():
        for maturity in (None, "term"):
            try:
                found[way, maturity] = estimate_over_truth(make(book, days, maturity=maturity), book)
            except InputError as error:
                refused.append((maturity, "maturity=" in str(error)))
    assert found == pytest.approx(dict.fromkeys(found, 1), abs=0.2)
    assert set(refused) <= {(None, True)}
    assert len(refused) <= (len(WAYS) // 2 if age == "young" else 0)


def lives_of(book, today, maturity=np.inf):
    book = book.filter(pl.col("made") <= today)
    ended, count = (book["ended"] <= today).to_numpy(), len(book)
    return Lives(
        to_cases(book[["x"]]),
        np.where(ended, book["good"], 2),
        book["made"].to_numpy().astype(float),
        np.where(ended, book["ended"], np.nan),
        np.full(count, float(today)),
        np.full(count, float(maturity)),
        np.ones(count),
    )


def test_the_incidence_of_each_ending_is_that_of_aalen_and_johansen():
    lives = lives_of(simulated("prepaid", 600, count=5000), 600)
    curves = fit_timing(lives, 0).of(lives.cases, lives.decided_at, lives.maturity)
    until = np.where(lives.ended, lives.delay, lives.age)
    still_open, incidence = 1.0, np.zeros(2)
    for age in range(1, 301):
        chances = np.array([(kind & (until == age)).sum() for kind in (lives.bad, lives.good)]) / (until >= age).sum()
        incidence += still_open * chances
        still_open *= 1 - chances.sum()
        if age % 60 == 0:
            assert_allclose(curves.ended_by(age).mean(axis=0), incidence, atol=0.015)


@pytest.mark.parametrize(
    ("kind", "bad", "good"),
    [
        ("early", stats.beta(1, 6, scale=TERM), stats.uniform(TERM, 1)),
        ("same day", stats.beta(1.5, 4, scale=TERM), stats.beta(1.5, 4, scale=TERM)),
        ("good first", stats.beta(3, 3, scale=TERM), stats.uniform(1, 29)),
    ],
)
def test_an_open_case_has_its_odds_multiplied_by_the_ratio_of_what_is_still_to_come(kind, bad, good):
    lives = lives_of(simulated(kind, 900), 900)
    curves = fit_timing(lives, 0).of(lives.cases, lives.decided_at, lives.maturity)
    for age in (10, 20):
        assert np.median(curves.odds_ratio(age)) == pytest.approx(bad.sf(age) / good.sf(age), rel=0.15)


def test_a_horizon_gives_the_chance_of_turning_bad_by_that_age(tmp_path):
    book = simulated("early", 900)
    policy = fitted(book, 900)
    ever = policy.predict_proba(book[COLUMNS])[:, 0]
    for days in (30, 90, 2000):
        by_then = policy.predict_proba(book[COLUMNS], horizon=f"{days}d")
        assert (by_then[:, 0] / ever).mean() == pytest.approx(stats.beta(1, 6, scale=TERM).cdf(days), abs=0.04)
        assert_allclose(by_then.sum(axis=1), 1)
    with Desk.create(tmp_path / "desk.db", policy) as desk:
        desk.train()
        for_desk = desk.predict_proba(book[COLUMNS], version=1, horizon="1m")
    assert_allclose(for_desk, policy.predict_proba(book[COLUMNS], horizon="1m"))


def test_a_term_cuts_the_curve_off_and_does_not_stretch_it():
    policy = fitted(simulated("mixed terms", 900, count=20_000), 900, maturity="term")
    cases = [{"x": 0.0, "term": TERM // 2}, {"x": 0.0, "term": TERM}]
    short, long = policy.predict_proba(cases, horizon="120d")[:, 0]
    assert short == pytest.approx(long, rel=0.15)
    assert policy.predict_proba(cases, horizon="300d")[0, 0] == pytest.approx(policy.predict_proba(cases)[0, 0])


@pytest.mark.parametrize(
    ("horizon", "dated", "message"), [(24, True, "horizon must be a timedelta"), ("24m", False, "known_at= in fit")]
)
def test_a_horizon_needs_a_unit_and_dates(horizon, dated, message):
    book = simulated("early", 900, count=500)
    policy = fitted(book, 900) if dated else Greedy().fit(book[COLUMNS], book["good"])
    with pytest.raises(InputError, match=message):
        policy.predict_proba(book[COLUMNS], horizon=horizon)


@pytest.mark.parametrize("as_date", [False, True])
@pytest.mark.parametrize("only_bad", [False, True])
def test_appointments_are_judged_alike_however_far_ahead_they_are_booked(as_date, only_bad):
    rng = np.random.default_rng(0)
    made, lead = rng.integers(60, size=8000), rng.integers(1, 50, size=8000)
    good, told = rng.random(8000) > 0.25, made + lead <= 60
    told &= ~(good & only_bad)
    cases = pl.DataFrame({"booked": dates(made + lead) if as_date else lead, "x": rng.normal(size=8000)})
    policy = Greedy(maturity="50d").fit(
        cases.filter(told),
        good[told],
        at=dates(made[told]),
        known_at=dates((made + lead)[told]),
        pending=cases.filter(~told),
        pending_ids=np.flatnonzero(~told),
        pending_at=dates(made[~told]),
    )
    risk = policy.predict_proba(cases)[:, 0]
    assert [risk[lead < 15].mean(), risk[lead > 35].mean()] == pytest.approx([0.25, 0.25], rel=0.2)


def test_a_segment_that_repays_early_is_not_taken_for_a_safer_one():
    book, rng = simulated("prepaid", 420, count=20_000), np.random.default_rng(1)
    quick = rng.random(len(book)) < 0.5
    repaid = book["made"] + np.where(quick, np.minimum(rng.exponential(150, len(book)), TERM), TERM).astype(int)
    book = book.with_columns(term=1.0 * quick, ended=pl.when("good").then(repaid).otherwise("ended"))
    policy = fitted(book, 420, maturity=f"{TERM}d")
    assert [estimate_over_truth(policy, book.filter(term=k)) for k in (0, 1)] == pytest.approx([1, 1], abs=0.15)


def test_outcomes_that_come_for_a_random_few_are_a_fair_sample():
    """A team reviews a third of its accepts within days, and never hears of the others."""
    book = simulated("same day", 900)
    book = book.with_columns(ended=pl.when(pl.col("id") % 3 == 0).then(pl.col("made") + 3).otherwise(10**5))
    assert estimate_over_truth(feed(fitted(book, 800), book, 800, 900, 10), book) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("kind", ["early", "late"])
def test_one_undated_outcome_is_one_case(kind):
    book = simulated(kind, 450)
    whole = estimate_over_truth(fitted(book, 450, maturity="term"), book)
    assert estimate_over_truth(fitted(book, 450, maturity="term", undated=0.002), book) == pytest.approx(
        whole, abs=0.04
    )


@pytest.mark.parametrize("kind", ["early", "good first"])
def test_a_model_that_takes_only_labels_gets_weights_that_say_the_same(kind):
    book = simulated(kind, 450)
    assert estimate_over_truth(fitted(book, 450, model=LogisticRegression()), book) == pytest.approx(1, abs=0.1)


def test_a_history_too_young_to_tell_its_level_is_refused_and_changes_nothing():
    book, policy = simulated("late", 250), fitted(simulated("early", 900), 900)
    before = policy.predict_proba(book[COLUMNS])
    with pytest.raises(InputError, match=r"too young to tell its bad rate.*maturity="):
        fitted(book, 250, policy=lambda **_: policy)
    assert (policy.predict_proba(book[COLUMNS]) == before).all()


@pytest.mark.thorough
def test_a_live_book_too_young_to_tell_its_level_holds_that_of_the_history():
    history, book = simulated("late", 900, seed=1), simulated("prepaid", 100)
    policy = Greedy(loss=1).fit(history[COLUMNS], history["good"])
    with pytest.warns(Notice, match="partly a guess"):
        feed(policy, book, -1, 100, 10, only_bad=True)
    assert estimate_over_truth(policy, book) == pytest.approx(1, abs=0.15)


def test_only_bad_outcomes_on_cases_without_dates_are_refused_until_good_ones_come():
    history, book = simulated("early", 900, count=2000), simulated("early", 900, count=1000, seed=1)
    policy = Greedy().fit(history[COLUMNS], history["good"])
    ids, good = policy.record(book[COLUMNS], np.ones(1000)), book["good"].to_numpy()
    with pytest.raises(InputError, match="need the dates of their decisions"):
        policy.observe(ids[~good], good[~good])
    policy.observe(ids, good)
    assert estimate_over_truth(policy, book) == pytest.approx(1, abs=0.12)


def test_a_desk_goes_over_to_ages_and_back_and_replays_both(tmp_path):
    book = simulated("same day", 300, count=3000).with_columns(ended=pl.col("made") + 5)
    with Desk.create(tmp_path / "desk.db", fitted(book, 200, policy=FastPLOT)) as desk:
        feed(desk, book, 200, 260, 60, only_bad=True)
        assert desk.status()["reports"] is not None
        assert estimate_over_truth(desk, book) == pytest.approx(1, abs=0.2)
        late = book.filter(pl.col("ended").is_between(201, 260), "good")
        desk.observe(late["id"], late["good"], at=dates(late["ended"]))
        desk.train()
        assert desk.status()["reports"] is None
        assert desk.verify() == []


@pytest.mark.thorough
def test_a_backtest_needs_no_maturity():
    book = simulated("prepaid", 1200)
    book = book.with_columns(made=dates(book["made"]), ended=dates(book["ended"]))
    options = {"target": "good", "good": True, "date": "made", "outcome_date": "ended", "drop": ["id", "risk"]}
    decided = onesided.backtest(book, **options, loss=3, history=0.2, policy="greedy", seeds=1, jobs=1).books["greedy"][
        0
    ]
    assert 1 - decided["p_good"].mean() == pytest.approx(book["risk"].mean(), rel=0.2)
