"""What a desk promises, on SQLite and on PostgreSQL."""

import datetime as dt
import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import kills
import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from helpers import Shares, loans
from polars.testing import assert_frame_equal

from onesided import (
    PLOT,
    Desk,
    EpsilonGreedy,
    FastPLOT,
    InputError,
    LocalPLOT,
    NeuralUCB,
    StorageError,
    agreement,
)
from onesided.desk import replica
from onesided.desk.ledger import entries
from onesided.desk.ledger.database import Database
from onesided.desk.ledger.schema import METADATA

PAST, REPAID = loans(500, seed=1)
CASES, GOOD = loans(64, seed=2)
IDS = [f"A-{i}" for i in range(64)]


def new(address, **options):
    return Desk.create(address, FastPLOT(**{"loss": 3} | options).fit(PAST, REPAID))


def sql(address, statement):
    with (database := Database(address)).writing() as connection:
        connection.exec_driver_sql(statement)
    database.close()


POLICIES = {
    "fast-plot": lambda: FastPLOT(loss=3, budget=40, audit_rate=0.1, must_reject={"poor": "score < 560"}),
    "ageing": lambda: FastPLOT(loss=3, good_after="20d", budget=40, budget_period="1w"),
    "plot": lambda: PLOT(loss=3, epsilon=0.03),
    "neural-ucb": lambda: NeuralUCB(loss=3),
    "local-plot": lambda: LocalPLOT(loss=3, radius=1e4),
    "epsilon-greedy": lambda: EpsilonGreedy(loss=3, prior="min(score / 850, 1)"),
}


@pytest.mark.filterwarnings("ignore::onesided.Notice")
@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.thorough
def test_a_desk_that_keeps_reopening_decides_as_a_policy_in_memory(name, address, monkeypatch):
    monkeypatch.setattr(replica, "_MIN_BACKLOG", 40)
    rng, policy = np.random.default_rng(0), POLICIES[name]().fit(PAST[:150], REPAID[:150])
    desk, pending = Desk.create(address, policy), {}
    for day in range(16):
        at, (cases, good) = dt.date(2024, 1, 1) + dt.timedelta(2 * day), loans(rng.choice([1, 5, 70]), seed=day)
        ours, theirs = (each.decide(cases, at=at) for each in (desk, policy))
        assert_frame_equal(ours.to_frame(), theirs.to_frame(), check_exact=True)
        pending |= dict(zip(ours.ids[ours.accept], good[ours.accept], strict=True))
        due = {id: pending.pop(id) for id in list(pending) if rng.random() < 0.3}
        gone, known = list(due)[:1], list(due)[1:]
        for each in (desk, policy):
            each.withdraw(gone, at=at)
            each.observe(known, [due[id] for id in known], at=at)
            if day % 5 == 2:
                each.observe(known[:1], [not due[id] for id in known[:1]], correct=True, at=at)
                each.record(CASES[:9], GOOD[:9], ids=[f"{day}-{i}" for i in range(9)], at=at)
                each.configure(budget=30 + day)
        if day % 3 == 0:
            desk._database.close()  # As if killed.
            desk = Desk.open(address)
    assert desk.verify() == []
    desk.close()


def test_an_id_is_decided_once_and_stands_for_one_case(address):
    with new(address) as desk:
        first = desk.decide(CASES[:40], ids=IDS[:40])
        respelled = CASES.with_columns(pl.col("region").str.to_uppercase(), pl.col("score").cast(pl.String))
        again = desk.decide(respelled[[*range(64), 63]], ids=[*IDS, "A-63"])
        assert_frame_equal(again.to_frame()[:40], first.to_frame())
        assert (desk.status()["decided"], again.p_good[-1]) == (64, again.p_good[-2])
        for id in (first.ids[first.accept][0], first.ids[~first.accept][0]):
            with pytest.raises(InputError, match="already stands for another case"):
                desk.decide(PAST[:2], ids=["new", id])
        accepted = first.ids[first.accept][:3]
        assert [desk.observe(accepted, [1, 1, 0]), desk.observe(accepted, [1, 1, 0])] == [3, 0]
        with pytest.raises(InputError, match="correct=True"):
            desk.observe(accepted, [1, 1, 1])
        assert desk.observe(accepted, [1, 1, 1], correct=True) == 1
        assert [report["kind"] for report in desk.explain_decision(accepted[2])["reports"]] == ["outcome", "correction"]
        assert [desk.status()[name] for name in ("decided", "observed")] == [64, 3]


