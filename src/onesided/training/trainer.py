"""When the model learns, and how a snapshot of the case store becomes the next model version."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from onesided.models.dated import DatedModel, DatedRows, good_weight
from onesided.models.incremental import IncrementalModel
from onesided.models.protocols import Model, TrainingRows
from onesided.training import advice
from onesided.training.case_store import CaseStore
from onesided.training.censoring import MaturityCurve, shown_by_age
from onesided.training.feed_health import FeedHealth, feed_health
from onesided.training.reweighting import fit_until_settled, reweighted
from onesided.training.signals import with_signals
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import Observed, Reopened, Status, Withdrawn
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Floats
from onesided.utils.errors import OnceOnly

LABEL_GROWTH = 1.3
"""The model is fitted in full when its labels have grown by this factor. In between it takes small steps."""
UPDATES_PER_MATURITY = 30

# A model's bins follow the cases seen. `decide` waits longer, so that it fits only while no outcomes come.
_CASE_GROWTH_IN_OBSERVE, _CASE_GROWTH_IN_DECIDE = 1.6, 2.0
_STEP_ROWS = 256

# A `DatedModel` is fitted sooner, since its trees and its track records learn only then.
_DATED_LABEL_GROWTH, _DATED_CASE_GROWTH = 1.2, 1.12
_MAX_DAYS, _MAX_DAYS_WITH_SIGNALS, _MAX_DAYS_IF_BUSY, _BUSY_LABELS = 90, 27, 7, 5000


class Update(NamedTuple):
    """What the trainer made of a snapshot.

    Attributes:
        version: The next version. It is the present one if cases were only withdrawn, and None if nothing changed.
        snapshot: The snapshot, with the weights that hold from now on.
        refitted: Whether the version comes from a full fit.
        stepped_on: The new labels, if it comes from a step on those.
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
        maturity: In days. It is 0 if open cases teach nothing, and NaN if each case has its own.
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
        return self.refit(version and replace(version, model=model), snapshot, now)

    def is_outgrown(self, version: ModelVersion | None, snapshot: TrainingSnapshot) -> bool:
        """Whether a fit must come before the snapshot's batch, which has outgrown the version's bins or columns."""
        fresh = version and snapshot.seen < version.seen * _CASE_GROWTH_IN_DECIDE and _same_columns(version, snapshot)
        return not fresh and isinstance(self.unfitted, IncrementalModel)

    def refit(self, version: ModelVersion | None, snapshot: TrainingSnapshot, now: float) -> Update:
        """Fit in full, on the snapshot as it is."""
        model = version.model if version else self.unfitted
        rows = self._dated_rows(snapshot, now) if isinstance(model, DatedModel) else snapshot.rows
        return _refitted(version, model.fit(rows, snapshot.context), snapshot, now)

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

    def catch_up(self, version: ModelVersion, snapshot: TrainingSnapshot, now: float) -> Update:
        """Bring a `DatedModel` up to date without a full fit. A ledger repeats this too."""
        assert isinstance(version.model, DatedModel)
        return Update(
            version.updated(version.model.updated(self._dated_rows(snapshot, now), snapshot.context)), snapshot
        )

    def typical_maturity(self, store: CaseStore) -> float:
        """The maturity in days; if each case has its own, the median of the latest ones."""
        if not np.isnan(self.maturity):
            return self.maturity
        return float(np.median(store["maturity"][-256:])) if len(store) else 0.0

    def feed_health(self, snapshot: TrainingSnapshot, now: float) -> FeedHealth:
        return feed_health(snapshot, self.typical_maturity(snapshot.store), now)

    def curve(self, snapshot: TrainingSnapshot) -> MaturityCurve:
        """Estimate the maturity curve. Cases age only up to the last report of outcomes, since silence is no news."""
        store = snapshot.store
        maturity = self._maturities(store) if len(store) else 1.0
        return shown_by_age(
            snapshot.status,
            store["decided_at"],
            snapshot.known_at,
            timed=snapshot.timed,
            now=snapshot.reported_at,
            maturity=maturity,
            weight=store["weight"],
        )

    def _on_schedule(self, version: ModelVersion | None, snapshot: TrainingSnapshot, now: float) -> Update:
        """Learn as time passes. A step on new outcomes would count the defaults, but not the others' having aged."""
        if not self._is_due(snapshot, now):
            withdrawn = any(isinstance(change, Withdrawn | Reopened) for change in snapshot.changes)
            return Update(version if withdrawn else None, snapshot)
        curve, maturity = self.curve(snapshot), self.typical_maturity(snapshot.store)
        advice.check_maturity(curve, snapshot, maturity, self.notices)
        for topic, warning in self.feed_health(snapshot, now).warnings().items():
            self.notices.notify(f"{topic} {snapshot.reported_at // maturity}", warning)

        if not isinstance(self.unfitted, DatedModel):
            before = version.model if version else self.unfitted
            model, snapshot = fit_until_settled(before, version is not None, snapshot, curve, now)
            return _refitted(version, model, snapshot, now) if model else Update(None, snapshot)
        snapshot = reweighted(snapshot, good_weight(curve.share, curve.bad_rate), now)
        if version and self._is_recent(version, snapshot, now):
            return self.catch_up(version, snapshot, now)
        return self.refit(version, snapshot, now)

    def _is_due(self, snapshot: TrainingSnapshot, now: float) -> bool:
        """Learning is due at each tick of the calendar, after a late report or a correction, and if bads jump."""
        last = snapshot.weights
        assert last is not None
        if not len(snapshot.store):
            return False
        tick = self.typical_maturity(snapshot.store) / UPDATES_PER_MATURITY
        ticked = now // tick > np.fmax(last.time // tick, -np.inf)
        late = snapshot.reported_at > np.fmax(last.reported_at, -np.inf) + 2 * tick
        surprise = abs(snapshot.counts[Status.BAD] - last.bads) > (LABEL_GROWTH - 1) * last.bads
        corrected = isinstance(self.unfitted, DatedModel) and snapshot.corrected
        return bool(not last.number or ticked or late or surprise or corrected)

    def _is_recent(self, version: ModelVersion, snapshot: TrainingSnapshot, now: float) -> bool:
        """Whether a `DatedModel` can do without a full fit. Only signals that foretell something bring one forward."""
        days, store = now - version.trained_at, snapshot.store
        busy = snapshot.labels - version.labels >= _BUSY_LABELS
        return (
            snapshot.labels < version.labels * _DATED_LABEL_GROWTH
            and snapshot.seen < version.seen * _DATED_CASE_GROWTH
            and not days > (_MAX_DAYS_IF_BUSY if busy else max(_MAX_DAYS, self.typical_maturity(store) / 4))
            and not snapshot.corrected
            and not (
                store.signals.parts and days > _MAX_DAYS_WITH_SIGNALS and self._dated_rows(snapshot, now).strength.any()
            )
        )

    def _dated_rows(self, snapshot: TrainingSnapshot, now: float) -> DatedRows:
        if not self.maturity:
            return snapshot.dated_rows(now)
        store, curve = snapshot.store, self.curve(snapshot)
        known_at = np.where(snapshot.status <= Status.GOOD, snapshot.known_at, np.nan)
        return with_signals(snapshot.dated_rows(now, curve), store.signals, curve, self._maturities(store), known_at)

    def _maturities(self, store: CaseStore) -> Floats:
        return store["maturity"] if np.isnan(self.maturity) else np.full(len(store), self.maturity)


def _step_is_enough(version: ModelVersion, snapshot: TrainingSnapshot) -> bool:
    growth = _DATED_LABEL_GROWTH if isinstance(version.model, DatedModel) else LABEL_GROWTH
    return (
        [type(change) for change in snapshot.changes] == [Observed]
        and snapshot.labels < version.labels * growth
        and snapshot.seen < version.seen * _CASE_GROWTH_IN_OBSERVE
        and _same_columns(version, snapshot)
    )


def _same_columns(version: ModelVersion, snapshot: TrainingSnapshot) -> bool:
    return version.features is snapshot.features or version.features == snapshot.features


def _refitted(before: ModelVersion | None, model: Model, snapshot: TrainingSnapshot, now: float) -> Update:
    number = before.number + 1 if before else 1
    return Update(ModelVersion(number, model, snapshot.labels, snapshot.seen, snapshot.features, now), snapshot, True)
