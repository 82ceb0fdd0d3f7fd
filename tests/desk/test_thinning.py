"""A desk that keeps only a sample in memory must answer as one that keeps every case."""

import json
import sqlite3
from contextlib import closing
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import tables_holding
from polars.testing import assert_frame_equal
from scipy.special import expit

import onesided
from onesided import Desk, FastPLOT, InputError
from onesided.cli import main
from onesided.desk import learning
from onesided.desk.desk import session_of
from onesided.desk.ledger import scanning
from onesided.report import desk_page
from onesided.training import thinning
from onesided.training.status import Status

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

START = date(2024, 1, 1)
DAYS, A_DAY, HELD = 40, 300, 3000
COUNTS = ("decided", "accepted", "pending", "observed", "withdrawn", "presumed_good", "overdue", "left_out")


def payments(count, seed):
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=count).round(3)
    cases = pl.DataFrame(
        {
            "risk": risk,
            "amount": rng.lognormal(3, 1, count).round(2),
            "shop": rng.choice(list("abcdef"), count),
            "sex": rng.choice(["f", "m"], count),
        }
    )
    return cases, rng.random(count) < expit(3.2 - risk), rng.integers(1, 15, count)


def new_policy(**options):
    cases, good, delay = payments(2000, 99)
    at = [START - timedelta(30 + i % 60) for i in range(2000)]
    known_at = [day + timedelta(20 if good[i] else int(delay[i])) for i, day in enumerate(at)]
    stakes = {"gain": "0.05 * amount", "loss": "amount", "amount": "amount"}
    policy = FastPLOT(**stakes, good_after="20d", protected=["sex"], **options)
    return policy.fit(cases, good, at=at, known_at=known_at)


def fill(desk):
    """Today's system decides, so that every desk has the same book. Only chargebacks are reported."""
    bad = []
    for day in range(DAYS):
        cases, good, delay = payments(A_DAY, day)
        ids = [f"{day * A_DAY + i:06}" for i in range(A_DAY)]
        accept = (cases["risk"] < 1.5).to_numpy()
        desk.record(cases, accept, ids=ids, at=START + timedelta(day))
        bad += [(ids[i], day + delay[i]) for i in np.flatnonzero(accept & ~good)]
        due = [id for id, shows in bad if shows == day]
        desk.observe(due, [False] * len(due), at=START + timedelta(day))
        desk.withdraw([id for i, id in enumerate(ids[:5]) if accept[i] and good[i]], at=START + timedelta(day))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("thinning")
    for name, held in (("whole.db", 10**9), ("thin.db", HELD)):
        with pytest.MonkeyPatch.context() as patch, Desk.create(folder / name, new_policy()) as desk:
            patch.setattr(thinning, "MOST", held)
            fill(desk)
    return folder


@pytest.fixture
def desks(files, tmp_path, monkeypatch):
    for name in ("whole.db", "thin.db"):
        with Desk.open(files / name) as desk:
            desk.backup(tmp_path / name)
    monkeypatch.setattr(scanning, "DECISIONS_IN_A_PART", 2500)
    with Desk.open(tmp_path / "whole.db") as whole, Desk.open(tmp_path / "thin.db") as thin:
        yield whole, thin


def store_of(desk):
    return session_of(desk).current().view.store


def absent_ids(whole, thin, status):
    kept = store_of(thin).row_of
    store = store_of(whole)
    return [id for id in store["key"][store["status"] == status] if id and id not in kept]


def assert_same_books(whole, thin):
    ours, theirs = thin.status(), whole.status()
    assert {name: ours[name] for name in COUNTS} == {name: theirs[name] for name in COUNTS}
    is_presumed = pl.col("report").eq_missing("presumed")
    assert_frame_equal(*(desk.to_frame().drop("entry").with_columns(report=is_presumed) for desk in (whole, thin)))
    assert thin.verify() == []


@pytest.mark.thorough
def test_the_sample_stands_for_the_whole_book(desks):
    whole, thin = desks
    store = store_of(thin)
    assert len(store) < 2000 + HELD < len(store_of(whole)) / 2
    assert store["weight"].sum() == pytest.approx(len(store_of(whole)), rel=0.02)
    assert_same_books(whole, thin)
    assert thin.versions()["bad"][-1] == whole.versions()["bad"][-1]

    cases = payments(2000, 1000)[0]
    truth = expit(cases["risk"].to_numpy() - 3.2)
    errors = [abs(desk.predict_proba(cases)[:, 0] - truth).mean() for desk in desks]
    assert errors[1] < errors[0] + 0.003


