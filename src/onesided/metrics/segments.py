"""The segments of a pilot: cases beyond today's rule, by the conditions of it that they fail."""

from collections import Counter

import numpy as np

from onesided.data.cases import Cases
from onesided.data.formulas import conditions
from onesided.utils.arrays import Objects, Rows

WITHOUT_RULE, OTHERS, TOGETHER = "all explored accepts", "all others", "all segments together"
_MAX_SEGMENTS = 7


def segments_of(rule: str | None, cases: Cases, tried: Rows = slice(None)) -> Objects:
    """Name each case's segment, such as "fails dti < 22". The segments with the fewest `tried` cases are pooled."""
    names = np.full(len(cases), WITHOUT_RULE, dtype=object)
    if not (rule and len(cases)):
        return names
    failed = [np.where(part.holds(cases) == 1, "", part.text) for part in conditions(rule)]
    for row, texts in enumerate(zip(*failed, strict=True)):
        names[row] = "fails " + (" and ".join(filter(None, texts)) or "an earlier rule")
    names[~np.isin(names, by_size(names[tried])[:_MAX_SEGMENTS])] = OTHERS
    return names


def by_size(names: Objects) -> list[str]:
    """The distinct names other than "", the commonest first."""
    return [name for name, _ in Counter(names.tolist()).most_common() if name]
