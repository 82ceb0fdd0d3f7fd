"""Cases and decisions as the ledger's rows."""

import hashlib
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from onesided.data.cases import PRIOR, Cases
from onesided.data.codes import Codes
from onesided.data.intake import from_file
from onesided.desk.ledger import grounds
from onesided.engine import arguments
from onesided.engine.reasons import cell_of
from onesided.engine.view import PolicyView
from onesided.io.parsing.columns import EXACT_BELOW, Column, as_dicts, named_columns, numbers_among
from onesided.io.parsing.labels import fold, respelled
from onesided.io.parsing.numbers import POINT
from onesided.io.parsing.typed import Style
from onesided.policies import Decisions, Policy
from onesided.policies.base import view_of
from onesided.utils.arrays import Flags, Floats
from onesided.utils.errors import refuse_rows

LONGEST_ID = 500
"""The longest id allowed, in characters. PostgreSQL cannot index much more."""
ERASED = {"cells": "{}", "reasons": json.dumps(grounds.NONE), "fingerprint": "", "salt": ""}
"""What erasure leaves of the personal part of a decision's row."""
VOID = "reversal"
"""The `settled_by` of a row which says that the first decision on its id was reversed. The id is then free again."""
_ENCODER = json.JSONEncoder(allow_nan=False, default=str, check_circular=False, separators=(",", ":"))


@dataclass(frozen=True, eq=False)
class Received:
    """The cases of one call, both as they were received and as typed `Cases`.

    Attributes:
        cells: Those of the columns that the policy keeps. Any other column is not stored.
        keys: The ids as text; None if they are to be generated.
        fingerprints: A hash per case, equal for cases that the policy cannot tell apart, however they were written.
    """

    data: Any
    cases: Cases
    cells: list[dict[str, Any]]
    ids: list[Any] | None
    keys: list[str] | None
    fingerprints: list[str]

    @classmethod
    def of(cls, policy: Policy, data: Any, ids: Any) -> "Received":
        if isinstance(data, str) or hasattr(data, "__fspath__"):
            store = view_of(policy).store
            data = from_file(data, store.schema, store.formats, tuple, Codes(store.sample))[0]
        cases = view_of(policy).read(data).without_prior()
        is_list = isinstance(data, list | tuple)
        positional = isinstance(data, np.ndarray) or (is_list and data and not isinstance(data[0], Mapping))
        columns = named_columns(cases.to_frame() if positional else data)
        kept = {
            name: own for name, own in zip(columns, respelled(columns, cases.names), strict=True) if own in cases.names
        }
        place = {name: j for j, name in enumerate(cases.names)}
        columns = {name: columns[name] for name in sorted(kept, key=lambda name: place[kept[name]])}
        if not (is_list or isinstance(data, Mapping)):
            columns |= {name: _settled(columns[name], cases, own) for name, own in kept.items()}
        cells = as_dicts(columns) if columns else [{} for _ in range(len(cases))]
        given = None if ids is None else arguments.as_list(ids, "ids", len(cases))
        return cls(cases if positional else data, cases, cells, given, given and keys_of(given), _fingerprints(cases))

    def only(self, rows: Flags) -> Any:
        """Select the marked rows, in a form that the policy can read."""
        if rows.all():
            return self.data
        return self.cases[rows] if isinstance(self.data, Cases) else [self.cells[i] for i in np.flatnonzero(rows)]


def _settled(column: Column, cases: Cases, name: str) -> Column:
    """Write a table's numbers and dates as they were read, since a cell's text may mean another thing on its own."""
    is_text = (
        str in map(type, column) if isinstance(column, list) else column.dtype in (pl.String, pl.Categorical, pl.Enum)
    )
    if not is_text or (name in cases.schema.textual and name not in cases.schema.coded):
        return column
    return [cell_of(cases, row, name) for row in range(len(cases))]


def keys_of(ids: list[Any]) -> list[str]:
    """Turn ids into text, and refuse those that a database could not hold."""
    keys = arguments.keys_of(ids)
    allowed = f"An id must be valid text of up to {LONGEST_ID} characters, with no NUL"
    wrong = [not can_be_stored(key) for key in keys]
    refuse_rows(wrong, keys, lambda key, _: f"{allowed}: not {key[:40]!r}.", "ids")
    return keys


def can_be_stored(key: str) -> bool:
    return len(key) <= LONGEST_ID and "\0" not in key and key == key.encode(errors="replace").decode()


def _fingerprints(cases: Cases) -> list[str]:
    """Hash each case. Empty cells are left out, since a column's type may become known only later.

    The ledger stores these, so how they are made is part of its format.
    """
    schema = cases.schema
    fingerprints = []
    for numbers, texts in zip(cases.numbers.tolist(), cases.texts.tolist(), strict=True):
        filled: list[Any] = [(n, cell + 0.0) for n, cell in zip(schema.numeric, numbers, strict=True) if cell == cell]
        for name, cell in zip(schema.textual, texts, strict=True):
            if cell:
                filled.append((name, _as_code(cell) if name in schema.coded else fold(cell)))
        fingerprints.append(hashlib.blake2b(json.dumps(sorted(filled)).encode(), digest_size=12).hexdigest())
    return fingerprints


