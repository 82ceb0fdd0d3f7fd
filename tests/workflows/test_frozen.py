"""The two promises: programs keep working, and what was stored keeps opening."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import fields
from pathlib import Path

import freeze
import polars as pl
import pytest
import sqlalchemy as sa
import surface
from alembic import command, config
from helpers import needs_torch, unpacked
from instalments import LOAN_COLUMNS, instalment_loans
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import onesided
from onesided import Desk, load
from onesided.desk.ledger.database import Database
from onesided.engine.planner import Planner
from onesided.policies import BUILT_IN
from onesided.storage.names import STORED
from onesided.training.trainer import Trainer, Update

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

FROZEN = Path(__file__).parents[1] / "frozen"
POLICIES, DESKS = (sorted(FROZEN.glob(f"v*/*.{suffix}")) for suffix in ("onesided", "db"))
LATER = "2024-06-01"


def named(path):
    return f"{path.parent.name}/{path.stem}"


def goes_on(policy, path):
    """It estimates as it did, still awaits its outcomes, learns from them, and decides."""
    expected = json.loads((path.parent / "expected.json").read_text())
    cases, expected = expected["cases"], expected[path.stem]
    before = policy.predict_proba(cases)[:, 1]
    assert_allclose(before, expected["p_good"], atol=1e-3)
    policy.observe(expected["pending"], [False] * len(expected["pending"]), at=LATER)
    after = policy.decide(cases, at=LATER)
    assert len(after) == len(cases)
    assert after.p_good.mean() < before.mean()


def test_the_public_surface_is_as_pinned():
    """To add to it, run tests/surface.py. A documented line that changes needs an upgrade step in CHANGELOG.md."""
    assert surface.listing() == surface.PINNED.read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("path", POLICIES, ids=named)
def test_a_saved_policy_goes_on(path):
    if path.stem in ("ad-opt", "torch"):
        pytest.importorskip("torch")
    goes_on(load(path, model=freeze.own_model(path.stem)), path)


def put(path, address):
    """A copy of the desk, in the version that it was stored in."""
    if "://" not in address:
        shutil.copyfile(path, address)
        return
    source, tables = sa.create_engine(f"sqlite:///file:{path}?immutable=1&uri=true"), sa.MetaData()
    with source.connect() as old, (database := Database(address)).writing() as new:
        settings = config.Config(attributes={"connection": new})
        settings.set_main_option("script_location", "onesided.desk:migrations")
        command.upgrade(settings, old.exec_driver_sql("SELECT version_num FROM alembic_version").scalar())
        tables.reflect(old, only=lambda name, _: name != "alembic_version")
        for table in tables.sorted_tables:
            new.execute(table.insert(), old.execute(table.select()).mappings().all())
    source.dispose()
    database.close()


@pytest.mark.parametrize("path", DESKS, ids=named)
def test_a_stored_desk_opens_whole_and_goes_on(path, address):
    put(path, address)
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    with Desk.open(address) as desk:
        assert desk.verify() == []
        status = desk.status()
        rows = pl.read_csv(expected["rows"].encode()).drop("model_entry", strict=False)  # Gone since version 3.
        expected["status"].pop("model_entry", None)
        assert status.keys() >= expected["status"].keys()
        assert all(status[key] == count for key, count in expected["status"].items() if type(count) is int)
        assert_frame_equal(pl.read_csv(desk.to_frame().select(rows.columns).write_csv().encode()), rows)
        trail, then = desk.explain_decision("A-0"), expected["A-0"]
        for decision in then["decisions"]:
            decision.pop("model_entry", None)
        assert trail["reports"] == then["reports"]
        assert all(now.items() >= old.items() for now, old in zip(trail["decisions"], then["decisions"], strict=True))
        for id, p_good in rows.filter(kind="decision").select("id", "p_good")[:3].iter_rows():
            assert desk.explain_decision(id, rescore=True)["decisions"][0]["rescored"] == pytest.approx(
                p_good, abs=1e-5
            )
        first = rows.filter(kind="decision").row(0, named=True)
        assert desk.decide(json.loads(first["case"]), ids=first["id"]).p_good[0] == first["p_good"]
        goes_on(desk, path)


@pytest.mark.parametrize("path", sorted(FROZEN.glob("v*/pilot.desk")), ids=named)
def test_a_stored_pilot_replays_to_the_policy_that_was_saved_from_it(path, tmp_path):
    shutil.copyfile(path, tmp_path / "desk.db")
    saved, case = load(path.with_suffix(".saved")), {"x": 0.3, "z": -1, "shop": "s7", "term": 360}
    with Desk.open(tmp_path / "desk.db") as desk:
        assert desk.verify() == []
        assert desk.budget_left == saved.budget_left
        assert_allclose(desk.predict_proba(case), saved.predict_proba(case), atol=1e-5)


@pytest.mark.parametrize("name", ["loans", "signed", "appointments", "silent", "payments"])
def test_a_stored_desk_of_each_kind_opens_whole_and_trains(name, tmp_path):
    path = FROZEN / f"v3/{name}.desk"
    shutil.copyfile(path, tmp_path / "desk.db")
    with Desk.open(tmp_path / "desk.db") as desk:
        assert desk.verify() == []
        if path.with_suffix(".saved").exists():
            cases = freeze.loans(8, 5)[0] if name == "payments" else instalment_loans(8, 10).select(LOAN_COLUMNS)
            assert_allclose(desk.predict_proba(cases), load(path.with_suffix(".saved")).predict_proba(cases), atol=1e-5)
        latest = desk.status()["latest_version"]
        assert desk.train() == latest + 1


@pytest.mark.parametrize("name", ["desk", "desk-ageing"])
def test_a_desk_of_version_1_that_version_2_had_migrated_opens_as_the_same_desk(name, tmp_path):
    """Each file is the desk of version 1 with that name, after the release of version 2 has opened it."""
    shutil.copyfile(FROZEN / f"v2/migrated-{name}.desk", tmp_path / "twice.db")
    shutil.copyfile(FROZEN / f"v1/{name}.db", tmp_path / "once.db")
    with Desk.open(tmp_path / "twice.db") as twice, Desk.open(tmp_path / "once.db") as once:
        assert twice.verify() == []
        assert_frame_equal(twice.to_frame(), once.to_frame())
        assert_frame_equal(twice.versions(), once.versions())
        goes_on(twice, FROZEN / f"v1/{name}.db")


@pytest.mark.parametrize("path", [FROZEN / "v2/desk.db", FROZEN / "v2/desk-ageing.db"], ids=named)
def test_a_replay_gives_the_recorded_versions_even_if_the_trainer_now_answers_otherwise(path, tmp_path, monkeypatch):
    shutil.copyfile(path, tmp_path / "desk.db")
    cases = json.loads((path.parent / "expected.json").read_text())["cases"]
    with Desk.open(tmp_path / "desk.db") as desk:
        version = desk.status()["version"]
        p_good = desk.predict_proba(cases)
    with closing(sqlite3.connect(tmp_path / "desk.db")) as database, database:
        database.execute("DELETE FROM snapshot")
    monkeypatch.setattr(Trainer, "step", lambda _, version, snapshot: Update(version, snapshot))
    monkeypatch.setattr(Planner, "assign_number", None)
    with Desk.open(tmp_path / "desk.db") as desk:
        assert desk.status()["version"] == version
        assert_allclose(desk.predict_proba(cases), p_good, atol=1e-6)


@pytest.mark.thorough
def test_a_kill_during_the_migration_loses_nothing(address):
    put(FROZEN / "v1/desk.db", address)
    killed = "import os, sys, onesided; from onesided.desk.ledger import snapshots; "
    killed += "snapshots.replace_all = lambda *_: os._exit(9); onesided.Desk.open(sys.argv[1])"
    assert subprocess.run([sys.executable, "-c", killed, address], check=False).returncode == 9
    with (database := Database(address)).reading() as connection:
        assert database.version(connection) == "1"
    database.close()
    with Desk.open(address) as desk:
        assert desk.verify() == []
        goes_on(desk, FROZEN / "v1/desk.db")


def indexes_in(folder):
    archives = [path.read_bytes() for path in (*folder.glob("**/*.onesided"), *folder.glob("**/*.saved"))]
    for path in (*folder.glob("**/*.db"), *folder.glob("**/*.desk")):
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as desk:
            archives += [events for (events,) in desk.execute("SELECT events FROM entries")]
            archives.append(b"".join(data for (data,) in desk.execute("SELECT data FROM snapshot ORDER BY part")))
    return "".join(json.dumps(json.loads(unpacked(content)[0])) for content in archives)


@needs_torch
@pytest.mark.slow
def test_the_frozen_files_and_new_ones_hold_every_policy_and_every_stored_class(tmp_path):
    freeze.freeze(tmp_path / "new")
    shutil.copyfile(FROZEN / "v1/desk.db", tmp_path / "migrated.db")
    shutil.copyfile(FROZEN / "v1/desk-ageing.db", tmp_path / "migrated-ageing.db")
    for path in tmp_path.glob("migrated*.db"):
        Desk.open(path).close()
    indexes = indexes_in(FROZEN) + indexes_in(tmp_path)
    assert STORED.keys() - set(re.findall(r'"class": "(\w+)"', indexes)) == set()
    assert all(f'"onesided.{policy.__name__}"' in indexes for policy in BUILT_IN.values())
    for path in (tmp_path / "new").glob("*.onesided"):
        goes_on(load(path, model=freeze.own_model(path.stem)), path)


@pytest.mark.parametrize("stored", STORED.values(), ids=STORED)
def test_the_table_of_stored_names_has_every_field(stored):
    cls = stored.resolve()
    assert f"{cls.__module__}.{cls.__name__}" == f"onesided.{stored.path}"
    assert {each.name for each in fields(cls) if each.init} - {"_tuning", "calls"} == set(stored.attributes.values())


@pytest.mark.parametrize("name", ["fast-plot", "fast-plot-ageing", "fast-plot-network", "plot"])
@pytest.mark.slow
def test_a_stored_model_scores_the_same_in_a_release_with_other_constants(name, tmp_path):
    """Every tuned number in a copy of the models' source is changed, as a later release might."""
    copy = Path(
        shutil.copytree(Path(onesided.__file__).parent, tmp_path / "onesided", ignore=lambda *_: ["__pycache__"])
    )
    for path in (copy / "models").rglob("*.py"):
        tuned = r"^(    \w+: (?:float|int) = )" if path.name == "tuning.py" else r"^(_?[A-Z_]+ = )"
        text = re.sub(tuned + r"(?<!EXTRA_ROWS = )(?=\d)", r"\g<1>2 * ", path.read_text("utf-8"), flags=re.M)
        path.write_text(text, "utf-8")
    assert "ramp_scale: float = 2 * " in (copy / "models/scorecard/tuning.py").read_text("utf-8")
    expected = json.loads((FROZEN / "v1/expected.json").read_text())
    score = "import json, sys, onesided; p = onesided.load(sys.argv[1]); "
    score += "print(json.dumps([onesided.__file__, p.predict_proba(json.loads(sys.argv[2]))[:, 1].tolist()]))"
    arguments = [sys.executable, "-c", score, FROZEN / f"v1/{name}.onesided", json.dumps(expected["cases"])]
    source, p_good = json.loads(subprocess.run(arguments, cwd=tmp_path, capture_output=True, check=True).stdout)
    assert Path(source).parent == copy
    assert_allclose(p_good, expected[name]["p_good"], atol=1e-5)
