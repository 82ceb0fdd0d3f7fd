"""When the model learns, and how a snapshot of the case store becomes the next model version."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from onesided.models.incremental import IncrementalModel
from onesided.models.protocols import Model, TrainingRows
from onesided.training import advice
from onesided.training.censoring import MaturityCurve, shown_by_age
from onesided.training.reweighting import fit_until_settled
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import Observed, Reopened, Status, Withdrawn
from onesided.training.version import ModelVersion
from onesided.utils.errors import OnceOnly

LABEL_GROWTH = 1.3
"""The model is fitted in full when its labels have grown by this factor. In between it takes small steps."""
REFITS_PER_MATURITY = 30

# A model's bins follow the cases seen. `decide` waits longer, so that it fits only while no outcomes come.
_CASE_GROWTH_IN_OBSERVE, _CASE_GROWTH_IN_DECIDE = 1.6, 2.0
_STEP_ROWS = 256


class Update(NamedTuple):
    """What the trainer made of a snapshot.

    Attributes:
        version: The next version. It is the present one if cases were only withdrawn, and None if nothing changed.
        snapshot: The snapshot, with the weights that hold from now on.
        refitted: Whether the version comes from a full fit.
        stepped_on: The new labels, if it comes from a step.
    """

    version: ModelVersion | None
    snapshot: TrainingSnapshot
    refitted: bool = False
    stepped_on: TrainingRows | None = None


@dataclass(frozen=True, eq=False)
class Trainer:
    """Reads snapshots and returns versions. It neither changes the store nor decides.

    Attributes:
        unfitted: The model from which the first version is fitted.
        maturity: In days; 0 if open cases teach nothing.
    """

    unfitted: Model
    maturity: float
    notices: OnceOnly = field(default_factory=OnceOnly)

    def after_reports(self, version: ModelVersion | None, snapshot: TrainingSnapshot, now: float) -> Update:
        """Learn from the snapshot's reports and, with a maturity, from the time that has passed."""
        if self.maturity:
            return self._on_schedule(version, snapshot, now)
        advice.suggest_maturity(snapshot, self.notices)
        model = version.model if version else self.unfitted
        if snapshot.changes and all(isinstance(change, Withdrawn | Reopened) for change in snapshot.changes):
            return Update(version, snapshot)
        if not (isinstance(model, IncrementalModel) or snapshot.labels):
            return Update(None, snapshot)
        if version and isinstance(model, IncrementalModel) and _step_is_enough(version, snapshot):
            stepped = self.step(version, snapshot)
            assert stepped.version is not None
            model = stepped.version.model
            if not (isinstance(model, IncrementalModel) and model.surprised):
                return stepped
        return _refitted(version, model.fit(snapshot.rows, snapshot.context), snapshot)

    def is_outgrown(self, version: ModelVersion | None, snapshot: TrainingSnapshot) -> bool:
        """Whether a fit must come before the snapshot's batch, which has outgrown the version's bins or columns."""
        fresh = version and snapshot.seen < version.seen * _CASE_GROWTH_IN_DECIDE and _same_columns(version, snapshot)
        return not fresh and isinstance(self.unfitted, IncrementalModel)

    def refit(self, version: ModelVersion | None, snapshot: TrainingSnapshot) -> Update:
        """Fit in full, on the snapshot as it is."""
        model = version.model if version else self.unfitted
        return _refitted(version, model.fit(snapshot.rows, snapshot.context), snapshot)

    def step(self, version: ModelVersion, snapshot: TrainingSnapshot) -> Update:
        """Learn from reports that call for no full fit. This is cheap, so a ledger repeats it and does not store it."""
        model = version.model
        if self.maturity or not isinstance(snapshot.changes[0], Observed):
            return Update(version, snapshot)
        assert isinstance(model, IncrementalModel)
        rows = snapshot.rows_of(snapshot.changes[0])
        for start in range(0, len(rows), _STEP_ROWS):
            model = model.step(rows[start : start + _STEP_ROWS])
        return Update(version.updated(model), snapshot, stepped_on=rows)

    def _on_schedule(self, version: ModelVersion | None, snapshot: TrainingSnapshot, now: float) -> Update:
        """Fit as time passes. A step on new outcomes would count the defaults, but not the others' having aged."""
        if not self._is_due(snapshot, now):
            withdrawn = any(isinstance(change, Withdrawn | Reopened) for change in snapshot.changes)
            return Update(version if withdrawn else None, snapshot)
        curve = self._curve(snapshot, now)
        advice.check_maturity(curve, snapshot, self.maturity, self.notices)
        model, snapshot = fit_until_settled(
            version.model if version else self.unfitted, version is not None, snapshot, curve, now
        )
        return _refitted(version, model, snapshot) if model else Update(None, snapshot)

    def _is_due(self, snapshot: TrainingSnapshot, now: float) -> bool:
        """A fit is due at each tick of the calendar, and sooner once the bad outcomes have changed by much."""
        last, tick = snapshot.weights, self.maturity / REFITS_PER_MATURITY
        assert last is not None
        surprise = abs(snapshot.counts[Status.BAD] - last.bads) > (LABEL_GROWTH - 1) * last.bads
        ticked = now // tick > np.fmax(last.time // tick, -np.inf)
        return len(snapshot.store) > 0 and bool(not last.number or surprise or ticked)

    def _curve(self, snapshot: TrainingSnapshot, now: float) -> MaturityCurve:
        store, status, known_at = snapshot.store, snapshot.status, snapshot.known_at
        # If the history's outcomes have no dates, its open cases would stand for a book in which nothing ever ends.
        undated = (status <= Status.GOOD) & np.isnan(known_at) & ~np.isnan(store["decided_at"])
        timed = ~undated & (store["position"] > 0 if (undated & (status == Status.BAD)).any() else True)
        return shown_by_age(status, store["decided_at"], known_at, timed=timed, now=now, maturity=self.maturity)


def _step_is_enough(version: ModelVersion, snapshot: TrainingSnapshot) -> bool:
    return (
        [type(change) for change in snapshot.changes] == [Observed]
        and snapshot.labels < version.labels * LABEL_GROWTH
        and snapshot.seen < version.seen * _CASE_GROWTH_IN_OBSERVE
        and _same_columns(version, snapshot)
    )


def _same_columns(version: ModelVersion, snapshot: TrainingSnapshot) -> bool:
    return version.features is snapshot.features or version.features == snapshot.features


def _refitted(before: ModelVersion | None, model: Model, snapshot: TrainingSnapshot) -> Update:
    number = before.number + 1 if before else 1
    return Update(ModelVersion(number, model, snapshot.labels, snapshot.seen, snapshot.features), snapshot, True)
