"""A large load writes its rows after its entry, and a few decisions are stored only once."""

import sqlite3
from contextlib import closing
from datetime import date

import numpy as np
import polars as pl
import pytest
from helpers import loans

from onesided import Desk, FastPLOT, InputError, StorageError
from onesided.desk import calls
from onesided.desk.desk import session_of
from onesided.desk.ledger import briefs, entries, finishing
from onesided.engine.outcomes import Report
from onesided.training import thinning

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

DAY = date(2024, 1, 1)


@pytest.fixture
def loaded(address, monkeypatch):
    """A desk with open accepts, on which 20 outcomes are a large load. Yields it with their ids."""
    monkeypatch.setattr(entries, "MAX_REPORTS", 20)
    with Desk.create(address, FastPLOT(loss=1).fit(*loans(300))) as desk:
        made = desk.decide(loans(150, 1)[0])
        yield desk, made.ids[made.accept].tolist()


def rows_written(desk):
    with session_of(desk).database.reading() as connection:
        return connection.exec_driver_sql("SELECT count(*) FROM reports").scalar()


@pytest.mark.parametrize("reader", ["to_frame", "batches", "verify", "tables", "reverse", "explain_decision"])
@pytest.mark.thorough
def test_a_load_that_is_cut_off_among_its_rows_counts_wholly(loaded, address, monkeypatch, reader):
    desk, ids = loaded
    pauses = []

    def fail_after_two_parts(_):
        pauses.append(None)
        if len(pauses) == 2:
            raise StorageError("The disk is full.")

    monkeypatch.setattr(finishing.time, "sleep", fail_after_two_parts)
    assert desk.observe(ids, [True] * len(ids)) == len(ids)
    assert rows_written(desk) == 40
    batch = session_of(desk).head().unfinished

    with Desk.open(address) as other:
        other.decide(loans(1, 2)[0])
        assert other.status()["observed"] == len(ids)
        getattr(other, reader)(*{"reverse": [batch], "explain_decision": ids[-1:]}.get(reader, []))
        assert rows_written(other) == len(ids) * (2 if reader == "reverse" else 1)
        assert other.verify() == []


@pytest.mark.parametrize("good", [True, False])
def test_an_outcome_that_comes_between_a_rehearsal_and_its_load_is_heeded(loaded, address, good):
    desk, ids = loaded
    plans = []

    def overtaken(*arguments):
        plans.append(calls.observe(*arguments))
        if len(plans) == 1:
            with Desk.open(address) as other:
                other.observe(ids[0], good)
        return plans[-1]

    report = calls.read(Report(ids, [True] * len(ids)))
    if good:
        assert session_of(desk).load(overtaken, report, outcomes=len(ids)).plan.answer == len(ids) - 1
    else:
        with pytest.raises(InputError, match="already has another outcome"):
            session_of(desk).load(overtaken, report, outcomes=len(ids))
    assert rows_written(desk) == (len(ids) if good else 1)
    assert desk.verify() == []


def test_a_large_load_calls_back_the_cases_that_have_left(address, monkeypatch):
    monkeypatch.setattr(entries, "MAX_REPORTS", 20)
    monkeypatch.setattr(thinning, "MOST", 40)
    with Desk.create(address, FastPLOT(good_after="30d")) as desk:
        ids = desk.record(loans(300)[0], [True] * 300, at=DAY)
        assert desk.observe(ids[:200], np.arange(200) % 4 > 0, at=DAY) == 200
        assert len(session_of(desk).current().view.store) <= 40
        assert desk.tables()["months"].select("good", "bad", "open").row(0) == (150, 50, 100)
        assert desk.verify() == []


ODD = [
    {"score": 700, "paid": True, "since": "2020-01-31", "income": "52,000.5", "job": "nurse", "code": "7"},
    {"job": " NURSE", "score": None, "paid": False, "since": None, "income": 1e-300, "code": 7},
    {"score": -0.0, "paid": None, "since": "2021-02-03", "income": 2**60 + 1, "job": None, "code": "x"},
]


@pytest.mark.parametrize("sent", [ODD, ODD[1:2], pl.DataFrame(ODD[:1])])
def test_a_brief_gives_back_the_event_that_would_have_been_stored_whole(tmp_path, monkeypatch, sent):
    policy = FastPLOT(prior="0.9 + 0 * income", incumbent="score > 600").fit([ODD[0], ODD[2]] * 20, [True, False] * 20)
    stored = []
    for name, most in (("brief.db", 256), ("whole.db", 0)):
        monkeypatch.setattr(briefs, "_MAX_CASES", most)
        with Desk.create(tmp_path / name, policy) as desk:
            desk.decide(sent, at=DAY)
            with session_of(desk).database.reading() as connection:
                stored.append(entries.checksums(entries.events_of(connection, 2)))
    assert stored[0] == stored[1]


def test_a_single_decision_keeps_its_cells_in_its_row_alone(tmp_path):
    with Desk.create(tmp_path / "desk.db", FastPLOT().fit(*loans(300))) as desk:
        desk.decide(loans(1, 1)[0].to_dicts()[0])
    with closing(sqlite3.connect(tmp_path / "desk.db")) as file:
        (events,) = file.execute("SELECT events FROM entries WHERE number = 2").fetchone()
    assert entries.decoded(events, "It")[-1].kept == {}
    assert len(events) < 120
