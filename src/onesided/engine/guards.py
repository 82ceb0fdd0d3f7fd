"""The guards, which may overrule what a policy's rule proposes.

To add one: declare its option in `GuardOptions`, give it a step in `BatchGuards.apply`, mention it in
`Guards.for_batch`, and add the word that it leaves in `settled_by` to `SETTLERS`. The quick path must hand over the
cases in which it has a say, and `export/sql/query.py` must follow it unless it only limits exploring. A count
that lasts between calls goes in `BudgetAccount`. The audit comes last, and may accept any case that is not `barred`.
"""

import hashlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from onesided.data.cases import Cases
from onesided.data.formulas import parse
from onesided.engine.budget import BudgetAccount, Pace, covers, funded
from onesided.engine.hard_rules import HardRules, RuleMatches
from onesided.engine.rule import Proposal
from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import fold
from onesided.models.laplace import curvature
from onesided.options.groups import PolicyOptions
from onesided.options.times import in_days
from onesided.training.case_store import CaseBatch
from onesided.utils.arrays import Flags, Floats, Objects, Rows, expit
from onesided.utils.errors import InputError


class GuardResult(NamedTuple):
    """The final decisions on a block. `settled_by` is "" where the proposal stands."""

    accept: Flags
    p_accept: Floats
    settled_by: Objects


class Guards:
    """A policy's guards, parsed from its options. `budget_period` and `budget_pace` are in days, or 0."""

    def __init__(self, options: PolicyOptions) -> None:
        self.options = options
        self.budget_period = in_days(options.budget_period)
        self.budget_pace = in_days(options.budget_pace)
        self.rules = HardRules(options)
        self.incumbent = parse(options.incumbent) if options.incumbent else None
        if options.keep_incumbent and not options.incumbent:
            raise InputError("keep_incumbent needs incumbent, today's rule.")
        for name in ("budget_period", "budget_pace"):
            if getattr(options, name) and options.budget is None:
                raise InputError(f"{name} needs a budget.")

    @property
    def limited(self) -> bool:
        """Whether accepts beyond the baseline have a cap. Under approval with no budget, that cap is 0."""
        return self.options.budget is not None or self.options.approval

    def incumbent_accepts(self, cases: Cases) -> Flags | None:
        """What today's rule accepts, if there is one. A case that it leaves undecided is not accepted."""
        return (self.incumbent.holds(cases) == 1) if self.incumbent else None

    def budget_left(self, account: BudgetAccount) -> float:
        return np.inf if self.options.budget is None else account.left(self.options.budget)

    def released(self, account: BudgetAccount, now: float) -> float:
        """What explored cases may reserve at this time: what is left of the budget, less what its pace withholds."""
        if not (self.budget_pace and self.options.budget):
            return self.budget_left(account)
        pace = account.pace or Pace(started=now, at=now)
        withheld_share = pace.withheld(now, account.since, self.budget_pace)
        return self.budget_left(account) - withheld_share * self.options.budget

    def for_batch(self, batch: CaseBatch, incumbent: Flags | None, below: Flags, seed: int) -> "BatchGuards | None":
        """Evaluate the guards' formulas on a call's cases. Returns None if no guard could overrule anything.

        `below` marks the cases that are below a cut-off.
        """
        options = self.options
        switched_on = self.limited or options.explore_floor or options.audit_rate or options.keep_incumbent
        if not (switched_on or options.refer_band or self.rules.formulas or below.any()):
            return None
        draws = None
        if options.audit_by:
            customers = texts_in(options.audit_by, batch.cases.column(options.audit_by).tolist())
            draws = customer_draws(customers, seed)
        # An underwriter's accepts are charged to no budget. So if exploring is capped, a case that the incumbent rule
        # declines is not referred.
        referable = incumbent if self.limited and incumbent is not None else np.ones(len(batch), dtype=bool)
        matches = self.rules.match(batch.cases, referable)
        return BatchGuards(self, matches, incumbent, referable, below, batch.exposure, batch.at, draws)


