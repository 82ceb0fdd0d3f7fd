"""The one thread that works on the desk. Requests that wait together share a commit."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, fields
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
    answer: asyncio.Future[Any]


class Writer:
    """The requests queue in the event loop, and go to the thread in batches. Each change of thread costs time."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._jobs = deque[_Job]()
        self._thread = ThreadPoolExecutor(1)
        self._working: asyncio.Task[None] | None = None
        self._expected = 1
        self._all_here = asyncio.Event()

    @property
    def waiting(self) -> int:
        return len(self._jobs)

    def submit(self, work: Applications | Callable[[Desk], Any]) -> asyncio.Future[Any]:
        """Queue work, which runs even if its client disconnects. Raises `QueueFull` if too many jobs are waiting."""
        if len(self._jobs) >= MAX_WAITING:
            raise asyncio.QueueFull
        job = _Job(work, asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        if len(self._jobs) >= self._expected:
            self._all_here.set()
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        return job.answer

    async def finish(self) -> None:
        self._all_here.set()
        if self._working:
            await self._working
        self._thread.shutdown()

    async def _work(self) -> None:
        while self._jobs:
            await self._linger()
            jobs = [self._jobs.popleft() for _ in range(min(len(self._jobs), _MAX_BATCH))]
            self._expected = max(sum(isinstance(job.work, Applications) for job in jobs), 1)
            for _, alike in groupby(jobs, lambda j: j.work.batch_key if isinstance(j.work, Applications) else j):
                await self._answer(list(alike))

    async def _linger(self) -> None:
        """Wait briefly for as many jobs as came together last time.

        Clients that were just answered tend to come straight back, and most of a commit's cost is fixed.
        """
        if len(self._jobs) < self._expected:
            self._all_here = asyncio.Event()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_here.wait(), _LINGER_SECONDS)

    async def _answer(self, jobs: list[_Job]) -> None:
        try:
            answers = await asyncio.wrap_future(self._thread.submit(self._carry_out, [job.work for job in jobs]))
        except Exception as error:
            for job in jobs:  # One request's fault must not fail the others.
                if isinstance(error, InputError) and len(jobs) > 1:
                    await self._answer([job])
                elif not job.answer.cancelled():
                    job.answer.set_exception(error)
        else:
            for job, answer in zip(jobs, answers, strict=True):
                if not job.answer.cancelled():
                    job.answer.set_result(answer)

    def _carry_out(self, works: list[Any]) -> list[Any]:
        return self._decide_together(works) if isinstance(works[0], Applications) else [works[0](self._desk)]

    def _decide_together(self, requests: list[Any]) -> list[Any]:
        cases, ids = ([item for request in requests for item in getattr(request, name)] for name in ("cases", "ids"))
        made = self._desk.decide(cases, ids=ids, at=requests[0].at, shadow=requests[0].shadow)
        columns = {"id": ids} | {each.name: getattr(made, each.name).tolist() for each in fields(made)[1:]}
        rows = [
            {n: cell if cell == cell else None for n, cell in zip(columns, row, strict=True)}
            for row in zip(*columns.values(), strict=True)
        ]
        return [rows[start:stop] for start, stop in pairwise(accumulate((len(r.ids) for r in requests), initial=0))]
