"""What FastPLOT keeps beside its model."""

from dataclasses import dataclass, replace

import numpy as np

from onesided._base.archive import storable
from onesided._base.arrays import Floats, thinned
from onesided.models import laplace
from onesided.models.protocols import TrainingRows, UncertainModel
from onesided.models.scorecard import Scorecard
from onesided.policies.core.outlook import Outlook
from onesided.policies.core.portfolio import Status
from onesided.policies.fast_plot.pending import Pending, covariance_after
from onesided.policies.fast_plot.probing import Probes
from onesided.tables.cases import Cases

_GLIMPSE = 512


@storable
@dataclass(frozen=True, eq=False)
class Memory:
    """A scorecard has `probes` to get it out of a rut. Any other model has `ideal` for that.

    Attributes:
        ideal: The covariance as it would be had every case seen been labelled, times the number seen.
    """

    pending: Pending
    probes: Probes | None = None
    ideal: Floats | None = None

    @classmethod
    def of(cls, model: UncertainModel, outlook: Outlook) -> "Memory":
        """For a model that has just been fitted, as if nothing were pending."""
        pending, context = Pending.none(model.covariance()), outlook.context
        if isinstance(model, Scorecard):
            return cls(pending, probes=Probes.of(model.card, model.watch, outlook.rows, context))
        # A sample stands in for the cases that have no label, each as informative as one at the break-even.
        cases = context.sample[thinned(context.sample, _GLIMPSE)]
        each = (outlook.seen - outlook.labels) / len(cases) * laplace.curvature(np.array([context.typical_threshold]))
        weight = each / laplace.curvature(model.logit(cases))
        return cls(pending, ideal=covariance_after(model, cases, weight) * outlook.seen)

    def recounted(self, model: UncertainModel, outlook: Outlook) -> "Memory":
        """With just the outlook's pending cases."""
        probes = self.probes and replace(self.probes, awaited=np.zeros_like(self.probes.awaited))
        if not (len(outlook.pending) if outlook.weighing else outlook.counts[Status.PENDING]):
            return Memory(Pending.none(model.covariance()), probes, self.ideal)
        rows = outlook.pending
        pending = Pending.none(covariance_after(model, rows.cases, rows.weight))
        return Memory(pending, _awaiting(probes, model, rows.cases, +1), self.ideal)

    def after(self, model: UncertainModel, reported: TrainingRows) -> "Memory":
        """After some pending cases have reported. `pending` has counted on their labels all along."""
        return replace(self, probes=_awaiting(self.probes, model, reported.cases, -1))


def _awaiting(probes: Probes | None, model: UncertainModel, cases: Cases, sign: int) -> Probes | None:
    if probes and isinstance(model, Scorecard):
        for span in laplace.spans(len(cases)):
            reading = model.card.read(cases[span])
            probes = probes.awaiting(model.watch, reading.bins, reading.logit, sign)
    return probes
