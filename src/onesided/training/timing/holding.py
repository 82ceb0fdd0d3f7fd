"""Holding the level of a book that is too young to tell it."""

from dataclasses import replace

import numpy as np

from onesided.training.timing.curves import Timing
from onesided.training.timing.lives import Lives
from onesided.utils.arrays import Floats, expit

MAX_GUESSED = 0.25
"""With no maturity, a book in which more than this share of the bad outcomes is a guess cannot tell its own level."""
_FEW_BADS = (2, 10)
_MIN_LABELS = 50


def with_level_held(timing: Timing, lives: Lives, sample: Lives, known_until: float, threshold: float) -> Timing:
    """Measure how much of the timing is a guess. The more it is, the more of it gives way to a level that is held.

    That level is a sound one if there is any, and otherwise the break-even, whose logit is `threshold`. The bad
    outcomes that it still lacks are put at the maturity, so that no silence before then passes for success.
    """
    curves = timing.of(sample.cases, sample.decided_at, sample.maturity)
    bins = timing.bins
    unknown_ages = slice(bins.ages.searchsorted(known_until), bins.at_maturity)

    def ending_with(share_of_guess: list[float]) -> Floats:
        """The shares of the book that end bad and good, with so much of each guessed hazard."""
        baseline = timing.baseline.copy()
        baseline[unknown_ages] *= share_of_guess
        ended = replace(curves, timing=replace(timing, baseline=baseline)).ended_by(np.inf)
        return np.asarray(np.average(ended, axis=0, weights=sample.weight))

    bads = int(np.count_nonzero(lives.bad & lives.timed))
    guessed = 1 - ending_with([0, 1])[0] / ending_with([1, 1])[0] if bads else 0.0
    shown_bad, shown_good = ending_with([0, 0])

    sound = sound_level(lives)
    if sound is None and np.isfinite(sample.maturity).any():
        holding = np.interp(guessed, [2 * MAX_GUESSED, 1], [0, 1])
    else:
        holding = np.interp(guessed, [MAX_GUESSED, 2 * MAX_GUESSED], [0, 1])
    holding = max(holding, np.interp(bads, _FEW_BADS, [1, 0]))
    level = expit(-threshold) if sound is None else sound
    still_open = max(1 - shown_bad - shown_good, 1e-9)
    lacking = np.clip((level - shown_bad) / still_open, 1e-6, level if sound is None else 0.9)

    baseline = timing.baseline.copy()
    baseline[unknown_ages] *= 1 - holding
    matured = np.count_nonzero(sample.age >= sample.maturity)
    baseline[bins.at_maturity, 0] += max(holding, 1e-6) * lacking / (1 + matured)
    return replace(timing, baseline=baseline, guessed=float(max(guessed, holding * still_open)), bads=bads)


def sound_level(lives: Lives) -> float | None:
    """The bad rate of a history without dates, if it is large enough; or else by the prior, if there is one."""
    final = lives.ended & np.isnan(lives.decided_at)
    if np.count_nonzero(final) >= _MIN_LABELS:
        return float(np.average(lives.bad[final], weights=lives.weight[final]))
    prior = lives.cases.prior
    return None if prior is None or np.isnan(prior).all() else float(np.nanmean(expit(-prior)))
