"""Target statistics: how much better or worse than expected each merchant, agent or postcode has done."""

from collections.abc import Collection
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from onesided.data.cases import Cases
from onesided.models.dated import DatedRows
from onesided.models.scorecard.boosted.tuning import BoostingTuning
from onesided.models.scorecard.encoding import RiskEncoder, with_records
from onesided.utils.arrays import Floats, Integers, thinned

_BLOCKS = 32
_PRIOR_EVENTS = np.geomspace(0.3, 100, 12)
_CODE_BINS = 8
_MAX_DISTINCT_SHARE = 0.9
_MIN_EVIDENCE, _MIN_EVIDENCE_EACH = 10.0, 0.01
"""Whole numbers are codes if their records add this much to the log likelihood: in all, plus for each rare outcome."""


def fit_encoder(
    rows: DatedRows, order: Integers, risk: Floats, tuning: BoostingTuning, amounts: Collection[str] = ()
) -> tuple[RiskEncoder, Cases]:
    """Keep track records for text columns with many values, and for whole numbers that turn out to be codes.

    A training row is given its value's record over earlier rows only, as a new case is. A record that knew the row's
    own outcome, or that of a twin decided beside it, would look far better than it will prove.

    Args:
        order: The rows in order of time.
        risk: Each row's chance of being bad, by its time alone.
        amounts: Columns that are known to hold no codes.

    Returns:
        The encoder for new cases, and the rows' cases with their own records.
    """
    exposure = rows.weight * rows.known
    sign = -1
    by_signals = risk * (rows.odds_ratio - 1 + rows.known)  # This is 0 for a case that has none.
    observed = rows.weight * np.where(rows.target == 0, 1, by_signals)
    expected = exposure * risk
    if 2 * observed.sum() > exposure.sum():  # Only counts of the rarer outcome are nearly Poisson.
        observed = exposure - observed
        expected = exposure - expected
        sign = 1
    block = np.empty(len(rows), dtype=np.intp)
    block[order] = np.arange(len(rows)) * _BLOCKS // max(len(rows), 1)

    values = []
    records = []
    own = {}
    for name in rows.cases.names:
        cells = rows.cases.column(name)
        if cells.dtype != object and (name in amounts or not _may_be_codes(cells)):
            continue
        distinct, code = _factorised(cells)
        if len(distinct) <= (tuning.max_categories if cells.dtype == object else tuning.min_codes):
            continue
        due = expected if cells.dtype == object else expected * _smooth_part(cells, observed, expected)
        record = _running_record(code, block, observed, due)
        record[:, distinct != distinct] = 0
        then = record[block, code]
        if (
            cells.dtype == object
            or observed @ then - due @ np.expm1(then) > _MIN_EVIDENCE + _MIN_EVIDENCE_EACH * observed.sum()
        ):
            # Where nearly every value is new, as names are, one that came once says nothing. It is not kept.
            kept = np.bincount(code) > (len(distinct) > _MAX_DISTINCT_SHARE * len(rows))
            values.append(distinct[kept])
            records.append(sign * record[-1, kept])
            own[name] = sign * then
    return RiskEncoder(tuple(own), tuple(values), tuple(records)), with_records(rows.cases, own) if own else rows.cases


def _may_be_codes(cells: Floats) -> bool:
    some = cells[thinned(cells, 500)]
    return not (some % 1 > 0).any() and len(np.unique(some)) > _CODE_BINS


def _factorised(cells: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """Return the distinct cells, and the place of each cell among those."""
    if cells.dtype != object:
        return np.unique(cells, return_inverse=True)
    place = {value: i for i, value in enumerate(dict.fromkeys(cells.tolist()))}
    return np.array(list(place), dtype=object), np.fromiter(map(place.get, cells.tolist()), np.intp, len(cells))


def _smooth_part(cells: Floats, observed: Floats, expected: Floats) -> Floats:
    """The relative risk of each row's range of values, which the model can learn from the number itself."""
    ordered = np.sort(cells)
    bins = ordered[np.arange(1, _CODE_BINS) * len(cells) // _CODE_BINS].searchsorted(cells) + _CODE_BINS * np.isnan(
        cells
    )
    return np.asarray(((np.bincount(bins, observed).clip(0) + 1) / (np.bincount(bins, expected) + 1))[bins])


def _running_record(code: Integers, block: Integers, observed: Floats, expected: Floats) -> Floats:
    """The log relative risk of each value before each block of rows, and in a last row after them all.

    It is the mean of a gamma posterior. The prior's shape is the one under which the counts are likeliest.
    """
    width = int(code.max()) + 1
    cell = (block + 1) * width + code
    size = (_BLOCKS + 1) * width
    seen, due = (
        np.bincount(cell, each, size).reshape(-1, width).cumsum(axis=0).clip(0) for each in (observed, expected)
    )
    shape = _PRIOR_EVENTS[:, None]
    likelihood = (
        scipy.special.gammaln(seen[-1] + shape)
        - scipy.special.gammaln(shape)
        + shape * np.log(shape)
        - (seen[-1] + shape) * np.log(due[-1] + shape)
    )
    prior = _PRIOR_EVENTS[likelihood.sum(axis=1).argmax()]
    return np.asarray(np.log((seen + prior) / (due + prior)))
