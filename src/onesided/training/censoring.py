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
_POWERS = np.geomspace(0.1, 2.5, 100)
"""A steeper curve would let a young book's first few defaults condemn it all."""


@dataclass(frozen=True, eq=False)
class CensoringWeights:
    """The weight of each stored case, set at the latest scheduled refit and fixed until the next.

    Attributes:
        number: How many such refits there have been.
        bad: Which rows were known to be bad. The others count as good.
        weight: None where it follows from the maturity curve alone, and so need not be kept.
        bads, goods: The total weight of each.
        time, reported_at: The policy's time then, and the time up to which outcomes had been reported.
    """

    number: int = 0
    time: float = np.nan
    bad: Flags = field(default_factory=lambda: np.empty(0, dtype=bool))
    weight: Floats | None = field(default_factory=lambda: np.empty(0))
    bads: int = 0
    goods: float = 0.0
    reported_at: float = np.nan


class MaturityCurve(NamedTuple):
    """The maturity curve F: the share of eventual bad outcomes that show by each age. Ages are in maturities.

    Attributes:
        share: F at each case's age.
        age, delay: Each case's age, and how long a bad one took to show; NaN for the others.
        bad_rate: The share of the book that will end bad.
        known_until: The age up to which F is estimated from the book. Beyond that age it is extrapolated.
        by_age: F at evenly spaced ages from 0 to 1.
    """

    share: Floats
    age: Floats
    delay: Floats
    bad_rate: float
    known_until: float
    by_age: Floats

    def at(self, age: Floats) -> Floats:
        return self.by_age[_bin(age)]


def shown_by_age(
    status: Integers,
    decided_at: Floats,
    known_at: Floats,
    *,
    timed: Flags,
    now: float,
    maturity: Floats | float,
    weight: Floats | float = 1.0,
) -> MaturityCurve:
    """Estimate the maturity curve from the cases marked `timed`, whose outcomes have been reported up to `now`.

    A finished case of unknown age counts as mature, and so does one that is presumed good.
    """
    bad, taken = status == Status.BAD, status != Status.WITHDRAWN
    finished, typical = taken & (status != Status.PENDING), float(np.median(maturity))
    mature = (now - decided_at >= maturity - SLACK) | (finished & np.isnan(decided_at)) | (status == Status.PRESUMED)
    # Reports come in batches, so a case ages only up to the latest bad report, unless that is long ago. The few days
    # on top even out the lengths of months.
    cutoff = np.fmax.reduce(known_at[bad], initial=now - typical * _MAX_REPORT_GAP) + min(3.0, typical / 360)
    age = np.where(mature, 1, np.nan_to_num((cutoff - decided_at) / maturity).clip(0, 1))

    rows = timed & taken & ~np.isnan(decided_at)
    ended = np.where(finished, (known_at - decided_at) / maturity, np.inf)
    if (rows & bad & (ended <= 1)).any():
        curve, bad_rate, known_until = _curve(
            age[rows], ended[rows], bad[rows], np.broadcast_to(weight, len(age))[rows]
        )
        share = curve[_bin(age)]
    else:  # With no bad outcome, an open case says nothing. If bad outcomes only lack dates, assume an even spread.
        curve = np.linspace(0, 1, _BINS + 1)
        share = age if bad.any() and not bad[rows].any() else np.where(finished, age**2, 0)
        bad_rate, known_until = float(bad.sum() + 0.5) / (float(finished.sum()) + 1), float(mature[taken].any())
    share = np.where(mature & finished.any(), 1, share) * taken
    return MaturityCurve(share, age, np.where(rows & bad, ended, np.nan), bad_rate, known_until, curve)


def incidence(leaves: Integers, bad: Flags, good: Flags, weight: Floats) -> Floats:
    """The Aalen-Johansen estimate of the share that has turned bad by each bin of age.

    Each case is at risk up to and including the bin in which it `leaves`, as bad, as good or still open.
    """
    at_risk = np.maximum(np.bincount(leaves, weight, _BINS + 1)[::-1].cumsum()[::-1], 1e-9)
    fails, ends = (np.bincount(leaves, how * weight, _BINS + 1) / at_risk for how in (bad, bad | good))
    return np.cumsum(np.r_[1, np.cumprod(1 - ends)[:-1]] * fails)


def _bin(age: Floats) -> Integers:
    return np.asarray(np.ceil(age.clip(0, 1) * _BINS - SLACK), dtype=np.intp)


def _curve(age: Floats, ended: Floats, bad: Flags, weight: Floats) -> tuple[Floats, float, float]:
    """Return F per bin, the eventual bad rate, and the oldest age with enough cases. Ages are in maturities."""
    bad, good = bad & (ended <= 1), ~bad & (ended < 1 - SLACK)
    leaves = _bin(np.where(bad | good, ended, age))
    total = incidence(leaves, bad, good, weight)
    enough = min(max(_MIN_MATURE_CASES, _MIN_MATURE_BADS * len(age) / bad.sum()), len(age) / 4)
    last = max(int(_bin(np.sort(age)[[-int(enough) - 1]])[0]), int(_bin(ended[bad]).min()), 1)
    chain = total[last] * _chain_ladder(_bin(ended[bad]), _bin(age[bad]), last)
    total[: last + 1] = np.minimum(total[: last + 1], chain)
    if last < _BINS:
        # The curve goes on as 1 - (1 - age^k)^2, which flattens out at the maturity. k matches its last doubling of
        # age, and is a standard error steeper, so that it expects too many bad outcomes rather than too few.
        count = int(bad.sum())
        early = count * total[last // 2] / total[last]
        growth = np.log((count + 2) / (early + 1)) + np.log(2) * np.sqrt(1 / (early + 1) - 1 / (count + 2))
        curves = 1 - (1 - (np.arange(_BINS + 1) / _BINS) ** _POWERS[:, None]) ** 2
        halfway = 1 - (1 - (last / 2 / _BINS) ** _POWERS) ** 2
        curve = curves[abs(np.log(curves[:, last] / halfway) - growth).argmin()]
        to_come = total[last] * (curve[last:] / curve[last] - 1)
        # No more cases can go bad than are still open at that age.
        still_open = max(1 - incidence(leaves, bad | good, good, weight)[last], 0)
        total[last:] = total[last] + to_come * min(still_open / max(to_come[-1], 1e-12), 1)
    return total / total[-1], min(float(total[-1]), 0.9), last / _BINS


def _chain_ladder(delay: Integers, reached: Integers, last: int) -> Floats:
    """Estimate by the chain ladder what share of the bad outcomes up to bin `last` has shown by each bin.

    Only old cases show the late ages. If the young are riskier, as an explored segment is, the incidence rises too
    soon. This estimate looks only at the bad cases, at how long each took and could have taken, and so does not.
    """
    shown, truncated = (np.bincount(bins, minlength=_BINS + 2) for bins in (delay, np.maximum(reached, delay) + 1))
    new = shown / ((shown - truncated).cumsum() + 1)
    return np.append(np.cumprod(1 - new[last:0:-1])[::-1], 1.0)
