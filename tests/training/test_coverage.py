"""A case ages only as far as the feed vouches for it, and what is presumed is taken back with its grounds."""

import json
import sys

import numpy as np
import polars as pl
import pytest
from books import COLUMNS, dates, estimate_over_truth, feed, fitted, simulated

from onesided import Desk, EpsilonGreedy, InputError, Notice, load
from onesided.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

BOOK = simulated("prepaid", 1000)
NEW = BOOK.filter(pl.col("made") > 500)
TABLE = {"id": "id", "target": "status", "good": "paid", "bad": "lost", "open": "open", "outcome_date": "ended"}


@pytest.fixture
def desk(tmp_path):
    """A desk with a history of 500 days, which has since accepted all of `NEW` and heard nothing."""
    with Desk.create(tmp_path / "desk.db", fitted(BOOK, 500), table_options=TABLE) as desk:
        desk.record(NEW[COLUMNS], np.ones(len(NEW)), ids=NEW["id"], at=dates(NEW["made"]))
        yield desk


@pytest.fixture
def observe(desk, tmp_path, monkeypatch, capsys):
    """Loads an export of these cases as they stood on a day, and returns the counts."""

    def run(book, today, *flags, columns=("id", "status", "ended")):
        book, ended = book.filter(pl.col("made") <= today), pl.col("ended") <= today
        status = pl.when(~ended).then(pl.lit("open")).when("good").then(pl.lit("paid")).otherwise(pl.lit("lost"))
        book = book.with_columns(status=status, ended=pl.when(ended).then(pl.Series(dates(book["ended"]))))
        book.select(columns).write_csv(tmp_path / "book.csv")
        words = ["observe", str(tmp_path / "desk.db"), str(tmp_path / "book.csv"), "--json", *map(str, flags)]
        monkeypatch.setattr(sys, "argv", ["onesided", *words])
        with pytest.raises(SystemExit) as exit:
            main()
        printed = capsys.readouterr()
        if exit.value.code:
            raise InputError(" ".join(printed.err.split()))
        return json.loads(printed.out)

    return run


def taken_up(share):
    return BOOK.filter((pl.col("made") <= 500) | (pl.col("id") % 10 < 10 * share))


@pytest.mark.parametrize("share", [0.3, 0.8])
@pytest.mark.thorough
def test_accepts_that_the_book_leaves_out_are_counted_and_teach_nothing(desk, observe, share):
    missing = len(BOOK) - len(taken_up(share))
    assert observe(taken_up(share), 1000)["left_out"] == missing
    assert estimate_over_truth(desk, BOOK) == pytest.approx(1, abs=0.12)
    status = desk.status()
    assert status["left_out"] == missing
    assert "--withdraw-missing" in status["warnings"][-1]

    assert observe(taken_up(share), 1000, "--withdraw-missing")["withdrawn"] == missing
    assert (desk.status()["left_out"], desk.status()["withdrawn"]) == (0, missing)
    assert estimate_over_truth(desk, BOOK) == pytest.approx(1, abs=0.12)
    desk.reverse(desk.batches()["batch"][-1])
    assert (desk.status()["left_out"], desk.status()["withdrawn"]) == (missing, 0)
    assert desk.verify() == []


@pytest.mark.thorough
def test_a_later_book_finds_them_again_and_a_reversal_undoes_either(desk, observe):
    observe(taken_up(0.5), 1000)
    left_out = desk.status()["left_out"]
    assert "left_out" not in observe(BOOK, 1000)
    assert estimate_over_truth(desk, BOOK) == pytest.approx(1, abs=0.12)
    for batch, expected in zip(desk.batches()["batch"][::-1], (left_out, 0), strict=False):
        desk.reverse(batch)
        assert desk.status()["left_out"] == expected


@pytest.mark.thorough
def test_a_book_in_two_files_leaves_nobody_out(desk, observe):
    for today in (750, 1000):
        observe(BOOK.filter(pl.col("id") % 10 < 7), today, "--at", dates(today))
        observe(BOOK.filter(pl.col("id") % 10 >= 7), today, "--at", dates(today))
    desk.train()
    assert desk.status()["left_out"] == 0
    assert estimate_over_truth(desk, BOOK) == pytest.approx(1, abs=0.12)


