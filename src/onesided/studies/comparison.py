"""Runs of several policies on the same streams of cases."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from onesided.history.table import Labelled
from onesided.metrics.figures import Books
from onesided.options.groups import RunOptions
from onesided.policies import Policy
from onesided.policies.building import EVERYONE, INCUMBENT
from onesided.studies.parallel import run_all
from onesided.studies.replay import book, replay_and_describe
from onesided.studies.stream import Stream
from onesided.utils.errors import Notice, distinct


class Comparison(NamedTuple):
    """Policies by name, and each seed's table and stream."""

    policies: Mapping[str, Policy]
    streams: Mapping[int, tuple[Labelled, Stream]]


class Compared(NamedTuple):
    """The books, with today's rule's and accept-all's; the notices; and the main effects in the very first run."""

    books: Books
    notices: list[Notice]
    effects: dict[str, float]


def compare(comparisons: Sequence[Comparison], options: RunOptions, progress: bool) -> list[Compared]:
    """Run each comparison."""
    runs = [
        partial(replay_and_describe, replace(policy, seed=seed), table, stream)
        for policies, streams in comparisons
        for policy in policies.values()
        for seed, (table, stream) in streams.items()
    ]
    finished = iter(run_all(runs, options, work=sum(len(run.args[2].arriving) for run in runs), progress=progress))
    results = []
    for policies, streams in comparisons:
        outcomes = {name: [next(finished) for _ in streams] for name in policies}
        books = {name: [found for (found, _), _ in each] for name, each in outcomes.items()}
        for table, stream in streams.values():
            if table.incumbent is not None:
                today = table.incumbent if table.today is None else table.today
                books.setdefault(INCUMBENT, []).append(book(table, stream, today))
            books.setdefault(EVERYONE, []).append(book(table, stream, np.ones(len(table.rows), dtype=bool)))
        notices = (notice for each in outcomes.values() for _, told in each for notice in told)
        (_, effects), _ = next(iter(outcomes.values()))[0]
        results.append(Compared(books, distinct(notices), effects))
    return results
