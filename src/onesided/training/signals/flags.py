"""The evidence in whether a case has had a signal at all (a *flag*), where only some cases get one.

An issuer's fraud warning is such a flag. This is a landmark analysis: at a few ages, the open cases that had been
flagged by then are compared with those that had not, adjusting for their applications.
"""

import numpy as np

from onesided.models.dated import DatedRows
from onesided.training.signals.regression import MAX_LOG_RATIO, logits, since, strength_of, teaching
from onesided.training.snapshot import TrainingSnapshot
from onesided.utils.arrays import Flags, Floats, Integers

_QUANTILES = (0.3, 0.6, 0.9)
"""Cases are compared at the ages by which these shares of the flags have come."""
_MAX_FLAGGED = 0.5
"""If a larger share of the cases has had a signal, signals come as a matter of course."""
_MIN_Z = 3.1
_PRIOR_SD = 3.0
_STEPS = 12


def flag_evidence(rows: DatedRows, snapshot: TrainingSnapshot, case: Integers, at: Floats) -> tuple[Floats, Floats]:
    """Return each row's likelihood ratio for ending bad, and its strength: `evidence` and `strength` of `DatedRows`.

    `case` and `at` give each signal's row and time.
    The lack of a flag counts only where flags could have come: from the first case that has one to the latest signal.
    """
    evidence = np.ones(len(rows))
    strength = np.zeros(len(rows))
    lives = snapshot.lives
    age_at_flag = np.full(len(rows), np.inf)
    np.minimum.at(age_at_flag, case, (at - rows.at[case]).clip(min=0))
    could_be_flagged = lives.timed & (rows.at >= rows.at[case].min())
    follow_up = np.where(could_be_flagged, at.max() - rows.at, -np.inf)
    waiting = ~lives.ended & (rows.by_age > 1e-3)

    has_flag = np.isfinite(age_at_flag)
    previous_landmark = -np.inf
    for landmark in np.unique(np.quantile(age_at_flag[has_flag], _QUANTILES, method="lower")):
        reached = follow_up >= landmark
        ended_before = lives.delay <= landmark
        (at_risk,) = (reached & ~ended_before).nonzero()
        flagged = age_at_flag[at_risk] <= landmark
        if not 0 < flagged.sum() < _MAX_FLAGGED * len(at_risk):
            continue
        by_age_then = snapshot.curves(at_risk).odds_ratio(landmark)
        comparison = _evidence(since(rows[at_risk], by_age_then), flagged)
        if not comparison:
            continue
        flagged_ratio, unflagged_ratio, flag_strength = comparison

        # A later comparison replaces an earlier one for the cases that were still unflagged at the earlier landmark.
        never_flagged = waiting & reached & ~has_flag
        newly_flagged = waiting & has_flag & (age_at_flag > previous_landmark)
        evidence[never_flagged] = unflagged_ratio
        evidence[newly_flagged] = flagged_ratio
        strength[never_flagged | newly_flagged] = flag_strength
        previous_landmark = landmark
    return evidence, strength


def _evidence(rows: DatedRows, flagged: Flags) -> tuple[float, float, float] | None:
    """The factors on the odds of bad for a flagged and for an unflagged case, and the flag's strength.

    Returns None if outcomes are too few, or if a z-test does not tell the two groups apart.
    """
    training = teaching(rows)
    if not training:
        return None
    indices, sample = training
    # Flagged cases are few, so all of them are used, and not only those in the sample.
    plain, flagged_logit = logits(sample, sample.cases, rows.cases[flagged])
    unflagged = ~flagged[indices]
    flagged_shift, flagged_variance = _shift(rows[flagged], flagged_logit)
    unflagged_shift, unflagged_variance = _shift(sample[unflagged], plain[unflagged])
    if abs(flagged_shift - unflagged_shift) < _MIN_Z * np.sqrt(flagged_variance + unflagged_variance):
        return None
    sharp = plain + np.where(unflagged, unflagged_shift, flagged_shift)
    return float(np.exp(-flagged_shift)), float(np.exp(-unflagged_shift)), strength_of(sample, plain, sharp)


def _shift(rows: DatedRows, logit: Floats) -> tuple[float, float]:
    """Fit an intercept on top of these logits, by Newton's method. Returns its posterior mode and variance."""
    shift = 0.0
    for _ in range(_STEPS):
        slope, information = rows.gradient(logit + shift)
        precision = information.sum() + _PRIOR_SD**-2
        gradient = slope.sum() - shift * _PRIOR_SD**-2
        shift += np.clip(gradient / precision, -1, 1)
    return float(np.clip(shift, -MAX_LOG_RATIO, MAX_LOG_RATIO)), float(1 / precision)
