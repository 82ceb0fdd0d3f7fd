"""The theorem's policy, against brute force and against the values that its analysis predicts."""

import numpy as np
import pytest
from helpers import lesson, lipschitz_fit, stream
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

import onesided
from onesided import InputError, LocalPLOT, Notice, theory
from onesided.models.lipschitz import expected_good
from onesided.models.local import Ball, Balls
from onesided.paper import atoms


def play(policy, x, rng, batch=1):
    """The regret on cases whose true logit is their first column."""
    p_good = expit(x[:, 0])
    return theory.regret(p_good, stream(policy, x, rng.random(len(x)) < p_good, batch)["accept"].to_numpy())


def test_the_index_counts_what_brute_force_counts():
    rng = np.random.default_rng(0)
    points, good = rng.integers(12, size=(900, 2)) / 4, rng.random(900) < 0.6
    rows, context = lesson(points, good, weight=rng.uniform(0.5, 2, 900))
    balls = Balls(0.5).fit(rows[:100], context)
    for start in range(100, 900, 8):
        balls = balls.step(rows[start : start + 8])
    near = cdist(points[:200], points) <= 0.5  # Many pairs lie on the edge, which belongs to the ball.
    assert_allclose(balls.counts(rows.cases[:200]), [near @ rows.weight, near @ (rows.weight * good)])
    assert sum(len(layer.points) for layer in balls.layers) < 2 * 144


def test_a_ball_holds_one_category_and_one_pattern_of_empty_cells():
    past = [{"x": 0, "job": "cook"}] * 3 + [{"x": None, "job": "cook"}] * 2 + [{"x": 0, "job": "pilot"}]
    rows, context = lesson([*past, {"x": 0, "job": "new"}], [True] * 7)
    assert Balls(50).fit(rows[:6], context).counts(rows.cases)[0].tolist() == [3, 3, 3, 2, 2, 1, 0]


@pytest.mark.parametrize(("schedule", "break_even"), [("count", 0.5), ("gap", 0.8), ("printed", 0.5)])
@pytest.mark.slow
def test_the_policy_decides_as_the_loop_behind_the_regret_table(schedule, break_even):
    arrivals = atoms.Arrivals.drawn(1500, seed=1, break_even=break_even)
    policy = LocalPLOT(schedule=schedule, gain=1 - break_even, loss=break_even)
    accept = stream(policy, atoms.ATOMS[arrivals.atom, None], arrivals.good, batch=1)["accept"]
    assert_array_equal(accept, atoms.decisions(atoms.rules(1500, break_even)[schedule], arrivals, break_even))
    assert accept.all() == (schedule == "printed")


def test_count_is_a_confidence_bound_and_more_good_labels_never_hurt():
    accepted = [
        LocalPLOT().fit(np.zeros((200, 1)), np.arange(200) < good).decide([[0]]).accept[0] for good in range(90)
    ]
    assert accepted == [good / 200 + np.sqrt(np.log(201**3 / 0.05) / 400) >= 0.5 for good in range(90)]
    assert accepted == sorted(accepted)


def test_rejections_and_pseudo_labels_leave_the_counts_alone():
    policy = LocalPLOT().fit(np.repeat([[-1.0], [1.0]], [200, 3], axis=0), np.zeros(203, dtype=bool))
    before = policy.predict_proba([[-1], [1]])
    assert policy.decide([[-1]] * 50 + [[1]]).accept.tolist() == [False] * 50 + [True]
    assert_array_equal(policy.predict_proba([[-1], [1]]), before)
    assert_allclose(before[:, 1], [0.5 / 201, 0.5 / 4])


def test_the_outcomes_of_rejected_cases_change_no_decision():
    arrivals = atoms.Arrivals.drawn(2000, seed=0)
    x = atoms.ATOMS[arrivals.atom, None]
    accept = stream(LocalPLOT(schedule="gap"), x, arrivals.good)["accept"].to_numpy()
    assert_array_equal(stream(LocalPLOT(schedule="gap"), x, arrivals.good ^ ~accept)["accept"], accept)


