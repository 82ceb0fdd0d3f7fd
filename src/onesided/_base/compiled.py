"""One way to compile the inner loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_F = TypeVar("_F", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise, but NaN keeps its meaning: it marks an empty cell.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def compiled(function: _F) -> _F:
    """Compile `function` on first use, and keep the machine code on disk for later processes."""
    jit = cast(Any, numba).njit(cache=True, fastmath=_FAST_MATH, error_model="numpy", nogil=True)
    return cast(_F, jit(function))
