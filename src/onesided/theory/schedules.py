"""The weight W of the pseudo-label in round t, and what each schedule promises.

The local constant fit accepts if and only if D + (1 - p*) W >= p* A.
"""

import math

import numpy as np
import scipy
from numpy.typing import ArrayLike

from onesided.theory.ranges import at_least, fractions, positive
from onesided.utils.arrays import Floats


def target_share(tau: float) -> float:
    """The share of good labels at which Lemma 3 has a ball accepted: q = 1/4 + mu(tau) / 2.

    >>> round(target_share(0.5), 6)
    0.56123
    """
    fractions(tau=tau)
    return float(1 / 4 + scipy.special.expit(tau) / 2)


def printed_terms(
    t: ArrayLike, accepted: ArrayLike, good: ArrayLike, *, tau: float, delta: float
) -> tuple[Floats, Floats]:
    """The two terms of the paper's weight for p* = 1/2: 4 sqrt(t ln(6 t^2 ln t / delta)) and (q A - D) / (1 - q).

    The first is undefined at t = 1, and is taken at t = 2 there.
    """
    fractions(delta=delta)
    at_least(1, t=t)
    rounds = np.maximum(np.asarray(t, dtype=float), 2)
    q = target_share(tau)
    growth = 4 * np.sqrt(rounds * np.log(6 * rounds**2 * np.log(rounds) / delta))
    return growth, (q * np.asarray(accepted, dtype=float) - np.asarray(good, dtype=float)) / (1 - q)


def printed_weight(t: ArrayLike, accepted: ArrayLike, good: ArrayLike, *, tau: float, delta: float) -> Floats:
    """The paper's weight, the larger of `printed_terms`. It lifts every ball's share to q or more, so accepts all."""
    weight: Floats = np.maximum(*printed_terms(t, accepted, good, tau=tau, delta=delta))
    return weight


def count_weight(t: ArrayLike, accepted: ArrayLike, *, delta: float, break_even: float | Floats = 0.5) -> Floats:
    """The count schedule's weight: sqrt(max(A, 1) l / 2) / (1 - p*), with l = ln(t^3 / delta). It needs no gap.

    >>> print(f"{count_weight(100, 20, delta=0.05):.4f}")
    25.9316
    """
    fractions(break_even=break_even)
    weight: Floats = np.sqrt(np.maximum(accepted, 1) * _count_log_term(t, delta) / 2) / (1 - break_even)
    return weight


def gap_weight(t: ArrayLike, *, tau: float, delta: float, break_even: float | Floats = 0.5) -> Floats:
    """The gap schedule's weight: k / (8 G (1 - p*)), with k = ln(t (t + 1) / delta) and G = mu(b + tau) - p*.

    It needs a `tau` that truly holds.

    >>> print(f"{gap_weight(100, tau=0.5, delta=0.05):.4f}")
    24.9389
    """
    fractions(tau=tau, break_even=break_even)
    margin = scipy.special.expit(scipy.special.logit(break_even) + tau) - break_even
    weight: Floats = _gap_log_term(t, delta) / (8 * margin * (1 - break_even))
    return weight


def count_regret_bound(t: int, *, cells: int, margin: float, delta: float, break_even: float = 0.5) -> float:
    """The regret bound 2 p* N (2 l / g^2 + 1) of `count_weight`, with its l. It holds with probability 1 - delta.

    N `cells`, each of diameter at most the radius, cover the bad cases, and g, the `margin`, is the least |p - p*|.
    """
    fractions(margin=margin, break_even=break_even)
    return 2 * break_even * cells * (2 * float(_count_log_term(t, delta)) / margin**2 + 1)


def gap_regret_bound(t: int, *, cells: int, margin: float, delta: float, break_even: float = 0.5) -> float:
    """The regret bound 2 p* N (3 k / (4 g^2) + 1) of `gap_weight`, with its k; N and g as in `count_regret_bound`."""
    fractions(margin=margin, break_even=break_even)
    return 2 * break_even * cells * (3 * float(_gap_log_term(t, delta)) / (4 * margin**2) + 1)


def printed_rejection_time(*, tau: float, mass: float, delta: float) -> float:
    """The round from which bad cases are claimed to be rejected: 1024 / s ln(6144 / (s delta)).

    Here s = (alpha m)^2, alpha = 1/4 - mu(-tau) / 2, and m is the `least_mass`. The claim does not hold.

    >>> round(printed_rejection_time(tau=0.9, mass=0.5, delta=0.05), -5)
    6500000.0
    """
    fractions(delta=delta)
    scale = (_alpha(tau, mass) * mass) ** 2
    return 1024 / scale * math.log(6144 / (scale * delta))


def printed_regret_order(*, tau: float, mass: float, delta: float) -> float:
    """The order of the regret that is claimed: ln(1 / ((alpha m)^2 delta)) / (alpha m^2).

    >>> round(printed_regret_order(tau=0.9, mass=0.5, delta=0.05))
    337
    """
    fractions(delta=delta)
    alpha = _alpha(tau, mass)
    return -math.log((alpha * mass) ** 2 * delta) / (alpha * mass**2)


def _alpha(tau: float, mass: float) -> float:
    positive(mass=mass)
    return target_share(tau) - 1 / 2


def _count_log_term(t: ArrayLike, delta: float) -> Floats:
    fractions(delta=delta)
    at_least(1, t=t)
    return np.asarray(np.log(np.asarray(t, dtype=float) ** 3 / delta))


def _gap_log_term(t: ArrayLike, delta: float) -> Floats:
    fractions(delta=delta)
    at_least(1, t=t)
    rounds = np.asarray(t, dtype=float)
    return np.asarray(np.log(rounds * (rounds + 1) / delta))
