"""A table of points goes to a spreadsheet and back, and a validator gets what a version was trained on."""

import datetime as dt
import re

import numpy as np
import polars as pl
import pytest
from helpers import dated_loans, loans
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from onesided import Desk, FastPLOT, Greedy, InputError, Notice, PointsScorecard
from onesided.desk import validation
from onesided.desk.desk import session_of
from onesided.report import model_page

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")
CARD = """column,bin,low,high,value,points
(base points),,,,,510
score,,,620.5,,-30
score,,620.5,700,,0
score,,700,,,25
score,code,,,-9,-7
score,empty,,,,-3
region,coast,,,north,4
region,coast,,,south,4
region,any other,,,,-2
"""


def policy(**options):
    cases, good = loans(2000)
    cases = cases.with_columns(joined=np.datetime64("2020-01-01") + np.arange(2000))
    cases = cases.with_columns(score=pl.when(pl.int_range(2000) < 30).then(-9).otherwise("score"))
    model = PointsScorecard(bins={"joined": ["2022-01-01"], "region": [["north", "south"]]})
    options = {"model": model, "approval": True, "monotone": {"score": "up"}, "special": {"score": [-9]}} | options
    return FastPLOT(**options).fit(cases, good), cases


@pytest.mark.parametrize("name", ["points.csv", "points.xlsx", "points.parquet"])
def test_a_table_that_comes_back_unchanged_scores_as_before(run, name):
    fitted, cases = policy()
    Desk.create("desk.db", fitted).close()
    run("points", "desk.db", name)
    assert run("train", "desk.db", "--points", name).err == ""
    with Desk.open("desk.db") as desk:
        assert desk.points_table(2).equals(desk.points_table(1))
        assert (desk.predict_proba(cases, version=2) == fitted.predict_proba(cases)).all()
    assert fitted.points_table(fitted.train(points=fitted.points_table())).equals(fitted.points_table())


@pytest.mark.parametrize("written", [CARD, CARD.replace(",", ";").replace(".", ",").upper()])
@pytest.mark.thorough
def test_an_edited_table_is_a_candidate_that_decides_once_promoted_and_stays_as_signed(address, tmp_path, written):
    fitted, cases = policy()
    (tmp_path / "card.csv").write_text(written)
    asked = cases[:4].with_columns(
        score=pl.Series([620, 700, -9, None]), region=pl.Series(["north", "south", "x", "x"])
    )
    by_hand = expit(np.log(50) + (510 + np.array([-30 + 4, 25 + 4, -7 - 2, -3 - 2]) - 600) * np.log(2) / 20)
    with Desk.create(address, fitted) as desk:
        assert desk.train(points=tmp_path / "card.csv") == 2
        assert desk.decide(cases[:100], ids=range(100)).version[0] == 1
        assert "the points are set by hand" in validation.comparison(session_of(desk), None)["changed"]
        desk.promote(2)
        desk.record(cases[100:900], np.ones(800), ids=range(100, 900))
        desk.observe(range(100, 900), np.arange(800) % 3 > 0)
    with Desk.open(address) as desk:
        assert desk.decide(asked, ids=list("abcd")).p_good == pytest.approx(by_hand)
        assert desk.verify() == []
        assert "a person has edited" in model_page.page(validation.documentation(session_of(desk), None))


def test_points_that_are_left_empty_are_fitted(tmp_path):
    fitted, _ = policy()
    (tmp_path / "card.csv").write_text(re.sub(r"(?m)^((score|\(base points\)),,.*,)-?\d+$", r"\1", CARD))
    table = fitted.points_table(fitted.train(points=tmp_path / "card.csv"))
    low, middle, high, code, empty = table.filter(column="score")["points"]
    assert low + 10 < middle < high - 10
    assert (code, empty) == (-7, -3)
    assert table["points"][0] == pytest.approx(fitted.points_table()["points"][0], abs=10)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("620.5,700", "640,700", "line 4: this bin of 'score' leaves a gap after the one below it"),
        ("620.5,700", "600,700", "line 4: this bin of 'score' overlaps"),
        (",,620.5,,-30", ",300,620.5,,-30", "line 3: no bin of 'score' holds what is below this one"),
        ("700,,,25", "700,850,,25", "line 5: no bin of 'score' holds what is above this one"),
        ("620.5,700", "720,700", "line 4: low must be below high"),
        ("region,any", "regin,any", "line 10: There is no column in the model named 'regin'"),
        ("score,empty,,,,-3\n", "", "line 5: 'score' needs a row for empty cells"),
        ("region,any other,,,,-2\n", "", "line 9: 'region' needs a row for all other values"),
        ("score,code,,,-9,-7\n", "", "line 5: 'score' needs a row with the value -9, which is a special code"),
        ("south", "North", "line 9: 'region' has 'North' in two rows"),
        ("700,,,25", "700,,,2.5", "line 5: points must be a whole number"),
        ("700,,,25", "700,,,many", "line 5: points must be a number, not 'many'"),
        ("700,,,25", "700,,,-1", "line 5: the points of 'score' fall here, which the option monotone forbids"),
        ("510\n", "510\n(base points),,,,,500\n", r"line 3: \(base points\) are given twice"),
        ("value,points", "value,score", "There is no column 'points'"),
    ],
)
@pytest.mark.thorough
def test_a_faulty_table_is_refused_by_row(tmp_path, old, new, message):
    fitted, _ = policy()
    (tmp_path / "card.csv").write_text(CARD.replace(old, new))
    with pytest.raises(InputError, match=message):
        fitted.train(points=tmp_path / "card.csv")
    assert len(fitted.versions()) == 1


