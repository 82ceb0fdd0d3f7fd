"""One run: cases arrive in batches, and only the accepted ones ever report."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from onesided._base.arrays import Flags, Floats, Integers, Objects
from onesided.options.groups import Replay
from onesided.policies import Policy
from onesided.tables.cases import Cases


@dataclass(frozen=True, eq=False)
class Labelled:
    """Cases with the truth about them. A policy is given the cases, and the outcomes that it earns."""

    rows: Integers
    """Where each case stands in the user's table, from 0."""
    cases: Cases
    good: Flags
    gain: Floats
    loss: Floats
    reference: Floats
    """P(good) by the reference."""
    incumbent: Flags | None = None


@dataclass(frozen=True, eq=False)
class Stream:
    """Which rows are the past, and the order in which the others arrive."""

    past: Integers
    arriving: Integers

    @classmethod
    def shuffled(cls, rows: int, history: float, seed: int) -> "Stream":
        return cls(*np.split(np.random.default_rng(seed).permutation(rows), [round(history * rows)]))


def replay(
    policy: Policy, table: Labelled, stream: Stream, options: Replay, advance: Callable[[int], None]
) -> pl.DataFrame:
    """The book of `policy`, which starts afresh. `advance` is told how many cases each batch had."""
    past = stream.past
    funded = np.ones(len(past), dtype=bool) if table.incumbent is None else table.incumbent[past]
    policy.fit(table.cases[past[funded]], table.good[past[funded]], rejected=table.cases[past[~funded]])

    count = len(stream.arriving)
    accept, explored, p_good = np.zeros(count, dtype=bool), np.zeros(count, dtype=bool), np.zeros(count)
    ids: Objects = np.empty(count, dtype=object)
    waiting: deque[int] = deque()
    for start in range(0, count, options.batch):
        stop = min(start + options.batch, count)
        batch = slice(start, stop)
        decided = policy.decide(table.cases[stream.arriving[batch]])
        ids[batch], accept[batch], p_good[batch] = decided.ids, decided.accept, decided.p_good
        explored[batch] = decided.explored
        waiting.extend((start + np.flatnonzero(decided.accept)).tolist())
        due = []
        while waiting and waiting[0] + options.delay < stop < count:
            due.append(waiting.popleft())
        if due:
            policy.observe(ids[due], table.good[stream.arriving[due]])
        advance(stop - start)
    return book(table, stream, accept, explored, p_good)


def book(
    table: Labelled,
    stream: Stream,
    accept: Flags,
    explored: Flags | None = None,
    p_good: Floats | None = None,
) -> pl.DataFrame:
    """A row per arriving case, in order: what was decided, and the truth."""
    rows = stream.arriving
    return pl.DataFrame(
        {
            "row": table.rows[rows],
            "accept": accept,
            "explored": np.zeros(len(rows), dtype=bool) if explored is None else explored,
            "p_good": pl.Series(np.full(len(rows), np.nan) if p_good is None else p_good, nan_to_null=True),
            "good": table.good[rows],
            "gain": table.gain[rows],
            "loss": table.loss[rows],
            "reference": table.reference[rows],
        }
    )