def test_each_row_keeps_its_weight_on_average_and_each_period_keeps_its_total():
    rng = np.random.default_rng(0)
    weight = np.r_[np.full(5, 50.0), np.full(400, 3.0), np.ones(1600)]
    draws = np.array([thinning._sample(weight, 500, rng) for _ in range(2000)])
    assert np.count_nonzero(draws, axis=1).tolist() == [500] * 2000
    assert draws.mean(axis=0) == pytest.approx(weight, abs=0.3)
    assert draws[:, 1005:].sum(axis=1) == pytest.approx(1000, rel=0.05)
    assert draws[:, 405::2].sum(axis=1) == pytest.approx(800, rel=0.35)


@pytest.mark.thorough
def test_a_case_that_has_left_takes_every_verb(desks):
    whole, thin = desks
    late, *_ = absent_ids(whole, thin, Status.PRESUMED)
    still_open = absent_ids(whole, thin, Status.PENDING)[-5:]
    withdrawn, *_ = absent_ids(whole, thin, Status.WITHDRAWN)
    now = START + timedelta(DAYS)
    assert thin.explain_decision(late)["reports"][-1]["kind"] == "presumed"
    for desk in desks:
        assert desk.observe([late, still_open[0]], [False, True], profit=[-7.0, 1.0], at=now) == 2
        assert desk.withdraw(still_open[1], at=now) == 1
        assert desk.signal(still_open[2:3], [{"dispute": 1}], at=now) == 1
        desk.record(None, [False, True], ids=[still_open[3], withdrawn], at=now, correct=True)
        desk.record(None, [True], ids=still_open[4:5], amount=0.5, at=now)
    assert_same_books(whole, thin)
    for desk in desks:
        for batch in desk.batches()["batch"][-5:].reverse():
            desk.reverse(batch)
    assert_same_books(whole, thin)


@pytest.mark.thorough
def test_reported_cases_may_leave_too_and_a_repeat_or_a_refusal_changes_nothing(desks, monkeypatch):
    whole, thin = desks
    ids = absent_ids(whole, thin, Status.PENDING)[:1000]
    good = np.arange(1000) % 2 == 0
    now = START + timedelta(DAYS)
    whole.observe(ids, good, profit=np.where(good, 1, -9), at=now)
    monkeypatch.setattr(thinning, "MOST", 600)
    thin.observe(ids, good, profit=np.where(good, 1, -9), at=now)
    assert store_of(thin).absent.reported[[Status.BAD, Status.GOOD]].min() > 400

    before = thin.head, len(store_of(thin)), store_of(thin)["weight"].sum()
    assert thin.observe(ids, good, profit=np.where(good, 1, -9), at=now) == 0
    with pytest.raises(InputError, match="already has another outcome"):
        thin.observe(ids, ~good, at=now)
    with pytest.raises(InputError, match=f"but '{ids[0]}' is"):
        thin.observe(ids[0].lstrip("0"), False, at=now)
    assert (thin.head, len(store_of(thin)), store_of(thin)["weight"].sum()) == before
    assert_same_books(whole, thin)


@pytest.mark.thorough
def test_a_whole_book_reaches_the_open_cases_that_have_left_and_a_short_list_is_none(desks):
    whole, thin = desks
    store = store_of(whole)
    listed = store["key"][store["status"] == Status.PENDING].tolist()
    now = START + timedelta(DAYS - 1)
    for desk in desks:
        with pytest.raises(InputError, match=f"only 300 of {len(listed):,} open cases"):
            desk.observe([], [], as_of=now, pending_ids=listed[-300:], withdraw_missing=True)
        desk.observe([], [], as_of=now, pending_ids=listed[::2], withdraw_missing=True)
    assert_same_books(whole, thin)


def test_a_longer_wait_reopens_cases_that_have_left(desks):
    for desk in desks:
        desk.configure(good_after="30d")
    ours, theirs = (desk.status() for desk in reversed(desks))
    assert (ours["pending"], ours["presumed_good"]) == (theirs["pending"], theirs["presumed_good"])
    assert desks[1].to_frame().filter(report="presumed").height == theirs["presumed_good"]


