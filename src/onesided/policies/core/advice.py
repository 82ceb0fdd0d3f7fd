"""Notices that a policy gives once, when it sees that its options do not suit its book."""

import numpy as np

from onesided._base.arrays import Floats
from onesided.policies.core.ageing import Shown, early_outcomes_worse
from onesided.policies.core.deciding import WARM_AFTER
from onesided.policies.core.decisions import Decisions
from onesided.policies.core.outlook import Outlook
from onesided.policies.core.portfolio import Status
from onesided.policies.core.terms import Terms


def advise_maturity(outlook: Outlook, terms: Terms) -> None:
    """Looks each time the labels have doubled."""
    portfolio = outlook.state.portfolio
    before = int(portfolio.counts[: Status.PENDING].sum()) if outlook.settled else 0
    if outlook.labels.bit_length() > before.bit_length() and outlook.counts[Status.PENDING] > len(portfolio) / 10:
        wait = np.where(outlook.status <= Status.GOOD, outlook.known_at - portfolio["decided_at"], np.nan)
        if advice := early_outcomes_worse(wait, outlook.status == Status.BAD):
            terms.notify_once("maturity", advice)


def advise_of_young_book(shown: Shown, outlook: Outlook, terms: Terms) -> None:
    if shown.late > max(5, (bads := int(outlook.counts[Status.BAD])) / 4):
        terms.notify_once(
            "short maturity",
            f"{shown.late:,} of {bads:,} bad outcomes came after the maturity of {terms.maturity:,.0f} days, when "
            "their cases already counted as good. That makes the model too lenient: set a longer one.",
        )
    if shown.known_until < (maturity := terms.maturity) and not np.isnan(outlook.state.portfolio["decided_at"]).all():
        terms.notify_once(
            "young book",
            f"At first, too few cases with dated outcomes have reached the maturity of {maturity:,.0f} days to show "
            "when bad outcomes come. Until enough have, the policy guesses on the harsh side. A longer history helps.",
        )


def advise_of_stall(decisions: Decisions, outlook: Outlook, terms: Terms) -> None:
    options = terms.options
    cold = options.budget is not None and outlook.goods < WARM_AFTER and not (options.incumbent or options.prior)
    if cold and "budget" in decisions.settled_by:
        terms.notify_once(
            "stall",
            f"The budget is holding up a cold start. Until {WARM_AFTER} good outcomes are known every accept is "
            "explored, so none is made while the budget is spent. Raise it, or give a history, a prior or a rule.",
        )


def advise_of_old_dates(at: Floats, now: float, terms: Terms) -> None:
    """One mistyped year would close every later case at once, or keep the budget from being renewed."""
    reach = terms.good_after or (terms.budget_period and max(terms.budget_period, 366))
    if reach and len(at) and at.min() + reach < now:
        terms.notify_once(
            "old dates",
            f"Cases are dated {now - at.min():,.0f} days before the latest time that the policy was given. Time never "
            "goes back, so if that one was mistyped, good_after and budget_period no longer work as meant.",
        )
