"""Which cases of a desk's export are presumed good. A thinned desk has no row on that for most of them."""

from typing import NamedTuple

import polars as pl

from onesided.engine.view import PolicyView
from onesided.io.parsing.columns import MICROSECONDS_A_DAY, as_times
from onesided.options.times import in_days


class Presumption(NamedTuple):
    """What decides whether a silent case is presumed good. Times are in days.

    Attributes:
        until: The time of the last decisions that are old enough.
        still_open: The ids of those that the store has as pending all the same, such as ones that a book left out.
    """

    until: float
    good_after: float
    still_open: list[str]

    @classmethod
    def of(cls, view: PolicyView) -> "Presumption":
        store = view.store
        until = view.presumed_until
        return cls(until, in_days(view.options.good_after), store["key"][store.pending_since(until)].tolist())

    def applied_to(self, export: pl.DataFrame) -> pl.DataFrame:
        """Bring the columns `report` and `known_at` up to date."""
        real = pl.col("kind") != "shadow"
        undone_in = pl.col("entry").filter(pl.col("kind") == "reversal", ~pl.col("accept")).max().fill_null(0)
        accepts = real & pl.col("accept") & (pl.col("entry") > undone_in)
        accepted_at = pl.col("at").filter(accepts).first().over("id").dt.epoch("us") / MICROSECONDS_A_DAY
        is_accepted = pl.col("accept").filter(real).last().over("id")
        is_silent = is_accepted & pl.col("good").is_null() & pl.col("report").ne_missing("withdrawal")
        is_presumed = is_silent & (accepted_at <= self.until) & ~pl.col("id").is_in(self.still_open)
        export = export.with_columns(presumed_at=pl.when(is_presumed).then(as_times(accepted_at + self.good_after)))

        is_presumed = pl.col("presumed_at").is_not_null()
        was_presumed = pl.col("report").eq_missing("presumed")
        otherwise = pl.when(was_presumed).then(pl.lit("unpresumed")).otherwise("report")
        return export.with_columns(
            report=pl.when(is_presumed).then(pl.lit("presumed")).otherwise(otherwise),
            known_at=pl.when(is_presumed | was_presumed).then("presumed_at").otherwise("known_at"),
        ).drop("presumed_at")
