"""Notices that a policy gives when its guards, or the dates that it is given, do not work as meant."""

from collections.abc import Sequence

import numpy as np

from onesided.data.cases import Cases
from onesided.engine.budget import BudgetAccount
from onesided.engine.decisions import Decisions
from onesided.engine.engine import MIN_GOOD_OUTCOMES
from onesided.options.groups import PolicyOptions
from onesided.options.times import in_days
from onesided.training.case_store import CaseStore
from onesided.training.status import StatusChange
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Floats
from onesided.utils.errors import OnceOnly, listed, notify

_MAX_PROFIT_SHARE = 1.5


def check_cold_start(decisions: Decisions, goods: float, options: PolicyOptions, notices: OnceOnly) -> None:
    """Give a notice if the budget refuses accepts while there is no baseline, so that every accept needs it."""
    limited = options.budget is not None or options.approval
    no_baseline = goods < MIN_GOOD_OUTCOMES and not (options.incumbent or options.prior)
    if limited and no_baseline and "budget" in decisions.settled_by:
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
    """Give a notice of empty cells in a column that was always filled in training, since its feed may have broken."""
    if version is None or not (np.isnan(cases.numbers).any() or (cases.texts == "").any()):
        return
    for name in version.always_filled:
        cells = cases.column(name)
        is_empty = (cells == "") if cells.dtype == object else np.isnan(cells)
        empty = np.count_nonzero(is_empty)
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
    """Give a notice if cases are dated long before the policy's clock, which a mistyped year may have moved ahead.

    Every later case would then be presumed good at once, or the budget would never be renewed.
    """
    period = in_days(options.budget_period)
    max_lag = in_days(options.good_after)
    if period and not max_lag:
        max_lag = max(period, 366)
    if max_lag and len(at) and at.min() + max_lag < now:
        notices.notify(
            "old-dates",
            f"Cases are dated {now - at.min():,.0f} days before the latest time that the policy was given. Time never "
            "goes back, so if that one was mistyped, good_after and budget_period no longer work as meant.",
        )


def check_profits_of_offers(store: CaseStore, changes: Sequence[StatusChange]) -> None:
    """Give a notice if cases that were lent less than they asked for report more than their offer could bring."""
    for change in changes:
        rows = store.find(change.ids)
        is_reduced = ~np.isnan(store["requested"][rows])
        ids = change.ids[is_reduced & (abs(change.profit) > _MAX_PROFIT_SHARE * store["exposure"][rows])].tolist()
        if ids:
            notify(
                "profit-beyond-offer",
                f"The profit of {listed(ids)} is far beyond the reduced offer. If it was worked out on the request, "
                "correct it. If the request was lent after all, reverse this report and record that amount first.",
                ids=ids,
            )


def check_overdraft(before: BudgetAccount, after: BudgetAccount, budget: float | None) -> None:
    if budget is not None and after.left(budget) < min(before.left(budget), -1e-9 * budget):
        notify(
            "overdrawn",
            f"The budget is overdrawn by {-after.left(budget):,.6g}, through a correction, a late report or a loss "
            "above a case's exposure. Exploring stops until it has been refilled or renewed.",
            by=-after.left(budget),
        )
