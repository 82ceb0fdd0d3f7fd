"""Several policies on the same streams."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onesided._base.errors import InputError, listed, unknown
from onesided.options.groups import Runs
from onesided.policies import BUILT_IN, Policy
from onesided.replay.run import book, replay
from onesided.replay.stream import Labelled, Stream
from onesided.studies.parallel import run_all

DEFAULT_POLICIES = ("fast-plot", "greedy", "epsilon-greedy")
INCUMBENT, EVERYONE = "incumbent", "accept-all"

Books = dict[str, list[pl.DataFrame]]
"""For each policy's name, a book per seed."""


def build_policies(
    wanted: Any, options: Mapping[str, Any], known: Mapping[str, Callable[..., Policy]] = BUILT_IN
) -> dict[str, Policy]:
    """Policies by name, from `known` names, classes or instances. Each takes those of `options` that it has."""
    if isinstance(wanted, Mapping) and wanted:
        named: list[tuple[str | None, Any]] = [(str(name), one) for name, one in wanted.items()]
    else:
        many = isinstance(wanted, Sequence | Mapping) and not isinstance(wanted, str)
        named = [(None, one) for one in ((wanted or DEFAULT_POLICIES) if many or wanted is None else [wanted])]
    policies: dict[str, Policy] = {}
    for name, one in named:
        if isinstance(one, str):
            spelled = _known_name(one, known)
            name, one = name or spelled, known[spelled]()
        policy = _build(one, options)
        name = name or policy.name()
        if name in (*policies, INCUMBENT, EVERYONE):
            raise InputError(f"Two rows would be named {name!r}. In Python, a dict of policies gives each a name.")
        policies[name] = policy
    if unused := [name for name in options if not any(name in p._names() for p in policies.values())]:
        raise InputError(f"The option {listed(unused)} has no effect on {listed(policies)}.")
    return policies


def _known_name(wanted: str, known: Collection[str]) -> str:
    for name in known:
        if wanted.lower() in (name, name.replace("-", "")):
            return name
    raise unknown("policy", wanted, known)


def _build(wanted: Any, options: Mapping[str, Any]) -> Policy:
    if isinstance(wanted, Policy):
        return type(wanted)._among(wanted._values() | dict(options))
    if isinstance(wanted, type) and issubclass(wanted, Policy):
        return wanted._among(options)
    raise InputError(f"policy must be a name, a policy or its class, such as PLOT(model=...); not {wanted!r}.")


class Comparison(NamedTuple):
    """Policies by name, and each seed's table and stream."""

    policies: Mapping[str, Policy]
    streams: Mapping[int, tuple[Labelled, Stream]]


def compare(comparisons: Sequence[Comparison], options: Runs, progress: bool) -> list[tuple[Books, list[str]]]:
    """For each: the books of its policies, of today's rule and of accepting everyone; and any notices."""
    runs = [
        partial(replay, replace(policy, seed=seed), table, stream)
        for policies, streams in comparisons
        for policy in policies.values()
        for seed, (table, stream) in streams.items()
    ]
    finished = iter(run_all(runs, options, work=sum(len(run.args[2].arriving) for run in runs), progress=progress))
    results = []
    for policies, streams in comparisons:
        outcomes = {name: [next(finished) for _ in streams] for name in policies}
        books = {name: [found for found, _ in each] for name, each in outcomes.items()}
        for table, stream in streams.values():
            if table.incumbent is not None:
                books.setdefault(INCUMBENT, []).append(book(table, stream, table.incumbent))
            books.setdefault(EVERYONE, []).append(book(table, stream, np.ones(len(table.rows), dtype=bool)))
        notices = (notice for each in outcomes.values() for _, told in each for notice in told)
        results.append((books, list(dict.fromkeys(notices))))
    return results
