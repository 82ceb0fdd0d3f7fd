"""A cache of finished runs on disk, so that an interrupted backtest resumes where it stopped."""

import dataclasses
from functools import partial
from typing import Any

import joblib
import numpy as np

from onesided.policies import BUILT_IN, Policy
from onesided.policies.base import view_of
from onesided.utils.errors import InputError
from onesided.utils.versions import versions


class Cache:
    """Results keyed by the content of a run's arguments and by library versions. With no folder, nothing is kept."""

    def __init__(self, folder: str | None) -> None:
        self._hashes: dict[int, str] = {}
        try:
            self._kept = folder and joblib.Memory(folder, verbose=0).cache(_kept, ignore=["result"])
        except OSError as error:
            raise InputError(f"Cannot use {folder} as a cache: {error.strerror}.") from error

    def key(self, run: partial[Any]) -> str | None:
        """Hash a run. Return None if there is no cache, or it runs the user's own code, which may have changed."""
        policies = [argument for argument in run.args if isinstance(argument, Policy)]
        if not self._kept or any(type(one) not in BUILT_IN.values() or view_of(one).own_model for one in policies):
            return None
        for argument in run.args:
            if id(argument) not in self._hashes:
                self._hashes[id(argument)] = joblib.hash(_content(argument))
        return str(joblib.hash([versions(), run.func.__qualname__, *(self._hashes[id(a)] for a in run.args)]))

    def get(self, key: str | None) -> Any:
        """Return the cached result, or None. For a damaged entry joblib calls `_kept`, which returns None too."""
        return self._kept(key, None) if self._kept and key and self._kept.check_call_in_cache(key, None) else None

    def put(self, key: str | None, result: Any) -> None:
        if self._kept and key:
            self._kept.call(key, result)


def _kept(key: str, result: Any) -> Any:
    return result


def _content(value: Any) -> Any:
    """Reduce a value to what should be hashed, without the cached attributes and object identities of a pickle."""
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return [type(value).__name__, *(_content(getattr(value, name)) for name in names)]
    if isinstance(value, tuple):
        return list(map(_content, value))
    if isinstance(value, np.ndarray):
        return repr(value.tolist()) if value.dtype == object else value
    return repr(value)