def test_the_ledger_tells_why_and_lets_an_old_decision_be_scored_again(address):
    with new(address) as desk:
        case = {"score": 520, "income": None, "region": "south"}
        made, others = desk.decide(case, ids=7), desk.decide(CASES)
        desk.observe(others.ids[others.accept], np.zeros(others.accept.sum(), dtype=bool))
        desk.record(case, True, ids="7")
        decision, override = desk.explain_decision(7, rescore=True)["decisions"]
        assert [reason["text"] for reason in decision["reasons"]] == ["score is 520", "income is empty"]
        assert (decision["case"], decision["version"], override["accept"]) == (case, 1, True)
        assert decision["rescored"] == pytest.approx(made.p_good[0]) != desk.predict_proba(case)[0, 1]
        assert desk.decide(case, ids=7).settled_by[0] == "recorded"


def test_a_shadow_run_is_noted_and_changes_nothing(address):
    with new(address) as desk:
        shadow = desk.decide(CASES, ids=IDS, shadow=True)
        assert [desk.status()[name] for name in ("shadow", "decided", "pending")] == [64, 0, 0]
        assert_frame_equal(desk.decide(CASES, ids=IDS).to_frame(), shadow.to_frame())


def test_a_shadow_run_is_compared_with_the_records(address):
    with new(address) as desk:
        ours = desk.decide(CASES, ids=IDS, shadow=True).accept
        desk.record(None, GOOD, ids=IDS)
        cells = agreement(desk.to_frame())["cases"].to_list()
    assert cells == [(ours & GOOD).sum(), (~ours & GOOD).sum(), (ours & ~GOOD).sum(), (~ours & ~GOOD).sum()]


@pytest.mark.parametrize("first", ["decide", "record"])
def test_an_old_record_that_comes_again_does_not_undo_an_override(first, address):
    cases = [{"score": 400, "income": None, "region": "east"}, {"Score": 800, "income": 5e4, "region": "south"}]
    with new(address) as desk:
        for case, id, accept in zip(cases, IDS, [False, True], strict=False):
            desk.decide(case, ids=id) if first == "decide" else desk.record(case, accept, ids=id)
        desk.record(None, True, ids="A-0")
        with pytest.raises(InputError, match="undo the override of 'A-0'"):
            desk.record(None, [False, True], ids=IDS[:2])
        assert desk.status()["pending"] == 2
        desk.record(None, [False, True], ids=IDS[:2], correct=True)
        assert desk.status()["pending"] == 1


def test_a_mistyped_year_or_sign_is_not_taken_in_silence(tmp_path):
    with new(tmp_path / "desk.db", budget=30, budget_period="1m", incumbent="score < 0") as desk:
        made = desk.decide(CASES)
        first, second, *_ = made.ids[made.accept]
        with pytest.raises(InputError, match="in the future"):
            desk.observe(first, False, at="2962-12-01")
        with pytest.raises(InputError, match="in the future"):
            Desk.create(tmp_path / "other.db", FastPLOT().fit(PAST, REPAID, known_at="2962-12-01"))
        assert desk.budget_left == 0
        with pytest.raises(InputError, match="as a negative profit"):
            desk.observe(first, False, profit=3)
        with pytest.raises(InputError, match="in the future"):
            desk.observe(second, False, at=dt.date.today() + dt.timedelta(60))


def test_a_desk_that_is_put_aside_takes_nothing_more(tmp_path):
    with new(path := tmp_path / "desk.db") as desk:
        desk.backup(tmp_path / "copy.db")
        with pytest.raises(InputError, match="the desk itself"):
            desk.save(path)
        (tmp_path / "copy.db").replace(path)
        with pytest.raises(StorageError, match="moved or replaced"):
            desk.decide(CASES)


@pytest.mark.slow
def test_writers_that_are_killed_lose_and_double_nothing(address):
    assert kills.run(address, kills=6)["decided"] > 0


def test_threads_share_a_desk_and_its_budget(address):
    address = address.replace("options=", "options=-cdefault_transaction_isolation%3Dserializable%20")
    with (
        new(address, budget=30, incumbent="score < 0") as desk,
        Desk.open(address) as other,
        ThreadPoolExecutor(4) as pool,
    ):
        made = list(pool.map(lambda i: (desk, other)[i % 2].decide(CASES[i], ids=IDS[i]).accept[0], range(64)))
        assert (sum(made), desk.status()["budget_left"]) == (10, 0)


