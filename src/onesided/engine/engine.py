"""The engine: it scores cases with a model version, asks the policy's rule, and applies the guards. It never fits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from onesided.data.cases import Cases
from onesided.engine.appetite import Appetite
from onesided.engine.budget import BudgetAccount
from onesided.engine.decisions import Decisions
from onesided.engine.events import Decided
from onesided.engine.funding import Funding
from onesided.engine.guards import Guards, Verdicts
from onesided.engine.rule import BLOCK, Block, Proposal, Rule
from onesided.models.protocols import estimate
from onesided.training.case_batch import CaseBatch
from onesided.training.payoff import Payoff, expected_profit
from onesided.training.payoff.offers import Offers, requests_in, required_request_column, trial_amounts
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import Status
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Flags, Floats, Integers, Objects, expit
from onesided.utils.errors import InputError

MIN_GOOD_OUTCOMES = 10
"""With fewer good outcomes, the model's estimate is not trusted as a baseline, so its accepts count as explored."""

# Indexed by 2 * (the model's estimate pays) + (accepted).
_SETTLED_BY = np.array(["model", "exploration", "caution", "model"], dtype=object)


class Start(NamedTuple):
    """The state from which one call's decisions start.

    Attributes:
        snapshot: The case store, with the cases to decide as its `batch`.
        version: The active version, which gives every P(good). None before the first fit.
        learner: The newest model, which guides the exploring. It is `version` unless a person chose another.
        memory: What the policy's rule remembers from earlier calls.
    """

    snapshot: TrainingSnapshot
    version: ModelVersion | None
    learner: ModelVersion | None
    memory: Any
    account: BudgetAccount

    @property
    def batch(self) -> CaseBatch:
        assert self.snapshot.batch is not None
        return self.snapshot.batch

    def with_batch(self, batch: CaseBatch) -> "Start":
        return self._replace(snapshot=replace(self.snapshot, batch=batch))


class Scored(NamedTuple):
    """A call's cases as the policy's rule sees them, at the amounts that they would be offered. See `Block`."""

    cases: Cases
    logit: Floats
    latest_logit: Floats
    threshold: Floats
    stakes: Floats

    @classmethod
    def of(cls, start: Start, cut_off: float) -> "Scored":
        snapshot, version, learner, _, _ = start
        batch = start.batch.as_offered
        cases = batch.cases.select(learner.features if learner else snapshot.features)
        logit = version.logit(batch.cases) if version else estimate(None, cases, snapshot.typical_threshold)
        latest_logit = logit if learner is version or not learner else estimate(learner.model, cases)
        return cls(cases, logit, latest_logit, np.maximum(batch.threshold, cut_off), batch.gain + batch.loss)

    def block(self, rows: Integers, start: Start, memory: Any, accepted: int) -> Block:
        """Cut out a block, which comes after this many `accepted` cases of the same call."""
        snapshot = start.snapshot
        logit = self.logit[rows]
        return Block(
            cases=self.cases if len(rows) == len(self.cases) else self.cases[rows],
            logit=logit,
            threshold=self.threshold[rows],
            model=start.learner.model if start.learner else None,
            memory=memory,
            seen=snapshot.store.sample.seen + int(rows[-1]) + 1,
            pending=int(snapshot.counts[Status.PENDING]) + accepted,
            stakes=self.stakes[rows],
            latest_logit=logit if self.latest_logit is self.logit else self.latest_logit[rows],
            _snapshot=snapshot,
        )


class _Proposed(NamedTuple):
    """What the rule proposed for a call. `memory` is that before the last block, which has these `rows`."""

    verdicts: Verdicts
    remembers: bool
    memory: Any
    rows: Integers
    remember: Callable[[Flags], Any] | None


