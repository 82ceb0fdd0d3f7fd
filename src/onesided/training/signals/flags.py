"""What it says that a case has had a signal at all, or has had none, where only some cases get one.

An issuer's fraud warning is such a flag. At a few ages, the cases that had been flagged by then are set against those
that had not, beyond what their applications say.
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
    """Return each row's evidence and its strength, as `DatedRows` has them, from signals on these rows at these times.

    The lack of a flag counts only where flags could have come: from the first case that has one to the latest signal.
    """
    evidence = np.ones(len(rows))
    strength = np.zeros(len(rows))
    lives = snapshot.lives
    flagged_at = np.full(len(rows), np.inf)
    np.minimum.at(flagged_at, case, (at - rows.at[case]).clip(min=0))
    heard_for = np.where(lives.timed & (rows.at >= rows.at[case].min()), at.max() - rows.at, -np.inf)
    waiting = ~lives.ended & (rows.by_age > 1e-3)

    has_flag = np.isfinite(flagged_at)
    younger = -np.inf
    for age in np.unique(np.quantile(flagged_at[has_flag], _QUANTILES, method="lower")):
        (members,) = ((heard_for >= age) & ~(lives.delay <= age)).nonzero()
        flagged = flagged_at[members] <= age
        if not 0 < flagged.sum() < _MAX_FLAGGED * len(members):
            continue
        then = snapshot.curves(members).odds_ratio(age)
        found = _evidence(since(rows[members], then), flagged)
        if found:
            with_flag, without, revealed = found
            # A later comparison replaces an earlier one for the cases that were still unflagged at that.
            for some, ratio in (
                ((heard_for >= age) & ~has_flag, without),
                (has_flag & (flagged_at > younger), with_flag),
            ):
                evidence[waiting & some] = ratio
                strength[waiting & some] = revealed
            younger = age
    return evidence, strength


def _evidence(rows: DatedRows, flagged: Flags) -> tuple[float, float, float] | None:
    """The evidence in having a flag and in having none, and its strength. It is None unless the two clearly differ."""
    taught = teaching(rows)
    if not taught:
        return None
    # Flagged cases are few, so none of them is left to the sample.
    places, sample = taught
    plain, of_flagged = logits(sample, sample.cases, rows.cases[flagged])
    unflagged = ~flagged[places]
    with_flag, variance = _shift(rows[flagged], of_flagged)
    without, other_variance = _shift(sample[unflagged], plain[unflagged])
    if abs(with_flag - without) < _MIN_Z * np.sqrt(variance + other_variance):
        return None
    strength = strength_of(sample, plain, plain + np.where(unflagged, without, with_flag))
    return float(np.exp(-with_flag)), float(np.exp(-without)), strength


def _shift(rows: DatedRows, logit: Floats) -> tuple[float, float]:
    """The mean and the variance of a shift that all these logits share."""
    shift = 0.0
    for _ in range(_STEPS):
        slope, information = rows.gradient(logit + shift)
        precision = information.sum() + _PRIOR_SD**-2
        shift += np.clip((slope.sum() - shift * _PRIOR_SD**-2) / precision, -1, 1)
    return float(np.clip(shift, -MAX_LOG_RATIO, MAX_LOG_RATIO)), float(1 / precision)
