"""The quick path: deciding one dict in microseconds.

It takes only the usual case, in which the model's verdict stands, no guard has a say and no learning is due. It hands
any other to the planner, having changed nothing. So the planner alone defines every error, notice and guard.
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
from onesided.training.case_store import CaseBatch
from onesided.training.payoff import expected_profit, stakes_in
from onesided.training.status import Status
from onesided.training.trainer import max_seen
from onesided.utils.arrays import expit
from onesided.utils.errors import InputError

_MAX_GATHERED = 512


class QuickPath:
    """A policy's quick path. Its decisions are gathered, and reach the planner's state before anything reads that."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._run: _Run | None = None
        self._reader: tuple[Any, DictReader] | None = None

    def decide(self, case: dict[Any, Any], ids: Any, at: Any) -> Decisions:
        """Decide on one case, and let that take effect."""
        planner = self._planner
        run = self._run
        try:
            if run is None or planner.gathering is not run or len(run.gathered) >= _MAX_GATHERED:
                run = self._run = planner.gathering = _Run(planner, self._current_reader())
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
        made_for = (planner.columns, schema, planner.needs(planner.state.version))
        if self._reader is None or self._reader[0] != made_for:
            self._reader = made_for, DictReader(schema.only(schema.kind.keys() - {PRIOR}))
        return self._reader[1]


