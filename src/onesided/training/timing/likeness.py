"""A test of whether bad and good outcomes have the same delays, so that the ended cases are an unbiased sample."""

import numpy as np

from onesided.training.timing.curves import Timing
from onesided.training.timing.holding import MAX_GUESSED
from onesided.training.timing.lives import Lives
from onesided.utils.arrays import Integers

_SMALL_GAP, _LARGE_GAP = 0.1, 0.4


def show_alike(timing: Timing, sample: Lives, last_bin: Integers) -> bool:
    """Whether bad and good outcomes have come at similar ages so far, and similar shares of both are still to come."""
    bad = np.sort(last_bin[sample.bad])
    good = np.sort(last_bin[sample.good])
    if timing.guessed > MAX_GUESSED or not (len(bad) and len(good)):
        return False
    allowed = min(_SMALL_GAP + np.sqrt(1 / len(bad) + 1 / len(good)), _LARGE_GAP)
    return bool(_ks_distance(bad, good) < allowed and _log_odds_bias(timing, sample) < allowed)


def _ks_distance(bad: Integers, good: Integers) -> float:
    """The Kolmogorov-Smirnov distance between two sorted samples: the bins in which bad and good cases ended."""
    both = np.r_[bad, good]
    bad_cdf = bad.searchsorted(both, side="right") / len(bad)
    good_cdf = good.searchsorted(both, side="right") / len(good)
    return float(abs(bad_cdf - good_cdf).max())


def _log_odds_bias(timing: Timing, sample: Lives) -> float:
    """|ln(odds of bad among the outcomes so far / odds of bad once all have ended)|, both by the fitted curves."""
    curves = timing.of(sample.cases, sample.decided_at, sample.maturity)
    bad_so_far, good_so_far = sample.weight @ curves.ended_by(sample.age) + 1e-9
    # A case that outlives all hazards ends well at its maturity. With none, it may just never be heard of.
    ends_good = np.where(np.isfinite(sample.maturity), 1 - curves.risk, curves.ended_by(np.inf)[:, 1])
    bad = sample.weight @ curves.risk
    good = sample.weight @ ends_good + 1e-9
    return float(abs(np.log(bad_so_far / good_so_far * good / bad)))
