"""A guard for forked processes. A fork copies polars' pool but not its threads, so work sent there never ends."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from onesided.utils.errors import InputError

_THREADS = Path("/proc/self/task")
_POOL_NAMES = ("polars-0", "async-executor")
_used = _started = _lost = False


def require_polars_threads() -> None:
    """Raise an error if this process was forked after polars had started its threads. Call it before using them."""
    global _used
    _used = True
    if _lost:
        raise InputError(
            "This process is a fork of one that had already used polars, which would hang here. Start workers with "
            'multiprocessing.get_context("spawn"), or fork them before any table is read (in gunicorn, leave out '
            "--preload)."
        )


def _before_fork() -> None:
    """Note whether polars has started its threads. Only Linux lists them; elsewhere any use of ours counts."""
    global _started
    _started = _lost or (_used and not _THREADS.is_dir())
    for name in _THREADS.glob("*/comm") if "polars" in sys.modules else ():
        with suppress(OSError):  # The thread has just ended.
            _started |= name.read_text(errors="replace").startswith(_POOL_NAMES)


def _in_child() -> None:
    global _lost
    _lost = _started


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
