"""A desk from the command line."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import loans

import onesided

PAST, REPAID = loans(400, seed=1)
CASES, GOOD = loans(40, seed=2)
STATUS = pl.Series("status", np.where(np.arange(400) < 20, "Current", np.where(REPAID, "paid", "lost")))


@pytest.fixture
def run(run):
    past = PAST.with_columns(STATUS, loan=pl.format("H{}", pl.int_range(400)), refund=pl.Series(np.where(REPAID, 0, 9)))
    Path("past.csv").write_text(past.write_csv(separator=";").replace(".", ","))
    CASES.with_columns(loan=pl.int_range(40).cast(pl.String).str.zfill(4)).write_csv("new.csv")
    return run


def init(run, address, *more, **expected):
    flags = ["--target", "status", "--good", "paid", "--open", "current", "--id", "loan", "--loss", 3]
    return run("init", address, "--history", "past.csv", *flags, *more, **expected)


def test_from_a_history_to_a_months_export(run, address):
    assert "'refund' gives the outcome away" in init(run, "leaky.db").err
    assert (
        init(run, address, "--drop", "refund", "--rejected", "new.csv").out
        == "Finished: 380, pending: 20, rejected: 40.\n"
    )
    init(run, address, code=2)
    printed = run("decide", address, "new.csv").out
    assert run("decide", address, "new.csv", "--id", "loan").out == printed
    made = pl.read_csv(printed.encode(), schema_overrides={"id": pl.String})
    accepted, rejected = made.filter("accept")["id"].to_list(), made.filter(~pl.col("accept"))["id"].to_list()
    assert made["id"][7] == "0007"

    rows = [*((id, "Paid") for id in accepted[:5]), (accepted[5], "Current"), ("H3", "lost"), ("stranger", "paid")]
    pl.DataFrame(rows, ["Loan", "Status"], orient="row").write_csv("book.csv")
    assert "line 9: 'stranger' is not an accepted case" in run("observe", address, "book.csv", code=2).err
    counts = json.loads(run("observe", address, "book.csv", "--ignore-unknown", "--json").out)
    assert counts == {"rows": 8, "new": 6, "repeated": 0, "open": 1, "unknown": 1, "skipped": 0}

    pl.DataFrame({"loan": accepted[5:6]}).write_csv("gone.csv")
    run("withdraw", address, "gone.csv")
    pl.DataFrame({"loan": rejected[:1], "accept": "yes"}).write_csv("override.csv")
    assert "new: 1, repeated: 0" in run("record", address, "override.csv").out
    pl.read_csv("new.csv", infer_schema=False).filter(loan=rejected[0]).with_columns(accept=1).write_csv("again.csv")
    assert "new: 0, repeated: 1" in run("record", address, "again.csv").out
    run("configure", address, "--budget", 0, "--must-reject", "east: region == 'east'")
    status = json.loads(run("status", address, "--json").out)
    assert [status[name] for name in ("decided", "accepted", "observed", "withdrawn")] == [40, len(accepted) + 1, 6, 1]
    assert (status["pending"], status["budget"]) == (20 + len(accepted) - 6, 0)
    assert "Exploring has stopped" in " ".join(run("status", address).out.split())
    assert all(
        word in run("explain", address, rejected[0]).out for word in ("rejected", "0.750", "Reasons", "Recorded")
    )
    run("export", address, "book.parquet")
    assert (
        pl.read_parquet("book.parquet")["good"].sum()
        == pl.read_csv(run("export", address).out.encode())["good"].sum()
        == 5
    )
    run("verify", address)


def test_a_file_with_bad_rows_changes_nothing_and_lists_them(run, address):
    init(run, address, "--drop", "refund")
    table = pl.read_csv("new.csv", infer_schema=False)
    table[3, "score"], table[20, "loan"], table[30, "loan"] = "high", None, "0001"
    table.write_csv("bad.csv")
    refusal = run("decide", address, "bad.csv", code=2)
    assert (refusal.out, [line[:7] for line in refusal.err.splitlines()[1:]]) == ("", ["line 5:", "line 22", "line 32"])
    assert "'score' must hold numbers, but it has 'high'" in refusal.err
    assert json.loads(run("status", address, "--json").out)["decided"] == 0
    taken = run("decide", address, "bad.csv", "--skip-bad")
    assert (len(taken.out.splitlines()), taken.err.count("Skipped line")) == (38, 3)
    table.drop("income").write_csv("bad.csv")
    assert run("decide", address, "bad.csv", code=2).err.count("income") == 1


def test_a_backup_is_a_desk_and_a_desk_needs_no_history(run):
    run("init", "desk.db", "--id", "loan", "--target", "status", "--good", "paid")
    printed = run("decide", "desk.db", "new.csv").out
    run("backup", "desk.db", "copy.db")
    run("backup", "desk.db", "copy.db", code=2)
    assert run("decide", "copy.db", "new.csv").out == printed
    assert "loan" not in json.loads(run("explain", "copy.db", "0000", "--json").out)["decisions"][0]["unfamiliar"]


def test_a_wrong_file_is_previewed_listed_and_taken_back(run):
    init(run, "desk.db", "--drop", "refund")
    pl.DataFrame({"loan": ["H0", "H1", "H2"], "status": "lost"}).write_csv("wrong.csv")
    assert "would record bad outcomes: 3" in run("observe", "desk.db", "wrong.csv", "--dry-run").out
    assert "Nothing has been loaded" in run("batches", "desk.db").out
    assert "Batch 2 has bad outcomes: 3" in run("observe", "desk.db", "wrong.csv").out
    pl.DataFrame({"loan": ["H0", "H5"], "status": "Current"}).write_csv("right.csv")
    assert "reopened" not in run("observe", "desk.db", "right.csv").out
    said = run("observe", "desk.db", "right.csv", "--correct").out
    assert "reopened: 1" in said
    reopening = int(re.search(r"Batch (\d+)", said)[1])
    assert "Reverse that one first" in run("reverse", "desk.db", 2, code=2).err
    run("reverse", "desk.db", reopening)
    assert "cases that are open again: 3" in run("reverse", "desk.db", 2, "--note", "last month's file").out
    assert f"reversed by batch {reopening + 2}" in run("batches", "desk.db").out
    assert json.loads(run("status", "desk.db", "--json").out)["pending"] == 20
    assert "Cases erased: 3" in run("erase", "desk.db", "--file", "wrong.csv").out


def test_a_status_that_nobody_named_is_refused(run):
    run("init", "desk.db", "--id", "loan", "--policy", "greedy")
    run("decide", "desk.db", "new.csv")
    pl.DataFrame({"loan": ["0001", "0002"], "status": ["paid", "current"]}).write_csv("book.csv")
    assert (
        "'current' is not a value"
        in run("observe", "desk.db", "book.csv", "--target", "status", "--good", "paid", code=2).err
    )


def test_the_history_sent_again_is_no_news_and_open_loans_need_no_profit(run):
    past = PAST.with_columns(
        STATUS, loan=pl.int_range(400), profit=pl.when(STATUS != "Current").then(np.where(REPAID, 1.1, -3))
    )
    past.write_csv("past.csv")
    past[:20].write_csv("open.csv")
    init(run, "desk.db", "--profit", "profit")
    assert [json.loads(run("observe", "desk.db", name, "--json").out)["new"] for name in ("past.csv", "open.csv")] == [
        0,
        0,
    ]


def test_a_file_of_settings_changes_what_it_can_and_names_what_it_cannot(run, tmp_path):
    init(run, "desk.db", "--drop", "refund", "--model", "points", "--pdo", 40)
    (tmp_path / "lending.toml").write_text('loss = 9\nseed = 5\ngood = "paid"\nmodel = "points"\ndrop = ["refund"]\n')
    printed = run("configure", "desk.db", "--settings", "lending.toml")
    assert ("setting 'seed' differs" in printed.err, "Trained version 2" in printed.out) == (True, True)
    run("decide", "desk.db", "new.csv")
    assert json.loads(run("explain", "desk.db", "0001", "--json").out)["decisions"][0]["break_even"] == pytest.approx(
        0.9
    )


def test_the_commands_take_the_users_own_model_by_name(run, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "our_model.py").write_text("from helpers import Shares\nmodel = Shares('region')\n")
    init(run, "desk.db", "--drop", "refund", "--policy", "greedy", "--model", "our_model:model")
    assert "--model module:name" in run("decide", "desk.db", "new.csv", code=2).err
    assert (
        pl.read_csv(run("decide", "desk.db", "new.csv", "--model", "our_model:model").out.encode())["p_good"].n_unique()
        == 3
    )
    assert len(run("export", "desk.db").out.splitlines()) == 41


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.thorough
def test_output_that_does_not_fit_is_a_clear_failure(run, unbuffered):
    init(run, "desk.db", "--drop", "refund")
    with Path("/dev/full").open("w") as full:
        command, env = (
            [sys.executable, "-m", "onesided", "export", "desk.db"],
            os.environ | {"PYTHONUNBUFFERED": unbuffered},
        )
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=env, check=False)
    assert (done.returncode, done.stderr.count("\n"), "No space left" in done.stderr) == (1, 1, True)


def test_the_outcome_cannot_be_added_as_a_column(run):
    init(run, "desk.db", "--drop", "refund")
    assert "must not see it" in run("configure", "desk.db", "--add-column", "Status", code=2).err


@pytest.mark.thorough
def test_a_small_file_gets_the_librarys_decisions_without_compiled_code(run):
    init(run, "desk.db", "--drop", "refund")
    with onesided.Desk.open("desk.db") as desk:
        expected = desk.decide(CASES[:1], ids=["x"], shadow=True).p_good[0]
    CASES[:1].with_columns(loan=pl.lit("y")).write_csv("one.csv")
    script = (
        "import atexit, sys, onesided.cli; atexit.register(lambda: print('numba' in sys.modules)); onesided.cli.main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "decide", "desk.db", "one.csv"], capture_output=True, text=True
    )
    _, row, loaded = done.stdout.splitlines()
    assert (float(row.split(",")[2]), loaded) == (expected, "False")


def test_the_exported_query_runs_on_a_table(run):
    init(run, "desk.db", "--drop", "refund")
    run("export-model", "desk.db", "model.sql", "--dialect", "sqlite", "--table", "main.new")
    with closing(sqlite3.connect(":memory:")) as database, onesided.Desk.open("desk.db") as desk:
        database.execute("CREATE TABLE new (score, income, region)")
        database.executemany("INSERT INTO new VALUES (?, ?, ?)", CASES.rows())
        scores = [row[3] for row in database.execute(Path("model.sql").read_text())]
        assert scores == pytest.approx(desk.predict_proba(CASES)[:, 1], abs=1e-6)


def test_ids_that_lost_their_zeros_are_not_passed_over_as_unknown(run):
    init(run, "desk.db", "--drop", "refund", "--must-accept", "all: score > 0")
    run("decide", "desk.db", "new.csv")
    pl.DataFrame({"loan": ["17", "999"], "status": "lost"}).write_csv("book.csv")
    assert (
        "'17' is not an accepted case, but '0017' is"
        in run("observe", "desk.db", "book.csv", "--ignore-unknown", code=2).err
    )
