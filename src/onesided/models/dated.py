"""Training rows with dates and open cases, for a model that deals with those itself."""

from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from onesided.models.incremental import IncrementalModel
from onesided.models.protocols import Context, TrainingRows
from onesided.utils.arrays import Floats, Rows, expit, thinned
from onesided.utils.compiled import compiled

_MIN_DATES = 5
"""With fewer distinct dates than this, the order of the cases says more about time than their dates do."""


@dataclass(frozen=True, eq=False)
class DatedRows(TrainingRows):
    """With a maturity these are all accepted cases, and a target of 1 means only that a case has not turned bad yet.

    For a case with risk q, the likelihood is q if it is bad. Otherwise it is 1 - q + q (1 - F) r, where F is `shown`
    and r is `evidence`. Without signals that is 1 - q F.

    Attributes:
        at: When each was decided, in days since 1970; NaN if that is unknown.
        shown: The share of bad outcomes that show by each case's age. It is 1 for a label that is final.
        age, delay: How old each case is, and how long a bad one took to show, as shares of its maturity. They are
            NaN where unknown, and without a maturity.
        evidence: How many times likelier each case's early signals are if it will end bad; 1 if it has none.
        strength: The share of what is still unknown of a case that such signals usually reveal.
        now: The time for which the model is wanted.
    """

    at: Floats
    shown: Floats
    age: Floats
    delay: Floats
    evidence: Floats
    strength: Floats
    now: float

    @classmethod
    def of(cls, rows: TrainingRows, at: Floats | None = None, now: float = np.nan) -> "DatedRows":
        """Add dates to rows whose labels are all final."""
        if isinstance(rows, DatedRows):
            return rows
        unknown, ones = np.full(len(rows), np.nan), np.ones(len(rows))
        labels = (rows.cases, rows.target, rows.weight, rows.position)
        return cls(*labels, unknown if at is None else at, ones, unknown, unknown, ones, 0 * ones, now)

    def __getitem__(self, rows: Rows) -> "DatedRows":
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self) if f.name != "now"})

    @property
    def ageing(self) -> bool:
        """Whether these are a whole book with its open cases, and not only labels."""
        return bool(np.isfinite(self.age).any())

    @cached_property
    def known(self) -> Floats:
        """How much of a final label each row is worth, by its age and its signals."""
        return self.shown + (1 - self.shown) * self.strength

    @cached_property
    def odds_ratio(self) -> Floats:
        """The factor by which a case's age and signals multiply its odds of being bad."""
        return (1 - self.shown) * self.evidence

    def clock(self, decided: int) -> tuple[Floats, float]:
        """Return each row's time and the present time: in days, or else in cases decided since the history."""
        first, last = np.fmin.reduce(self.at, initial=np.nan), np.fmax.reduce(self.at, initial=self.now)
        if len(np.unique(self.at[thinned(self.at, 500)])) >= _MIN_DATES:
            return np.nan_to_num(self.at, nan=first), float(last)
        return self.position.astype(float), float(max(decided, self.position.max(initial=0)))

    def log_likelihood(self, logit: Floats) -> float:
        odds = np.exp(logit.clip(-30, 30))
        return float(self.weight @ np.log((1 - self.target + self.target * (odds + self.odds_ratio)) / (1 + odds)))

    def gradient(self, logit: Floats) -> tuple[Floats, Floats]:
        """Return the slope of each row's log likelihood at these logits, and the information in the row."""
        return _gradient(logit, self.target, self.weight, self.known, self.odds_ratio)

    def as_labels(self, logit: Floats) -> TrainingRows:
        """Plain labels, weighted so that they pull on a model with these logits as the open cases' ages do."""
        weight = self.weight * np.where(self.target == 1, good_weight(self.shown, expit(-logit)), 1)
        return TrainingRows(self.cases, self.target, weight, self.position)


class DatedModel(IncrementalModel):
    """A model that is given `DatedRows`, and so needs only one fit for a book with open cases."""

    @abstractmethod
    def updated(self, rows: DatedRows, context: Context) -> Self:
        """Bring the model up to date cheaply. `rows` are those of its last fit, aged, and then any newer ones."""

    @property
    @abstractmethod
    def level(self) -> tuple[float, float]:
        """The mean and the variance of the book's level, in logits. They are all that `updated` changes."""

    @abstractmethod
    def at_level(self, mean: float, variance: float) -> Self:
        """Return the model moved to this `level`."""


def good_weight(shown: Floats, p_bad: Floats | float) -> Floats:
    """Return F (1 - q) / (1 - q F), the weight as a good label of a case that has not turned bad yet.

    F is `shown` and q is `p_bad`. The weighted log loss then has the same gradient as the true loss, -ln(1 - q F).

    >>> good_weight(np.array([0, 0.5, 1]), 0.5).round(3).tolist()
    [0.0, 0.333, 1.0]
    """
    p_bad = np.minimum(p_bad, 0.99)
    return np.asarray(shown * (1 - p_bad) / (1 - p_bad * shown))


@compiled
def _gradient(
    logit: Floats, target: Floats, weight: Floats, known: Floats, odds_ratio: Floats
) -> tuple[Floats, Floats]:
    slope, information = np.empty(len(logit)), np.empty(len(logit))
    for i in range(len(logit)):
        odds = np.exp(min(max(logit[i], -30.0), 30.0))
        p = odds / (1 + odds)
        counts = 1 - target[i] + target[i] * known[i] * odds / (odds + max(1 - known[i], 0.0))
        slope[i] = weight[i] * (target[i] * odds / (odds + odds_ratio[i]) - p)
        information[i] = weight[i] * counts * max(p * (1 - p), 1e-4)
    return slope, information
