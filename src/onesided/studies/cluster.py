"""A Dask cluster as joblib's back end."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import joblib

from onesided.utils.errors import InputError
from onesided.utils.extras import require
from onesided.utils.versions import versions

_PATIENCE = 5


@contextmanager
def on_cluster(cluster: Any, shared: Sequence[Any]) -> Iterator[None]:
    """Run joblib on `cluster`, a scheduler's address or a client (left open). Each worker is sent `shared` once."""
    dask = require("distributed", "cluster", "A cluster")
    if not isinstance(cluster, str | dask.Client):
        raise InputError(f"cluster must be a scheduler's address or a Dask client, not {cluster!r}.")
    with ExitStack() as stack:
        try:
            client: Any = cluster
            if isinstance(cluster, str):
                client = stack.enter_context(dask.Client(cluster, timeout=_PATIENCE, set_as_default=False))
            client.wait_for_workers(1, timeout=_PATIENCE)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot use the cluster at {getattr(cluster, 'scheduler', cluster)}: {error}") from error
        for worker, theirs in _versions_of(client).items():
            if theirs != versions():
                raise InputError(
                    f"The worker {worker} has {theirs}, but this machine has {versions()}. Install the same."
                )
        with joblib.parallel_config(backend="dask", client=client, scatter=list(shared)):
            yield


def _versions_of(client: Any) -> dict[str, str]:
    def ask() -> str:  # A nested function is pickled by value, so a worker without onesided can run it too.
        try:
            from onesided.utils.versions import versions
        except ImportError as error:
            return f"no usable onesided ({error})"
        return versions()

    return dict(client.run(ask))
