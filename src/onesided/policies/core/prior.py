"""The lender's own probability, as a column that models take for an offset."""

import numpy as np
from scipy.special import logit

from onesided._base.errors import InputError
from onesided.tables.cases import PRIOR, Cases, Schema
from onesided.tables.formulas import parse

_LEAST = 1e-4


def with_prior(cases: Cases, prior: str) -> Cases:
    """The cases with one more column: the logit of `prior`, and NaN where an empty cell leaves that unknown."""
    if not cases.names:
        return cases
    if PRIOR in cases.names:
        raise InputError(f"The column name {PRIOR!r} is kept for the prior. Rename that column.")
    p_good = parse(prior, cases.names).amounts(cases) if len(cases) else np.empty(0)
    if (wrong := (p_good < 0) | (p_good > 1)).any():
        raise InputError(
            f"prior must be the probability of a good outcome, from 0 to 1, but {prior!r} is {p_good[wrong][0]:g} in "
            f'row {wrong.argmax() + 1}. Convert a default rate in percent as in "1 - pd / 100"; and points, where 600 '
            'means odds of 50 to 1 and 20 more double them, as in "1 / (1 + exp((600 - score) * log(2) / 20) / 50)".'
        )
    schema = Schema((*cases.names, PRIOR), (*cases.schema.kinds, "number"), cases.schema.from_array)
    return Cases(schema, np.column_stack([cases.numbers, logit(p_good.clip(_LEAST, 1 - _LEAST))]), cases.texts)
