"""From what a rule proposes for a block to what is decided."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from onesided._base.arrays import Flags, Floats, Objects, Rows
from onesided.models.laplace import curvature
from onesided.options.groups import Guards
from onesided.policies.core.rule import Proposal
from onesided.policies.guards.budget import covers, funded
from onesided.policies.guards.rules import Ruling
from onesided.tables.spelling.labels import fold


class Verdict(NamedTuple):
    """`settled_by` is "" where the proposal stands."""

    accept: Flags
    p_accept: Floats
    settled_by: Objects


@dataclass(frozen=True, eq=False)
class Overruling:
    """What the guards know of one call's cases.

    Attributes:
        draw: For the audit: each customer's fixed draw, NaN for an unknown one. None if cases draw singly.
    """

    options: Guards
    ruling: Ruling
    incumbent: Flags | None
    exposure: Floats
    draw: Floats | None

    def verdict(
        self, rows: Rows, proposal: Proposal, logit: Floats, baseline: Flags, left: float, rng: Generator
    ) -> Verdict:
        """`rows` holds no case that a rule rejects. `baseline` marks those whose accept would not be explored."""
        options, exposure = self.options, self.exposure[rows]
        accept, p_accept = np.array(proposal.accept, dtype=bool), np.array(proposal.p_accept, dtype=float)
        settled_by = self.ruling.name[rows].copy()
        forced = self.ruling.accept[rows]
        if options.keep_incumbent:
            assert self.incumbent is not None
            settled_by[self.incumbent[rows] & ~accept & ~forced] = "incumbent"
            forced = forced | self.incumbent[rows]
        accept[forced], p_accept[forced] = True, 1

        barred = ~baseline & (expit(logit) < options.explore_floor)
        settled_by[barred & accept] = "floor"
        accept[barred], p_accept[barred] = False, 0

        budget = np.inf if options.budget is None else options.budget
        contenders = ~baseline & (p_accept != 0)
        if options.budget is not None and not covers(left, exposure[contenders].sum(), budget):
            candidates = accept & ~baseline
            worth = curvature(logit) if proposal.priority is None else proposal.priority
            refused = candidates & ~funded(candidates, exposure, worth, left, budget)
            accept[refused], settled_by[refused] = False, "budget"
            # Where the rule draws at random, a case's chance of being funded depends on the others' draws.
            p_accept[contenders] = accept[contenders] if (p_accept[contenders] == 1).all() else np.nan
            p_accept[contenders & ~covers(left, exposure, budget)] = 0

        if options.audit_rate:
            left -= exposure[accept & ~baseline].sum()
            draw = rng.random(len(accept)) if self.draw is None else self.draw[rows]
            eligible = ~barred & ~np.isnan(draw)
            for i in np.flatnonzero(eligible & (p_accept != 1)):  # In turn, so that each chance is exact.
                if options.budget is None or baseline[i] or accept[i] or covers(left, exposure[i], budget):
                    p_accept[i] += (1 - p_accept[i]) * options.audit_rate
                    if not accept[i] and draw[i] < options.audit_rate:
                        accept[i], settled_by[i] = True, "audit"
                        left -= 0 if baseline[i] else exposure[i]
        return Verdict(accept, p_accept, settled_by)


def customer_draws(customers: list[str], seed: int) -> Floats:
    """A number in [0, 1) that is always the same for one customer, so that applying again gains nothing."""

    def draw(customer: str) -> float:
        digest = hashlib.blake2b(f"{seed}:{fold(customer)}".encode(), digest_size=6).digest()
        return int.from_bytes(digest) / 2**48

    return np.array([draw(customer) if customer else np.nan for customer in customers])
