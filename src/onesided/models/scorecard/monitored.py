"""The protocol for a model that detects segments whose risk has changed."""

from typing import Protocol, runtime_checkable

from onesided.models.protocols import UncertainModel
from onesided.models.scorecard.drift import DriftDetector
from onesided.models.scorecard.fitted import FittedScorecard


@runtime_checkable
class MonitoredModel(UncertainModel, Protocol):
    """A built-in model with a drift detector. FastPLOT probes the segments that the detector is unsure of."""

    @property
    def card(self) -> FittedScorecard: ...

    @property
    def detector(self) -> DriftDetector: ...
