"""Making a version the active one, and the objections that stand in its way."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onesided.engine.events import Change, Event, Promoted
from onesided.engine.planner import Planner
from onesided.training.status import Status
from onesided.training.version import ModelVersion
from onesided.utils.arrays import expit
from onesided.utils.errors import InputError, listed, notify

_LATEST_CASES = 2000
_MIN_OUTCOMES = 30
"""With fewer of either kind, the outcomes cannot show that a version is off."""
_MAX_ODDS_RATIO = 2.0
_MAX_EXCESS_LOSS = 1.1


def plan_promotion(
    planner: Planner, version: ModelVersion, change: Change, *, force: bool, objections: Sequence[str] = ()
) -> list[Event]:
    """Plan that `version` takes over. `objections` are those that the caller knows of, as words that follow "it"."""
    seen = planner.columns.protected_among(version.features)
    if seen:
        raise InputError(f"Version {version.number} reads {listed(seen)}, which has since become protected.")
    if force and not (change.note or "").strip():
        raise InputError("A forced promotion needs a note (--note) that says why.")
    active = planner.state.version
    if not (active and active.number == version.number) and (against := [*objections, *_far_off(planner, version)]):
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
    latest = {**planner.trainer.settings, "columns": planner.snapshot().features.names}
    its = {**version.settings, "columns": version.features.names}
    differing = [name for name, value in its.items() if latest.get(name, value) != value]
    if differing:
        notify(
            "version-differs",
            f"Version {version.number} differs from the options in {listed(differing)}. The next version will follow "
            "the options again. To keep this one's for good, configure them too.",
            version=version.number,
            options=differing,
        )
    return [Promoted(version), change]


def _far_off(planner: Planner, version: ModelVersion) -> list[str]:
    """Set a version against the outcomes of the latest accepts.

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
        shown, expected = (expit(-each.logit(cases)).clip(1e-6, 1 - 1e-6) for each in (learner, version))

    shown_rate = shown.mean()
    expected_rate = expected.mean()
    odds_ratio = expected_rate / (1 - expected_rate) * (1 - shown_rate) / shown_rate
    if not 1 / _MAX_ODDS_RATIO < odds_ratio < _MAX_ODDS_RATIO:
        return [f"expects {expected_rate:.1%} of the latest accepts to be bad, where outcomes show {shown_rate:.1%}"]
    its_loss, flat_loss = (
        -np.mean(shown * np.log(risk) + (1 - shown) * np.log(1 - risk)) for risk in (expected, expected_rate)
    )
    return (
        ["fits the outcomes worse than one rate for everyone would"] if its_loss > _MAX_EXCESS_LOSS * flat_loss else []
    )
