"""The plan of a call to `decide`, once its cases are checked and its model is up to date."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import expit

from onesided._base.arrays import Flags, Floats, Integers, Objects
from onesided._base.errors import InputError
from onesided.models.laplace import spans
from onesided.models.protocols import Model
from onesided.policies.core.decisions import Decisions
from onesided.policies.core.events import Decided
from onesided.policies.core.outlook import Outlook
from onesided.policies.core.portfolio import Status
from onesided.policies.core.rule import BLOCK, Block, Proposal
from onesided.policies.core.terms import Terms
from onesided.policies.guards.budget import Purse
from onesided.tables.cases import Cases

WARM_AFTER = 10
"""Until a policy holds this many good outcomes, its own estimate is no baseline: every accept is explored."""

# Indexed by 2 * (the model's estimate pays) + (accepted).
_SETTLED_BY = np.array(["model", "exploration", "caution", "model"], dtype=object)


def estimate(model: Model | None, cases: Cases, typical_threshold: float) -> Floats:
    """The model's logits, in chunks so that memory stays bounded."""
    if model is None or not len(cases):
        return np.full(len(cases), cases.prior_or(typical_threshold))
    pieces = spans(len(cases))
    return np.concatenate([model.logit(cases[rows]) for rows in pieces]) if len(pieces) > 1 else model.logit(cases)


def plan_decisions(
    propose: Callable[[Block], Proposal],
    terms: Terms,
    outlook: Outlook,
    model: Model | None,
    memory: Any,
    purse: Purse,
    ids: Objects,
) -> Decided:
    """Decide block by block. Only a count, the rule's memory and the purse pass from one to the next."""
    new = outlook.arrivals
    assert new is not None
    cases, threshold = new.cases.select(outlook.features), new.threshold
    logit = estimate(model, cases, outlook.typical_threshold if model is None else 0)
    pays, count = logit >= threshold, len(cases)
    incumbent = terms.incumbent_accepts(new.cases) if count else None
    guards = terms.overruling(new.cases, incumbent, new.exposure, outlook.seed) if count else None
    has_prior = False if cases.prior is None else ~np.isnan(cases.prior)
    baseline = incumbent if incumbent is not None else pays & (has_prior | (outlook.goods >= WARM_AFTER))
    baseline = baseline | guards.ruling.accept if guards else baseline

    accept, p_accept = np.zeros(count, dtype=bool), np.zeros(count)
    overruled = guards.ruling.name.copy() if guards else None
    pending = int(outlook.counts[Status.PENDING])
    skipped = guards.ruling.reject if guards else None
    for rows, stop in _blocks(count, skipped):
        part = cases if count <= BLOCK and not guards else cases[rows]
        seen = outlook.state.sample.seen + stop
        block = Block(part, logit[rows].copy(), threshold[rows].copy(), model, memory, seen, pending, outlook)
        if not isinstance(proposal := propose(block), Proposal):
            raise InputError(f"propose must return a Proposal(accept, p_accept), not a {type(proposal).__name__}.")
        if guards and overruled is not None:
            purse = purse.at(np.fmin.reduce(new.at[rows]), terms.budget_period)
            verdict = guards.verdict(rows, proposal, logit[rows], baseline[rows], terms.left(purse), outlook.rng)
            accept[rows], p_accept[rows], overruled[rows] = verdict
        else:
            accept[rows], p_accept[rows] = proposal.accept, proposal.p_accept
        purse = purse.reserving(new.exposure[rows][accept[rows] & ~baseline[rows]])
        pending += int(np.count_nonzero(accept[rows]))
        if proposal.remember:
            memory = proposal.remember(accept[rows])

    # With no outcome and no prior the model has no view, so each accept is exploration and each rejection caution.
    settled_by = _SETTLED_BY[2 * (pays if outlook.labels else np.where(has_prior, pays, ~accept)) + accept]
    if overruled is not None:
        settled_by = np.where(overruled == "", settled_by, overruled)
    decisions = Decisions(ids, accept, expit(logit), accept & ~baseline, settled_by, p_accept)
    return Decided(new, decisions, memory, purse, skipped)


def plan_records(
    remember: Callable[[Block, Flags], Any],
    outlook: Outlook,
    model: Model | None,
    memory: Any,
    purse: Purse,
    made: tuple[Objects, Flags, Floats],
) -> Decided:
    """Take in decisions that were `made` elsewhere: their ids, the accepts, and the chances of those."""
    new, (ids, accept, p_accept) = outlook.arrivals, made
    assert new is not None
    logit, memory = remembered(remember, outlook, model, memory, accept, ~accept)
    settled_by = np.full(len(accept), "recorded", dtype=object)
    decisions = Decisions(ids, accept, expit(logit), np.zeros_like(accept), settled_by, p_accept)
    return Decided(new, decisions, memory, purse, ~accept)


def remembered(
    remember: Callable[[Block, Flags], Any],
    outlook: Outlook,
    model: Model | None,
    memory: Any,
    accept: Flags,
    skipped: Flags | None,
) -> tuple[Floats, Any]:
    """The logits of the outlook's arrivals, and the rule's memory after decisions that stand already."""
    new = outlook.arrivals
    assert new is not None
    cases, seen = new.cases.select(outlook.features), outlook.state.sample.seen
    logit, pending = estimate(model, cases, outlook.typical_threshold), int(outlook.counts[Status.PENDING])
    for rows, stop in _blocks(len(cases), skipped):
        block = Block(cases[rows], logit[rows], new.threshold[rows], model, memory, seen + stop, pending, outlook)
        memory, pending = remember(block, accept[rows]), pending + int(np.count_nonzero(accept[rows]))
    return logit, memory


def _blocks(count: int, skipped: Flags | None) -> Iterator[tuple[slice | Integers, int]]:
    """The rows of each block, and how many cases have come with its last."""
    if skipped is None:
        for start in range(0, count, BLOCK):
            yield slice(start, start + BLOCK), min(start + BLOCK, count)
        return
    (rows,) = (~skipped).nonzero()
    for start in range(0, len(rows), BLOCK):
        yield (block := rows[start : start + BLOCK]), int(block[-1]) + 1
