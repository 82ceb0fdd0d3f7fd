"""Model versions, approval, and changes of columns and stakes."""

import datetime as dt
import json
import re
import time

import numpy as np
import polars as pl
import pytest
from helpers import Shares, dated_loans, loans, stream
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from onesided import Desk, EpsilonGreedy, FastPLOT, Greedy, InputError, Network, Notice, PointsScorecard, load
from onesided.desk import learning, validation
from onesided.desk.background import BackgroundTrainer
from onesided.desk.desk import session_of
from onesided.desk.ledger.schema import HEAD
from onesided.models.scorecard.boosted.model import BoostedScorecard
from onesided.report import model_page, version_text

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

PAST, REPAID = loans(600)
CASES, GOOD = loans(1200, 1)
PROBE = loans(50, 2)[0]
MODELS = {
    "default": lambda **options: FastPLOT(**options),
    "points": lambda **options: FastPLOT(model=PointsScorecard(), **options),
    "network": lambda **options: FastPLOT(model=Network(hidden=4), **options),
    "own": lambda **options: Greedy(model=LogisticRegression(), **options),
}


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_under_approval_only_a_promotion_changes_a_score(make, tmp_path):
    policy = make(loss=2, approval=True).fit(PAST, REPAID)
    approved = policy.predict_proba(PROBE)
    assert set(stream(policy, CASES, GOOD, batch=200)["version"]) == {1}
    assert policy.train() == 2
    assert_array_equal(policy.predict_proba(PROBE), approved)
    candidate = policy.predict_proba(PROBE, version=2)
    assert not np.allclose(candidate, approved)

    policy.promote(2, by="validation", note="better out of time")
    policy.save(tmp_path / "policy")
    policy = load(tmp_path / "policy", model=LogisticRegression() if isinstance(policy, Greedy) else None)
    made = policy.decide(PROBE)
    assert_allclose(made.p_good, candidate[:, 1], rtol=1e-12)
    policy.promote(1)
    assert_array_equal(policy.predict_proba(PROBE), approved)
    listed = policy.versions()
    assert listed.select("version", "active", "promoted_by").rows() == [(1, True, None), (2, False, "validation")]
    assert listed["bad"][0] == (~REPAID).sum()
    if (parts := policy.explain(PROBE, made).contributions) is not None:  # By the version that decided.
        assert_allclose(1 / (1 + np.exp(-parts.sum_horizontal())), made.p_good, atol=1e-6)


@pytest.mark.parametrize("model", [None, Shares("region")])
def test_an_approved_blank_model_makes_every_accept_an_explored_one(model):
    policy = Greedy(loss=2, approval=True, model=model)
    book = stream(policy, CASES, GOOD)
    assert book["p_good"].std() < 1e-9
    assert book["explored"].equals(book["accept"])


@pytest.mark.parametrize("make", [FastPLOT, Greedy])
@pytest.mark.thorough
def test_under_approval_a_segment_that_proves_bad_is_not_explored_again(make):
    policy = make(loss=2, approval=True, incumbent="region != 'east'", budget=1e6).fit(PAST, REPAID)
    cases, good = loans(4000, 3)
    east = (cases["region"] == "east").to_numpy()
    book = stream(policy, cases, good & ~east)
    assert book[:100]["explored"].mean() > 0.04
    assert book[2000:]["explored"].mean() < 0.01
    assert_array_equal(book["accept"].filter(~east), book["p_good"].filter(~east) >= 2 / 3)
    assert_array_equal(book["p_good"], policy.predict_proba(cases)[:, 1])


def test_every_automatic_version_scores_again_and_a_small_one_takes_little_room(tmp_path):
    policy = FastPLOT(loss=2).fit(PAST, REPAID)
    policy.save(tmp_path / "before")
    book = stream(policy, CASES[:100], GOOD[:100], batch=1).with_row_index()
    policy.save(tmp_path / "after")
    policy, sizes = load(tmp_path / "after"), [(tmp_path / name).stat().st_size for name in ("before", "after")]
    assert book["version"].n_unique() > 40
    assert (sizes[1] - sizes[0]) / len(policy.versions()) < sizes[0] / 40
    for row, version, p_good in book.select("index", "version", "p_good").iter_rows():
        assert policy.predict_proba(CASES[row], version=version)[0, 1] == p_good
    with pytest.raises(InputError, match="no version 999"):
        policy.promote(999)
    with pytest.warns(Notice, match="takes over again"):
        policy.promote(1)


