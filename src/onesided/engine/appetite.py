"""Risk appetite: the cut-offs that a committee sets, on top of each case's break-even."""

from dataclasses import dataclass

import numpy as np

from onesided.data.cases import Cases
from onesided.engine.decisions import ABOVE_MAX_BAD_RATE, BELOW_CUT_OFF
from onesided.engine.guards import Guards
from onesided.models.capabilities import has_points
from onesided.models.protocols import Model
from onesided.training.case_store import CaseStore
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Floats, Objects, expit
from onesided.utils.errors import InputError

_RECENT_CASES = 1500
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Appetite:
    """The least score at which a case is accepted. `cut_off` is that option as a logit, or -inf if it is not set."""

    cut_off: float

    @classmethod
    def of(cls, cut_off: float | None, model: Model) -> "Appetite":
        """Read `cut_off` as a P(good) if it is below 1, and otherwise as a score in points."""
        if cut_off is None:
            return cls(-np.inf)
        if cut_off < 1:
            return cls(float(np.log(cut_off / (1 - cut_off))) - _ROUNDING)
        if not has_points(model):
            raise InputError(
                f"cut_off must be a P(good) below 1, such as 0.9, not {cut_off:g}. Only a PointsScorecard takes points."
            )
        return cls(float(model.logit_of(cut_off)) - _ROUNDING)

    def bar(self, version: ModelVersion | None) -> float:
        """The logit that a case must reach: the higher of `cut_off` and the version's cut-off for `max_bad_rate`."""
        return max(self.cut_off, version.cut_off if version else -np.inf)

    def settled_by(self, logit: Floats) -> Objects:
        """For cases whose logits are below `bar`, name the cut-off that declines each."""
        return np.where(logit < self.cut_off, BELOW_CUT_OFF, ABOVE_MAX_BAD_RATE).astype(object)


def cut_off_for_bad_rate(version: ModelVersion, store: CaseStore, guards: Guards, appetite: Appetite) -> float:
    """Return the lowest cut-off, as a logit, at which the expected bad rate of accepts is within `max_bad_rate`.

    The rate is the mean P(bad), by this version, of the recent cases that would be accepted. -inf means no cut-off.
    """
    max_bad_rate = version.settings["max_bad_rate"]
    if max_bad_rate is None:
        return -np.inf
    cases = _recent(store)
    if not len(cases):
        return -np.inf

    # Find the accepts that a cut-off could turn down.
    logit = version.logit(cases)
    matches = guards.rules.match(cases)
    pays = logit >= version.payoff.thresholds(cases, strict=False)
    reaches_cut_off = logit >= appetite.cut_off
    accepted = pays & reaches_cut_off
    incumbent = guards.incumbent_accepts(cases)
    if incumbent is not None:
        if guards.options.budget is not None:
            accepted &= incumbent
        if guards.options.keep_incumbent:
            accepted |= incumbent & reaches_cut_off
    accepted &= ~(matches.reject | matches.refer | matches.accept)

    # The expected bad outcomes in excess of the rate, as the cut-off falls from the best score to the worst.
    # The accepts that a hard rule forces count at every cut-off.
    scores, counts = np.unique(logit[accepted], return_counts=True)
    scores = scores[::-1]
    counts = counts[::-1]
    forced_excess = np.sum(expit(-logit[matches.accept]) - max_bad_rate)
    excess = forced_excess + np.cumsum(counts * (expit(-scores) - max_bad_rate))
    if not len(scores) or excess[-1] <= 0:
        return -np.inf
    lowest_within_rate = float(scores[excess <= 0].min(initial=np.inf))
    # A case whose own risk is below the rate cannot be what breaks it, so the cut-off is never higher than this.
    logit_at_rate = float(np.log((1 - max_bad_rate) / max_bad_rate))
    return min(lowest_within_rate - _ROUNDING, logit_at_rate)


def _recent(store: CaseStore) -> Cases:
    """The latest sampled cases since the history, or the whole sample if there are too few of those.

    A history lists its rejections last, so its tail would be a biased sample.
    """
    cases = store.sample.cases(store.schema) if store.schema else store.cases
    since_history = int(store.decided * store.sample.rate)
    if since_history < _RECENT_CASES // 3:
        return cases
    return cases[-min(since_history, _RECENT_CASES) :]
