"""The lender's own probability, as a column that models take for an offset."""

import numpy as np
import scipy

from onesided.data.cases import PRIOR, Cases
from onesided.data.formulas import parse
from onesided.utils.errors import InputError, refuse_rows

MIN_PROBABILITY = 1e-4


def with_prior(cases: Cases, prior: str) -> Cases:
    """Add a column with the logit of the formula `prior`, which is NaN where an empty cell leaves it unknown."""
    if not cases.names:
        return cases
    if PRIOR in cases.names:
        raise InputError(f"The column name {PRIOR!r} is kept for the prior. Rename that column.")
    p_good = parse(prior, cases.names).amounts(cases) if len(cases) else np.empty(0)
    refuse_rows(
        (p_good < 0) | (p_good > 1),
        p_good,
        lambda found, where: (
            f"prior must be the probability of a good outcome, from 0 to 1, but {prior!r} is {found:g}{where}. "
            'Convert a default rate in percent as in "1 - pd / 100"; and points, where 600 means odds of 50 to 1 '
            'and 20 more double them, as in "1 / (1 + exp((600 - score) * log(2) / 20) / 50)".'
        ),
        "prior",
    )
    schema = cases.schema.plus([PRIOR], "number")
    offset = scipy.special.logit(p_good.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))
    return Cases(schema, np.column_stack([cases.numbers, offset]), cases.texts)
