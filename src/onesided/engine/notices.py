"""Notices that a policy gives when its guards, or the dates that it is given, do not work as meant."""

import numpy as np

from onesided.data.cases import Cases
from onesided.engine.budget import BudgetAccount
from onesided.engine.decisions import Decisions
from onesided.engine.engine import MIN_GOOD_OUTCOMES
from onesided.options.groups import PolicyOptions
from onesided.options.times import in_days
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Floats
from onesided.utils.errors import OnceOnly, notify


def check_cold_start(decisions: Decisions, goods: float, options: PolicyOptions, notices: OnceOnly) -> None:
    limited = options.budget is not None or options.approval
    cold = limited and goods < MIN_GOOD_OUTCOMES and not (options.incumbent or options.prior)
    if cold and "budget" in decisions.settled_by:
        notices.notify(
            "stalled-cold-start",
            f"The budget is holding up a cold start. Until {MIN_GOOD_OUTCOMES} good outcomes are known every accept is "
            "explored, so it needs a budget that is not spent. Raise that, or give a history, a prior or a rule.",
        )


def check_shadow(options: PolicyOptions, account: BudgetAccount, notices: OnceOnly) -> None:
    if options.keep_incumbent and options.budget is not None and account.left(options.budget) <= 0:
        notices.notify(
            "idle-shadow",
            "This shadow run cannot differ from today's rule: keep_incumbent keeps all of its accepts, and there is no "
            "budget to add any. A shadow decision spends nothing, so give it the budget that you mean to go live with.",
        )


def check_empty_cells(cases: Cases, version: ModelVersion | None, notices: OnceOnly) -> None:
    """A column that was always filled, and now is not, may come from a feed that has broken."""
    if version is None or not (np.isnan(cases.numbers).any() or (cases.texts == "").any()):
        return
    for name in version.always_filled:
        cells = cases.column(name)
        empty = np.count_nonzero(cells == "" if cells.dtype == object else np.isnan(cells))
        if empty:
            notices.notify(
                "empty-column",
                f"The column {name!r} is empty in {empty:,} of {len(cases):,} cases, and never was in training. The "
                "model scores it as unknown, and so tells those cases apart less well. Check its feed.",
                column=name,
                empty=empty,
                once_per=name,
            )


def check_dates(at: Floats, now: float, options: PolicyOptions, notices: OnceOnly) -> None:
    """One mistyped year would close every later case at once, or keep the budget from being renewed."""
    period = in_days(options.budget_period)
    reach = in_days(options.good_after) or (period and max(period, 366))
    if reach and len(at) and at.min() + reach < now:
        notices.notify(
            "old-dates",
            f"Cases are dated {now - at.min():,.0f} days before the latest time that the policy was given. Time never "
            "goes back, so if that one was mistyped, good_after and budget_period no longer work as meant.",
        )


def check_overdraft(before: BudgetAccount, after: BudgetAccount, budget: float | None) -> None:
    if budget is not None and after.left(budget) < min(before.left(budget), -1e-9 * budget):
        notify(
            "overdrawn",
            f"The budget is overdrawn by {-after.left(budget):,.6g}, through a correction, a late report or a loss "
            "above a case's exposure. Exploring stops until it has been refilled or renewed.",
            by=-after.left(budget),
        )
