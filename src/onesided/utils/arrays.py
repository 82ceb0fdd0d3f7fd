"""Array type aliases, and ways to subsample rows."""

from collections.abc import Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Objects = NDArray[np.object_]
Rows = slice | Integers | Flags


def thinned(rows: Sized, most: int) -> slice:
    """Select at most `most` evenly spaced rows.

    >>> "abcdefg"[thinned("abcdefg", 3)]
    'adg'
    """
    return slice(None, None, len(rows) // most + 1)


def halved(count: int) -> Flags:
    """Mark a fixed random half of `count` rows. The seed is unusual, so as not to repeat a user's simulated draws."""
    return np.random.default_rng(0x6F6E6573).random(count) < 0.5


def expit(logit: Any) -> Any:
    """The probability with this logit. scipy has the same, but importing that takes longer than a whole decision."""
    if type(logit) is float and logit > -700:
        return 1 / (1 + np.exp(-logit))
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(np.negative(logit)))