@pytest.mark.thorough
def test_the_report_keeps_counts_and_money_exact_through_new_stakes_and_an_erasure(desks, monkeypatch):
    whole, thin = desks
    gone = absent_ids(whole, thin, Status.PRESUMED)[:200]
    for desk in desks:
        desk.configure(gain="0.5 * amount")
        desk.erase(gone)
    monkeypatch.setattr(thinning, "MOST", HELD)
    exact, merged = (desk.tables(since=datetime(2024, 1, 3, 12)) for desk in desks)
    forecasts = pl.selectors.starts_with("bad_rate", "profit") - pl.selectors.by_name("profit_so_far")
    assert_frame_equal(merged["months"].drop(forecasts), exact["months"].drop(forecasts))
    margin = exact["months"]["profit_high"] - exact["months"]["profit"]
    for name in ("profit", "profit_low", "profit_high"):
        assert (abs(merged["months"][name] - exact["months"][name]) <= margin / 2).all()
    assert merged["groups"]["accept_rate"].to_numpy() == pytest.approx(exact["groups"]["accept_rate"], abs=0.02)
    assert merged["groups"]["cases"].sum() == exact["groups"]["cases"].sum()
    assert not merged["stability"]["drifted"].any()
    assert f"of {DAYS * A_DAY:,} payments" in desk_page.page(thin)
    ours, theirs = (onesided.evaluate(desk, "risk < 1").known for desk in reversed(desks))
    assert (ours.cases, ours.profit) == (theirs.cases, pytest.approx(theirs.profit))


def test_erasure_reaches_a_case_that_left_and_was_called_back(tmp_path, monkeypatch):
    monkeypatch.setattr(thinning, "MOST", 40)
    cases = payments(400, 0)[0].with_columns(risk=-2.0, shop=pl.format("shop-{}-x", pl.int_range(400)))
    with Desk.create(tmp_path / "desk.db", new_policy()) as desk:
        made = desk.decide(cases, ids=range(400), at=START)
        first, second = [i for i in np.flatnonzero(made.accept) if str(i) not in store_of(desk).row_of][:2]
        desk.observe(first, False, at=START)
        desk.erase([first, second])
        assert desk.observe(second, False, at=START) == 1
        assert store_of(desk)["erased"].sum() == 2
        assert desk.verify() == []
    for number in (first, second):
        assert tables_holding(tmp_path / "desk.db", f"shop-{number}-x") == []


def test_a_saved_policy_has_every_case(desks, tmp_path):
    whole, thin = desks
    thin.save(tmp_path / "policy.zip")
    with Desk.create(tmp_path / "new.db", onesided.load(tmp_path / "policy.zip")) as desk:
        store = store_of(desk)
        assert store.counts.tolist() == store_of(whole).counts.tolist()
        assert (store["weight"] == 1).all()
        assert not store.absent
        assert desk.observe(absent_ids(whole, thin, Status.PENDING)[0], False, at=START + timedelta(DAYS)) == 1


def test_the_commands_check_a_file_against_cases_that_have_left(desks, tmp_path, capsys, monkeypatch):
    whole, thin = desks
    ids = absent_ids(whole, thin, Status.PENDING)[:20]
    pl.DataFrame({"id": [*ids, "stranger"]}).write_csv(tmp_path / "chargebacks.csv")
    command = [
        "onesided",
        "observe",
        tmp_path / "thin.db",
        tmp_path / "chargebacks.csv",
        "--id",
        "id",
        "--bad",
        "chargeback",
    ]
    for more, new in ((["--dry-run"], 20), ([], 20), ([], 0)):
        monkeypatch.setattr("sys.argv", [*map(str, command), "--ignore-unknown", "--json", "--at", "2024-02-10", *more])
        with pytest.raises(SystemExit, match="0"):
            main()
        counts = json.loads(capsys.readouterr().out)
        assert (counts["new"], counts["unknown"]) == (new, 1)


