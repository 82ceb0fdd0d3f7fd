"""Empty cells in a column that was always filled in training, or nearly. Such a cell is unknown, and no good news."""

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
    """For each column that is rarely empty, the median, which trees read in place of an empty cell. Else NaN."""
    values = np.full(cells.shape[1], np.nan)
    rare = rarely_empty(cells)
    values[rare] = np.nanquantile(cells[thinned(cells, 2000)][:, rare], 0.5, axis=0, method="lower")
    return values


def with_unknowns_priced(scorecard: FittedScorecard, rows: DatedRows) -> FittedScorecard:
    """Set the weight of an empty cell in each rarely empty column, so that emptying it leaves the mean risk as it is.

    A typical value would not do that: it hides the few cases that hold most of the risk. A few empty cells in
    training may speak against such a case, but are too few to speak for it.
    """
    basis = scorecard.layout.basis
    cases = rows.cases[thinned(rows, _SAMPLE_ROWS)]
    (columns,) = rarely_empty(rows.cases.select(basis.schema).numbers).nonzero()
    if not len(columns):
        return scorecard
    scores = scorecard.read(cases)
    emptied = scores.logit[:, None] - scorecard.contributions(scores.terms)[:, columns]
    if scorecard.trees:
        cells = scorecard.tree_cells(cases)
        for k in np.flatnonzero(np.isin(columns, scorecard.trees.column)):
            without = cells.copy()
            without[:, columns[k]] = np.nan
            emptied[:, k] += scorecard.trees.predict(without) - (scores.logit - scores.linear)

    shift = np.zeros(len(columns))
    p_good = expit(scores.logit).mean()
    for _ in range(4):
        p = expit(emptied + shift)
        shift += ((p_good - p.mean(axis=0)) / ((p * (1 - p)).mean(axis=0) + 1e-9)).clip(-1, 1)
    weights = scorecard.posterior.weights.copy()
    empty = basis.starts[columns + 1] - 1
    weights[empty] = weights[empty].clip(max=0) + shift / basis.empty_scale
    return replace(scorecard, posterior=replace(scorecard.posterior, weights=weights))
