"""The small Bayesian logistic regressions by which the evidence in early signals is measured."""

from dataclasses import replace
from functools import partial

import numpy as np

from onesided.data.cases import Cases
from onesided.models import laplace
from onesided.models.dated import DatedRows
from onesided.models.protocols import Context
from onesided.models.scorecard.boosted.features import rarer_outcomes_kept
from onesided.models.scorecard.fitted import FeatureLayout
from onesided.models.scorecard.fitting import choose_basis, first_penalty, new_penalty
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.utils.arrays import Floats, Integers, expit

MIN_OUTCOMES = 15
MAX_LOG_RATIO = 5.0
_MAX_ROWS = 6000
_MAX_STRENGTH = 0.9
_TUNING = ScorecardTuning(quantiles=(0.01, 0.25, 0.5, 0.75, 0.99), max_paired=0, max_terms=400, max_columns=60)


def since(rows: DatedRows, by_age_then: Floats) -> DatedRows:
    """Restart each case's clock at its signal.

    The case was still open then, so only its silence since counts: its odds ratio is divided by the one at that time.
    """
    return replace(rows, by_age=(rows.by_age / (by_age_then + 1e-9)).clip(max=1))


def teaching(rows: DatedRows) -> tuple[Integers, DatedRows] | None:
    """Draw a training sample from the rows that count as at least part of a label.

    Returns their indices in `rows` and the reweighted rows, or None if bad or good outcomes are too few.
    """
    (useful,) = (rows.known > 0).nonzero()
    bads = float(np.sum(rows.target[useful] == 0))
    goods = float(rows.known @ rows.target)
    if min(bads, goods) < MIN_OUTCOMES:
        return None
    kept, weight = rarer_outcomes_kept(rows[useful], _MAX_ROWS)
    indices = useful[kept]
    return indices, replace(rows[indices], weight=weight)


def logits(rows: DatedRows, cases: Cases, asked: Cases) -> tuple[Floats, Floats]:
    """Regress the outcomes of `rows` on the columns of `cases`. Returns the logits of `cases`, and of `asked`."""
    rng = np.random.default_rng(0)
    context = Context(rng, sample=cases, rejected=cases[:0], typical_threshold=0.0, position=0, seen=len(cases))
    layout = FeatureLayout(choose_basis(replace(rows, cases=cases), context, None, _TUNING))
    features = layout.expand(cases)[0]
    goods = rows.weight @ (rows.known * rows.target)
    bads = rows.weight @ (1 - rows.target)
    offset = float(np.log(goods / bads))
    posterior, _, logit = laplace.fit(
        lambda: [(slice(None), features)],
        rows,
        offset=offset,
        start=np.full(len(rows), offset),
        penalty=first_penalty(layout, None, _TUNING),
        adapt=partial(new_penalty, layout.basis, _TUNING),
    )
    scores = [layout.expand(asked[span])[0] @ posterior.weights for span in laplace.spans(len(asked))]
    return logit, offset + np.concatenate(scores)


def strength_of(rows: DatedRows, plain: Floats, sharp: Floats) -> float:
    """The share of the outcomes' residual variance that a signal explains, up to `_MAX_STRENGTH`.

    With p from the `plain` logits (no signal) and p' from the `sharp` ones, it is sum (p' - p)^2 / sum p (1 - p).
    """
    explained = rows.weight @ (expit(sharp) - expit(plain)) ** 2
    residual_variance = rows.weight @ laplace.curvature(plain)
    return float(min(explained / residual_variance, _MAX_STRENGTH))
