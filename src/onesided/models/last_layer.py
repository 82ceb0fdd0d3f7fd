"""A network whose output layer is a Bayesian logistic regression, and so has a variance."""

from dataclasses import dataclass, replace

import numpy as np

from onesided.data.cases import Cases
from onesided.models import laplace
from onesided.models.network import Network
from onesided.models.protocols import Context, IncrementalModel, TrainingRows
from onesided.utils.arrays import Floats

_EPOCHS = 5
_LAYER_SD = _INTERCEPT_SD = 3.0  # The prior's standard deviations, in logits.


@dataclass(frozen=True, eq=False)
class LastLayer(IncrementalModel):
    """A Bayesian regression on a network's hidden units. `fit` retrains those; `step` moves only the output layer."""

    network: Network
    offset: float = 0.0
    scale: float = 1.0
    posterior: laplace.Posterior | None = None

    def fit(self, rows: TrainingRows, context: Context) -> "LastLayer":
        # Fits are rare, so each makes up for the steps that a fit after every batch would have taken.
        steps = max(self.network.steps, _EPOCHS * len(rows) // self.network.minibatch)
        longer = replace(self.network, steps=steps)
        trained = longer.fit(rows, context) if len(rows) else self.network.drawn(context)
        network = replace(trained, steps=self.network.steps)
        # The units' scale is arbitrary. Dividing it out makes the prior say the same about every network.
        typical_norm = np.sqrt(np.mean(network.hidden_units(context.sample) ** 2) * network.hidden)
        model = LastLayer(network, context.typical_threshold, _LAYER_SD / max(float(typical_norm), 1e-6))
        chunks = [(span, model.basis(rows.cases[span])) for span in laplace.spans(len(rows))]
        posterior, _, _ = laplace.fit(
            lambda: chunks,
            laplace.Labels(rows.target, rows.weight),
            offset=rows.cases.prior_or(model.offset),
            start=np.full(len(rows), rows.cases.prior_or(model.offset)),
            penalty=np.r_[np.ones(network.hidden), _INTERCEPT_SD**-2],
        )
        return replace(model, posterior=posterior)

    def step(self, rows: TrainingRows) -> "LastLayer":
        assert self.posterior is not None
        posterior = self.posterior.after(self.basis(rows.cases), self.logit(rows.cases), rows.target, rows.weight)
        return replace(self, posterior=posterior)

    def logit(self, cases: Cases) -> Floats:
        assert self.posterior is not None
        return np.add(self.basis(cases) @ self.posterior.weights, cases.prior_or(self.offset), dtype=float)

    def basis(self, cases: Cases) -> Floats:
        units = self.network.hidden_units(cases) * self.scale
        intercept = np.ones(len(cases), np.float32)
        return np.column_stack([units, intercept])

    def covariance(self) -> Floats:
        assert self.posterior is not None
        return self.posterior.covariance
