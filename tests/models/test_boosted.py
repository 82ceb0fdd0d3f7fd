"""The default model."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers import dated_loans, lesson, loans
from numpy.testing import assert_allclose
from open_books import YEAR, day, fitted
from scipy.optimize import approx_fprime
from scipy.special import expit, logit

import onesided
from onesided import PLOT, BoostedScorecard, FastPLOT, Greedy, InputError, Scorecard
from onesided.models.dated import DatedRows
from onesided.models.scorecard.boosted.tuning import BoostingTuning

START = np.datetime64("2020-01-01")


def book_of(rng, truth, made, *, delay=30, **columns):
    good = rng.random(len(truth)) < truth
    ended = made + np.where(good, 360, delay).astype(int) if np.ndim(delay) else made + delay
    return pl.DataFrame({**columns, "truth": truth, "good": good, "made": START + made, "ended": START + ended})


def p_good(policy, cases):
    return policy.predict_proba(cases)[:, 1]


@pytest.mark.thorough
def test_it_passes_the_public_checks():
    assert "contributions add up to the logit" in onesided.check_model(BoostedScorecard())


def test_the_likelihood_is_the_censored_one_and_its_gradient_is_its_slope():
    rng = np.random.default_rng(0)
    f, shown, evidence, weight = rng.normal(size=30), rng.random(30), rng.lognormal(size=30), rng.random(30) + 1
    good, q = rng.random(30) < 0.7, expit(-f)
    rows = replace(DatedRows.of(lesson(f[:, None], good, weight=weight)[0]), by_age=1 - shown)
    assert rows.log_likelihood(f) == pytest.approx(weight @ np.log(np.where(good, 1 - q * shown, q)))
    rows = replace(rows, evidence=evidence)
    assert_allclose(rows.gradient(f)[0], approx_fprime(f, rows.log_likelihood), atol=1e-4)


def test_it_follows_slow_change_in_the_level_and_in_a_column():
    rng = np.random.default_rng(0)
    made, (x, z) = np.sort(rng.integers(1000, size=12_000)), rng.normal(size=(2, 12_000))
    book = book_of(rng, expit(2 - 1.5 * made / 1000 + x + (1 - 2 * made / 1000) * z), made, x=x, z=z)
    now = expit(0.5 + x - z)
    ours = p_good(fitted(Greedy(maturity="30d"), book, day(1000)), book["x", "z"])
    static = p_good(Greedy().fit(book["x", "z"], book["good"]), book["x", "z"])
    assert abs(ours - now).mean() < 0.06 < 0.15 < abs(static - now).mean()


def test_it_invents_no_change_in_a_steady_book():
    book = dated_loans(8000, days=1080)
    assert abs(p_good(fitted(Greedy(maturity=YEAR), book, day(1080)), book["x", "z"]) - book["truth"]).mean() < 0.035


def test_doubt_grows_while_no_label_comes():
    book = dated_loans(2000, days=720)
    policy, variances = fitted(Greedy(maturity=YEAR, loss=1e6), book, day(1080)), []
    for later in (1080, 3000):
        policy.decide(book["x", "z"][:1], at=day(later))
        model = policy._planner.state.model
        typical = model.basis(policy._planner.store.cases).mean(axis=0)
        variances.append(typical @ model.covariance() @ typical)
    assert variances[1] > 2 * variances[0]


@pytest.mark.parametrize("spelled", ["shop {}", "{}"])
def test_ids_with_a_bad_record_stand_out_also_if_they_look_like_numbers(spelled):
    rng = np.random.default_rng(0)
    names, shop = pl.Series([spelled.format(i) for i in range(600)]), rng.integers(600, size=24_000)
    risk = np.where(rng.random(600) < 0.05, 0.4, 0.03)
    policy = Greedy().fit(pl.DataFrame({"shop": names[shop]}), rng.random(len(shop)) > risk[shop])
    cases = pl.DataFrame({"shop": names})
    p_bad = 1 - p_good(policy, cases)
    assert p_bad[risk > 0.1].mean() > 0.28
    assert p_bad[risk < 0.1].mean() < 0.04
    explained = policy.explain(cases).contributions
    assert explained.columns[1:] == ["shop"]
    assert np.ptp(explained.to_series(0).to_numpy()) < 1e-4
    assert_allclose(explained.sum_horizontal(), logit(1 - p_bad), atol=1e-5)


def test_a_row_never_sees_its_own_outcome_in_a_track_record():
    rng = np.random.default_rng(0)
    cases = pl.DataFrame({"x": rng.normal(size=4000), "customer": [f"c{i}" for i in range(4000)]})
    assert p_good(Greedy().fit(cases, rng.random(4000) < 0.7), cases).std() < 0.03


def test_hundreds_of_useless_columns_cost_little():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8000, 305))
    truth = expit(1 + x[:, :5] @ [1, 0.8, 0.6, 0.4, 0.3])
    good = rng.random(4000) < truth[:4000]
    few, many = (abs(p_good(Greedy().fit(x[:4000, :n], good), x[4000:, :n]) - truth[4000:]).mean() for n in (5, 305))
    assert many < few + 0.02


def test_trees_find_what_a_scorecard_cannot():
    rng = np.random.default_rng(0)
    job, x = rng.choice(list("abcd"), 6000), rng.normal(size=6000)
    cases, truth = pl.DataFrame({"job": job, "x": x}), expit(0.5 + (job == "a") + np.where(job == "b", 2, -0.7) * x)
    good = rng.random(6000) < truth
    plain = BoostedScorecard(_tuning=BoostingTuning(trees_from=np.inf))
    with_trees, without = (abs(p_good(Greedy(model=m).fit(cases, good), cases) - truth).mean() for m in (None, plain))
    assert with_trees < without / 2


def test_rejections_count_after_a_score_and_not_after_a_ban():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 6))
    good = rng.random(500) < expit(1 + x[:, :4].sum(axis=1) / 2)

    def lowered(funded):
        told, untold = (Greedy().fit(x[funded], good[funded], rejected=r) for r in (x[~funded], None))
        return (logit(p_good(untold, x[~funded])) - logit(p_good(told, x[~funded]))).mean()

    assert lowered(x[:, :4].sum(axis=1) > 0) > 0.3
    assert abs(lowered(~((x[:, 4] > 0) & (x[:, 5] > -0.5)))) < 0.15


@pytest.mark.parametrize("maturity", ["term", "term / 30.4375 months", "600d"])
def test_cases_that_turn_bad_at_different_paces_are_judged_alike(maturity):
    """With one maturity for all, the model has to find the paces for itself."""
    rng = np.random.default_rng(0)
    made, term = np.sort(rng.integers(700, size=12_000)), rng.choice([100, 600], 12_000)
    good = rng.random(12_000) < 0.7
    ended = made + np.where(good, term, term * rng.beta(2, 2, 12_000)).astype(int)
    book = pl.DataFrame({"term": term, "good": good, "made": START + made, "ended": START + ended})
    policy = fitted(Greedy(maturity=maturity), book, day(700), ["term"])
    assert_allclose(p_good(policy, [{"term": 100}, {"term": 600}]), 0.7, atol=0.07)


def test_a_maturity_takes_its_unit_from_its_column_and_must_be_positive():
    policy = Greedy(maturity="term")
    policy.decide([{"term": " 36 months"}, {"term": " 60 months"}], at=START)
    assert_allclose(policy._planner.store["maturity"], [1095.75, 1826.25])
    with pytest.raises(InputError, match="maturity must be a time above 0, but 'term months' is empty in row 2"):
        policy.decide([{"term": "36 months"}, {"term": None}], at=START)


@pytest.mark.parametrize("model", [None, Scorecard()])
@pytest.mark.parametrize("maturity", [None, "30d"])
def test_weights_undo_a_sample_of_the_good_cases(model, maturity):
    cases, good = loans(12_000)
    kept = ~good | (np.arange(12_000) % 5 == 0)
    policy = Greedy(model=model, maturity=maturity).fit(cases.filter(kept), good[kept], weights=1 + 4 * good[kept])
    assert p_good(policy, cases).mean() == pytest.approx(good.mean(), abs=0.02)


@pytest.mark.parametrize("weights", [[1, 0], [1, None], [1, -1], [1], [1, "heavy"]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="weights"):
        Greedy().fit([{"x": 1}, {"x": 2}], [True, False], weights=weights)


def test_a_book_too_large_to_fit_whole_is_sampled_without_bias():
    book, model = dated_loans(10_000), BoostedScorecard(_tuning=BoostingTuning(max_cells=60_000))
    policy = fitted(FastPLOT(maturity=YEAR, model=model), book, day(720))
    policy.observe([], [], at=day(735))
    assert abs(p_good(policy, book["x", "z"]) - book["truth"]).mean() < 0.045


def test_plot_can_refit_it():
    past, repaid = [{"group": "known"}] * 200 + [{"group": "burnt"}] * 2, [True] * 150 + [False] * 52
    for weight, accepted in ((0.01, False), (30, True)):
        policy = PLOT(model=BoostedScorecard(), epsilon=1, weight=weight, loss=2.5).fit(past, repaid)
        assert policy.decide(past[-1]).accept[0] == accepted


def test_a_ban_is_no_cut_off_because_most_accepted_cases_are_still_open():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 6))
    good, banned = rng.random(3000) < expit(1 + x[:, :4].sum(axis=1) / 2), (x[:, 4] > 0) & (x[:, 5] > -0.5)
    done, waiting = np.split(np.flatnonzero(~banned), [330])
    told, untold = (
        Greedy().fit(x[done], good[done], pending=x[waiting], pending_ids=waiting, rejected=rejected)
        for rejected in (x[banned], None)
    )
    assert abs((logit(p_good(untold, x[banned])) - logit(p_good(told, x[banned]))).mean()) < 0.2


def test_a_table_in_which_nothing_varies_gives_the_base_rate():
    good = np.arange(1000) % 5 > 0
    assert p_good(Greedy().fit(np.ones((1000, 1)), good), np.ones((1, 1))) == pytest.approx(0.8, abs=0.01)
