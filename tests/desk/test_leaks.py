"""What a desk keeps of people, who may read what it writes, and whether a change to its models shows."""

import os
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import loans, tables_holding
from numpy.testing import assert_array_equal

from onesided import Desk, FastPLOT, LocalPLOT, Network, PointsScorecard

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")
RNG = np.random.default_rng(0)
PAYER = np.where(RNG.random(3000) < 0.05, 0, RNG.integers(300, size=3000))
PAYMENTS = pl.DataFrame({"payer": [f"payer-{number}-x" for number in PAYER], "x": RNG.normal(size=3000).round(1)})
PAID, IDS = RNG.random(3000) > np.where(PAYER % 10 == 0, 0.6, 0.05), np.arange(3000)
POLICIES = {
    "default": FastPLOT,
    "points": lambda: FastPLOT(model=PointsScorecard()),
    "network": lambda: FastPLOT(model=Network(steps=10)),
    "local": lambda: LocalPLOT(radius=1),
}


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.thorough
def test_a_value_leaves_every_model_with_its_last_case_and_other_scores_stay(name, tmp_path):
    path, others = tmp_path / "desk.db", PAYMENTS.filter(PAYER > 0)[:200]
    with Desk.create(path, POLICIES[name]().fit(PAYMENTS, PAID, ids=IDS)) as desk:
        desk.record(PAYMENTS.filter(PAYER == 0)[:1], [False], ids=["declined"])
        versions = (1, desk.train())
        before = [desk.predict_proba(others, version=number) for number in versions]
        desk.erase(IDS[PAYER == 0])
        assert "versions" in tables_holding(path, "payer-0-x")
        desk.erase("declined")
        assert tables_holding(path, "payer-0-x") == []
        assert_array_equal([desk.predict_proba(others, version=number) for number in versions], before)
        assert desk.verify() == []
        desk.train()


def test_a_customers_number_leaves_the_track_records_and_the_query(address):
    payments = PAYMENTS.with_columns(payer=pl.Series(PAYER * 7919 % 100_003 + 5_550_000))
    with Desk.create(address, FastPLOT().fit(payments, PAID, ids=IDS)) as desk:
        number = str(payments.filter(PAYER == 10)["payer"][0])
        assert number in desk.to_sql("sqlite")
        desk.erase(IDS[PAYER == 10])
        assert number not in desk.to_sql("sqlite")
        assert desk.verify() == []


@pytest.mark.parametrize("options", [{}, {"ignore": "code"}, {"features": ["payer", "x"]}])
def test_a_column_that_the_desk_does_not_use_is_not_stored(options, tmp_path):
    with Desk.create(tmp_path / "desk.db", FastPLOT(**options).fit(PAYMENTS, PAID)) as desk:
        sent = PAYMENTS[:2].with_columns(code=pl.lit("not-for-keeping"))
        desk.decide(sent, ids=["a", "b"], shadow=True)
        desk.decide(sent.row(0, named=True), ids="a")
        desk.record(sent[1:], [True], ids=["b"])
    assert tables_holding(tmp_path / "desk.db", "not-for-keeping") == []


def test_what_is_written_from_a_desk_is_as_private_as_the_desk(address, run):
    with Desk.create(address, FastPLOT().fit(*loans(300))) as desk:
        desk.decide(loans(20)[0])
    if "://" not in address:
        Path(address).chmod(0o600)
    Path("report.html").write_text("last month's")
    mask = os.umask(0o022)
    try:
        written = {"report": "report.html", "model": "model.html", "export": "rows.csv", "export-model": "model.sql"}
        for command, file in (*written.items(), ("report", "tables.xlsx")):
            run(command, address, file)
        with Desk.open(address) as desk:
            desk.save("saved")
    finally:
        os.umask(mask)
    assert {stat.S_IMODE(Path(file).stat().st_mode) for file in (*written.values(), "tables.xlsx", "saved")} == {0o600}


def swap(path, other, table, column, condition):
    with closing(sqlite3.connect(path)) as ours, closing(sqlite3.connect(other)) as theirs, ours:
        value = theirs.execute(f"SELECT {column} FROM {table} WHERE {condition}").fetchone()
        ours.execute(f"UPDATE {table} SET {column} = ? WHERE {condition}", value)


@pytest.mark.parametrize("erased", [None, "before", "after"])
@pytest.mark.parametrize("where", [("versions", "model", "version = 2"), ("entries", "events", "number = 2")])
@pytest.mark.thorough
def test_verify_notices_a_swapped_model_also_across_an_erasure(where, erased, tmp_path):
    for name, good in (("desk.db", PAID), ("other.db", ~PAID)):
        with Desk.create(tmp_path / name, FastPLOT(approval=True).fit(PAYMENTS, good, ids=IDS)) as desk:
            desk.train()
            if erased == "before":
                desk.erase(IDS[PAYER == 0])
    swap(tmp_path / "desk.db", tmp_path / "other.db", *where)
    with Desk.open(tmp_path / "desk.db") as desk:
        if erased == "after":
            desk.erase(IDS[PAYER == 0])
        assert "The events or models of 1 entries, such as entry 2, have been changed." in desk.verify()


def test_a_migrated_desk_keeps_its_head_and_its_old_models_are_sealed(tmp_path):
    path = shutil.copyfile(Path(__file__).parents[1] / "frozen/v2/desk.db", tmp_path / "desk.db")
    with closing(sqlite3.connect(path)) as old:
        (head,) = old.execute("SELECT digest FROM head").fetchone()
    with Desk.open(path) as desk:
        desk.train()
        assert desk.verify(head=head) == []
    with closing(sqlite3.connect(path)) as desk, desk:
        desk.execute("UPDATE versions SET model = (SELECT model FROM versions WHERE version = 2) WHERE version = 1")
    with Desk.open(path) as desk:
        assert any("events or models" in line for line in desk.verify())
