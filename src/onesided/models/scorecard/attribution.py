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
    """The mean accepted case: its features (`terms`), and what each column adds by trees or prior (`beyond`)."""

    terms: Floats
    beyond: Floats

    @classmethod
    def of(cls, scorecard: FittedScorecard, accepted: Cases) -> "TypicalCase":
        features = scorecard.layout.expand(accepted)[0]
        count = max(len(accepted), 1)
        return cls(features.sum(axis=0) / count, _trees_and_prior(scorecard, accepted).sum(axis=0) / count)


def contributions(scorecard: FittedScorecard, typical: TypicalCase, cases: Cases) -> Floats:
    """Return how far each of `cases.names` moves the logit from that of the typical case."""
    features = scorecard.layout.expand(cases)[0]
    by_column = ((features - typical.terms) * scorecard.posterior.weights) @ _column_shares(scorecard.layout)
    by_column[:, : len(typical.beyond)] += _trees_and_prior(scorecard, cases) - typical.beyond
    return _in_order(scorecard, cases, by_column)


def doubts(scorecard: FittedScorecard, typical: TypicalCase, cases: Cases) -> Floats:
    """Return each column's share in the variance of the difference between a case's logit and the typical one."""
    centred = scorecard.layout.expand(cases)[0] - typical.terms
    variance = np.maximum((centred * (centred @ scorecard.posterior.covariance)) @ _column_shares(scorecard.layout), 0)
    return _in_order(scorecard, cases, variance / np.maximum(variance.sum(axis=1, keepdims=True), 1e-30))


def _columns(layout: FeatureLayout) -> list[str]:
    """The basis's columns, then any other that marks out a segment."""
    return list(dict.fromkeys([*layout.basis.names, *(each.column for each in layout.segments if each.column)]))


@lru_cache(maxsize=4)
def _column_shares(layout: FeatureLayout) -> Floats:
    """Map features (rows) to columns. A product goes half to each of its two, and a spell to its segment's."""
    basis = layout.basis
    columns = _columns(layout)
    owned = np.zeros((len(layout), len(columns)))
    plain = basis.starts[-1]
    owned[np.arange(plain), basis.owners[:plain]] = 1
    for side in basis.pairs.T:
        owned[plain + np.arange(len(side)), basis.owners[side]] += 0.5
    for k, segment in enumerate(layout.segments, layout.shifts.start):
        if segment.column:
            owned[k, columns.index(segment.column)] = 1
    return owned


def _trees_and_prior(scorecard: FittedScorecard, cases: Cases) -> Floats:
    names = scorecard.layout.basis.names
    added = (
        scorecard.trees.by_column(scorecard.tree_cells(cases))
        if scorecard.trees
        else np.zeros((len(cases), len(names)))
    )
    if PRIOR in names:
        added[:, names.index(PRIOR)] += cases.prior_or(scorecard.offset) - scorecard.offset
    return added


def _in_order(scorecard: FittedScorecard, cases: Cases, by_column: Floats) -> Floats:
    place = {name: j for j, name in enumerate(cases.names)}
    ordered = np.zeros((len(cases), len(place)))
    np.add.at(ordered.T, [place[source_of(name)] for name in _columns(scorecard.layout)], by_column.T)
    return ordered
