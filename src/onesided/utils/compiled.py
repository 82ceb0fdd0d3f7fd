"""The decorator that all inner loops use.

In those loops, never assign to a slice or a row. numba would compile the error message for unequal shapes, which adds
two seconds to a first run. Arithmetic on whole arrays, and each new kind of `np.full` or `np.zeros`, add tenths.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

import numpy as np

_F = TypeVar("_F", bound=Callable[..., Any])

_MAX_CELLS, _MAX_SECONDS = 20_000, 0.4
"""Loading numba and its cache takes about this long, so beyond it the interpreter is no longer the quicker."""


class _Kernel:
    """A function that is compiled on first use, and whose machine code is kept on disk for later processes."""

    allowance = 0.0
    """For how many more seconds kernels may run in the interpreter."""
    _nested = False

    def __init__(self, function: Callable[..., Any], *, exact: bool) -> None:
        self._function = function
        self._exact = exact
        update_wrapper(self, function)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if _Kernel.allowance <= 0:
            return self.dispatcher(*arguments, **named)
        if _Kernel._nested:
            return self._function(*arguments, **named)
        if sum(getattr(each, "size", 0) for each in arguments) > _MAX_CELLS:
            _Kernel.allowance = 0
            return self.dispatcher(*arguments, **named)
        _Kernel._nested = True
        began = time.perf_counter()
        try:
            with np.errstate(all="ignore"):
                return self._function(*arguments, **named)
        finally:
            _Kernel._nested = False
            _Kernel.allowance = _Kernel.allowance - (time.perf_counter() - began)

    @cached_property
    def dispatcher(self) -> Any:
        """numba's form of the function."""
        from onesided.utils.jit import allow_calls_to, jitted

        allow_calls_to(_Kernel)
        return jitted(self._function, exact=self._exact)


def compiled(function: _F) -> _F:
    """Compile `function`. Its sums may be taken in any order."""
    return cast(_F, _Kernel(function, exact=False))


def compiled_exactly(function: _F) -> _F:
    """Compile `function` so that it gives the interpreter's result to the last bit."""
    return cast(_F, _Kernel(function, exact=True))


@contextmanager
def interpreting() -> Iterator[None]:
    """Run small kernels in the interpreter for a moment, for a command of one thread that has little to do."""
    _Kernel.allowance = _MAX_SECONDS
    try:
        yield
    finally:
        _Kernel.allowance = 0
