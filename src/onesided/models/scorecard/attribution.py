"""Attribution of a scorecard's logit, and of its variance, to the columns."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from onesided.data.cases import PRIOR, Cases
from onesided.models.scorecard.encoding import source_of
from onesided.models.scorecard.fitted import FeatureLayout, FittedScorecard
from onesided.utils.arrays import Floats


@dataclass(frozen=True, eq=False)
class TypicalCase:
    """The mean accepted case, from which contributions are measured.

    Attributes:
        terms: The mean of each feature.
        beyond: The mean of what each column adds to the logit through the trees or the user's prior.
    """

    terms: Floats
    beyond: Floats

    @classmethod
    def of(cls, scorecard: FittedScorecard, accepted: Cases) -> "TypicalCase":
        features = scorecard.layout.expand(accepted)[0]
        count = max(len(accepted), 1)
        beyond = _trees_and_prior(scorecard, accepted)
        return cls(features.sum(axis=0) / count, beyond.sum(axis=0) / count)


def contributions(scorecard: FittedScorecard, typical: TypicalCase, cases: Cases) -> Floats:
    """Return how far each of `cases.names` moves the logit from that of the typical case."""
    features = scorecard.layout.expand(cases)[0]
    by_feature = (features - typical.terms) * scorecard.posterior.weights
    by_column = by_feature @ _column_shares(scorecard.layout)
    by_column[:, : len(typical.beyond)] += _trees_and_prior(scorecard, cases) - typical.beyond
    return _in_order(scorecard, cases, by_column)


def doubts(scorecard: FittedScorecard, typical: TypicalCase, cases: Cases) -> Floats:
    """Return each column's share in the variance of the difference between a case's logit and the typical one."""
    centred = scorecard.layout.expand(cases)[0] - typical.terms
    by_feature = centred * (centred @ scorecard.posterior.covariance)
    by_column = np.maximum(by_feature @ _column_shares(scorecard.layout), 0)
    total = np.maximum(by_column.sum(axis=1, keepdims=True), 1e-30)
    return _in_order(scorecard, cases, by_column / total)


def _columns(layout: FeatureLayout) -> list[str]:
    """The basis's columns, then any other that marks out a segment."""
    segment_columns = [segment.column for segment in layout.segments if segment.column]
    return list(dict.fromkeys([*layout.basis.names, *segment_columns]))


@lru_cache(maxsize=4)
def _column_shares(layout: FeatureLayout) -> Floats:
    """Return the share of each feature (a row) that is credited to each column.

    A product of two columns is split evenly between them. A spell is credited to the column that defines its segment.
    """
    basis = layout.basis
    columns = _columns(layout)
    shares = np.zeros((len(layout), len(columns)))
    first_product = basis.starts[-1]
    shares[np.arange(first_product), basis.owners[:first_product]] = 1
    for factors in basis.pairs.T:
        shares[first_product + np.arange(len(factors)), basis.owners[factors]] += 0.5
    for k, segment in enumerate(layout.segments, layout.shifts.start):
        if segment.column:
            shares[k, columns.index(segment.column)] = 1
    return shares


def _trees_and_prior(scorecard: FittedScorecard, cases: Cases) -> Floats:
    names = scorecard.layout.basis.names
    if scorecard.trees:
        added = scorecard.trees.by_column(scorecard.tree_cells(cases))
    else:
        added = np.zeros((len(cases), len(names)))
    if PRIOR in names:
        added[:, names.index(PRIOR)] += cases.prior_or(scorecard.offset) - scorecard.offset
    return added


def _in_order(scorecard: FittedScorecard, cases: Cases, by_column: Floats) -> Floats:
    """Reorder the model's columns as `cases.names`. A derived column is added to the one that it comes from."""
    place = {name: j for j, name in enumerate(cases.names)}
    destinations = [place[source_of(name)] for name in _columns(scorecard.layout)]
    ordered = np.zeros((len(cases), len(place)))
    np.add.at(ordered.T, destinations, by_column.T)
    return ordered
