"""What a case that is still open says about its outcome, given its age. docs/loan-books.md has the method."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from onesided.training.status import Status
from onesided.utils.arrays import Flags, Floats, Integers

_MAX_SILENCE = 1 / 30
"""In maturities: the longest gap between bad reports that is put down to their coming in lumps."""
SLACK = 1e-6
"""In days. Covers the rounding in a sum of times."""

_BINS = 360
_MIN_OLD, _BADS_AMONG_OLD = 20, 5
_STEEPEST = 4.0


@dataclass(frozen=True, eq=False)
class CensoringWeights:
    """How much each case in the store counted at the latest scheduled refit. It counts so until the next.

    Attributes:
        number: How many such refits there have been.
        bad: Which rows were known to be bad. The others count as good.
        bads, goods: The total weight of each.
    """

    number: int = 0
    time: float = np.nan
    bad: Flags = field(default_factory=lambda: np.empty(0, dtype=bool))
    weight: Floats = field(default_factory=lambda: np.empty(0))
    bads: int = 0
    goods: float = 0.0


class MaturityCurve(NamedTuple):
    """For each case, F: the share of eventual bad outcomes that would have shown by its age.

    Attributes:
        bad_rate: The share of the book that will end bad.
        known_until: The age up to which F rests on the book. Beyond it, it is extended.
        late: How many bad outcomes came after the maturity.
    """

    share: Floats
    bad_rate: float
    known_until: float
    late: int = 0


def good_weight(shown: Floats, p_bad: Floats) -> Floats:
    """F (1 - q) / (1 - q F): a case that has not turned bad by an age at which a share F of bad ones have.

    With it, the weighted log loss has the same gradient as the true one, -ln(1 - q F).

    >>> good_weight(np.array([0, 0.5, 1]), np.array([0.5, 0.5, 0.5])).round(3).tolist()
    [0.0, 0.333, 1.0]
    """
    p_bad = np.minimum(p_bad, 0.99)
    return shown * (1 - p_bad) / (1 - p_bad * shown)


def shown_by_age(
    status: Integers, decided_at: Floats, known_at: Floats, *, timed: Flags, now: float, maturity: float
) -> MaturityCurve:
    """`timed` marks the cases from which F may be estimated. A finished case of unknown age counts as mature."""
    bad, taken = status == Status.BAD, status != Status.WITHDRAWN
    finished = taken & (status != Status.PENDING)
    mature = (now - decided_at >= maturity - SLACK) | (finished & np.isnan(decided_at))
    # Reports come in lumps, so silence counts only up to the latest bad one, unless that is long ago. The few days
    # on top even out the lengths of months.
    heard = np.fmax.reduce(known_at[bad], initial=now - maturity * _MAX_SILENCE) + min(3.0, maturity / 360)
    age = np.nan_to_num((heard - decided_at) / maturity).clip(0, 1)

    rows = timed & taken & ~np.isnan(decided_at)
    ended = np.where(finished, (known_at - decided_at) / maturity, np.inf)[rows]
    if (bad[rows] & (ended <= 1)).any():
        curve, bad_rate, known_until = _curve(age[rows], ended, bad[rows])
        share = curve[_bin(age)]
    else:  # With no bad outcome at all, silence says nothing. If their dates are merely missing, they come evenly.
        share = age if bad.any() and not bad[rows].any() else np.where(finished, age**2, 0)
        bad_rate, known_until = float(bad.sum() + 0.5) / (float(finished.sum()) + 1), float(mature[taken].any())
    return MaturityCurve(
        np.where(mature & finished.any(), 1, share) * taken,
        bad_rate,
        known_until * maturity,
        int((bad[rows] & (ended > 1)).sum()),
    )


def incidence(leaves: Integers, bad: Flags, good: Flags) -> Floats:
    """The Aalen-Johansen estimate of the share that has turned bad by each bin of age.

    Each case is at risk up to and including the bin in which it `leaves`, as bad, as good or still open.
    """
    at_risk = np.maximum(np.bincount(leaves, minlength=_BINS + 1)[::-1].cumsum()[::-1], 1)
    fails, ends = (np.bincount(leaves, how, _BINS + 1) / at_risk for how in (bad, bad | good))
    return np.cumsum(np.r_[1, np.cumprod(1 - ends)[:-1]] * fails)


def _bin(age: Floats) -> Integers:
    return np.asarray(np.ceil(age.clip(0, 1) * _BINS - SLACK), dtype=np.intp)


def _curve(age: Floats, ended: Floats, bad: Flags) -> tuple[Floats, float, float]:
    """F in each bin, the eventual bad rate, and the age up to which enough cases show F. Ages are in maturities."""
    bad, good = bad & (ended <= 1), ~bad & (ended < 1 - SLACK)
    total = incidence(_bin(np.where(bad | good, ended, age)), bad, good)
    enough = min(max(_MIN_OLD, _BADS_AMONG_OLD * len(age) / bad.sum()), len(age) / 4)
    last = max(int(_bin(np.sort(age)[[-int(enough) - 1]])[0]), int(_bin(ended[bad]).min()), 1)
    total[: last + 1] = np.minimum(
        total[: last + 1], total[last] * _from_delays_alone(_bin(ended[bad]), _bin(age[bad]), last)
    )
    if last < _BINS:
        # The incidence is carried on as a power of age, a standard error steeper than over its last doubling.
        # Real ones flatten, so this expects too many bad outcomes rather than too few.
        count = int(bad.sum())
        early = count * total[last // 2] / total[last]
        power = np.log2((count + 2) / (early + 1)) + np.sqrt(1 / (early + 1) - 1 / (count + 2))
        total[last:] = total[last] * (np.arange(last, _BINS + 1) / last) ** min(power, _STEEPEST)
    return total / total[-1], min(float(total[-1]), 0.9), last / _BINS


def _from_delays_alone(delay: Integers, reached: Integers, last: int) -> Floats:
    """The share of the bad outcomes up to the bin `last` that have shown by each bin, by the chain ladder.

    Only old cases show the late ages. If the young are riskier, as an explored segment is, the incidence rises too
    soon. This estimate looks only at the bad cases, at how long each took and could have taken, and so does not.
    """
    shown, out_of_sight = (np.bincount(bins, minlength=_BINS + 2) for bins in (delay, np.maximum(reached, delay) + 1))
    new = shown / ((shown - out_of_sight).cumsum() + 1)
    return np.append(np.cumprod(1 - new[last:0:-1])[::-1], 1.0)
