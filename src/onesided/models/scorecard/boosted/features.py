"""From a book's cases to the features that the default model is fitted on."""

from dataclasses import replace

import numpy as np

from onesided.data.cases import Cases
from onesided.models.dated import DatedRows
from onesided.models.protocols import Context
from onesided.models.scorecard.basis import Basis
from onesided.models.scorecard.boosted.screening import useful_columns
from onesided.models.scorecard.boosted.track_records import fit_encoder
from onesided.models.scorecard.boosted.tuning import BoostingTuning
from onesided.models.scorecard.boosted.walks import level_walk
from onesided.models.scorecard.encoding import RiskEncoder, with_codes
from onesided.models.scorecard.fitted import FittedScorecard
from onesided.models.scorecard.fitting import choose_basis
from onesided.utils.arrays import Floats, Integers, Rows, expit, thinned

_MAX_ROWS = 250_000


def choose_features(
    rows: DatedRows, context: Context, before: FittedScorecard | None, tuning: BoostingTuning
) -> tuple[Basis, RiskEncoder, DatedRows]:
    """Derive columns for special codes and track records, leave out useless columns, and bin the rest.

    Returns:
        The basis, the encoder that derives the same columns for new cases, and the rows with those columns added.
    """
    monotone = context.constraints.monotone
    special = context.constraints.special
    rows = replace(rows, cases=with_codes(rows.cases, special))
    offset = np.full(len(rows), rows.cases.prior_or(context.typical_threshold))
    logit_by_time = offset + level_walk(rows, offset, context.position, tuning).then
    risk_by_time = expit(-logit_by_time - rows.shift)
    encoder, cases = fit_encoder(rows, in_order_of_time(rows, context), risk_by_time, tuning, amounts=monotone)
    encoder = replace(encoder, special=special)
    rows = replace(rows, cases=cases)

    sample = encoder.encode(context.sample)
    if encoder.columns:  # The rows' own records are smaller than today's, and the bins must suit both.
        sample = Cases.stack([sample, cases[thinned(cases, len(sample) + 1)]])
    residual, variance = rows.gradient(logit_by_time)
    useful = useful_columns(rows, residual, variance, tuning.max_unscreened)
    sample = sample.select(sample.schema.only([*useful, *context.constraints.cuts, *context.constraints.groups]))

    labelled_sample = rows[thinned(rows, 4096)]
    labelled_sample = replace(labelled_sample, cases=labelled_sample.cases.select(sample.schema))
    basis = choose_basis(labelled_sample, replace(context, sample=sample), before, tuning.scorecard, encoder.columns)
    return basis, encoder, rows


def in_order_of_time(rows: DatedRows, context: Context) -> Integers:
    """Argsort the rows by time. Ties are broken at random, since a history without dates may be sorted by anything."""
    tie_breaker = context.rng.random(len(rows))
    time, _ = rows.clock(context.position)
    return np.lexsort((tie_breaker, time))


def sample_of(rows: DatedRows, width: int, tuning: BoostingTuning) -> tuple[Rows, Floats]:
    """Choose the rows to fit on, and their weights: all or, if they are too many, a sample."""
    return rarer_outcomes_kept(rows, min(tuning.max_cells // width, _MAX_ROWS))


def rarer_outcomes_kept(rows: DatedRows, room: int) -> tuple[Rows, Floats]:
    """Draw a case-control sample: at most `room` rows, up to half of them with the rarer outcome.

    Returns the rows, and their weights divided by the sampling rate of their class.
    """
    if len(rows) <= room:
        return slice(None), rows.weight
    bad = np.flatnonzero(rows.target == 0)
    not_bad = np.flatnonzero(rows.target == 1)
    rarer, commoner = sorted((bad, not_bad), key=len)
    rarer_quota = room // 2
    commoner_quota = room - min(len(rarer), rarer_quota)

    stands_for = np.zeros(len(rows))
    for members, quota in ((rarer, rarer_quota), (commoner, commoner_quota)):
        kept = members[thinned(members, quota)]
        stands_for[kept] = len(members) / max(len(kept), 1)
    sampled = stands_for > 0
    return sampled, (rows.weight * stands_for)[sampled]
