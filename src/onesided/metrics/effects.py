"""What each column does to a model's estimate."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from onesided.data.cases import Cases
from onesided.engine.view import PolicyView
from onesided.models.capabilities import can_explain, unwrapped
from onesided.utils.arrays import Floats, thinned

_CASES, _POINTS, _CATEGORIES, _MAX_SHUFFLED = 200, 41, 12, 100


class EffectCurve(NamedTuple):
    """A column's partial dependence: how far the mean logit moves if every case is given one value.

    Attributes:
        numbers, along: Values across the column's range, and the effect of each. Both are empty for text.
        apart: The effect of each category or special code, and of an empty cell ("").
    """

    numbers: Floats
    along: Floats
    apart: dict[str, float]


def effect_curve(logit: Callable[[Cases], Floats], cases: Cases, name: str, codes: Sequence[float] = ()) -> EffectCurve:
    """Work out the partial dependence on one column, over a sample of `cases`."""
    cells = cases.column(name)
    some = cases[thinned(cases, _CASES)]
    usual = logit(some).mean()

    def effects(values: Sequence[Any] | Floats) -> Floats:
        varied = some[np.tile(np.arange(len(some)), len(values))]
        varied.column(name)[:] = np.repeat(np.array(values, dtype=cells.dtype), len(some))
        return (
            np.asarray(logit(varied).reshape(len(values), len(some)).mean(axis=1) - usual)
            if len(values)
            else np.empty(0)
        )

    if cells.dtype == object:
        common = [value for value, _ in Counter(cells.tolist()).most_common(_CATEGORIES)]
        return EffectCurve(np.empty(0), np.empty(0), dict(zip(common, effects(common).tolist(), strict=True)))
    plain = cells[~np.isnan(cells) & ~np.isin(cells, codes)]
    numbers = np.unique(np.quantile(plain, np.linspace(0.01, 0.99, _POINTS), method="nearest")) if len(plain) else plain
    others = {f"{code:.15g}": code for code in codes} | ({"": np.nan} if np.isnan(cells).any() else {})
    return EffectCurve(numbers, effects(numbers), dict(zip(others, effects([*others.values()]).tolist(), strict=True)))


def importance(model: Any, logit: Callable[[Cases], Floats], cases: Cases) -> dict[str, float]:
    """How far each column moves a case's logit on average, the largest first.

    That is by the model's own attribution or, if it has none, by shuffling the column among the cases.
    """
    cases = cases[thinned(cases, 1000)]
    if not len(cases):
        return {}
    if can_explain(model):
        sizes = abs(model.contributions(cases)).mean(axis=0)
    else:
        sizes = np.zeros(len(cases.names))
        before = logit(cases)
        order = np.random.default_rng(0).permutation(len(cases))
        for j, name in enumerate(cases.names):
            shuffled = cases[np.arange(len(cases))]
            shuffled.column(name)[:] = cases.column(name)[order]
            sizes[j] = abs(logit(shuffled) - before).mean() / np.sqrt(2)
    return {cases.names[j]: float(sizes[j]) for j in (-sizes).argsort(kind="stable")}


def main_effects(view: PolicyView) -> dict[str, float]:
    """The `importance` of the ten columns that matter most to a policy's active version."""
    version = view.version
    store = view.store
    if version is None:
        return {}
    model = unwrapped(version.model)
    if len(version.features.names) > _MAX_SHUFFLED and not can_explain(model):
        return {}
    sizes = importance(model, version.logit, store.sample.cases(version.features))
    return {name: size for name, size in list(sizes.items())[:10] if size > 0}
