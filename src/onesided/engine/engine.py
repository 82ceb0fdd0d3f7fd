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
"""Until a policy holds this many good outcomes, its own estimate is no baseline: every accept is explored."""

# Indexed by 2 * (the model's estimate pays) + (accepted).
_SETTLED_BY = np.array(["model", "exploration", "caution", "model"], dtype=object)


class Start(NamedTuple):
    """What a call's decisions start from. The snapshot holds the cases; `version` and `learner` are as in `State`."""

    snapshot: TrainingSnapshot
    version: ModelVersion | None
    learner: ModelVersion | None
    memory: Any
    account: BudgetAccount

    def scores(self) -> tuple[Cases, Floats, Floats]:
        """Return the cases in the newest model's columns, their logits by the active version, and by the newest."""
        snapshot, version, learner = self[:3]
        assert snapshot.batch is not None
        cases = snapshot.batch.cases.select(learner.features if learner else snapshot.features)
        logit = version.logit(snapshot.batch.cases) if version else estimate(None, cases, snapshot.typical_threshold)
        return cases, logit, logit if learner is version or not learner else estimate(learner.model, cases)


@dataclass(frozen=True, eq=False)
class Engine:
    rule: Rule
    guards: Guards
    appetite: Appetite
    approval: bool

    def decide(self, start: Start, ids: Objects) -> Decided:
        """Decide block by block. Only a count, the rule's memory and the budget's account pass from one to the next."""
        snapshot, version, learner, memory, account = start
        batch = snapshot.batch
        cases, logit, latest = start.scores()
        assert batch is not None
        bar = self.appetite.bar(version)
        count = len(cases)
        stakes = batch.gain + batch.loss
        threshold = np.maximum(batch.threshold, bar)
        below = logit < bar
        pays = logit >= threshold
        model = learner.model if learner else None
        # A version that a person chose knows only its own labels, and alone decides where nothing is explored.
        chosen = self.approval or version is not learner
        goods, labels = (snapshot.goods, snapshot.labels) if not chosen else _labels_of(version)
        incumbent = self.guards.incumbent_accepts(batch.cases) if count else None
        guards = self.guards.for_batch(batch, incumbent, below, snapshot.seed) if count else None
        has_prior = False if cases.prior is None else ~np.isnan(cases.prior)
        baseline = incumbent & ~below if incumbent is not None else pays & (has_prior | (goods >= MIN_GOOD_OUTCOMES))
        baseline = baseline | guards.matches.accept if guards else baseline
        shown = np.where(pays & ~baseline, latest, logit) if chosen else logit

        accept = np.zeros(count, dtype=bool)
        p_accept = np.zeros(count)
        overruled, skipped = (guards.matches.name.copy(), guards.matches.reject) if guards else (None, None)
        pending = int(snapshot.counts[Status.PENDING])
        for rows, stop in _blocks(count, skipped):
            part = cases if count <= BLOCK and not guards else cases[rows]
            seen = snapshot.store.sample.seen + stop
            own = shown[rows].copy()
            newest = latest[rows].copy() if chosen else own
            block = Block(
                part, own, threshold[rows].copy(), model, memory, seen, pending, stakes[rows], newest, snapshot
            )
            proposal = self.rule.propose(block)
            if not isinstance(proposal, Proposal):
                raise InputError(f"propose must return a Proposal(accept, p_accept), not a {type(proposal).__name__}.")
            if chosen:
                fixed = (np.where(baseline[rows], pays[rows], each) for each in (proposal.accept, proposal.p_accept))
                proposal = Proposal(next(fixed), next(fixed), proposal.remember, proposal.priority)
            if guards and overruled is not None:
                result, account = guards.apply(rows, proposal, logit[rows], baseline[rows], account, snapshot.rng)
                accept[rows], p_accept[rows], overruled[rows] = result
            else:
                accept[rows], p_accept[rows] = proposal.accept, proposal.p_accept
            account = account.reserving(batch.exposure[rows][accept[rows] & ~baseline[rows]])
            pending += int(np.count_nonzero(accept[rows]))
            if proposal.remember:
                memory = proposal.remember(accept[rows])

        # With no outcome and no prior the model has no view, so each accept is exploration and each rejection caution.
        settled_by = _SETTLED_BY[2 * (pays if labels else np.where(has_prior, pays, ~accept)) + accept]
        referred = np.zeros(count, dtype=bool)
        if guards and overruled is not None:
            settled_by = np.where(overruled == "", settled_by, overruled)
            referred = guards.matches.refer | (overruled == "refer_band")
            cut = below & ~(accept | referred | guards.matches.reject)
            settled_by[cut] = self.appetite.settled_by(logit[cut])
        number = np.full(count, version.number if version else 0)
        p_good = expit(logit)
        profit = expected_profit(p_good, batch.gain, batch.loss)
        decisions = Decisions(ids, accept, p_good, accept & ~baseline, settled_by, p_accept, number, referred, profit)
        return Decided(batch, decisions, memory, account, skipped)

    def record(self, start: Start, ids: Objects, accept: Flags, p_accept: Floats) -> Decided:
        """Take in decisions that were made elsewhere."""
        assert start.snapshot.batch is not None
        logit, memory = self.remember(start, accept, ~accept)
        settled_by = np.full(len(accept), "recorded", dtype=object)
        decisions = Decisions(ids, accept, expit(logit), np.zeros_like(accept), settled_by, p_accept)
        return Decided(start.snapshot.batch, decisions, memory, start.account, ~accept)

    def remember(self, start: Start, accept: Flags, skipped: Flags | None) -> tuple[Floats, Any]:
        """Score cases whose decisions stand already. Returns their logits, and the rule's memory after them."""
        snapshot, version, learner, memory, _ = start
        batch = snapshot.batch
        cases, logit, latest = start.scores()
        assert batch is not None
        model = learner.model if learner else None
        stakes = batch.gain + batch.loss
        seen = snapshot.store.sample.seen
        pending = int(snapshot.counts[Status.PENDING])
        threshold = np.maximum(batch.threshold, self.appetite.bar(version))
        for rows, stop in _blocks(len(cases), skipped):
            scored = (cases[rows], logit[rows], threshold[rows])
            block = Block(*scored, model, memory, seen + stop, pending, stakes[rows], latest[rows], snapshot)
            memory = self.rule.remember(block, accept[rows])
            pending = pending + int(np.count_nonzero(accept[rows]))
        return logit, memory


def _labels_of(version: ModelVersion | None) -> tuple[float, float]:
    """The weight of a version's good labels, and of all of them."""
    return (version.goods, version.goods + version.lineage.bad) if version else (0, 0)


def _blocks(count: int, skipped: Flags | None) -> Iterator[tuple[slice | Integers, int]]:
    """Yield the rows of each block, and how many of the call's cases have come with its last."""
    if skipped is None:
        for start in range(0, count, BLOCK):
            yield slice(start, start + BLOCK), min(start + BLOCK, count)
        return
    (rows,) = (~skipped).nonzero()
    for start in range(0, len(rows), BLOCK):
        yield (block := rows[start : start + BLOCK]), int(block[-1]) + 1
