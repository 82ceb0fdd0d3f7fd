"""Our models as scikit-learn classifiers, and what scikit-learn's tools do with a policy."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import loans
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import onesided
from onesided import BoostedClassifier, FastPLOT, Greedy, InputError, PointsScorecard, Scorecard, ScorecardClassifier

PAST, REPAID = loans(900, seed=1)
CASES, GOOD = loans(400, seed=2)
both = pytest.mark.parametrize("kind", [BoostedClassifier, ScorecardClassifier])
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Bins are chosen and cases held out by the row, so a repeated row is not exactly a weighted one."
    )
}


def as_pandas(frame):
    return pd.DataFrame(frame.to_dict(as_series=False))


@parametrize_with_checks(
    [BoostedClassifier(), ScorecardClassifier()], expected_failed_checks=lambda _: EXPECTED_FAILURES
)
@pytest.mark.thorough
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@both
def test_column_names_are_checked_as_scikit_learn_does(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind())


@both
def test_text_dates_and_empty_cells_read_alike_in_every_kind_of_table(kind):
    opened = np.datetime64("2020-01-01") + np.arange(len(PAST))
    table = PAST.with_columns(opened=opened, region=pl.col("region").replace("east", None))
    expected = kind(random_state=0).fit(table, REPAID).predict_proba(table)
    assert roc_auc_score(REPAID, expected[:, 1]) > 0.8
    typed = as_pandas(table).astype({"region": "category", "income": "Float64", "opened": "datetime64[ns]"})
    for other in (as_pandas(table), typed, typed.set_axis(range(4), axis=1), table.rows()):
        assert_allclose(kind(random_state=0).fit(other, REPAID).predict_proba(other), expected, atol=1e-6)


def test_without_names_on_one_side_columns_match_by_position():
    array = np.array(PAST.rows(), dtype=object)
    named, unnamed = (BoostedClassifier(random_state=0).fit(table, REPAID) for table in (PAST, array))
    with pytest.warns(UserWarning, match="feature names"):
        first, second = named.predict_proba(array), unnamed.predict_proba(PAST)
    assert_allclose(first, second)


def test_the_constraints_hold_and_the_table_adds_up():
    marked = PAST.with_columns(score=pl.when(pl.int_range(pl.len()) < 90).then(-9).otherwise("score"))
    options = {"monotone": {"income": "down"}, "special": {"score": [-9]}, "random_state": 0}
    card = ScorecardClassifier(base_score=500, base_odds=10, pdo=40, **options).fit(marked, REPAID)
    rising = pl.DataFrame({"score": 650.0, "income": np.linspace(1e4, 1e5, 50), "region": "north"})
    for classifier in (card, BoostedClassifier(**options).fit(marked, REPAID)):
        assert np.diff(classifier.decision_function(rising)).max() <= 1e-6
    bins = [("(base points)", None), ("score", "-9"), ("income", ""), ("region", "south")]
    score = sum(row[-1] for row in card.points_table().select("column", "value", "points").rows() if row[:2] in bins)
    case = pl.DataFrame([(-9.0, None, "south")], PAST.schema, orient="row")
    assert_allclose(np.exp(card.decision_function(case)), 10 * 2 ** ((score - 500) / 40))


@both
def test_weights_restore_the_book_that_a_sample_came_from(kind):
    book, good = loans(6000)
    kept = ~good | (np.arange(6000) % 5 == 0)
    classifier = kind(random_state=0).fit(book.filter(kept), good[kept], sample_weight=np.where(good[kept], 5, 1))
    assert classifier.predict_proba(book)[:, 1].mean() == pytest.approx(good.mean(), abs=0.02)


@both
def test_a_row_of_no_weight_is_left_out(kind):
    weighted = kind(random_state=0).fit(PAST, REPAID, sample_weight=np.arange(len(PAST)) < 600)
    shorter = kind(random_state=0).fit(PAST[:600], REPAID[:600])
    assert_array_equal(weighted.predict_proba(CASES), shorter.predict_proba(CASES))


def test_a_fitted_classifier_keeps_no_rows():
    small, large = (len(pickle.dumps(ScorecardClassifier().fit(*loans(count)))) for count in (1000, 8000))
    assert large < 1.1 * small


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"monotone": {"scor": "up"}}, {}, "Did you mean 'score'"),
        ({"monotone": {"region": "up"}}, {}, "holds text"),
        ({"monotone": {"score": "sideways"}}, {}, "monotone must be"),
        ({"pdo": 0}, {}, "pdo must be"),
        ({}, {"sample_weight": -np.ones(len(PAST))}, "Negative"),
        ({}, {"sample_weight": 1.0 * REPAID}, "one class"),
        ({}, {"y": pd.Series(REPAID)[::-1]}, "different orders"),
        ({}, {"sample_weight": pd.Series(1.0 + REPAID)[::-1]}, "different orders"),
    ],
)
def test_what_cannot_be_fitted_is_refused(options, arguments, message):
    classifier = ScorecardClassifier(**options)
    with pytest.raises(InputError, match=message):
        classifier.fit(as_pandas(PAST), **{"y": REPAID} | arguments)
    with pytest.raises(NotFittedError):
        classifier.points_table()


def test_a_search_takes_a_messy_frame():
    grid = {"monotone": [{"score": "down"}, {"score": "up"}]}
    search = GridSearchCV(BoostedClassifier(random_state=0), grid, scoring="roc_auc", cv=2)
    assert search.fit(as_pandas(CASES), GOOD).best_params_ == {"monotone": {"score": "up"}}


@both
def test_as_a_policys_model_it_gets_the_columns_themselves(kind):
    classifier = kind(monotone={"score": "up"}, random_state=0)
    policy = Greedy(model=classifier).fit(PAST, REPAID)
    assert_allclose(policy.predict_proba(CASES), clone(classifier).fit(PAST, REPAID).predict_proba(CASES), atol=1e-6)


def test_a_policys_prior_is_a_column_like_any_other():
    table = PAST.with_columns(mine=1 / (1 + (-1 - (pl.col("score") - 650) / 40).exp())).drop("score")
    policy = Greedy(model=ScorecardClassifier(), prior="mine").fit(table, REPAID)
    assert roc_auc_score(REPAID, policy.predict_proba(table)[:, 1]) > 0.84


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "model"), [(BoostedClassifier, None), (ScorecardClassifier, PointsScorecard())])
def test_it_ranks_real_loans_as_well_as_the_policy_does(kind, model, data):
    table = onesided.read_table(data / "hmeq.csv")
    cases, good = table.drop("BAD"), table["BAD"].to_numpy() == 0
    seen = np.random.default_rng(0).random(len(good)) < 0.7
    ours, policys = (
        roc_auc_score(good[~seen], one.fit(cases.filter(seen), good[seen]).predict_proba(cases.filter(~seen))[:, 1])
        for one in (kind(random_state=0), FastPLOT(model=model))
    )
    assert ours == pytest.approx(policys, abs=0.01)


def test_a_clone_has_the_options_and_nothing_learned():
    policy = FastPLOT(loss=3, must_reject="score < 500", model=PointsScorecard(pdo=40)).fit(PAST, REPAID)
    copy = clone(policy)
    assert (copy.loss, copy.must_reject, clone(copy.model).pdo) == (3, policy.must_reject, 40)
    assert np.ptp(copy.predict_proba(CASES)[:, 1]) == 0
    assert_array_equal(copy.fit(PAST, REPAID).predict_proba(CASES), policy.predict_proba(CASES))


@pytest.mark.parametrize("kind", [FastPLOT, Scorecard])
@pytest.mark.parametrize(
    "tool",
    [
        lambda one, x, y: cross_val_score(one, x, y, scoring="roc_auc"),
        lambda one, x, y: GridSearchCV(one, {"seed": [1, 2]}, scoring="roc_auc").fit(x, y),
        lambda one, *_: make_pipeline(StandardScaler(), one).set_params(**{f"{type(one).__name__.lower()}__seed": 1}),
    ],
)
def test_other_tools_point_to_the_classifiers(tool, kind):
    with pytest.raises(InputError, match=r"use onesided\.BoostedClassifier"):
        tool(kind(), CASES.select("score").to_numpy(), GOOD)


@pytest.mark.parametrize("kind", [FastPLOT, Scorecard])
@pytest.mark.parametrize("method", ["predict", "score", "set_params"])
def test_an_estimators_method_is_missing_and_a_call_points_to_the_classifiers(kind, method):
    assert not hasattr(kind(), method)
    with pytest.raises(InputError, match=rf"no method '{method}'.*use onesided\.BoostedClassifier"):
        getattr(kind(), method)(CASES)


@pytest.mark.parametrize(("tool", "method"), [(cross_val_score, "score"), (cross_val_predict, "predict")])
def test_a_tool_that_looks_for_a_method_first_says_that_it_is_missing(tool, method):
    with pytest.raises(TypeError, match=f"'{method}'"):
        tool(FastPLOT(), CASES.select("score").to_numpy(), GOOD)


def test_a_pipeline_that_ends_in_a_policy_points_to_the_classifiers():
    x = CASES.select("score").to_numpy()
    with pytest.raises(InputError, match=r"use onesided\.BoostedClassifier"):
        make_pipeline(StandardScaler(), Greedy()).fit(x, GOOD).predict_proba(x)


@pytest.mark.slow
def test_without_scikit_learn_only_the_classifiers_are_missing():
    script = """
import inspect, sys
sys.modules["sklearn"] = None
import onesided
inspect.getmembers(onesided)
print("listed")
onesided.BoostedClassifier
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.strip() == "listed"
    assert result.stderr.strip().endswith('pip install ".[sklearn]"')