def test_a_fit_that_a_thinning_overtakes_is_dropped(desks, tmp_path, monkeypatch):
    _, thin = desks
    candidate = learning.versions.candidate
    fits = []

    def thinned_meanwhile(planner, **options):
        fits.append(candidate(planner, **options))
        if len(fits) == 1:
            monkeypatch.setattr(thinning, "MOST", 500)
            with Desk.open(tmp_path / "thin.db") as other:
                other.decide(payments(1, 0)[0], at=START + timedelta(DAYS - 1))
        return fits[-1]

    monkeypatch.setattr(learning.versions, "candidate", thinned_meanwhile)
    thin.train()
    assert len(fits) == 2
    assert len(thin.training_rows()) <= len(store_of(thin))


def test_verify_notices_a_lost_report_on_a_case_that_has_left(desks, tmp_path):
    whole, thin = desks
    withdrawn, *_ = absent_ids(whole, thin, Status.WITHDRAWN)
    with closing(sqlite3.connect(tmp_path / "thin.db")) as file, file:
        file.execute("DELETE FROM reports WHERE id = ?", [withdrawn])
    assert any("only in the ledger" in line for line in thin.verify())


def small_book(desk, ids, at=START, **more):
    cases = payments(len(ids), len(ids))[0].with_columns(**more)
    desk.record(cases, [True] * len(ids), ids=ids, at=at)
    return cases


def amounts_changed_back(desk):
    cases = payments(100, 0)[0].with_columns(pl.col("amount") + 1)
    desk.record(cases, [True] * 100, ids=range(100), amount=0.5, at=START)
    desk.record(None, [True] * 100, ids=range(100), amount=cases["amount"], at=START)
    small_book(desk, range(100, 400))
    desk.observe(range(100), [False] * 100, at=START + timedelta(1))


def a_column_added(desk):
    small_book(desk, range(200))
    desk.configure(features=["risk", "amount", "country"])
    small_book(desk, range(200, 400), country=pl.lit("NL"))
    desk.observe([*range(5), *range(200, 205)], [False] * 10, at=START + timedelta(1))
    store = store_of(desk)
    assert set(store.cases.column("country")[store.find(list(map(str, range(200, 205))))]) == {"NL"}


def a_book_that_closes_most_cases(desk):
    small_book(desk, range(400))
    desk.observe(range(370), [True] * 370, as_of=START + timedelta(25), pending_ids=range(370, 395))


def a_book_of_an_earlier_date(desk):
    small_book(desk, range(30))
    small_book(desk, range(30, 600), at=START + timedelta(9))
    desk.observe([], [], as_of=START + timedelta(1), pending_ids=range(25), withdraw_missing=True)


def wrong_dates_reversed(desk):
    small_book(desk, range(100), at=START - timedelta(25))
    desk.reverse(desk.batches()["batch"][-1])
    small_book(desk, range(100))
    desk.observe([], [], as_of=START + timedelta(1))


def old_cases_recorded_late(desk):
    desk.observe([], [], as_of=START + timedelta(30))
    small_book(desk, range(200))


def files_that_overlap(desk):
    cases = payments(600, 0)[0]
    for start in range(0, 600, 100):
        rows = [*range(max(start - 20, 0), start + 100)]
        desk.record(cases[rows], [True] * len(rows), ids=rows, at=START)
    assert len(store_of(desk)) <= 2000 + thinning.MOST


@pytest.mark.parametrize(
    "story",
    [
        amounts_changed_back,
        a_column_added,
        a_book_that_closes_most_cases,
        a_book_of_an_earlier_date,
        wrong_dates_reversed,
        old_cases_recorded_late,
        files_that_overlap,
    ],
)
@pytest.mark.thorough
def test_awkward_stories_end_as_on_a_desk_that_keeps_every_case(tmp_path, monkeypatch, story):
    policy = new_policy()
    with Desk.create(tmp_path / "whole.db", policy) as whole, Desk.create(tmp_path / "thin.db", policy) as thin:
        story(whole)
        exact = whole.tables()["months"]
        monkeypatch.setattr(thinning, "MOST", 40)
        story(thin)
        assert_same_books(whole, thin)
        known = ("good", "bad", "open", "amount", "profit_so_far")
        assert_frame_equal(thin.tables()["months"].select(known), exact.select(known))


def test_the_page_of_a_desk_with_an_audit_says_how_many_good_cases_it_turns_away(tmp_path):
    with Desk.create(tmp_path / "desk.db", new_policy(audit_rate=0.2, budget=10_000)) as desk:
        desk.decide(payments(300, 0)[0], at=START)
        assert "No audited case has an outcome yet" in desk_page.page(desk)
