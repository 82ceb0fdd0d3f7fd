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
    """`cut_off` is the option as a logit, and minus infinity if it is not set."""

    cut_off: float

    @classmethod
    def of(cls, cut_off: float | None, model: Model) -> "Appetite":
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
        """The logit that a case must reach, by the cut-off and by the version's own for `max_bad_rate`."""
        return max(self.cut_off, version.cut_off if version else -np.inf)

    def settled_by(self, logit: Floats) -> Objects:
        """Which of the two declines each of these cases below the bar."""
        return np.where(logit < self.cut_off, BELOW_CUT_OFF, ABOVE_MAX_BAD_RATE).astype(object)


def cut_off_for_bad_rate(version: ModelVersion, store: CaseStore, guards: Guards, appetite: Appetite) -> float:
    """The lowest logit from which the version's accepts of recent cases are expected to keep its `max_bad_rate`."""
    max_bad_rate = version.settings["max_bad_rate"]
    if max_bad_rate is None or not len(cases := _recent(store)):
        return -np.inf
    logit = version.logit(cases)
    matches = guards.rules.match(cases)
    accepted = (logit >= version.payoff.thresholds(cases, strict=False)) & (logit >= appetite.cut_off)
    today = guards.incumbent_accepts(cases)
    if today is not None:
        accepted &= today | (guards.options.budget is None)
        accepted |= today & guards.options.keep_incumbent & (logit >= appetite.cut_off)
    accepted &= ~(matches.reject | matches.refer | matches.accept)

    # The excess of bad outcomes over the rate, as the cut-off falls from one score to the next.
    scores, counts = (each[::-1] for each in np.unique(logit[accepted], return_counts=True))
    forced = np.sum(expit(-logit[matches.accept]) - max_bad_rate)
    excess = forced + np.cumsum(counts * (expit(-scores) - max_bad_rate))
    if not len(scores) or excess[-1] <= 0:
        return -np.inf
    # A case that is safer than the rate cannot be what breaks it.
    safe = float(np.log((1 - max_bad_rate) / max_bad_rate))
    return min(float(scores[excess <= 0].min(initial=np.inf)) - _ROUNDING, safe)


def _recent(store: CaseStore) -> Cases:
    """The latest cases of the sample. A history lists its rejections last, so it counts whole or not at all."""
    cases = store.sample.cases(store.schema) if store.schema else store.cases
    since_history = int(store.decided * store.sample.rate)
    return cases[-min(since_history, _RECENT_CASES) :] if since_history >= _RECENT_CASES // 3 else cases
