"""When the model learns, and how a snapshot of the case store becomes the next model version."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np

from onesided.models.dated import DatedModel, DatedRows, good_weight
from onesided.models.incremental import IncrementalModel
from onesided.models.protocols import Model, TrainingRows
from onesided.training import advice
from onesided.training.case_store import CaseStore
from onesided.training.feed_health import FeedHealth, feed_health
from onesided.training.reweighting import fit_until_settled, reweighted
from onesided.training.signals import with_signals
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import Status
from onesided.training.version import Lineage, ModelVersion
from onesided.utils.errors import OnceOnly

LABEL_GROWTH = 1.3
"""The model is fitted in full when its labels have grown by this factor. In between it takes small steps."""
UPDATES_PER_MATURITY = 30

# A model's bins follow the cases seen. `decide` waits longer, so that it fits only while no outcomes come.
_CASE_GROWTH_IN_OBSERVE, _CASE_GROWTH_IN_DECIDE = 1.6, 2.0
_STEP_ROWS = 256
_RECOUNT_SHARE = 0.005
"""The rule counts the pending cases anew whenever this share of them has been withdrawn."""

# A `DatedModel` is fitted sooner, since its trees and its track records learn only then.
_DATED_LABEL_GROWTH, _DATED_CASE_GROWTH = 1.2, 1.12
_MAX_DAYS, _MAX_DAYS_WITH_SIGNALS, _MAX_DAYS_IF_BUSY, _BUSY_LABELS = 90, 27, 7, 5000


class Update(NamedTuple):
    """What the trainer made of a snapshot.

    Attributes:
        version: The next version, with the number 0. It is the present one if only the pending cases have changed,
            and None if nothing has.
        snapshot: The snapshot, with the weights that hold from now on.
        kind: "fit" for a full fit, "level" if only the book's level has moved, and otherwise "step".
        stepped_on: The new labels, if it comes from a step on those.
    """

    version: ModelVersion | None
    snapshot: TrainingSnapshot
    kind: str = "step"
    stepped_on: TrainingRows | None = None


@dataclass(frozen=True, eq=False)
class Trainer:
    """Reads snapshots and returns versions. It neither changes the store nor decides.

    Attributes:
        unfitted: The model from which the first version is fitted.
        maturity: In days. It is 0 if open cases teach nothing, and NaN if each case has its own.
        settings: The options that each version is marked with.
        min_growth: The factor by which the labels must grow before a model that cannot take steps is refitted.
    """

    unfitted: Model
    maturity: float
    settings: Mapping[str, Any]
    min_growth: float = 1.0
    notices: OnceOnly = field(default_factory=OnceOnly)

    def after_reports(self, version: ModelVersion | None, snapshot: TrainingSnapshot, now: float) -> Update:
        """Learn from the reports that are new to `version` and, with a maturity, from the time that has passed."""
        if version and self.is_outdated(version, snapshot):
            return self.fit_now(version, snapshot, now)
        if self.maturity:
            return self._on_schedule(version, snapshot, now)
        advice.suggest_maturity(snapshot, self.notices)
        if version and snapshot.reports == snapshot.learned:
            return _recount(version, snapshot)
        if version and isinstance(version.model, IncrementalModel) and _step_is_enough(version, snapshot):
            stepped = self.step(version, snapshot)
            if not is_surprised(stepped.version):
                return stepped
            version = stepped.version
        elif version and snapshot.labels < version.labels * self.min_growth and not snapshot.corrected:
            return Update(None, snapshot)
        return self.refit(version, snapshot, now)

    def has_work(self, version: ModelVersion, snapshot: TrainingSnapshot, now: float) -> bool:
        """With a maturity and no new reports, whether `after_reports` would do anything."""
        return self.is_outdated(version, snapshot) or self._is_due(snapshot, now)

    def at_once(self, version: ModelVersion | None, snapshot: TrainingSnapshot) -> Update:
        """Learn only what takes no time, and leave the rest to a later call of `after_reports`."""
        if (
            version
            and not self.maturity
            and isinstance(version.model, IncrementalModel)
            and snapshot.learned == snapshot.store.reports < snapshot.reports
            and sum(len(change.ids) for change in snapshot.changes) <= _STEP_ROWS
            and _step_is_enough(version, snapshot)
        ):
            return self.step(version, snapshot)
        return Update(None, snapshot)

    def fit_now(self, version: ModelVersion | None, snapshot: TrainingSnapshot, now: float) -> Update:
        """Fit in full, whether or not that is due. After a change of columns or settings, start from nothing."""
        version = None if version and self.is_outdated(version, snapshot) else version
        if self.maturity and len(snapshot.store):
            return self._on_ages(version, snapshot, now, in_full=True)
        return self.refit(version, snapshot, now)

    def is_outdated(self, version: ModelVersion, snapshot: TrainingSnapshot) -> bool:
        """Whether the policy's columns or settings have changed since `version` was trained."""
        same_names = _same_columns(version, snapshot) or {*version.features.names} == {*snapshot.features.names}
        return not (same_names and version.settings == self.settings)

    def is_outgrown(self, version: ModelVersion | None, snapshot: TrainingSnapshot) -> bool:
        """Whether a fit must come before the snapshot's batch, which has outgrown the version's bins or columns."""
        fresh = version and snapshot.seen < max_seen(version) and _same_columns(version, snapshot)
        return not fresh and isinstance(self.unfitted, IncrementalModel)

    def refit(self, version: ModelVersion | None, snapshot: TrainingSnapshot, now: float) -> Update:
        """Fit in full, on the snapshot as it is."""
        model = version.model if version else self.unfitted
        rows = self._dated_rows(snapshot, now) if isinstance(model, DatedModel) else snapshot.rows
        if not (len(rows) or isinstance(model, IncrementalModel)):
            return Update(None, snapshot)
        return self._fitted(model.fit(rows, snapshot.context), snapshot, now)

    def step(self, version: ModelVersion, snapshot: TrainingSnapshot) -> Update:
        """Learn from reports that call for no full fit. This is cheap, so a ledger repeats it and does not store it."""
        model = version.model
        if self.maturity or snapshot.reports == snapshot.learned:
            return Update(version, snapshot)
        assert isinstance(model, IncrementalModel)
        rows = snapshot.news
        for start in range(0, len(rows), _STEP_ROWS):
            model = model.step(rows[start : start + _STEP_ROWS])
        return Update(_updated(version, model, snapshot, _latest_report(snapshot)), snapshot, stepped_on=rows)

    def typical_maturity(self, store: CaseStore) -> float:
        """The maturity in days; if each case has its own, the median of the latest ones."""
        if not np.isnan(self.maturity):
            return self.maturity
        return float(np.median(store["maturity"][-256:])) if len(store) else 0.0

    def feed_health(self, snapshot: TrainingSnapshot, now: float) -> FeedHealth:
        return feed_health(snapshot, self.typical_maturity(snapshot.store), now)

    def _on_schedule(self, version: ModelVersion | None, snapshot: TrainingSnapshot, now: float) -> Update:
        """Learn as time passes. A step on new outcomes would count the defaults, but not the others' having aged."""
        return self._on_ages(version, snapshot, now) if self._is_due(snapshot, now) else _recount(version, snapshot)

    def _on_ages(
        self, version: ModelVersion | None, snapshot: TrainingSnapshot, now: float, *, in_full: bool = False
    ) -> Update:
        curve, maturity = snapshot.curve, self.typical_maturity(snapshot.store)
        advice.check_maturity(curve, snapshot, maturity, self.notices)
        for topic, warning in self.feed_health(snapshot, now).warnings().items():
            self.notices.notify(f"{topic} {snapshot.reported_at // maturity}", warning)

        if not isinstance(self.unfitted, DatedModel):
            before = version.model if version else self.unfitted
            model, snapshot = fit_until_settled(before, version is not None, snapshot, curve, now)
            return self._fitted(model, snapshot, now) if model else Update(None, snapshot)
        rows = self._dated_rows(snapshot, now)
        snapshot = reweighted(snapshot, good_weight(curve.share, curve.bad_rate), now)
        dated = cast(DatedModel, version.model if version else self.unfitted)
        if version and not in_full and self._is_recent(version, snapshot, rows):
            return Update(_updated(version, dated.updated(rows, snapshot.context), snapshot, now), snapshot, "level")
        return self._fitted(dated.fit(rows, snapshot.context), snapshot, now)

    def _is_due(self, snapshot: TrainingSnapshot, now: float) -> bool:
        """Learning is due at each tick of the calendar, after a late report or a correction, and if bads jump."""
        last = snapshot.weights
        assert last is not None
        if not len(snapshot.store):
            return False
        tick = self.typical_maturity(snapshot.store) / UPDATES_PER_MATURITY
        ticked = (
            now // tick > np.fmax(last.time // tick, -np.inf) or now < last.time
        )  # A reversal can set the time back.
        late = snapshot.reported_at > np.fmax(last.reported_at, -np.inf) + 2 * tick
        surprise = abs(snapshot.counts[Status.BAD] - last.bads) > (LABEL_GROWTH - 1) * last.bads
        corrected = isinstance(self.unfitted, DatedModel) and snapshot.corrected
        return bool(not last.number or ticked or late or surprise or corrected)

    def _is_recent(self, version: ModelVersion, snapshot: TrainingSnapshot, rows: DatedRows) -> bool:
        """Whether a `DatedModel` can do without a full fit. Only signals that foretell something bring one forward."""
        days, store = rows.now - version.trained_at, snapshot.store
        busy = snapshot.labels - version.labels >= _BUSY_LABELS
        return (
            snapshot.labels < version.labels * _DATED_LABEL_GROWTH
            and snapshot.seen < version.seen * _DATED_CASE_GROWTH
            and not days > (_MAX_DAYS_IF_BUSY if busy else max(_MAX_DAYS, self.typical_maturity(store) / 4))
            and not snapshot.corrected
            and not (days > _MAX_DAYS_WITH_SIGNALS and rows.strength.any())
        )

    def _dated_rows(self, snapshot: TrainingSnapshot, now: float) -> DatedRows:
        if not self.maturity:
            return snapshot.dated_rows(now)
        store, curve = snapshot.store, snapshot.curve
        known_at = np.where(snapshot.status <= Status.GOOD, snapshot.known_at, np.nan)
        return with_signals(snapshot.dated_rows(now, curve), store.signals, curve, snapshot.maturities, known_at)

    def _fitted(self, model: Model, snapshot: TrainingSnapshot, now: float) -> Update:
        at = snapshot.store["decided_at"]
        version = ModelVersion(
            0,
            model,
            snapshot.labels,
            snapshot.seen,
            snapshot.features,
            now,
            goods=snapshot.goods,
            period=(float(np.fmin.reduce(at, initial=np.nan)), float(np.fmax.reduce(at, initial=np.nan))),
            settings=self.settings,
            lineage=lineage_of(snapshot, now),
        )
        return Update(version, snapshot, "fit")


