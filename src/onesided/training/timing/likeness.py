"""Whether both endings show alike, so that the cases which have ended are a fair sample of all."""

import numpy as np

from onesided.training.timing.curves import Timing
from onesided.training.timing.holding import MAX_GUESSED
from onesided.training.timing.lives import Lives
from onesided.utils.arrays import Integers

_SMALL_GAP, _LARGE_GAP = 0.1, 0.4


def show_alike(timing: Timing, sample: Lives, last_bin: Integers) -> bool:
    """They must have come at like ages so far, and like shares of them must be still to come."""
    bad = np.sort(last_bin[sample.bad])
    good = np.sort(last_bin[sample.good])
    if timing.guessed > MAX_GUESSED or not (len(bad) and len(good)):
        return False
    allowed = min(_SMALL_GAP + np.sqrt(1 / len(bad) + 1 / len(good)), _LARGE_GAP)
    return bool(_distance(bad, good) < allowed and _imbalance(timing, sample) < allowed)


def _distance(bad: Integers, good: Integers) -> float:
    """Kolmogorov and Smirnov's distance between the sorted bins in which the bad and the good cases ended."""
    both = np.r_[bad, good]
    gaps = bad.searchsorted(both, side="right") / len(bad) - good.searchsorted(both, side="right") / len(good)
    return float(abs(gaps).max())


def _imbalance(timing: Timing, sample: Lives) -> float:
    """How far the odds of bad among the outcomes so far are, in logits, from what they will be in the end."""
    curves = timing.of(sample.cases, sample.decided_at, sample.maturity)
    bad_so_far, good_so_far = sample.weight @ curves.ended_by(sample.age) + 1e-9
    # A case that outlives all hazards ends well at its maturity. With none, it may just never be heard of.
    ends_good = np.where(np.isfinite(sample.maturity), 1 - curves.risk, curves.ended_by(np.inf)[:, 1])
    bad = sample.weight @ curves.risk
    good = sample.weight @ ends_good + 1e-9
    return float(abs(np.log(bad_so_far / good_so_far * good / bad)))
