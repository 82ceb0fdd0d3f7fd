"""Deciding as an export does: by one version and the policy's rules, with no exploring."""

import warnings
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np

from onesided.engine.explanations import Explanations, explained
from onesided.engine.planner import Planner
from onesided.engine.rule import Block, Proposal, Rule
from onesided.training.version import ModelVersion
from onesided.utils.errors import Notice

_NO_EXPLORING: dict[str, Any] = {
    "approval": True,
    "budget": 0,
    "audit_rate": 0,
    "audit_by": None,
    "explore_floor": 0,
    "trial_amount": None,
}


def explain_unexplored(planner: Planner, version: ModelVersion | None, cases: Any) -> Explanations:
    """Decide and explain cases as `Greedy` would with this version and no budget. The policy does not change."""
    with warnings.catch_warnings(action="ignore", category=Notice):  # None of them is about the user's own cases.
        twin = _twin(planner, version)
        now = date(1970, 1, 1) if np.isnan(twin.state.time) else None  # The date does not matter.
        with twin.without_learning():
            _, decisions = twin.decide(cases, None, now, shadow=True)
        return explained(twin, decisions, twin.reader.cases(cases), version, version, in_full=True)


def _twin(planner: Planner, version: ModelVersion | None) -> Planner:
    """A planner that shares the policy's cases, so none of its plans may be applied."""
    options = replace(planner.options, **_NO_EXPLORING)
    twin = Planner(options, _GREEDY, planner.trainer.unfitted, planner.seed, own_model=planner.own_model)
    twin.state = replace(planner.state, version=version, learner=version)
    return twin


def _accept_what_pays(block: Block) -> Proposal:
    return Proposal(block.pays, p_accept=block.pays.astype(float))


_GREEDY = Rule(
    propose=_accept_what_pays,
    remember=lambda block, accept: block.memory,
    recall=lambda memory, update: memory,
    review=lambda decisions, store: None,
    single=lambda memory, model: None,
)
