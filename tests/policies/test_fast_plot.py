from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from helpers import Shares, lesson, loans, segment_book, stream
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from scipy.optimize import brentq, minimize
from scipy.special import expit, logit

from onesided import PLOT, FastPLOT, Greedy, InputError, Network, Notice, Scorecard, load
from onesided.data.intake import to_cases
from onesided.policies.fast_plot.pseudo_labels import optimistic_logit


def lost(policy, cases, p_good, break_even, seed=0):
    """The share of the attainable expected profit that a run loses."""
    accept = stream(policy, cases, np.random.default_rng(seed).random(len(p_good)) < p_good)["accept"].to_numpy()
    margin = p_good - break_even
    return 1 - margin[accept].sum() / margin.clip(0).sum()


@pytest.mark.parametrize("break_even", [0.5, 0.8])
def test_the_closed_form_needs_as_many_pseudo_labels_as_a_true_refit(break_even):
    b, (rows, context) = logit(break_even), lesson(*loans(200), threshold=logit(break_even))
    model, new = Scorecard().fit(rows, context), to_cases(loans(400, seed=1)[0])
    new = new[abs(model.logit(new) - b + 0.3) < 0.15][:8]
    z, penalty = np.float64(model.basis(rows.cases)), model.scorecard.penalty

    def refitted(weight, pseudo):
        terms, y, weights = np.vstack([z, pseudo]), np.r_[rows.target, 1], np.r_[rows.weight, weight]

        def loss(w):
            f = terms @ w + b
            slope = terms.T @ (weights * (expit(f) - y)) + penalty * w
            return weights @ (np.logaddexp(0, f) - y * f) + penalty @ w**2 / 2, slope

        return pseudo @ minimize(loss, model.scorecard.posterior.weights, jac=True, method="L-BFGS-B").x

    needed = np.array([brentq(refitted, 0, 500, (pseudo,), rtol=1e-3) for pseudo in model.basis(new)])
    f, v = model.logit(new), model.scorecard.posterior.variance(model.basis(new))
    assert len(needed) == 8
    assert_allclose(optimistic_logit(f, v, needed, b) - f, b - f, rtol=0.1)


def test_plot_refits_a_scorecard_too():
    past, repaid = [{"group": "known"}] * 200 + [{"group": "burnt"}] * 2, [True] * 150 + [False] * 52
    for weight, accepted in ((0.01, False), (30, True)):
        policy = PLOT(model=Scorecard(), epsilon=1, weight=weight, loss=2.5).fit(past, repaid)
        assert policy.decide(past[-1]).accept[0] == accepted


def test_the_pending_covariance_is_that_after_the_labels_however_it_was_reached():
    cases, good = loans(2400)
    policy = FastPLOT().fit(cases[:2000], good[:2000])
    model, decided = policy._planner.state.model, policy.decide(cases[2000:])
    probe = model.basis(to_cases(cases[:50]))

    def check(pending, tolerance):
        accepted = to_cases(cases[2000:].filter(pending))
        z, p = np.float64(model.basis(accepted)), expit(model.logit(accepted))
        exact = np.linalg.inv(np.linalg.inv(np.float64(model.covariance())) + z.T * (p * (1 - p)) @ z)
        held = policy._planner.state.memory.pending.spread(probe, None, None)
        assert_allclose(np.vecdot(held, probe), np.vecdot(probe @ exact, probe), rtol=tolerance)

    check(decided.accept, 2e-3)
    policy.withdraw(decided.ids[:200][decided.accept[:200]])
    check(decided.accept & (np.arange(400) >= 200), 2e-3)


def test_five_good_outcomes_start_no_run_of_blind_accepts():
    for seed in range(5):
        cases, _ = loans(405, seed)
        decisions = FastPLOT(gain=1, loss=3).fit(cases[:5], [True] * 5).decide(cases[5:])
        assert 0 < decisions.accept.mean() < 0.9


@pytest.mark.parametrize(("cases", "accepts"), [(1000, 200), (10_000, 930)])
def test_a_large_first_call_accepts_as_many_as_the_manual_says_and_then_waits(cases, accepts):
    with pytest.warns(Notice, match="accepted only"):
        decisions = FastPLOT().decide(loans(cases)[0])
    assert decisions.accept.sum() == pytest.approx(accepts, abs=32)
    assert set(decisions.settled_by[~decisions.accept]) == {"caution"}


def test_a_history_of_rejections_alone_counts_from_the_break_even():
    cases, _ = loans(500)
    p_good = FastPLOT(loss=9).fit([], [], rejected=cases).decide(cases[:32]).p_good
    assert p_good.mean() == pytest.approx(0.9, abs=0.02)


def test_caution_lifts_when_the_pending_are_withdrawn():
    policy, cases = FastPLOT(), loans(96)[0]
    first = policy.decide(cases[:64])
    policy.withdraw(first.ids[first.accept])
    assert not first.accept.all()
    assert policy.decide(cases[64:]).accept.all()


def test_one_large_call_decides_as_its_blocks_would():
    cases, good = loans(1320)
    whole, pieces = (FastPLOT(loss=3).fit(cases[:1000], good[:1000]) for _ in range(2))
    in_blocks = np.concatenate([pieces.decide(cases[i : i + 32]).accept for i in range(1000, 1320, 32)])
    assert_array_equal(whole.decide(cases[1000:]).accept, in_blocks)


