"""Protected groups, and a check for proxies: other columns that predict them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from onesided.data.cases import Cases
from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import find
from onesided.models.auc import auc
from onesided.models.scorecard.boosted.offline import fitted_on
from onesided.utils.arrays import Objects, halved, thinned
from onesided.utils.errors import Notice

_MAX_VALUES, _MAX_GROUPS, _MAX_CHECKED = 6, 20, 4
_MIN_ROWS, _MAX_ROWS = 200, 6000
_PROXY_AUC = 0.8


def groups_of(cases: Cases, column: str) -> Objects:
    """Return each case's group: its category, or its quartile if the column has many numbers. Pool the rarest."""
    column = find(column, cases.names)
    cells = cases.column(column)
    texts = cases.select(cases.schema.only([column])).to_frame().to_series()
    groups = np.array([text or "(empty)" for text in texts_in(column, texts)], dtype=object)
    if cells.dtype != object and len(np.unique(cells)) > _MAX_VALUES:
        filled = np.sort(cells[~np.isnan(cells)])
        for low, high in pairwise([-np.inf, *np.unique(filled[np.arange(1, 4) * len(filled) // 4]), np.inf]):
            inside = np.flatnonzero((low <= cells) & (cells < high))
            if len(inside):
                ends = inside[[cells[inside].argmin(), cells[inside].argmax()]]
                groups[inside] = " to ".join(dict.fromkeys(groups[ends]))
    names, counts = np.unique(groups, return_counts=True)
    groups[np.isin(groups, names[(-counts).argsort(kind="stable")][_MAX_GROUPS:])] = "(all others)"
    return groups


def proxies(cases: Cases, features: Cases, protected: Sequence[str]) -> Iterator[Notice]:
    """Yield a notice for each protected column in which a scorecard on `features` can pick out a large group."""
    if len(cases) < _MIN_ROWS:
        return
    sampled = thinned(cases, _MAX_ROWS)
    cases = cases[sampled]
    features = features[sampled]
    rng = np.random.default_rng(0)
    half = halved(len(cases))
    for column in protected:
        groups = groups_of(cases, column)
        names, counts = np.unique(groups, return_counts=True)
        for name in names[(-counts).argsort(kind="stable")][: min(_MAX_CHECKED, len(names) - 1)]:
            member = groups == name
            found = auc(fitted_on(features[half], member[half], features, rng).logit(features[~half]), member[~half])
            if found >= _PROXY_AUC:
                message = (
                    f"The other columns predict the protected column {column!r} well: they pick out {name!r} with an "
                    f"AUC of {found:.2f}. Hiding it does not keep decisions from depending on it."
                )
                yield Notice(message, code="proxy", data={"column": column, "group": name, "auc": found})
                break
