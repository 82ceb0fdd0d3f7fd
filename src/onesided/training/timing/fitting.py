"""Fitting a `Timing`: cause-specific Cox models of ending bad and of ending good, with open cases right-censored."""

from dataclasses import replace

import numpy as np

from onesided.data.cases import Cases
from onesided.models.scorecard.basis import Basis
from onesided.models.scorecard.boosted.screening import p_values
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.training.timing.bins import AgeBins
from onesided.training.timing.curves import TERM, VINTAGE, Timing, with_times
from onesided.training.timing.hazards import MAX_LOG_PACE, Ending, pace_of
from onesided.training.timing.holding import with_level_held
from onesided.training.timing.likeness import show_alike
from onesided.training.timing.lives import Lives
from onesided.training.timing.schedules import find_schedule
from onesided.training.timing.undated import earliest_delays, ending_bins
from onesided.utils.arrays import Floats, Integers, thinned

_SAMPLE_ROWS = 2000
_MAX_COLUMNS, _SIGNIFICANCE = 5, 0.01
_FEATURES = ScorecardTuning(max_paired=0, max_terms=120)
_ENOUGH_CASES, _ENOUGH_BADS = 20, 5
"""An age counts as observed once this many cases have reached it, and this many bad outcomes are expected of them."""
_RUSH = 0.4
"""The first bin whose total hazard reaches this is the *rush*: many cases end at once, as loans do at their term."""
_GUESSED_SPAN = 3
"""With no maturity, the longest wait is guessed at this many times the oldest observed age."""
_NEARLY_ALL = 0.95
_LIKE_THE_LONGEST = 0.75


def fit_timing(lives: Lives, typical_threshold: float) -> Timing | None:
    """Fit the hazards of ending bad and of ending good, by age. Returns None if the dates say nothing about those.

    `typical_threshold` is the logit of the break-even. A book too young to show its bad rate falls back on that, if
    nothing else is known.
    """
    only_bad = lives.goods_have_stopped
    lives = lives.without_goods() if only_bad else lives
    sample = lives.sample(_SAMPLE_ROWS)
    maturities = np.unique(sample.maturity[np.isfinite(sample.maturity)])
    longest_wait = np.where(np.isnan(sample.delay), sample.age, sample.delay).max(initial=0)
    if not len(sample) or not (len(maturities) or longest_wait >= 1):
        return None
    schedule = find_schedule(sample) if len(maturities) <= 1 else None
    if schedule:
        sample = replace(sample, maturity=schedule.maturity(sample.cases, sample.decided_at, sample.maturity))

    # Lay out the bins of age, and find each case's time at risk in each.
    known_until = _known_until(sample)
    bounded = bool(np.isfinite(sample.maturity).all())
    if bounded:
        span = longest = float(sample.maturity.max())
    else:
        span = _GUESSED_SPAN * max(known_until, 1)
        longest = max(span, 1.1 * float(sample.age.max()))
    bins = AgeBins.up_to(longest, float(maturities.min(initial=np.inf)))
    earliest = earliest_delays(sample, lives.known_at[lives.ended])
    last_bin = ending_bins(sample, earliest, bins)
    exposure = _exposure(sample, last_bin, bins)

    def endings(start: int, stop: int) -> list[Ending]:
        """The bad and the good ending, in this range of bins."""
        kinds = sample.bad, sample.good
        return [Ending.of(exposure, last_bin, kind, sample.weight, slice(start, stop)) for kind in kinds]

    # Split the bins at the rush, since who ends then has little to do with who ends early.
    all_bad, all_good = endings(0, len(bins))
    total_hazard = all_bad.chances() + all_good.chances()
    reached = exposure.sum(axis=0) >= _ENOUGH_CASES
    rushes = np.flatnonzero((total_hazard >= _RUSH) & reached)
    rush = int(rushes.min(initial=bins.at_maturity))
    early = endings(0, rush)
    late = endings(rush, len(bins))

    # Fit the hazard ratios ("paces").
    columns = [VINTAGE, TERM, *_significant_columns(sample.cases, early[1])]
    cases = with_times(sample.cases, sample.decided_at, sample.maturity)
    cases = cases.select(cases.schema.only(columns))
    basis = Basis.of(cases[thinned(cases, _SAMPLE_ROWS)], {}, _FEATURES)
    features = basis.expand(cases)[0]
    weights = _pace_weights(basis, features, [*early, *late])
    paces = pace_of(features, weights).T

    # Estimate the baseline hazards, and extrapolate the early ones to ages that few cases have reached.
    edges = bins.ages[: rush + 1] / span
    longest_cases = sample[sample.maturity > _LIKE_THE_LONGEST * longest]
    by_shorter = bounded and _known_until(longest_cases) < _LIKE_THE_LONGEST * known_until
    before_rush = [
        ending.extended(pace, edges, known_until / span, bounded=bounded, by_shorter=by_shorter)
        for ending, pace in zip(early, paces[:2], strict=True)
    ]
    from_rush = [ending.chances(pace) for ending, pace in zip(late, paces[2:], strict=True)]
    baseline = np.vstack([np.column_stack(before_rush), np.column_stack(from_rush)])

    timing = Timing(bins, schedule, baseline, rush, basis, weights.astype(np.float32), MAX_LOG_PACE)
    timing = with_level_held(timing, lives, sample, known_until, typical_threshold)
    alike = show_alike(timing, sample, last_bin)
    return replace(timing, wait=_wait(timing, sample), alike=alike, only_bad=only_bad)


