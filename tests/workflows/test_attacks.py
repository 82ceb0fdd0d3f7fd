"""An attack on one segment, with late outcomes: the decisions, the early warnings and the alarm. Truth is simulated."""

import asyncio
from dataclasses import replace

import httpx
import numpy as np
import polars as pl
import pytest
from attacks import LOANS, SHOP, cases_of, dates

from onesided import Desk, FastPLOT, Notice
from onesided.report import desk_page
from onesided.service.app import application
from onesided.training.health.waves import waves_in

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")
SMALL = replace(SHOP, daily=100, history=130, live=160, attack=(10, 40), every=5)
TRAPS = {
    "a shop": replace(SMALL, live=200),
    "a range of amounts": replace(SMALL, segment=pl.col("amount") > 250),
    "a broker's loans": replace(LOANS, live=1080, every=45),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TRAPS)
def test_an_attacked_segment_is_stopped_and_let_in_again(name):
    trap = TRAPS[name]
    book = trap.run(seed=0)
    pays = pl.col("usual") < 1 / (1 + trap.loss)
    by_period = book.filter(pays).group_by("hit", pl.col("day") // (trap.live // 8)).agg(pl.col("accept").mean())
    hit, others = (by_period.filter(hit=hit).sort("day")["accept"] for hit in (True, False))
    assert hit.min() < 0.35
    assert hit[-1] > 0.85
    assert others.min() > 0.93


@pytest.mark.slow
def test_an_attack_that_lasts_is_only_probed_and_its_estimate_stays_near_the_truth():
    trap = replace(SMALL, attack=(10, np.inf))
    late = trap.run(seed=0).filter("hit", pl.col("day") >= 70)
    assert 0 < late["accept"].mean() < 0.05
    assert late.group_by(pl.col("day") // 10).agg(pl.col("estimate").mean())["estimate"].max() < 1.4 * trap.attacked


def attacked_for_eight_days(trap):
    """A book whose history ends eight days into an attack, when hardly a chargeback has come."""
    trap = replace(trap, attack=(-8, np.inf))
    book = trap.book(seed=0)
    return trap.fitted(book), book.filter(pl.col("day") == 0)


def test_warnings_that_only_flagged_cases_get_show_an_attack_before_its_chargebacks():
    policy, today = attacked_for_eight_days(replace(SHOP, warned=0.8))
    risk = policy.predict_proba(cases_of(today))[:, 0]
    assert risk[today["hit"]].mean() > 0.15
    assert risk[~today["hit"]].mean() == pytest.approx(today.filter(~pl.col("hit"))["risk"].mean(), rel=0.35)


def test_signals_that_cannot_be_used_are_not_dropped_in_silence():
    book = SHOP.book(seed=0)
    waiting = book.filter(pl.col("day").is_between(-60, -10), pl.col("ended") >= 0)[::200]
    policy = SHOP.fitted(book)
    with pytest.warns(Notice, match="kept, but not used yet"):
        policy.signal(waiting["id"], [{"warned": True}] * len(waiting), at=dates(waiting["day"] + 2))


def desk_after(trap, path, seed=0):
    book = trap.book(seed)
    desk = Desk.create(path, trap.fitted(book))
    trap.replay(desk, book)
    return desk


async def metrics_of(desk):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(application(desk, None))) as client:
        return (await client.get("http://127.0.0.1/metrics")).text


@pytest.mark.parametrize(
    "trap", [replace(SHOP, live=30), replace(SHOP, wait=0, only_bad=False, live=10)], ids=["late", "at once"]
)
@pytest.mark.thorough
def test_status_the_metrics_and_the_page_name_the_segment(trap, tmp_path):
    with desk_after(replace(trap, attack=(0, 30), every=10), tmp_path / "desk.db") as desk:
        status, page = desk.status(), desk_page.page(desk)
        metrics = asyncio.run(metrics_of(desk))
    assert [wave["segment"] for wave in status["too_many_bad"]] == ["shop is 's0'"]
    assert "where shop is 's0'" in status["warnings"][0]
    assert "onesided_reports_too_many_bad 1.0" in metrics
    assert "onesided_excess_bad{segment=\"shop is 's0'\"}" in metrics
    assert "bad outcomes where shop is" in page


@pytest.mark.slow
@pytest.mark.parametrize(
    "trap", [replace(SHOP, live=360, every=3), replace(LOANS, daily=12)], ids=["payments", "loans"]
)
def test_a_steady_book_raises_a_false_alarm_in_under_one_month_of_twenty(trap):
    book = replace(trap, attack=(0, 0)).book(seed=1)
    policy, alarms = trap.fitted(book, FastPLOT), set()
    for day in range(trap.every - 1, trap.live, trap.every):
        new = book.filter(pl.col("day").is_between(day - trap.every, day, "right"))
        due = book.filter(pl.col("ended").is_between(day - trap.every, day, "right"))
        policy.record(cases_of(new), np.ones(len(new)), ids=new["id"], at=dates(new["day"]))
        policy.observe(due["id"], ~due["bad"], at=dates(day))
        planner = policy._planner
        latest, _ = planner.trainer.latest_reports(planner.snapshot(), planner.snapshot().coverage.until)
        if waves_in(latest, planner.snapshot(), planner.state.model.scorecard.layout):
            alarms.add(day // 30)
    assert len(alarms) <= trap.live / 30 / 20
