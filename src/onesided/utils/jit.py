"""Compiling with numba. Only `compiled` imports this, and not before it must, since numba takes long to load."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache

# Sums may be reordered so that they vectorise, but NaN keeps its meaning: it marks an empty cell.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


class _TolerantCache(FunctionCache):
    """numba's cache on disk, in which a damaged file or a full disk only means that a function is compiled again."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return cast(Any, super()).load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with suppress(OSError):
                cast(Any, self).flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            cast(Any, super()).save_overload(sig, data)


def jitted(function: Callable[..., Any], *, exact: bool) -> Any:
    fastmath = False if exact else _FAST_MATH
    dispatcher = cast(Any, numba).njit(fastmath=fastmath, error_model="numpy", nogil=True)(function)
    with suppress(RuntimeError):  # No folder is writable, as in a read-only container. Each process then compiles.
        dispatcher._cache = cast(Any, _TolerantCache)(function)  # noqa: SLF001
    return dispatcher
