"""Merging like rows of a large desk's book, so that its report needs no more memory than a smaller desk's.

Rows are merged only with others of the same day, route and status, and their money is averaged. So every count and
every sum of money stays exact. The cells and the score are those of one of them, picked at random.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onesided.engine.view import PolicyView
from onesided.training import thinning
from onesided.training.status import Status

_ALIKE = ("accept", "status", "by_rule", "barred", "erased", "stage")
_MONEY = ("gain", "loss", "amount", "profit")
_KINDS = 4
"""The rows that a book may have are divided by this, to give those of each kind: bad, other accepts, and declines."""


class Merging(NamedTuple):
    """How many cases of each kind make one row, and the times across which none are merged."""

    bad: int
    accepted: int
    declined: int
    limits: Sequence[float]

    @classmethod
    def of(cls, view: PolicyView, limits: Sequence[float]) -> "Merging | None":
        """Only a desk that has thinned its store merges rows."""
        if not view.store.absent:
            return None
        totals = view.totals
        counts = (totals[Status.BAD], totals.sum(), view.store.decided - totals.sum())
        bad, accepted, declined = (int(max(count, 0) * _KINDS // thinning.MOST) + 1 for count in counts)
        return cls(bad, accepted, declined, sorted(limits))

    def merged(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """Merge the rows of a book's columns. Those that the pilot or an underwriter has a part in stay as they are."""
        rows = np.arange(len(columns["at"]))
        alone = columns["explored"] | columns["referred"] | columns["overridden"] | (columns["share"] != 1)
        alone |= (columns["evidence"] != 1) | ~np.isnan(columns["left_out_since"])
        alone |= columns["accept"] & (columns["p_accept"] < 1)
        strata = {
            **{name: columns[name] for name in _ALIKE if name in columns},
            "day": np.floor(columns["at"]),
            "period": np.searchsorted(self.limits, columns["at"], side="right"),
            "had_a_chance": columns["p_accept"] > 0,
            "unscored": np.isnan(columns["p_good"]),
            "alone": np.where(alone, rows, -1),
        }
        size = np.where(columns["accept"], self.accepted, self.declined)
        size[columns["status"] == Status.BAD] = self.bad
        money = {name: columns[name] for name in _MONEY if name in columns}
        draw = np.random.default_rng(len(rows)).random(len(rows))
        groups = (
            pl.DataFrame({**strata, **money, "row": rows, "size": size, "score": columns["estimate"], "draw": draw})
            .sort("score", maintain_order=True)
            .group_by(*strata, (pl.int_range(pl.len()).over(*strata) // pl.col("size")).alias("group"))
            .agg(pl.col("row").sort_by("draw").first(), pl.col(*money).mean(), merged=pl.len())
            .sort("row")
        )
        picked = {name: values[groups["row"].to_numpy()] for name, values in columns.items()}
        count = groups["merged"].to_numpy().astype(np.int64)
        return picked | {name: groups[name].to_numpy() for name in money} | {"merged": count, "weight": 1.0 * count}
