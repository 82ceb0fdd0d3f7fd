"""One policy on one table: the search over its settings, then the runs that are reported."""

import itertools
import sys

import numpy as np
from stream import SITUATIONS, run

SEARCH_SEED = 1000  # Reported runs count their seeds from 0.


def search(kind, table, rows):
    """Vary one setting at a time, and keep its best value. Returns the winner and every trial.

    A trial is the mean loss over the situations, each on a seed of its own, and every other one with late outcomes.
    """
    best, trials = {name: values[0] for name, values in kind.choices.items()}, {}

    def lost(setting):
        key = tuple(setting.items())
        if key not in trials:
            trials[key] = np.mean(
                [
                    run(kind, setting, table, rows, situation, index % 2 == 1, SEARCH_SEED + index)["lost"]
                    for index, situation in enumerate(SITUATIONS)
                ]
            )
        return trials[key]

    for name, values in kind.choices.items():
        best = min([{**best, name: value} for value in values], key=lost)
    return best, [{"setting": dict(key), "lost": value} for key, value in trials.items()]


def study(policy, kind, name, table, rows, seeds):
    setting, trials = search(kind, table, rows)
    if not trials:  # With nothing to search, warm up in another way, so that compiling is not timed.
        for situation in ("cold", "recovered", "banned"):
            run(kind, setting, table, rows, situation, True, SEARCH_SEED)
    runs = [
        {"situation": situation, "late": late, "seed": seed, **run(kind, setting, table, rows, situation, late, seed)}
        for situation, late, seed in itertools.product(SITUATIONS, (False, True), range(seeds))
    ]
    print(f"Done: {policy} on {name}", file=sys.stderr)
    return {"policy": policy, "table": name, "setting": setting, "trials": trials, "runs": runs}
