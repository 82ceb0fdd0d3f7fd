"""Which rows of a table ended well, which badly, and which have no outcome."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onesided.data.formats import ColumnFormats
from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import find, fold
from onesided.io.parsing.survey import has_value
from onesided.options.groups import TargetOptions
from onesided.utils.arrays import Flags, Floats
from onesided.utils.errors import InputError, listed


class Outcomes(NamedTuple):
    """Labels (1 good, 0 bad, NaN no outcome), a description of that coding, and masks of open and empty rows."""

    labels: Floats
    reading: str
    still_open: Flags
    empty: Flags


def outcomes_in(table: pl.DataFrame, options: TargetOptions, *, silence_is_good: bool = False) -> Outcomes:
    """Read the target column as labels. If it has more than two values, each must be named good, bad or open.

    >>> table = pl.DataFrame({"status": ["paid", "lost", None]})
    >>> outcomes_in(table, TargetOptions(target="status", good="paid"))[:2]
    (array([ 1.,  0., nan]), "good is 'paid' (1) and bad is 'lost' (1)")
    """
    target = options.target
    if target is None:
        raise InputError(f"Name the column that holds the outcome with --target: {listed(table.columns)}.")
    target = find(target, table.columns)
    texts, _ = ColumnFormats().respelled(target, texts_in(target, table[target]), history=True)
    cells = pl.Series(texts, dtype=pl.String).replace("", None)
    tally = cells.drop_nulls().alias("value").value_counts().sort(["count", "value"], descending=[True, False])
    counts: dict[str, int] = dict(tally.iter_rows())
    if not counts:
        raise InputError(f"Column {target!r} is empty: no row has an outcome.")
    if not (options.good or (silence_is_good and options.bad)):
        what = "bad with --bad" if silence_is_good else "good with --good"
        raise InputError(f"Say which value of {target!r} is {what}. It holds {_tally(counts)}.")

    found = {
        name: {value: _find(value, table[target], counts) for value in getattr(options, name)}
        for name in ("good", "bad", "open")
    }
    good, bad, still_open = (set(filter(None, spelled.values())) for spelled in found.values())
    unnamed = has_value(pl.Series(list(counts.keys() - good - bad - still_open), dtype=pl.String)).any()
    for name, spelled in found.items():
        # A named status may not have occurred yet. But if the column has an unnamed one, this is likely a typo.
        for value in (value for value in spelled if not spelled[value] and (unnamed or name == "good")):
            raise InputError(f"--{name} {str(value)!r} never occurs in column {target!r}. It holds {_tally(counts)}.")
    both = (good & bad) | (still_open & (good | bad))
    if both:
        raise InputError(f"{listed(sorted(both))} is given for more than one of --good, --bad and --open.")
    values = pl.Series(list(counts))
    blanks = set(values.filter(~has_value(values))) - good - bad
    # As a status, "None" may well mean that nothing went wrong.
    counts = {v: n for v, n in counts.items() if v not in still_open and (v not in blanks or v.lower() == "none")}
    left = {value: count for value, count in counts.items() if value not in good | bad}
    if left and (len(counts) > 2 or not good):
        raise InputError(
            f"Column {target!r} has {len(counts):,} values: {_tally(counts)}. Name each with --good or --bad, or with "
            f"--open if it means no outcome yet; not yet named: {listed(left)}."
        )
    labels = cells.replace_strict({value: float(value in good) for value in counts}, default=None).to_numpy()
    is_open = cells.is_in(list(still_open)).fill_null(False).to_numpy()
    empty = np.isnan(labels) & ~is_open
    if silence_is_good and not good:  # A status such as "settled" then says no more than an empty cell does.
        empty |= is_open
        is_open = np.zeros_like(is_open)
    if silence_is_good and empty.any():
        labels = np.where(empty, 1, labels)
        good = good | {""}
        counts = counts | {"": int(empty.sum())}
    if good == counts.keys() or not good:
        raise InputError(f"Column {target!r} has one class only, {_tally(counts)}: both good and bad are needed.")
    goods, bads = (_tally({v: n for v, n in counts.items() if (v in good) == wanted}) for wanted in (True, False))
    return Outcomes(labels, f"good is {goods} and bad is {bads}", is_open, empty)


def _find(value: Any, column: pl.Series, counts: dict[str, int]) -> str | None:
    """Find `value` as the target column spells it. Flags give text, even for a target of numbers or booleans."""
    (text,) = texts_in(column.name, [value])
    spellings = [text]
    if column.dtype != pl.String:
        number = pl.Series([text.lower()]).replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
        spellings += texts_in(column.name, number)
        spellings += [{"1": "true", "0": "false"}.get(spellings[-1], "")]
    known = {fold(found): found for found in counts}
    return next((known[spelling] for spelling in map(fold, spellings) if spelling in known), None)


def _tally(counts: dict[str, int], max_shown: int = 12) -> str:
    shown = [f"{repr(value) if value else 'no report'} ({n:,})" for value, n in list(counts.items())[:max_shown]]
    return ", ".join(shown + ["..."] * (len(counts) > max_shown))