def test_a_table_needs_approval_and_a_points_scorecard_and_strange_values_are_named(tmp_path):
    (tmp_path / "card.csv").write_text(CARD.replace("south", "02-Jan"))
    with pytest.raises(InputError, match="Configure approval first"):
        policy(approval=False)[0].train(points=tmp_path / "card.csv")
    with pytest.raises(InputError, match="whose model is a PointsScorecard"):
        policy(model=None)[0].train(points=tmp_path / "card.csv")
    with pytest.warns(Notice, match="No case has had '02-Jan' in 'region'"):
        policy()[0].train(points=tmp_path / "card.csv")


def test_the_policys_own_order_of_bands_governs_and_not_that_of_the_rows():
    cases, good = loans(2000)
    model = PointsScorecard(bins={"region": ["north", "east", "south"]})
    fitted = FastPLOT(model=model, approval=True, monotone={"region": "up", "score": "up"}).fit(cases, good)
    table = fitted.points_table()
    assert fitted.points_table(fitted.train(points=table.reverse()))["points"].equals(table["points"])
    flattered = table.with_columns(points=pl.when(value="north").then(40).otherwise("points"))
    with pytest.raises(InputError, match="the points of 'region' fall here"):
        fitted.train(points=flattered.sort("points"))
    lowest = (pl.col("column") == "score") & (pl.col("low") == -np.inf)
    mixed = table.with_columns(points=pl.when(lowest).then(50).when(pl.col("column") != "score").then("points"))
    with pytest.raises(InputError, match="the points of 'score' fall here"):
        fitted.train(points=mixed)


@pytest.mark.parametrize(
    ("old", "new", "notice"),
    [
        ("620.5", "0.6205", "No accepted case has had 'score' 'below 0.6205'"),
        ("\n", ",new points\n", "The column 'new points' of the table is not used"),
    ],
)
def test_slips_that_may_be_meant_get_a_notice(tmp_path, old, new, notice):
    (tmp_path / "card.csv").write_text(CARD.replace(old, new))
    with pytest.warns(Notice, match=notice):
        policy()[0].train(points=tmp_path / "card.csv")


def young_desk(path, book, **options):
    today = book["made"].max()
    done = book.filter(pl.col("ended") <= today)
    waiting = book.with_row_index("id").filter(pl.col("ended") > today)
    fitted = FastPLOT(maturity="360d", approval=True, **options).fit(
        done[["x", "z"]],
        done["good"],
        at=done["made"],
        known_at=done["ended"],
        pending=waiting[["x", "z"]],
        pending_ids=waiting["id"],
        pending_at=waiting["made"],
    )
    return Desk.create(path, fitted), waiting


def test_training_rows_are_as_they_were_then_and_refit_to_the_true_bad_rate(run):
    book = dated_loans(8000, days=500)
    desk, waiting = young_desk("desk.db", book, model=PointsScorecard())
    with desk:
        rows = desk.training_rows()
        desk.observe(waiting["id"], waiting["good"], at=waiting["ended"])
        assert not desk.training_rows(desk.train())["open"].any()
        assert desk.training_rows(1).equals(rows)
        desk.erase(waiting["id"][:5])
    assert rows["open"].sum() == len(waiting)
    refit = LogisticRegression().fit(rows[["x", "z"]].to_numpy(), rows["good"], sample_weight=rows["weight"])
    assert refit.predict_proba(book[["x", "z"]].to_numpy())[:, 1].mean() == pytest.approx(
        book["good"].mean(), abs=0.015
    )
    run("training-rows", "desk.db", "rows.csv", "--version", 1)
    assert len(pl.read_csv("rows.csv", infer_schema=False)) == len(book) - 5


def first_screen(desk):
    facts = validation.documentation(session_of(desk), None)
    return facts, re.sub(r"<[^>]+>|\s+", " ", model_page.page(facts))


def test_a_new_versions_page_leads_with_a_test_out_of_time(tmp_path):
    book = dated_loans(6000, days=1400)
    is_late = pl.col("made") > book["made"].min() + dt.timedelta(850)
    book = book.with_columns(x=pl.when(is_late).then(pl.col("x").shuffle(0)).otherwise("x"))  # It stops telling.
    desk, _ = young_desk(tmp_path / "desk.db", book)
    with desk:
        facts, page = first_screen(desk)
    assert facts.held_out["gini"][0] < facts.trained_on["gini"][0] - 0.15
    assert f"Out of time, its Gini is {facts.held_out['gini'][0]:z.3f}." in page
    assert "Gini, in sample" in page
    assert "It ranks clearly worse than on its own training data" in page


@pytest.mark.thorough
def test_without_dates_the_page_leads_with_cases_held_out_until_later_outcomes_are_enough(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 40))
    good = rng.random(6000) < expit(0.5 + 0.5 * x[:, 0])
    cases = pl.DataFrame(x)
    fitted = Greedy(model=LogisticRegression(), approval=True).fit(cases[:600], good[:600])
    truth = 2 * roc_auc_score(good[600:], fitted.predict_proba(cases[600:])[:, 1]) - 1
    with Desk.create(tmp_path / "desk.db", fitted) as desk:
        facts, page = first_screen(desk)
        assert "Held out at random, its Gini is" in page
        assert facts.held_out["gini"][1] < truth < facts.held_out["gini"][2]
        assert truth < facts.trained_on["gini"][1]
        desk.observe(desk.record(cases[600:], np.ones(5400)), good[600:])
        facts, page = first_screen(desk)
    assert facts.held_out is None
    assert f"Out of time, its Gini is {truth:.3f}." in page