def test_a_file_on_a_few_open_cases_is_not_the_book(desk, observe):
    few = BOOK.filter(pl.col("id") % 50 == 0, pl.col("ended") > 520)
    assert "left_out" not in observe(few, 520, "--at", dates(520))
    with pytest.raises(InputError, match="does not look like the whole book"):
        observe(few, 520, "--at", dates(520), "--withdraw-missing")
    assert desk.status()["withdrawn"] == 0


def test_a_files_own_dates_stand_and_at_says_when_it_was_drawn(desk, observe):
    observe(BOOK, 1000, "--at", dates(1003))
    known = desk.to_frame().drop_nulls("good").select(pl.col("id").cast(int), "known_at").join(BOOK, on="id")
    assert (known["known_at"].dt.date().to_numpy() == dates(known["ended"])).all()
    assert desk.status()["time"].startswith(str(dates(1003)))
    assert estimate_over_truth(desk, BOOK) == pytest.approx(1, abs=0.12)


def test_a_book_without_dates_of_outcomes_says_only_that_they_came_since_the_last(desk, observe):
    observe(BOOK, 1000, "--at", dates(1000), columns=("id", "status"))
    assert estimate_over_truth(desk, BOOK) == pytest.approx(1, abs=0.15)


def test_a_policy_keeps_whom_the_book_left_out(tmp_path):
    policy, book = feed(fitted(BOOK, 500), BOOK, 500, 1000, 500, stalled_from=0), taken_up(0.5)
    done, waiting = book.filter(pl.col("ended").is_between(501, 1000)), book.filter(pl.col("ended") > 1000)
    with pytest.warns(Notice, match="leaves out"):
        policy.observe(done["id"], done["good"], at=dates(done["ended"]), pending_ids=waiting["id"])
    policy.save(tmp_path / "policy")
    (policy := load(tmp_path / "policy")).train()
    assert estimate_over_truth(policy, BOOK) == pytest.approx(1, abs=0.12)
    with pytest.raises(InputError, match="needs pending_ids"):
        policy.observe([], [], withdraw_missing=True)


@pytest.fixture
def payments(tmp_path):
    """A desk under good_after that has explored 50 payments on day 1,000, each of which reserves 3."""
    options = {"good_after": "360d", "late_reports": "100d", "epsilon": 1, "incumbent": "x > 99", "budget": 200}
    policy = fitted(simulated("early", 1000), 1000, only_bad=True, policy=EpsilonGreedy, **options)
    with Desk.create(tmp_path / "payments.db", policy) as desk:
        desk.decide(BOOK[COLUMNS][:50], at=dates(1000))
        yield desk


def standing(desk):
    return desk.status()["pending"], desk.budget_left, pytest.approx(estimate_over_truth(desk, BOOK), abs=0.05)


def test_a_stalled_feed_presumes_nobody_good_and_frees_no_reserve(payments):
    pending, left, estimate = standing(payments)
    payments.record(BOOK[COLUMNS][:1], [True], at=dates(2000))
    assert standing(payments)[:2] == (pending + 1, left)
    assert estimate_over_truth(payments, BOOK) == estimate
    payments.observe([], [], at=dates(2000))
    assert standing(payments)[:2] == (1, 200)


@pytest.mark.parametrize("right_day", [1012, 1400])
@pytest.mark.thorough
def test_a_reversal_takes_back_what_its_batch_led_the_desk_to_presume(payments, right_day):
    payments.observe([], [], at=dates(right_day))
    pending, left, estimate = standing(payments)
    payments.observe([], [], at=dates(2000))
    payments.reverse(payments.batches()["batch"][-1])
    assert standing(payments)[:2] == (pending, left)
    assert estimate_over_truth(payments, BOOK) == estimate
    assert payments.verify() == []


@pytest.mark.parametrize("wrong", [{"good_after": "3d", "late_reports": "1d"}, {"late_reports": "1d"}])
@pytest.mark.parametrize("today", [1012, 1400])
@pytest.mark.thorough
def test_an_option_that_is_put_right_takes_back_what_followed_from_it(payments, wrong, today):
    payments.observe([], [], at=dates(today))
    pending, left, estimate = standing(payments)
    payments.configure(**wrong)
    assert payments.budget_left == (left if today == 1012 and len(wrong) == 1 else 200)
    payments.configure(good_after="360d", late_reports="100d")
    assert standing(payments)[:2] == (pending, left)
    assert estimate_over_truth(payments, BOOK) == estimate
    assert payments.verify() == []
