"""A fallback for the *level* (the final bad rate) of a book whose cases are too young to show it."""

from dataclasses import replace

import numpy as np

from onesided.training.timing.curves import Timing
from onesided.training.timing.lives import Lives
from onesided.utils.arrays import Floats, expit

MAX_GUESSED = 0.25
"""With no maturity, a book cannot tell its own bad rate if more than this share of its bad outcomes is extrapolated."""
_FEW_BADS = (2, 10)
_MIN_LABELS = 50


def with_level_held(timing: Timing, lives: Lives, sample: Lives, known_until: float, threshold: float) -> Timing:
    """Shrink the extrapolated hazards, and hold the book's final bad rate at a fallback instead.

    Hazards beyond the age `known_until` are extrapolated. The larger the share of bad outcomes that they account for,
    or the fewer have been seen, the more they shrink. The fallback is `sound_level`, or else the break-even, whose
    logit is `threshold`. The bad outcomes still needed to reach it are put at the maturity, so that a case that is
    silent before then does not pass for a good one.
    """
    curves = timing.of(sample.cases, sample.decided_at, sample.maturity)
    bins = timing.bins
    unknown_ages = slice(bins.ages.searchsorted(known_until), bins.at_maturity)

    def final_shares(*, bad_scale: float, good_scale: float) -> Floats:
        """The shares of the book that end bad and good, with the extrapolated hazards scaled by these factors."""
        baseline = timing.baseline.copy()
        baseline[unknown_ages] *= [bad_scale, good_scale]
        scaled = replace(curves, timing=replace(timing, baseline=baseline))
        return np.asarray(np.average(scaled.ended_by(np.inf), axis=0, weights=sample.weight))

    bads = int(np.count_nonzero(lives.bad & lives.timed))
    guessed = 0.0
    if bads:
        observed_bad = final_shares(bad_scale=0, good_scale=1)[0]
        all_bad = final_shares(bad_scale=1, good_scale=1)[0]
        guessed = 1 - observed_bad / all_bad
    shown_bad, shown_good = final_shares(bad_scale=0, good_scale=0)

    # `holding` runs from 0, which trusts the extrapolation, to 1, which uses only the fallback.
    sound = sound_level(lives)
    if sound is None and np.isfinite(sample.maturity).any():
        holding = np.interp(guessed, [2 * MAX_GUESSED, 1], [0, 1])
    else:
        holding = np.interp(guessed, [MAX_GUESSED, 2 * MAX_GUESSED], [0, 1])
    holding = max(holding, np.interp(bads, _FEW_BADS, [1, 0]))
    level = expit(-threshold) if sound is None else sound
    still_open = max(1 - shown_bad - shown_good, 1e-9)
    max_hazard = level if sound is None else 0.9
    lacking_hazard = np.clip((level - shown_bad) / still_open, 1e-6, max_hazard)

    baseline = timing.baseline.copy()
    baseline[unknown_ages] *= 1 - holding
    matured = np.count_nonzero(sample.age >= sample.maturity)
    baseline[bins.at_maturity, 0] += max(holding, 1e-6) * lacking_hazard / (1 + matured)
    return replace(timing, baseline=baseline, guessed=float(max(guessed, holding * still_open)), bads=bads)


def sound_level(lives: Lives) -> float | None:
    """A bad rate that needs no extrapolation: that of a large enough undated history, else the prior's, else None."""
    final = lives.ended & np.isnan(lives.decided_at)
    if np.count_nonzero(final) >= _MIN_LABELS:
        return float(np.average(lives.bad[final], weights=lives.weight[final]))
    prior = lives.cases.prior
    if prior is None or np.isnan(prior).all():
        return None
    return float(np.nanmean(expit(-prior)))
