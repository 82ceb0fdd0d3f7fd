"""A card's logit and its variance, shared out among the columns."""

from dataclasses import dataclass

import numpy as np

from onesided.data.cases import PRIOR, Cases
from onesided.models.scorecard.fitted import FittedScorecard
from onesided.utils.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class TypicalCase:
    """Means over accepted cases: of each term, and of what each column adds through the trees and as the prior."""

    terms: Floats
    beyond: Floats

    @classmethod
    def of(cls, card: FittedScorecard, accepted: Cases) -> "TypicalCase":
        terms, bins = card.layout.expand(accepted)
        count = max(len(accepted), 1)
        return cls(terms.sum(axis=0) / count, _beyond_terms(card, accepted, bins).sum(axis=0) / count)


def contributions(card: FittedScorecard, typical: TypicalCase, cases: Cases) -> Floats:
    """By how much each of `cases.names` moves the logit from that of the typical case."""
    terms, bins = card.layout.expand(cases)
    linear = ((terms - typical.terms) * card.posterior.weights) @ _ownership(card)
    return _in_order(card, cases, linear + _beyond_terms(card, cases, bins) - typical.beyond)


def doubts(card: FittedScorecard, typical: TypicalCase, cases: Cases) -> Floats:
    """Each column's share in the variance of the difference between a case's logit and the typical one."""
    apart = card.layout.expand(cases)[0] - typical.terms
    variance = np.maximum((apart * (apart @ card.posterior.covariance)) @ _ownership(card), 0)
    return _in_order(card, cases, variance / np.maximum(variance.sum(axis=1, keepdims=True), 1e-30))


def _ownership(card: FittedScorecard) -> Floats:
    """A row per term. A product belongs half to each of its columns, and a shift to its segment's."""
    basis = card.layout.basis
    owned, plain = np.zeros((len(card.layout), len(basis.names))), basis.starts[-1]
    owned[np.arange(plain), basis.owners[:plain]] = 1
    for side in basis.pairs.T:
        owned[plain + np.arange(len(side)), basis.owners[side]] += 0.5
    for i, shift in enumerate(card.layout.shifts):
        if shift.segment.column in basis.names:
            first = len(basis) + 1 + 2 * i
            owned[first : first + 2, basis.names.index(shift.segment.column)] = 1
    return owned


def _beyond_terms(card: FittedScorecard, cases: Cases, bins: Integers) -> Floats:
    names = card.layout.basis.names
    added = card.trees.by_column(card.tree_cells(cases, bins)) if card.trees else np.zeros((len(cases), len(names)))
    if PRIOR in names:
        added[:, names.index(PRIOR)] += cases.prior_or(card.offset) - card.offset
    return added


def _in_order(card: FittedScorecard, cases: Cases, by_column: Floats) -> Floats:
    place = {name: j for j, name in enumerate(cases.names)}
    ordered = np.zeros((len(cases), len(place)))
    ordered[:, [place[name] for name in card.layout.basis.names]] = by_column
    return ordered
