"""Making a version the active one, and the objections that stand in its way."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onesided.data.cases import Cases
from onesided.engine.events import Change, Event, Promoted
from onesided.engine.planner import Planner
from onesided.training.status import Status
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Floats, expit
from onesided.utils.errors import InputError, listed, notify

_LATEST_CASES = 2000
_MIN_OUTCOMES = 30
"""With fewer good outcomes than this, or fewer bad ones, a version's calibration is not checked."""
_MAX_ODDS_RATIO = 2.0
_MAX_EXCESS_LOSS = 1.1


def plan_promotion(
    planner: Planner, version: ModelVersion, change: Change, *, force: bool, objections: Sequence[str] = ()
) -> list[Event]:
    """Return the events that make `version` the active one. Unless `force` is set, any objection refuses that.

    `objections` are those that the caller knows of, each worded to follow "it", as in "it fits the outcomes worse".
    """
    protected = planner.columns.protected_among(version.features)
    if protected:
        raise InputError(f"Version {version.number} reads {listed(protected)}, which has since become protected.")
    if force and not (change.note or "").strip():
        raise InputError("A forced promotion needs a note (--note) that says why.")
    active = planner.state.version
    is_active = active and active.number == version.number
    against = [] if is_active else [*objections, *_calibration_objections(planner, version)]
    if against:
        if not force:
            raise InputError(
                f"Version {version.number} is not promoted: it {', and it '.join(against)}. Train a new one, or "
                "promote this one with force=True (--force) and a note."
            )
        change = replace(change, values={**change.values, "forced although it": against})

    if not planner.options.approval and version is not planner.state.learner:
        notify(
            "no-approval",
            "Without approval, the next update takes over again. Configure approval to keep this version active.",
        )
    current_settings = {**planner.trainer.settings, "columns": planner.snapshot().features.names}
    version_settings = {**version.settings, "columns": version.features.names}
    differing = [name for name, value in version_settings.items() if current_settings.get(name, value) != value]
    if differing:
        notify(
            "version-differs",
            f"Version {version.number} differs from the options in {listed(differing)}. The next version will follow "
            "the options again. To keep this one's for good, configure them too.",
            version=version.number,
            options=differing,
        )
    return [Promoted(version), change]


def _calibration_objections(planner: Planner, version: ModelVersion) -> list[str]:
    """Check a version's mean risk and its log loss against the outcomes of the latest accepts.

    The newest model stands for those outcomes, since it has seen them all and allows for the cases that are still open.
    """
    store = planner.store
    learner = planner.state.learner
    if learner is None or min(learner.lineage.bad, learner.goods) < _MIN_OUTCOMES:
        return []
    (rows,) = ((store["status"] != Status.WITHDRAWN) & ~store["erased"]).nonzero()
    if len(rows) < _MIN_OUTCOMES:
        return []
    cases = store.cases[rows[-_LATEST_CASES:]]
    with planner.threads():
        shown = _risk(learner, cases)
        expected = _risk(version, cases)

    shown_rate = shown.mean()
    expected_rate = expected.mean()
    odds_ratio = expected_rate / (1 - expected_rate) * (1 - shown_rate) / shown_rate
    if not 1 / _MAX_ODDS_RATIO < odds_ratio < _MAX_ODDS_RATIO:
        return [f"expects {expected_rate:.1%} of the latest accepts to be bad, where outcomes show {shown_rate:.1%}"]
    if _log_loss(shown, expected) > _MAX_EXCESS_LOSS * _log_loss(shown, expected_rate):
        return ["fits the outcomes worse than one rate for everyone would"]
    return []


def _risk(version: ModelVersion, cases: Cases) -> Floats:
    risk: Floats = expit(-version.logit(cases))
    return risk.clip(1e-6, 1 - 1e-6)


def _log_loss(target: Floats, risk: Floats | float) -> np.floating:
    return -np.mean(target * np.log(risk) + (1 - target) * np.log(1 - risk))
