"""The scorecard's parts against other libraries and plain implementations."""

import lightgbm
import numpy as np
import polars as pl
import pytest
from helpers import lesson, loans
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from onesided import Scorecard
from onesided.data.intake import to_cases
from onesided.models import laplace
from onesided.models.scorecard.basis import Basis
from onesided.models.scorecard.trees import Trees
from onesided.models.scorecard.tuning import ScorecardTuning


def variance(model, cases):
    terms = model.basis(cases)
    return np.einsum("ij,jk,ik->i", terms, model.covariance(), terms)


def test_the_fit_is_scikit_learns_and_the_covariance_the_inverse_hessian():
    rng = np.random.default_rng(0)
    z, weight = np.float32(rng.normal(size=(3000, 12))), rng.uniform(0.2, 2, 3000)
    y = rng.random(3000) < expit(z @ rng.normal(size=12))

    def chunks():
        return [(span, z[span]) for span in laplace.spans(len(z))]

    posterior, _, logit = laplace.fit(
        chunks, laplace.Labels(1.0 * y, weight), offset=0, start=np.zeros(3000), penalty=np.full(12, 5.0)
    )
    theirs = LogisticRegression(fit_intercept=False, tol=1e-8).fit(np.float64(z), y, sample_weight=weight / 5)
    assert_allclose(posterior.weights, theirs.coef_[0], atol=5e-3)
    hessian = z.T * (weight * expit(logit) * expit(-logit)) @ z + 5 * np.eye(12)
    assert_allclose(posterior.covariance.diagonal(), np.linalg.inv(hessian).diagonal(), rtol=0.15)


def test_ramps_are_those_of_plain_interpolation():
    x = np.random.default_rng(0).lognormal(size=(500, 1))
    basis = Basis.of(to_cases(x), {}, ScorecardTuning())
    knots, (terms, bins) = basis.knots[:-1], basis.expand(to_cases(x))
    ramps = np.column_stack([np.interp(x[:, 0], knots[k : k + 2], [0, 1]) for k in range(len(knots) - 1)])
    ramps -= ramps.mean(axis=0)
    assert_allclose(terms[:, :-2], ScorecardTuning().ramp_scale * ramps, atol=1e-5)
    assert_allclose(terms[:, -2], ramps.sum(axis=1) / np.sqrt(ramps.shape[1]), atol=1e-5)
    assert_array_equal(bins[:, 0], np.searchsorted(knots[1:], x[:, 0], side="right"))


def test_a_column_that_is_mostly_one_value_gets_knots_on_the_rest():
    x = np.r_[np.zeros(950), np.arange(1.0, 51)][:, None]
    assert len(Basis.of(to_cases(x), {}, ScorecardTuning()).knots) > 10


def test_flat_trees_predict_what_lightgbm_does():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 3))
    y = rng.random(2000) < expit(3 * x[:, 0] * x[:, 1] + x[:, 2])
    x[y & (rng.random(2000) < 0.3), 0] = np.nan
    booster = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, lightgbm.Dataset(x, y), 20)
    x[::7, 1:] = np.nan
    stand_ins = np.array([np.nan, 0.7, -0.4])
    expected = booster.predict(np.where(np.isnan(x), stand_ins, x), raw_score=True)
    assert_allclose(Trees.of(booster.dump_model(), stand_ins).predict(x), expected, atol=1e-9)


def test_trees_find_what_the_terms_cannot():
    x = np.random.default_rng(0).normal(size=(6000, 3))
    good = np.random.default_rng(1).random(6000) < np.where((x > -0.3).all(axis=1), 0.9, 0.2)
    plain, boosted = (
        log_loss(
            good[4000:], expit(Scorecard(trees=trees).fit(*lesson(x[:4000], good[:4000])).logit(to_cases(x[4000:])))
        )
        for trees in (False, True)
    )
    assert boosted < plain - 0.005


@pytest.mark.parametrize("batch", [1, 32])
def test_steps_end_where_a_fit_from_scratch_does(batch):
    rows, context = lesson(*loans(1300))
    start = stepped = Scorecard(trees=False).fit(rows[:1000], context)
    for first in range(1000, 1300, batch):
        stepped = stepped.step(rows[first : first + batch])
    z, before = start.basis(rows.cases), start.logit(rows.cases)
    exact, _, refitted = laplace.fit(
        lambda: [(slice(None), z)],
        laplace.Labels(rows.target, rows.weight),
        offset=0,
        start=before,
        penalty=start.scorecard.penalty,
    )
    assert np.std(refitted - stepped.logit(rows.cases)) < 0.15 * np.std(refitted - before)
    assert np.median(abs(variance(stepped, rows.cases) / exact.variance(z) - 1)) < 0.05


def test_a_category_never_seen_is_uncertain():
    cases, good = loans(2000)
    model, new = Scorecard().fit(*lesson(cases, good)), cases.with_columns(region=pl.lit("moon"))
    assert np.median(variance(model, to_cases(new)) / variance(model, to_cases(cases))) > 3


def test_the_basis_is_capped():
    rng = np.random.default_rng(0)
    shops = pl.Series(rng.integers(5000, size=4000)).cast(pl.String) + "s"
    x = rng.normal(size=(4000, 600))
    cases = pl.DataFrame(x).with_columns(shop=shops)
    model = Scorecard(trees=False).fit(*lesson(cases, x[:, -1] > 0))
    assert len(model.covariance()) < 1.2 * ScorecardTuning().max_terms
    assert "column_599" in model.scorecard.layout.basis.names
