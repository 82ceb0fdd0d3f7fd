"""Work that polars or compiled code does without the interpreter's lock, spread over the cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import polars as pl

_T = TypeVar("_T")
MANY_ROWS = 20_000
"""With fewer, threads cost more than they save."""


def on_all_cores(function: Callable[..., _T], *arguments: Iterable[Any], worthwhile: bool) -> list[_T]:
    """As `map`."""
    if not worthwhile:
        return list(map(function, *arguments))
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(function, *arguments))
