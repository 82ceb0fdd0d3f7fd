"""Reject inference from the random audit: how many good cases are being turned away."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onesided.data.cases import Cases
from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import fold
from onesided.metrics.intervals import share_interval
from onesided.metrics.logs import as_book
from onesided.utils.arrays import Integers


def draws_by(cases: Cases, column: str | None) -> Integers | None:
    """Number the customers in `column`, if the audit draws once for each."""
    if column is None:
        return None
    customers = [fold(text) for text in texts_in(column, cases.column(column).tolist())]
    return np.unique(customers, return_inverse=True)[1]


class TurnedAway(NamedTuple):
    """The estimated number of good cases among the `rejected` ones that could have been audited, with a 95% interval.

    `estimate` is None until an audited case has an outcome. Of the `no_chance` cases nothing is known.
    """

    estimate: float | None
    low: float
    high: float
    rejected: int
    audited: int
    pending: int
    no_chance: int

    def __str__(self) -> str:
        if self.estimate is None:
            said = f"No audited case has an outcome yet, so nothing is known of {self.rejected:,} rejected cases."
        else:
            said = (
                f"By {self.audited:,} audited cases, about {self.estimate:,.0f} of {self.rejected:,} rejected cases "
                f"were good ({self.low:,.0f} to {self.high:,.0f})."
            )
        if self.pending:
            said += f" {self.pending:,} more are pending; if bad outcomes come first, this is too low."
        if self.no_chance:
            said += f" Another {self.no_chance:,} had no chance of acceptance, and nothing is known of those."
        return said


def good_turned_away(book: Any, *, by: str | None = None) -> TurnedAway:
    """Estimate how many rejected cases were good (reject inference), from the cases that were accepted by lot.

    Args:
        book: A frame of decisions, as from `Decisions.to_frame()`, with a column `good` that is empty where unknown.
        by: Its column of customers, if the policy has `audit_by`. One customer's cases are then one draw.
    """
    frame = as_book(book, ["accept", "p_accept", "settled_by", "good", *([by] if by else [])])
    rejected = frame.filter(~pl.col("accept"))
    audit = frame.filter(pl.col("accept"), (pl.col("settled_by") == "audit") | (pl.col("p_accept") < 1))
    no_chance = int((rejected["p_accept"] == 0).sum())
    ended = audit.drop_nulls("good")
    count = len(rejected) - no_chance
    pending = len(audit) - len(ended)
    if not len(ended):
        return TurnedAway(None, 0, count, count, 0, pending, no_chance)

    chance = ended["p_accept"].to_numpy()
    good = ended["good"].to_numpy()
    # Inverse propensity weights: an audited case stands for more rejected ones where the audit rate was lower.
    weight = (1 - chance) / chance if (chance < 1).all() else np.ones(len(good))
    share = float(weight @ good / weight.sum())
    draw = np.arange(len(good)) if by is None else ended[by].rank("dense").fill_null(0).to_numpy()
    draws = np.bincount(draw, weight)
    size = draws.sum() ** 2 / (draws**2).sum()  # Effective sample size, as if a customer's cases all ended alike.
    size = 1 / (1 / size + len(good) / size / max(count, 1))  # Add the rejected cases' own sampling variance.
    _, low, high = share_interval(share * size, size) or (0, 0, 1)
    return TurnedAway(share * count, low * count, high * count, count, len(ended), pending, no_chance)
