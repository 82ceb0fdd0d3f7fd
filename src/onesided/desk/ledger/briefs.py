"""The brief form of a few decisions' event, which leaves out all that their rows in the table `decisions` say.

How a row's cells are read here is part of the format: a JSON number is that number, a text is that text, and null is
empty. A column that the policy read in any other way, such as one of dates, is kept in the brief.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.data.formats import ColumnFormats
from onesided.desk.ledger import journal
from onesided.engine.budget import BudgetAccount
from onesided.engine.events import Decided
from onesided.training.case_batch import CaseBatch
from onesided.training.payoff.offers import Offers
from onesided.utils.arrays import Flags, Floats

_MAX_CASES = 256
"""A larger event is stored whole. Its arrays take little room, and are far quicker to read than rows."""
_Rows = Sequence[Mapping[Any, Any]]


@dataclass(frozen=True, eq=False)
class Brief:
    """Stands in the ledger for a `Decided`.

    Attributes:
        schema: It has no names if they are those of the first row's cells.
        kept: The typed cells of each column that the rows do not give.
        stakes: The cases' gains, losses, thresholds and exposures, a row each.
    """

    schema: Schema
    kept: dict[str, list[Any]]
    stakes: Floats
    formats: ColumnFormats
    maturity: Floats | None
    offers: Offers | None
    account: BudgetAccount
    skipped: Flags | None


def shortened(events: Sequence[Any], rows: _Rows) -> Sequence[Any]:
    """Put a brief in the place of the last of a decision's events, which is its `Decided`."""
    if len(rows) > _MAX_CASES:
        return events
    *earlier, decided = events
    batch = decided.batch
    schema = batch.cases.schema
    cells = [json.loads(row["cells"]) for row in rows]
    typed = dict(zip(schema.numeric, batch.cases.numbers.T.tolist(), strict=True))
    typed |= dict(zip(schema.textual, batch.cases.texts.T.tolist(), strict=True))
    kept = {name: column for name, column in typed.items() if not _is_as_written(column, name, cells)}
    schema = replace(schema, names=()) if schema.names == tuple(cells[0]) else schema
    stakes = np.array(batch.stakes)
    brief = Brief(schema, kept, stakes, batch.formats, batch.maturity, batch.offers, decided.account, decided.skipped)
    return (*earlier, brief)


def _is_as_written(column: list[Any], name: str, cells: _Rows) -> bool:
    written = [case.get(name) for case in cells]
    if column == written:
        return True
    pairs = zip(written, column, strict=True)
    return all(_is_empty(typed) if cell is None else cell == typed for cell, typed in pairs)


def _is_empty(typed: float | str) -> bool:
    return typed == "" or typed != typed


def restored(brief: Brief, rows: _Rows) -> Decided:
    cells = [json.loads(row["cells"]) for row in rows]
    schema = replace(brief.schema, names=brief.schema.names or tuple(cells[0]))
    cases = Cases.blank(schema, len(rows))
    for name in schema.names:
        column = brief.kept.get(name) or [case.get(name) for case in cells]
        cases.column(name)[:] = [cell or "" for cell in column] if name in schema.textual else column

    keys = np.array([row["id"] for row in rows], dtype=object)
    gain, loss, threshold, exposure = brief.stakes.reshape(4, len(rows))
    at = np.array([row["at"] for row in rows])
    batch = CaseBatch(cases, keys, gain, loss, threshold, exposure, at, brief.formats, brief.maturity, brief.offers)
    return Decided(batch, journal.decisions_in(rows, keys.tolist()), None, brief.account, brief.skipped)
