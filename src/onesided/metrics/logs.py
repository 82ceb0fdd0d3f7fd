"""Books of decisions that come from a user or from a desk's ledger, and not from a replay."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from onesided.io.parsing.columns import as_series, named_columns, numbers_in
from onesided.utils.errors import InputError, listed

_BOOLEAN_COLUMNS = ("accept", "good", "recorded")


def latest(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep the last row of each id."""
    return rows.unique("id", keep="last", maintain_order=True)


def in_force(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep the decision in force for each case of a desk: the latest that is not a shadow decision."""
    return latest(rows.filter(pl.col("kind") != "shadow"))


def beside_records(rows: pl.DataFrame) -> pl.DataFrame:
    """Join a desk's shadow decisions to the decisions made elsewhere on the same ids, as the column `recorded`."""
    shadow, theirs = (latest(rows.filter(kind=kind)) for kind in ("shadow", "record"))
    return shadow.join(theirs.select("id", recorded="accept"), on="id", maintain_order="left")


def as_book(data: Any, needed: Sequence[str]) -> pl.DataFrame:
    """Read the `needed` columns of any frame. Boolean columns may hold 0 and 1, and `good` may be empty."""
    columns = named_columns(data)
    missing = [name for name in needed if name not in columns]
    if missing:
        raise InputError(f"The book lacks the column {listed(missing)}.")
    series = []
    for name in needed:
        column = as_series(name, columns[name])
        if name in ("p_good", "p_accept"):
            column = pl.Series(name, numbers_in(name, column))
        if name in _BOOLEAN_COLUMNS:
            column = pl.Series(name, numbers_in(name, column), nan_to_null=True)
            if not column.drop_nulls().is_in([0.0, 1.0]).all() or (name != "good" and column.has_nulls()):
                raise InputError(f"The book's column {name!r} must hold True and False, or 1 and 0.")
        series.append(column.cast(pl.Boolean) if name in _BOOLEAN_COLUMNS else column)
    return pl.DataFrame(series)
