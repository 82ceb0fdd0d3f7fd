"""What FastPLOT keeps beside its model."""

from dataclasses import dataclass

from onesided.policies.fast_plot.pending import PendingCovariance
from onesided.policies.fast_plot.probing import Probes
from onesided.policies.fast_plot.value import InformationValue
from onesided.utils.arrays import Floats


@dataclass(frozen=True, eq=False)
class Memory:
    """The state that FastPLOT's rule carries from one block of cases to the next.

    Attributes:
        pending: The posterior covariance of the weights, as it will be once the pending cases have reported.
        probes, value: Only for the `InformationRule`: its hypotheses of change, and its value of information.
        ideal: Only for the `PseudoLabelRule`: the covariance had every case seen been labelled, times their number.
    """

    pending: PendingCovariance
    probes: Probes | None = None
    ideal: Floats | None = None
    value: InformationValue | None = None
