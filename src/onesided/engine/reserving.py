"""How much more than its exposure a case must reserve, where reported losses have gone beyond exposures."""

from collections.abc import Sequence

import numpy as np

from onesided.options.groups import PolicyOptions
from onesided.training.case_store import CaseStore
from onesided.training.payoff.stakes import exposures_in
from onesided.training.status import StatusChange

_COVERED = 0.95
"""A quantile, and not the maximum, so that a fee on a tiny amount cannot set the factor."""


def reserve_factor(store: CaseStore, changes: Sequence[StatusChange], options: PolicyOptions) -> float:
    """Return the 95th percentile of loss / exposure, weighted by loss, over cases that lost more than their exposure.

    It is 1 if there are none. It is computed anew from all losses after `changes`, so a correction undoes its effect.
    """
    profit = store["profit"].copy()
    for change in changes:
        profit[store.find(change.ids)] = change.profit
    (rows,) = ((profit < 0) & ~store["erased"]).nonzero()
    if options.budget is None or not len(rows):
        return 1.0
    lost = -profit[rows]
    exposure = exposures_in(store.cases[rows], options, store["loss"][rows], strict=False)
    beyond = (lost > exposure * (1 + 1e-9)) & (exposure > 0)
    if not beyond.any():
        return 1.0
    ratio = lost[beyond] / exposure[beyond]
    return float(np.quantile(ratio, _COVERED, weights=lost[beyond], method="inverted_cdf"))


def may_move_factor(store: CaseStore, changes: Sequence[StatusChange]) -> bool:
    """Whether these reports bring a loss, or replace one."""
    for change in changes:
        old_profit = store["profit"][store.find(change.ids)]
        if (change.profit < 0).any() or (old_profit < 0).any():
            return True
    return False
