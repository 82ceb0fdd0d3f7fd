"""Finding a table's columns by the words in their names."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from onesided.io.parsing.labels import fold, words_of
from onesided.io.reading import Table

_ELSEWHERE = re.compile(r"\b(prev|previous|prior|past|history|ever|file|first|birth|employment|job|account)\b")


def is_about_the_case(name: str) -> bool:
    """Whether no word of a column's name points to something else, as in "prior default" or "account opened"."""
    return not _ELSEWHERE.search(words_of(name))


def columns_of_kind(table: Table, kind: str) -> list[str]:
    return [name for name, found in table.found.kinds.items() if found == kind and name not in table.found.faults]


def column_called(table: Table, name: str | None) -> pl.Series | None:
    return next((column for each, column in table.found.columns.items() if fold(each) == fold(name or "")), None)


def best_named(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """Return the names whose words match the earliest pattern that any of them matches.

    >>> best_named(["loanAmount", "fee_amount", "Amount"], ["^funded amount$", "^loan amount$", "^amount$"])
    ['loanAmount']
    """
    words = {name: words_of(name) for name in names}
    for pattern in patterns:
        matching = [name for name in words if re.search(pattern, words[name])]
        if matching:
            return matching
    return []
