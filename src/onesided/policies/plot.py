"""The algorithm of Pacchiano, Singh, Chou, Berg and Foerster, "Neural Pseudo-Label Optimism for the Bank
Loan Problem" (NeurIPS 2021)."""

from abc import abstractmethod

import numpy as np

from onesided.data.cases import Cases
from onesided.engine.rule import Block, Proposal
from onesided.models.capabilities import has_optimistic_fit
from onesided.models.network import Network
from onesided.options.rules import PLOTOptions, PseudoLabelOptions
from onesided.policies.base import Policy
from onesided.utils.arrays import Flags


class PseudoLabelling(PseudoLabelOptions, Policy):
    """The pseudo-label refit that PLOT and AdOpt share. A subclass chooses the candidates."""

    default_model = Network

    def propose(self, block: Block) -> Proposal:
        accept = block.pays | block.blind
        if not (self._optimistic and block.observed) or accept.all():
            return Proposal(accept, accept.astype(float))
        # A candidate's fate depends on the other candidates and on the refit's own draws.
        p_accept = np.where(accept, 1.0, np.nan)
        candidates = self._candidates(block, ~accept)
        if candidates.any():
            accept[candidates] = self._accepted_after_refit(block, candidates)
        return Proposal(accept, p_accept)

    def _remember(self, block: Block, accept: Flags) -> None:
        """Do nothing: this rule has no memory, so the default's call of `propose` would waste a refit."""

    @property
    def _optimistic(self) -> bool:
        return self.weight > 0

    @abstractmethod
    def _candidates(self, block: Block, rejected: Flags) -> Flags:
        """Which of the rejected cases get a pseudo-label."""

    def _accepted_after_refit(self, block: Block, candidates: Flags) -> Flags:
        rows, context = block.training()
        cases = block.cases[candidates]
        focus = slice(None) if self.radius is None else _near(rows.cases, cases, self.radius)
        augmented = rows[focus].plus(cases, 1.0, self.weight, context.position + 1)
        model = block.model
        assert model is not None
        if has_optimistic_fit(model):
            model = model.optimistic()
        refitted = model.fit(augmented, context)
        return refitted.logit(cases) >= block.threshold[candidates]


class PLOT(PLOTOptions, PseudoLabelling):
    """Pretends that a rejected case was good, refits, and accepts it if the refitted model agrees.

    1. With no outcome yet, accept everything. Otherwise accept what the model accepts.
    2. Draw candidates from the rest, each with probability `epsilon`.
    3. Refit a copy of the model on the labelled cases within `radius` of a candidate, and on the
       candidates, labelled good with weight `weight`. Accept the candidates that the copy accepts.
    4. Throw the copy and the pseudo-labels away.

    A made-up label can sway the model only where real ones are scarce. The defaults are those of the
    authors' code. `radius` is a Euclidean distance in the columns' own units; a column adds 1 to its square
    where two cases differ in category, or where only one is empty.
    """

    @property
    def _optimistic(self) -> bool:
        return self.epsilon > 0 and self.weight > 0

    def _candidates(self, block: Block, rejected: Flags) -> Flags:
        return rejected & (block.rng.random(len(block)) < self.epsilon)


@np.errstate(over="ignore")  # An infinite distance is rightly not near.
def _near(labelled: Cases, candidates: Cases, radius: float) -> Flags:
    """Mark the labelled cases within `radius` of any candidate, by the distance that `PLOT` describes."""
    near = np.zeros(len(labelled), dtype=bool)
    for numbers, texts in zip(candidates.numbers, candidates.texts, strict=True):
        one_is_empty = (np.isnan(labelled.numbers) != np.isnan(numbers)).sum(axis=1)
        other_category = (labelled.texts != texts).sum(axis=1)
        mismatches = one_is_empty + other_category
        squared_distance = np.nansum((labelled.numbers - numbers) ** 2, axis=1) + mismatches
        near |= squared_distance <= np.square(radius)
    return near
