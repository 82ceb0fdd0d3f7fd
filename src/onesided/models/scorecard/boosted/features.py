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
    """Add codes and track records, leave out useless columns, and bin the rest. Also returns the widened rows."""
    monotone = context.constraints.monotone
    special = context.constraints.special
    rows = replace(rows, cases=with_codes(rows.cases, special))
    offset = np.full(len(rows), rows.cases.prior_or(context.typical_threshold))
    by_time = offset + level_walk(rows, offset, context.position, tuning).then
    encoder, cases = fit_encoder(rows, in_order_of_time(rows, context), expit(-by_time - rows.shift), tuning, monotone)
    encoder = replace(encoder, special=special)
    rows = replace(rows, cases=cases)
    sample = encoder.encode(context.sample)
    if encoder.columns:  # The rows' own records are smaller than today's, and the bins must suit both.
        sample = Cases.stack([sample, cases[thinned(cases, len(sample) + 1)]])
    sample = sample.select(sample.schema.only(useful_columns(rows, *rows.gradient(by_time), tuning.max_unscreened)))
    some = rows[thinned(rows, 4096)]
    some = replace(some, cases=some.cases.select(sample.schema))
    context = replace(context, sample=sample)
    return choose_basis(some, context, before, tuning.scorecard, encoder.columns), encoder, rows


def in_order_of_time(rows: DatedRows, context: Context) -> Integers:
    """Rows of one time come in random order, since a history without dates may be sorted by anything."""
    return np.lexsort((context.rng.random(len(rows)), rows.clock(context.position)[0]))


def sample_of(rows: DatedRows, width: int, tuning: BoostingTuning) -> tuple[Rows, Floats]:
    """Choose the rows to fit on, and their weights: all or, if they are too many, a sample."""
    return rarer_outcomes_kept(rows, min(tuning.max_cells // width, _MAX_ROWS))


def rarer_outcomes_kept(rows: DatedRows, room: int) -> tuple[Rows, Floats]:
    """Choose at most `room` rows, up to half of them with the rarer outcome, and weigh them to stand for all."""
    if len(rows) <= room:
        return slice(None), rows.weight
    rarer, commoner = sorted((np.flatnonzero(rows.target == target) for target in (0, 1)), key=len)
    stands_for = np.zeros(len(rows))
    for members, most in ((rarer, room // 2), (commoner, room - min(len(rarer), room // 2))):
        kept = members[thinned(members, most)]
        stands_for[kept] = len(members) / max(len(kept), 1)
    return stands_for > 0, (rows.weight * stands_for)[stands_for > 0]
