"""Linear algebra on one thread."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any, cast

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[None]:
    """Limit BLAS to one thread. On a few hundred rows more cost extra time, and numpy's and scipy's compete."""
    return cast(AbstractContextManager[None], _blas().limit(limits=1))


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")
