"""Checks that the formulas' arguments are in range."""

import numpy as np
from numpy.typing import ArrayLike

from onesided.utils.arrays import Floats
from onesided.utils.errors import InputError


def fractions(**values: float | Floats) -> None:
    for name, value in values.items():
        if not np.all((value > 0) & (value < 1)):
            raise InputError(f"{name} must be a number in (0, 1), not {value!r}.")


def positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < np.inf:
            raise InputError(f"{name} must be a number above 0, not {value!r}.")


def at_least(least: float, **values: ArrayLike) -> None:
    for name, value in values.items():
        if not np.all(np.asarray(value) >= least):
            raise InputError(f"{name} must be at least {least:g}, but it holds {np.min(np.asarray(value))}.")
