"""The engine: it scores cases with a model version, asks the policy's rule, and applies the guards. It never fits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from onesided.data.cases import Cases
from onesided.engine.appetite import Appetite
from onesided.engine.budget import BudgetAccount
from onesided.engine.decisions import Decisions
from onesided.engine.events import Decided
from onesided.engine.guards import Guards
from onesided.engine.rule import BLOCK, Block, Proposal, Rule
from onesided.models.protocols import estimate
from onesided.training.payoff import expected_profit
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

    def scores(self) -> tuple[Cases, Floats, Floats]:
        """Return the cases in the newest model's columns, their logits by the active version, and by the newest."""
        snapshot = self.snapshot
        version = self.version
        learner = self.learner
        assert snapshot.batch is not None
        cases = snapshot.batch.cases.select(learner.features if learner else snapshot.features)
        logit = version.logit(snapshot.batch.cases) if version else estimate(None, cases, snapshot.typical_threshold)
        if learner is version or not learner:
            return cases, logit, logit
        return cases, logit, estimate(learner.model, cases)


@dataclass(frozen=True, eq=False)
class Engine:
    rule: Rule
    guards: Guards
    appetite: Appetite
    approval: bool

    def decide(self, start: Start, ids: Objects) -> Decided:
        """Decide a call's cases in blocks of 32: the rule proposes, and the guards may overrule it.

        The *baseline* is what would be accepted with no exploring. Any other accept is explored, and reserves its
        exposure in the budget's account. Only that account, the rule's memory and the number of pending cases pass
        from one block to the next.
        """
        snapshot, version, learner, memory, account = start
        batch = snapshot.batch
        cases, logit, latest_logit = start.scores()
        assert batch is not None
        count = len(cases)
        stakes = batch.gain + batch.loss
        cut_off = self.appetite.bar(version)
        threshold = np.maximum(batch.threshold, cut_off)
        below_cut_off = logit < cut_off
        pays = logit >= threshold
        model = learner.model if learner else None

        # A version that a person chose is judged by the labels that it was trained on. It alone decides the baseline's
        # cases, and the newest model only guides the exploring.
        chosen_by_person = self.approval or version is not learner
        goods, labels = _labels_of(version) if chosen_by_person else (snapshot.goods, snapshot.labels)
        incumbent = self.guards.incumbent_accepts(batch.cases) if count else None
        guards = self.guards.for_batch(batch, incumbent, below_cut_off, snapshot.seed) if count else None
        has_prior = False if cases.prior is None else ~np.isnan(cases.prior)
        if incumbent is not None:
            baseline = incumbent & ~below_cut_off
        else:
            model_is_trusted = has_prior | (goods >= MIN_GOOD_OUTCOMES)
            baseline = pays & model_is_trusted
        if guards:
            baseline = baseline | guards.matches.accept
        logit_for_rule = np.where(pays & ~baseline, latest_logit, logit) if chosen_by_person else logit

        accept = np.zeros(count, dtype=bool)
        p_accept = np.zeros(count)
        overruled_by = guards.matches.name.copy() if guards else None
        skipped = guards.matches.reject if guards else None  # The rule never sees what a hard rule rejects or refers.
        pending = int(snapshot.counts[Status.PENDING])
        for rows, seen_in_call in _blocks(count, skipped):
            block_logit = logit_for_rule[rows].copy()
            block = Block(
                cases=cases if count <= BLOCK and not guards else cases[rows],
                logit=block_logit,
                threshold=threshold[rows].copy(),
                model=model,
                memory=memory,
                seen=snapshot.store.sample.seen + seen_in_call,
                pending=pending,
                stakes=stakes[rows],
                latest_logit=latest_logit[rows].copy() if chosen_by_person else block_logit,
                _snapshot=snapshot,
            )
            proposal = self.rule.propose(block)
            if not isinstance(proposal, Proposal):
                raise InputError(f"propose must return a Proposal(accept, p_accept), not a {type(proposal).__name__}.")
            if chosen_by_person:
                proposal = _with_verdicts(proposal, baseline[rows], pays[rows])
            if guards and overruled_by is not None:
                guarded, account = guards.apply(rows, proposal, logit[rows], baseline[rows], account, snapshot.rng)
                accept[rows] = guarded.accept
                p_accept[rows] = guarded.p_accept
                overruled_by[rows] = guarded.settled_by
            else:
                accept[rows] = proposal.accept
                p_accept[rows] = proposal.p_accept
            explored = accept[rows] & ~baseline[rows]
            account = account.reserving(batch.exposure[rows][explored])
            pending += int(np.count_nonzero(accept[rows]))
            if proposal.remember:
                memory = proposal.remember(accept[rows])

        # With no outcome and no prior the model has no view, so each accept is exploration and each rejection caution.
        model_verdict = pays if labels else np.where(has_prior, pays, ~accept)
        settled_by = _SETTLED_BY[2 * model_verdict + accept]
        referred = np.zeros(count, dtype=bool)
        if guards and overruled_by is not None:
            settled_by = np.where(overruled_by == "", settled_by, overruled_by)
            referred = guards.matches.refer | (overruled_by == "refer_band")
            declined_by_cut_off = below_cut_off & ~(accept | referred | guards.matches.reject)
            settled_by[declined_by_cut_off] = self.appetite.settled_by(logit[declined_by_cut_off])
        p_good = expit(logit)
        decisions = Decisions(
            ids=ids,
            accept=accept,
            p_good=p_good,
            explored=accept & ~baseline,
            settled_by=settled_by,
            p_accept=p_accept,
            version=np.full(count, version.number if version else 0),
            referred=referred,
            expected_profit=expected_profit(p_good, batch.gain, batch.loss),
        )
        return Decided(batch, decisions, memory, account, skipped)

    def record(self, start: Start, ids: Objects, accept: Flags, p_accept: Floats) -> Decided:
        """Take in decisions that were made elsewhere."""
        assert start.snapshot.batch is not None
        logit, memory = self.remember(start, accept, skipped=~accept)
        settled_by = np.full(len(accept), "recorded", dtype=object)
        explored = np.zeros_like(accept)
        decisions = Decisions(ids, accept, expit(logit), explored, settled_by, p_accept)
        return Decided(start.snapshot.batch, decisions, memory, start.account, ~accept)

    def remember(self, start: Start, accept: Flags, skipped: Flags | None) -> tuple[Floats, Any]:
        """Show the rule cases that have been decided already. Returns their logits, and its memory after them."""
        snapshot, version, learner, memory, _ = start
        batch = snapshot.batch
        cases, logit, latest_logit = start.scores()
        assert batch is not None
        model = learner.model if learner else None
        stakes = batch.gain + batch.loss
        pending = int(snapshot.counts[Status.PENDING])
        threshold = np.maximum(batch.threshold, self.appetite.bar(version))
        for rows, seen_in_call in _blocks(len(cases), skipped):
            block = Block(
                cases=cases[rows],
                logit=logit[rows],
                threshold=threshold[rows],
                model=model,
                memory=memory,
                seen=snapshot.store.sample.seen + seen_in_call,
                pending=pending,
                stakes=stakes[rows],
                latest_logit=latest_logit[rows],
                _snapshot=snapshot,
            )
            memory = self.rule.remember(block, accept[rows])
            pending += int(np.count_nonzero(accept[rows]))
        return logit, memory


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


def _blocks(count: int, skipped: Flags | None) -> Iterator[tuple[slice | Integers, int]]:
    """Yield each block's rows, and the number of the call's cases up to its last row, counting skipped ones."""
    if skipped is None:
        for start in range(0, count, BLOCK):
            yield slice(start, start + BLOCK), min(start + BLOCK, count)
        return
    (rows,) = (~skipped).nonzero()
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        yield block, int(block[-1]) + 1
