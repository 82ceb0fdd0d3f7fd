"""Missing values in columns that training never or hardly ever saw empty. They must not make a case look safer."""

from dataclasses import replace

import numpy as np

from onesided.models.dated import DatedRows
from onesided.models.scorecard.fitted import FittedScorecard
from onesided.utils.arrays import Flags, Floats, expit, thinned

_MIN_EMPTY, _MIN_EMPTY_SHARE = 12, 0.01
"""With fewer empty cells in a column than both of these, the trees cannot learn what one means."""
_SAMPLE_ROWS = 200


def rarely_empty(cells: Floats) -> Flags:
    return np.asarray(np.isnan(cells).sum(axis=0) < min(_MIN_EMPTY, _MIN_EMPTY_SHARE * len(cells)))


def stand_ins(cells: Floats) -> Floats:
    """Return what the trees impute for an empty cell in each column: the median if it is rarely empty, else NaN."""
    values = np.full(cells.shape[1], np.nan)
    rare = rarely_empty(cells)
    sample = cells[thinned(cells, 2000)]
    values[rare] = np.nanquantile(sample[:, rare], 0.5, axis=0, method="lower")
    return values


def with_unknowns_priced(scorecard: FittedScorecard, rows: DatedRows) -> FittedScorecard:
    """Set the weight of an empty cell in each rarely empty column, so that emptying it leaves the mean risk as it is.

    Imputing a typical value would lower it, by hiding the few cases that hold most of the risk. A weight learned from
    a few empty cells in training is kept on top of this only if it is negative: they are too few to show safety.
    """
    basis = scorecard.layout.basis
    cases = rows.cases[thinned(rows, _SAMPLE_ROWS)]
    (columns,) = rarely_empty(rows.cases.select(basis.schema).numbers).nonzero()
    if not len(columns):
        return scorecard
    scores = scorecard.read(cases)
    # Each sampled case's logit (a row) with each of the columns emptied in turn (a column).
    emptied_logit = scores.logit[:, None] - scorecard.contributions(scores.terms)[:, columns]
    if scorecard.trees:
        cells = scorecard.tree_cells(cases)
        tree_logit = scores.logit - scores.linear
        for k in np.flatnonzero(np.isin(columns, scorecard.trees.column)):
            emptied_cells = cells.copy()
            emptied_cells[:, columns[k]] = np.nan
            emptied_logit[:, k] += scorecard.trees.predict(emptied_cells) - tree_logit

    # Newton's method finds the shift of each column that restores the mean probability.
    shift = np.zeros(len(columns))
    mean_p_good = expit(scores.logit).mean()
    for _ in range(4):
        p = expit(emptied_logit + shift)
        shortfall = mean_p_good - p.mean(axis=0)
        slope = (p * (1 - p)).mean(axis=0) + 1e-9
        shift += (shortfall / slope).clip(-1, 1)

    weights = scorecard.posterior.weights.copy()
    indicators = basis.starts[columns + 1] - 1
    weights[indicators] = weights[indicators].clip(max=0) + shift / basis.empty_scale
    return replace(scorecard, posterior=replace(scorecard.posterior, weights=weights))