@dataclass(frozen=True, eq=False)
class BatchGuards:
    """What the guards know of one call's cases.

    Attributes:
        incumbent: The cases that today's rule accepts, or None if there is no such rule.
        referable: The cases that may go to an underwriter.
        below: The cases below a cut-off.
        at: The time of each decision, in days since 1970.
        draw: For the audit, each customer's fixed uniform draw, or NaN for an unknown customer. None without
            `audit_by`, when each case gets a fresh draw.
    """

    guards: Guards
    matches: RuleMatches
    incumbent: Flags | None
    referable: Flags
    below: Flags
    exposure: Floats
    at: Floats
    draw: Floats | None

    @property
    def options(self) -> PolicyOptions:
        return self.guards.options

    def apply(
        self, rows: Rows, proposal: Proposal, logit: Floats, baseline: Flags, account: BudgetAccount, rng: Generator
    ) -> tuple[GuardResult, BudgetAccount]:
        """Apply each guard in turn to the proposal for one block. Also returns the account, as of the block's time.

        Args:
            rows: The block's rows among the call's cases. It holds no case that a hard rule rejects.
            baseline: The cases whose accept would not count as explored.
        """
        accept = np.array(proposal.accept, dtype=bool)
        p_accept = np.array(proposal.p_accept, dtype=float)
        result = GuardResult(accept, p_accept, self.matches.name[rows].copy())
        exposure = self.exposure[rows]
        now = float(np.fmin.reduce(self.at[rows]))
        budget = self.options.budget
        account = account.at(now, self.guards.budget_period)
        left = self.guards.released(account, now)

        forced = self._force_accepts(result, rows)
        barred = ~baseline & (expit(logit) < self.options.explore_floor)
        if budget is None:  # Only a budget pays for trials below a cut-off.
            barred |= ~baseline & self.below[rows]
        _reject(result, barred, "floor")

        if self.options.refer_band:
            low, high = self.options.refer_band
            p_good = expit(logit)
            in_band = (low <= p_good) & (p_good <= high)
            referred = ~forced & self.referable[rows] & in_band
            accept[referred] = False
            p_accept[referred] = 0
            result.settled_by[referred] = "refer_band"
            barred |= referred

        if budget is not None:
            priority = curvature(logit) if proposal.priority is None else np.asarray(proposal.priority, dtype=float)
            pace_days = self.guards.budget_pace
            if pace_days:
                pace = account.pace or Pace(started=now, at=now)
                wanted = accept & ~baseline
                account = replace(account, pace=pace.after(exposure[wanted], priority[wanted], now, pace_days))
                teaches_too_little = priority < pace.price(left, budget) * exposure
                _reject(result, ~baseline & teaches_too_little, "budget")
            _keep_within_budget(result, baseline, exposure, priority, left, budget)
        elif self.options.approval:
            _reject(result, ~baseline, "budget")

        if self.options.audit_rate:
            draw = rng.random(len(accept)) if self.draw is None else self.draw[rows]
            self._audit(result, np.where(barred, np.nan, draw), baseline, exposure, left)
        return result, account

    def _force_accepts(self, result: GuardResult, rows: Rows) -> Flags:
        """Accept what `must_accept` or `keep_incumbent` demands, and return which cases those are."""
        forced = self.matches.accept[rows]
        if self.options.keep_incumbent:
            assert self.incumbent is not None
            kept = self.incumbent[rows] & ~self.below[rows]
            result.settled_by[kept & ~result.accept & ~forced] = "incumbent"
            forced = forced | kept
        result.accept[forced] = True
        result.p_accept[forced] = 1
        return forced

    def _audit(self, result: GuardResult, draw: Floats, baseline: Flags, exposure: Floats, left: float) -> None:
        """Accept each rejected case whose `draw` is below the audit rate, if the budget covers it. NaN exempts a case.

        Cases are handled in order, so that each one's `p_accept` is exact given the budget left at its turn.
        """
        accept, p_accept, settled_by = result
        budget = self.options.budget
        rate = self.options.audit_rate
        left -= exposure[accept & ~baseline].sum()
        eligible = ~np.isnan(draw) & (p_accept != 1)
        for i in np.flatnonzero(eligible):
            needs_funding = not (baseline[i] or accept[i])
            if budget is not None and needs_funding and not covers(left, exposure[i], budget):
                continue
            p_accept[i] += (1 - p_accept[i]) * rate
            if not accept[i] and draw[i] < rate:
                accept[i] = True
                settled_by[i] = "audit"
                if needs_funding:
                    left -= exposure[i]


def _reject(result: GuardResult, barred: Flags, guard: str) -> None:
    result.settled_by[barred & result.accept] = guard
    result.accept[barred] = False
    result.p_accept[barred] = 0


def _keep_within_budget(
    result: GuardResult, baseline: Flags, exposure: Floats, priority: Floats, left: float, budget: float
) -> None:
    """Reject the explored accepts that `left` cannot fund, and correct `p_accept` for that."""
    accept, p_accept, settled_by = result
    contenders = ~baseline & (p_accept != 0)
    if covers(left, exposure[contenders].sum(), budget):
        return
    candidates = accept & ~baseline
    refused = candidates & ~funded(candidates, exposure, priority, left, budget)
    accept[refused] = False
    settled_by[refused] = "budget"
    # Where the rule draws at random, a case's chance of being funded depends on the others' draws.
    is_deterministic = (p_accept[contenders] == 1).all()
    p_accept[contenders] = accept[contenders] if is_deterministic else np.nan
    p_accept[contenders & ~covers(left, exposure, budget)] = 0


def customer_draws(customers: list[str], seed: int) -> Floats:
    """Hash each customer to a fixed number in [0, 1), so that applying again gains nothing. A blank one gets NaN."""

    def draw(customer: str) -> float:
        digest = hashlib.blake2b(f"{seed}:{fold(customer)}".encode(), digest_size=6).digest()
        return int.from_bytes(digest) / 2**48

    return np.array([draw(customer) if customer else np.nan for customer in customers])
