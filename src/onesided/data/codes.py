"""Words in a column of numbers that are codes, such as "other" among the purposes 1, 2 and 7.

Such a column counts as numbers until its first word. From then on it holds categories, and its schema calls it `coded`.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onesided.data.sample import Sample
from onesided.io.parsing.columns import EXACT_BELOW, Column, as_floats, as_series, parsed, texts_in
from onesided.io.parsing.labels import names_an_id
from onesided.io.parsing.numbers import like_a_number
from onesided.io.parsing.survey import TRUTH, has_value, names_an_amount
from onesided.io.parsing.typed import Expectations, Style
from onesided.utils.arrays import Floats

_MAX_CODES, _MIN_CASES_A_CODE = 30, 3
_FLAGS = TRUTH | {"t": True, "f": False, "y": True, "n": False, "yes": True, "no": False}


class Codes(NamedTuple):
    """Tells which columns of numbers hold codes, from the cases `seen` so far and from how the options use them."""

    seen: Sample = Sample()
    is_amount: Callable[[str], bool] = lambda name: False

    def takes_words(self, name: str, style: Style) -> bool:
        if style.unit or names_an_amount(name) or self.is_amount(name) or self.is_flag(name):
            return False
        cells = self._cells(name)
        distinct = np.unique(cells)
        if (distinct % 1).any():
            return False
        few = 0 < len(distinct) <= min(_MAX_CODES, len(cells) / _MIN_CASES_A_CODE)
        return few or style.codes or names_an_id(name) or bool((abs(distinct) >= EXACT_BELOW).any())

    def is_flag(self, name: str) -> bool:
        cells = self._cells(name)
        return len(cells) > 0 and bool(np.isin(cells, (0, 1)).all())

    def _cells(self, name: str) -> Floats:
        parts = [cases.column(name) for cases, _ in self.seen.parts if cases.schema.kind.get(name) == "number"]
        cells = np.concatenate([[], *parts])
        return np.asarray(cells[~np.isnan(cells)])


def typed_as_codes(columns: Mapping[str, Column]) -> list[str]:
    """The columns of digits that a frame holds as text, though it holds other columns as numbers."""
    series = [as_series(name, column) for name, column in columns.items()]
    if not any(each.dtype.is_numeric() for each in series):
        return []
    return [each.name for each in series if each.dtype == pl.String and each.str.contains(r"^\d*$").all()]


def as_flags(name: str, column: Column) -> list[Any]:
    """Write the words for yes and no as truth values."""
    return [_FLAGS.get(text.lower(), cell) for text, cell in zip(texts_in(name, column), column, strict=True)]


def words_in(name: str, column: Column) -> set[str]:
    """The filled cells that no float can stand for: words, and whole numbers that are too long."""
    distinct = pl.Series(list(set(texts_in(name, column))), dtype=pl.String)
    filled = distinct.filter(has_value(distinct))
    too_long = filled.str.contains(r"^-?\d{16,}$")
    return {text for text, long in zip(filled, too_long, strict=True) if long or not like_a_number(text)}


def without_words(name: str, column: Column, words: Collection[str]) -> tuple[list[Any], list[str]]:
    """Split a column into its other cells and its `words`. Each is empty where the other is not."""
    texts = texts_in(name, column)
    others = [None if text in words else cell for text, cell in zip(texts, column, strict=True)]
    return others, [text if text in words else "" for text in texts]


def coded_cells(name: str, column: Column, expected: Expectations) -> list[str]:
    """The cells of a `coded` column. Its numbers are read as they were before its first word."""
    others, words = without_words(name, column, words_in(name, column))
    numbers = as_floats(parsed({name: others}, replace(expected, kinds={name: "number"})).columns[name])
    return [word or number for word, number in zip(words, texts_in(name, numbers.tolist()), strict=True)]


def with_words_apart(columns: Mapping[str, Column], kinds: Mapping[str, str]) -> dict[str, Column]:
    """Give the words in each column of numbers a column of their own. That suits signals, which no rule reads."""
    split = dict(columns)
    for name, column in columns.items():
        kind = kinds.get(name, "empty")
        if kind in ("text", "date") or as_series(name, column).dtype != pl.String:
            continue
        words = {word for word in words_in(name, column) if word.lower() not in _FLAGS}
        numbers, apart = without_words(name, column, words)
        mostly_numbers = sum(map(like_a_number, texts_in(name, numbers))) > sum(map(bool, apart))
        if words and (kind == "number" or mostly_numbers):
            split[name] = numbers
            split[f"{name} (word)"] = apart
    return split
