"""How a budget is shared among a call's cases beyond the baseline: in full where it covers them, and else by lot.

A *candidate* is a case that the policy's rule would explore. A *long shot* is one that it would not, and that gets a
small chance all the same, so that the trials can speak for everyone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from onesided.engine.budget import BudgetAccount, Pace, covers, with_leeway
from onesided.engine.guards import BatchGuards, Verdicts
from onesided.engine.lottery import Lottery
from onesided.utils.arrays import Flags, Floats, Integers

LONG_SHOT_CHANCE = 0.01
_LONG_SHOT_WEIGHT = 0.05
_MAX_WEIGHT = 2.0
"""A candidate's weight is within this factor of the typical one's, so that no trial has to stand for too many."""


class Entrants(NamedTuple):
    """Cases that take part in a lottery, each with its weight and the highest chance that it may get."""

    rows: Integers
    weight: Floats
    most: Floats


@dataclass(frozen=True, eq=False)
class Funding:
    """Settles one call's `verdicts`, in place.

    Attributes:
        exposure: What each case would reserve, at the amount that it would be offered.
        alike: Returns the verdicts as they are if no case of the call has an effect on a later one.
    """

    guards: BatchGuards
    verdicts: Verdicts
    baseline: Flags
    exposure: Floats
    alike: Callable[[], Verdicts]
    rng: Generator

    def settle(self, account: BudgetAccount) -> BudgetAccount:
        """Draw the lots, and return the account with the explored accepts' reserves."""
        guards = self.guards.guards
        for rows in self._rounds(account):
            now = float(np.fmin.reduce(self.guards.at[rows]))
            account = account.at(now, guards.budget_period)
            left = guards.released(account, now)
            undrawn = rows[~self.verdicts.barred[rows]]
            if guards.options.budget is not None:
                account, had_a_lot = self._share_out(undrawn[~self.baseline[undrawn]], account, now, left)
                undrawn = np.setdiff1d(undrawn, had_a_lot)
            if guards.options.audit_rate:
                self._audit(undrawn, left - self.exposure[self._explored(rows)].sum())
            account = account.reserving(self.exposure[self._explored(rows)])
        return account

    def _rounds(self, account: BudgetAccount) -> Iterator[Integers]:
        """Yield the cases that share one sum of money: those of a day under a pace, or else of a budget period."""
        guards = self.guards.guards
        at = self.guards.at
        if not (guards.budget_pace or guards.budget_period):
            yield np.arange(len(at))
            return
        starts, start_of_case = np.unique(np.floor(at), return_inverse=True)
        if not guards.budget_pace:
            account = account.at(starts[0], guards.budget_period)
            starts = np.array([account.at(day, guards.budget_period).since for day in starts])
        for start in np.unique(starts):
            yield np.flatnonzero(starts[start_of_case] == start)

    def _explored(self, rows: Integers) -> Integers:
        return np.asarray(rows[self.verdicts.accept[rows] & ~self.baseline[rows]])

    def _share_out(
        self, rows: Integers, account: BudgetAccount, now: float, left: float
    ) -> tuple[BudgetAccount, Integers]:
        """Share what is `left` among these cases. Returns the account with its pace, and the cases that are settled."""
        budget = self.guards.options.budget or 0
        days = self.guards.guards.budget_pace
        is_covered = covers(left, self.exposure[rows], budget)
        money = left
        typical = np.nan
        if days:
            pace = account.pace or Pace(started=now, at=now)
            pace = pace.at_time(now, days).with_candidates(*self._teaching(self.verdicts, rows))
            typical = pace.teaches
            everyone = self._entrants(self.verdicts, rows, typical)
            demand = float(everyone.weight @ self.exposure[everyone.rows])
            money = left * pace.share_for(demand)
            account = replace(account, pace=replace(pace, demand=pace.demand + demand))
        self.verdicts.reject(rows[~is_covered], "budget")
        rows = rows[is_covered]

        candidates = self._candidates(self.verdicts, rows)
        if covers(money, self.exposure[candidates].sum(), budget):
            spent = self.exposure[self._explored(rows)].sum()
            entrants = self._entrants(self.verdicts, np.setdiff1d(rows, candidates), typical)
            self._draw(entrants, self.verdicts, money - spent, left - spent)
        else:
            alike = self.alike()
            entrants = self._entrants(alike, rows, typical)
            self.verdicts.reject(np.setdiff1d(rows, entrants.rows), "budget")
            self._draw(entrants, alike, money, left)
        return account, entrants.rows

    def _candidates(self, verdicts: Verdicts, rows: Integers) -> Integers:
        return np.asarray(rows[verdicts.accept[rows] | (verdicts.p_accept[rows] > 0)])

    def _teaching(self, verdicts: Verdicts, rows: Integers) -> tuple[Floats, Floats]:
        """The candidates' exposures, and what each teaches. That is the root of its priority, as Neyman allocates."""
        candidates = self._candidates(verdicts, rows)
        return self.exposure[candidates], np.sqrt(np.nan_to_num(verdicts.priority[candidates]).clip(min=0))

    def _entrants(self, verdicts: Verdicts, rows: Integers, typical: float) -> Entrants:
        """The candidates and the long shots among these cases. `typical` is what recent candidates taught, if known."""
        candidates = self._candidates(verdicts, rows)
        _, teaches = self._teaching(verdicts, rows)
        if np.isnan(typical) and len(candidates):
            typical = teaches.mean()
        weight = (teaches / typical).clip(1 / _MAX_WEIGHT, _MAX_WEIGHT) if typical > 0 else np.ones(len(candidates))
        most = np.nan_to_num(verdicts.p_accept[candidates], nan=1)

        options = self.guards.options
        others = np.setdiff1d(rows, candidates)
        if options.audit_by:  # Each customer has one draw, which the audit uses.
            others = others[:0]
        elif not options.audit_rate:
            others = others[verdicts.explores[others] & bool(options.incumbent)]
        chance = options.audit_rate or LONG_SHOT_CHANCE
        return Entrants(
            np.r_[candidates, others],
            np.r_[weight, np.full(len(others), max(_LONG_SHOT_WEIGHT, chance))],
            np.r_[most, np.full(len(others), chance)],
        )

    def _draw(self, entrants: Entrants, proposed: Verdicts, money: float, left: float) -> None:
        options = self.guards.options
        budget = options.budget or 0
        (places,) = covers(left, self.exposure[entrants.rows], budget).nonzero()
        if not len(places):
            return
        places = places[np.lexsort((self.rng.random(len(places)), self.exposure[entrants.rows[places]]))]
        rows = entrants.rows[places]
        weight = entrants.weight[places]
        most = entrants.most[places]
        lottery = Lottery.of(self.exposure[rows], weight, most, with_leeway(money, budget), with_leeway(left, budget))
        drawn = lottery.draw(self.rng)

        is_candidate = np.isin(rows, self._candidates(proposed, rows))
        is_unknown = np.isnan(proposed.p_accept[rows])
        verdicts = self.verdicts
        verdicts.settled_by[rows[is_candidate & ~drawn]] = "budget"
        verdicts.settled_by[rows[drawn & ~is_candidate & bool(options.audit_rate)]] = "audit"
        verdicts.accept[rows] = drawn
        verdicts.p_accept[rows] = np.where(is_unknown, np.nan, lottery.chance)

    def _audit(self, rows: Integers, left: float) -> None:
        """Accept each rejected case whose draw is below the audit rate, if the budget covers it.

        Cases are handled in order, so that each one's `p_accept` is exact given the budget left at its turn.
        """
        verdicts = self.verdicts
        budget = self.guards.options.budget
        rate = self.guards.options.audit_rate
        draw = self.rng.random(len(rows)) if self.guards.draw is None else self.guards.draw[rows]
        eligible = ~np.isnan(draw) & (verdicts.p_accept[rows] != 1)
        for i, is_drawn in zip(rows[eligible].tolist(), (draw[eligible] < rate).tolist(), strict=True):
            needs_funding = not (self.baseline[i] or verdicts.accept[i])
            if budget is not None and needs_funding and not covers(left, self.exposure[i], budget):
                continue
            verdicts.p_accept[i] += (1 - verdicts.p_accept[i]) * rate
            if is_drawn and not verdicts.accept[i]:
                verdicts.accept[i] = True
                verdicts.settled_by[i] = "audit"
                if needs_funding:
                    left -= self.exposure[i]
