"""What FastPLOT keeps beside its model."""

from dataclasses import dataclass

from onesided.policies.fast_plot.pending import PendingCovariance
from onesided.policies.fast_plot.probing import Probes
from onesided.policies.fast_plot.value import InformationValue
from onesided.utils.arrays import Floats


@dataclass(frozen=True, eq=False)
class Memory:
    """The covariance that the pending outcomes will leave, and what each of the two rules needs besides.

    Attributes:
        probes, value: For the `InformationRule`.
        ideal: For the `PseudoLabelRule`.
    """

    pending: PendingCovariance
    probes: Probes | None = None
    ideal: Floats | None = None
    value: InformationValue | None = None
