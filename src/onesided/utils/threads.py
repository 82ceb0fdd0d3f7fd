"""Linear algebra on one thread."""

from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from typing import Any, cast

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[None]:
    """Limit BLAS to one thread. On a few hundred rows more cost extra time, and numpy's and scipy's compete."""
    return cast(AbstractContextManager[None], _blas().limit(limits=1))


@cache
def _blas() -> Any:
    import_module("scipy.linalg")  # It has a BLAS of its own, which can be found only once it is loaded.
    return ThreadpoolController().select(user_api="blas")
