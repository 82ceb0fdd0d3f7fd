"""Track records: how much better or worse than expected each merchant, agent or postcode has done.

This is target encoding by ordered target statistics, with gamma-Poisson shrinkage.
"""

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
"""Whole numbers are ids if their records raise the log likelihood by the first, plus the second per rarer outcome."""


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
    sign = -1  # A higher relative risk of the counted outcome, here the bad one, lowers the logit.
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
    row_records = {}
    for name in rows.cases.names:
        cells = rows.cases.column(name)
        is_text = cells.dtype == object
        if not is_text and (name in amounts or not _may_be_codes(cells)):
            continue
        distinct, code = _factorised(cells)
        if len(distinct) <= (tuning.max_categories if is_text else tuning.min_codes):
            continue

        baseline = expected if is_text else expected * _smooth_part(cells, observed, expected)
        log_relative_risk = _running_record(code, block, observed, baseline)
        log_relative_risk[:, distinct != distinct] = 0  # An empty number, NaN, has no record.
        record_then = log_relative_risk[block, code]
        if not (is_text or _predicts_outcomes(record_then, observed, baseline)):
            continue

        # Where nearly every value is new, as names are, one that came once says nothing. It is not kept.
        mostly_unique = len(distinct) > _MAX_DISTINCT_SHARE * len(rows)
        kept = np.bincount(code) >= (2 if mostly_unique else 1)
        values.append(distinct[kept])
        records.append(sign * log_relative_risk[-1, kept])
        row_records[name] = sign * record_then

    encoder = RiskEncoder(tuple(row_records), tuple(values), tuple(records))
    cases = with_records(rows.cases, row_records) if row_records else rows.cases
    return encoder, cases


def _predicts_outcomes(log_relative_risk: Floats, observed: Floats, expected: Floats) -> bool:
    """Whether multiplying the `expected` counts by these relative risks raises the Poisson log likelihood enough."""
    gain = observed @ log_relative_risk - expected @ np.expm1(log_relative_risk)
    return bool(gain > _MIN_EVIDENCE + _MIN_EVIDENCE_EACH * observed.sum())


def _may_be_codes(cells: Floats) -> bool:
    sample = cells[thinned(cells, 500)]
    return not (sample % 1 > 0).any() and len(np.unique(sample)) > _CODE_BINS


def _factorised(cells: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """Return the distinct cells, and the place of each cell among those."""
    if cells.dtype != object:
        return np.unique(cells, return_inverse=True)
    place = {value: i for i, value in enumerate(dict.fromkeys(cells.tolist()))}
    return np.array(list(place), dtype=object), np.fromiter(map(place.get, cells.tolist()), np.intp, len(cells))


def _smooth_part(cells: Floats, observed: Floats, expected: Floats) -> Floats:
    """Return observed / expected in each row's quantile bin: the risk that the number's size explains, with no id."""
    cuts = np.sort(cells)[np.arange(1, _CODE_BINS) * len(cells) // _CODE_BINS]
    bins = cuts.searchsorted(cells)
    bins[np.isnan(cells)] += _CODE_BINS
    relative_risk = (np.bincount(bins, observed).clip(0) + 1) / (np.bincount(bins, expected) + 1)
    return np.asarray(relative_risk[bins])


def _running_record(code: Integers, block: Integers, observed: Floats, expected: Floats) -> Floats:
    """The log relative risk of each value before each block of rows, and in a last row after them all.

    The relative risk is (observed + a) / (expected + a), the posterior mean of a Poisson rate under a Gamma(a, a)
    prior. The shape a maximises the negative binomial marginal likelihood of the final counts (empirical Bayes).
    """
    width = int(code.max()) + 1
    cell = (block + 1) * width + code

    def totals_before_each_block(counts: Floats) -> Floats:
        by_block = np.bincount(cell, counts, (_BLOCKS + 1) * width).reshape(-1, width)
        return np.asarray(by_block.cumsum(axis=0).clip(0))

    observed_so_far = totals_before_each_block(observed)
    expected_so_far = totals_before_each_block(expected)
    shapes = _PRIOR_EVENTS[:, None]
    log_likelihood = (
        scipy.special.gammaln(observed_so_far[-1] + shapes)
        - scipy.special.gammaln(shapes)
        + shapes * np.log(shapes)
        - (observed_so_far[-1] + shapes) * np.log(expected_so_far[-1] + shapes)
    )
    shape = _PRIOR_EVENTS[log_likelihood.sum(axis=1).argmax()]
    return np.asarray(np.log((observed_so_far + shape) / (expected_so_far + shape)))
