"""Many runs over the machine's cores, under one progress bar."""

import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import joblib
import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from onesided._base.errors import Notice

_T = TypeVar("_T")
Run = Callable[[Callable[[int], None]], _T]
"""A run is given a function to which it reports each piece of work that it has done."""


def run_all(runs: Sequence[Run[_T]], *, work: int, jobs: int | None, progress: bool) -> tuple[list[_T], list[str]]:
    """The runs' results in order, and the distinct notices that they gave. `work` is what they report in all."""
    jobs = min(jobs or joblib.cpu_count(), len(runs))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # Each run counts its work in its own cell of a file that all processes map.
        done = np.memmap(Path(folder) / "progress", dtype=np.int64, mode="w+", shape=len(runs))
        with _Bar(done, work, disable=not progress):
            finished = joblib.Parallel(jobs)(joblib.delayed(_run)(run, done, i) for i, run in enumerate(runs))
    return [result for result, _ in finished], list(dict.fromkeys(n for _, notices in finished for n in notices))


def _run(run: Run[_T], done: np.ndarray, index: int) -> tuple[_T, list[str]]:
    def advance(work: int) -> None:
        done[index] += work

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", Notice)
        return run(advance), [str(warning.message) for warning in caught]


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
