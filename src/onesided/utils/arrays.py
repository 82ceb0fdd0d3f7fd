"""Names for the kinds of array that pass between layers, and a way to pick from their rows."""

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
    """Evenly spaced rows, no more than `most`.

    >>> "abcdefg"[thinned("abcdefg", 3)]
    'adg'
    """
    return slice(None, None, len(rows) // most + 1)


def halved(count: int) -> Flags:
    """A fixed random half of `count` rows. Its seed is odd, so that it is not the draw of a user's own simulation."""
    return np.random.default_rng(0x6F6E6573).random(count) < 0.5
