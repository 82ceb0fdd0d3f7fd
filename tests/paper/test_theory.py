"""The formulas against reference values, brute force, and simulations of the local constant fit."""

import numpy as np
import pytest
from helpers import lipschitz_fit
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from scipy.special import expit, logit

from onesided import InputError, theory

SETTING = {"tau": 0.5, "delta": 0.05}
ATOMS = np.array([-1, -0.5, 0.5, 1])
SCHEDULES = {
    "printed": lambda t, accepted, good: theory.printed_weight(t, accepted, good, **SETTING),
    "count": lambda t, accepted, good: theory.count_weight(t, accepted, delta=0.05),
    "gap": lambda t, accepted, good: theory.gap_weight(t, **SETTING),
    "greedy": lambda t, accepted, good: 0,
}


def on_four_atoms(schedule, rounds, runs=100):
    """The true chances and the decisions of each run, where each atom has a ball to itself."""
    rng, run = np.random.default_rng(0), np.arange(runs)
    atom = rng.integers(4, size=(rounds, runs))
    repaid, accept = rng.random(atom.shape) < expit(ATOMS[atom]), np.zeros(atom.shape, dtype=bool)
    accepted, good = np.zeros((2, runs, 4))
    for t in range(rounds):
        a, d = accepted[run, atom[t]], good[run, atom[t]]
        accept[t] = d + SCHEDULES[schedule](t + 1, a, d) / 2 >= a / 2
        accepted[run, atom[t]] += accept[t]
        good[run, atom[t]] += accept[t] & repaid[t]
    return expit(ATOMS[atom.T]), accept.T


@pytest.mark.parametrize(
    ("t", "accepted", "good", "expected"),
    [
        (2, 1, 0, [13.6320, 1.2791, 3.1860, 9.7736, 7.9649, 43.7886]),
        (100, 20, 5, [157.6072, 14.1864, 25.9316, 24.9389, 64.8291, 111.7334]),
        (10**6, 250_000, 94_000, [23679.2921, 105539.0777, 4713.9296, 62.5243, 11784.8239, 280.1264]),
        (1, 0, 0, [13.6320, 0, 2.4477, 7.5308, 6.1194, 33.7402]),
    ],
)
def test_the_weights_match_values_worked_out_separately(t, accepted, good, expected):
    found = list(theory.printed_terms(t, accepted, good, **SETTING))
    for break_even in (0.5, 0.8):
        found.append(theory.count_weight(t, accepted, delta=0.05, break_even=break_even))
        found.append(theory.gap_weight(t, break_even=break_even, **SETTING))
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("bad", [{"delta": 0}, {"delta": 1}, {"break_even": 1}, {"tau": 1.5}, {"t": 0}])
def test_values_out_of_range_are_refused(bad):
    with pytest.raises(InputError, match=f"{next(iter(bad))} must be"):
        theory.gap_weight(**{"t": 5} | SETTING | bad)


def test_the_printed_schedule_lifts_every_share_above_a_half():
    rng = np.random.default_rng(0)
    t = rng.integers(1, 10**7, 5000)
    accepted = rng.integers(t)
    good = rng.integers(accepted + 1)
    weight = theory.printed_weight(t, accepted, good, **SETTING)
    assert ((good + weight) / (accepted + weight)).min() >= theory.target_share(0.5) - 1e-12 > 0.5
    assert on_four_atoms("printed", 3000)[1].all()


def test_count_is_an_upper_confidence_bound():
    rng = np.random.default_rng(0)
    t, accepted = rng.integers(500, 5000, 5000), rng.integers(1, 500, 5000)
    good, weight = rng.integers(accepted + 1), theory.count_weight(t, accepted, delta=0.05, break_even=0.8)
    bound = good / accepted + np.sqrt(np.log(t**3 / 0.05) / (2 * accepted))
    assert_array_equal((good + weight) / (accepted + weight) >= 0.8, bound >= 0.8)


@pytest.mark.parametrize(
    ("schedule", "expected", "bound"),
    [("count", 369, theory.count_regret_bound), ("gap", 86, theory.gap_regret_bound)],
)
def test_the_repaired_schedules_reject_no_good_case_and_keep_their_bounds(schedule, expected, bound):
    p_good, accept = on_four_atoms(schedule, 10_000)
    assert (~accept & (p_good > 0.5)).any(axis=1).mean() <= 0.05
    regrets = np.array([theory.regret(*run) for run in zip(p_good, accept, strict=True)])
    assert regrets[:, -1].mean() == pytest.approx(expected, rel=0.08)
    assert regrets.max() < bound(10_000, cells=2, margin=expit(0.5) - 0.5, delta=0.05)