def test_with_no_weight_a_first_bad_label_shuts_an_atom_out_for_ever():
    arrivals = atoms.Arrivals.drawn(5000, seed=0)
    best = arrivals.atom == 3
    arrivals.good[best.argmax()] = False
    assert atoms.decisions(atoms.rules(5000)["greedy"], arrivals, 0.5)[best].sum() == 1
    assert atoms.decisions(atoms.rules(5000)["count"], arrivals, 0.5)[best].all()


@pytest.fixture(scope="module")
def table():
    return onesided.reproduce("theory", rounds=100_000, seeds=30, jobs=1)


def test_regret_is_logarithmic_when_repaired_and_linear_as_printed(table):
    figures = table.to_dict()["rules"]
    growth = {name: rule["regret"][2] / rule["regret"][1] for name, rule in figures.items()}
    assert max(growth["count"], growth["gap"]) < 1.5
    assert growth["printed"] == pytest.approx(10, rel=0.02)
    assert figures["printed"]["regret"][2] == pytest.approx(1e5 * (1 - expit(-1) - expit(-0.5)) / 2, rel=0.01)
    assert table.shut_out["count"] == table.shut_out["gap"] == 0 < table.shut_out["greedy"]
    assert "After" in str(table)


def test_under_gap_a_bad_atom_costs_about_the_last_weight(table):
    each = 2 * (1 - 0.5) * theory.gap_weight(100_000, tau=0.5, delta=0.05)
    assert table.regret["gap"][:, -1].mean() == pytest.approx(2 * each, rel=0.1)


@pytest.mark.thorough
def test_the_radius_must_stay_below_the_distance_between_good_and_bad():
    x = np.random.default_rng(0).choice([-0.5, 0.5], (20_000, 1))
    apart, together = (play(LocalPLOT(radius=r), x, np.random.default_rng(1), batch=32)[-1] for r in (0.99, 1))
    assert 150 < apart < 400
    assert together == pytest.approx(10_000 * (1 - 2 * expit(-0.5)), rel=0.05)


@pytest.mark.parametrize("dimensions", [1, 3])
def test_the_exact_fit_turns_where_a_general_solver_does(dimensions):
    rng = np.random.default_rng(dimensions)
    for _ in range(15):
        x = np.vstack([np.zeros((2, dimensions)), rng.uniform(-1, 1, (6, dimensions))])
        good, bad = rng.integers(4, size=7) * 1.0, rng.integers(2, 9, 7) * 1.0
        least = (expected_good(Ball(x[1:], good + bad, good), lipschitz=1, threshold=logit(0.7)) - good.sum()) / 0.3
        below, above = (lipschitz_fit(x, np.r_[least * f, good], np.r_[0, bad])[0] for f in (0.99, 1.01))
        assert below < logit(0.7) < above


def test_a_lipschitz_fit_trusts_near_labels_more_than_far_ones():
    past, good = np.repeat([[0.0], [1.0]], 400, axis=0), np.r_[np.arange(400) < 220, np.arange(400) < 100]
    options = {"radius": 1, "schedule": "gap"}
    assert LocalPLOT(**options).fit(past, good).decide([[0], [1]]).accept.tolist() == [False, False]
    exact = LocalPLOT(local_fit="lipschitz", **options).fit(past, good)
    assert exact.decide([[0], [1]]).accept.tolist() == [True, False]


def test_it_says_when_every_ball_is_empty():
    with pytest.warns(Notice, match="widen the radius"):
        play(LocalPLOT(), np.random.default_rng(0).normal(0, 9, (1100, 4)), np.random.default_rng(1), batch=32)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"schedule": "x"}, "'count', 'gap' or 'printed'"), ({"delta": 1}, "delta"), ({"tau": "big"}, "tau must")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        LocalPLOT(**options)
