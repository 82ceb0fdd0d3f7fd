"""What early signals say about open cases. docs/pilots.md has the method.

For each band of age, two logistic regressions predict the outcome of the cases that had a signal at that age: one from
the application alone, and one from the application and the signal. The ratio of their odds is the signal's evidence.
What the application already says about the signal is in both, and so is not counted twice.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.models import laplace
from onesided.models.boosted.screening import significant_columns
from onesided.models.dated import DatedRows
from onesided.models.protocols import Context
from onesided.models.scorecard.fitted import FeatureLayout
from onesided.models.scorecard.fitting import choose_basis, first_penalty, new_penalty
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.training.snapshot import TrainingSnapshot
from onesided.utils.arrays import Floats, Integers, expit, thinned

_BANDS = 3
_MAX_ROWS = 6000
_MIN_OUTCOMES = 15
_MAX_LOG_RATIO = 5.0
_TUNING = ScorecardTuning(quantiles=(0.01, 0.25, 0.5, 0.75, 0.99), max_paired=0, max_terms=400, max_columns=60)
_PREFIX, _MEAN_PREFIX = "\0signal ", "\0mean signal "


def with_signals(rows: DatedRows, snapshot: TrainingSnapshot) -> DatedRows:
    """Give each case that is still open the evidence of its latest signal. `rows` are the whole store."""
    log, lives = snapshot.store.signals, snapshot.lives
    if not (log.parts and snapshot.timing):
        return rows
    case, at, cells = log.whole
    order = np.lexsort((at, case))
    # A signal that came with the outcome, or after it, would seem to foretell it.
    too_late = lives.ended[case] & (at >= lives.known_at[case])
    order = order[(~too_late & lives.timed[case])[order]]
    if not len(order):
        return rows
    case, at = case[order], at[order]
    age = (at - rows.at[case]).clip(min=0)
    cells = _with_running_means(cells[order], case)
    band = np.unique(np.quantile(age, np.arange(1, _BANDS) / _BANDS)).searchsorted(age)
    is_latest = np.r_[case[1:] != case[:-1], True]

    evidence, strength = rows.evidence.copy(), rows.strength.copy()
    for k in np.unique(band):
        # One signal of each case teaches. Any in the band will do, so the open cases' latest ones are like them.
        members = np.flatnonzero(band == k)
        members = members[np.random.default_rng(k).permutation(len(members))]
        teach = members[np.unique(case[members], return_index=True)[1]]
        (asked,) = (is_latest & (band == k) & (rows.by_age[case] > 1e-3)).nonzero()
        if len(asked):
            taught = _since(rows[case[teach]], snapshot.curves(case[teach]).odds_ratio(age[teach]))
            evidence[case[asked]], strength[case[asked]] = _evidence(
                taught, cells[teach], rows.cases[case[asked]], cells[asked]
            )
    return replace(rows, evidence=evidence, strength=strength)


def _since(rows: DatedRows, by_age_then: Floats) -> DatedRows:
    """Restart each case's clock at its signal.

    The case was still open then, so only its silence since counts: its odds ratio is divided by the one at that time.
    """
    return replace(rows, by_age=(rows.by_age / (by_age_then + 1e-9)).clip(max=1))


def _evidence(rows: DatedRows, signals: Cases, asked: Cases, asked_signals: Cases) -> tuple[Floats | float, float]:
    """Learn from `rows` and their `signals`. Returns the evidence on the `asked` cases, and its strength."""
    (useful,) = (rows.known > 0).nonzero()
    useful = useful[thinned(useful, _MAX_ROWS)]
    rows, signals, bads = rows[useful], signals[useful], int((rows.target[useful] == 0).sum())
    if min(bads, float(rows.known @ rows.target)) < _MIN_OUTCOMES:
        return 1.0, 0.0
    # Signals must first show that they foretell anything at all, since noise would be taken for news.
    plain, plain_asked = _logits(rows, rows.cases, asked)
    if not (telling := significant_columns(replace(rows, cases=signals), *rows.gradient(plain))):
        return 1.0, 0.0
    signals, asked_signals = (each.select(each.schema.only(telling)) for each in (signals, asked_signals))
    sharp, sharp_asked = _logits(rows, _beside(rows.cases, signals), _beside(asked, asked_signals))
    strength = np.mean((expit(sharp) - expit(plain)) ** 2) / np.mean(laplace.curvature(plain))
    return np.exp((plain_asked - sharp_asked).clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)), float(min(strength, 0.9))


def _logits(rows: DatedRows, cases: Cases, asked: Cases) -> tuple[Floats, Floats]:
    """Fit a scorecard on the columns of `cases`, and score those and the `asked` ones."""
    context = Context(np.random.default_rng(0), cases, cases[:0], 0.0, 0, len(cases))
    layout = FeatureLayout(choose_basis(replace(rows, cases=cases), context, None, _TUNING))
    features, start = (
        layout.expand(cases)[0],
        np.full(len(rows), np.log(rows.known @ rows.target / (1 - rows.target).sum())),
    )
    posterior, _, logit = laplace.fit(
        lambda: [(slice(None), features)],
        rows,
        offset=start[0],
        start=start,
        penalty=first_penalty(layout, None, _TUNING),
        adapt=partial(new_penalty, layout.basis, _TUNING),
    )
    scores = [layout.expand(asked[span])[0] @ posterior.weights for span in laplace.spans(len(asked))]
    return logit, start[0] + np.concatenate(scores)


def _with_running_means(cells: Cases, case: Integers) -> Cases:
    """Rename the signals' columns apart from the application's, and add each number's mean over the case so far."""
    filled, first = ~np.isnan(cells.numbers), np.searchsorted(case, case)
    sums, counts = (
        np.vstack([np.zeros(each.shape[1]), each.cumsum(axis=0)])
        for each in (np.nan_to_num(cells.numbers).clip(-1e12, 1e12), filled)
    )
    with np.errstate(invalid="ignore"):
        means = (sums[1:] - sums[first]) / (counts[1:] - counts[first])
    schema = Schema(tuple(_PREFIX + name for name in cells.names), cells.schema.kinds)
    schema = schema.plus((_MEAN_PREFIX + name for name in cells.schema.numeric), "number")
    return Cases(schema, np.column_stack([cells.numbers, means.round(6)]), cells.texts)


def _beside(left: Cases, right: Cases) -> Cases:
    schema = Schema((*left.names, *right.names), (*left.schema.kinds, *right.schema.kinds))
    return Cases(schema, np.hstack([left.numbers, right.numbers]), np.hstack([left.texts, right.texts]))
