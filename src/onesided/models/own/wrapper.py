"""A user's own model, held so that it is checked, and can be saved without its code."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

import numpy as np

from onesided.data.cases import Cases
from onesided.models.protocols import Context, Model, TrainingRows, UncertainModel
from onesided.utils.arrays import Floats
from onesided.utils.errors import InputError

_PRIOR_LABELS = 200
_T = TypeVar("_T", Cases, TrainingRows)


def _copied(rows: _T) -> _T:
    """Copy the rows, so that user code that works in place cannot alter the stored cases."""
    return rows[np.arange(len(rows))]


def checked_logit(answer: Any, count: int, model: str) -> Floats:
    """Check the logits that a user's model gave for `count` cases, and clip them to a finite range."""
    logit = np.asarray(answer, dtype=float)
    if logit.shape != (count,) or np.isnan(logit).any():
        raise InputError(
            f"{model}.logit must give one number per case and no NaN, but for {count} cases it gave shape "
            f"{logit.shape} with {np.isnan(logit).sum()} NaN."
        )
    # A model that has seen one class only may well answer with a probability of 0 or 1.
    return logit.clip(-30, 30)


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The arguments of one call of `fit`, kept so that the fit can be repeated."""

    rows: TrainingRows
    seed: int
    sample: Cases
    rejected: Cases
    typical_threshold: float
    position: int
    seen: int
    rejections: int
    prior_labels: float
    """With this many labels, the model and the policy's `prior` count equally."""

    def fit(self, model: Model) -> Model:
        rng = np.random.default_rng(self.seed)
        context = Context(
            rng,
            _copied(self.sample),
            _copied(self.rejected),
            self.typical_threshold,
            self.position,
            self.seen,
            self.rejections,
        )
        fitted = copy.deepcopy(model).fit(_copied(self.rows), context)
        if not isinstance(fitted, Model):
            raise InputError(f"{type(model).__name__}.fit must return a model, not {fitted!r}.")
        return fitted


@dataclass(frozen=True, eq=False)
class OwnModel:
    """A wrapper for a user's model. Each fit starts from `given`, so repeating the last fit restores it exactly."""

    given: Model
    learned: TrainingData | None = None
    fitted: Model | None = field(default=None, repr=False)

    def fit(self, rows: TrainingRows, context: Context) -> "OwnModel":
        data = TrainingData(
            rows=rows,
            seed=int(context.rng.integers(2**63)),
            sample=context.sample,
            rejected=context.rejected,
            typical_threshold=context.typical_threshold,
            position=context.position,
            seen=context.seen,
            rejections=context.rejections,
            prior_labels=_PRIOR_LABELS,
        )
        return self.restored(data)

    def restored(self, data: TrainingData) -> "OwnModel":
        return replace(self, learned=data, fitted=data.fit(self.given))

    def logit(self, cases: Cases) -> Floats:
        assert self.fitted is not None
        assert self.learned is not None
        logit = checked_logit(self.fitted.logit(_copied(cases)), len(cases), type(self.given).__name__)
        if cases.prior is None:
            return logit
        # Such a model has no offset. It sees the prior as a column, and takes over from it as the labels grow.
        trust = self.learned.prior_labels / (self.learned.prior_labels + self.learned.rows.weight.sum())
        blended = trust * cases.prior + (1 - trust) * logit.clip(-10, 10)
        return np.where(np.isnan(cases.prior), logit, blended)

    def basis(self, cases: Cases) -> Floats:
        return np.asarray(cast(UncertainModel, self.fitted).basis(_copied(cases)), dtype=float)

    def covariance(self) -> Floats:
        return np.asarray(cast(UncertainModel, self.fitted).covariance(), dtype=float)
