"""The formulas of the PLOT paper's analysis, as pure functions. docs/theory.md sets out the argument.

Throughout, mu is the sigmoid, p* the break-even, b its logit, tau the gap |f*(x) - b| >= tau that is assumed
of every case, and L the models' Lipschitz constant. A counts the accepted cases within the radius of the
present one, D the good ones among them, and t the round, from 1.
"""

from onesided.theory.geometry import disjoint_cover, least_mass, lipschitz_verdict, printed_radius, repaired_radius
from onesided.theory.lemmas import (
    arrival_time,
    cross_entropy,
    divergence,
    logarithm_time,
    martingale_bound,
    pinsker_bound,
    settled_shares,
    settling_time,
    sigmoid_bounds,
)
from onesided.theory.regrets import is_optimistic, is_sign_optimistic, optimism_bound, regret
from onesided.theory.schedules import (
    count_regret_bound,
    count_weight,
    gap_regret_bound,
    gap_weight,
    printed_regret_order,
    printed_rejection_time,
    printed_terms,
    printed_weight,
    target_share,
)

__all__ = [
    "arrival_time",
    "count_regret_bound",
    "count_weight",
    "cross_entropy",
    "disjoint_cover",
    "divergence",
    "gap_regret_bound",
    "gap_weight",
    "is_optimistic",
    "is_sign_optimistic",
    "least_mass",
    "lipschitz_verdict",
    "logarithm_time",
    "martingale_bound",
    "optimism_bound",
    "pinsker_bound",
    "printed_radius",
    "printed_regret_order",
    "printed_rejection_time",
    "printed_terms",
    "printed_weight",
    "regret",
    "repaired_radius",
    "settled_shares",
    "settling_time",
    "sigmoid_bounds",
    "target_share",
]
