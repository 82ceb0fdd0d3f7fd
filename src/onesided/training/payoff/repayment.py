"""How a book's loans end: at which ages, and with how much recovered."""

from dataclasses import dataclass

import numpy as np

from onesided.utils.arrays import Floats, Integers

# What is assumed until the book shows otherwise.
USUAL_RECOVERY = 0.2
USUAL_LAG = 3.0
_REPAID_EARLY_A_MONTH = 0.01
_EARLINESS_OF_DEFAULTS = 1.5
"""The share of defaults that pay a share s of their instalments or more is (1 - s) to this power."""

SHARES_OF_TERM = np.r_[np.linspace(0, 1, 61), 1.05, 1.1, 1.2, 1.35, 1.5, 2, 3, 5, 10]
"""The grid of ages, as multiples of the term, on which the distributions of repayments and defaults are held."""
_STRATA, _POINTS_IN_A_STRATUM = 12, 40
_USUAL_TERMS = (1.0, 3.0, 6.0, 12.0, 24.0, 36.0, 48.0, 60.0, 120.0, 240.0, 360.0)


@dataclass(frozen=True, eq=False)
class Repayment:
    """The ages at which loans end, for each of a few terms. A loan of another term is like those of the nearest one.

    Attributes:
        terms: In months, rising.
        repaid_at, failed_at: A row for each term. The loans that end good, or bad, are split by their age at the end
            into groups of equal size. These are the groups' mean ages, as shares of the term.
        lag: The months from a loan's last instalment until its default shows.
        recovery: The share of a defaulted loan's balance that comes back.
    """

    terms: Floats
    repaid_at: Floats
    failed_at: Floats
    lag: float
    recovery: float

    @classmethod
    def usual(cls, recovery: float) -> "Repayment":
        """What is assumed of a book that has shown nothing yet."""
        repaid_at = [mean_ages(usually_repaid(term), last=1.0) for term in _USUAL_TERMS]
        failed_at = [mean_ages(usually_failed(term, USUAL_LAG)) for term in _USUAL_TERMS]
        return cls(np.array(_USUAL_TERMS), np.array(repaid_at), np.array(failed_at), USUAL_LAG, recovery)

    def ages(self, term: Floats) -> tuple[Floats, Floats]:
        """For a column of terms, a row of equally likely ages at a good ending, and one at a bad ending."""
        row = nearest(self.terms, term[:, 0])
        return term * self.repaid_at[row], term * self.failed_at[row]


def ages_after(ages: Floats, age: Floats) -> Floats:
    """Turn each row of rising, equally likely ages at an ending into such a row for a loan that has lasted until `age`.

    >>> ages_after(np.array([[10.0, 20, 30, 40]]), np.array([[25.0]])).tolist()
    [[30.0, 30.0, 40.0, 40.0]]
    """
    count = ages.shape[1]
    passed = (ages < age).sum(axis=1, keepdims=True)
    later = passed + (np.arange(count) + 0.5) * (count - passed) // count
    return np.maximum(np.take_along_axis(ages, later.astype(int).clip(max=count - 1), axis=1), age)


def boundaries(terms: Floats) -> Floats:
    """The geometric midpoints of the ascending `terms`, at which the nearest term changes."""
    return np.sqrt(terms[1:] * terms[:-1])


def nearest(terms: Floats, term: Floats) -> Integers:
    return boundaries(terms).searchsorted(term)


def usually_repaid(term: float) -> Floats:
    """Of the loans that end good, the share that is assumed to be repaid early by each of the `SHARES_OF_TERM`."""
    return np.asarray(1 - (1 - _REPAID_EARLY_A_MONTH) ** (term * SHARES_OF_TERM))


def usually_failed(term: float, lag: float) -> Floats:
    """Of the loans that end bad, the share that is assumed to show by each of the `SHARES_OF_TERM`."""
    paid = (SHARES_OF_TERM - lag / term).clip(0, 1)
    return np.asarray(1 - (1 - paid) ** _EARLINESS_OF_DEFAULTS)


def mean_ages(ended: Floats, last: float = np.inf) -> Floats:
    """Summarise a distribution of ages by the means of `_STRATA` equally likely groups, as shares of the term.

    `ended` is its distribution function at `SHARES_OF_TERM`. Ages are capped at `last`.
    """
    points = _STRATA * _POINTS_IN_A_STRATUM
    probabilities = (np.arange(points) + 0.5) / points
    ages = np.interp(probabilities, ended, SHARES_OF_TERM)
    return np.asarray(ages.clip(max=last).reshape(_STRATA, -1).mean(axis=1))
