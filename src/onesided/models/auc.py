"""How well a score ranks cases."""

import numpy as np

from onesided.utils.arrays import Flags, Floats

_MIN_CASES = 10


def auc(score: Floats, good: Flags) -> float:
    """Return the chance that a good case outscores a bad one; 0.5 if either class is too small to tell."""
    _, rank = np.unique(score, return_inverse=True)
    goods = np.bincount(rank, good)
    bads = np.bincount(rank, ~good)
    if min(goods.sum(), bads.sum()) < _MIN_CASES:
        return 0.5
    bads_outscored = bads.cumsum() - bads / 2  # A tie counts as half.
    return float(goods @ bads_outscored / (goods.sum() * bads.sum()))
