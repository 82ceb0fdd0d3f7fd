"""Regret, and the optimism that bounds it."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from onesided.theory.ranges import fractions
from onesided.utils.arrays import Floats


def regret(p_good: ArrayLike, accept: ArrayLike, *, break_even: float = 0.5) -> Floats:
    """The regret after each round: the running sum of max(0, 2 (p - p*)) - 2 a (p - p*).

    >>> regret([0.75, 0.25, 0.75], [False, True, True]).tolist()
    [0.5, 1.0, 1.0]
    """
    fractions(break_even=break_even)
    margin = 2 * (np.asarray(p_good, dtype=float) - break_even)
    return np.cumsum(np.maximum(margin, 0) - np.asarray(accept, dtype=bool) * margin)


def is_optimistic(estimate: ArrayLike, truth: ArrayLike) -> bool:
    """Whether the estimate is optimistic by Definition 2: f_t(x_t) >= f*(x_t) in every round. Both are logits."""
    return bool(np.all(np.greater_equal(estimate, truth)))


def is_sign_optimistic(estimate: ArrayLike, truth: ArrayLike, *, break_even: float = 0.5) -> bool:
    """Whether f_t(x_t) >= b wherever f*(x_t) > b. The proof aims at this property, which is weaker than optimism."""
    fractions(break_even=break_even)
    threshold = scipy.special.logit(break_even)
    return bool(np.all(np.greater_equal(estimate, threshold) | np.less_equal(truth, threshold)))


def optimism_bound(estimate: ArrayLike, truth: ArrayLike, *, break_even: float = 0.5) -> Floats:
    """The running sum of 2 a max(0, mu(f_t) - mu(f*)), where a = 1 if f_t >= b.

    It bounds the regret of a learner that is sign optimistic. Under Definition 2 the max changes nothing, and
    this is the paper's inequality.

    >>> optimism_bound([0.0, -1.0], [-np.log(3), -2.0]).round(6).tolist()
    [0.5, 0.5]
    """
    fractions(break_even=break_even)
    excess = np.maximum(scipy.special.expit(estimate) - scipy.special.expit(truth), 0)
    return np.cumsum(2 * np.greater_equal(estimate, scipy.special.logit(break_even)) * excess)
