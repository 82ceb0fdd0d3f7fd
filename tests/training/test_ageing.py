"""Learning from a book that is still open, and from one whose good outcomes are never reported."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from helpers import dated_loans, loans
from numpy.testing import assert_allclose
from open_books import START, YEAR, day, fitted
from sklearn.linear_model import LogisticRegression

import onesided
from onesided import PLOT, EpsilonGreedy, FastPLOT, Greedy, InputError, LocalPLOT, NeuralUCB, Notice, Policy, Proposal
from onesided.training.status import Status

YOUNG_BOOK = pytest.mark.filterwarnings("ignore:At first")

DELAYS = {
    "humped": lambda rng, n: 360 * rng.beta(2, 3, n),
    "early": lambda rng, n: np.minimum(rng.exponential(40, n), 359),
    "late": lambda rng, n: 360 * rng.beta(5, 2, n),
    "fixed": lambda rng, n: np.full(n, 90),
}


@pytest.mark.parametrize("delay", DELAYS)
def test_an_open_book_gives_calibrated_estimates(delay):
    book = dated_loans(12_000, days=600, bad_after=DELAYS[delay])
    truth, cases = book["truth"].mean(), book.select("x", "z")
    assert fitted(FastPLOT(maturity=YEAR), book, day(600)).predict_proba(cases)[:, 1].mean() == pytest.approx(
        truth, abs=0.02
    )


@pytest.mark.parametrize("model", [None, LogisticRegression(C=100)])
def test_a_young_risky_segment_is_not_judged_by_the_books_average(model):
    rng = np.random.default_rng(0)
    made = np.r_[rng.integers(900, size=9000), rng.integers(720, 900, size=3000)]
    new = np.arange(len(made)) >= 9000
    good = rng.random(len(made)) > np.where(new, 0.5, 0.05)
    ended = made + np.where(good, 360, 360 * rng.beta(2, 3, len(made))).astype(int)
    first = np.datetime64(START)
    book = pl.DataFrame({"new": new, "good": good, "made": first + made, "ended": first + ended})
    policy = fitted(Greedy(maturity=YEAR, model=model), book, day(900), ["new"])
    assert_allclose(policy.predict_proba([{"new": False}, {"new": True}])[:, 0], [0.05, 0.5], rtol=0.15)


def test_a_book_too_young_to_show_all_defaults_errs_on_the_harsh_side_and_says_so():
    book = dated_loans(12_000, days=150)
    with pytest.warns(Notice, match="partly a guess"):
        policy = fitted(FastPLOT(maturity=YEAR), book, day(150))
    assert 0.5 < policy.predict_proba(book.select("x", "z"))[:, 1].mean() < book["truth"].mean()


@YOUNG_BOOK
@pytest.mark.filterwarnings("ignore:No outcome has been reported")
@pytest.mark.parametrize("age", [100, 500])
def test_silence_alone_is_not_success(age):
    cases, _ = loans(500)
    policy = FastPLOT(maturity=YEAR, loss=4).fit([], [], pending=cases, pending_ids=range(500), pending_at=START)
    decisions = policy.decide(cases[:32], at=day(age))
    assert_allclose(decisions.p_good, 0.8, atol=1e-3)
    assert (decisions.explored == decisions.accept).all()


@pytest.mark.filterwarnings("ignore:The latest reports")
@pytest.mark.thorough
def test_empty_reports_renew_the_model_and_a_few_defaults_do_not():
    book = dated_loans(4000)
    policy, cases = fitted(FastPLOT(maturity=YEAR), book, day(720)), book.select("x", "z")[:200]
    estimates = [policy.predict_proba(cases)[:, 1].mean()]
    policy.observe(range(30), [False] * 30, at=day(720))
    assert policy.predict_proba(cases)[:, 1].mean() == estimates[0]
    for later in range(722, 1082, 4):
        policy.observe([], [], at=day(later))
        estimates.append(policy.predict_proba(cases)[:, 1].mean())
    assert len(set(estimates)) == pytest.approx(30, abs=2)
    assert estimates[-1] > estimates[0] + 0.03
    assert policy._planner.store.counts[Status.GOOD] == book.filter(pl.col("ended") <= day(720))["good"].sum()


@YOUNG_BOOK
def test_open_cases_count_toward_ending_a_cold_start():
    book = dated_loans(400, days=300).with_columns(ended=pl.when("good").then(day(999)).otherwise("ended"))
    decisions = fitted(Greedy(maturity=YEAR), book, day(300)).decide(book.select("x", "z"))
    assert decisions.accept.any()
    assert not decisions.explored.any()


@YOUNG_BOOK
@pytest.mark.parametrize("make", [FastPLOT, PLOT, Greedy, EpsilonGreedy, NeuralUCB, LocalPLOT])
@pytest.mark.thorough
def test_a_policy_told_only_of_the_bad_judges_as_a_twin_told_of_all(make, tmp_path):
    rng, wait, per_day = np.random.default_rng(0), 12, 96
    policy, twin = make(loss=49, good_after=f"{wait}d"), make(loss=49, maturity=dt.timedelta(wait))
    past = rng.normal(size=(3000, 2))
    repaid = rng.random(3000) > 0.002 * np.exp(1.4 * past[:, 0])
    for each in (policy, twin):
        each.fit(past, repaid)
    reports = {}
    for today in range(20):
        due = reports.pop(today, [])
        policy.observe([id for id, good in due if not good], [False for _, good in due if not good], at=day(today))
        twin.observe([id for id, _ in due], [good for _, good in due], at=day(today))
        if today % 7 == 6:
            policy.save(tmp_path / "policy")
            policy = onesided.load(tmp_path / "policy")
        x = rng.normal(size=(per_day, 2))
        good = rng.random(per_day) > 0.002 * np.exp(1.4 * x[:, 0])
        ours = policy.decide(x, at=day(today))
        twin.record(x, ours.accept, ids=ours.ids, at=day(today))
        for id, fine in zip(ours.ids[ours.accept], good[ours.accept], strict=True):
            reports.setdefault(today + (wait if fine else int(rng.integers(1, wait))), []).append((id, fine))
    risk, twins = (each.predict_proba(past)[:, 0].mean() for each in (policy, twin))
    assert risk == pytest.approx(twins, abs=0.003)
    assert policy._planner.store.counts[Status.PRESUMED] > 100


@YOUNG_BOOK
def test_a_late_bad_outcome_corrects_a_presumption_unasked():
    cases, _ = loans(40)
    policy = Greedy(good_after="30d").fit([], [], pending=cases, pending_ids=range(40), pending_at=START)
    policy.observe([], [], at=day(29))
    assert policy._planner.store.counts[Status.PENDING] == 40
    policy.observe([], [], at=day(30))
    assert policy.predict_proba(cases)[:, 1].mean() > 0.9
    with pytest.warns(Notice, match="came after the maturity"):
        policy.observe(range(30), [False] * 30, at=day(45))
    assert policy.predict_proba(cases)[:, 1].mean() < 0.4
    with pytest.raises(InputError, match="correct=True"):
        policy.observe([0], [True])


@pytest.mark.thorough
def test_a_change_in_a_segment_is_noticed_though_nothing_is_learned_between_fits():
    class Everyone(Policy):
        def propose(self, block):
            return Proposal(np.ones(len(block), dtype=bool), np.ones(len(block)))

    book = dated_loans(9000, days=1080, level=2.5)
    slump = (pl.col("z") > 0.5) & (pl.col("made") > day(600)) & (pl.int_range(pl.len()) % 2 == 0)
    waits = pl.duration(days=pl.Series(DELAYS["humped"](np.random.default_rng(1), 9000)).cast(int))
    ended = pl.when(slump).then(pl.col("made") + waits).otherwise("ended")
    book = book.with_columns(good=pl.col("good") & ~slump, ended=ended)
    options = {"date": "made", "outcome_date": "ended", "history": day(400), "drop": "truth", "maturity": YEAR}
    result = onesided.backtest(book, target="good", good=True, policy=Everyone, seeds=1, jobs=1, **options)
    late = result.books["everyone"][0].filter(pl.col("date") > day(950))
    inside = late.filter(book["z"][late["row"]] > 0.6)
    assert inside["p_good"].mean() == pytest.approx(inside["good"].mean(), abs=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Greedy(maturity=36), "maturity must be a timedelta, or text such as 90d"),
        (lambda: Greedy(maturity="0d"), "above 0"),
        (lambda: Greedy(maturity="3y", good_after="90d"), "not be longer than good_after"),
        (lambda: Greedy(maturity="3y").decide({"x": 1}), "Pass its date in at="),
        (lambda: Greedy(maturity="3y").fit([], [], pending={"x": 1}, pending_ids=[1]), "pending_at="),
        (lambda: Greedy().fit({"x": 1}, [1], at=day(5), known_at=day(1)), "known_at is before at in row 1"),
    ],
)
def test_bad_times_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