def _as_code(cell: str) -> float | str:
    number: float = numbers_among([cell]).item()
    return number if abs(number) < EXACT_BELOW else fold(cell)


def facts_of(decisions: Decisions, at: Any) -> dict[str, list[Any]]:
    """Lay out decisions as columns of the table `decisions`, without the personal ones."""
    names = ("accept", "explored", "settled_by", "referred")
    return {name: getattr(decisions, name).tolist() for name in names} | {
        "id": list(map(str, decisions.ids)),
        "at": np.asarray(at, dtype=float).tolist(),
        "p_good": numbers(decisions.p_good),
        "p_accept": numbers(decisions.p_accept),
        "version": [number or None for number in decisions.version.tolist()],
    }


def decision_rows(
    kind: str, decisions: Decisions, reasons: Sequence[Any], at: Any, received: Received, fresh: Flags
) -> list[dict[str, Any]]:
    """Build the rows of the table `decisions`, for the `received` cases that are marked as `fresh`."""
    columns = facts_of(decisions, at) | {"reasons": [_ENCODER.encode(grounds.shortened(each)) for each in reasons]}
    return [
        dict(
            zip(columns, facts, strict=True),
            kind=kind,
            model=0,
            fingerprint=received.fingerprints[row],
            cells=_ENCODER.encode({name: _json_cell(cell) for name, cell in received.cells[row].items()}),
        )
        for row, *facts in zip(np.flatnonzero(fresh).tolist(), *columns.values(), strict=True)
    ]


def decisions_in(rows: Sequence[Mapping[Any, Any]], ids: Sequence[Any]) -> Decisions:
    def column(name: str, dtype: type) -> Any:
        return np.array([row[name] for row in rows], dtype=dtype)

    stored = [grounds.read(row["reasons"]) for row in rows]
    return Decisions(
        ids=np.array(ids, dtype=object),
        accept=column("accept", bool),
        p_good=column("p_good", float),
        explored=column("explored", bool),
        settled_by=column("settled_by", object),
        p_accept=column("p_accept", float),
        version=np.array([row["version"] or 0 for row in rows], dtype=np.int64),
        referred=column("referred", bool),
        expected_profit=np.array([each["expected_profit"] for each in stored], dtype=float),
        amount=np.array([each["offer"] for each in stored], dtype=float),
    )


def tally(rows: Iterable[Mapping[str, Any]], before: Mapping[str, Mapping[str, Any]]) -> Counter[str]:
    """Work out how new rows of decisions change the desk's totals. `before` has the row that each id had in force."""
    counts = Counter[str]()
    for row in rows:
        if row["kind"] == "shadow":
            counts["shadow"] += 1
            continue
        old = before.get(row["id"])
        counts["decided"] += (row["settled_by"] != VOID) - (old is not None and old["settled_by"] != VOID)
        for total, flag in (("accepted", "accept"), ("explored", "explored"), ("referred", "referred")):
            counts[total] += bool(row[flag]) - bool(old and old[flag])
    return counts


def since_void(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Leave out the decisions that a reversal has made void, with that reversal's own row."""
    by_id = defaultdict[str, list[dict[str, Any]]](list)
    for row in rows:
        if row["settled_by"] == VOID:
            by_id[row["id"]] = [earlier for earlier in by_id[row["id"]] if earlier["kind"] == "shadow"]
        else:
            by_id[row["id"]].append(row)
    return [row for rows in by_id.values() for row in rows]


def is_erased(row: Mapping[Any, Any]) -> bool:
    return row.get("salt") == ""


def cases_in(cells: Iterable[str], view: PolicyView) -> Cases:
    """Type the stored cells of decisions. A column that a case lacked reads as empty.

    They were taken once, so none is refused now: one that could be read in two ways is read by custom.
    """
    schema = view.store.schema
    formats = view.store.formats
    assert schema is not None
    numeric = (name for name, kind in schema.kind.items() if kind == "number")
    by_custom = {name: replace(formats.styles.get(name, Style()), convention=POINT) for name in numeric}
    names = [name for name in schema.names if name != PRIOR]
    folded = ({fold(name): cell for name, cell in json.loads(text).items()} for text in cells)
    cases = [{name: case.get(fold(name)) for name in names} for case in folded]
    return view.read_stored(cases, formats.with_styles(by_custom))


def numbers(values: Floats) -> list[float | None]:
    """List the values as the database and JSON take them, with None for NaN."""
    return [value if value == value else None for value in values.tolist()]


def _json_cell(cell: Any) -> Any:
    if type(cell) in (str, int) or (type(cell) is float and math.isfinite(cell)):
        return cell
    cell = cell.astype("datetime64[us]") if isinstance(cell, np.datetime64) else cell
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return (None if cell != cell else str(cell)) if isinstance(cell, float) and not math.isfinite(cell) else cell
