"""What FastPLOT keeps beside its model."""

from dataclasses import dataclass, replace

import numpy as np

from onesided.data.cases import Cases
from onesided.models import laplace
from onesided.models.protocols import TrainingRows, UncertainModel
from onesided.models.scorecard.monitored import MonitoredModel
from onesided.policies.fast_plot.pending import PendingCovariance, covariance_after
from onesided.policies.fast_plot.probing import Probes
from onesided.policies.fast_plot.tuning import RuleTuning
from onesided.policies.fast_plot.value import InformationValue
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import Status
from onesided.utils.arrays import Floats, thinned

_SAMPLE_ROWS, _MAX_PENDING = 512, 2500


@dataclass(frozen=True, eq=False)
class Memory:
    """The covariance after pending outcomes, and what drives retries: `probes` if a `MonitoredModel`, else `ideal`.

    Attributes:
        ideal: The covariance as it would be had every case seen been labelled, times the number seen.
        value: For a `MonitoredModel`, what an outcome is worth.
    """

    pending: PendingCovariance
    probes: Probes | None = None
    ideal: Floats | None = None
    value: InformationValue | None = None

    @classmethod
    def of(cls, model: UncertainModel, snapshot: TrainingSnapshot, tuning: RuleTuning) -> "Memory":
        """Build the memory for a model that has just been fitted, as if nothing were pending."""
        pending, context = PendingCovariance.none(model.covariance()), snapshot.context
        if isinstance(model, MonitoredModel):
            return cls(pending, probes=Probes.of(model.card, model.detector, snapshot.rows, context, tuning))
        # A sample stands in for the cases that have no label, each as informative as one at the break-even.
        cases = context.sample[thinned(context.sample, _SAMPLE_ROWS)]
        each = (
            (snapshot.seen - snapshot.labels)
            / max(len(cases), 1)
            * laplace.curvature(np.array([context.typical_threshold]))
        )
        weight = each / laplace.curvature(model.logit(cases))
        return cls(pending, ideal=covariance_after(model, cases, weight) * snapshot.seen)

    def recounted(self, model: UncertainModel, snapshot: TrainingSnapshot) -> "Memory":
        """Return this memory with the pending cases counted anew from the snapshot."""
        probes = self.probes and replace(self.probes, awaited=np.zeros_like(self.probes.awaited))
        if not (len(snapshot.pending) if snapshot.weights else snapshot.counts[Status.PENDING]):
            return Memory(PendingCovariance.none(model.covariance()), probes, self.ideal, self.value)
        rows = snapshot.pending
        if snapshot.weights:  # Most of a book may be open, and a sample of that will do.
            rows = rows[some := thinned(rows, _MAX_PENDING)]
            rows = replace(rows, weight=rows.weight * some.step)
        pending = PendingCovariance.none(covariance_after(model, rows.cases, rows.weight))
        return Memory(pending, _awaiting(probes, model, rows.cases, +1), self.ideal, self.value)

    def after(self, model: UncertainModel, reported: TrainingRows) -> "Memory":
        """Remove reported cases from the probes' awaited evidence. `pending` already allows for their labels."""
        return replace(self, probes=_awaiting(self.probes, model, reported.cases, -1))


def _awaiting(probes: Probes | None, model: UncertainModel, cases: Cases, sign: int) -> Probes | None:
    if probes and isinstance(model, MonitoredModel):
        for span in laplace.spans(len(cases)):
            scores = model.card.read(cases[span])
            probes = probes.awaiting(model.detector, scores.bins, scores.logit, sign)
    return probes
