"""Weights for right-censored cases: what an open case's age says about its outcome. See docs/loan-books.md."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from onesided.training.status import Status
from onesided.utils.arrays import Flags, Floats, Integers

_MAX_REPORT_GAP = 1 / 30
"""The longest gap between bad reports, in maturities, that is put down to their arriving in batches."""
SLACK = 1e-6
"""The tolerance, in days, for rounding in a sum of times."""

_BINS = 360
_MIN_MATURE_CASES, _MIN_MATURE_BADS = 20, 5
_MAX_POWER = 4.0


@dataclass(frozen=True, eq=False)
class CensoringWeights:
    """The weight of each stored case, set at the latest scheduled refit and fixed until the next.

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
    """The maturity curve F at each case's age: the share of eventual bad outcomes that show by that age.

    Attributes:
        bad_rate: The share of the book that will end bad.
        known_until: The age up to which F is estimated from the book. Beyond that age it is extrapolated.
        late: How many bad outcomes came after the maturity.
    """

    share: Floats
    bad_rate: float
    known_until: float
    late: int = 0


def good_weight(shown: Floats, p_bad: Floats) -> Floats:
    """Return F (1 - q) / (1 - q F), the weight as a good label of a case that has not turned bad yet.

    F is `shown` and q is `p_bad`. The weighted log loss then has the same gradient as the true loss, -ln(1 - q F).

    >>> good_weight(np.array([0, 0.5, 1]), np.array([0.5, 0.5, 0.5])).round(3).tolist()
    [0.0, 0.333, 1.0]
    """
    p_bad = np.minimum(p_bad, 0.99)
    return shown * (1 - p_bad) / (1 - p_bad * shown)


def shown_by_age(
    status: Integers, decided_at: Floats, known_at: Floats, *, timed: Flags, now: float, maturity: float
) -> MaturityCurve:
    """Estimate the maturity curve from the cases marked `timed`. A finished case of unknown age counts as mature."""
    bad, taken = status == Status.BAD, status != Status.WITHDRAWN
    finished = taken & (status != Status.PENDING)
    mature = (now - decided_at >= maturity - SLACK) | (finished & np.isnan(decided_at))
    # Reports come in batches, so a case ages only up to the latest bad report, unless that is long ago. The few days
    # on top even out the lengths of months.
    cutoff = np.fmax.reduce(known_at[bad], initial=now - maturity * _MAX_REPORT_GAP) + min(3.0, maturity / 360)
    age = np.nan_to_num((cutoff - decided_at) / maturity).clip(0, 1)

    rows = timed & taken & ~np.isnan(decided_at)
    ended = np.where(finished, (known_at - decided_at) / maturity, np.inf)[rows]
    if (bad[rows] & (ended <= 1)).any():
        curve, bad_rate, known_until = _curve(age[rows], ended, bad[rows])
        share = curve[_bin(age)]
    else:  # With no bad outcome, an open case says nothing. If bad outcomes only lack dates, assume an even spread.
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
    """Return F per bin, the eventual bad rate, and the oldest age with enough cases. Ages are in maturities."""
    bad, good = bad & (ended <= 1), ~bad & (ended < 1 - SLACK)
    total = incidence(_bin(np.where(bad | good, ended, age)), bad, good)
    enough = min(max(_MIN_MATURE_CASES, _MIN_MATURE_BADS * len(age) / bad.sum()), len(age) / 4)
    last = max(int(_bin(np.sort(age)[[-int(enough) - 1]])[0]), int(_bin(ended[bad]).min()), 1)
    total[: last + 1] = np.minimum(
        total[: last + 1], total[last] * _chain_ladder(_bin(ended[bad]), _bin(age[bad]), last)
    )
    if last < _BINS:
        # The incidence is extrapolated as a power of age, a standard error steeper than over its last doubling.
        # Real ones flatten, so this expects too many bad outcomes rather than too few.
        count = int(bad.sum())
        early = count * total[last // 2] / total[last]
        power = np.log2((count + 2) / (early + 1)) + np.sqrt(1 / (early + 1) - 1 / (count + 2))
        total[last:] = total[last] * (np.arange(last, _BINS + 1) / last) ** min(power, _MAX_POWER)
    return total / total[-1], min(float(total[-1]), 0.9), last / _BINS


def _chain_ladder(delay: Integers, reached: Integers, last: int) -> Floats:
    """Estimate by the chain ladder what share of the bad outcomes up to bin `last` has shown by each bin.

    Only old cases show the late ages. If the young are riskier, as an explored segment is, the incidence rises too
    soon. This estimate looks only at the bad cases, at how long each took and could have taken, and so does not.
    """
    shown, truncated = (np.bincount(bins, minlength=_BINS + 2) for bins in (delay, np.maximum(reached, delay) + 1))
    new = shown / ((shown - truncated).cumsum() + 1)
    return np.append(np.cumprod(1 - new[last:0:-1])[::-1], 1.0)
