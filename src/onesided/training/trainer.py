"""When the model learns, and how a snapshot of the case store becomes the next model version."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np

from onesided.data.cases import PRIOR
from onesided.models.capabilities import can_step, learns_from_ages
from onesided.models.dated import DatedModel, DatedRows
from onesided.models.protocols import Model, TrainingRows
from onesided.training import advice
from onesided.training.censoring import CensoringWeights
from onesided.training.health.feed import FeedHealth, feed_health
from onesided.training.health.latest import LatestReports
from onesided.training.payoff import Loans, learned_from, payoff_of
from onesided.training.reweighting import fit_until_settled, reweighted
from onesided.training.signals.evidence import with_signals
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import Status
from onesided.training.timing.lives import is_unlikely_run
from onesided.training.version import Lineage, ModelVersion
from onesided.utils.errors import OnceOnly

LABEL_GROWTH = 1.3
"""The model is fitted in full when its labels have grown by this factor. In between it takes small steps."""
UPDATES_PER_MATURITY = 30
"""While open cases count by their age, the model is updated this many times in the span of one maturity."""
_OUTCOME_GROWTH = 1.1
"""Between those updates, one is also due when the outcomes have grown by this factor."""

_LOAD_SHARE = 0.002
"""Bad outcomes or signals that trickle in on the day of the last update wait until they are this share of all."""

# A model's bins are quantiles of the cases seen, so it is refitted when those have grown by these factors. That of
# `decide` is the larger, so that `decide` fits only while no outcomes come.
_CASE_GROWTH_IN_OBSERVE, _CASE_GROWTH_IN_DECIDE = 1.6, 2.0
_STEP_ROWS = 256
_MIN_FILLED = 100
_RECOUNT_SHARE = 0.005
"""The policy's rule recounts the pending cases whenever this share of them has been withdrawn."""

# A `DatedModel` is fitted sooner, since its trees and its track records learn only then.
_DATED_LABEL_GROWTH, _DATED_CASE_GROWTH = 1.2, 1.12
# The most days between its full fits: as a rule, if early signals are predictive, and if many labels have come.
_MAX_DAYS = 90
_MAX_DAYS_WITH_SIGNALS = 27
_MAX_DAYS_IF_BUSY = 7
_BUSY_LABELS = 5000


class Update(NamedTuple):
    """What the trainer made of a snapshot.

    Attributes:
        version: The next version, with the number 0. It is the present one if only the pending cases have changed,
            and None if nothing has.
        snapshot: The snapshot, with the weights that hold from now on.
        kind: "fit" for a full fit, "level" if only the book's level and the spells have moved, and otherwise "step".
        stepped_on: The new labels, if it comes from a step on those.
    """

    version: ModelVersion | None
    snapshot: TrainingSnapshot
    kind: str = "step"
    stepped_on: TrainingRows | None = None


