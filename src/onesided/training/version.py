"""A fitted model with its number, and what it was trained on."""

from dataclasses import dataclass

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.models.laplace import spans
from onesided.models.protocols import Model
from onesided.utils.arrays import Floats


@dataclass(frozen=True, eq=False)
class ModelVersion:
    """A value that never changes. Scoring with it reads nothing outside it.

    Attributes:
        number: Counts from 1, and rises whenever the model learns.
        labels, seen, features: How many labels and cases there were at the last full fit, and in which columns.
        trained_at: The policy's time then.
    """

    number: int
    model: Model
    labels: int
    seen: int
    features: Schema
    trained_at: float = np.nan

    def updated(self, model: Model) -> "ModelVersion":
        """The next version, for a model that has learned without a full fit."""
        return ModelVersion(self.number + 1, model, self.labels, self.seen, self.features, self.trained_at)


def estimate(model: Model | None, cases: Cases, default: float = 0.0) -> Floats:
    """Score cases in chunks, so that memory stays bounded. With no model, the logit is the prior or else `default`."""
    if model is None or not len(cases):
        return np.full(len(cases), cases.prior_or(default))
    pieces = spans(len(cases))
    return np.concatenate([model.logit(cases[rows]) for rows in pieces]) if len(pieces) > 1 else model.logit(cases)
