"""Simulated regret, round by round, on a few equally likely points (atoms) too far apart to share labels.

A policy takes far too long over the table's 800 million rounds. This loop makes the same decisions as `LocalPLOT`
from the same weights, and a test holds it to that.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from onesided import theory
from onesided.options.groups import ExperimentOptions
from onesided.report import text
from onesided.studies.parallel import run_all
from onesided.utils.arrays import Flags, Floats, Integers
from onesided.utils.compiled import compiled

ATOMS = np.array([-1, -0.5, 0.5, 1])
TAU, DELTA = 0.5, 0.05
_ROUNDS, _RUNS = 1_000_000, 100


class Rule(NamedTuple):
    """A schedule for the weight of the optimistic pseudo-label, and for the chance `epsilon` of a random accept.

    The weight is `weight[t]`, times sqrt(max(accepts, 1)) if `by_count`, but at least enough to lift the atom's
    weighted good rate to `share`.
    """

    weight: Floats
    epsilon: Floats
    by_count: bool = False
    share: float = 0.0


def rules(rounds: int, break_even: float = 0.5) -> dict[str, Rule]:
    t = np.arange(1.0, rounds + 1)
    none = np.zeros(rounds)
    first_term, _ = theory.printed_terms(t, 0, 0, tau=TAU, delta=DELTA)
    return {
        "printed": Rule(first_term, none, share=theory.target_share(TAU)),
        "printed, first term only": Rule(first_term, none),
        "count": Rule(theory.count_weight(t, 1, delta=DELTA, break_even=break_even), none, by_count=True),
        "gap": Rule(theory.gap_weight(t, tau=TAU, delta=DELTA, break_even=break_even), none),
        "constant W = 1": Rule(none + 1, none),
        "greedy": Rule(none, none),
        "epsilon-greedy, 0.05": Rule(none, none + 0.05),
        "epsilon-greedy, 1/sqrt(t)": Rule(none, t**-0.5),
    }


class Arrivals(NamedTuple):
    """Each round's atom, its true chance and outcome, and a uniform draw for exploring at random."""

    atom: Integers
    p_good: Floats
    good: Flags
    draw: Floats

    @classmethod
    def drawn(cls, rounds: int, seed: int, break_even: float = 0.5) -> "Arrivals":
        """Draw the rounds. The true logit of atom x is x plus the logit of the break-even."""
        rng = np.random.default_rng(seed)
        atom = rng.integers(len(ATOMS), size=rounds)
        p_good = expit(ATOMS + logit(break_even))[atom]
        return cls(atom, p_good, rng.random(rounds) < p_good, rng.random(rounds))


@compiled
def decisions(rule: Rule, arrivals: Arrivals, break_even: float) -> Flags:
    accepted = np.zeros(len(ATOMS))
    good = np.zeros(len(ATOMS))
    accept = np.zeros(len(arrivals.atom), dtype=np.bool_)
    for t, atom in enumerate(arrivals.atom):
        a = accepted[atom]
        d = good[atom]
        weight = rule.weight[t] * np.sqrt(max(a, 1)) if rule.by_count else rule.weight[t]
        weight = max(weight, (rule.share * a - d) / (1 - rule.share))
        if d + (1 - break_even) * weight >= break_even * a or arrivals.draw[t] < rule.epsilon[t]:
            accept[t] = True
            accepted[atom] += 1
            good[atom] += arrivals.good[t]
    return accept


@dataclass(frozen=True, eq=False)
class RegretTable:
    """For each rule, the regret of each run at each of `rounds`, and how many runs ever rejected a good case."""

    rounds: list[int]
    regret: dict[str, Floats]
    shut_out: dict[str, int]

    @property
    def runs(self) -> int:
        return len(next(iter(self.regret.values())))

    def to_dict(self) -> dict[str, Any]:
        figures = {
            name: {
                "regret": regret.mean(axis=0).tolist(),
                "regret_sd": regret.std(axis=0, ddof=1).tolist() if self.runs > 1 else None,
                "runs_that_rejected_a_good_case": self.shut_out[name],
            }
            for name, regret in self.regret.items()
        }
        return {"experiment": "theory", "seeds": self.runs, "rounds": self.rounds, "rules": figures}

    def __str__(self) -> str:
        setting = (
            "Regret on four equally likely points x = -1, -0.5, 0.5 and 1, whose true logit is x, at a break-even of "
            f"1/2, with the constant fit, tau = {TAU} and delta = {DELTA}. Mean (standard deviation) of "
            f"{self.runs} runs."
        )
        header = ["Rule", *(f"After\n{t:,}" for t in self.rounds), "Runs that rejected\na good case"]
        rows = [
            [name, *(text.spread(column, ",.0f") for column in regret.T), str(self.shut_out[name])]
            for name, regret in self.regret.items()
        ]
        verdict = "The printed schedule accepts everyone. Under count and gap, regret grows with the logarithm of time."
        return "\n\n".join([text.paragraph(setting), text.table(header, rows), text.paragraph(verdict)])


def run(options: ExperimentOptions, progress: bool) -> RegretTable:
    rounds = options.rounds or _ROUNDS
    seeds = range(options.seed, options.seed + (options.seeds or _RUNS))
    marks = [*(10**k for k in range(3, len(str(rounds))) if 10**k < rounds), rounds]
    runs = [partial(_run, marks, seeds[i : i + 10]) for i in range(0, len(seeds), 10)]
    finished = [part for part, _ in run_all(runs, options, work=len(seeds), progress=progress)]
    figures = {name: np.vstack([part[name] for part in finished]) for name in finished[0]}
    shut_out = {name: int(table[:, -1].sum()) for name, table in figures.items()}
    return RegretTable(marks, {name: table[:, :-1] for name, table in figures.items()}, shut_out)


def _run(marks: list[int], seeds: range, advance: Callable[[int], None]) -> dict[str, list[Floats]]:
    """Return, for each rule and seed, the regret at each round in `marks`, then 1 if a good case was rejected."""
    table = rules(marks[-1])
    figures: dict[str, list[Floats]] = {name: [] for name in table}
    for seed in seeds:
        arrivals = Arrivals.drawn(marks[-1], seed)
        for name, rule in table.items():
            accept = decisions(rule, arrivals, 0.5)
            regret = theory.regret(arrivals.p_good, accept)[np.array(marks) - 1]
            figures[name].append(np.append(regret, (~accept & (arrivals.p_good > 0.5)).any()))
        advance(1)
    return figures
