"""Models that learn between fits, at a cost that does not grow with the labels."""

from abc import ABC, abstractmethod
from typing import Self

from onesided.data.cases import Cases
from onesided.models.protocols import Context, TrainingRows
from onesided.utils.arrays import Floats


class IncrementalModel(ABC):
    """A policy fits such a model only as its labels or cases grow by a share, and steps it in between.

    It can be fitted on no labels at all, and then holds its prior.
    """

    @abstractmethod
    def fit(self, rows: TrainingRows, context: Context) -> Self: ...

    @abstractmethod
    def logit(self, cases: Cases) -> Floats: ...

    @abstractmethod
    def step(self, rows: TrainingRows) -> Self:
        """The model after a few more labels."""

    def reviewed(self, rows: TrainingRows, context: Context) -> Self:
        """The same estimates, but `surprised` if `rows` call for that. For when all labels' weights have moved."""
        return self

    @property
    def surprised(self) -> bool:
        """Whether the labels since the last fit call for a new one at once."""
        return False