def _known_until(sample: Lives) -> float:
    """The oldest age, in days, that enough cases have reached for its hazard to count as observed.

    That is `_ENOUGH_CASES`, or as many as should yield `_ENOUGH_BADS`, but never more than a quarter of the book.
    """
    total_weight = sample.weight.sum()
    case_weight = sample.weight.min()
    bads = max(sample.weight @ sample.bad / case_weight, 1)
    enough = max(_ENOUGH_CASES * case_weight, _ENOUGH_BADS * total_weight / bads)
    enough = min(enough, total_weight / 4)

    oldest_first = sample.age.argsort()[::-1]
    rank = sample.weight[oldest_first].cumsum().searchsorted(enough)
    return float(sample.age[oldest_first[rank]])


def _exposure(sample: Lives, last_bin: Integers, bins: AgeBins) -> Floats:
    """The fraction of each bin (columns) for which each case (rows) was at risk.

    An ended case stays at risk to the end of its `last_bin`, or to the end of its follow-up if that comes first.
    """
    place = bins.place(sample.age, sample.maturity)
    place = np.where(sample.ended, place.clip(last_bin + 0.05, last_bin + 1), place)
    return bins.exposure(place, sample.maturity)


def _significant_columns(cases: Cases, ending: Ending) -> list[str]:
    """The few columns most related to an ending's martingale residuals, by chi-squared tests with Bonferroni's rule."""
    residual = ending.events - ending.expected()
    p_value = p_values(cases, residual, residual**2)
    best = p_value.argsort(kind="stable")[:_MAX_COLUMNS]
    return [cases.names[column] for column in best if p_value[column] * len(p_value) < _SIGNIFICANCE]


def _pace_weights(basis: Basis, features: Floats, endings: list[Ending]) -> Floats:
    """Fit Cox coefficients, with a column for each of the `endings`: early bad, early good, late bad and late good.

    Early good endings use all features, or a segment that repays early would pass for a safe one. Bad endings use only
    the vintage and the maturity, and leave the other columns to the risk model. Late good endings keep coefficients of
    0: nearly all cases end in the rush, so a slight error would double those that outlive it.
    """
    by_times = np.isin(basis.owners, [basis.names.index(VINTAGE), basis.names.index(TERM)])
    early_bad, early_good, late_bad, _ = endings
    weights = np.zeros((len(basis), len(endings)))
    weights[by_times, 0] = early_bad.pace_weights(features[:, by_times])
    weights[:, 1] = early_good.pace_weights(features)
    weights[by_times, 2] = late_bad.pace_weights(features[:, by_times])
    return weights


def _wait(timing: Timing, sample: Lives) -> float:
    """The age in days by which 95% of bad outcomes show, according to the curves of up to 30 sampled cases."""
    ages = timing.bins.ages[2:]
    typical = sample[thinned(sample, 30)]
    curves = timing.of(typical.cases, typical.decided_at, typical.maturity)

    # Evaluate every case at every age, in one call.
    case_index = np.tile(np.arange(len(typical)), len(ages))
    bad_incidence = curves[case_index].ended_by(ages.repeat(len(typical)))[:, 0]
    bads_by_age = bad_incidence.reshape(len(ages), -1).sum(axis=1)
    return float(ages[bads_by_age.searchsorted(_NEARLY_ALL * bads_by_age[-1])])
