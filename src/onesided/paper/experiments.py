"""The protocol of the authors' released code: rounds of 32 cases, outcomes at once, and a break-even of 1/2."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from onesided import datasets
from onesided.datasets import Dataset
from onesided.models.network import Network
from onesided.options.groups import ExperimentOptions
from onesided.paper.scores import EVERY, ROUNDS, Run, Scores
from onesided.policies import BUILT_IN, PLOT, AdOpt, EpsilonGreedy, FastPLOT, Greedy, NeuralUCB, Policy
from onesided.policies.building import build_policies
from onesided.studies.parallel import run_all
from onesided.utils.arrays import Flags, Integers
from onesided.utils.errors import InputError

BATCH = 32
DEFAULT_POLICIES = ("fast-plot", "plot", "neural-ucb", "greedy", "epsilon-greedy")
_NETWORK = Network(saturate=True)
_SEEDS = 5
_BASELINE_STEPS = 20_000
_SAMPLED_TEST_ROWS = 1000


@dataclass(frozen=True)
class Experiment:
    """A data set's setup. With `fixed_sample`, all published runs shared their rounds and baseline test rows."""

    load: Callable[[], Dataset]
    fixed_sample: bool = False
    baseline_minibatch: int = 32
    adversary_labels: int = 3200

    def policies(self) -> dict[str, Callable[..., Policy]]:
        """Return a factory for each policy as the paper sets it up, and one for FastPLOT on a network."""
        falling: dict[str, Any] = {"epsilon": 0.2, "final_epsilon": 0.01, "decay_cases": ROUNDS * BATCH}
        return {
            **BUILT_IN,
            "fast-plot-network": partial(FastPLOT, model=Network()),
            "plot": partial(PLOT, model=_NETWORK),
            "neural-ucb": partial(NeuralUCB, model=_NETWORK),
            "greedy": partial(Greedy, model=_NETWORK),
            "epsilon-greedy": partial(EpsilonGreedy, model=_NETWORK, **falling),
            "ad-opt": partial(AdOpt, model=_NETWORK, most_labels=self.adversary_labels),
        }

    def rounds(self, rows: int, count: int, seed: int) -> Integers:
        """The training rows of each round."""
        if self.fixed_sample:
            return np.array([np.random.RandomState(20_000 + t).permutation(rows)[:BATCH] for t in range(1, count + 1)])
        rng = np.random.default_rng(seed)
        return np.array([rng.choice(rows, BATCH, replace=False) for _ in range(count)])


EXPERIMENTS = {
    "adult": Experiment(datasets.adult, fixed_sample=True),
    "bank": Experiment(datasets.bank, fixed_sample=True, baseline_minibatch=10, adversary_labels=1000),
    "mnist": Experiment(datasets.mnist),
    "clusters": Experiment(datasets.clusters, baseline_minibatch=10),
}


def run(name: str, wanted: Any, options: ExperimentOptions, progress: bool) -> Scores:
    experiment = EXPERIMENTS[name]
    count = options.rounds or ROUNDS
    if count < EVERY:
        raise InputError(f"The paper scores every {EVERY}th round, so rounds must be at least {EVERY}, not {count}.")
    policies = build_policies(wanted or DEFAULT_POLICIES, {}, experiment.policies())
    for row in (row for row, one in policies.items() if one.gain != one.loss):
        raise InputError(f"The paper's break-even is 1/2, so {row} must have the same gain and loss.")
    given = wanted.values() if isinstance(wanted, Mapping) else wanted if isinstance(wanted, list | tuple) else [wanted]
    own = {row for row, one in zip(policies, given, strict=False) if one is not None and not _is_named(one, row)}
    data = experiment.load()
    seeds = range(options.seed, options.seed + (options.seeds or _SEEDS))
    rounds = {seed: experiment.rounds(len(data.good), count, seed) for seed in seeds}
    runs = [partial(_baseline, experiment, data, seed) for seed in seeds]
    runs += [partial(_play, replace(one, seed=s), data, rounds[s]) for one in policies.values() for s in seeds]
    finished = run_all(runs, options, work=len(policies) * len(seeds) * count, progress=progress)

    sampled: Integers | slice = slice(None)
    if experiment.fixed_sample:
        sampled = np.random.RandomState(0).permutation(len(data.test_good))[:_SAMPLED_TEST_ROWS]
    results = (result for result, _ in finished)
    baselines = {seed: next(results) for seed in seeds}

    def scored(seed: int, accept: Flags) -> Run:
        rows = rounds[seed]
        right = baselines[seed]
        p_good = None if data.p_good is None else data.p_good[rows]
        return Run(accept, data.good[rows], p_good, float(right[sampled].mean()), float(right.mean()))

    return Scores(name, {policy: [scored(seed, next(results)) for seed in seeds] for policy in policies}, own)


def _is_named(wanted: Any, row: str) -> bool:
    return isinstance(wanted, str) and wanted.lower() in (row, row.replace("-", ""))


def _baseline(experiment: Experiment, data: Dataset, seed: int, advance: Callable[[int], None]) -> Flags:
    """Train the paper's network on every label, and return which test rows it gets right."""
    network = replace(_NETWORK, steps=_BASELINE_STEPS, minibatch=experiment.baseline_minibatch)
    p_good = Greedy(model=network, seed=seed).fit(data.cases, data.good).predict_proba(data.test_cases)[:, 1]
    return np.asarray((p_good >= 0.5) == data.test_good)


def _play(policy: Policy, data: Dataset, rounds: Integers, advance: Callable[[int], None]) -> Flags:
    accept = np.empty(rounds.shape, dtype=bool)
    for t, rows in enumerate(rounds):
        decisions = policy.decide(data.cases[rows])
        accept[t] = decisions.accept
        policy.observe(decisions.ids[accept[t]], data.good[rows[accept[t]]])
        advance(1)
    return accept
