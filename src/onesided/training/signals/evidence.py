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
from onesided.utils.arrays import Floats, Integers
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
    order = order[(~too_late & lives.timed[case])[order]]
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
    """The evidence in the cells of each open case's latest signal, and its strength. Signals come by case and time."""
    age = (at - rows.at[case]).clip(min=0)
    cells = _with_running_means(cells, case)
    band = np.unique(np.quantile(age, np.arange(1, _BANDS) / _BANDS)).searchsorted(age)
    is_latest = np.r_[case[1:] != case[:-1], True]

    evidence = np.ones(len(rows))
    strength = np.zeros(len(rows))
    for k in np.unique(band):
        # One signal of each case teaches. Any in the band will do, so the open cases' latest ones are like them.
        members = np.flatnonzero(band == k)
        members = members[np.random.default_rng(k).permutation(len(members))]
        teach = members[np.unique(case[members], return_index=True)[1]]
        (asked,) = (is_latest & (band == k) & (rows.by_age[case] > 1e-3)).nonzero()
        if len(asked):
            taught = since(rows[case[teach]], snapshot.curves(case[teach]).odds_ratio(age[teach]))
            evidence[case[asked]], strength[case[asked]] = _evidence(
                taught, cells[teach], rows.cases[case[asked]], cells[asked]
            )
    return evidence, strength


def _evidence(rows: DatedRows, signals: Cases, asked: Cases, asked_signals: Cases) -> tuple[Floats | float, float]:
    """Learn from `rows` and their `signals`. Returns the evidence on the `asked` cases, and its strength."""
    taught = teaching(rows)
    if not taught:
        return 1.0, 0.0
    places, rows = taught
    signals = signals[places]
    # Signals must first show that they foretell anything at all, since noise would be taken for news.
    plain, plain_asked = logits(rows, rows.cases, asked)
    telling = significant_columns(replace(rows, cases=signals), *rows.gradient(plain))
    if not telling:
        return 1.0, 0.0
    signals, asked_signals = (each.select(each.schema.only(telling)) for each in (signals, asked_signals))
    sharp, sharp_asked = logits(rows, rows.cases.beside(signals), asked.beside(asked_signals))
    return np.exp((plain_asked - sharp_asked).clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)), strength_of(rows, plain, sharp)


def _with_running_means(cells: Cases, case: Integers) -> Cases:
    """Rename the signals' columns apart from the application's, and add each number's mean over the case so far."""
    filled = ~np.isnan(cells.numbers)
    first = np.searchsorted(case, case)
    sums, counts = (
        np.vstack([np.zeros(each.shape[1]), each.cumsum(axis=0)])
        for each in (np.nan_to_num(cells.numbers).clip(-1e12, 1e12), filled)
    )
    with np.errstate(invalid="ignore"):
        means = (sums[1:] - sums[first]) / (counts[1:] - counts[first])
    schema = Schema(tuple(_PREFIX + name for name in cells.names), cells.schema.kinds)
    schema = schema.plus((_MEAN_PREFIX + name for name in cells.schema.numeric), "number")
    return Cases(schema, np.column_stack([cells.numbers, means.round(6)]), cells.texts)
