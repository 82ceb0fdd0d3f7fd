"""Radii, covers, and what a Lipschitz model can do within one ball."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from onesided.theory.ranges import fractions, positive
from onesided.utils.arrays import Integers


def printed_radius(*, tau: float, lipschitz: float) -> float:
    """The radius as the paper prints it: R = tau^2 / (128 L).

    >>> printed_radius(tau=0.5, lipschitz=1)
    0.001953125
    """
    fractions(tau=tau)
    positive(lipschitz=lipschitz)
    return tau**2 / (128 * lipschitz)


def repaired_radius(*, tau: float, lipschitz: float) -> float:
    """The repaired radius R = tau / (2 L). The constant fit needs only R < 2 tau / L, and the exact fit R < tau / L."""
    fractions(tau=tau)
    positive(lipschitz=lipschitz)
    return tau / (2 * lipschitz)


def disjoint_cover(points: ArrayLike, radius: float) -> Integers:
    """Assign each point to a cell. A cell is a closed ball around a point, less the cells before it.

    Balls have `radius`, so cells have a diameter of at most twice that: the theorem passes R / 2.

    >>> disjoint_cover([0.0, 0.4, 0.8, 3.0], radius=0.5).tolist()
    [0, 0, 1, 2]
    """
    positive(radius=radius)
    rows = np.asarray(points, dtype=float)
    rows = rows[:, None] if rows.ndim == 1 else rows
    tree = scipy.spatial.KDTree(rows)
    cell = np.full(len(rows), -1)
    count = 0
    for i, centre in enumerate(rows):
        if cell[i] < 0:
            near = np.array(tree.query_ball_point(centre, radius))
            cell[near[cell[near] < 0]] = count
            count = count + 1
    return cell


def least_mass(points: ArrayLike, radius: float) -> float:
    """The mass m: the smallest share of the points that one cell of their `disjoint_cover` holds."""
    cell = disjoint_cover(points, radius)
    return float(np.bincount(cell).min() / len(cell))


def lipschitz_verdict(
    accepted: float, good: float, weight: float, *, lipschitz: float, radius: float, break_even: float = 0.5
) -> bool | None:
    """Whether the exact Lipschitz fit accepts, where the counts alone settle it; else None.

    It accepts if D + (1 - p*) W >= A mu(b + L R), and rejects if D + (1 - p*) W < A mu(b - L R).
    """
    fractions(break_even=break_even)
    support = good + (1 - break_even) * weight
    threshold = scipy.special.logit(break_even)
    reach = lipschitz * radius
    if support >= accepted * scipy.special.expit(threshold + reach):
        return True
    return False if support < accepted * scipy.special.expit(threshold - reach) else None
