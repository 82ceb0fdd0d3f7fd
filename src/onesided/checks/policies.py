"""Checks of the promises that a policy's own rule could break. Code that all policies share keeps the others."""

import pickle
import tempfile
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from onesided.checks.trial import Trial, expect, run
from onesided.data.cases import Cases
from onesided.engine.rule import BLOCK
from onesided.policies import Policy, load
from onesided.policies.base import view_of
from onesided.policies.studying import reseed
from onesided.utils.errors import InputError

_DAY = date(2020, 1, 1)
_REDRAWS = 60


def check_policy(policy: Policy | type[Policy], cases: Any = None, good: Any = None) -> list[str]:
    """Check that a policy keeps the promises of the interface. It says nothing of how well it decides.

    Args:
        policy: A class, or an instance, of which only the options are used.
        cases: Up to 500 of these are used, with their outcomes `good`. By default, simulated loans with the columns
            `score`, `income` (some empty) and `region` (text).

    Returns:
        The names of the checks. If any fails, an `AssertionError` lists those that do, and why.
    """
    if isinstance(policy, type) and issubclass(policy, Policy):
        policy = policy()
    if not isinstance(policy, Policy):
        raise InputError(f"check_policy takes a policy or its class, not {policy!r}. For a model, use check_model.")
    return run(CHECKS, policy, Trial.of(cases, good))


def _fitted(policy: Policy, past: Trial, **changes: Any) -> Policy:
    return replace(policy, **changes).fit(past.cases, past.good, at=_DAY)


def _stream(policy: Policy, trial: Trial, batch: int = BLOCK) -> pl.DataFrame:
    """Decide the trial's cases in batches, report outcomes at once, and return the decisions."""
    frames = []
    for start in range(0, len(trial.good), batch):
        part = trial[start : start + batch]
        decisions = policy.decide(part.cases, at=_DAY)
        policy.observe(decisions.ids[decisions.accept], part.good[decisions.accept])
        frames.append(decisions.to_frame())
    return pl.concat(frames)


def _decide_alike(first: Policy, second: Policy, trial: Trial) -> bool:
    return _stream(first, trial).equals(_stream(second, trial))


def a_seed_repeats_a_run(policy: Policy, trial: Trial) -> None:
    expect(
        _decide_alike(replace(policy), replace(policy), trial.halves()[0]),
        "two runs differ. Draw only from block.rng, and keep nothing in the class or in a global.",
    )


def p_accept_is_the_chance_of_an_accept(policy: Policy, trial: Trial) -> None:
    past, future = trial.halves()
    fitted = _fitted(policy, past)
    block = future.cases[:BLOCK]
    accept, chance = np.empty((2, _REDRAWS, BLOCK))
    for seed in range(_REDRAWS):  # The same model and cases, and other draws.
        reseed(fitted, seed)
        drawn = fitted.decide(block, at=_DAY, shadow=True)
        accept[seed], chance[seed] = drawn.accept, drawn.p_accept
    known = ~np.isnan(chance).any(axis=0)
    accept = accept[:, known]
    chance = chance[:, known]
    expect((chance >= 0) & (chance <= 1), "it is not always from 0 to 1. Give NaN where it is unknown.")
    expect(np.ptp(chance, axis=0) < 1e-9, "it changes with the draw, but must be the chance before any draw.")
    expect(chance != 1 - accept, "it is 0 for an accept, or 1 for a rejection.")
    for made, promised in [(accept.ravel(), chance.ravel()), *zip(accept.T, chance.T, strict=True)]:
        expect(
            abs(made.sum() - promised.sum()) <= 4 + 4 * np.sqrt(promised @ (1 - promised)),
            f"it promises {promised.sum():.0f} accepts in {len(made)} draws, and {made.sum():.0f} were made.",
        )


def looking_changes_nothing(policy: Policy, trial: Trial) -> None:
    past, future = trial.halves()
    advice = "propose must change nothing, not even block.memory: hand on a new one through Proposal.remember."
    untouched = _fitted(policy, past)
    looked_at = _fitted(policy, past)
    for each in (untouched, looked_at):
        _stream(each, past[:BLOCK])
    memory = pickle.dumps(view_of(looked_at).memory)
    looked_at.predict_proba(future.cases)
    looked_at.decide(future.cases, at=_DAY, shadow=True)
    expect(pickle.dumps(view_of(looked_at).memory) == memory, f"a shadow run alters the memory. {advice}")
    expect(_decide_alike(looked_at, untouched, future), f"decisions differ after a shadow run. {advice}")


def a_restart_changes_no_decision(policy: Policy, trial: Trial) -> None:
    past, future = trial.halves()
    for running in (replace(policy), _fitted(policy, past)):
        _stream(running, past[:BLOCK])
        waiting = running.decide(future.cases[:40], at=_DAY)
        with tempfile.TemporaryDirectory() as folder:
            running.save(path := Path(folder) / "policy")
            restarted = load(path, model=policy.model if view_of(policy).own_model else None)
        for each in (running, restarted):
            each.observe(waiting.ids[waiting.accept][::2], future.good[:40][waiting.accept][::2])
        expect(
            _decide_alike(running, restarted, future), "a loaded policy decides otherwise. Only block.memory is saved."
        )


def it_starts_from_few_or_one_sided_labels(policy: Policy, trial: Trial) -> None:
    good = trial[trial.good]
    bad = trial[~trial.good]
    for past in (good[:0], good[:1], bad[:1], good[:20]):
        decided = _stream(_fitted(policy, past), trial[: 2 * BLOCK])
        expect(decided["p_good"].is_finite().all(), f"after {len(past.good)} labels, p_good is not finite.")


def it_takes_one_case_or_many_a_call(policy: Policy, trial: Trial) -> None:
    past, future = trial.halves()
    fitted = _fitted(policy, past)
    _stream(fitted, future[:4], batch=1)
    expected = fitted.predict_proba(future.cases[: BLOCK + 1])[:, 1]
    decided = _stream(fitted, future[: BLOCK + 1], batch=BLOCK + 1)
    expect(abs(decided["p_good"].to_numpy() - expected) < 1e-5, "p_good is not that of predict_proba.")


def it_takes_a_category_never_seen(policy: Policy, trial: Trial) -> None:
    past, future = trial.halves()
    strange = Cases(future.cases.schema, future.cases.numbers, np.full_like(future.cases.texts, "never seen"))
    decisions = _fitted(policy, past).decide(strange[:BLOCK], at=_DAY)
    expect(np.isfinite(decisions.p_good), "p_good is not finite.")


def it_goes_on_when_it_is_overruled(policy: Policy, trial: Trial) -> None:
    past, future = trial.halves()
    guarded = _fitted(policy, past, budget=0)
    guarded.record(past.cases[:40], past.good[:40], at=_DAY)
    expect(not _stream(guarded, future[: 2 * BLOCK])["explored"].any(), "it explored with a budget of 0.")


CHECKS = (
    a_seed_repeats_a_run,
    p_accept_is_the_chance_of_an_accept,
    looking_changes_nothing,
    a_restart_changes_no_decision,
    it_starts_from_few_or_one_sided_labels,
    it_takes_one_case_or_many_a_call,
    it_takes_a_category_never_seen,
    it_goes_on_when_it_is_overruled,
)
