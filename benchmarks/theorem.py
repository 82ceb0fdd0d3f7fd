"""The runs of docs/theory.md that `onesided reproduce theory` leaves out. Takes about ten minutes."""

import time
import warnings

import numpy as np
from scipy.special import expit

from onesided import LocalPLOT, Notice, theory
from onesided.models.lipschitz import expected_good
from onesided.models.local import Ball
from onesided.paper import atoms

SETTING = {"tau": 0.5, "delta": 0.05}
PRINTED_RADIUS = theory.printed_radius(tau=0.5, lipschitz=1)


def play(policy, x, rng, batch=32):
    """The regret and the accepts of a policy, where the true logit is the first column."""
    p_good = expit(x[:, 0])
    good, accept = rng.random(len(x)) < p_good, np.zeros(len(x), dtype=bool)
    for start in range(0, len(x), batch):
        rows = slice(start, start + batch)
        decisions = policy.decide(x[rows])
        accept[rows] = decisions.accept
        policy.observe(decisions.ids[decisions.accept], good[rows][decisions.accept])
    return theory.regret(p_good, accept)[-1], accept


def through_the_policy():
    rng, start = np.random.default_rng(0), time.process_time()
    regret, _ = play(LocalPLOT(), rng.choice(atoms.ATOMS, (10**6, 1)), rng)
    print(f"A million cases through LocalPLOT, 32 a call: regret {regret:.0f}, {time.process_time() - start:.0f} s")


def other_break_evens():
    for break_even in (0.8, 0.2):
        rules, regrets = atoms.rules(10**6, break_even), {"count": [], "gap": []}
        for seed in range(50):
            arrivals = atoms.Arrivals.drawn(10**6, seed, break_even)
            for name, each in regrets.items():
                accept = atoms.decisions(rules[name], arrivals, break_even)
                each.append(theory.regret(arrivals.p_good, accept, break_even=break_even)[-1])
        print(f"Break-even {break_even}:", {name: round(np.mean(each)) for name, each in regrets.items()})


def exact_fit(rule, seed):
    """One round at a time on two balls of two points each: +-0.5, and a radius further out."""
    rng, x = np.random.default_rng(seed), np.array([-0.5 - PRINTED_RADIUS, -0.5, 0.5, 0.5 + PRINTED_RADIUS])
    atom = rng.integers(4, size=len(rule.weight))
    repaid, accept = rng.random(len(atom)) < expit(x[atom]), np.zeros(len(atom), dtype=bool)
    accepted, good, low, high = [0] * 4, [0] * 4, *expit([-PRINTED_RADIUS, PRINTED_RADIUS]).tolist()
    for t, (i, weight) in enumerate(zip(atom.tolist(), rule.weight.tolist(), strict=True)):
        a, d = accepted[i] + accepted[i ^ 1], good[i] + good[i ^ 1]
        weight = max(weight * max(a, 1) ** (0.5 * rule.by_count), (rule.share * a - d) / (1 - rule.share))
        needed = a * high
        if a * low <= d + weight / 2 < needed:
            both = [i, i ^ 1]
            ball = Ball(x[both, None] - x[i], np.array(accepted)[both], np.array(good)[both])
            needed = expected_good(ball, lipschitz=1, threshold=0)
        if d + weight / 2 >= needed:
            accept[t], accepted[i], good[i] = True, accepted[i] + 1, good[i] + int(repaid[t])
    return theory.regret(expit(x[atom]), accept)[-1]


def exact_fits():
    for name, runs in (("printed", 2), ("count", 10), ("gap", 10)):
        regrets = [exact_fit(atoms.rules(10**6)[name], seed) for seed in range(runs)]
        print(f"Exact fit, {name}: {np.mean(regrets):.0f} ({np.std(regrets, ddof=1):.0f}) over {runs} runs")


def past_the_promised_round():
    rounds, rejections = 10**7, 0
    first_term, _ = theory.printed_terms(np.arange(1, rounds + 1), 0, 0, tau=0.9, delta=0.05)
    rule = atoms.Rule(first_term, np.zeros(rounds), share=theory.target_share(0.9))
    for rng in map(np.random.default_rng, range(5)):
        atom = rng.integers(2, size=rounds)
        p_good = expit(1.8 * atom - 0.9)
        arrivals = atoms.Arrivals(atom, p_good, rng.random(rounds) < p_good, np.ones(rounds))
        rejections += (~atoms.decisions(rule, arrivals, 0.5)).sum()
    print(f"Points at +-0.9, as printed, 5 runs of {rounds:,} rounds: {rejections} rejections")


def radius_at_the_limit():
    for radius in (0.99, 1):
        rngs = map(np.random.default_rng, range(6))
        regrets = [play(LocalPLOT(radius=radius), rng.choice([-0.5, 0.5], (10**5, 1)), rng)[0] for rng in rngs]
        print(f"Points at +-0.5, radius {radius}: {np.mean(regrets):.0f} ({np.std(regrets, ddof=1):.0f})")


def continuous():
    warnings.simplefilter("ignore", Notice)
    for dimensions in (1, 2, 5):
        for radius in (PRINTED_RADIUS, 0.25, 0.99):
            regrets = []
            for rng in map(np.random.default_rng, range(2)):
                x = rng.random((10**5, dimensions))
                x[:, 0] = (x[:, 0] + 0.5) * rng.choice([-1, 1], len(x))
                regrets.append(play(LocalPLOT(radius=radius), x, rng)[0])
            print(f"{dimensions} dimensions, radius {radius:.3g}: {np.mean(regrets):.0f}", flush=True)


if __name__ == "__main__":
    for run in (
        through_the_policy,
        other_break_evens,
        exact_fits,
        past_the_promised_round,
        radius_at_the_limit,
        continuous,
    ):
        run()
