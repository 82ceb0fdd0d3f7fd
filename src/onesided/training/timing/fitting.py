"""Learning a book's timing from its open and ended cases."""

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
"""The book knows an age once so many cases have reached it, and so many bad outcomes are to be expected of them."""
_RUSH = 0.4
"""A bin is a rush if this share of the cases in it end there."""
_GUESSED_SPAN = 3
"""With no maturity, the longest wait is guessed at this many times the age that the book knows."""
_NEARLY_ALL = 0.95
_LIKE_THE_LONGEST = 0.75


def fit_timing(lives: Lives, typical_threshold: float) -> Timing | None:
    """Learn when each ending shows. Returns None if the dates say nothing of that.

    `typical_threshold` is the logit of the break-even, at which the level is held if nothing else is known.
    """
    only_bad = lives.goods_have_stopped
    lives = lives.without_goods() if only_bad else lives
    sample = lives.sample(_SAMPLE_ROWS)
    stated = np.unique(sample.maturity[np.isfinite(sample.maturity)])
    longest_wait = np.where(np.isnan(sample.delay), sample.age, sample.delay).max(initial=0)
    if not len(sample) or not (len(stated) or longest_wait >= 1):
        return None
    schedule = find_schedule(sample) if len(stated) <= 1 else None
    if schedule:
        sample = replace(sample, maturity=schedule.maturity(sample.cases, sample.decided_at, sample.maturity))

    known_until = _known_until(sample)
    bounded = bool(np.isfinite(sample.maturity).all())
    if bounded:
        span = longest = float(sample.maturity.max())
    else:
        span = _GUESSED_SPAN * max(known_until, 1)
        longest = max(span, 1.1 * float(sample.age.max()))
    bins = AgeBins.up_to(longest, float(stated.min(initial=np.inf)))

    earliest = earliest_delays(sample, lives.known_at[lives.ended])
    last_bin = ending_bins(sample, earliest, bins)
    exposure = _exposure(sample, last_bin, bins)

    def endings(start: int, stop: int) -> list[Ending]:
        kinds = sample.bad, sample.good
        return [Ending.of(exposure, last_bin, kind, sample.weight, slice(start, stop)) for kind in kinds]

    whole = endings(0, len(bins))
    chance = whole[0].chances() + whole[1].chances()
    reached = exposure.sum(axis=0) >= _ENOUGH_CASES
    rush = int(np.flatnonzero((chance >= _RUSH) & reached).min(initial=bins.at_maturity))
    early = endings(0, rush)
    late = endings(rush, len(bins))

    cases = with_times(sample.cases, sample.decided_at, sample.maturity)
    cases = cases.select(cases.schema.only([VINTAGE, TERM, *_telling_columns(sample.cases, early[1])]))
    basis = Basis.of(cases[thinned(cases, _SAMPLE_ROWS)], {}, _FEATURES)
    features = basis.expand(cases)[0]
    weights = _pace_weights(basis, features, [*early, *late])
    paces = pace_of(features, weights).T

    edges = bins.ages[: rush + 1] / span
    longest_cases = sample[sample.maturity > _LIKE_THE_LONGEST * longest]
    by_shorter = bounded and _known_until(longest_cases) < _LIKE_THE_LONGEST * known_until
    before = [
        ending.extended(pace, edges, known_until / span, bounded=bounded, by_shorter=by_shorter)
        for ending, pace in zip(early, paces[:2], strict=True)
    ]
    after = [ending.chances(pace) for ending, pace in zip(late, paces[2:], strict=True)]
    baseline = np.vstack([np.column_stack(before), np.column_stack(after)])
    timing = Timing(bins, schedule, baseline, rush, basis, weights.astype(np.float32), MAX_LOG_PACE)
    timing = with_level_held(timing, lives, sample, known_until, typical_threshold)
    alike = show_alike(timing, sample, last_bin)
    return replace(timing, wait=_wait(timing, sample), alike=alike, only_bad=only_bad)


def _known_until(sample: Lives) -> float:
    """The age that enough cases have reached."""
    age = sample.age
    oldest_first = age.argsort()[::-1]
    total = sample.weight.sum()
    a_case = sample.weight.min()
    enough = max(_ENOUGH_CASES * a_case, _ENOUGH_BADS * total / max(sample.weight @ sample.bad / a_case, 1))
    return float(age[oldest_first[sample.weight[oldest_first].cumsum().searchsorted(min(enough, total / 4))]])


def _exposure(sample: Lives, last_bin: Integers, bins: AgeBins) -> Floats:
    """How much of each bin each case was at risk in: to the end of its `last_bin`, as far as it was heard of."""
    place = bins.place(sample.age, sample.maturity)
    place = np.where(sample.ended, place.clip(last_bin + 0.05, last_bin + 1), place)
    return bins.exposure(place, sample.maturity)


def _telling_columns(cases: Cases, ending: Ending) -> list[str]:
    """The few columns that most clearly go with an ending's coming sooner or more often than expected."""
    residual = ending.events - ending.expected()
    chances = p_values(cases, residual, residual**2)
    best = chances.argsort(kind="stable")[:_MAX_COLUMNS]
    return [cases.names[j] for j in best if chances[j] * len(chances) < _SIGNIFICANCE]


def _pace_weights(basis: Basis, features: Floats, endings: list[Ending]) -> Floats:
    """Fit the paces of the early and the late bad endings, and that of the early good ones.

    Who repays early must be known, or a segment that does so would pass for a safe one. So that pace depends on all
    features. The bad ones depend only on the vintage and the maturity, and leave the columns to the risk model. Late
    good endings have no pace: nearly all cases end in a rush, so a slight error would double those that outlive it.
    """
    by_times = np.isin(basis.owners, [basis.names.index(VINTAGE), basis.names.index(TERM)])
    early_bad, early_good, late_bad, _ = endings
    weights = np.zeros((len(basis), len(endings)))
    weights[by_times, 0] = early_bad.pace_weights(features[:, by_times])
    weights[:, 1] = early_good.pace_weights(features)
    weights[by_times, 2] = late_bad.pace_weights(features[:, by_times])
    return weights


def _wait(timing: Timing, sample: Lives) -> float:
    """The age by which nearly all of the bad outcomes of a few typical cases have shown."""
    ages = timing.bins.ages[2:]
    some = sample[thinned(sample, 30)]
    curves = timing.of(some.cases, some.decided_at, some.maturity)[np.tile(np.arange(len(some)), len(ages))]
    shown = curves.ended_by(ages.repeat(len(some)))[:, 0].reshape(len(ages), -1).sum(axis=1)
    return float(ages[shown.searchsorted(_NEARLY_ALL * shown[-1])])
