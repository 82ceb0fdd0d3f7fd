"""The PLOT paper's experiments, and the regret of its theorem's rules."""

from typing import Any

from onesided.options.declare import option_names
from onesided.options.groups import ExperimentOptions
from onesided.paper import atoms, experiments
from onesided.paper.atoms import RegretTable
from onesided.paper.scores import Scores
from onesided.utils.errors import InputError, unknown


def reproduce(name: str, *, policy: Any = None, progress: bool = False, **options: Any) -> Scores | RegretTable:
    """Rerun one of the paper's experiments. Print the result, or call its `to_dict()`.

    Args:
        name: "adult", "bank", "mnist" or "clusters"; or "theory", for the regret of each weight schedule.
        policy: As in `backtest`. A name stands for that policy as the paper sets it up.
        progress: Show a progress bar on stderr.
        **options: `rounds`, `seeds`, `seed` and `jobs`.
    """
    for option in options.keys() - option_names(ExperimentOptions):
        raise unknown("option", option, option_names(ExperimentOptions))
    repetition = ExperimentOptions(**options)
    if name in experiments.EXPERIMENTS:
        return experiments.run(name, policy, repetition, progress)
    if name != "theory":
        raise unknown("experiment", name, [*experiments.EXPERIMENTS, "theory"])
    if policy:
        raise InputError("The theory's table has its own rules, so it takes no policy.")
    return atoms.run(repetition, progress)
