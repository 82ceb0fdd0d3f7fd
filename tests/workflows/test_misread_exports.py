"""Exports as lenders and processors really write them give the right result, or are refused with the remedy."""

import numpy as np
import polars as pl
import pytest
from instalments import LOAN_COLUMNS, TERMS, day, fit_as_of, instalment_loans
from scipy.special import expit

import onesided
from onesided import Desk, FastPLOT, Greedy, InputError

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

RNG = np.random.default_rng(0)
COUNT = 6000
CASES = pl.DataFrame({"x": RNG.normal(size=COUNT)})
RISK = expit(-1.7 - CASES["x"].to_numpy())
GOOD = RNG.random(COUNT) > RISK
MADE = day(np.sort(RNG.integers(300, size=COUNT)))
ENDED = MADE + np.where(GOOD, 91, RNG.integers(10, 91, COUNT))
IDS = np.arange(COUNT)


def month_of(dates):
    return dates.astype("datetime64[M]").astype("datetime64[D]")


def started(policy, today, dated=np.asarray):
    done = today >= ENDED
    waiting = (today >= MADE) & ~done
    return policy.fit(
        CASES.filter(done),
        GOOD[done],
        ids=IDS[done],
        at=MADE[done],
        known_at=dated(ENDED[done]),
        pending=CASES.filter(waiting),
        pending_ids=IDS[waiting],
        pending_at=MADE[waiting],
    )


def test_outcomes_that_are_dated_by_the_month_give_the_true_bad_rate():
    """Some fall in the very month of their decision, and so seem to come before it."""
    last = np.datetime64("2024-06-30")
    policy = started(Greedy(loss=4, maturity="3m"), last, month_of)
    estimates = [policy.predict_proba(CASES)[:, 0].mean()]
    for today in np.array(["2024-07-31", "2024-08-31", "2024-09-30"], dtype="datetime64[D]"):
        new = (last < MADE) & (today >= MADE)
        policy.record(CASES.filter(new), np.ones(new.sum()), ids=IDS[new], at=MADE[new])
        ended = (last < ENDED) & (today >= ENDED)
        policy.observe(IDS[ended], GOOD[ended], at=month_of(ENDED[ended]), as_of=today)
        estimates.append(policy.predict_proba(CASES)[:, 0].mean())
        last = today
    assert estimates == pytest.approx([RISK.mean()] * 4, rel=0.2)


@pytest.fixture
def payments(run):
    """A processor's export, in which a payment is "Paid" until it is disputed."""
    disputed = ~GOOD & (MADE[-1] >= ENDED)
    CASES.with_columns(
        id=IDS,
        made=MADE,
        status=np.where(disputed, "Disputed", "Paid"),
        disputed_on=np.where(disputed, ENDED, np.datetime64("NaT", "D")),
    ).write_csv("export.csv")
    flags = "--id id --date made --outcome-date disputed_on --target status --bad Disputed --loss 4"
    return ["init", "desk.db", "--history", "export.csv", *flags.split()], disputed


@pytest.mark.parametrize("meaning", ["--good", "--open"])
@pytest.mark.thorough
def test_a_paid_payment_can_still_be_disputed(run, payments, meaning):
    command, disputed = payments
    run(*command, meaning, "Paid", "--good-after", "100d")
    run("observe", "desk.db", "export.csv")
    with Desk.open("desk.db") as desk:
        assert desk.predict_proba(CASES)[:, 0].mean() == pytest.approx(RISK.mean(), rel=0.15)
        later = ~GOOD & ~disputed
        assert desk.observe(IDS[later], GOOD[later], at=ENDED[later]) == later.sum()


def test_an_export_of_the_latest_payments_leaves_none_out_and_can_take_a_dispute_back(run, payments):
    command, disputed = payments
    run(*command, "--good", "Paid", "--good-after", "100d")
    export = pl.read_csv("export.csv")
    export[-1500:].write_csv("latest.csv")
    run("observe", "desk.db", "latest.csv")
    export.filter(disputed)[-1].with_columns(status=pl.lit("Paid"), disputed_on=None).write_csv("won.csv")
    assert "reopened: 1" in run("observe", "desk.db", "won.csv", "--correct").out
    with Desk.open("desk.db") as desk:
        assert desk.status()["left_out"] == 0


def test_a_dispute_that_was_won_hides_neither_a_leak_nor_the_silence(run, payments):
    command, disputed = payments
    export = pl.read_csv("export.csv").with_columns(fee=15 * disputed)
    export[int(disputed.argmax()), "status"] = "Paid"
    export.write_csv("export.csv")
    assert "--good-after" in run(*command, "--good", "Paid", code=2).err
    assert "'fee' gives the outcome away" in run(*command, "--good", "Paid", "--good-after", "100d").err
    with Desk.open("desk.db") as desk:
        assert desk.predict_proba(CASES)[:, 0].mean() == pytest.approx(RISK.mean(), rel=0.15)