@pytest.mark.parametrize("approval", [False, True])
@pytest.mark.thorough
def test_a_desk_scores_each_decision_again_to_the_same_figure(approval, address):
    book = dated_loans(900)
    with Desk.create(address, FastPLOT(maturity="12m", approval=approval, budget=1000)) as desk:
        known = pl.DataFrame()
        for (day,), part in book.with_row_index("id").group_by(pl.col("made").dt.truncate("2mo"), maintain_order=True):
            ended = known.filter(pl.col("ended") <= day) if len(known) else part[:0]
            desk.observe(ended["id"], ended["good"], at=day)
            known = pl.concat([known, part.filter(desk.decide(part["x", "z"], ids=part["id"], at=day).accept)])
            if approval and day.month == 1:
                desk.promote(desk.train())
    with Desk.open(address) as desk:
        assert desk.verify() == []
        rows = desk.to_frame().unique("version")
        assert len(rows) > (1 if approval else 5)
        for id, p_good in rows.select("id", "p_good").iter_rows():
            assert desk.explain_decision(id, rescore=True)["decisions"][0]["rescored"] == p_good


def test_new_columns_and_stakes_wait_for_approval_and_open_cases_keep_their_own(address):
    policy = EpsilonGreedy(loss=2, epsilon=1, approval=True, incumbent="score < 0", budget=1e4).fit(PAST, REPAID)
    wider = CASES.with_columns(arrears=1.0 * ~GOOD)
    with Desk.create(address, policy) as desk:
        first = desk.decide(CASES[:5])
        desk.configure(loss=9, features=["score", "region", "arrears"], by="committee", note="new bureau file")
        made = desk.decide(wider[:400])
        assert (set(made.version), desk.budget_left) == ({1}, 1e4 - 2 * 405)
        desk.decide(CASES[:1], shadow=True, ids="without the new column")
        desk.observe(made.ids, GOOD[:400])
        desk.promote(number := desk.train())
    with Desk.open(address) as desk:
        left, later = desk.budget_left, desk.decide(wider[400:500].drop("income"))
        assert desk.budget_left == left - 9 * 100
        assert roc_auc_score(GOOD[400:500], later.p_good) > 0.97
        desk.withdraw(first.ids)
        assert desk.budget_left == left - 9 * 100 + 2 * 5
        with pytest.raises(InputError, match="lack the column 'arrears'"):
            desk.decide(CASES[:1])
        assert desk.versions()["columns"][number - 1] == "score, region, arrears"
        assert desk.changes().select("option", "by")[0].row(0) == ("loss", "committee")
        desk.promote(1)
        assert desk.explain_decision(desk.decide(CASES[:1]).ids[0])["decisions"][0]["break_even"] == pytest.approx(
            2 / 3
        )
        assert desk.verify() == []


def test_a_maturity_can_be_set_later(tmp_path):
    book = dated_loans(2000)
    done = book["ended"] < book["made"].max()
    history = {
        "at": book["made"].filter(done),
        "known_at": book["ended"].filter(done),
        "pending": book["x", "z"].filter(~done),
        "pending_ids": np.flatnonzero(~done),
        "pending_at": book["made"].filter(~done),
    }
    late, early = (
        FastPLOT(maturity=m).fit(book["x", "z"].filter(done), book["good"].filter(done), **history)
        for m in (None, "360d")
    )
    with Desk.create(tmp_path / "desk.db", late) as desk:
        desk.configure(maturity="360d")
    with Desk.open(tmp_path / "desk.db") as desk:
        rates = [each.predict_proba(book["x", "z"])[:, 0].mean() for each in (desk, early)]
        assert rates[0] == pytest.approx(rates[1], abs=0.005)
        assert desk.status()["overdue_after_days"] == 360
        assert desk.verify() == []
    undated = Greedy()
    undated.decide(CASES[:3])
    with pytest.raises(InputError, match="date of every open case"):
        undated.configure(maturity="1y")


def test_a_desk_takes_the_users_own_model(address):
    with Desk.create(address, Greedy(loss=2, model=LogisticRegression()).fit(PAST, REPAID)) as desk:
        book, expected = stream(desk, CASES[:300], GOOD[:300], batch=100), desk.predict_proba(PROBE)
    with pytest.raises(InputError, match="model=LogisticRegression"):
        Desk.open(address)
    with Desk.open(address, model=LogisticRegression()) as desk:
        assert_array_equal(desk.predict_proba(PROBE), expected)
        assert book["version"].unique().to_list() == [1, 2, 3]
        assert desk.explain_decision(book["id"][150], rescore=True)["decisions"][0]["rescored"] == pytest.approx(
            book["p_good"][150]
        )
        assert desk.verify() == []


