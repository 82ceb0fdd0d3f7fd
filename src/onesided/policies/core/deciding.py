"""The plan of a call to `decide`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from onesided._base.arrays import Flags, Floats, Objects
from onesided.models.laplace import spans
from onesided.models.protocols import Model
from onesided.policies.core.decisions import Decisions
from onesided.policies.core.events import Decided
from onesided.policies.core.outlook import Outlook
from onesided.policies.core.portfolio import Status
from onesided.policies.core.rule import BLOCK, Block, Proposal
from onesided.tables.cases import Cases

WARM_AFTER = 10
"""Until a policy holds this many good outcomes, its own estimate is no baseline: every accept is explored."""

# Indexed by 2 * (the model's estimate pays) + (accepted).
_SETTLED_BY = np.array(["model", "exploration", "caution", "model"], dtype=object)


def estimate(model: Model | None, cases: Cases, typical_threshold: float) -> Floats:
    """The model's logits, in chunks so that memory stays bounded."""
    if model is None or not len(cases):
        return np.full(len(cases), typical_threshold)
    pieces = spans(len(cases))
    return np.concatenate([model.logit(cases[rows]) for rows in pieces]) if len(pieces) > 1 else model.logit(cases)


def plan_decisions(
    propose: Callable[[Block], Proposal],
    outlook: Outlook,
    model: Model | None,
    memory: Any,
    ids: Objects,
    incumbent: Flags | None,
) -> Decided:
    """Decide the outlook's arrivals block by block. Only a count and the rule's memory pass from one to the next."""
    assert outlook.arrivals is not None
    cases, threshold = outlook.arrivals.cases.select(outlook.features), outlook.arrivals.threshold
    logit = estimate(model, cases, outlook.typical_threshold if model is None else 0)
    pays = logit >= threshold
    warm = outlook.goods >= WARM_AFTER
    baseline = incumbent if incumbent is not None else pays if warm else np.zeros_like(pays)
    accept, explored, p_accept = np.empty_like(pays), np.empty_like(pays), np.empty(len(cases))
    pending = int(outlook.counts[Status.PENDING])
    for start in range(0, len(cases), BLOCK):
        rows = slice(start, min(start + BLOCK, len(cases)))
        seen = outlook.state.sample.seen + rows.stop
        part = cases if len(cases) <= BLOCK else cases[rows]
        proposal = propose(Block(part, logit[rows], threshold[rows], model, memory, seen, pending, outlook))
        accept[rows], p_accept[rows] = proposal.accept, proposal.p_accept
        explored[rows] = accept[rows] & ~baseline[rows]
        pending += int(np.count_nonzero(accept[rows]))
        if proposal.remember:
            memory = proposal.remember(accept[rows])

    # With no outcome the model has no view, so each accept is exploration and each rejection caution.
    settled_by = _SETTLED_BY[2 * (pays if outlook.labels else ~accept) + accept]
    return Decided(outlook.arrivals, Decisions(ids, accept, expit(logit), explored, settled_by, p_accept), memory)
