"""The reader of JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from onesided.io import limits
from onesided.io.cells import Cells
from onesided.io.parsing.columns import as_series
from onesided.io.parsing.labels import fold, refuse_repeats, tidy
from onesided.utils.errors import InputError

LIKE_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')
_WRAPPERS = ("data", "items", "records", "results", "rows", "value")
_SPACE = re.compile(r"\s*")
_TOO_DEEP = f"It is nested deeper than the limit of {limits.NESTING} levels."


def read_records(text: str, *, one_a_line: bool) -> Cells:
    """Read a row per JSON object. A missing key is an empty cell, and a nested one is named as in `address.city`."""
    values = list(_json_values(text))
    notices: list[str] = []
    whole = len(values) == 1 and (isinstance(values[0], list) or not one_a_line)
    records = _records_in(values[0], notices) if whole else values
    columns: dict[str, tuple[str, dict[int, Any]]] = {}
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise InputError(f"Each case must be an object with named fields, but record {row + 1} is not.")
        for name, cell in _flattened(record, "", 1):
            cells = columns.setdefault(fold(name), (name, {}))[1]
            if row in cells:
                refuse_repeats([name, name])
            if isinstance(cell, str) and len(cell) > limits.CELL_BYTES:
                limits.check_cell(len(cell), f"record {row + 1}")
            cells[row] = cell
        limits.check_shape(len(records), len(columns))
        if len(records) * len(columns) > max(limits.SPARSE_CELLS, 10 * len(text)):
            raise InputError(
                f"Its records have over {len(columns):,} different keys, so nearly all cells would be empty. Give "
                "every record the same keys, with ids and names as values."
            )
    frame = pl.DataFrame(
        [as_series(tidy(name), [cells.get(row) for row in range(len(records))]) for name, cells in columns.values()]
    )
    return Cells(frame, unit="record", facts={"format": "JSON" if whole else "JSON Lines"}, notices=notices)


def _json_values(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(object_pairs_hook=_dict_without_repeats)
    at = 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        try:
            value, at = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            near = " ".join(text[max(error.pos - 15, 0) : error.pos + 15].split())
            raise InputError(
                f"Line {error.lineno}, column {error.colno} is not valid JSON: {error.msg}, near {near!r}. JSON allows "
                "no comments, and no comma after a last item."
            ) from None
        except RecursionError:
            raise InputError(_TOO_DEEP) from None
        yield value


def _dict_without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        refuse_repeats([name for name, _ in pairs])
    return found


def _records_in(value: Any, notices: list[str]) -> list[Any]:
    """Find the records in a list, in a wrapper's one list of objects, or in pandas' layouts. Else it is one record."""
    match value:
        case list():
            return value
        case {"columns": list(names), "data": list(rows)} if all(_is_list(row, len(names)) for row in rows):
            return [_dict_without_repeats(list(zip(map(str, names), row, strict=True))) for row in rows]
        case dict() if value:
            first, *_ = parts = list(value.values())
            tables = [k for k, part in value.items() if isinstance(part, list) and part and isinstance(part[0], dict)]
            if len(tables) == 1:
                if len(value) > 1 and tables[0] not in _WRAPPERS:
                    notices.append(f"The list {tables[0]!r} is read as the cases. If all is one case, put it in [ ].")
                return list(value[tables[0]])
            if isinstance(first, list) and all(_is_list(part, len(first)) for part in parts):
                return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
            if len(parts) > 1 and all(isinstance(part, dict) and part.keys() == first.keys() for part in parts):
                if not all(key.isdecimal() for key in first):
                    raise InputError("Its keys could name cases or columns. Save it as a list with an object per case.")
                return [{name: value[name][key] for name in value} for key in first]
    return [value]


def _is_list(value: Any, length: int) -> bool:
    return isinstance(value, list) and len(value) == length


def _flattened(record: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > limits.NESTING:
        raise InputError(_TOO_DEEP)
    for name, cell in record.items():
        if isinstance(cell, dict):
            yield from _flattened(cell, f"{prefix}{name}.", depth + 1)
        else:
            yield prefix + name, json.dumps(cell, ensure_ascii=False) if isinstance(cell, list) else cell