def test_a_failed_commit_leaves_memory_where_the_ledger_is(address, monkeypatch):
    def lose_the_connection(connection, *arguments):
        append(connection, *arguments)
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("SELECT pg_terminate_backend(pg_backend_pid())")
        connection.exec_driver_sql("PRAGMA max_page_count = 1")
        connection.exec_driver_sql("INSERT INTO snapshot VALUES (9, 9, zeroblob(9000000))")

    with new(address) as desk:
        expected, append = FastPLOT(loss=3).fit(PAST, REPAID).decide(CASES, ids=IDS), entries.append
        with monkeypatch.context() as patch:
            patch.setattr(entries, "append", lose_the_connection)
            with pytest.raises(StorageError, match=r"disk is full|terminating connection"):
                desk.decide(CASES, ids=IDS)
        desk._database.close()
        assert desk.status()["pending"] == 0
        assert_frame_equal(desk.decide(CASES, ids=IDS).to_frame(), expected.to_frame())


@pytest.mark.parametrize("damage", ["DELETE FROM snapshot", "UPDATE snapshot SET data = substr(data, 1, 999)"])
def test_a_lost_snapshot_is_rebuilt(damage, address):
    with new(address) as desk:
        made = desk.decide(CASES)
        desk.observe(made.ids[made.accept], GOOD[made.accept])
        expected = desk.predict_proba(PAST)
    sql(address, damage)
    with Desk.open(address) as desk:
        assert "is rebuilt" in desk.verify()[0]
        assert (desk.predict_proba(PAST) == expected).all()
    with Desk.open(address) as desk:
        assert desk.verify() == []


@pytest.mark.parametrize(
    ("damage", "finding"),
    [
        ("UPDATE decisions SET accept = NOT accept WHERE place = 3", "disagree"),
        ("UPDATE decisions SET p_good = 0.5 WHERE place = 3", "such as entry 2, have been changed"),
        ("DELETE FROM decisions WHERE place = 3", "decisions of entry 2 are damaged"),
        ("DELETE FROM entries WHERE number = 2", "lacks entry 2"),
    ],
)
def test_verify_finds_tampering(damage, finding, address):
    with new(address) as desk:
        desk.decide(CASES)
        sql(address, damage)
        assert finding in desk.verify()[0]


def test_the_migrations_give_the_schema_and_a_newer_desk_is_refused(address):
    with new(address) as desk, desk._database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), METADATA) == []
    with pytest.raises(InputError, match=r"exists already|already holds a desk"):
        new(address)
    sql(address, "UPDATE alembic_version SET version_num = '99'")
    with pytest.raises(InputError, match="Upgrade onesided"):
        Desk.open(address)


def test_many_ids_fit_an_old_sqlite(tmp_path):
    with new(tmp_path / "desk.db") as desk:
        limit = sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER
        sa.event.listen(desk._database._engine, "checkout", lambda connection, *_: connection.setlimit(limit, 999))
        assert len(desk.decide(loans(1500)[0], ids=range(1500))) == 1500


def test_status_shows_drift_calibration_and_what_is_overdue(tmp_path):
    cases, good = loans(1000, seed=5)
    with new(tmp_path / "desk.db") as desk:
        made = desk.decide(cases.with_columns(pl.col("income") * 2), at="2024-01-01")
        desk.observe(made.ids[made.accept][9:], good[made.accept][9:], at="2024-03-01")
        status = desk.status()
    assert (list(status["drifted"]), status["overdue"], status["overdue_after_days"]) == (["income"], 9, 60)
    assert sum(band["cases"] for band in status["calibration"]) == status["observed"] == made.accept.sum() - 9


def test_what_is_no_desk_is_refused_and_left_alone(tmp_path):
    (tmp_path / "loans.csv").write_text("a,b\n" * 99)
    for name, message in [("none.db", "no desk at"), ("loans.csv", "not a desk")]:
        with pytest.raises(InputError, match=message):
            Desk.open(tmp_path / name)
    with pytest.raises(InputError, match="needs a policy"):
        Desk.create(tmp_path / "own.db", Shares("x"))
    assert os.listdir(tmp_path) == ["loans.csv"]  # noqa: PTH208


@pytest.mark.parametrize(
    "form",
    ["postgresql://me:hunter2@/db?host={}", "postgresql:///db?password=hunter2&host={}", "mysql://me:hunter2@/{}"],
)
@pytest.mark.slow
def test_a_password_appears_in_no_message(form, tmp_path):
    arguments = [sys.executable, "-m", "onesided", "status", form.format(tmp_path)]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.stderr.startswith("Error:")
    assert "hunter2" not in done.stderr
