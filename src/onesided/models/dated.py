"""Training rows with dates and open cases. Every model's fit starts from these."""

from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from onesided.models.protocols import Context, IncrementalModel, TrainingRows
from onesided.utils.arrays import Flags, Floats, Rows, thinned
from onesided.utils.compiled import compiled

_MIN_DATES = 5
"""With fewer distinct dates than this, the order of the cases says more about time than their dates do."""


@dataclass(frozen=True, eq=False)
class DatedRows(TrainingRows):
    """Accepted cases with their dates. A target of 1 means only that a case has not turned bad so far.

    For a case with risk q, the likelihood is q if it is bad. Otherwise it is 1 - q + q r, where r is its `odds_ratio`.

    Attributes:
        at: When each was decided, in days since 1970; NaN if that is unknown.
        by_age: The factor by which each case's age multiplies its odds of ending bad. It is 0 once the case has ended,
            and 1 for an open case whose age says nothing.
        maturity: The longest wait for its outcome, in days; infinite if that is unknown.
        shown: F(the case's age), where F(t) is the share of bad outcomes that show by age t; 1 where that is unknown.
        earliness: For a dated bad outcome, ln(F(the case's age) / F(its age when it turned bad)). Otherwise 0.
        evidence: How many times likelier each case's early signals are if it will end bad; 1 if it has none.
        strength: The share of what is still unknown of a case that such signals usually reveal.
        shift: How far each row's logit was moved by a spell of its segment. The likelihood adds this to any logit.
        now: The time for which the model is wanted.
        ageing: Whether these are a whole book with its open cases, and not only the cases that have ended.
    """

    at: Floats
    by_age: Floats
    maturity: Floats
    shown: Floats
    earliness: Floats
    evidence: Floats
    strength: Floats
    shift: Floats
    now: float
    ageing: bool = False

    @classmethod
    def of(cls, rows: TrainingRows, at: Floats | None = None, now: float = np.nan) -> "DatedRows":
        """Add dates to rows whose labels are all final."""
        if isinstance(rows, DatedRows):
            return rows
        at = np.full(len(rows), np.nan) if at is None else at
        zeros = np.zeros(len(rows))
        ones = np.ones(len(rows))
        return cls(
            rows.cases,
            rows.target,
            rows.weight,
            rows.position,
            at,
            by_age=zeros,
            maturity=np.full(len(rows), np.inf),
            shown=ones,
            earliness=zeros,
            evidence=ones,
            strength=zeros,
            shift=zeros,
            now=now,
        )

    def __getitem__(self, rows: Rows) -> "DatedRows":
        columns = (field.name for field in fields(self) if field.name not in ("now", "ageing"))
        return replace(self, **{name: getattr(self, name)[rows] for name in columns})

    @cached_property
    def known(self) -> Floats:
        """How much of a final label each row is worth: 1 once it has ended, and less while it is open.

        An open case starts at 0, and gains as its age and its early signals reveal how it will end.
        """
        return np.asarray(1 - self.by_age.clip(max=1) * (1 - self.strength))

    @cached_property
    def odds_ratio(self) -> Floats:
        """The factor by which a case's age and signals multiply its odds of ending bad."""
        return self.by_age * self.evidence

    @property
    def dated(self) -> bool:
        """Whether the rows' dates say more about time than their order does."""
        dates = self.at[thinned(self.at, 500)]
        return len(np.unique(dates[~np.isnan(dates)])) >= _MIN_DATES

    def clock(self, decided: int) -> tuple[Floats, float]:
        """Return each row's time and the present time: in days, or else in cases decided since the history."""
        if self.dated:
            first = np.fmin.reduce(self.at, initial=np.nan)
            last = np.fmax.reduce(self.at, initial=self.now)
            return np.nan_to_num(self.at, nan=first), float(last)
        return self.position.astype(float), float(max(decided, self.position.max(initial=0)))

    def log_likelihood(self, logit: Floats) -> float:
        odds = np.exp((logit + self.shift).clip(-30, 30))
        likelihood = (1 - self.target + self.target * (odds + self.odds_ratio)) / (1 + odds)
        return float(self.weight @ np.log(likelihood))

    def gradient(self, logit: Floats) -> tuple[Floats, Floats]:
        """Return the derivative of each row's log likelihood with respect to its logit, and the row's information.

        The information is p (1 - p) for a case that has ended, and a fraction of that for an open one.
        """
        return _gradient(logit + self.shift, self.target, self.weight, self.known, self.odds_ratio)


class DatedModel(IncrementalModel):
    """A model that learns from `DatedRows` as they are, and so needs only one fit for a book with open cases."""

    @abstractmethod
    def updated(self, rows: DatedRows, context: Context, *, with_level: bool = True) -> Self | None:
        """Bring the model up to date cheaply, or return None if that needs a full fit.

        `rows` are those of its last fit, aged, and then any newer ones. Unless `with_level`, the book's level is kept,
        and only the shifts of its segments are updated.
        """

    @abstractmethod
    def thinned(self, stays: Flags) -> Self:
        """Return the same model for a book of which only these rows are left."""

    @property
    @abstractmethod
    def present(self) -> Any:
        """All that `updated` changes, as a small value that can be stored."""

    @abstractmethod
    def at(self, present: Any) -> Self:
        """Return the model with this `present`."""


def labels_for(target: Floats, odds_ratio: Floats, risk: Floats | float) -> tuple[Floats, Floats]:
    """Return targets and weights under which the log loss has the gradient of the open cases' true likelihood.

    Take an open case with risk q and odds ratio r, so that its likelihood is 1 - q + q r. If r is below 1, it is a good
    label of weight (1 - r) (1 - q) / (1 - q + q r). Otherwise it is a bad label of weight (r - 1) q / (1 - q + q r).

    >>> target, weight = labels_for(np.ones(4), odds_ratio=np.array([0, 0.5, 1, 3]), risk=0.5)
    >>> target.tolist(), weight.round(3).tolist()
    ([1.0, 1.0, 1.0, 0.0], [1.0, 0.333, 0.0, 0.5])
    """
    risk = np.minimum(risk, 0.99)
    looks_bad = odds_ratio > 1
    likelihood = 1 - risk + risk * odds_ratio
    weight = abs(1 - odds_ratio) * np.where(looks_bad, risk, 1 - risk) / likelihood
    return target * ~looks_bad, np.where(target == 1, weight, 1.0)


@compiled
def _gradient(
    logit: Floats, target: Floats, weight: Floats, known: Floats, odds_ratio: Floats
) -> tuple[Floats, Floats]:
    slope = np.empty(len(logit))
    information = np.empty(len(logit))
    for i in range(len(logit)):
        odds = np.exp(min(max(logit[i], -30.0), 30.0))
        p = odds / (1 + odds)
        label_share = 1 - target[i] + target[i] * known[i] * odds / (odds + max(1 - known[i], 0.0))
        slope[i] = weight[i] * (target[i] * odds / (odds + odds_ratio[i]) - p)
        information[i] = weight[i] * label_share * max(p * (1 - p), 1e-4)
    return slope, information
