"""Change in a segment: the sums against plain enumeration, and what is found on simulated streams."""

import numpy as np
import pytest
from helpers import lesson, loans, stream
from numpy.testing import assert_allclose
from scipy.special import expit

from onesided import Greedy, Scorecard
from onesided.models.scorecard.segment import Segment
from onesided.models.scorecard.spells.course import SHIFTS, Prior, course_of
from onesided.models.scorecard.spells.search import log_likelihood_ratios
from onesided.models.scorecard.spells.timeline import Timeline
from onesided.models.scorecard.tuning import ScorecardTuning


def test_an_open_case_speaks_for_a_shift_by_its_likelihood():
    rng = np.random.default_rng(0)
    logit, target, shifts = rng.normal(2, 2, 50), rng.integers(2, size=50), np.array([-3, 0.5, 2])
    still_to_show = rng.random(50) * target

    def likelihood(logit):
        return np.where(target, expit(logit) + expit(-logit) * still_to_show, expit(-logit))

    plain = np.column_stack([np.log(likelihood(logit + shift) / likelihood(logit)) for shift in shifts])
    assert_allclose(log_likelihood_ratios(logit, target, still_to_show, shifts), plain, atol=1e-5)


def test_a_course_is_the_sum_over_every_sequence_of_spells():
    timeline = Timeline(np.array([0.0, 300, 400]), np.empty(0, dtype=int), np.array([0.9, 0.4, 0]))
    prior = Prior.of(timeline, ScorecardTuning())
    evidence = np.random.default_rng(0).normal(0, 3, (3, len(SHIFTS))) * [[1], [1], [0]]

    def sequences(first):
        """Each way to fill the periods from this one on: its weight, and its shift in each period."""
        if first == 3:
            yield 1, []
            return
        for weight, path in sequences(first + 1):
            yield weight, [0, *path]
        for last in range(first, 3):
            for g, shift in enumerate(SHIFTS):
                spell = np.exp(prior.log_odds[first, last, g] + evidence[first : last + 1, g].sum())
                for weight, path in sequences(last + 1):
                    yield spell * weight, [shift] * (last + 1 - first) + path

    weights, paths = map(np.array, zip(*sequences(0), strict=True))
    course = course_of(evidence, timeline, prior)
    assert_allclose(course.path, weights @ paths / weights.sum(), rtol=1e-4)
    assert course.over == pytest.approx(weights[paths[:, -1] == 0].sum() / weights.sum(), rel=1e-4)
    assert course.over + course.going_on.sum() == pytest.approx(1, rel=1e-4)


def test_the_watch_is_shiryaevs_sum_over_all_times_of_change():
    model = Scorecard(trees=False).fit(*lesson(*loans(400)))
    watch, new = model.watch, lesson(*loans(60, seed=1))[0]
    scores, before = model.scorecard.read(new.cases), watch.odds
    evidence = log_likelihood_ratios(scores.logit, new.target, 0, watch.sizes)
    bins, after = watch.candidates.bins_of(new.cases, scores.bins), watch
    for t in range(60):
        after = after.after(t + 1, bins[t : t + 1], evidence[t : t + 1], np.ones(1))

    for k in range(len(watch.candidates)):
        inside = watch.candidates.describe(k, model.scorecard.layout).holds(new.cases)
        p, q = expit(scores.logit)[:, None], expit(scores.logit[:, None] + watch.sizes)
        ratio = np.where(inside[:, None], np.where(new.target[:, None], q / p, (1 - q) / (1 - p)), 1)
        since = ratio[::-1].cumprod(axis=0)[::-1]
        prior = before.rate[k] * np.diff(np.log(np.arange(61) - before.origin[k]))[:, None]
        plain = np.exp(before.log_odds[k]) * since[0] + (prior * since).sum(axis=0)
        assert_allclose(np.exp(after.odds.log_odds[k]), plain, rtol=1e-3)


def test_a_slump_in_a_segment_is_found_soon_and_charged_to_it_alone():
    cases, good = loans(7000)
    hit = (cases["region"] == "south").to_numpy() & (np.arange(7000) >= 6000)
    good = good & ~(hit & (np.random.default_rng(0).random(7000) < 0.7))
    policy, others = Greedy().fit(cases[:4000], good[:4000]), cases.filter(region="north")
    stream(policy, cases[4000:6000], good[4000:6000])
    before = policy.predict_proba(others)[:, 1].mean()
    stream(policy, cases[6000:6320], good[6000:6320])
    assert policy._planner.state.model.scorecard.layout.segments == (Segment("region", value="south"),)
    assert policy.predict_proba(cases.filter(region="south"))[:, 1].mean() < 0.4
    assert policy.predict_proba(others)[:, 1].mean() == pytest.approx(before, abs=0.03)


@pytest.mark.thorough
def test_a_steady_stream_shows_few_spells():
    found = 0
    for seed in range(5):
        policy = Greedy()
        stream(policy, *loans(4000, seed))
        found += len(policy._planner.state.model.scorecard.layout.segments)
    assert found <= 1
