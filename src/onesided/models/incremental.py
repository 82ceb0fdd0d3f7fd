"""Models that learn between fits, at a cost that does not grow with the labels."""

from abc import ABC, abstractmethod
from typing import Self

from onesided.data.cases import Cases
from onesided.models.protocols import Context, TrainingRows
from onesided.utils.arrays import Floats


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
