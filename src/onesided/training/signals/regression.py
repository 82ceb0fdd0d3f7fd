"""The small scorecards by which signals are weighed."""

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
    """Sample the rows of which something is known. Returns their places and them, or None if outcomes are too few."""
    (useful,) = (rows.known > 0).nonzero()
    if min(float(np.sum(rows.target[useful] == 0)), float(rows.known @ rows.target)) < MIN_OUTCOMES:
        return None
    kept, weight = rarer_outcomes_kept(rows[useful], _MAX_ROWS)
    return useful[kept], replace(rows[useful[kept]], weight=weight)


def logits(rows: DatedRows, cases: Cases, asked: Cases) -> tuple[Floats, Floats]:
    """Fit a scorecard on the columns of `cases`, and score those and the `asked` ones."""
    context = Context(np.random.default_rng(0), cases, cases[:0], 0.0, 0, len(cases))
    layout = FeatureLayout(choose_basis(replace(rows, cases=cases), context, None, _TUNING))
    features = layout.expand(cases)[0]
    offset = float(np.log(rows.weight @ (rows.known * rows.target) / (rows.weight @ (1 - rows.target))))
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
    """The share of what the `plain` logits leave unknown that the `sharp` ones reveal."""
    revealed = rows.weight @ (expit(sharp) - expit(plain)) ** 2
    return float(min(revealed / (rows.weight @ laplace.curvature(plain)), _MAX_STRENGTH))
