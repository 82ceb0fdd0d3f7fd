"""A reversal undoes its own batch, wholly, and no other."""

import io

import numpy as np
import polars as pl
import pytest
from helpers import loans

from onesided import Desk, FastPLOT, InputError

CASES, GOOD = loans(400)
NEW = loans(30, seed=1)[0].with_columns(loan=pl.format("A-{}", pl.int_range(30)))


def test_a_reversed_file_of_applications_is_decided_afresh_also_with_other_cells(address, run):
    policy = FastPLOT(loss=2, incumbent="score > 660", budget=10, budget_period="1m").fit(CASES, GOOD)
    Desk.create(address, policy, table_options={"id": "loan"}).close()
    NEW.with_columns(pl.col("loan").reverse()).write_csv("wrong.csv")
    NEW.write_csv("right.csv")
    run("decide", address, "wrong.csv", "--at", "2025-06-01")
    with Desk.open(address) as desk:
        desk.reverse(desk.batches()["batch"][-1])
        status = desk.status()
    assert [status[name] for name in ("decided", "accepted", "pending", "withdrawn", "budget_left")] == [0, 0, 0, 0, 10]

    again = pl.read_csv(io.StringIO(run("decide", address, "right.csv", "--at", "2025-01-06").out))
    assert again["accept"].to_list() == policy.decide(NEW.drop("loan"), at="2025-01-06").accept.tolist()
    with Desk.open(address) as desk:
        desk.observe(again.filter("accept")["id"], np.ones(again["accept"].sum()))
        assert (desk.status()["decided"], desk.verify()) == (30, [])


def test_a_wrong_date_that_renewed_the_budget_is_taken_back(tmp_path):
    policy = FastPLOT(incumbent="score > 900", budget=5, budget_period="1m").fit(CASES, GOOD)
    with Desk.create(tmp_path / "desk.db", policy) as desk:
        made = desk.decide(NEW.drop("loan"), at="2025-01-06")
        desk.observe(made.ids[made.accept], [False] * 5, at="2025-01-07")
        desk.record(CASES[:1], [True], at="2025-07-01")
        desk.reverse(desk.batches()["batch"][-1])
        assert not desk.decide(NEW.drop("loan"), at="2025-01-08").accept.any()


def test_decisions_cannot_be_reversed_under_their_outcomes(tmp_path):
    with Desk.create(tmp_path / "desk.db", FastPLOT().fit(CASES, GOOD)) as desk:
        desk.observe(desk.record(CASES[:3], [True] * 3)[:1], [True])
        records, outcomes = desk.batches()["batch"]
        with pytest.raises(InputError, match=f"Batch {outcomes} has changed the case .* Reverse that one first"):
            desk.reverse(records)
        desk.reverse(outcomes)
        assert desk.reverse(records) == 3
        assert (desk.status()["version"], desk.verify()) == (1, [])


@pytest.mark.filterwarnings("ignore::onesided.Notice")
def test_reversing_signals_leaves_another_batchs_of_the_same_day(address):
    with Desk.create(address, FastPLOT(maturity="1y").fit(CASES, GOOD)) as desk:
        ids = desk.record(CASES[:9], [True] * 9, at="2025-01-01")
        for late in (90, 0):
            desk.signal(ids, [{"late": late}] * 9, at="2025-02-01")
        desk.reverse(desk.batches()["batch"][1])
        assert [desk.signal(ids, [{"late": late}] * 9, at="2025-02-01") for late in (0, 90)] == [0, 9]
