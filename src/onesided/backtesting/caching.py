"""Finished runs on disk, so that an interrupted study goes on where it stopped."""

import dataclasses
from functools import partial
from typing import Any

import joblib
import numpy as np

from onesided.policies import BUILT_IN, Policy
from onesided.policies.base import planner_of
from onesided.utils.errors import InputError
from onesided.utils.versions import versions


class Cache:
    """A run is known by its arguments' content and by the versions. With no folder, nothing is kept."""

    def __init__(self, folder: str | None) -> None:
        self._hashes: dict[int, str] = {}
        try:
            self._kept = folder and joblib.Memory(folder, verbose=0).cache(_kept, ignore=["result"])
        except OSError as error:
            raise InputError(f"Cannot use {folder} as a cache: {error.strerror}.") from error

    def key(self, run: partial[Any]) -> str | None:
        """None for a policy or model of the user's own, whose code may have changed unseen."""
        policies = [argument for argument in run.args if isinstance(argument, Policy)]
        if not self._kept or any(type(one) not in BUILT_IN.values() or planner_of(one).own_model for one in policies):
            return None
        for argument in run.args:
            if id(argument) not in self._hashes:
                self._hashes[id(argument)] = joblib.hash(_content(argument))
        return str(joblib.hash([versions(), run.func.__qualname__, *(self._hashes[id(a)] for a in run.args)]))

    def get(self, key: str | None) -> Any:
        """A damaged entry is as good as none: joblib then calls the function, which returns None."""
        return self._kept(key, None) if self._kept and key and self._kept.check_call_in_cache(key, None) else None

    def put(self, key: str | None, result: Any) -> None:
        if self._kept and key:
            self._kept.call(key, result)


def _kept(key: str, result: Any) -> Any:
    return result


def _content(value: Any) -> Any:
    """Without what an object merely remembers, and without the identities that a pickle would record."""
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        return [type(value).__name__, *(_content(getattr(value, name)) for name in names)]
    if isinstance(value, np.ndarray):
        return repr(value.tolist()) if value.dtype == object else value
    return repr(value)