@dataclass(frozen=True, eq=False)
class Trainer:
    """Reads snapshots and returns versions. It neither changes the store nor decides.

    It learns in one of two ways, and each full fit chooses between them. Where the ages of open cases are informative
    (`snapshot.weights` is set), it trains on every accepted case, open ones as censored, and updates on a schedule.
    Otherwise the ended cases are an unbiased sample, and the model learns from each outcome as it comes.

    Attributes:
        unfitted: The model from which the first version is fitted.
        maturity: In days. It is 0 if none is stated, and NaN if each case has its own.
        settings: The options that each version is marked with.
        min_growth: The factor by which the labels must grow before a model that cannot take steps is refitted.
    """

    unfitted: Model
    maturity: float
    settings: Mapping[str, Any]
    min_growth: float = 1.0
    notices: OnceOnly = field(default_factory=OnceOnly)

    def after_reports(self, version: ModelVersion | None, snapshot: TrainingSnapshot, now: float) -> Update:
        """Learn from the reports that are new to `version` and, where open cases age, from the time that has passed."""
        if version and self.is_outdated(version, snapshot):
            return self.fit_now(version, snapshot, now)
        if snapshot.weights:
            return self._on_schedule(version, snapshot, now)
        if version is None or _ages_may_tell(version, snapshot):
            return self.fit_now(version, snapshot, now)
        if snapshot.reports == snapshot.learned:
            return _recount(version, snapshot)
        if can_step(version.model) and _step_is_enough(version, snapshot):
            stepped = self.step(version, snapshot)
            if not is_surprised(stepped.version):
                return stepped
            version = stepped.version
        elif snapshot.labels < version.labels * self.min_growth and not snapshot.corrected:
            return Update(None, snapshot)
        return self.fit_now(version, snapshot, now)

    def has_work(self, version: ModelVersion, snapshot: TrainingSnapshot, now: float) -> bool:
        """Whether `after_reports` would do anything, given that open cases count by age and no report is new."""
        return (
            self.is_outdated(version, snapshot)
            or self._is_due(version, snapshot, now)
            or _has_new_load(version, snapshot, now)
        )

    def at_once(self, version: ModelVersion | None, snapshot: TrainingSnapshot) -> Update:
        """Take one incremental step if that is all that is due. Slower work is left to a later `after_reports`."""
        if (
            version
            and not snapshot.weights
            and can_step(version.model)
            and snapshot.learned == snapshot.store.reports < snapshot.reports
            and sum(len(change.ids) for change in snapshot.changes) <= _STEP_ROWS
            and _step_is_enough(version, snapshot)
            and not _ages_may_tell(version, snapshot)
        ):
            return self.step(version, snapshot)
        return Update(None, snapshot)

    def fit_now(self, version: ModelVersion | None, snapshot: TrainingSnapshot, now: float) -> Update:
        """Fit the timing and the model in full. After a change of columns or settings, start from nothing."""
        if version and self.is_outdated(version, snapshot):
            version = None
        timing = replace(snapshot, last_timing=None).timing  # With no timing to reuse, the snapshot fits one.
        ages_matter = timing is not None and (not timing.alike or bool(snapshot.store.signals.parts))
        ageing = bool(self.maturity) or ages_matter
        weights = (snapshot.weights or CensoringWeights()) if ageing else None
        snapshot = replace(snapshot, last_timing=timing, weights=weights)
        if not (ageing and len(snapshot.store)):
            return self.refit(version, snapshot, now)

        advice.check_timing(snapshot, self.notices)
        self._check_feed(snapshot, now)
        model = version.model if version else self.unfitted
        rows = self._dated_rows(snapshot, now)
        if learns_from_ages(model):
            snapshot = reweighted(snapshot, rows, snapshot.bad_rate)
            return self._fitted(model.fit(rows, snapshot.context), snapshot, now)
        fitted, snapshot = fit_until_settled(model, version is not None, rows, snapshot)
        return self._fitted(fitted, snapshot, now) if fitted else Update(None, snapshot)

    def is_outdated(self, version: ModelVersion, snapshot: TrainingSnapshot) -> bool:
        """Whether the policy's columns or settings have changed since `version` was trained."""
        same_names = _same_columns(version, snapshot) or {*version.features.names} == {*snapshot.features.names}
        numeric_became_coded = any(name in version.features.numeric for name in snapshot.features.coded)
        return numeric_became_coded or not (same_names and version.settings == self.settings)

    def is_outgrown(self, version: ModelVersion | None, snapshot: TrainingSnapshot) -> bool:
        """Whether a fit must come before the snapshot's batch, which has outgrown the version's bins or columns."""
        fresh = version and snapshot.seen < max_seen(version) and _same_columns(version, snapshot)
        return not fresh and can_step(self.unfitted)

    def refit(self, version: ModelVersion | None, snapshot: TrainingSnapshot, now: float) -> Update:
        """Fit the model in full, with the snapshot's timing and weights as they are."""
        model = version.model if version else self.unfitted
        rows = self._dated_rows(snapshot, now) if learns_from_ages(model) else snapshot.rows
        if not (len(rows) or can_step(model)):
            return Update(None, snapshot)
        return self._fitted(model.fit(rows, snapshot.context), snapshot, now)

    def step(self, version: ModelVersion, snapshot: TrainingSnapshot) -> Update:
        """Learn from reports that call for no full fit. This is cheap, so a ledger repeats it and does not store it."""
        model = version.model
        if snapshot.weights or snapshot.reports == snapshot.learned:
            return Update(version, snapshot)
        assert can_step(model)
        rows = snapshot.news
        for start in range(0, len(rows), _STEP_ROWS):
            model = model.step(rows[start : start + _STEP_ROWS])
        return Update(_updated(version, model, snapshot, _latest_report(snapshot)), snapshot, stepped_on=rows)

    def typical_maturity(self, snapshot: TrainingSnapshot) -> float:
        """The maturity in days, or the median of the latest ones if each case has its own.

        With none stated, it is the age by which nearly all bad outcomes show, or 0 if that is unknown too.
        """
        if np.isnan(self.maturity):
            return float(np.median(snapshot.store["maturity"][-256:])) if len(snapshot.store) else 0.0
        if self.maturity:
            return self.maturity
        return snapshot.last_timing.wait if snapshot.last_timing else 0.0

    def latest_reports(self, snapshot: TrainingSnapshot, now: float) -> tuple[LatestReports, FeedHealth | None]:
        """Compare the latest reports with earlier ones, and check that outcomes still come in.

        The health is None unless open cases count by age: only then does a stalled feed matter, or show.
        """
        maturity = self.typical_maturity(snapshot)
        if not (snapshot.weights and maturity and len(snapshot.store)):
            return LatestReports.by_order(snapshot), None
        latest = LatestReports.by_age(snapshot, maturity, now)
        return latest, feed_health(latest, snapshot, maturity, now)

    def _check_feed(self, snapshot: TrainingSnapshot, now: float) -> None:
        _, health = self.latest_reports(snapshot, now)
        if health:
            period = snapshot.coverage.until // self.typical_maturity(snapshot)
            for code, warning in health.warnings().items():
                self.notices.notify(code, warning, once_per=str(period))

    def _on_schedule(self, version: ModelVersion | None, snapshot: TrainingSnapshot, now: float) -> Update:
        """Update or refit the model when that is due, while open cases count by age.

        A step on new outcomes alone would be biased: it would count the defaults, but not that the others survived.
        """
        if not self._is_due(version, snapshot, now):
            if _has_new_load(version, snapshot, now):
                return self._after_load(version, snapshot, now)
            return _recount(version, snapshot)
        if version and learns_from_ages(version.model) and _timing_holds(version, snapshot):
            rows = self._dated_rows(snapshot, now)
            aged = reweighted(snapshot, rows, snapshot.bad_rate)
            if self._is_recent(version, aged, rows):
                model = version.model.updated(rows, aged.context)
                if model:
                    self._check_feed(snapshot, now)
                    return Update(_updated(version, model, aged, now), aged, "level")
        return self.fit_now(version, snapshot, now)

    def _after_load(self, version: ModelVersion | None, snapshot: TrainingSnapshot, now: float) -> Update:
        """Update only the segments, for new bad outcomes or signals. The book's level is slow, so it can wait."""
        assert version is not None
        rows = self._dated_rows(snapshot, now)
        model = cast(DatedModel, version.model).updated(rows, snapshot.context, with_level=False)
        if model:
            return Update(_updated(version, model, snapshot, now), snapshot, "level")
        return self.fit_now(version, snapshot, now)

    def _is_due(self, version: ModelVersion | None, snapshot: TrainingSnapshot, now: float) -> bool:
        """Whether an update is due: at each tick of the calendar, on a late report or correction, or if counts jump."""
        last = snapshot.weights
        counts = snapshot.totals
        assert last is not None
        if not len(snapshot.store):
            return False
        tick = self.typical_maturity(snapshot) / UPDATES_PER_MATURITY or 1.0
        ticked = now // tick > np.fmax(last.time // tick, -np.inf)
        set_back = now < last.time
        late = snapshot.coverage.until > np.fmax(last.reported_at, -np.inf) + 2 * tick
        bads_jumped = abs(counts[Status.BAD] - last.bads) > (LABEL_GROWTH - 1) * last.bads
        # `last.outcomes` also counts presumed cases. Where those are many, the other conditions set the pace.
        outcomes = counts[Status.BAD] + counts[Status.GOOD]
        grown = version is not None and outcomes > _OUTCOME_GROWTH * last.outcomes
        corrected = version is not None and snapshot.corrected
        return bool(not last.number or ticked or set_back or late or bads_jumped or grown or corrected)

    def _is_recent(self, version: ModelVersion, snapshot: TrainingSnapshot, rows: DatedRows) -> bool:
        """Whether a `DatedModel`'s last full fit is recent enough, in labels, cases and days, to skip another."""
        days = rows.now - version.trained_at
        busy = snapshot.labels - version.labels >= _BUSY_LABELS or snapshot.store.absent
        max_days = _MAX_DAYS_IF_BUSY if busy else max(_MAX_DAYS, self.typical_maturity(snapshot) / 4)
        # Only signals that are predictive bring a fit forward. The negations keep an unknown time (NaN) recent.
        return (
            snapshot.labels < version.labels * _DATED_LABEL_GROWTH
            and snapshot.seen < version.seen * _DATED_CASE_GROWTH
            and not days > max_days
            and not (days > _MAX_DAYS_WITH_SIGNALS and rows.strength.any())
        )

    def _dated_rows(self, snapshot: TrainingSnapshot, now: float) -> DatedRows:
        rows = snapshot.dated_rows(now)
        return with_signals(rows, snapshot, self.notices) if rows.ageing else rows

    def _fitted(self, model: Model, snapshot: TrainingSnapshot, now: float) -> Update:
        decided_at = snapshot.store["decided_at"]
        first_date = float(np.fmin.reduce(decided_at, initial=np.nan))
        last_date = float(np.fmax.reduce(decided_at, initial=np.nan))
        version = ModelVersion(
            number=0,
            model=model,
            labels=snapshot.labels,
            seen=snapshot.seen,
            features=snapshot.features,
            trained_at=now,
            goods=snapshot.goods,
            period=(first_date, last_date),
            settings=self.settings,
            lineage=lineage_of(snapshot, now),
            timing=snapshot.last_timing,
            always_filled=_always_filled(snapshot),
            loans=self._loans(snapshot),
        )
        return Update(version, snapshot, "fit")

    def _loans(self, snapshot: TrainingSnapshot) -> Loans | None:
        formats = snapshot.batch.formats if snapshot.batch else snapshot.store.formats
        loans = payoff_of(self.settings, formats.styles)
        if not isinstance(loans, Loans):
            return None
        return learned_from(
            loans,
            snapshot.store.cases,
            snapshot.lives,
            snapshot.profit,
            snapshot.last_timing,
            recovery_is_stated=self.settings["recovery"] is not None,
        )


