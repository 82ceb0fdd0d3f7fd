"""A scorecard for a plain labelled table, outside any stream."""

import numpy as np
from numpy.random import Generator

from onesided.data.cases import Cases
from onesided.models.protocols import Context, TrainingRows
from onesided.models.scorecard.boosted.model import Scorecard
from onesided.utils.arrays import Flags, Floats
from onesided.utils.threads import one_thread


def fitted_on(
    cases: Cases, target: Floats | Flags, sample: Cases, rng: Generator, weight: Floats | float = 1.0
) -> Scorecard:
    """Fit a scorecard to labelled cases, with its knots and categories taken from `sample`."""
    rows = TrainingRows(cases, 1.0 * target, weight * np.ones(len(cases)), np.zeros(len(cases), dtype=np.int64))
    context = Context(rng, sample, rejected=cases[:0], typical_threshold=0, position=0, seen=len(cases))
    with one_thread():
        return Scorecard().fit(rows, context)
