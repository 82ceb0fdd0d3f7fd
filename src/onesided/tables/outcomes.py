"""Which rows of a table ended well, which badly, and which have no outcome."""

from typing import Any

import polars as pl

from onesided._base.arrays import Floats
from onesided._base.errors import InputError, listed
from onesided.options.groups import Outcome
from onesided.tables.columns import texts_in
from onesided.tables.habits import Habits
from onesided.tables.spelling.labels import find, fold
from onesided.tables.spelling.survey import has_value


def outcomes_in(table: pl.DataFrame, options: Outcome) -> tuple[Floats, str]:
    """1 for good, 0 for bad and NaN for no outcome; and that reading in words.

    Among more than two values, none is taken for bad by omission.

    >>> table = pl.DataFrame({"status": ["paid", "lost", None]})
    >>> outcomes_in(table, Outcome(target="status", good="paid"))
    (array([ 1.,  0., nan]), "good is 'paid' (1) and bad is 'lost' (1)")
    """
    target = options.target
    if target is None:
        raise InputError(f"Name the column that holds the outcome with --target: {listed(table.columns)}.")
    target = find(target, table.columns)
    cells = pl.Series(Habits().respelled(target, texts_in(target, table[target]))[0], dtype=pl.String).replace("", None)
    tally = cells.drop_nulls().alias("value").value_counts().sort(["count", "value"], descending=[True, False])
    counts: dict[str, int] = dict(tally.iter_rows())
    if not counts:
        raise InputError(f"Column {target!r} is empty: no row has an outcome.")
    if not options.good:
        raise InputError(f"Say which value of {target!r} is good with --good. It holds {_tally(counts)}.")

    good = {_find(value, "--good", table[target], counts) for value in options.good}
    bad = {_find(value, "--bad", table[target], counts) for value in options.bad}
    if both := good & bad:
        raise InputError(f"{listed(sorted(both))} is given as both --good and --bad.")
    spelled = pl.Series(list(counts))
    for blank in set(spelled.filter(~has_value(spelled))) - good - bad:
        if blank.lower() != "none":  # As a status, "None" may well mean that nothing went wrong.
            del counts[blank]
    left = {value: count for value, count in counts.items() if value not in good | bad}
    if left and len(counts) > 2:
        raise InputError(
            f"Column {target!r} has {len(counts):,} values: {_tally(counts)}. Name each with --good or --bad; "
            f"not yet named: {listed(left)}. If a value means that the case is still open, empty those cells."
        )
    if good == counts.keys():
        raise InputError(f"Column {target!r} has one class only, {_tally(counts)}: both good and bad are needed.")
    labels = cells.replace_strict({value: float(value in good) for value in counts}, default=None)
    goods, bads = (_tally({v: n for v, n in counts.items() if (v in good) == wanted}) for wanted in (True, False))
    return labels.to_numpy(), f"good is {goods} and bad is {bads}"


def _find(value: Any, flag: str, column: pl.Series, counts: dict[str, int]) -> str:
    """The target's own spelling of `value`. Flags give text, also for a target of numbers or booleans."""
    (text,) = texts_in(flag, [value])
    spellings = [text]
    if column.dtype != pl.String:
        number = pl.Series([text.lower()]).replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
        spellings += texts_in(flag, number)
        spellings += [{"1": "true", "0": "false"}.get(spellings[-1], "")]
    known = {fold(found): found for found in counts}
    for spelling in map(fold, spellings):
        if spelling in known:
            return known[spelling]
    raise InputError(f"{flag} {text!r} never occurs in column {column.name!r}. It holds {_tally(counts)}.")


def _tally(counts: dict[str, int], most: int = 12) -> str:
    shown = [f"{value!r} ({count:,})" for value, count in list(counts.items())[:most]]
    return ", ".join(shown + ["..."] * (len(counts) > most))
