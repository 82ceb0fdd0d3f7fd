"""The PMML scorecard, run by an independent evaluator, against the library."""

from contextlib import suppress
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from awkward_book import HISTORY, NEW, PAY, RULES
from helpers import loans
from numpy.testing import assert_allclose
from odd_cells import HISTORY as ODD_HISTORY, fitted, odd_cases, usual_cases

from onesided import Desk, Greedy, InputError, Notice, PointsScorecard

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

CODES = {"debt": 'R1: <Debt> & "more"', PAY: "R2", "owner": "R2"}
PMML = {"": "http://www.dmg.org/PMML-4_4"}


def with_days(cases):
    return cases.cast({pl.Date: pl.Int64, pl.Boolean: pl.Int64})


def codes_of(found):
    """Each case's reason codes. This evaluator repeats the last one to fill the places."""
    return [list(dict.fromkeys(filter(None, row))) for row in found.select("^reason_code_.$").rows()]


def notes_in(document):
    return [note.text for note in ElementTree.fromstring(document).findall("Header/Annotation", PMML)]


@pytest.mark.parametrize("scale", [{}, {"pdo": 250, "base_score": 0, "base_odds": 3}])
def test_points_and_reasons_are_the_librarys(evaluate_pmml, scale):
    model = PointsScorecard(**scale)
    policy = Greedy(model=model, loss=4, reason_codes=CODES, special=RULES["special"]).fit(*HISTORY)
    found = evaluate_pmml(policy.to_pmml(), with_days(NEW))
    why = policy.explain(NEW)
    assert found["points"].to_list() == why.points.sum_horizontal().to_list()
    assert_allclose(found["p_good"], why.decisions.p_good, atol=1e-6, rtol=0)
    assert found["reaches_cut_off"].to_list() == why.decisions.accept.tolist()
    assert found["cause"].count() == 0

    # Where the code that two columns share ties with another, the library looks at the worse of the two.
    shared = why.points[PAY] + why.points["owner"]
    is_tied = why.points.drop(PAY, "owner").select(pl.any_horizontal(pl.all() == shared)).to_series()
    compared = np.flatnonzero(~why.decisions.accept & ~is_tied.to_numpy())
    assert len(compared) > 100
    assert [codes_of(found)[row] for row in compared] == [why.codes[row] for row in compared]


@pytest.mark.thorough
def test_an_odd_category_gets_the_librarys_points_or_none(evaluate_pmml):
    policy = fitted()
    rng = np.random.default_rng(0)
    numbers = ("a", "b", "owner", "blank")
    cases = pl.concat([usual_cases(30, rng), odd_cases(rng)])
    cases = cases.with_columns(pl.Series(name, [ODD_HISTORY[name][0]] * len(cases)) for name in numbers)
    found = evaluate_pmml(policy.to_pmml(), with_days(cases))
    for case, result in zip(cases.to_dicts(), found.to_dicts(), strict=True):
        if result["cause"]:
            assert (result["points"], result["p_good"]) == (None, None), case
            assert not result["reaches_cut_off"]
            continue
        expected = None
        with suppress(InputError):
            expected = policy.explain([case]).points.sum_horizontal().item()
        assert result["points"] == expected, case
    assert found["cause"][:30].count() == 0
    assert 0 < found["cause"].count() < 20


def test_the_file_and_a_notice_name_what_is_left_out():
    today = {"incumbent": "debt < 9 and months > 3", "keep_incumbent": True}
    policy = Greedy(model=PointsScorecard(), loss="2 + debt", **today, **RULES).fit(*HISTORY)
    with pytest.warns(Notice, match="leaves out") as notices:
        document = policy.to_pmml()
    (notice,) = notices
    rules = [name for kind in ("must_reject", "must_refer", "must_accept") for name in RULES[kind]]
    for words in (*rules, "debt < 9", "months > 3", "keep_incumbent", "refer_band", "break-even"):
        assert words in str(notice.message)
        assert words in " ".join(notes_in(document))
    assert "reaches_cut_off" not in document


@pytest.mark.filterwarnings("error::onesided.Notice")
def test_a_scorecard_without_rules_leaves_nothing_out():
    policy = Greedy(model=PointsScorecard(), cut_off=560).fit(*loans(1000))
    cut_off, rules = notes_in(policy.to_pmml())
    assert "560 points" in cut_off
    assert rules == "No rule is left out."


@pytest.mark.parametrize("name", ["points", "p_good", "total_points", "job (tidy)", "a]]><!--&x;\n\"'"])
def test_any_name_or_category_stays_text(evaluate_pmml, name):
    rng = np.random.default_rng(0)
    jobs = ["</Attribute>", "&amp;", '"a b"', "$1\\", ".*", "<किसान>"]
    job, size = rng.integers(len(jobs), size=2000), rng.normal(size=2000)
    cases = pl.DataFrame({"job": pl.Series(jobs)[job], name: size})
    policy = Greedy(model=PointsScorecard(), must_reject={"--> <x>": "job == '&amp;'"})
    policy.fit(cases, rng.logistic(size=2000) < job / 2 + size)
    found = evaluate_pmml(policy.to_pmml(), cases[:40])
    points = found["onesided_points" if name == "points" else "points"]
    assert points.to_list() == policy.explain(cases[:40]).points.sum_horizontal().to_list()


def test_any_version_of_a_desk_can_be_exported(evaluate_pmml, tmp_path):
    cases, good = loans(900)
    policy = Greedy(model=PointsScorecard(), approval=True).fit(cases[:400], good[:400])
    with Desk.create(tmp_path / "desk.db", policy) as desk:
        desk.observe(desk.record(cases[400:], [True] * 500), good[400:])
        desk.train()
        for version in (1, 2):
            found = evaluate_pmml(desk.to_pmml(version=version), cases[:50])
            assert_allclose(found["p_good"], desk.predict_proba(cases[:50], version=version)[:, 1], atol=1e-6, rtol=0)


def test_what_pmml_cannot_hold_is_refused():
    cases, good = loans(500)
    for policy, message in (
        (Greedy(model=PointsScorecard()), "fitted scorecard"),
        (Greedy().fit(cases, good), "Only a PointsScorecard"),
        (Greedy(model=PointsScorecard()).fit(pl.DataFrame({"same": [1] * 500}), good), "no column any points"),
        (Greedy(model=PointsScorecard(), reason_codes={"score": "R\x01"}).fit(cases, good), "XML cannot hold"),
    ):
        with pytest.raises(InputError, match=message):
            policy.to_pmml()
