"""Random calls on awkward tables: nothing breaks, and a twin that keeps restarting decides the same."""

import warnings

import numpy as np
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit

from onesided import PLOT, FastPLOT, Greedy, Network, Notice, Scorecard, load

MAKERS = [
    FastPLOT,
    FastPLOT,
    Greedy,
    lambda **options: FastPLOT(model=Network(steps=10), **options),
    lambda **options: PLOT(model=Scorecard(), epsilon=0.05, **options),
]


def cases_and_outcomes(rng, count, columns, age):
    """`age` runs from 0 to 1. Half way, a column starts to fill, a category appears and a segment turns."""
    x, kind = rng.normal(size=count), rng.choice(["a", "b", "c" if age > 0.5 else ""], count)
    cells = {
        "x": x,
        "twin": x,
        "kind": kind,
        "huge": rng.choice([-1e308, 0, 1e-300, 1e308], count),
        "constant": np.ones(count),
        "late": np.where(rng.random(count) < age - 0.5, "yes", None),
        "gaps": np.where(rng.random(count) < 0.9, np.nan, x),
    }
    stake = rng.choice([0, 0.5, 3], count, p=[0.02, 0.49, 0.49])
    rows = [{"stake": stake[i], **{name: cells[name][i] for name in columns}} for i in range(count)]
    return rows, rng.random(count) < expit(2 + 3 * x - 6 * (kind == "a") * (0.5 < age < 0.8))


def play(seed, path):
    rng = np.random.default_rng(seed)
    names = ["x", "twin", "kind", "huge", "constant", "late", "gaps"]
    columns = [str(name) for name in rng.choice(names, rng.integers(1, 8), replace=False)]
    policies = [MAKERS[seed % len(MAKERS)](loss="stake", drop="stake", seed=seed) for _ in range(2)]
    past, repaid = cases_and_outcomes(rng, rng.choice([0, 1, 500]), columns, 0)
    rejected, _ = cases_and_outcomes(rng, rng.choice([0, 50]), columns, 0)
    for policy in policies:
        policy.fit(past, repaid, rejected=rejected)

    pending, known = {}, {}
    for age in np.linspace(0, 1, 25):
        cases, good = cases_and_outcomes(rng, rng.choice([1, 7, 150]), columns, age)
        first, second = (policy.decide(cases) for policy in policies)
        assert_frame_equal(first.to_frame(), second.to_frame(), check_exact=True)
        assert ((first.p_good >= 0) & (first.p_good <= 1)).all()
        pending |= dict(zip(first.ids[first.accept], good[first.accept], strict=True))

        due = [str(id) for id in rng.permutation(list(pending)) if rng.random() < 0.6]
        outcomes, gone = {id: pending.pop(id) for id in due[1:]}, [id for id in due[:1] if pending.pop(id) is not None]
        revised = list(known)[: rng.choice([0, 0, 0, 2])]
        for policy in policies:
            policy.withdraw(gone)
            policy.observe(list(outcomes), list(outcomes.values()))
            policy.observe(revised, [not known[id] for id in revised], correct=True)
        known |= outcomes | {id: not known[id] for id in revised}
        if rng.random() < 0.3:
            policies[1].save(path)
            policies[1] = load(path)


@pytest.mark.parametrize("seed", range(10))
def test_a_random_history(seed, tmp_path):
    with warnings.catch_warnings(action="ignore", category=Notice):
        play(seed, tmp_path / "policy")
