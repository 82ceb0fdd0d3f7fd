"""What a policy's rule is given, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from onesided.data.cases import Cases
from onesided.engine.decisions import Decisions
from onesided.models.protocols import Context, Model, TrainingRows
from onesided.models.scorecard.base import BaseScorecard
from onesided.models.scorecard.fitted import Scores
from onesided.training.case_store import CaseStore
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.trainer import Update
from onesided.utils.arrays import Flags, Floats
from onesided.utils.errors import InputError

BLOCK = 32


@dataclass(frozen=True, eq=False)
class Block:
    """Up to 32 cases that a rule decides together.

    Attributes:
        cases: The columns that the model sees.
        logit: The active version's estimate. Before the first fit it is the prior, or else the typical threshold.
        threshold: The logit of each case's break-even.
        latest_logit: The newest model's estimate. It differs from `logit` only under approval.
        model: The newest fitted model, with a user's own in a wrapper. It may be None until there is an outcome.
        memory: What the rule asked to remember after the block before, or None.
        seen: How many cases the policy has seen, with the history and this block.
        pending: How many accepted cases have no outcome yet, with those of earlier blocks.
        stakes: Each case's gain plus its loss.
    """

    cases: Cases
    logit: Floats
    threshold: Floats
    model: Model | None
    memory: Any
    seen: int
    pending: int
    stakes: Floats
    latest_logit: Floats
    _snapshot: TrainingSnapshot

    def __len__(self) -> int:
        return len(self.logit)

    @property
    def own_model(self) -> Any:
        """The user's own model, as its `fit` returned it; None if there is none, or none yet."""
        return getattr(self.model, "fitted", None)

    @property
    def pays(self) -> Flags:
        """Where the model's own estimate reaches the break-even."""
        return self.logit >= self.threshold

    @property
    def observed(self) -> int:
        """How many outcomes the policy holds."""
        return self._snapshot.labels

    @property
    def goods(self) -> float:
        """How many of those outcomes are good."""
        return self._snapshot.goods

    @property
    def blind(self) -> Flags:
        """Where the estimate rests on nothing: there is no outcome yet, and no prior."""
        prior = self.cases.prior
        return np.full(len(self), not self.observed and (prior is None or np.isnan(prior)))

    @property
    def ageing(self) -> bool:
        """Whether open cases are treated as censored, so that the model learns from how long they have been open."""
        return self._snapshot.weights is not None

    @property
    def decided(self) -> int:
        """How many cases have been decided since the history, with this block."""
        store = self._snapshot.store
        return self.seen - store.sample.seen + store.decided

    @property
    def rng(self) -> Generator:
        """The only source of randomness that a rule may use."""
        return self._snapshot.rng

    def training(self) -> tuple[TrainingRows, Context]:
        """The arguments for `Model.fit`."""
        return self._snapshot.rows, self._snapshot.context


@dataclass(frozen=True, eq=False)
class Proposal:
    """A rule's answer for one block.

    Attributes:
        accept: What the rule would accept.
        p_accept: The chance that it would, over its own random draws; NaN where that is unknown.
        remember: Given what was accepted in the end, returns the next block's `memory`. By default the
            memory stays as it is.
        priority: How much each case's outcome would teach, which sets its chance when the budget cannot fund all. By
            default, p (1 - p). A rule that gives it also lets the budget try a few of the cases that it declines.
    """

    accept: Flags
    p_accept: Floats
    remember: Callable[[Flags], Any] | None = None
    priority: Floats | None = None

    def __post_init__(self) -> None:
        dtype = np.asarray(self.accept).dtype
        if dtype.kind != "b":
            raise InputError(f"A proposal's accept must hold True and False, not {dtype}.")
        if np.ndim(self.p_accept) == 0:
            object.__setattr__(self, "p_accept", np.full(np.shape(self.accept), self.p_accept, dtype=float))
        if not (self.remember is None or callable(self.remember)):
            raise InputError("A proposal's remember must be a function of the final accepts, as in lambda _: memory.")


class Counts(NamedTuple):
    """The counts of a `Block`, without its arrays, so that the quick path can supply them too."""

    seen: int
    decided: int
    observed: int
    pending: int
    ageing: bool
    has_prior: bool

    @classmethod
    def of(cls, block: Block) -> "Counts":
        has_prior = block.cases.prior is not None
        return cls(block.seen, block.decided, block.observed, block.pending, block.ageing, has_prior)


class SingleRule:
    """A rule's interface for the quick path, which decides one case at a time. This base class follows the model."""

    def __init__(self, memory: Any) -> None:
        self._memory = memory

    def follows(
        self, case: Cases, scores: Scores, threshold: float, stakes: float, counts: Counts, verdict: bool, bound: bool
    ) -> bool:
        """Whether the rule agrees with the model's `verdict`, or is `bound` by it. If so, it remembers the case."""
        return True

    def memory(self) -> Any:
        """The rule's memory after all the cases for which `follows` returned True."""
        return self._memory


class Rule(NamedTuple):
    """The parts of a policy that differ from one policy to another.

    Attributes:
        propose: Says what to do with a block.
        remember: Returns the rule's memory once cases that it did not decide have been accepted.
        recall: Returns the rule's memory once the model, or what is pending, has changed.
        review: May give a notice on a call's decisions, before they take effect.
        single: Given the memory and the newest model, returns the rule for the quick path, if it has one.
    """

    propose: Callable[[Block], Proposal]
    remember: Callable[[Block, Flags], Any]
    recall: Callable[[Any, Update], Any]
    review: Callable[[Decisions, CaseStore], None]
    single: Callable[[Any, BaseScorecard], SingleRule | None]
