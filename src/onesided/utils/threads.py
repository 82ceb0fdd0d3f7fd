"""Linear algebra on one thread."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any, cast

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[None]:
    """On matrices of a few hundred rows, threads cost more than they save, and numpy's and scipy's compete."""
    return cast(AbstractContextManager[None], _blas().limit(limits=1))


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")