@pytest.mark.thorough
def test_a_segment_that_has_recovered_is_found_where_greedy_stays_stuck():
    cases, p_good, inside = segment_book(8000, seed=0)
    repaid = np.random.default_rng(1).random(3000) < np.where(inside, 0.4 * p_good, p_good)[:3000]
    fast, greedy = (
        lost(make(loss=3).fit(cases[:3000], repaid), cases[3000:], p_good[3000:], 0.75) for make in (FastPLOT, Greedy)
    )
    assert fast < 0.12 < 0.25 < greedy


def test_probing_a_segment_that_stays_bad_costs_little_and_does_not_pile_up_while_pending():
    cases, p_good, inside = segment_book(9000, seed=0)
    good = np.random.default_rng(1).random(9000) < np.where(inside, 0.4 * p_good, p_good)
    told, untold = (FastPLOT(loss=3).fit(cases[:3000], good[:3000]) for _ in range(2))
    probed = stream(told, cases[3000:], good[3000:])["accept"].to_numpy()[inside[3000:]]
    assert 0 < probed.mean() < 0.04
    assert 0 < untold.decide(cases[3000:5500]).accept[inside[3000:5500]].sum() < 30


@pytest.mark.thorough
def test_a_bad_start_does_not_shut_it_for_good():
    tables = [np.random.default_rng(seed).normal(size=(5000, 3)) for seed in range(5)]
    books = [(x, np.r_[np.zeros(32), expit(x[32:].sum(axis=1))]) for x in tables]
    assert np.mean([lost(FastPLOT(), *book, 0.5) for book in books]) < 0.35
    assert lost(Greedy(), *books[0], 0.5) > 0.9


def test_a_network_recovers_from_a_bad_start_too():
    x = np.random.default_rng(0).normal(size=(8000, 3))
    assert lost(FastPLOT(model=Network()), x, np.r_[np.zeros(32), expit(x[32:].sum(axis=1))], 0.5) < 0.5


def test_optimism_stays_bounded_where_classes_separate():
    x = np.random.default_rng(0).normal(size=(8000, 5))
    assert lost(FastPLOT(loss=4), x, 1.0 * (x[:, 0] > 1), 0.8) < 0.3


def unusual(name, rng):
    """Cases, their true logits, the break-even, and the most that may be lost."""
    x = rng.normal(size=(3000, 3))
    cases, score = pl.DataFrame(x), 1.5 * x[:, 0]
    if name == "500 rows":
        return cases[:500], score[:500], 0.5, 0.3
    if name == "300 weak columns":
        x = rng.normal(size=(2000, 300))
        return x, x.sum(axis=1) / 10, 0.5, 0.95
    if name == "5,000 categories":
        return cases.with_columns(shop=pl.Series([f"s{i}" for i in rng.integers(5000, size=3000)])), score, 0.5, 0.15
    if name == "5% good":
        return cases, score - 3.9, 0.1, 0.5
    if name == "constant columns":
        return cases.with_columns(one=1, same=pl.lit("a"), nothing=None), score, 0.5, 0.15
    return cases.with_columns(column_0=pl.when(pl.int_range(3000) >= 500).then("column_0")), score, 0.5, 0.4


@pytest.mark.parametrize(
    "name", ["500 rows", "300 weak columns", "5,000 categories", "5% good", "constant columns", "empty at first"]
)
@pytest.mark.thorough
def test_unusual_tables(name):
    cases, score, break_even, most = unusual(name, np.random.default_rng(0))
    assert lost(FastPLOT(gain=1 - break_even, loss=break_even), cases, expit(score), break_even) < most


def test_a_network_serves_as_its_model(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 2))
    embedded, p_good = x @ rng.normal(size=(2, 50)) / 3, np.where(x[:, 0] * x[:, 1] > 0, 0.95, 0.05)
    policy = FastPLOT(model=Network())
    assert lost(policy, embedded, p_good, 0.5) < 0.2
    policy.decide(embedded[:20])
    policy.save(tmp_path / "p")
    future = (embedded[:200], p_good[:200] > 0.5)
    assert_frame_equal(stream(load(tmp_path / "p"), *future), stream(policy, *future))


@dataclass(frozen=True)
class ByRegion:
    """A user's own uncertain model: a weight per region."""

    good: np.ndarray = None
    bad: np.ndarray = None

    def basis(self, cases):
        return 1.0 * (cases.column("region")[:, None] == ["north", "south", "east"])

    def fit(self, rows, context):
        return ByRegion(1 + rows.target @ self.basis(rows.cases), 1 + (1 - rows.target) @ self.basis(rows.cases))

    def logit(self, cases):
        return self.basis(cases) @ np.log(self.good / self.bad)

    def covariance(self):
        return np.diag(1 / self.good + 1 / self.bad)


def test_a_users_uncertain_model_follows_the_formula(tmp_path):
    cases = [{"region": "north"}] * 19
    for good in (10, 13, 17):
        f, v = np.log((1 + good) / (20 - good)), 1 / (1 + good) + 1 / (20 - good)
        for share, accepted in ((0.97, True), (1.03, False)):  # The break-even is just within the bonus, or beyond.
            policy = FastPLOT(model=ByRegion(), loss=np.exp(f + share * 0.06 * np.log(20) * v))
            assert policy.fit(cases, np.arange(19) < good).decide(cases[0]).accept[0] == accepted
    policy.save(tmp_path / "p")
    future = (loans(100)[0].select("region"), loans(100)[1])
    assert_frame_equal(stream(load(tmp_path / "p", model=ByRegion()), *future), stream(policy, *future))
    assert FastPLOT(model=ByRegion()).decide(future[0]).accept.sum() == 32


def test_a_model_without_a_variance_is_refused():
    with pytest.raises(InputError, match="Shares lacks the methods"):
        FastPLOT(model=Shares("region"))