def test_greedy_mostly_shuts_out_a_good_atom():
    p_good, accept = on_four_atoms("greedy", 1000)
    assert (~accept & (p_good > 0.5)).any(axis=1).mean() > 0.6


@pytest.mark.parametrize("break_even", [0.5, 0.8])
def test_regret_never_falls_and_optimism_bounds_it(break_even):
    rng, threshold = np.random.default_rng(0), logit(break_even)
    truth = rng.normal(size=1000)
    assert not theory.regret(expit(truth), truth > threshold, break_even=break_even).any()
    above, noisy = truth + rng.exponential(size=1000), truth + rng.normal(size=1000)
    signed = np.where(truth > threshold, threshold, noisy)
    assert [theory.is_optimistic(f, truth) for f in (above, signed)] == [True, False]
    assert not theory.is_sign_optimistic(noisy, truth, break_even=break_even)
    for estimate in (above, signed):
        assert theory.is_sign_optimistic(estimate, truth, break_even=break_even)
        regret = theory.regret(expit(truth), estimate >= threshold, break_even=break_even)
        assert (np.diff(regret) >= 0).all()
        assert (regret <= theory.optimism_bound(estimate, truth, break_even=break_even) + 1e-9).all()


def test_remark_1_and_lemmas_1_2_and_6():
    rng = np.random.default_rng(0)
    p, q = rng.uniform(0.001, 0.999, (2, 500))
    assert (abs(p - q) <= abs(logit(p) - logit(q)) / 4).all()
    assert all(theory.sigmoid_bounds(z)[0] <= expit(z) <= theory.sigmoid_bounds(z)[1] for z in p)
    assert (theory.divergence(p, q) >= theory.pinsker_bound(p, q)).all()
    assert_allclose(theory.cross_entropy(p, q) - theory.cross_entropy(p, p), theory.divergence(p, q), atol=1e-12)
    for c1, c2 in zip(1 / p, rng.lognormal(0, 3, 500), strict=True):
        t = max(theory.logarithm_time(c1, c2), 1e-9) * np.array([1, 1.5, 100])
        assert (t >= c1 * np.log(c2 * t)).all()


def test_lemmas_5_and_7_and_the_corollaries():
    rng = np.random.default_rng(0)
    walks = rng.choice([-1, 1], (400, 2000)).cumsum(axis=1)[:, 1:]
    assert (walks > theory.martingale_bound(np.arange(2, 2001), step=1, delta=0.05)).any(axis=1).mean() <= 0.05
    t = int(theory.arrival_time(mass=0.25, delta=0.05))
    assert rng.binomial(t, 0.25, 1000).min() >= 0.25 * t / 2
    arrivals = rng.binomial(int(theory.settling_time(mass=0.25, **SETTING)), 0.25, 1000)
    least, most = theory.settled_shares(0.5)
    assert (rng.binomial(arrivals, expit(-0.5)) / arrivals).max() <= most < 0.5
    assert (rng.binomial(arrivals, expit(0.5)) / arrivals).min() >= least > 0.5


def test_lemmas_3_and_4_hold_for_a_true_lipschitz_fit():
    rng, share = np.random.default_rng(0), theory.target_share(0.5)
    for _ in range(10):
        x = rng.random((5, 1)) * theory.printed_radius(tau=0.5, lipschitz=1)
        good, bad = share * rng.dirichlet(np.ones(5)), (1 - share) * rng.dirichlet(np.ones(5))
        assert lipschitz_fit(x, good, bad).min() > 0 > lipschitz_fit(x, bad, good).max()


def test_a_verdict_from_counts_is_that_of_a_true_lipschitz_fit():
    rng, radius, verdicts = np.random.default_rng(0), theory.repaired_radius(tau=0.5, lipschitz=1), []
    for _ in range(60):
        x = np.vstack([[0, 0], rng.uniform(-radius, radius, (4, 2)) / np.sqrt(2)])
        good, bad, weight = rng.integers(9, size=4), rng.integers(1, 5, 4), rng.uniform(0.1, 9)
        verdict = theory.lipschitz_verdict(
            sum(good + bad), sum(good), weight, lipschitz=1, radius=radius, break_even=0.7
        )
        assert verdict in (None, lipschitz_fit(x, np.r_[weight, good], np.r_[0, bad])[0] >= logit(0.7))
        verdicts.append(verdict)
    assert set(verdicts) == {True, False, None}


def test_a_cover_has_small_cells():
    points = np.random.default_rng(0).random((300, 2))
    cell = theory.disjoint_cover(points, 0.2)
    assert max(pdist(points[cell == k]).max(initial=0) for k in range(cell.max() + 1)) <= 0.4
    assert theory.least_mass([0, 0.1, 0.1, 5], 0.2) == 0.25