@dataclass(frozen=True, eq=False)
class Engine:
    rule: Rule
    guards: Guards
    appetite: Appetite
    approval: bool

    def decide(self, start: Start, ids: Objects, payoff: Payoff) -> Decided:
        """Decide a call's cases: the rule proposes, the guards may overrule it, and a budget is shared out by lot.

        The *baseline* is what would be accepted with no exploring. Any other accept is explored. It is offered the
        trial amount, and reserves its exposure in the budget's account.
        """
        snapshot, version, learner, memory, account = start
        batch = start.batch
        count = len(batch)
        cut_off = self.appetite.bar(version)
        scored = Scored.of(start, cut_off)
        logit = scored.logit
        below_cut_off = logit < cut_off
        pays = logit >= scored.threshold

        # A version that a person chose is judged by the labels that it was trained on. It alone decides the baseline's
        # cases, and the newest model only guides the exploring.
        chosen_by_person = self.approval or version is not learner
        goods, labels = _labels_of(version) if chosen_by_person else (snapshot.goods, snapshot.labels)
        incumbent = self.guards.incumbent_accepts(batch.cases) if count else None
        guards = self.guards.for_batch(batch, incumbent, below_cut_off, snapshot.seed) if count else None
        has_prior = False if scored.cases.prior is None else ~np.isnan(scored.cases.prior)
        if incumbent is not None:
            baseline = incumbent & ~below_cut_off
        else:
            model_is_trusted = has_prior | (goods >= MIN_GOOD_OUTCOMES)
            baseline = pays & model_is_trusted
        if guards:
            baseline = baseline | guards.matches.accept
        skipped = guards.matches.reject if guards else None  # The rule never sees what a hard rule rejects or refers.

        if self.guards.options.trial_amount is not None and count:
            batch = self._with_trials(batch, ~baseline if skipped is None else ~(baseline | skipped), payoff)
            start = start.with_batch(batch)
            scored = Scored.of(start, cut_off)
        offered = batch.as_offered
        if chosen_by_person:
            scored = scored._replace(logit=np.where(pays & ~baseline, scored.latest_logit, scored.logit))
        too_dear = guards.unaffordable(account, offered.exposure) if guards else ~baseline

        def ask(*, remembering: bool) -> _Proposed:
            """Go through the blocks. If `remembering`, the rule knows in each what was accepted in those before."""
            verdicts = Verdicts.none_yet(count, guards)
            proposed = _Proposed(verdicts, False, memory, np.empty(0, np.intp), None)
            accepted = 0
            for rows in _blocks(count, skipped):
                known = _memory_after(proposed) if remembering else memory
                proposal = self._proposal(scored.block(rows, start, known, accepted))
                if chosen_by_person:
                    proposal = _with_verdicts(proposal, baseline[rows], pays[rows])
                verdicts.accept[rows] = proposal.accept
                verdicts.p_accept[rows] = proposal.p_accept
                if guards:
                    guards.apply(verdicts, rows, proposal, logit[rows], baseline[rows], too_dear[rows])
                accepted += int(np.count_nonzero(verdicts.accept[rows])) * remembering
                remembered = proposed.remembers or proposed.remember is not None
                proposed = _Proposed(verdicts, remembered, known, rows, proposal.remember)
            return proposed

        proposed = ask(remembering=True)
        verdicts = proposed.verdicts
        accept = verdicts.accept
        wanted = accept.copy()
        if guards:
            alike = cache(lambda: ask(remembering=False).verdicts if proposed.remembers else verdicts)
            account = Funding(guards, verdicts, baseline, offered.exposure, alike, snapshot.rng).settle(account)
        else:
            account = account.reserving(offered.exposure[accept & ~baseline])
        if proposed.remembers and (accept != wanted)[: proposed.rows[0]].any():
            memory = self.remember(start, accept, skipped)
        else:
            memory = _memory_after(proposed)

        # With no outcome and no prior the model has no view, so each accept is exploration and each rejection caution.
        model_verdict = pays if labels else np.where(has_prior, pays, ~accept)
        settled_by = _SETTLED_BY[2 * model_verdict + accept]
        referred = np.zeros(count, dtype=bool)
        if guards:
            settled_by = np.where(verdicts.settled_by == "", settled_by, verdicts.settled_by)
            referred = guards.matches.refer | (verdicts.settled_by == "refer_band")
            declined_by_cut_off = below_cut_off & ~(accept | referred | guards.matches.reject)
            settled_by[declined_by_cut_off] = self.appetite.settled_by(logit[declined_by_cut_off])
        p_good = expit(logit)
        gain = np.where(accept, offered.gain, batch.gain)
        loss = np.where(accept, offered.loss, batch.loss)
        decisions = Decisions(
            ids=ids,
            accept=accept,
            p_good=p_good,
            explored=accept & ~baseline,
            settled_by=settled_by,
            p_accept=verdicts.p_accept,
            version=np.full(count, version.number if version else 0),
            referred=referred,
            expected_profit=expected_profit(p_good, gain, loss),
            amount=accept * requests_in(offered.cases, self.guards.options),
        )
        return Decided(batch, decisions, memory, account, skipped)

    def record(self, start: Start, ids: Objects, accept: Flags, p_accept: Floats) -> Decided:
        """Take in decisions that were made elsewhere."""
        memory = self.remember(start, accept, skipped=~accept)
        settled_by = np.full(len(accept), "recorded", dtype=object)
        unscored = np.full(len(accept), np.nan)
        amount = accept * requests_in(start.batch.as_offered.cases, self.guards.options)
        decisions = Decisions(ids, accept, unscored, np.zeros_like(accept), settled_by, p_accept, amount=amount)
        return Decided(start.batch, decisions, memory, start.account, ~accept)

    def remember(self, start: Start, accept: Flags, skipped: Flags | None) -> Any:
        """Show the rule cases that have been decided already, and return its memory after them."""
        scored = Scored.of(start, self.appetite.bar(start.version))
        memory = start.memory
        accepted = 0
        for rows in _blocks(len(accept), skipped):
            memory = self.rule.remember(scored.block(rows, start, memory, accepted), accept[rows])
            accepted += int(np.count_nonzero(accept[rows]))
        return memory

    def _with_trials(self, batch: CaseBatch, beyond_baseline: Flags, payoff: Payoff) -> CaseBatch:
        options = self.guards.options
        column = required_request_column(options, batch.cases, "trial_amount")
        amount = np.where(beyond_baseline, trial_amounts(batch.cases, options), np.nan)
        return replace(batch, offers=Offers.of(amount, batch.cases, column, batch.stakes, payoff))

    def _proposal(self, block: Block) -> Proposal:
        proposal = self.rule.propose(block)
        if not isinstance(proposal, Proposal):
            raise InputError(f"propose must return a Proposal(accept, p_accept), not a {type(proposal).__name__}.")
        return proposal


def _memory_after(proposed: _Proposed) -> Any:
    return proposed.remember(proposed.verdicts.accept[proposed.rows]) if proposed.remember else proposed.memory


def _with_verdicts(proposal: Proposal, baseline: Flags, pays: Flags) -> Proposal:
    """Replace the rule's proposal by the active version's own verdict, for the cases in the baseline."""
    accept = np.where(baseline, pays, proposal.accept)
    p_accept = np.where(baseline, pays, proposal.p_accept)
    return Proposal(accept, p_accept, proposal.remember, proposal.priority)


def _labels_of(version: ModelVersion | None) -> tuple[float, float]:
    """The weight of a version's good labels, and of all of them."""
    if not version:
        return 0, 0
    return version.goods, version.goods + version.lineage.bad


def _blocks(count: int, skipped: Flags | None) -> Iterator[Integers]:
    rows = np.arange(count) if skipped is None else np.flatnonzero(~skipped)
    for start in range(0, len(rows), BLOCK):
        yield rows[start : start + BLOCK]
