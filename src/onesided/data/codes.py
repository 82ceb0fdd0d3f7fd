"""A word in a column of numbers that are codes, such as "other" among the purposes 1, 2 and 7."""

import re
from collections.abc import Mapping

import numpy as np

from onesided.data.sample import Sample
from onesided.parsing.columns import Column, parsed
from onesided.parsing.typed import Expectations, Typed
from onesided.utils.errors import RowError, notify

_MIN_CASES, _MIN_CODES, _MAX_CODES = 100, 3, 15


def holds_codes(seen: Sample, name: str) -> bool:
    """Whether the cases so far had only a few whole numbers in this column, which do not count up from 0."""
    parts = [cases.column(name) for cases, _ in seen.parts if cases.schema.kind.get(name) == "number"]
    cells = np.concatenate([[], *parts])
    codes = np.unique(cells := cells[~np.isnan(cells)])
    few = len(cells) >= _MIN_CASES and _MIN_CODES <= len(codes) <= _MAX_CODES
    return few and not (codes % 1).any() and codes[:_MIN_CODES].tolist() != list(range(_MIN_CODES))


def parsed_among_codes(columns: Mapping[str, Column], expected: Expectations, seen: Sample) -> Typed:
    """As `parsed`, but a word among codes is a category that the model has not seen, and so reads as empty."""
    try:
        return parsed(columns, expected)
    except RowError as error:
        name, rows = str(error.column), set(error.rows)
        cells = list(columns[name])
        if not holds_codes(seen, name) or any(re.search(r"\d", str(cells[row])) for row in rows):
            raise
        notify(
            f"Column {name!r} has had only numeric codes, and now has {error.value!r}. The model and the rules read "
            "that as empty. For a category of its own, read the history with that column as text."
        )
        emptied = [None if row in rows else cell for row, cell in enumerate(cells)]
        return parsed_among_codes({**columns, name: emptied}, expected, seen)