class _Run:
    """Decisions in a row, between which nothing else has read or changed the planner's state."""

    def __init__(self, planner: Planner, reader: DictReader) -> None:
        state = planner.state
        snapshot = planner.snapshot()
        options = planner.options
        version = state.version
        learner = state.learner
        store = state.store
        if not (version and learner and has_scorecard(version.model)):
            raise UnusualError
        self._approved = options.approval or version is not learner
        if (
            (version.goods if self._approved else snapshot.goods) < MIN_GOOD_OUTCOMES
            or not (has_scorecard(learner.model) and len(store))
            or not (rule := planner.engine.rule.single(state.memory, learner.model))
            or options.budget_pace
            or np.isnan(planner.trainer.maturity)
            or options.term
            or any(name in version.features.numeric for name in reader.schema.coded)
            or planner.is_behind()
            or any(planner.presumptions.falling_due(store, [], snapshot.coverage))
            or planner.trainer.is_outgrown(learner, snapshot)
        ):
            raise UnusualError
        self._planner = planner
        self._state = state
        self._snapshot = snapshot
        self._reader = reader
        self._model = version.model
        self._learner = learner.model
        self._number = version.number
        self._version = version
        self._newest = learner
        self._until_refit = max_seen(learner) - store.sample.seen - 1
        self._payoff = version.payoff
        self._bar = planner.engine.appetite.bar(version)
        guards = planner.guards
        fixed = not any(isinstance(each, str) for each in (*self._payoff.formulas, options.amount, options.exposure))
        self._stakes = self._stakes_of(Cases.blank(reader.schema, 1)) if fixed else None
        self._timed = bool(state.weights or guards.budget_period)
        self._guarded = bool(options.refer_band or options.audit_rate or options.incumbent or guards.rules.formulas)
        self._rule = rule
        self._time = state.time
        self._pending = int(snapshot.counts[Status.PENDING])
        self._labels = snapshot.labels
        self._prior = options.prior
        self._accepted: set[str] = set()
        self._arrays = [self._arrays_for([verdict]) for verdict in (False, True)]
        self.gathered: list[tuple[Cases, str, float, bool, float, tuple[float, ...]]] = []

    def decide(self, case: dict[Any, Any], ids: Any, at: Any) -> Decisions:
        store = self._state.store
        count = len(self.gathered) + 1
        if count > self._until_refit:
            raise UnusualError
        cases = self._reader.read(case, store.formats)
        prior = self._prior
        ageing = self._snapshot.weights is not None
        cases = with_prior(cases, prior) if prior else cases
        id, key = self._named(ids)
        day = self._time if at is None else day_of(at)
        time = self._time if self._time >= day else day
        if self._timed:
            self._require_nothing_due(day, time)
        stakes = self._stakes or self._stakes_of(cases)
        scores = self._model.scores(cases)
        gain, loss, threshold, _ = stakes
        logit = scores.logit.item()
        if not logit >= self._bar:
            raise UnusualError
        if any(cell is None or cell != cell or cell == "" for cell in case.values()):
            check_empty_cells(cases, self._version, self._planner.notices)
        pays = logit >= threshold
        p_good = expit(logit)
        baseline = self._baseline(cases, pays, p_good) if self._guarded else pays
        latest = scores if self._learner is self._model else self._learner.scores(cases)
        pending = self._pending + len(self._accepted)
        counts = Counts(store.sample.seen + count, store.decided + count, self._labels, pending, ageing, bool(prior))
        if not self._rule.follows(
            cases, latest, max(threshold, self._bar), gain + loss, counts, pays, self._approved and baseline
        ):
            raise UnusualError
        self.gathered.append((cases, key, day, pays, p_good, stakes))
        self._time = time
        if pays:
            self._accepted.add(key)
        accept, *others = map(np.ndarray.copy, self._arrays[pays])
        others.append(np.array([p_good * gain - (1 - p_good) * loss]))
        return Decisions(np.array([id], dtype=object), accept, np.array([p_good]), *others)

    def events(self) -> list[Event]:
        """The events that all the gathered decisions amount to."""
        if not self.gathered:
            return []
        parts, keys, days, verdicts, p_good, stakes = zip(*self.gathered, strict=True)
        numbers, texts = (np.concatenate([getattr(part, name) for part in parts]) for name in ("numbers", "texts"))
        cases = Cases(self._snapshot.schema, numbers, texts)
        state = self._state
        accept, *others = self._arrays_for(verdicts)
        gain, loss, threshold, exposure = np.array(stakes).T.copy()
        others.append(expected_profit(np.array(p_good), gain, loss))
        decisions = Decisions(np.array(keys, dtype=object), accept, np.array(p_good), *others)
        batch = CaseBatch(cases, decisions.ids, gain, loss, threshold, exposure, np.array(days), state.store.formats)
        return [
            *state.until(self._time),
            Decided(batch, decisions, self._rule.memory(), state.account, calls=len(keys)),
        ]

    def _stakes_of(self, cases: Cases) -> tuple[float, ...]:
        stakes = stakes_in(cases, self._payoff, self._planner.options, self._state.account.reserve_factor)
        return tuple(amount.item() for amount in stakes)

    def _arrays_for(self, verdicts: Sequence[bool]) -> tuple[Any, ...]:
        """The fields of `Decisions` other than the ids, P(good) and the expected profit."""
        accept = np.array(verdicts)
        no = np.zeros(len(verdicts), bool)
        return accept, no, np.full(len(no), "model", object), accept.astype(float), np.full(len(no), self._number), no

    def _named(self, ids: Any) -> tuple[Any, str]:
        """The case's id as given or generated, and as text."""
        if ids is None:
            return (key := f"{arguments.GENERATED}{self._state.issued + len(self.gathered) + 1}"), key
        if type(ids) not in (str, int, list, tuple):
            raise UnusualError  # An iterator could be read only once.
        given = [ids] if type(ids) in (str, int) else list(ids)
        keys = arguments.new_keys(given, self._state.store.row_of, allow_generated=False)
        if len(keys) != 1 or keys[0] in self._accepted:
            raise UnusualError
        return given[0], keys[0]

    def _require_nothing_due(self, day: float, time: float) -> None:
        planner = self._planner
        account = self._state.account
        if (
            np.isnan(day)
            or time - day > min(planner.presumptions.good_after or 1, 1)  # That may call for a notice.
            or account.at(time, planner.guards.budget_period) is not account
            or (self._snapshot.weights and planner.trainer.has_work(self._newest, self._snapshot, time))
        ):
            raise UnusualError

    def _baseline(self, cases: Cases, pays: bool, p_good: float) -> bool:
        """Whether the baseline accepts the case, provided that no guard could have a say in it."""
        guards = self._planner.guards
        options = self._planner.options
        by_rule = guards.incumbent_accepts(cases)
        baseline = pays if by_rule is None else bool(by_rule[0])
        if (
            (pays and not baseline)
            or (not pays and (options.audit_rate or (baseline and options.keep_incumbent)))
            or (options.refer_band and options.refer_band[0] <= p_good <= options.refer_band[1])
            or any(rule.holds(cases)[0] != 0 for rule in guards.rules.formulas)
        ):
            raise UnusualError
        return baseline
