"""A thread pool for work that polars or compiled code does without the interpreter's lock."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import polars as pl

_T = TypeVar("_T")
MANY_ROWS = 20_000
"""With fewer rows than this, threads cost more than they save."""


def on_all_cores(function: Callable[..., _T], *arguments: Iterable[Any], worthwhile: bool) -> list[_T]:
    """Map `function` over the arguments, on a thread per core if that is `worthwhile`."""
    if not worthwhile:
        return list(map(function, *arguments))
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(function, *arguments))
