"""What code outside the engine may see of a policy."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.data.formats import ColumnFormats
from onesided.data.selection import ColumnSelection
from onesided.engine.appetite import Appetite
from onesided.engine.budget import BudgetAccount
from onesided.engine.events import Change
from onesided.engine.guards import Guards
from onesided.engine.planner import Planner
from onesided.engine.versions import look_up
from onesided.models.capabilities import has_scorecard
from onesided.models.protocols import Model
from onesided.options.groups import PolicyOptions
from onesided.training.case_store import CaseStore
from onesided.training.health.feed import FeedHealth
from onesided.training.health.waves import Wave, waves_in
from onesided.training.payoff import Payoff
from onesided.training.registry import Record
from onesided.training.signals.evidence import with_signals
from onesided.training.timing import Timing
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Floats, Integers, expit
from onesided.utils.errors import Notice, OnceOnly, RowError


class PolicyView:
    """A policy as it stands whenever it is asked. Nothing here plans or changes anything. Times are in days."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner

    # What the policy was told to do.

    @property
    def options(self) -> PolicyOptions:
        return self._planner.options

    @property
    def guards(self) -> Guards:
        return self._planner.guards

    @property
    def appetite(self) -> Appetite:
        return self._planner.engine.appetite

    @property
    def columns(self) -> ColumnSelection:
        return self._planner.columns

    @property
    def own_model(self) -> bool:
        """Whether the model is the user's own, whose code no file holds."""
        return self._planner.own_model

    @property
    def unfitted(self) -> Model:
        return self._planner.trainer.unfitted

    @property
    def maturity(self) -> float:
        """The stated maturity. It is 0 if none is stated, and NaN if each case has its own."""
        return self._planner.trainer.maturity

    # What it knows. The store's arrays are not copied, so a caller must not write to them.

    @property
    def store(self) -> CaseStore:
        return self._planner.store

    @property
    def time(self) -> float:
        return self._planner.state.time

    @property
    def events(self) -> int:
        """How many of the events that move the random draws on have been applied."""
        return self._planner.state.events

    @property
    def account(self) -> BudgetAccount:
        return self._planner.state.account

    @property
    def changes(self) -> tuple[Change, ...]:
        return self._planner.state.changes

    @property
    def memory(self) -> Any:
        """Whatever the policy's rule keeps between calls."""
        return self._planner.state.memory

    @property
    def version(self) -> ModelVersion | None:
        """The active model version."""
        return self._planner.state.version

    @property
    def last_number(self) -> int:
        """The number of the latest version, which need not be the active one."""
        return self._planner.state.last_number

    @property
    def timing(self) -> Timing | None:
        """When each ending shows, as the newest model has learned it. It is None unless open cases count by age."""
        state = self._planner.state
        return state.learner.timing if state.learner and state.weights else None

    @property
    def payoff(self) -> Payoff:
        return self._planner.reader.payoff(self.version)

    # What follows from that.

    @property
    def totals(self) -> Integers:
        """How many accepted cases have each `Status`, whether or not the store holds them."""
        return self._planner.snapshot().totals

    @property
    def presumed_until(self) -> float:
        """The time of the last decisions that are old enough to be presumed good."""
        return self._planner.snapshot().presumed_until

    def look_up(self, number: Any, fetch: Callable[[int], Record]) -> ModelVersion:
        """Return the version with this number, ready to score. `fetch` returns the stored record of a number."""
        return look_up(self._planner, number, fetch)

    def read(self, data: Any) -> Cases:
        """Type a frame, an array or dicts as the policy's earlier cases were typed."""
        return self._planner.reader.cases(data)

    def read_stored(self, cases: list[dict[str, Any]], formats: ColumnFormats) -> Cases:
        """Type cases that the policy has taken before, with these formats in the place of its own.

        Their notices were given when they came. Cases of separate calls may clash, as "$5" does with "€5", and are
        then read apart.
        """
        try:
            with warnings.catch_warnings(action="ignore", category=Notice):
                return self.columns.read(cases, self.store.schema, formats, seen=self.store.sample)[0]
        except RowError:
            half = len(cases) // 2
            if not half:
                raise
        return Cases.stack([self.read_stored(part, formats) for part in (cases[:half], cases[half:])])

    def require_columns(self, names: list[str], schema: Schema | None) -> None:
        """Refuse a table that lacks a column which deciding needs."""
        self.columns.require(names, schema, self._planner.reader.needs(self.version))

    def features_of(self, cases: Cases) -> Cases:
        """Keep the columns that the model sees."""
        return self._planner.reader.features_of(cases)

    def probabilities(self, data: Any, version: ModelVersion | None = None, horizon: Any = None) -> Floats:
        """P(bad) and P(good) for each case, as in `Policy.predict_proba`."""
        return self._planner.probabilities(data, version, horizon)

    def p_good(self, cases: Cases) -> Floats:
        """P(good) by the active version, for cases that the policy has typed."""
        return expit(self.version.logit(cases)) if self.version else self.probabilities(cases.without_prior())[:, 1]

    def maturities(self, cases: Cases) -> Floats | None:
        """Each case's own maturity, if the options give one."""
        return self._planner.reader.maturities(cases, self.store.formats, strict=False)

    def typical_maturity(self) -> float:
        """The stated maturity, or the median of the latest cases' own. It is 0 if none is stated."""
        planner = self._planner
        return planner.trainer.typical_maturity(planner.snapshot()) if self.maturity else 0

    def timing_and_evidence(self) -> tuple[Timing | None, Floats]:
        """Fit afresh when each ending shows, and by what factor each accepted case's signals multiply its odds of bad.

        The timing is None unless open cases count by their age.
        """
        snapshot = replace(self._planner.snapshot(), last_timing=None)
        timing = snapshot.timing if snapshot.weights else None
        if not (timing and len(self.store.signals)):
            return timing, np.ones(len(self.store))
        with warnings.catch_warnings(action="ignore", category=Notice):  # The trainer has given them.
            return timing, with_signals(snapshot.dated_rows(self.time), snapshot, OnceOnly()).evidence

    def health_of_reports(self, now: float) -> tuple[FeedHealth | None, list[Wave]]:
        """Check that outcomes still come in, and that not too many are bad. The first is None unless open cases age."""
        trainer = self._planner.trainer
        snapshot = self._planner.snapshot()
        learner = self._planner.state.learner
        layout = None
        if learner and has_scorecard(learner.model) and not trainer.is_outdated(learner, snapshot):
            layout = learner.model.scorecard.layout
        latest, health = trainer.latest_reports(snapshot, now)
        return health, waves_in(latest, snapshot, layout)
