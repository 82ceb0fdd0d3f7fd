"""Choosing the weighted sample of accepted cases that a large desk keeps in memory."""

import numpy as np
from numpy.random import Generator

from onesided.training.case_store import CaseStore
from onesided.training.status import Status
from onesided.utils.arrays import Flags, Floats

MOST = 400_000
"""A store is thinned once it holds this many cases that may leave it."""
_KEPT_SHARE = 0.75
_MOST_BAD_SHARE = 1 / 3
_SHUFFLED = 64
"""Each case changes places within this many, so that a pattern in the stream cannot fall in step with the sample."""


def may_leave(store: CaseStore, decided_before: int, presumed_until: float) -> Flags:
    """Mark the cases that a decision and its latest report describe in full, so that the ledger can give them back.

    Args:
        decided_before: How many cases the policy had decided before the ledger began.
        presumed_until: A silent case that was decided by then counts as presumed good as soon as it has left.
    """
    ordinary = (store["position"] > decided_before) & (store["key"] != "") & ~np.isnan(store["decided_at"])
    ordinary &= ~store["explored"] & np.isnan(store["heard_until"])
    ordinary &= np.isnan(store["requested"]) & ~store["resized"] & (store["share"] == 1) & (store["revaluation"] == 0)
    # The next list of open cases would call back those that were in the last.
    is_due_or_listed = store["decided_at"] <= np.fmax(store.book_at, presumed_until)
    ordinary &= ~(is_due_or_listed & (store["status"] == Status.PENDING))
    for rows, _, _ in store.signals.parts:
        ordinary[rows] = False
    return np.asarray(ordinary)


def thinned_weights(store: CaseStore, leaving: Flags, rng: Generator) -> Floats:
    """Draw a case-control sample of the rows that may be `leaving`. Returns each row's new weight, or 0 if it goes."""
    weight = store["weight"].copy()
    bad = leaving & (store["status"] == Status.BAD)
    others = leaving & ~bad
    room = round(_KEPT_SHARE * MOST)
    room_for_bad = max(round(_MOST_BAD_SHARE * room), room - int(others.sum()))
    room_for_others = room - min(int(bad.sum()), room_for_bad)
    weight[bad] = _sample(weight[bad], room_for_bad, rng)
    weight[others] = _sample(weight[others], room_for_others, rng)
    return weight


def _sample(weight: Floats, count: int, rng: Generator) -> Floats:
    """Keep `count` rows, each with a chance in proportion to its weight, and return their new weights.

    This is systematic sampling, so every stretch of time keeps its total weight. A row that is heavier than the others
    are about to become stays as it is.
    """
    if len(weight) <= count:
        return weight
    heaviest_first = np.sort(weight)[::-1]
    from_each_on = heaviest_first[::-1].cumsum()[::-1]
    steps = from_each_on[:count] / np.arange(count, 0, -1)
    step = steps[np.argmax(heaviest_first[:count] <= steps)]

    (light,) = (weight <= step).nonzero()
    light = light[(np.arange(len(light)) + _SHUFFLED * rng.random(len(light))).argsort()]
    steps_passed = np.floor(weight[light].cumsum() / step + rng.random())
    weight = weight.copy()
    weight[light] = step * np.diff(steps_passed, prepend=0)
    return weight
