"""Protected groups, and a check for proxies: other columns that predict them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from onesided.data.cases import Cases
from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import find
from onesided.models.auc import auc
from onesided.models.scorecard.boosted.offline import fitted_on
from onesided.utils.arrays import Objects, halved, thinned
from onesided.utils.errors import InputError, Notice

_MAX_VALUES = 6
_MAX_GROUPS = 20
_MAX_CHECKED = 4
_MIN_ROWS = 200
_MAX_ROWS = 6000
_PROXY_AUC = 0.8


def groups_of(cases: Cases, column: str) -> Objects:
    """Return each case's group: its category, or its quartile if the column has many numbers. Pool the rarest."""
    column = find(column, cases.names)
    cells = cases.column(column)
    texts = cases.select(cases.schema.only([column])).to_frame().to_series()
    groups = np.array([text or "(empty)" for text in texts_in(column, texts)], dtype=object)
    if cells.dtype != object and len(np.unique(cells)) > _MAX_VALUES:
        filled = np.sort(cells[~np.isnan(cells)])
        quartiles = np.unique(filled[np.arange(1, 4) * len(filled) // 4])
        for low, high in pairwise([-np.inf, *quartiles, np.inf]):
            inside = np.flatnonzero((low <= cells) & (cells < high))
            if len(inside):
                # Name the group by its lowest and its highest value, or by one value if those are the same.
                ends = inside[[cells[inside].argmin(), cells[inside].argmax()]]
                groups[inside] = " to ".join(dict.fromkeys(groups[ends]))
    rarest = _largest_first(groups)[_MAX_GROUPS:]
    groups[np.isin(groups, rarest)] = "(all others)"
    return groups


def groups_by_column(
    cases: Cases, protected: Sequence[str], bands: Mapping[str, Sequence[float]]
) -> dict[str, Objects]:
    """Return each case's group in each protected column. `bands` has the user's own cuts for some of those."""
    columns = [find(name, cases.names) for name in protected]
    cuts = {find(name, columns, "protected column"): values for name, values in bands.items()}
    return {name: _bands_of(cases, name, cuts[name]) if name in cuts else groups_of(cases, name) for name in columns}


def _bands_of(cases: Cases, column: str, cuts: Sequence[float]) -> Objects:
    if cases.schema.kind[column] != "number":
        raise InputError(f"bands cuts a column of numbers, which {column!r} is not.")
    between = (f"{low:g} to under {high:g}" for low, high in pairwise(cuts))
    names = np.array([f"under {cuts[0]:g}", *between, f"{cuts[-1]:g} and over"], dtype=object)
    cells = cases.column(column)
    return np.where(np.isnan(cells), "(empty)", names[np.searchsorted(cuts, cells, "right")])


def proxies(cases: Cases, features: Cases, protected: Sequence[str]) -> Iterator[Notice]:
    """Yield a notice for each protected column that `features` predict well.

    For each of its largest groups, a model of membership is fitted on half the cases and scored by AUC on the rest.
    """
    if len(cases) < _MIN_ROWS:
        return
    sampled = thinned(cases, _MAX_ROWS)
    cases = cases[sampled]
    features = features[sampled]
    rng = np.random.default_rng(0)
    train = halved(len(cases))
    for column in protected:
        groups = groups_of(cases, column)
        names = _largest_first(groups)
        n_checked = min(_MAX_CHECKED, len(names) - 1)
        for name in names[:n_checked]:
            member = groups == name
            model = fitted_on(features[train], member[train], features, rng)
            test_auc = auc(model.logit(features[~train]), member[~train])
            if test_auc >= _PROXY_AUC:
                message = (
                    f"The other columns predict the protected column {column!r} well: they pick out {name!r} with an "
                    f"AUC of {test_auc:.2f}. Hiding it does not keep decisions from depending on it."
                )
                yield Notice(message, code="proxy", data={"column": column, "group": name, "auc": test_auc})
                break


def _largest_first(groups: Objects) -> Objects:
    names, counts = np.unique(groups, return_counts=True)
    return names[(-counts).argsort(kind="stable")]
