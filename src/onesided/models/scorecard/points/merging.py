"""Coarse classing: a fitted scorecard's fine bins are merged until the data support each step between them.

This is backward elimination on the fit's Gaussian posterior. The weakest step of the whole scorecard is set to 0, and
the posterior is conditioned on that, so that columns which move with its column take over what it told. The fine model
stays underneath, since exploring needs its doubts.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from onesided.data.cases import Cases
from onesided.models import laplace
from onesided.models.dated import DatedRows, labels_for
from onesided.models.scorecard.basis import Basis
from onesided.models.scorecard.fitted import FittedScorecard
from onesided.utils.arrays import Flags, Floats, Integers, expit

# How many standard deviations from 0 a difference must be. A run is a stretch of steps that go the same way.
_SUPPORT = 2.0  # Between two categories, or from one end of a run to the other.
_SUPPORT_AT_A_TURN = 3.0  # For a run before or after which the points turn round.
_SUPPORT_IN_A_RUN = 0.5  # For one step of a run that has its support. Asking for 2 doubled the loss on a young book.
_UNTRIED_SHARE, _UNTRIED_RATIO = 0.01, 0.25
"""A bin is untried if it has at least this share of the applicants, and under this ratio of that among the outcomes."""


@dataclass(frozen=True, eq=False)
class Classing:
    """How the fine bins are merged, and what each held at the fit. Each array has an entry per fine bin.

    Attributes:
        merged: A fine bin that stands for the merged one which it belongs to.
        correction: How far the merging has moved its effect from the mean of that merged bin's.
        cases: How many accepted cases it held.
        good, bad: The weights of its labels. An open case counts as good as far as it has aged.
    """

    merged: Integers
    correction: Floats
    cases: Floats
    good: Floats
    bad: Floats

    @classmethod
    def of(
        cls,
        scorecard: FittedScorecard,
        rows: DatedRows,
        applicants: Cases,
        by_hand: Collection[str],
        ordered: Mapping[str, int],
    ) -> "Classing":
        """Merge the bins of all columns but those set `by_hand`.

        Args:
            ordered: For each text column that has an order, how many of its first bins are in that order.
        """
        basis = scorecard.layout.basis
        logit = scorecard.usual_logits(rows.cases) if len(rows) else np.empty(0)
        target, weight = labels_for(rows.target, rows.by_age, expit(-logit))
        weight = weight * rows.weight
        cases, good, bad = _totals(
            scorecard, rows.cases, np.array([rows.weight, weight * target, weight * (1 - target)])
        )
        (applied,) = _totals(scorecard, applicants, np.ones((1, len(applicants))))
        known = (good + bad) / max(weight.sum(), 1e-9)
        applied = applied / max(len(applicants), 1)
        untried = (applied >= _UNTRIED_SHARE) & (known < _UNTRIED_RATIO * applied)

        fine = _Bins(scorecard, _covariance_by_outcomes(scorecard, rows, logit), untried)
        before = fine.effect.copy()
        columns = [j for j, name in enumerate(basis.names) if name not in by_hand]
        fine.merge([fine.chain(j, ordered.get(basis.names[j])) for j in columns])
        # A column's last bin is for empty cells or other values. It is merged only if the rest is one bin.
        spans = [(basis.starts[j], basis.starts[j + 1] - 1) for j in columns]
        whole = [(first, last) for first, last in spans if len(set(fine.merged[first:last])) == 1]
        fine.merge([_Chain([first, last], is_ordered=False) for first, last in whole])

        classing = cls(fine.merged, np.zeros(len(before)), cases, good, bad)
        change = fine.effect - classing.effects(before)
        change -= classing.column_means(change, basis)
        return replace(classing, correction=change)

    @property
    def weight(self) -> Floats:
        """Each fine bin's weight in a mean."""
        return np.asarray(self.cases + 0.5)

    def column_means(self, effects: Floats, basis: Basis) -> Floats:
        """Give each fine bin the mean of its column's effects over the accepted cases."""
        return _means(effects, basis.owners[: len(effects)], self.weight)

    def effects(self, fine: Floats) -> Floats:
        """Turn the effects of the fine bins into those of the merged ones. Between fits, the fine ones move."""
        return _means(fine + self.correction, self.merged, self.weight)


def _means(values: Floats, group: Integers, weight: Floats) -> Floats:
    return np.asarray(np.bincount(group, weight * values)[group] / np.bincount(group, weight)[group])


class _Chain(NamedTuple):
    """Bins of one column, of which only neighbours may be merged."""

    bins: list[int]
    is_ordered: bool


