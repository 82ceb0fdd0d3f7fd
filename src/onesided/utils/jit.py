"""Compiling with numba. Only `compiled` imports this, and not before it must, since numba takes long to load."""

import gc
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import typeof_impl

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


def _without_collecting(compile: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Pause Python's garbage collector while numba compiles. It would take an eighth of the time, to find little."""

    def paused(signature: Any) -> Any:
        was_on = gc.isenabled()
        gc.disable()
        try:
            return compile(signature)
        finally:
            if was_on:
                gc.enable()

    return paused


def jitted(function: Callable[..., Any], *, exact: bool) -> Any:
    fastmath = False if exact else _FAST_MATH
    dispatcher = cast(Any, numba).njit(fastmath=fastmath, error_model="numpy", nogil=True, no_cfunc_wrapper=True)(
        function
    )
    # numba has no public way to choose a cache. With its own (`cache=True` in 0.68), a truncated file makes every
    # later process fail with an UnpicklingError until the file is deleted, and a failed write fails the call.
    # Without any cache, a first fit and decision take 6 times as long (18 s against 2.8 s of CPU time).
    with suppress(RuntimeError):  # No folder is writable, as in a read-only container. Each process then compiles.
        dispatcher._cache = cast(Any, _TolerantCache)(function)  # noqa: SLF001
    dispatcher.compile = _without_collecting(dispatcher.compile)
    return dispatcher


@cache
def allow_calls_to(wrapper: type) -> None:
    """Let compiled code call an instance of `wrapper` as it would call that instance's `dispatcher`."""

    @typeof_impl.register(wrapper)
    def type_of(kernel: Any, context: Any) -> Any:
        return cast(Any, numba).typeof(kernel.dispatcher)