def test_paid_payments_that_are_too_young_to_be_good_are_refused(run, payments):
    assert "--good-after" in run(*payments[0], "--good", "Paid", code=2).err


@pytest.mark.parametrize(("flags", "is_left_out"), [([], True), (["--not-a-leak", "recovered"], False)])
def test_a_desk_does_not_learn_from_a_column_that_gives_the_outcome_away(run, flags, is_left_out):
    CASES.with_columns(recovered=np.where(GOOD, 0, 9), status=GOOD)[:1000].write_csv("history.csv")
    said = run("init", "desk.db", "--history", "history.csv", "--target", "status", "--good", "true", *flags).err
    assert ("does not see it" in said) == is_left_out
    with Desk.open("desk.db") as desk:
        risk = desk.predict_proba(CASES.with_columns(recovered=0))[:, 0].mean()
    assert risk == pytest.approx(RISK.mean() if is_left_out else 0, abs=0.03)


def test_losses_that_are_written_as_positive_numbers_are_refused():
    with pytest.raises(InputError, match="negative profit"):
        Greedy().fit(CASES[:200], GOOD[:200], profit=np.where(GOOD[:200], 100, 400))
    policy = FastPLOT(gain=100, loss=400, budget=1000, incumbent="x > 9").fit(CASES[:500], GOOD[:500])
    (id,) = policy.decide({"x": 3.0}).ids
    with pytest.raises(InputError, match="negative profit"):
        policy.observe(id, False, profit=400)
    policy.observe(id, False, profit=-400)
    assert policy.budget_left == 600


def test_a_written_off_sum_does_not_refill_the_budget_of_a_lender():
    book = instalment_loans(600, days=1200)
    policy = fit_as_of(FastPLOT(**TERMS, budget=20_000, incumbent="x > 9"), book, 1200)
    (id,) = policy.decide({"x": 3.0, "amount": 5000, "rate": 0.2, "term": 24}, at=day(1201)).ids
    with pytest.raises(InputError, match="negative profit"):
        policy.observe(id, False, profit=4000, at=day(1300))
    policy.observe(id, False, profit=300, at=day(1900))  # A late default has paid back more than it borrowed.
    assert policy.budget_left == 20_000


def test_one_part_of_a_book_withdraws_nothing():
    today = np.datetime64("2024-06-30")
    policy = started(Greedy(loss=4, maturity="3m"), today)
    waiting = IDS[(today >= MADE) & (today < ENDED)]
    with pytest.raises(InputError, match="one part of the book"):
        policy.observe([], [], as_of=today + 1, pending_ids=waiting[: len(waiting) * 6 // 10], withdraw_missing=True)
    policy.observe(waiting[-1], False, at=today + 2)


def test_a_term_in_weeks_is_worth_the_same_from_a_frame_as_from_its_file(tmp_path):
    path = tmp_path / "loans.csv"
    CASES[:300].with_columns(amount=1000, rate=0.3, term=pl.Series(["36 weeks", "52 weeks"] * 150)).write_csv(path)
    profits = [
        Greedy(**TERMS).fit(source, GOOD[:300]).decide(source).expected_profit
        for source in (path, onesided.read_table(path))
    ]
    assert profits[1] == pytest.approx(profits[0])


def test_percentages_that_come_back_as_shares_are_refused(tmp_path):
    (tmp_path / "history.csv").write_text("used\n70%\n20%\n")
    (tmp_path / "today.csv").write_text("used\n0.7\n0.2\n")
    policy = Greedy().fit(tmp_path / "history.csv", [False, True])
    with pytest.raises(InputError, match="was in percent"):
        policy.decide(tmp_path / "today.csv")
    assert onesided.read_table(tmp_path / "today.csv", like=policy, as_number="used")["used"].to_list() == [0.7, 0.2]


@pytest.mark.slow
def test_without_reported_profits_a_running_book_is_not_valued_above_its_end(tmp_path):
    """The loans that ended early count at the lifetime average, so those that last must not count for more."""
    book = instalment_loans(8000, days=2000, cost_of_funds=0)
    old = book.filter(pl.col("made") < 1500)
    new = book.filter(pl.col("made").is_between(1500, 1700))
    with Desk.create(tmp_path / "desk.db", fit_as_of(Greedy(**TERMS), old, 1500), simulated=True) as desk:
        desk.record(new.select(LOAN_COLUMNS), np.ones(len(new)), ids=new["id"], at=day(new["made"]))
        totals = []
        for since, until in ((1500, 1850), (1850, 2200), (2200, 2550), (2550, 2900)):
            ended = pl.concat([old, new]).filter(pl.col("ended").is_between(since, until, closed="right"))
            desk.observe(ended["id"], ended["good"], at=day(ended["ended"]), as_of=day(until))
            totals.append(desk.tables()["months"]["profit"].sum())
    assert totals[:-1] == pytest.approx([totals[-1]] * 3, abs=0.015 * new["amount"].sum())
