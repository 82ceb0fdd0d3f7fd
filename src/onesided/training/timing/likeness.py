"""Whether both endings show alike, so that the cases which have ended are a fair sample of all."""

import numpy as np

from onesided.training.timing.lives import Lives
from onesided.utils.arrays import Integers

_SMALL_GAP, _LARGE_GAP = 0.1, 0.4


def show_alike(sample: Lives, last_bin: Integers) -> bool:
    """Compare the bins in which the bad and the good cases ended, by Kolmogorov and Smirnov's distance."""
    bad, good = np.sort(last_bin[sample.bad]), np.sort(last_bin[sample.good])
    if not (len(bad) and len(good)):
        return False
    both = np.r_[bad, good]
    gap = abs(bad.searchsorted(both, side="right") / len(bad) - good.searchsorted(both, side="right") / len(good)).max()
    noise = np.sqrt(1 / len(bad) + 1 / len(good))
    return bool(gap < min(_SMALL_GAP + noise, _LARGE_GAP))
