"""Waves of bad outcomes: the segments for which the latest reports hold far more than the earlier ones suggest."""

from typing import NamedTuple

import numpy as np
import scipy

from onesided.data.cases import PRIOR
from onesided.models.scorecard.basis import Basis
from onesided.models.scorecard.encoding import is_own
from onesided.models.scorecard.fitted import FeatureLayout
from onesided.models.scorecard.spells.candidates import Candidates
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.training.health.latest import LatestReports
from onesided.training.snapshot import TrainingSnapshot
from onesided.utils.arrays import Floats

_MAX_WAVES, _MIN_BAD = 3, 5
_MIN_RATIO = 1.5
_FALSE_ALARM = 0.002
"""The chance that one look at a steady book finds a wave. Half is for the whole book, and half for all segments."""


class Wave(NamedTuple):
    """A segment, or None for the whole book, with its bad outcomes in the latest reports and the number expected."""

    segment: str | None
    bad: int
    expected: float

    def warning(self) -> str:
        where = f" where {self.segment}" if self.segment else ""
        return (
            f"The latest reports hold {self.bad:,} bad outcomes{where}, and about {self.expected:,.0f} would be usual. "
            "Look for an attack or a slump, or for a fault in the feed."
        )


def waves_in(latest: LatestReports, snapshot: TrainingSnapshot, layout: FeatureLayout | None) -> list[Wave]:
    """Take the most surprising segment, set its cases aside, and repeat. Without a `layout`, one is made for this."""
    if latest.bad.sum() < _MIN_BAD or not latest.bad_before.any():
        return []
    sample = snapshot.context.sample
    cases = snapshot.store.cases[latest.rows].select(snapshot.features)
    layout = layout or FeatureLayout(Basis.of(sample, {}, ScorecardTuning(max_paired=0)))
    candidates = Candidates.of(layout, sample).with_ids(layout, cases[latest.bad > 0], sample)
    bins = candidates.bins_of(cases, layout.bins(cases))
    allowance = np.full(len(candidates), _FALSE_ALARM / 2 / len(candidates))
    allowance[candidates.everyone] = _FALSE_ALARM / 2
    derived = [j for j, name in enumerate(layout.basis.names) if name == PRIOR or not is_own(name)]

    counts = np.column_stack([latest.bad, latest.expected, latest.bad_before, latest.expected_before])
    # A count is only as sure as the rows behind it, and a rare segment may have been missed by the sample.
    unit = latest.bad.max()
    missed = latest.expected.mean()
    found = list[Wave]()
    while len(found) < _MAX_WAVES:
        bad, usual, bad_before, usual_before = candidates.totals(bins, counts).clip(min=0).T / unit
        expected, chance = _surprise(bad, usual + missed / unit, bad_before, usual_before)
        wave = (chance < allowance) & (bad >= np.maximum(_MIN_RATIO * expected, _MIN_BAD))
        wave &= ~np.isin(candidates.column, derived)
        if not wave.any():
            break
        deviance = scipy.special.kl_div(bad, expected) + np.log(allowance)
        k = int(np.argmax(np.where(wave, deviance, -np.inf)))
        segment = candidates.describe(k, layout)
        found.append(
            Wave(
                segment.words(cases.schema) if segment.column else None, round(bad[k] * unit), float(expected[k] * unit)
            )
        )
        at = bins[:, candidates.column[k]]
        counts[(candidates.first[k] <= at) & (at < candidates.stop[k])] = 0
    return found


def _surprise(bad: Floats, usual: Floats, bad_before: Floats, usual_before: Floats) -> tuple[Floats, Floats]:
    """Return the number of bad outcomes expected at each segment's own earlier risk, and the chance of so many.

    A segment's relative risk has a gamma posterior, so its count is negative binomial.
    """
    shape = bad_before + 1
    rate = usual_before + 1
    chance = scipy.special.betainc(bad.clip(min=1e-9), shape, usual / (usual + rate))
    return (usual * shape / rate).clip(min=1e-9), chance
