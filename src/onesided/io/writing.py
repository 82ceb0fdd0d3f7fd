"""CSV in which users' text stays text in a spreadsheet, and reads back as it was."""

import polars as pl

_ACTIVE = r"'*\s*[-=+@]|'*[\t\r]"
"""A spreadsheet would run a cell that starts so. Apostrophes in front count too, so that escaping can be undone."""


def to_csv(frame: pl.DataFrame) -> str:
    """Text that could be taken for a formula gets an apostrophe in front. Numbers stay numbers.

    >>> print(to_csv(pl.DataFrame({"id": ["=1+1"], "profit": [-5]})), end="")
    id,profit
    '=1+1,-5
    """
    columns = [_escaped(c.cast(pl.String)) if c.dtype in (pl.String, pl.Categorical, pl.Enum) else c for c in frame]
    names = _escaped(pl.Series(frame.columns, dtype=pl.String))
    safe = pl.DataFrame([column.alias(name) for column, name in zip(columns, names, strict=True)])
    # Readers drop the spaces around a cell, unless it is quoted.
    padded = any(column.str.contains(r"^\s|\s$").any() for column in columns if column.dtype == pl.String)
    return safe.write_csv(quote_style="non_numeric" if padded else "necessary")


def unescaped(cells: pl.Series) -> pl.Series:
    """Undoes `to_csv`, and the `="000417"` by which exports keep Excel from dropping zeros."""
    if not (cells.str.starts_with("'") | cells.str.starts_with("=")).any():
        return cells
    return cells.str.replace(r'^="(.*)"$', "${1}").str.replace(rf"^'({_ACTIVE})", "${1}")


def _escaped(cells: pl.Series) -> pl.Series:
    return cells.str.replace(rf"^({_ACTIVE})", "'${1}")
