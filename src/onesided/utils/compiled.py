"""The numba decorator that all inner loops use."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

_F = TypeVar("_F", bound=Callable[..., Any])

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


def compiled(function: _F) -> _F:
    """Compile `function` on first use, and keep the machine code on disk for later processes."""
    jitted = cast(Any, numba).njit(fastmath=_FAST_MATH, error_model="numpy", nogil=True)(function)
    with suppress(RuntimeError):  # No folder is writable, as in a read-only container. Each process then compiles.
        jitted._cache = cast(Any, _TolerantCache)(function)  # noqa: SLF001
    return cast(_F, jitted)
