"""A feed of outcomes that stops, or loses its bad ones, must not pass for good news."""

import asyncio
import warnings

import httpx
import numpy as np
import polars as pl
import pytest
from helpers import dated_loans
from open_books import YEAR, day, fitted

from onesided import Desk, FastPLOT, Notice, Scorecard
from onesided.policies.base import planner_of
from onesided.service.app import application

BOOK = dated_loans(6000, days=1500)
CASES = BOOK["x", "z"][:300]


@pytest.mark.parametrize("model", [None, Scorecard()])
def test_a_year_of_silence_changes_no_estimate_and_is_noticed_once(model):
    policy = fitted(FastPLOT(maturity=YEAR, model=model), BOOK, day(1000))
    before = policy.predict_proba(CASES)[:, 0].mean()
    with pytest.warns(Notice, match="No outcome has been reported") as caught:
        after = [1 - policy.decide(CASES, at=day(1000 + 90 * i)).p_good.mean() for i in range(1, 5)]
    assert len(caught) == 1
    assert after == pytest.approx([before] * 4, abs=0.015)


def test_cases_that_fall_due_between_two_files_do_not_count_as_good():
    rng = np.random.default_rng(0)
    made = np.datetime64(day(0)) + np.arange(3000) // 100
    book = pl.DataFrame({"x": rng.normal(size=3000), "good": rng.random(3000) < 0.1, "made": made, "ended": made + 5})
    policy = fitted(FastPLOT(maturity="5d"), book, day(29), ["x"])
    assert policy.decide(book["x"].to_frame()[:100], at=day(32)).p_good.mean() == pytest.approx(0.1, abs=0.025)


def monthly(policy, lose_bad_from):
    """Feed the book from day 1,000 on, and return the notices."""
    ids = np.arange(len(BOOK))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for today in range(30, 1500, 30):
            new = (BOOK["made"].is_between(day(today - 30), day(today), "left")).to_numpy()
            policy.record(BOOK["x", "z"].filter(new), np.ones(new.sum()), ids=ids[new], at=BOOK["made"].filter(new))
            due = BOOK["ended"].is_between(day(today - 30), day(today), "left") & (
                BOOK["good"] | (today < lose_bad_from)
            )
            due &= ~BOOK["good"] | (policy.good_after is None)
            policy.observe(ids[due.to_numpy()], BOOK["good"].filter(due), at=day(today))
    return [str(each.message) for each in caught if "reports" in str(each.message)]


@pytest.mark.parametrize("option", ["maturity", "good_after"])
@pytest.mark.thorough
def test_a_feed_that_loses_its_bad_outcomes_is_noticed_and_a_sound_one_is_not(option):
    assert monthly(FastPLOT(**{option: "400d"}), lose_bad_from=np.inf) == []
    assert "were expected" in monthly(FastPLOT(**{option: "400d"}), lose_bad_from=1200)[0]


def test_a_desk_shows_a_stalled_feed_in_its_status_and_its_metrics(tmp_path):
    with Desk.create(tmp_path / "desk.db", fitted(FastPLOT(maturity=YEAR), BOOK, day(1000))) as desk:
        status = desk.status()
        transport = httpx.ASGITransport(application(desk, None))
        metrics = asyncio.run(httpx.AsyncClient(transport=transport).get("http://127.0.0.1/metrics")).text
    assert status["reports"]["stalled"]
    assert "No outcome has been reported" in status["warnings"][0]
    assert "onesided_reports_stalled 1.0" in metrics
    assert "onesided_reports_too_few_bad 0.0" in metrics


def health(policy):
    planner = planner_of(policy)
    return planner.trainer.latest_reports(planner.snapshot(), planner.state.time)[1]


def history(book, undate_goods=False, weight=1):
    """Fit on the book as it stood on day 1,000. A case that will turn out good has the given weight."""
    book = book.filter(pl.col("made") <= day(1000)).with_columns(weight=pl.when("good").then(weight).otherwise(1))
    done, waiting = book.filter(pl.col("ended") <= day(1000)), book.filter(pl.col("ended") > day(1000))
    return FastPLOT(maturity=YEAR).fit(
        done["x", "z"],
        done["good"],
        at=done["made"],
        known_at=done.select(pl.when(~pl.col("good") | (not undate_goods)).then("ended")).to_series(),
        weights=done["weight"],
        pending=waiting["x", "z"],
        pending_ids=range(len(waiting)),
        pending_at=waiting["made"],
    )


def test_good_outcomes_need_no_dates():
    dated, undated = history(BOOK), history(BOOK, undate_goods=True)
    assert abs(undated.predict_proba(CASES) - dated.predict_proba(CASES)).mean() < 0.02
    assert health(undated).expected_bad == pytest.approx(health(dated).expected_bad, rel=0.02)


def test_a_history_with_one_good_case_in_five_expects_as_many_bad_outcomes_as_the_whole():
    kept = ~pl.col("good") | (pl.col("ended") > day(1000)) | (pl.int_range(pl.len()) % 5 == 0)
    whole, sampled = health(history(BOOK)), health(history(BOOK.filter(kept), weight=5))
    assert sampled.expected_bad == pytest.approx(whole.expected_bad, rel=0.1)


def test_a_correction_is_learned_at_once_and_a_revised_profit_is_not():
    policy = history(BOOK)
    policy.observe([0], [True], at=day(1000))
    before = policy.predict_proba(CASES)
    policy.observe([0], [True], profit=[3], at=day(1000), correct=True)
    assert (policy.predict_proba(CASES) == before).all()
    policy.observe([0], [False], at=day(1000), correct=True)
    assert (policy.predict_proba(CASES) != before).any()


@pytest.mark.filterwarnings("ignore:At first, too few cases")
@pytest.mark.parametrize("model", [None, Scorecard()])
def test_a_young_book_in_which_every_case_has_ended_expects_no_further_bad_outcomes(model):
    good = np.arange(500) % 5 > 0
    policy = FastPLOT(maturity=YEAR, model=model).fit(BOOK["x", "z"][:500], good, at=day(0), known_at=day(30))
    assert policy.predict_proba(CASES)[:, 1].mean() == pytest.approx(0.8, abs=0.03)
