"""Many runs, over the machine's cores or a cluster, under one progress bar."""

import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from onesided.options.groups import RunOptions
from onesided.studies.caching import Cache
from onesided.studies.cluster import on_cluster
from onesided.utils.errors import Notice

Run = partial[Any]
"""A call that lacks only its last argument: a function to which it reports its progress."""


def run_all(runs: Sequence[Run], options: RunOptions, *, work: int, progress: bool) -> list[tuple[Any, list[Notice]]]:
    """Return each run's result and notices, in order. `work` is the total progress that the runs will report."""
    cache = Cache(options.cache)
    keys = [cache.key(run) for run in runs]
    finished = {i: found for i, key in enumerate(keys) if (found := cache.get(key))}
    left = [i for i in range(len(runs)) if i not in finished]
    if finished and progress:
        print(f"{len(finished):,} of {len(runs):,} runs are taken from the cache.", file=sys.stderr)
    uses = Counter(id(argument) for i in left for argument in runs[i].args)
    shared = {id(a): a for i in left for a in runs[i].args if uses[id(a)] > 1 and is_dataclass(a)}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # Each run counts its work in its own cell of a file that all local processes map.
        done = np.memmap(Path(folder) / "progress", dtype=np.int64, mode="w+", shape=len(runs))
        done[list(finished)] = work // len(runs)
        remote = options.cluster is not None and bool(left)
        with (
            on_cluster(options.cluster, [*shared.values()]) if remote else nullcontext(),
            _Bar(done, work, disable=not progress),
        ):
            jobs = -1 if remote else min(options.jobs or joblib.cpu_count(), len(left) or 1)
            tasks = (joblib.delayed(_run)(i, None if remote else done, runs[i].func, *runs[i].args) for i in left)
            for i, outcome in joblib.Parallel(jobs, batch_size=1, return_as="generator_unordered")(tasks):
                finished[i] = outcome
                done[i] = done[i] or work // len(runs)
                cache.put(keys[i], outcome)
    return [finished[i] for i in range(len(runs))]


def _run(index: int, done: Any, function: Callable[..., Any], *arguments: Any) -> tuple[int, tuple[Any, list[Notice]]]:
    def advance(work: int) -> None:
        if done is not None:
            done[index] += work

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", Notice)
        result = function(*arguments, advance)
    return index, (result, [_as_notice(warning.message) for warning in caught])


def _as_notice(warning: Warning | str) -> Notice:
    """Keep our own notice as it is, and make one of another library's warning."""
    return warning if isinstance(warning, Notice) else Notice(str(warning), code="library")


class _Bar(Progress):
    """A bar on stderr that reads the counts whenever it is redrawn."""

    def __init__(self, done: np.ndarray, work: int, *, disable: bool) -> None:
        self._done = done
        columns = (TextColumn("Replaying"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        super().__init__(*columns, console=Console(stderr=True), disable=disable, refresh_per_second=4)
        self.add_task("", total=work)

    def get_renderables(self) -> Any:
        for task in self.task_ids:
            self.update(task, completed=int(self._done.sum()))
        return super().get_renderables()
