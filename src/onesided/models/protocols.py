"""What a policy asks of a model, and what it gives the model to learn from."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Protocol, Self, runtime_checkable

import numpy as np
from numpy.random import Generator

from onesided.data.cases import Cases
from onesided.data.constraints import Constraints
from onesided.models.laplace import spans
from onesided.utils.arrays import Floats, Integers, Rows
from onesided.utils.errors import InputError


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The accepted cases of which something is known.

    Attributes:
        cases: Their typed columns.
        target: 1 for good and 0 for bad.
        weight: How many labels each row counts for; above 0.
        position: How many cases were decided before each. Rows come in that order; the history is at 0.
    """

    cases: Cases
    target: Floats
    weight: Floats
    position: Integers

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, rows: Rows) -> "TrainingRows":
        return TrainingRows(self.cases[rows], self.target[rows], self.weight[rows], self.position[rows])

    def plus(self, cases: Cases, target: float, weight: float, position: int | None = None) -> "TrainingRows":
        """Return these rows followed by `cases` with a pseudo-label, by default at the next position."""
        position = int(self.position.max(initial=0)) + 1 if position is None else position
        return TrainingRows(
            Cases.stack([self.cases, cases]),
            np.r_[self.target, np.full(len(cases), target)],
            np.r_[self.weight, np.full(len(cases), weight)],
            np.r_[self.position, np.full(len(cases), position)],
        )


@dataclass(frozen=True, eq=False)
class Context:
    """What is known besides the labels. A model may ignore all of it.

    Attributes:
        rng: The source of any randomness, so that a seed repeats a run.
        sample: A bounded, even sample of all cases seen, accepted or not.
        rejected: A bounded sample of the cases that the history rejected.
        typical_threshold: The mean logit of the break-even.
        position: How many cases have been decided since the history.
        seen: How many cases have been seen in all.
        rejections: How many cases the history rejected.
        constraints: The policy's `monotone` and `special`. Only the built-in models that can keep them get any.
    """

    rng: Generator
    sample: Cases
    rejected: Cases
    typical_threshold: float
    position: int
    seen: int
    rejections: int = 0
    constraints: Constraints = field(default_factory=Constraints)


@runtime_checkable
class Model(Protocol):
    """An estimate of P(good | case). Ours never change; a user's own is copied before each fit."""

    def fit(self, rows: TrainingRows, context: Context) -> "Model":
        """Return a model trained on `rows`. There is at least one row, but there may be only one class."""
        ...

    def logit(self, cases: Cases) -> Floats:
        """Return a finite ln(p / (1 - p)) for each case. Called only on what `fit` returned."""
        ...


@runtime_checkable
class ExplainableModel(Model, Protocol):
    """A model that can attribute a case's logit exactly to its columns."""

    def contributions(self, cases: Cases) -> Floats:
        """Return a column for each of `cases.names`. A row sums to the case's logit minus a typical accepted case's."""
        ...


@runtime_checkable
class UncertainModel(Model, Protocol):
    """A model that also knows how unsure it is: the variance of a case's logit is z' S z."""

    def basis(self, cases: Cases) -> Floats:
        """Return a row z for each case: the gradient of its logit with respect to the weights."""
        ...

    def covariance(self) -> Floats:
        """Return S, the covariance of the weights: the inverse Hessian of the penalised log loss."""
        ...


@runtime_checkable
class DoubtingModel(Protocol):
    """A built-in model that can say which columns make it unsure of a case."""

    def doubts(self, cases: Cases) -> Floats:
        """Return each column's share in the variance of each case's logit."""
        ...


@runtime_checkable
class RefittableModel(Protocol):
    """A built-in model that fits in a way of its own when PLOT gives it pseudo-labels."""

    def optimistic(self) -> Model: ...


def estimate(model: Model | None, cases: Cases, default: float = 0.0) -> Floats:
    """Score cases in chunks, so that memory stays bounded. With no model, the logit is the prior or else `default`."""
    if model is None or not len(cases):
        return np.full(len(cases), cases.prior_or(default))
    chunks = spans(len(cases))
    logit = np.concatenate([model.logit(cases[rows]) for rows in chunks]) if len(chunks) > 1 else model.logit(cases)
    if np.isnan(logit).any():
        raise InputError("This model version gives no estimate for some cases. Train a new one, or promote another.")
    return logit


class IncrementalModel(ABC):
    """A model that is refitted only when its labels or cases have grown by a share, and updated by `step` in between.

    It can be fitted on no labels at all, and then holds its prior.
    """

    @abstractmethod
    def fit(self, rows: TrainingRows, context: Context) -> Self: ...

    @abstractmethod
    def logit(self, cases: Cases) -> Floats: ...

    @abstractmethod
    def step(self, rows: TrainingRows) -> Self:
        """Return the model updated with a few more labels."""

    @property
    def surprised(self) -> bool:
        """Whether the labels since the last fit call for a refit at once."""
        return False
