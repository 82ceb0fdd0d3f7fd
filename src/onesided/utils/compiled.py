"""The numba decorator that all inner loops use."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

_F = TypeVar("_F", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise, but NaN keeps its meaning: it marks an empty cell.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def compiled(function: _F) -> _F:
    """Compile `function` on first use, and keep the machine code on disk for later processes."""
    jitted = cast(Any, numba).njit(fastmath=_FAST_MATH, error_model="numpy", nogil=True)(function)
    with suppress(RuntimeError):  # No folder is writable, as in a read-only container. Each process then compiles.
        jitted.enable_caching()
    return cast(_F, jitted)
