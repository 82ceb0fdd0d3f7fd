"""A desk's status: counts, budget, overdue outcomes, calibration and drift. Its cost does not grow with the ledger."""

from dataclasses import replace
from typing import Any

import numpy as np
import sqlalchemy as sa

from onesided.desk import auditing
from onesided.desk.books import of_accepts
from onesided.desk.clock import moment, today
from onesided.desk.ledger import entries, journal
from onesided.desk.ledger.schema import DECISIONS
from onesided.desk.replica import Replica
from onesided.desk.session import Session
from onesided.engine.view import PolicyView
from onesided.metrics.book import Book
from onesided.metrics.drift import drifted
from onesided.metrics.performance import calibration
from onesided.training.health.feed import FeedHealth
from onesided.training.health.waves import Wave
from onesided.training.status import Status
from onesided.utils.arrays import thinned
from onesided.utils.forks import require_polars_threads

_RECENT, _CALIBRATED, _MAX_WAITS = 1000, 1000, 20_000
_BANDS = 5
_MIN_WAITS = 30


def status(session: Session) -> dict[str, Any]:
    """Summarise a desk. Counts cover its own cases, but `pending` and `observed` may include the history's loans."""
    require_polars_threads()
    with session.reading() as (connection, replica):  # Decisions wait for this block, so it does as little as it can.
        view = replica.view
        head = entries.head(connection)
        health, waves = health_of_reports(replica)
        sampled = _sampled_accepts(view)
        warnings = [*(wave.warning() for wave in waves), *(health.warnings().values() if health else ())]
        left_out = len(view.store.left_out)
        totals = view.totals
        facts = {
            "policy": replica.policy.name(),
            "entries": head.entry,
            "version": view.version.number if view.version else 0,
            "latest_version": view.last_number,
            "approval": view.options.approval,
            "time": moment(view.time),
            **{name: head.counts.get(name, 0) for name in ("decided", "accepted", "explored", "shadow", "referred")},
            "pending": int(totals[Status.PENDING]),
            "observed": max(view.store.outcomes - head.counts["outcomes_at_start"], 0),
            "left_out": left_out,
            "withdrawn": int(totals[Status.WITHDRAWN]) - view.store.voided,
            "presumed_good": int(totals[Status.PRESUMED]),
            "budget": view.options.budget,
            "budget_left": budget_left(view),
            **_overdue(replica),
            "reports": None if health is None else health._asdict(),
            "too_many_bad": [wave._asdict() for wave in waves],
            "warnings": [*warnings, *_left_out_warning(left_out)],
        }
    with session.database.reading() as connection:
        return facts | {"calibration": _calibration(connection, *sampled), "drifted": _drifted(connection, view)}


def budget_left(view: PolicyView) -> float | None:
    """Return the budget left as of now, which may be in a later budget period than the last call."""
    account = view.account.at(today(), view.guards.budget_period)
    budget = view.options.budget
    return None if budget is None else account.left(budget)


def health_of_reports(replica: Replica) -> tuple[FeedHealth | None, list[Wave]]:
    """Check that outcomes still come in, and that not too many are bad. The first is None unless open cases age."""
    return replica.view.health_of_reports(replica.present())


def _left_out_warning(count: int) -> list[str]:
    warning = (
        f"{count:,} accepted cases are missing from the latest book, and do not age until a book lists them. If they "
        "were never taken up, load the book again with --withdraw-missing."
    )
    return [warning] if count else []


def _overdue(replica: Replica) -> dict[str, Any]:
    """Count the cases pending for longer than the maturity or, with none, than 99% of the known outcomes took."""
    store = replica.view.store
    limit = replica.view.typical_maturity()
    sampled = thinned(store, _MAX_WAITS)
    waits = (store["known_at"][sampled] - store["decided_at"][sampled])[store["status"][sampled] <= Status.GOOD]
    if not limit and len(waits := waits[~np.isnan(waits)]) >= _MIN_WAITS:
        limit = max(float(np.quantile(waits, 0.99)), 1)
    if not limit:
        return {"overdue": None, "overdue_after_days": None}
    due = replica.present() - (store["maturity"] if np.isnan(replica.view.maturity) else limit)
    overdue = (store["status"] == Status.PENDING) & (store["decided_at"] <= due)
    absent = store.absent.silent_between(replica.view.presumed_until, replica.present() - limit)
    count = np.count_nonzero(overdue) + absent
    return {"overdue": int(count), "overdue_after_days": limit}


def _sampled_accepts(view: PolicyView) -> tuple[list[str], Book]:
    """An even sample of the accepts since the history: their ids, and a book that still lacks their estimates."""
    store = view.store
    first = int(store["position"].searchsorted(1))
    status = store["status"][first:]
    counted = (status != Status.WITHDRAWN) & ((status != Status.PENDING) | bool(view.timing))
    rows = first + np.flatnonzero(counted)
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _CALIBRATED)).astype(int)]
    return store["key"][rows].tolist(), of_accepts(view, rows, np.full(len(rows), np.nan))


def _calibration(connection: sa.Connection, ids: list[str], book: Book) -> list[dict[str, Any]]:
    rows = entries.rows_of(connection, DECISIONS, ids, "id", "p_good")
    estimates = {row.id: row.p_good for row in rows if row.p_good is not None}
    if not (estimates and book.ended.any()):
        return []
    p_good = np.array([estimates.get(id, np.nan) for id in ids])
    estimate = np.nan_to_num(p_good, nan=np.nanmean(p_good))
    return calibration(replace(book, p_good=p_good, estimate=estimate).labels(), _BANDS)


def _drifted(connection: sa.Connection, view: PolicyView) -> dict[str, float]:
    schema = view.store.schema
    sample = view.store.sample
    cells = auditing.latest_cells(connection, _RECENT)
    if schema is None or not cells:
        return {}
    seen = sample.cases(view.columns.features(schema)).without_prior()
    earlier = seen[: max(len(seen) - int(len(cells) * sample.rate), 0)]
    return drifted(earlier, journal.cases_in(cells, view).select(seen.schema))