def max_seen(version: ModelVersion) -> float:
    """The number of cases seen at which they have outgrown the version's bins."""
    return version.seen * _CASE_GROWTH_IN_DECIDE


def _has_new_load(version: ModelVersion | None, snapshot: TrainingSnapshot, now: float) -> bool:
    """Whether bad outcomes or signals have come that a scorecard has not taken in."""
    if version is None or not learns_from_ages(version.model):
        return False
    last = version.lineage
    share = 0 if now >= last.time + 1 else _LOAD_SHARE
    new_bads = snapshot.totals[Status.BAD] - last.bad
    new_signals = len(snapshot.store.signals) - last.signals
    return bool(new_bads > share * last.bad or new_signals > share * last.signals)


def _ages_may_tell(version: ModelVersion, snapshot: TrainingSnapshot) -> bool:
    """Whether a model that learns from ended cases alone should check again if the open cases' ages are informative.

    That needs a case that has been open for a day. If both outcomes were found to have the same delays, and there are
    no signals, it also needs an improbable run of bad outcomes.
    """
    store = snapshot.store
    if np.isnan(snapshot.coverage.until):
        return False
    if version.timing and version.timing.alike and not store.signals.parts:
        bad_rate = (version.lineage.bad + 1) / (version.lineage.bad + version.lineage.good + 2)
        if snapshot.news.target.any() or not is_unlikely_run(len(snapshot.news), bad_rate):
            return False
    waiting = store.pending_since(snapshot.coverage.until - 1)
    waiting = waiting[~store["erased"][waiting] & np.isnan(store["heard_until"][waiting])]
    return bool(len(waiting)) and bool((snapshot.status[waiting] == Status.PENDING).any())


