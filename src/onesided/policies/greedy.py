"""Plain retraining, with and without random accepts: the baselines that exploring has to beat."""

from typing import Any

import numpy as np

from onesided.engine.rule import Block, Proposal, SingleRule
from onesided.models.scorecard.base import BaseScorecard
from onesided.options.rules import EpsilonGreedyOptions
from onesided.policies.base import Policy


class Greedy(Policy):
    """Accepts what the model accepts; until the first outcome, everything.

    A rejected case reveals nothing, so a group that once looked bad can stay shut out for ever.
    """

    def propose(self, block: Block) -> Proposal:
        accept = block.pays | block.blind
        return Proposal(accept, p_accept=accept.astype(float))

    def _single(self, memory: Any, model: BaseScorecard) -> SingleRule | None:
        is_overridden = type(self).propose is not Greedy.propose
        return None if is_overridden else SingleRule(memory)


class EpsilonGreedy(EpsilonGreedyOptions, Policy):
    """As `Greedy`, but also accepts each other case with probability `epsilon`, however bad it looks.

    With `final_epsilon`, that probability moves to it in a straight line over the first `decay_cases` cases.
    """

    def propose(self, block: Block) -> Proposal:
        final = self.epsilon if self.final_epsilon is None else self.final_epsilon
        decided_before = np.arange(block.decided - len(block), block.decided)
        epsilon = np.interp(decided_before, [0, self.decay_cases], [self.epsilon, final])
        p_accept = np.where(block.pays | block.blind, 1.0, epsilon)
        accept = block.rng.random(len(block)) < p_accept
        return Proposal(accept, p_accept)
