"""How much more than its exposure a case must reserve, where reported losses have gone beyond exposures."""

from collections.abc import Sequence

import numpy as np

from onesided.options.groups import PolicyOptions
from onesided.training.case_store import CaseStore
from onesided.training.payoff.stakes import exposures_in
from onesided.training.status import StatusChange

_COVERED = 0.95
"""The factor covers this share of the money that such cases lost, so that a fee on a tiny amount cannot set it."""


def reserve_factor(store: CaseStore, changes: Sequence[StatusChange], options: PolicyOptions) -> float:
    """Work out the factor from all losses that stand after `changes`. So a correction takes its effect back."""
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
    return float(np.quantile(lost[beyond] / exposure[beyond], _COVERED, weights=lost[beyond], method="inverted_cdf"))


def may_move_factor(store: CaseStore, changes: Sequence[StatusChange]) -> bool:
    """Whether these reports bring a loss, or replace one."""
    return any((np.fmin(change.profit, store["profit"][store.find(change.ids)]) < 0).any() for change in changes)
