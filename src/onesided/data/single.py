"""Reading one dict quickly. It only repeats what `intake` has done before, and leaves all else to that."""

import datetime as dt
import math
import re
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from onesided.data.cases import Cases, Schema
from onesided.data.formats import ColumnFormats
from onesided.io.parsing.columns import EXACT_BELOW, all_plain, days_in, texts_in
from onesided.io.parsing.labels import respelled

_MAX_REMEMBERED = 4096
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_LACKING = object()


class UnusualError(Exception):
    """The quick path cannot be sure to do what the general one would, so that one must take the case."""


class DictReader:
    """Reads a dict whose keys `intake` has taken before, and whose cells would teach the formats nothing new."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._formats = ColumnFormats()
        self._keys: dict[tuple[Any, ...], tuple[list[Any], list[Any]]] = {}
        self._spellings: list[dict[Any, str]] = [{} for _ in schema.textual]
        self._others = [(j, name) for name, j in schema.numeric.items() if schema.kind[name] != "number"]

    def admit(self, case: dict[Any, Any]) -> None:
        """Take note that `intake` has accepted a dict with these keys, and has given any notice about them."""
        if tuple(case) not in self._keys and len(self._keys) < _MAX_REMEMBERED:
            key_of = dict(zip(respelled(list(map(str, case)), self.schema.names), case, strict=True))
            numbers, texts = (
                [key_of.get(n, _LACKING) for n in names] for names in (self.schema.numeric, self.schema.textual)
            )
            self._keys[tuple(case)] = numbers, texts

    def read(self, case: dict[Any, Any], formats: ColumnFormats) -> Cases:
        keys = self._keys.get(tuple(case))
        if keys is None:
            raise UnusualError
        if formats is not self._formats:
            self._formats = formats
            self._spellings = [{} for _ in self._spellings]
        numbers = list(map(case.get, keys[0]))
        texts = list(map(case.get, keys[1]))
        for j, name in self._others:
            cell = numbers[j]
            if cell is not None:
                if self.schema.kind[name] == "empty":
                    raise UnusualError
                numbers[j] = day_of(cell) if type(cell) is dt.date else _day_of_cell(cell)
        if not all_plain([numbers]) or np.count_nonzero(abs(row := np.array([numbers], dtype=float)) >= EXACT_BELOW):
            raise UnusualError
        try:
            spelt = list(map(dict.__getitem__, self._spellings, texts))
        except (KeyError, TypeError):
            spelt = list(map(self._spelt, self.schema.textual, self._spellings, texts))
        return Cases(self.schema, row, np.array([spelt], dtype=object))

    def _spelt(self, name: str, known: dict[Any, str], cell: Any) -> str:
        if name in self.schema.coded and type(cell) is not int:
            raise UnusualError
        lasting = type(cell) is str or cell is None  # Other types have equal values that are spelt apart: 1 and True.
        if lasting and cell in known:
            return known[cell]
        (text,), formats = self._formats.respelled(name, texts_in(name, [cell]))
        if formats is not self._formats:
            raise UnusualError
        if lasting and len(known) < _MAX_REMEMBERED:
            known[cell] = text
        return text


def day_of(moment: Any) -> float:
    """The days since 1970 of a date or a time that can be read in only one way."""
    if not (isinstance(moment, dt.date) or (type(moment) is str and _ISO_DATE.match(moment))):
        raise UnusualError
    if math.isnan(day := float(days_in("at", [moment])[0])):
        raise UnusualError
    return day


def _day_of_cell(cell: Any) -> float:
    text = cell.isoformat() if type(cell) is dt.datetime else cell
    if not (type(text) is str and _ISO_DATE.match(text)):
        raise UnusualError
    return _parsed_day(text)


@lru_cache(maxsize=_MAX_REMEMBERED)
def _parsed_day(text: str) -> float:
    """Read a time as a column's parser does, whose last digit may differ from that of `day_of`."""
    return float(days_in("at", pl.Series("at", [text]))[0])
