"""The one thread that works on the desk. Requests that wait together share a commit."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, fields
from itertools import accumulate, groupby, pairwise
from typing import Any

from onesided.desk import Desk
from onesided.utils.errors import InputError

MAX_WAITING = 256
_MAX_BATCH = 64
_LINGER_SECONDS = 0.005


@dataclass(frozen=True, eq=False)
class Applications:
    """One request's cases. Consecutive requests with the same `batch_key` are decided in one call."""

    cases: list[dict[str, Any]]
    ids: list[Any]
    at: Any = None
    shadow: bool = False

    @property
    def batch_key(self) -> Any:
        return self.at, self.shadow


@dataclass(frozen=True, eq=False)
class _Job:
    work: Applications | Callable[[Desk], Any]
    answer: Future[Any] = field(default_factory=Future)


class Writer:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._jobs = queue.Queue[_Job | None](MAX_WAITING)
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return self._jobs.qsize()

    def submit(self, work: Applications | Callable[[Desk], Any]) -> Future[Any]:
        """Queue work for the desk's thread. Raise `queue.Full` at once if too many jobs are waiting."""
        job = _Job(work)
        job.answer.set_running_or_notify_cancel()  # A queued job runs even if its client disconnects.
        self._jobs.put_nowait(job)
        return job.answer

    def finish(self) -> None:
        self._jobs.put(None)
        self._thread.join()

    def _work(self) -> None:
        expected = 1
        while True:
            taken = self._next_batch(expected)
            jobs = [job for job in taken if job]
            for _, alike in groupby(jobs, lambda j: j.work.batch_key if isinstance(j.work, Applications) else j):
                self._answer(list(alike))
            if len(jobs) < len(taken):
                return
            expected = max(sum(isinstance(job.work, Applications) for job in jobs), 1)

    def _next_batch(self, expected: int) -> list[_Job | None]:
        """Take the queued jobs, waiting briefly until there are `expected` of them. With 1 expected, do not linger.

        Clients that were just answered tend to come straight back, and most of a commit's cost is fixed.
        """
        taken = [self._jobs.get()]
        until = time.monotonic() + _LINGER_SECONDS
        with suppress(queue.Empty):
            while len(taken) < _MAX_BATCH:
                taken.append(self._jobs.get(len(taken) < expected, max(0, until - time.monotonic())))
        return taken

    def _answer(self, jobs: list[_Job]) -> None:
        try:
            work = jobs[0].work
            answers = (
                self._decide_together([job.work for job in jobs])
                if isinstance(work, Applications)
                else [work(self._desk)]
            )
        except Exception as error:
            for job in jobs:  # One request's fault must not fail the others.
                if isinstance(error, InputError) and len(jobs) > 1:
                    self._answer([job])
                else:
                    job.answer.set_exception(error)
        else:
            for job, answer in zip(jobs, answers, strict=True):
                job.answer.set_result(answer)

    def _decide_together(self, requests: list[Any]) -> list[Any]:
        cases, ids = ([item for request in requests for item in getattr(request, name)] for name in ("cases", "ids"))
        made = self._desk.decide(cases, ids=ids, at=requests[0].at, shadow=requests[0].shadow)
        columns = {"id": ids} | {each.name: getattr(made, each.name).tolist() for each in fields(made)[1:]}
        rows = [
            {n: cell if cell == cell else None for n, cell in zip(columns, row, strict=True)}
            for row in zip(*columns.values(), strict=True)
        ]
        return [rows[start:stop] for start, stop in pairwise(accumulate((len(r.ids) for r in requests), initial=0))]
