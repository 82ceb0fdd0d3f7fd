"""Guessing a table's id, its outcome, and what each status means. What is in doubt is left out."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import fold, names_an_id, words_of
from onesided.io.parsing.survey import NO_VALUE
from onesided.io.reading import Table
from onesided.studies.starter.names import column_called, is_about_the_case
from onesided.utils.arrays import Flags

MAX_STATUSES = 12
VERDICTS = {
    "good": r"good|paid|repaid|settled|legit|legitimate|genuine|succeeded|captured",
    "bad": r"bad|lost|loss|unpaid|default(ed)?|fraud(ulent)?|disputed?|charged? ?(off|back)|writ(e|ten) ?off",
    "open": r"open|current|active|pending|late|grace|issued",
}
_OPPOSITE = {"good": "bad", "bad": "good"}
_ANSWERS = {"1": True, "true": True, "yes": True, "y": True, "0": False, "false": False, "no": False, "n": False}
_TARGET_NAME = re.compile(r"^(y|target|label|outcome|class)$")
_STATUS_NAME = re.compile(r"\b(status|outcome|result|target|label)\b")


def id_column(table: Table, _: Mapping[str, Any]) -> dict[str, Any]:
    """Find a column in which each row has its own value, and which is named as an id or holds text without spaces."""
    readable = [column for name, column in table.found.columns.items() if name not in table.found.faults]
    unique = [column for column in readable if not column.null_count() and column.is_unique().all()]
    named = [column for column in unique if names_an_id(column.name)]
    codes = [column for column in unique if column.dtype == pl.String and column.str.contains(r"^\S*\d\S*$").all()]
    found = named + codes
    return {"id": found[0].name} if found else {}


def outcome(table: Table, options: Mapping[str, Any]) -> dict[str, Any]:
    """Guess `target`, and which of its values are `good`, `bad` and `open`."""
    scores = {name: _target_score(column) for name, column in table.found.columns.items()}
    best = [name for name, score in scores.items() if score == max(scores.values()) > 1]
    found: dict[str, Any] = {"target": best[0]} if len(best) == 1 else {}
    target = column_called(table, options.get("target") or found.get("target"))
    if target is not None and not options.keys() & VERDICTS.keys():
        found |= _meanings(target)
    return found


def statuses_in(column: pl.Series) -> list[str]:
    """List a column's distinct values as text, without those that stand for an empty cell."""
    values = texts_in(column.name, column.drop_nulls().unique().sort())
    return [value for value in values if value and fold(value) not in NO_VALUE - {"none"}]


def rows_that_are(verdict: str, table: Table, options: Mapping[str, Any]) -> Flags:
    """Mark the rows whose status the options call "good", "bad" or "open"."""
    target = column_called(table, options.get("target"))
    if target is None:
        return np.zeros(len(table.frame), dtype=bool)
    named = options.get(verdict, [])
    values = texts_in(target.name, list(named) if isinstance(named, list | tuple) else [named])
    return np.isin(list(map(fold, texts_in(target.name, target))), list(map(fold, values)))


def _verdict(text: str) -> str | None:
    """Say whether a status or a column's name means "good", "bad" or "open", or return None if that is unclear.

    >>> [_verdict(text) for text in ("Fully Paid", "not_fully_paid", "Does not qualify. Status:Default", "paid late")]
    ['good', 'bad', 'bad', None]
    """
    words = words_of(text.rpartition(":")[2])
    found = [verdict for verdict, pattern in VERDICTS.items() if re.search(rf"\b({pattern})\b", words)]
    if len(found) != 1 or re.search(r"\b(part|partly|partial|partially|less|won)\b", words):
        return None
    return _OPPOSITE.get(found[0]) if re.search(r"\b(no|not|non|never)\b", words) else found[0]


def _meanings(column: pl.Series) -> dict[str, list[str]]:
    """Sort a target's values into good, bad and open. It is empty unless some are bad, and others good or empty."""
    values = statuses_in(column) if column.n_unique() <= MAX_STATUSES else []
    verdicts = {value: _verdict(value) for value in values}
    yes = _verdict(column.name)
    if yes in _OPPOSITE and all(fold(value) in _ANSWERS for value in values):
        verdicts = {value: yes if _ANSWERS[fold(value)] else _OPPOSITE[yes] for value in values}
    found = {key: [value for value in values if verdicts[value] == key] for key in VERDICTS}
    only_bad_is_reported = found["bad"] == values and column.null_count() > 0
    if not found["bad"] or not (found["good"] or only_bad_is_reported):
        return {}
    return {key: named for key, named in found.items() if named}


def _target_score(column: pl.Series) -> int:
    """Weigh the signs that a column is the outcome. A score of 1 is too little to go by."""
    words = words_of(column.name)
    if not 1 < column.n_unique() <= MAX_STATUSES or not is_about_the_case(column.name) or "last" in words.split():
        return 0
    meanings = _meanings(column)
    by_values = 2 * bool(meanings) + ("good" in meanings)
    by_name = 3 if _TARGET_NAME.search(words) else bool(_STATUS_NAME.search(words))
    return by_values + by_name
