"""Calling back from the ledger the accepted cases that a thinned store no longer holds.

Every case that a call names gets the weight 1, whether or not the sample had kept it. So the weights stay unbiased,
although the cases that get reports are far from a random part of all.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import sqlalchemy as sa

from onesided.data.cases import Cases
from onesided.data.ids import spellings_of
from onesided.desk.ledger import entries, journal, reports
from onesided.desk.ledger.schema import DECISIONS, REPORTS
from onesided.desk.replica import Fetched, Replica
from onesided.engine import arguments
from onesided.engine.events import Decided
from onesided.engine.listings import may_be_whole_book
from onesided.engine.view import PolicyView
from onesided.options.times import in_days
from onesided.training.case_store import CaseStore, Recalled
from onesided.training.status import Status
from onesided.utils.arrays import Floats, Integers, thinned

_LANDMARKS = 20_000
_RESTORED = ("key", "gain", "loss", "exposure", "decided_at", "status", "known_at", "profit", "erased", "lent")


@contextmanager
def recalled(
    connection: sa.Connection,
    replica: Replica,
    ids: Sequence[Any],
    *,
    listed: Sequence[str] = (),
    until: float = np.inf,
) -> Iterator[Recalled | None]:
    """Have the store hold these cases during the block. Yields the event that makes that last, if one is needed.

    `listed` are the cases that a report lists as open as of `until`. If they may be the whole book, every open case is
    called back.
    """
    view = replica.view
    if not view.store.absent:
        yield None
        return
    keys = arguments.keys_of([*ids, *listed])
    least_waiting = view.store.absent.silent_between(view.presumed_until, until) - len(ids)
    if may_be_whole_book(len(listed), least_waiting):
        keys += accepted_after(connection, view.presumed_until - 1)
    event = _event_for(connection, replica, keys)
    with view.store.as_if(event):
        yield event if len(event.ids) or len(event.cases) else None


def accepted_after(connection: sa.Connection, time: float) -> list[str]:
    """The ids that were accepted after a time, even if that was later undone."""
    since = [DECISIONS.c.at > time] if np.isfinite(time) else []
    return list(connection.scalars(sa.select(DECISIONS.c.id).where(DECISIONS.c.accept, *since)))


def _event_for(connection: sa.Connection, replica: Replica, keys: list[str]) -> Recalled:
    view = replica.view
    store = view.store
    assert store.schema is not None
    unheld = {key for key in keys if key not in store.row_of}
    fetched = replica.fetched
    if not (fetched and unheld <= fetched.asked):
        fetched = replica.fetched = Fetched(unheld, _with_reports(connection, store, unheld))
    found = fetched.accepts

    # The refusal of an unknown id names any other spelling of it, which the store must therefore hold too.
    unknown = (key for key in unheld if key not in found.row_of)
    keys = [*keys, *(spelling for key in unknown for spelling in spellings_of(key))]
    rows = np.unique(found.find([key for key in keys if key in found.row_of and key not in store.row_of]))
    held = np.unique(store.find([key for key in keys if key in store.row_of]))
    cases = found.cases[rows].select(store.schema)
    facts = {name: found[name][rows] for name in _RESTORED}
    return Recalled(store["key"][held[store["weight"][held] != 1]], cases, facts | _derived(view, cases, facts))


def _with_reports(connection: sa.Connection, store: CaseStore, keys: Collection[str]) -> CaseStore:
    """The absent cases with these ids, or with other spellings of unknown ones, as their latest reports left them."""
    keys = list(filter(journal.can_be_stored, keys))
    known = {row.id for row in entries.rows_of(connection, DECISIONS, keys, "id")}
    spellings = (spelling for key in keys if key not in known for spelling in spellings_of(key))
    found = accepts_among(connection, known.union(key for key in spellings if key not in store.row_of), store)
    for row in entries.rows_of(connection, REPORTS, list(found.row_of)):
        place = found.row_of[row.id]
        found["status"][place], found["profit"][place], found["known_at"][place] = reports.standing_after(row)
    return found


def accepts_among(connection: sa.Connection, keys: Collection[str], like: CaseStore) -> CaseStore:
    """Read the accepted cases among these ids from the entries that decided them, in the columns of another store."""
    columns = ("id", "entry", "kind", "accept", "salt")
    decisions = [row for row in entries.rows_of(connection, DECISIONS, list(keys), *columns) if row.kind != "shadow"]
    in_force = {row.id: row for row in decisions}
    accepts = [row for row in decisions if row.accept]
    overturned = [row.id for row in accepts if not in_force[row.id].accept]
    last_report = {row.id: row.kind for row in entries.rows_of(connection, REPORTS, overturned, "id", "kind")}
    wanted = {row.id for row in accepts if in_force[row.id].accept or last_report.get(row.id) == "withdrawal"}

    found = CaseStore()
    for number in sorted({row.entry for row in accepts if row.id in wanted}, reverse=True):  # An id may be used again.
        for event in entries.events_of(connection, number):
            if isinstance(event, Decided):
                rows = np.flatnonzero(event.decisions.accept & [key in wanted for key in event.batch.keys])
                batch = event.batch[rows]
                amount = event.decisions.amount[rows]
                batch = replace(batch, cases=batch.cases.select(like.cases.schema))
                found.add(batch, exposure=batch.exposure, lent=np.where(np.isnan(amount), batch.exposure, amount))
                wanted.difference_update(batch.keys)
    found["erased"][:] = [not in_force[key].salt for key in found["key"]]
    found["lent"][~found["erased"]] = np.nan
    return found


def _derived(view: PolicyView, cases: Cases, facts: dict[str, Any]) -> dict[str, Any]:
    """The facts that follow from the others, and from the options as they now stand."""
    decided_at = facts["decided_at"]
    presumed = (facts["status"] == Status.PENDING) & (decided_at <= view.presumed_until)
    derived = {
        "status": np.where(presumed, Status.PRESUMED, facts["status"]).astype(np.int8),
        "known_at": np.where(presumed, decided_at + in_days(view.options.good_after), facts["known_at"]),
        "reported": 1 * (facts["status"] <= Status.GOOD),
        "position": _positions(view, decided_at),
    }
    maturity = view.maturities(cases)
    return derived if maturity is None else derived | {"maturity": maturity}


def _positions(view: PolicyView, decided_at: Floats) -> Integers:
    """Give each case the place in the stream of one that was decided at about the same time."""
    store = view.store
    (rows,) = store["position"].nonzero()
    rows = rows[thinned(rows, _LANDMARKS)]
    rows = rows[store["decided_at"][rows].argsort(kind="stable")]
    first, stop = (store["decided_at"][rows].searchsorted(decided_at, side) for side in ("left", "right"))
    chosen = first + (stop - first) * np.random.default_rng(len(store)).random(len(decided_at))
    return np.asarray(store["position"][rows[chosen.astype(np.intp).clip(max=len(rows) - 1)]])