class _Bins:
    """The posterior of the fine bins' effects, which `merge` changes."""

    def __init__(self, scorecard: FittedScorecard, covariance: Floats, untried: Flags) -> None:
        basis = scorecard.layout.basis
        count = basis.starts[-1]
        features = np.eye(count)
        for j, (first, stop) in enumerate(pairwise(basis.starts[: len(basis.schema.numeric) + 1])):
            features[first:stop, first:stop] = _features_of_bins(basis, j)
        self.basis = basis
        self.untried = untried
        self.effect = features @ scorecard.posterior.weights[:count]
        self.covariance = features @ covariance[:count, :count] @ features.T
        self.merged = np.arange(count)

    def chain(self, j: int, ordered: int | None) -> _Chain:
        """Put a column's bins in order, but for the last. Categories without an order go by their effects."""
        bins = np.arange(self.basis.starts[j], self.basis.starts[j + 1] - 1)
        if j < len(self.basis.schema.numeric) or ordered is not None:
            return _Chain(bins[:ordered].tolist(), is_ordered=True)
        return _Chain(bins[np.lexsort((self.effect[bins], self.untried[bins]))].tolist(), is_ordered=False)

    def merge(self, chains: list[_Chain]) -> None:
        """Merge the neighbours with the weakest step, until every step has enough support.

        An untried bin is not merged with a tried one, so that it does not borrow points that it has not earned.
        """
        links = [(*pair, chain.is_ordered) for chain in chains for pair in pairwise(chain.bins)]
        lower, upper, is_ordered = np.array(links, dtype=np.intp).reshape(-1, 3).T
        while len(lower):
            support = self._support(lower, upper, is_ordered == 1)
            weakest = support.argmin()
            if support[weakest] >= 1:
                return
            step, variance = self._steps(lower, upper)
            with_step = self.covariance[upper[weakest]] - self.covariance[lower[weakest]]
            self.effect -= with_step * step[weakest] / variance[weakest]
            self.covariance -= np.outer(with_step, with_step / variance[weakest])
            self.merged[self.merged == self.merged[upper[weakest]]] = self.merged[lower[weakest]]
            lower, upper, is_ordered = (np.delete(each, weakest) for each in (lower, upper, is_ordered))

    def _steps(self, lower: Integers, upper: Integers) -> tuple[Floats, Floats]:
        """The differences between these bins' effects, and their variances."""
        variance = self.covariance[upper, upper] + self.covariance[lower, lower] - 2 * self.covariance[upper, lower]
        return self.effect[upper] - self.effect[lower], variance.clip(min=1e-12)

    def _support(self, lower: Integers, upper: Integers, is_ordered: Flags) -> Floats:
        """Each step's support, over that which it needs. It is below 1 for all steps of a run that lacks its own."""
        step, variance = self._steps(lower, upper)
        deviations = abs(step) / np.sqrt(variance)
        support = deviations / np.where(is_ordered, _SUPPORT_IN_A_RUN, _SUPPORT)

        same_column = self.basis.owners[lower[1:]] == self.basis.owners[lower[:-1]]
        turns = same_column & (step[1:] * step[:-1] < 0) & is_ordered[1:]
        starts_run = np.r_[True, turns | ~same_column]
        ends_run = np.r_[starts_run[1:], True]
        rise, variance = self._steps(lower[starts_run], upper[ends_run])
        at_a_turn = np.r_[False, turns][starts_run] | np.r_[turns, False][ends_run]
        is_weak = abs(rise) < np.sqrt(variance) * np.where(at_a_turn, _SUPPORT_AT_A_TURN, _SUPPORT)
        in_weak_run = is_weak[starts_run.cumsum() - 1]
        support = np.where(in_weak_run, np.minimum(support, deviations / (1 + deviations)), support)
        return np.where(self.untried[lower] == self.untried[upper], support, np.inf)


def _covariance_by_outcomes(scorecard: FittedScorecard, rows: DatedRows, logit: Floats) -> Floats:
    """The weights' covariance by the outcomes and the prior alone.

    The scorecard's own also holds its doubt whether all effects have lately drifted, under which no step would be sure.
    """
    _, information = rows.gradient(logit)
    width = len(scorecard.penalty)
    precision = np.diag(scorecard.penalty.astype(float))
    for span in laplace.spans(len(rows)):
        features, _ = scorecard.layout.expand(rows.cases[span])
        precision += laplace.gram(features[:, :width], information[span])
    return np.linalg.inv(precision)


def _features_of_bins(basis: Basis, j: int) -> Floats:
    """The features of the numeric column j, with a row for a case in each of its bins."""
    first, stop = basis.starts[j : j + 2]
    inputs = np.tile(basis.starts[:-1].astype(float), (stop - first, 1))
    inputs[:, j] = np.r_[basis.knots[first : stop - 1], np.nan]
    return basis.expand_inputs(inputs)[0][:, first:stop].astype(float)


def _totals(scorecard: FittedScorecard, cases: Cases, weights: Floats) -> Floats:
    """Add up each row of `weights` by fine bin."""
    basis = scorecard.layout.basis
    columns = len(basis.names)
    totals = np.zeros((len(weights), basis.starts[-1]))
    for span in laplace.spans(len(cases)):
        bins = scorecard.layout.bins(cases[span])[:, :columns].ravel()
        for total, weight in zip(totals, weights, strict=True):
            total += np.bincount(bins, np.repeat(weight[span], columns), len(total))
    return totals


def rising(values: Floats, weight: Floats) -> Floats:
    """The nearest sequence that never falls, in weighted least squares: isotonic regression, by its max-min formula.

    >>> rising(np.array([1.0, 3.0, 2.0]), np.ones(3)).tolist()
    [1.0, 2.5, 2.5]
    """
    totals = np.r_[0, (weight * values).cumsum()]
    weights = np.r_[0, weight.cumsum()]

    def least_mean(start: int, through: int) -> float:
        return float(((totals[through + 1 :] - totals[start]) / (weights[through + 1 :] - weights[start])).min())

    return np.array([max(least_mean(start, i) for start in range(i + 1)) for i in range(len(values))])