def max_seen(version: ModelVersion) -> float:
    """The number of cases seen at which they have outgrown the version's bins."""
    return version.seen * _CASE_GROWTH_IN_DECIDE


def _step_is_enough(version: ModelVersion, snapshot: TrainingSnapshot) -> bool:
    growth = _DATED_LABEL_GROWTH if isinstance(version.model, DatedModel) else LABEL_GROWTH
    return (
        not snapshot.corrected
        and snapshot.labels < version.labels * growth
        and snapshot.seen < version.seen * _CASE_GROWTH_IN_OBSERVE
        and _same_columns(version, snapshot)
    )


def _same_columns(version: ModelVersion, snapshot: TrainingSnapshot) -> bool:
    return version.features is snapshot.features or version.features == snapshot.features


def _updated(version: ModelVersion, model: Model, snapshot: TrainingSnapshot, now: float) -> ModelVersion:
    """The next version, for a model that has learned without a full fit."""
    return replace(version, number=0, model=model, goods=snapshot.goods, lineage=lineage_of(snapshot, now))


def _latest_report(snapshot: TrainingSnapshot) -> float:
    return float(np.fmax.reduce([snapshot.reported_at, *(np.fmax.reduce(change.at) for change in snapshot.changes)]))


def _recount(version: ModelVersion | None, snapshot: TrainingSnapshot) -> Update:
    """Keep the version, but have the rule count the pending cases anew if enough of them have been withdrawn."""
    every = max(int(snapshot.counts[Status.PENDING] * _RECOUNT_SHARE), 1)
    before, after = (counts[Status.WITHDRAWN] // every for counts in (snapshot.store.counts, snapshot.counts))
    return Update(version if before != after else None, snapshot)


def is_surprised(version: ModelVersion | None) -> bool:
    return version is not None and isinstance(version.model, IncrementalModel) and version.model.surprised


def lineage_of(snapshot: TrainingSnapshot, now: float) -> Lineage:
    counts = snapshot.counts.tolist()
    good, still_open = counts[Status.GOOD] + counts[Status.PRESUMED], counts[Status.PENDING] * bool(snapshot.weights)
    return Lineage(now, snapshot.reports, good, counts[Status.BAD], still_open)
