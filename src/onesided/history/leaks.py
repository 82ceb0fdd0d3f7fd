"""The search for target leakage: in single columns, in columns of dates, and in all columns together."""

from collections.abc import Iterator

import numpy as np

from onesided.data.cases import Cases
from onesided.history.reference import weightiest
from onesided.metrics.leaks import Suspect, find_suspects, later_dates
from onesided.models.auc import auc
from onesided.utils.arrays import Flags, Floats
from onesided.utils.errors import listed

_IMPLAUSIBLE_AUC = 0.98


def suspects(cases: Cases, good: Flags, date: Floats | None) -> list[Suspect]:
    """List the columns that look like leaks or ids, each once. `date` holds the day of each decision."""
    found = find_suspects(cases, good) + ([] if date is None else later_dates(cases, date))
    return list({suspect.column: suspect for suspect in found}.values())


def too_good_together(features: Cases, good: Flags, reference: Floats) -> Iterator[str]:
    """Yield a warning if `reference`, the P(good) cross-fitted on `features`, has an implausibly high AUC."""
    if (together := auc(reference, good)) >= _IMPLAUSIBLE_AUC:
        heaviest = listed(weightiest(features, np.asarray(good, dtype=float))[:4])
        yield (
            f"Together, the columns predict the outcome almost perfectly (AUC {together:.3f}), above all {heaviest}. "
            "Check that each was known at the time of the decision."
        )
