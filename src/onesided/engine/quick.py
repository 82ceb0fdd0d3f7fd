"""The quick path: deciding one dict in microseconds.

It takes only the usual case, in which the model's verdict stands, no guard has a say and no learning is due. It hands
any other to the planner, by raising `UnusualError` before it has changed anything. So the planner alone defines every
error, notice and guard.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from onesided.data.cases import PRIOR, Cases
from onesided.data.prior import with_prior
from onesided.data.single import DictReader, UnusualError, day_of
from onesided.engine import arguments
from onesided.engine.decisions import Decisions
from onesided.engine.engine import MIN_GOOD_OUTCOMES
from onesided.engine.events import Decided, Event
from onesided.engine.notices import check_empty_cells
from onesided.engine.planner import Planner
from onesided.engine.rule import Counts
from onesided.models.capabilities import has_scorecard
from onesided.training.case_batch import CaseBatch
from onesided.training.payoff import expected_profit, stakes_in
from onesided.training.payoff.offers import requests_in
from onesided.training.status import Status
from onesided.training.trainer import max_seen
from onesided.utils.arrays import expit
from onesided.utils.errors import InputError

_MAX_GATHERED = 512
_WARM_UP = 20
"""This many dicts go the usual way first. Someone who tries a few by hand should not wait for more to be compiled."""


class QuickPath:
    """A policy's quick path. It buffers its decisions, and the planner applies them before its state is next read."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._run: _Run | None = None
        self._reader: tuple[Any, DictReader] | None = None
        self._calls = 0

    def decide(self, case: dict[Any, Any], ids: Any, at: Any) -> Decisions:
        """Decide on one case, and let that take effect."""
        planner = self._planner
        run = self._run
        self._calls += 1
        try:
            if self._calls <= _WARM_UP:
                raise UnusualError
            if run is None or planner.gathering is not run or len(run.gathered) >= _MAX_GATHERED:
                run = _Run(planner, self._current_reader())
                self._run = run
                planner.gathering = run
            return run.decide(case, ids, at)
        except (UnusualError, InputError, OverflowError):
            pass
        events, decisions = planner.decide(case, ids, at)
        planner.state.apply(*events)
        self._current_reader().admit(case)
        return decisions

    def _current_reader(self) -> DictReader:
        planner = self._planner
        schema = planner.store.schema
        if not schema:
            raise UnusualError
        cache_key = (planner.columns, schema, planner.reader.needs(planner.state.version))
        if self._reader is None or self._reader[0] != cache_key:
            without_prior = schema.only(schema.kind.keys() - {PRIOR})
            self._reader = cache_key, DictReader(without_prior)
        return self._reader[1]


