"""The quantities in the lemmas and corollaries of the paper's appendix."""

import math

import numpy as np
import scipy
from numpy.typing import ArrayLike

from onesided.theory.ranges import at_least, fractions, positive
from onesided.utils.arrays import Floats


def sigmoid_bounds(z: float) -> tuple[float, float]:
    """Lemma 1: for z in (0, 1), 1/2 + c z <= mu(z) <= 1/2 + z, where c = e / (1 + e)^2."""
    fractions(z=z)
    return 1 / 2 + z * math.e / (1 + math.e) ** 2, 1 / 2 + z


def divergence(p: ArrayLike, q: ArrayLike) -> Floats:
    """KL(p, q) = p ln(p / q) + (1 - p) ln((1 - p) / (1 - q)) between two chances of a good outcome, in nats."""
    return np.asarray(scipy.special.rel_entr(p, q) + scipy.special.rel_entr(np.subtract(1, p), np.subtract(1, q)))


def pinsker_bound(p: ArrayLike, q: ArrayLike) -> Floats:
    """Lemma 2: KL(p, q) >= 2 (p - q)^2, in nats."""
    return np.asarray(2 * np.subtract(p, q) ** 2)


def cross_entropy(p: ArrayLike, q: ArrayLike) -> Floats:
    """The cross-entropy -p ln q - (1 - p) ln(1 - q). It is KL(p, q) plus a term without q, so q = p minimises it."""
    return np.asarray(-scipy.special.xlogy(p, q) - scipy.special.xlogy(np.subtract(1, p), np.subtract(1, q)))


def martingale_bound(t: ArrayLike, *, step: float, delta: float) -> Floats:
    """Lemma 5: 2 c sqrt(t ln(6 ln t / delta)), where no martingale difference exceeds c, the `step`, in size.

    With probability 1 - delta their sum stays below this for all t >= 2.
    """
    fractions(delta=delta)
    at_least(2, t=t)
    rounds = np.asarray(t, dtype=float)
    return np.asarray(2 * step * np.sqrt(rounds * np.log(6 * np.log(rounds) / delta)))


def logarithm_time(c1: float, c2: float) -> float:
    """Lemma 6: any positive t from 4 c1 ln(4 c1 c2) on has t >= c1 ln(c2 t)."""
    at_least(1, c1=c1)
    positive(c2=c2)
    return 4 * c1 * math.log(4 * c1 * c2)


def arrival_time(*, mass: float, delta: float) -> float:
    """The round of Lemma 7, by which a ball has had enough arrivals: 256 / m^2 ln(768 / (m^2 delta)).

    From then on, with probability 1 - delta, at least m t / 2 cases have arrived in a ball of mass m. They
    need not have been accepted.
    """
    fractions(delta=delta)
    positive(mass=mass)
    return 256 / mass**2 * math.log(768 / (mass**2 * delta))


def settling_time(*, tau: float, mass: float, delta: float) -> float:
    """The round of Corollaries 1 and 2 and Lemma 8: 256 / k ln(768 / (k delta)), with k = (m (mu(tau) / 4 - 1/8))^2.

    From then on the shares of good outcomes obey `settled_shares`.
    """
    fractions(tau=tau)
    return arrival_time(mass=mass * float(scipy.special.expit(tau) / 4 - 1 / 8), delta=delta)


def settled_shares(tau: float) -> tuple[float, float]:
    """The least share of good outcomes in a good ball, 1/8 + 3 mu(tau) / 4; and the most in a bad one, at -tau."""
    fractions(tau=tau)
    return float(1 / 8 + 3 * scipy.special.expit(tau) / 4), float(1 / 8 + 3 * scipy.special.expit(-tau) / 4)
