"""The rule by which the default FastPLOT decides, against the manual's formulas worked out one case at a time."""

import numpy as np
import pytest
from helpers import loans, segment_book, stream
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, rel_entr

from onesided import FastPLOT
from onesided.data.intake import to_cases
from onesided.policies.base import planner_of
from onesided.policies.fast_plot.pending import PendingCovariance

BREAK_EVEN, BLOCK = 0.75, 32


def values_of_outcomes(model, seen, new, pending):
    """V for each new case in units of its stakes, and the variances v and u of its logit."""
    s = np.float64(model.covariance())
    z, p = np.float64(model.basis(pending)), expit(model.logit(pending))
    u = np.linalg.inv(np.linalg.inv(s) + z.T * (p * (1 - p)) @ z)

    later, f = np.float64(model.basis(seen)), model.logit(seen)
    anyway = 0.5 * expit(f) * expit(-f) * (f >= logit(BREAK_EVEN))
    left = np.linalg.inv(np.eye(len(s)) + s @ (later.T * anyway @ later))
    scale = 0.7 * np.sqrt(np.vecdot(later @ s, later))
    gap = (f - logit(BREAK_EVEN)) / scale
    density = expit(gap) * expit(-gap) / scale

    for z, p in zip(np.float64(model.basis(new)), expit(model.logit(new)), strict=True):
        h = p * (1 - p)
        variance_taken = (later @ left @ u @ z) ** 2 * h / (1 + h * (z @ u @ z))
        yield 0.3 * np.sum(BREAK_EVEN * (1 - BREAK_EVEN) / 2 * density * variance_taken), z @ s @ z, z @ u @ z


def with_probes(accept, cost, state, new, now):
    """Take the best offer of any hypothesis for any case, until none covers its cost."""
    model, probes, accept = state.model, state.memory.probes, accept.copy()
    watch, f = model.watch, model.logit(new)
    odds_now = watch.odds.at(now)
    while True:
        offers = [(0, 0)]
        for h, (k, g) in enumerate(zip(probes.segment, probes.size, strict=True)):
            member = watch.candidates.describe(k, model.scorecard.layout).holds(new)
            p, shifted = expit(f), expit(f + watch.sizes[g])
            evidence = rel_entr(p, shifted) + rel_entr(1 - p, 1 - shifted)
            awaited = probes.awaited[h] + evidence[member & accept].sum()
            odds = probes.suspicion[h] * np.exp(odds_now.log_odds[k, g] - awaited)
            forgone = probes.value[h] * (now - odds_now.onset[k, g]) * odds / (1 + odds)
            offers += [(forgone * evidence[i] / cost[i], i) for i in np.flatnonzero(member & ~accept)]
        if max(offers)[0] <= 1:
            return accept
        accept[max(offers)[1]] = True


def test_decisions_are_those_of_the_formulas():
    by_value = by_probe = 0
    for seed in range(4):
        cases, p_good, inside = segment_book(1000, seed)
        good = np.random.default_rng(seed).random(1000) < np.where(inside, 0.6 * p_good, p_good)
        policy = FastPLOT(loss=3).fit(cases[:300], good[:300])
        stream(policy, cases[300:684], good[300:684])
        policy.train()
        pending = cases[:0]

        for first in range(684, 684 + 4 * BLOCK, BLOCK):
            state, block = policy._planner.state, cases[first : first + BLOCK]
            new, labels = to_cases(block), policy._planner.snapshot().labels
            value, v, u = np.array([*values_of_outcomes(state.model, to_cases(cases[:684]), new, to_cases(pending))]).T
            f = state.model.logit(new)
            caution = 0.6 * (1 + 10 / labels) * 30 / (30 + labels) * np.sqrt((v - u).clip(min=0))
            loss = BREAK_EVEN - expit(f - caution)
            value[f + 0.5 * np.sqrt(u) < logit(BREAK_EVEN)] = 0
            expected = with_probes(loss < value, loss - value, state, new, first + BLOCK - 300)

            assert_array_equal(policy.decide(block).accept, expected)
            pending = pending.vstack(block.filter(expected))
            by_value += np.sum((loss > 0) & (loss < value))
            by_probe += np.sum(expected & (loss >= value))
    assert min(by_value, by_probe) >= 2


@pytest.mark.parametrize("seed", range(2))
def test_pending_probes_count_as_the_evidence_that_they_will_bring(seed):
    cases, p_good, inside = segment_book(3400, seed)
    good = np.random.default_rng(seed).random(3400) < np.where(inside, 0.4 * p_good, p_good)
    policy = FastPLOT(loss=3).fit(cases[:3000], good[:3000])
    accepted = to_cases(cases[3000:].filter(policy.decide(cases[3000:]).accept))
    model, probes = policy._planner.state.model, policy._planner.state.memory.probes
    f = model.logit(accepted)
    assert len(probes.segment)
    for k, g, awaited in zip(probes.segment, probes.size, probes.awaited, strict=True):
        p, shifted = expit(f), expit(f + model.watch.sizes[g])
        evidence = rel_entr(p, shifted) + rel_entr(1 - p, 1 - shifted)
        member = model.watch.candidates.describe(k, model.scorecard.layout).holds(accepted)
        assert awaited == pytest.approx(evidence[member].sum(), rel=1e-3)


def test_withdrawals_that_come_with_outcomes_leave_the_pending_cases_at_once():
    cases, good = loans(1200, seed=3)
    policy = FastPLOT(loss=3).fit(cases[:1000], good[:1000])
    decided = policy.decide(cases[1000:], ids=range(1000, 1200))
    first, _, *still_open = decided.ids[decided.accept]
    policy.observe([first], [good[first]], pending_ids=still_open, withdraw_missing=True)

    planner = planner_of(policy)
    recounted = PendingCovariance.of(planner.state.learner.model, planner.snapshot())
    assert len(planner.state.memory.pending.factor) == 0
    assert_allclose(planner.state.memory.pending.base, recounted.base, atol=1e-5)


def test_a_cold_start_goes_on_trying_until_it_has_seen_a_good_case():
    """Its first 100 accepts are bad whatever they look like. After that, a tenth of the cases are good."""
    cases = np.random.default_rng(0).normal(size=(1024, 30))
    policy = FastPLOT()
    accepted = 0
    for batch in np.split(cases, 32):
        made = policy.decide(batch)
        ids = made.ids[made.accept]
        good = (batch[made.accept, 0] > 1.3) & (accepted >= 100)
        policy.observe(ids, good)
        accepted += len(ids)
        if good.any():
            break
    assert good.any()
    assert accepted <= 2 * 1024 ** (2 / 3) + 1