class _Run:
    """Consecutive quick decisions, between which nothing else has read or changed the planner's state.

    So whatever depends only on that state is checked and computed once, in the constructor.
    """

    def __init__(self, planner: Planner, reader: DictReader) -> None:
        state = planner.state
        snapshot = planner.snapshot()
        options = planner.options
        version = state.version
        learner = state.learner
        store = state.store
        if not (version and learner and has_scorecard(version.model)):
            raise UnusualError
        self._chosen_by_person = options.approval or version is not learner
        goods = version.goods if self._chosen_by_person else snapshot.goods
        if goods < MIN_GOOD_OUTCOMES or not (has_scorecard(learner.model) and len(store)):
            raise UnusualError
        rule = planner.engine.rule.single(state.memory, learner.model)
        if not rule:
            raise UnusualError
        has_own_maturities = np.isnan(planner.trainer.maturity)
        if options.budget_pace or has_own_maturities or options.term:
            raise UnusualError
        if any(name in version.features.numeric for name in reader.schema.coded):
            raise UnusualError
        is_work_due = (
            planner.is_behind()
            or any(planner.presumptions.falling_due(store, [], snapshot.coverage))
            or planner.trainer.is_outgrown(learner, snapshot)
        )
        if is_work_due:
            raise UnusualError

        self._planner = planner
        self._state = state
        self._snapshot = snapshot
        self._reader = reader
        self._model = version.model
        self._learner_model = learner.model
        self._version = version
        self._learner = learner
        self._cases_until_refit = max_seen(learner) - store.sample.seen - 1
        self._payoff = version.payoff
        self._cut_off = planner.engine.appetite.bar(version)
        amounts = (*self._payoff.formulas, options.amount, options.exposure, options.trial_amount)
        stakes_vary = any(isinstance(amount, str) for amount in amounts)  # Text names a column or a formula.
        self._fixed_stakes = None if stakes_vary else self._stakes_of(Cases.blank(reader.schema, 1))
        guards = planner.guards
        self._time_matters = bool(state.weights or guards.budget_period)
        self._guarded = bool(
            options.refer_band
            or options.audit_rate
            or options.incumbent
            or options.trial_amount
            or guards.rules.formulas
        )
        self._rule = rule
        self._time = state.time
        self._pending = int(snapshot.counts[Status.PENDING])
        self._labels = snapshot.labels
        self._prior = options.prior
        self._accepted: set[str] = set()
        self._fields_by_verdict = [self._fields_for([verdict]) for verdict in (False, True)]
        # Per decision: the case, its key, its day, the verdict, P(good), and what `_stakes_of` gives.
        self.gathered: list[tuple[Cases, str, float, bool, float, tuple[float, ...]]] = []

    def decide(self, case: dict[Any, Any], ids: Any, at: Any) -> Decisions:
        store = self._state.store
        count = len(self.gathered) + 1
        if count > self._cases_until_refit:
            raise UnusualError
        cases = self._reader.read(case, store.formats)
        prior = self._prior
        if prior:
            cases = with_prior(cases, prior)
        id, key = self._id_and_key(ids)
        day = self._time if at is None else day_of(at)
        time = self._time if self._time >= day else day  # Unlike max, this replaces a time of NaN.
        if self._time_matters:
            self._require_nothing_due(day, time)

        stakes = self._fixed_stakes or self._stakes_of(cases)
        scores = self._model.scores(cases)
        gain, loss, threshold, _, request = stakes
        logit = scores.logit.item()
        if not logit >= self._cut_off:  # Also if the logit is NaN.
            raise UnusualError
        if any(cell is None or cell != cell or cell == "" for cell in case.values()):
            check_empty_cells(cases, self._version, self._planner.notices)
        pays = logit >= threshold
        p_good = expit(logit)
        baseline = self._baseline(cases, pays, p_good) if self._guarded else pays

        latest_scores = scores if self._learner_model is self._model else self._learner_model.scores(cases)
        seen = store.sample.seen + count
        decided = store.decided + count
        pending = self._pending + len(self._accepted)
        ageing = self._snapshot.weights is not None
        counts = Counts(seen, decided, self._labels, pending, ageing, bool(prior))
        bound = self._chosen_by_person and baseline  # Then the active version decides, whatever the rule says.
        if not self._rule.follows(
            cases, latest_scores, max(threshold, self._cut_off), gain + loss, counts, pays, bound
        ):
            raise UnusualError

        self.gathered.append((cases, key, day, pays, p_good, stakes))
        self._time = time
        if pays:
            self._accepted.add(key)
        accept, *other_fields = map(np.ndarray.copy, self._fields_by_verdict[pays])
        other_fields.append(np.array([p_good * gain - (1 - p_good) * loss]))  # The expected profit.
        other_fields.append(np.array([pays * request]))
        return Decisions(np.array([id], dtype=object), accept, np.array([p_good]), *other_fields)

    def events(self) -> list[Event]:
        """Merge the gathered decisions into the events that one call on all their cases would give."""
        if not self.gathered:
            return []
        single_cases, keys, days, verdicts, p_good, stakes = zip(*self.gathered, strict=True)
        numbers = np.concatenate([case.numbers for case in single_cases])
        texts = np.concatenate([case.texts for case in single_cases])
        cases = Cases(self._snapshot.schema, numbers, texts)
        state = self._state
        accept, *other_fields = self._fields_for(verdicts)
        gain, loss, threshold, exposure, request = np.array(stakes).T.copy()
        other_fields.append(expected_profit(np.array(p_good), gain, loss))
        other_fields.append(accept * request)
        decisions = Decisions(np.array(keys, dtype=object), accept, np.array(p_good), *other_fields)
        batch = CaseBatch(cases, decisions.ids, gain, loss, threshold, exposure, np.array(days), state.store.formats)
        return [
            *state.until(self._time),
            Decided(batch, decisions, self._rule.memory(), state.account, calls=len(keys)),
        ]

    def _stakes_of(self, cases: Cases) -> tuple[float, ...]:
        """Return one case's gain, loss, threshold, exposure and request."""
        stakes = stakes_in(cases, self._payoff, self._planner.options, self._state.account.reserve_factor)
        return tuple(amount.item() for amount in (*stakes, requests_in(cases, self._planner.options)))

    def _fields_for(self, verdicts: Sequence[bool]) -> tuple[Any, ...]:
        """The fields of `Decisions` other than the ids, P(good) and the money."""
        count = len(verdicts)
        accept = np.array(verdicts)
        explored = referred = np.zeros(count, bool)
        settled_by = np.full(count, "model", object)
        p_accept = accept.astype(float)
        version = np.full(count, self._version.number)
        return accept, explored, settled_by, p_accept, version, referred

    def _id_and_key(self, ids: Any) -> tuple[Any, str]:
        """The case's id as given or generated, and as text."""
        if ids is None:
            key = f"{arguments.GENERATED}{self._state.issued + len(self.gathered) + 1}"
            return key, key
        if type(ids) not in (str, int, list, tuple):
            raise UnusualError  # An iterator could be read only once.
        given = [ids] if type(ids) in (str, int) else list(ids)
        keys = arguments.new_keys(given, self._state.store.row_of, allow_generated=False)
        if len(keys) != 1 or keys[0] in self._accepted:
            raise UnusualError
        return given[0], keys[0]

    def _require_nothing_due(self, day: float, time: float) -> None:
        """Hand over a case that is undated or backdated, or whose time starts a budget period or a model update."""
        planner = self._planner
        account = self._state.account
        if (
            np.isnan(day)
            or time - day > min(planner.presumptions.good_after or 1, 1)  # A backdated case may need a notice.
            or account.at(time, planner.guards.budget_period) is not account
            or (self._snapshot.weights and planner.trainer.has_work(self._learner, self._snapshot, time))
        ):
            raise UnusualError

    def _baseline(self, cases: Cases, pays: bool, p_good: float) -> bool:
        """Return whether the baseline accepts the case. Hand the case over if any guard could have a say in it."""
        guards = self._planner.guards
        options = self._planner.options
        incumbent = guards.incumbent_accepts(cases)
        baseline = pays if incumbent is None else bool(incumbent[0])
        might_be_tried = options.trial_amount or (options.budget and options.incumbent)
        if not baseline and (pays or might_be_tried):
            raise UnusualError
        if not pays and (options.audit_rate or (baseline and options.keep_incumbent)):  # A guard might accept it.
            raise UnusualError
        if options.refer_band and options.refer_band[0] <= p_good <= options.refer_band[1]:
            raise UnusualError
        if any(rule.holds(cases)[0] != 0 for rule in guards.rules.formulas):  # A hard rule holds, or is undecided.
            raise UnusualError
        return baseline