def lease(desk, until):
    with session_of(desk).database.writing() as connection:
        connection.execute(HEAD.update(), {"trainer_until": until})


@pytest.mark.parametrize("maturity", [None, "30d"])
@pytest.mark.thorough
def test_while_a_trainer_holds_the_lease_no_call_fits_and_its_versions_replay_exactly(maturity, address, monkeypatch):
    day = lambda n: dt.date(2024, 1, 1) + dt.timedelta(n)  # noqa: E731
    policy = FastPLOT(loss=2, maturity=maturity).fit(PAST, REPAID, at=day(-40), known_at=day(-20))
    with Desk.create(address, policy) as desk, Desk.open(address) as trainer:
        lease(desk, 1e12)
        for turn in range(6):
            rows = slice(200 * turn, 200 * (turn + 1))
            with monkeypatch.context() as patch:
                patch.setattr(BoostedScorecard, "fit", None)
                made = desk.decide(CASES[rows], at=day(3 * turn))
                desk.observe(made.ids[made.accept], GOOD[rows][made.accept], at=day(3 * turn + 1))
            learning.learn_what_is_due(session_of(trainer))
            assert not learning.learn_what_is_due(session_of(trainer))
        assert (desk.versions()["kind"] == "fit").sum() > 2
        assert desk.versions()["good"][-1] == REPAID.sum() + desk.to_frame()["good"].sum()
        with Desk.open(address) as fresh:
            ours, theirs = (
                each.decide(PROBE, ids=np.arange(50) + start, at=day(20), shadow=True)
                for each, start in ((desk, 0), (fresh, 50))
            )
        assert_array_equal(ours.p_good, theirs.p_good)
        assert_array_equal(ours.accept, theirs.accept)
        assert desk.verify() == []


def test_learning_that_a_dead_service_left_is_done_by_the_next_call(tmp_path):
    with Desk.create(tmp_path / "desk.db", FastPLOT(loss=2).fit(PAST, REPAID)) as desk:
        lease(desk, 1e12)
        made = desk.decide(CASES[:500])
        desk.observe(made.ids[made.accept], GOOD[:500][made.accept])
        assert desk.decide(PROBE).version[0] == 1
        lease(desk, 1)
        assert desk.decide(PROBE).version[0] == 2
        assert desk.verify() == []


@pytest.mark.parametrize("model", [pytest.param(None, marks=pytest.mark.slow), LogisticRegression()])
def test_the_trainer_beside_a_service_puts_a_new_version_in_force(model, tmp_path):
    with Desk.create(tmp_path / "desk.db", Greedy(loss=2, model=model).fit(PAST, REPAID)) as desk:
        with BackgroundTrainer(session_of(desk)):
            made = desk.decide(CASES)
            desk.observe(made.ids[made.accept], GOOD[made.accept])
            for _ in range(1200):
                if desk.status()["version"] > 1:
                    break
                time.sleep(0.1)
        assert desk.versions()["good"][-1] == REPAID.sum() + GOOD[made.accept].sum()
        assert session_of(desk).head().trainer_until == 0


def test_a_comparison_uses_only_outcomes_that_neither_version_saw(tmp_path):
    with Desk.create(tmp_path / "desk.db", FastPLOT(loss=2, approval=True).fit(PAST, REPAID)) as desk:
        made = desk.decide(CASES)
        early, late = (made.accept & (np.arange(1200) % 2 == side) for side in (0, 1))
        desk.observe(made.ids[early], GOOD[early])
        desk.train()
        assert "no outcomes yet" in version_text.comparison(validation.comparison(session_of(desk), None))
        desk.observe(made.ids[late], GOOD[late])
        facts = validation.comparison(session_of(desk), 2)
        old, new = (desk.predict_proba(CASES, version=number)[:, 1] for number in (1, 2))
        page = model_page.page(validation.documentation(session_of(desk), 2))
    assert facts["outcomes"] == late.sum()
    for name, p_good in (("active", old), ("candidate", new)):
        assert facts["performance"][name]["gini"][0] == pytest.approx(2 * roc_auc_score(GOOD[late], p_good[late]) - 1)
    swaps = {row["cell"]: row["cases"] for row in json.loads(json.dumps(facts))["swap_set"]}
    assert swaps["only the candidate accepts"] == ((new >= 2 / 3) & (old < 2 / 3)).sum()
    assert all(words in page for words in ("Version 2 is not active", "income"))
    assert re.search(rf"those since its training</t.>\s*<td[^>]*>{late.sum()}<", page)
