"""The PLOT paper's experiments, and the regret of its theorem's rules."""

from typing import Any

from onesided._base.errors import InputError, unknown
from onesided.options.groups import Repetition
from onesided.studies.paper import atoms, experiments
from onesided.studies.paper.atoms import RegretTable
from onesided.studies.paper.scores import Scores


def reproduce(name: str, *, policy: Any = None, progress: bool = False, **options: Any) -> Scores | RegretTable:
    """Rerun one of the paper's experiments. Print the result, or call its `to_dict()`.

    Args:
        name: "adult", "bank", "mnist" or "clusters"; or "theory", for the regret of each weight schedule.
        policy: As in `backtest`. A name stands for that policy as the paper sets it up.
        progress: Show a progress bar on stderr.
        **options: `rounds`, `seeds`, `seed` and `jobs`.
    """
    for option in options.keys() - Repetition._names():
        raise unknown("option", option, Repetition._names())
    repetition = Repetition(**options)
    if name in experiments.EXPERIMENTS:
        return experiments.run(name, policy, repetition, progress)
    if name != "theory":
        raise unknown("experiment", name, [*experiments.EXPERIMENTS, "theory"])
    if policy:
        raise InputError("The theory's table has its own rules, so it takes no policy.")
    return atoms.run(repetition, progress)
