"""The command `export-model`."""

from pathlib import Path

import polars as pl
import pytest
from helpers import loans
from polars.testing import assert_frame_equal

from onesided import Desk, Greedy, PointsScorecard

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")


@pytest.fixture
def desk(tmp_path):
    cases, good = loans(600)
    cases = cases.with_columns(grade=pl.Series(["=1+1" if each else "B" for each in good[:400]] + ["B", "=1+1"] * 100))
    policy = Greedy(model=PointsScorecard(), must_reject={"thin file": "income is None"}).fit(cases, good)
    with Desk.create(tmp_path / "desk.db", policy) as desk:
        yield desk


def test_a_pmml_file_comes_with_a_notice_of_what_it_leaves_out(run, desk):
    printed = run("export-model", "desk.db", "model.PMML", "--test-cases", "cases.parquet")
    assert "must_reject 'thin file' (income is None)" in printed.err
    assert Path("model.PMML").read_text(encoding="utf-8") == desk.to_pmml()
    assert_frame_equal(pl.read_parquet("cases.parquet"), desk.to_test_cases("pmml"))


def test_a_csv_file_of_test_cases_holds_no_formula(run, desk):
    printed = run("export-model", "desk.db", "--dialect", "sqlite", "--test-cases", "cases.csv")
    assert printed.out == desk.to_sql("sqlite")
    written = pl.read_csv("cases.csv", infer_schema_length=None)
    assert "'=1+1" in written["grade"]
    assert_frame_equal(written.select("answer_p_good"), desk.to_test_cases().select("answer_p_good"))


@pytest.mark.parametrize(("model", "cases"), [("new.sql", "old.csv"), ("new.sql", "new.txt"), ("new.csv", "./new.csv")])
def test_neither_file_is_written_if_one_cannot_be(run, desk, model, cases):
    Path("old.csv").write_text("kept")
    run("export-model", "desk.db", model, "--test-cases", cases, code=2)
    assert Path("old.csv").read_text() == "kept"
    assert not list(Path().glob("new*"))
