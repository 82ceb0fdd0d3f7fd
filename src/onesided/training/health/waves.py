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
"""The family-wise error rate of one scan. Half goes to the whole book, and half is split evenly over the segments."""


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
    """Scan the segments for a significant excess of bad outcomes in the latest reports.

    The search is greedy: it takes the segment with the largest Poisson deviance, less a penalty for multiple testing,
    sets its cases aside, and repeats. `layout` gives the bins that define segments; if it is None, one is made.
    """
    if latest.bad.sum() < _MIN_BAD or not latest.bad_before.any():
        return []
    sample = snapshot.context.sample
    cases = snapshot.store.cases[latest.rows].select(snapshot.features)
    layout = layout or FeatureLayout(Basis.of(sample, {}, ScorecardTuning(max_paired=0)))
    candidates = Candidates.of(layout, sample).with_ids(layout, cases[latest.bad > 0], sample)
    bins = candidates.bins_of(cases, layout.bins(cases))
    alpha = np.full(len(candidates), _FALSE_ALARM / 2 / len(candidates))
    alpha[candidates.everyone] = _FALSE_ALARM / 2
    derived_columns = [column for column, name in enumerate(layout.basis.names) if name == PRIOR or not is_own(name)]

    counts = np.column_stack([latest.bad, latest.expected, latest.bad_before, latest.expected_before])
    # A count is only as sure as the rows behind it, and a rare segment may have been missed by the sample.
    unit = latest.bad.max()
    missed = latest.expected.mean()
    waves: list[Wave] = []
    while len(waves) < _MAX_WAVES:
        bad, usual, bad_before, usual_before = candidates.totals(bins, counts).clip(min=0).T / unit
        expected, p_value = _excess_test(bad, usual + missed / unit, bad_before, usual_before)
        is_wave = (p_value < alpha) & (bad >= np.maximum(_MIN_RATIO * expected, _MIN_BAD))
        is_wave &= ~np.isin(candidates.column, derived_columns)
        if not is_wave.any():
            break
        score = scipy.special.kl_div(bad, expected) + np.log(alpha)
        worst = int(np.argmax(np.where(is_wave, score, -np.inf)))
        segment = candidates.describe(worst, layout)
        words = segment.words(cases.schema) if segment.column else None
        waves.append(Wave(words, round(bad[worst] * unit), float(expected[worst] * unit)))

        case_bin = bins[:, candidates.column[worst]]
        in_segment = (candidates.first[worst] <= case_bin) & (case_bin < candidates.stop[worst])
        counts[in_segment] = 0
    return waves


def _excess_test(bad: Floats, usual: Floats, bad_before: Floats, usual_before: Floats) -> tuple[Floats, Floats]:
    """Return the bad outcomes expected at each segment's own earlier risk, and the p-value of `bad` or more.

    `usual` is the number expected at the whole book's rates. A segment's relative risk has the posterior
    Gamma(bad_before + 1, usual_before + 1), so its count is negative binomial.
    """
    shape = bad_before + 1
    rate = usual_before + 1
    p_value = scipy.special.betainc(bad.clip(min=1e-9), shape, usual / (usual + rate))
    return (usual * shape / rate).clip(min=1e-9), p_value
