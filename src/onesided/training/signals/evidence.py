"""What early signals say about open cases.

For each band of age, two logistic regressions predict the outcome of the cases that had a signal at that age: one from
the application alone, and one from the application and the signal. The ratio of their odds is the signal's evidence.
What the application already says about the signal is in both, and so is not counted twice.
"""

from dataclasses import replace

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.models.dated import DatedRows
from onesided.models.scorecard.boosted.screening import significant_columns
from onesided.training.signals.flags import flag_evidence
from onesided.training.signals.regression import MAX_LOG_RATIO, MIN_OUTCOMES, logits, since, strength_of, teaching
from onesided.training.snapshot import TrainingSnapshot
from onesided.utils.arrays import Flags, Floats, Integers
from onesided.utils.errors import OnceOnly

_BANDS = 3
_PREFIX, _MEAN_PREFIX = "\0signal ", "\0mean signal "


def with_signals(rows: DatedRows, snapshot: TrainingSnapshot, notices: OnceOnly) -> DatedRows:
    """Give each case that is still open the evidence of its signals. `rows` are the whole store."""
    log = snapshot.store.signals
    lives = snapshot.lives
    if not (log.parts and snapshot.timing):
        return rows
    case, at, cells = log.whole
    order = np.lexsort((at, case))
    # A signal that came with the outcome, or after it, would seem to foretell it.
    too_late = lives.ended[case] & (at >= lives.known_at[case])
    if 2 * too_late.sum() > len(case):
        notices.notify(
            "late-signals",
            f"{too_late.sum():,} of {len(case):,} signals are dated on or after their case's outcome, and are not "
            "used. Date each signal by when it came.",
            count=int(too_late.sum()),
        )
    usable = ~too_late & lives.timed[case]
    order = order[usable[order]]
    if not len(order):
        return rows

    by_flag, flag_strength = flag_evidence(rows, snapshot, case[order], at[order])
    by_cells, cells_strength = _cell_evidence(rows, snapshot, case[order], at[order], cells[order])
    strength = 1 - (1 - flag_strength) * (1 - cells_strength)
    if not strength.any() and rows.by_age[case].any():
        notices.notify(
            "unused-signals",
            f"The {len(case):,} signals are kept, but not used yet: they have not shown that they foretell outcomes. "
            f"That takes at least {MIN_OUTCOMES} bad and {MIN_OUTCOMES} good outcomes from the time in which signals "
            "came. A history with its signals brings those.",
            count=len(case),
        )
    return replace(rows, evidence=by_flag * by_cells, strength=strength)


def _cell_evidence(
    rows: DatedRows, snapshot: TrainingSnapshot, case: Integers, at: Floats, cells: Cases
) -> tuple[Floats, Floats]:
    """Return each row's likelihood ratio for ending bad, from the values in its latest signal, and its strength.

    `case`, `at` and `cells` give each signal's row, time and values. They must be sorted by case, and then by time.
    """
    age = (at - rows.at[case]).clip(min=0)
    cells = _with_running_means(cells, case)
    band_edges = np.unique(np.quantile(age, np.arange(1, _BANDS) / _BANDS))
    band_of_signal = band_edges.searchsorted(age)
    is_latest = np.r_[case[1:] != case[:-1], True]

    evidence = np.ones(len(rows))
    strength = np.zeros(len(rows))
    for band in np.unique(band_of_signal):
        in_band = band_of_signal == band
        # Train on one random signal per case, so that the open cases' latest signals are like the training ones.
        members = np.flatnonzero(in_band)
        shuffled = members[np.random.default_rng(band).permutation(len(members))]
        _, first_of_case = np.unique(case[shuffled], return_index=True)
        train = shuffled[first_of_case]
        (asked,) = (is_latest & in_band & (rows.by_age[case] > 1e-3)).nonzero()
        if len(asked):
            by_age_then = snapshot.curves(case[train]).odds_ratio(age[train])
            train_rows = since(rows[case[train]], by_age_then)
            asked_rows = case[asked]
            band_evidence, band_strength = _evidence(train_rows, cells[train], rows.cases[asked_rows], cells[asked])
            evidence[asked_rows] = band_evidence
            strength[asked_rows] = band_strength
    return evidence, strength


def _evidence(rows: DatedRows, signals: Cases, asked: Cases, asked_signals: Cases) -> tuple[Floats | float, float]:
    """Regress the outcomes of `rows` without their `signals` (plain) and with them (sharp).

    Returns the ratio of sharp to plain odds of bad for each `asked` case, and the signals' strength.
    """
    training = teaching(rows)
    if not training:
        return 1.0, 0.0
    indices, rows = training
    signals = signals[indices]
    # Signal columns must first pass a significance test, or noise would be taken for evidence.
    plain, plain_asked = logits(rows, rows.cases, asked)
    residual, variance = rows.gradient(plain)
    columns = significant_columns(replace(rows, cases=signals), residual, variance)
    if not columns:
        return 1.0, 0.0
    signals = signals.select(signals.schema.only(columns))
    asked_signals = asked_signals.select(asked_signals.schema.only(columns))
    sharp, sharp_asked = logits(rows, rows.cases.beside(signals), asked.beside(asked_signals))
    log_ratio = (plain_asked - sharp_asked).clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)
    return np.exp(log_ratio), strength_of(rows, plain, sharp)


def _with_running_means(cells: Cases, case: Integers) -> Cases:
    """Add the mean of each numeric column over the case's signals so far. `case` must be sorted.

    All columns get a prefix, so that their names cannot clash with the application's.
    """
    first_of_case = np.searchsorted(case, case)
    sums = _prefix_sums(np.nan_to_num(cells.numbers).clip(-1e12, 1e12))
    counts = _prefix_sums(~np.isnan(cells.numbers))
    with np.errstate(invalid="ignore"):
        means = (sums[1:] - sums[first_of_case]) / (counts[1:] - counts[first_of_case])
    schema = Schema(tuple(_PREFIX + name for name in cells.names), cells.schema.kinds)
    schema = schema.plus((_MEAN_PREFIX + name for name in cells.schema.numeric), "number")
    return Cases(schema, np.column_stack([cells.numbers, means.round(6)]), cells.texts)


def _prefix_sums(values: Floats | Flags) -> Floats:
    """Row i of the result is the sum of the first i rows, so it starts with a row of zeros."""
    return np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)])
