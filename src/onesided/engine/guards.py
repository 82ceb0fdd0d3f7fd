"""The guards, which may overrule what a policy's rule proposes.

To add one: declare its option in `GuardOptions`, give it a step in `BatchGuards.apply`, mention it in
`Guards.for_batch`, and add the word that it leaves in `settled_by` to `SETTLERS`. The quick path must hand over the
cases in which it has a say, and `export/sql/verdicts.py` must follow it. If it only concerns exploring,
`policies/unexplored.py` must switch it off instead. A count that lasts between calls goes in `BudgetAccount`. The
budget and the audit come last, in `funding.py`, and may accept any case that is not `barred`.
"""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onesided.data.cases import Cases
from onesided.data.formulas import parse
from onesided.engine.budget import BudgetAccount, Pace, covers
from onesided.engine.hard_rules import HardRules, RuleMatches
from onesided.engine.rule import Proposal
from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import fold
from onesided.models.laplace import curvature
from onesided.options.groups import PolicyOptions
from onesided.options.times import in_days
from onesided.training.case_batch import CaseBatch
from onesided.utils.arrays import Flags, Floats, Integers, Objects, expit
from onesided.utils.errors import InputError


class Verdicts(NamedTuple):
    """The decisions on a call's cases, as they pass from guard to guard.

    Attributes:
        settled_by: The guard that overruled the proposal; "" where that stands.
        barred: The cases that no lot may accept.
        priority, explores: How much each case would teach, and whether the rule itself said so.
    """

    accept: Flags
    p_accept: Floats
    settled_by: Objects
    barred: Flags
    priority: Floats
    explores: Flags

    @classmethod
    def none_yet(cls, count: int, guards: "BatchGuards | None") -> "Verdicts":
        settled_by = guards.matches.name.copy() if guards else np.full(count, "", dtype=object)
        barred = guards.matches.reject.copy() if guards else np.zeros(count, dtype=bool)
        return cls(np.zeros(count, bool), np.zeros(count), settled_by, barred, np.zeros(count), np.zeros(count, bool))

    def reject(self, rows: Integers, guard: str) -> None:
        self.settled_by[rows[self.accept[rows]]] = guard
        self.accept[rows] = False
        self.p_accept[rows] = 0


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
        return BatchGuards(self, matches, incumbent, referable, below, batch.at, draws)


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
    at: Floats
    draw: Floats | None

    @property
    def options(self) -> PolicyOptions:
        return self.guards.options

    def unaffordable(self, account: BudgetAccount, exposure: Floats) -> Flags:
        """Mark the cases that the budget could not explore at any time in this call."""
        if self.options.budget is None:
            return np.full(len(exposure), self.options.approval)
        account = account.at(float(self.at.max()), self.guards.budget_period)
        return ~covers(self.guards.budget_left(account), exposure, self.options.budget)

    def apply(
        self, verdicts: Verdicts, rows: Integers, proposal: Proposal, logit: Floats, baseline: Flags, too_dear: Flags
    ) -> None:
        """Apply the guards that look at one case at a time to a block, whose `proposal` is in `verdicts` already.

        Args:
            rows: The block's rows among the call's cases, for which the other arrays are. No hard rule rejects them.
            baseline: The cases whose accept would not count as explored.
            too_dear: The cases that are `unaffordable`.
        """
        forced = self._force_accepts(verdicts, rows)
        p_good = expit(logit)
        barred = ~baseline & (p_good < self.options.explore_floor)
        if self.options.budget is None:  # Only a budget pays for trials below a cut-off.
            barred |= ~baseline & self.below[rows]
        verdicts.reject(rows[barred], "floor")

        if self.options.refer_band:
            low, high = self.options.refer_band
            referred = ~forced & self.referable[rows] & (low <= p_good) & (p_good <= high)
            verdicts.reject(rows[referred], "refer_band")
            verdicts.settled_by[rows[referred]] = "refer_band"
            barred |= referred

        verdicts.reject(rows[~baseline & too_dear], "budget")
        verdicts.barred[rows] = barred
        verdicts.priority[rows] = curvature(logit) if proposal.priority is None else proposal.priority
        verdicts.explores[rows] = proposal.priority is not None

    def _force_accepts(self, verdicts: Verdicts, rows: Integers) -> Flags:
        """Accept what `must_accept` or `keep_incumbent` demands, and return which cases those are."""
        forced = self.matches.accept[rows]
        if self.options.keep_incumbent:
            assert self.incumbent is not None
            kept = self.incumbent[rows] & ~self.below[rows]
            verdicts.settled_by[rows[kept & ~verdicts.accept[rows] & ~forced]] = "incumbent"
            forced = forced | kept
        verdicts.accept[rows[forced]] = True
        verdicts.p_accept[rows[forced]] = 1
        return forced


def customer_draws(customers: list[str], seed: int) -> Floats:
    """Hash each customer to a fixed number in [0, 1), so that applying again gains nothing. A blank one gets NaN."""

    def draw(customer: str) -> float:
        digest = hashlib.blake2b(f"{seed}:{fold(customer)}".encode(), digest_size=6).digest()
        return int.from_bytes(digest) / 2**48

    return np.array([draw(customer) if customer else np.nan for customer in customers])