def _timing_holds(version: ModelVersion, snapshot: TrainingSnapshot) -> bool:
    """Whether the survival model can be reused: nothing corrected, few new bad outcomes, no new halt in good ones."""
    if snapshot.corrected:
        return False
    if version.timing is None:
        return snapshot.timing is None
    lives = snapshot.lives
    few_new = np.count_nonzero(lives.bad & lives.timed) <= LABEL_GROWTH * version.timing.bads
    return bool(few_new and (version.timing.only_bad or not lives.goods_have_stopped))


def _always_filled(snapshot: TrainingSnapshot) -> tuple[str, ...]:
    """The model's columns in which no stored case has an empty cell. It names none until there are enough cases."""
    store = snapshot.store
    kept = ~store["erased"]
    if np.count_nonzero(kept) < _MIN_FILLED:
        return ()
    cases = store.cases
    names = [*cases.schema.numeric, *cases.schema.textual]
    is_empty = np.hstack([np.isnan(cases.numbers), cases.texts == ""])
    never_empty = np.logical_not(is_empty[kept].any(axis=0))
    filled = set(compress(names, never_empty.tolist())) - {PRIOR}
    return tuple(name for name in snapshot.features.names if name in filled)


def _step_is_enough(version: ModelVersion, snapshot: TrainingSnapshot) -> bool:
    growth = _DATED_LABEL_GROWTH if learns_from_ages(version.model) else LABEL_GROWTH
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
    change_times = [np.fmax.reduce(change.at) for change in snapshot.changes]
    return float(np.fmax.reduce([snapshot.coverage.until, *change_times]))


def _recount(version: ModelVersion | None, snapshot: TrainingSnapshot) -> Update:
    """Keep the version, but have the rule count the pending cases anew if enough of them have been withdrawn."""
    every = max(int(snapshot.counts[Status.PENDING] * _RECOUNT_SHARE), 1)
    before = snapshot.store.counts[Status.WITHDRAWN] // every
    after = snapshot.counts[Status.WITHDRAWN] // every
    return Update(version if before != after else None, snapshot)


def is_surprised(version: ModelVersion | None) -> bool:
    return version is not None and can_step(version.model) and version.model.surprised


def lineage_of(snapshot: TrainingSnapshot, now: float) -> Lineage:
    counts = snapshot.totals.tolist()
    good = counts[Status.GOOD] + counts[Status.PRESUMED]
    still_open = counts[Status.PENDING] if snapshot.weights else 0
    return Lineage(now, snapshot.reports, good, counts[Status.BAD], still_open, len(snapshot.store.signals))
