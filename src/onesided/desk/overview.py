"""A desk's status: counts, budget, overdue outcomes, calibration and drift."""

import json
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa

from onesided.data.cases import Cases
from onesided.data.intake import intake
from onesided.desk.auditing import frame_of, latest_reports
from onesided.desk.clock import moment, today
from onesided.desk.replica import Replica
from onesided.desk.schema import DECISIONS
from onesided.engine.planner import Planner
from onesided.metrics.books import in_force, latest
from onesided.metrics.calibration import calibration
from onesided.metrics.drift import drifted
from onesided.parsing.labels import fold
from onesided.training.feed_health import FeedHealth
from onesided.training.status import Status

_RECENT = 1000
_BANDS = 5
_MIN_WAITS = 30


def status(connection: sa.Connection, replica: Replica) -> dict[str, Any]:
    """Summarise a desk. Counts cover its own cases, but `pending` and `observed` may include the history's loans."""
    policy, planner, state = replica.policy, replica.planner, replica.planner.state
    columns = sa.select(*DECISIONS.c["id", "kind", "accept", "explored", "p_good"])
    rows = frame_of(connection, columns.order_by(DECISIONS.c.entry, DECISIONS.c.place))
    real = in_force(rows)
    reports = latest_reports(connection)
    scored = latest(rows.drop_nulls("p_good")).join(reports, on="id", maintain_order="left")
    scored = scored.with_columns(pl.col("good").fill_null(pl.when(report="presumed").then(True)))
    health = health_of_reports(planner)
    return {
        "policy": policy.name(),
        "entries": replica.entry,
        "model_entry": replica.model,
        "time": moment(state.time),
        "decided": len(real),
        "accepted": int(real["accept"].sum()),
        "explored": int(real["explored"].sum()),
        "shadow": int((rows["kind"] == "shadow").sum()),
        "pending": int(state.store.counts[Status.PENDING]),
        "observed": reports["good"].count(),
        "withdrawn": int(state.store.counts[Status.WITHDRAWN]),
        "presumed_good": int(state.store.counts[Status.PRESUMED]),
        "budget": policy.budget,
        "budget_left": budget_left(planner),
        **_overdue(planner),
        "reports": None if health is None else health._asdict(),
        "warnings": list(health.warnings().values()) if health else [],
        "calibration": calibration(scored, _BANDS),
        "drifted": _drifted(connection, planner),
    }


def budget_left(planner: Planner) -> float | None:
    """Return the budget left as of now, which may be in a later budget period than the last call."""
    account, budget = planner.state.account.at(today(), planner.guards.budget_period), planner.options.budget
    return None if budget is None else account.left(budget)


def health_of_reports(planner: Planner) -> FeedHealth | None:
    """Check whether outcomes still come in, as of now. Without a maturity silence teaches nothing, so this is None."""
    if not (planner.trainer.maturity and len(planner.store)):
        return None
    return planner.trainer.feed_health(planner.snapshot(), float(np.fmax(today(), planner.state.time)))


def _overdue(planner: Planner) -> dict[str, Any]:
    """Count the cases pending for longer than the maturity or, with none, than 99% of the known outcomes took."""
    store, limit = planner.store, planner.trainer.typical_maturity(planner.store)
    waits = (store["known_at"] - store["decided_at"])[store["status"] <= Status.GOOD]
    if not limit and len(waits := waits[~np.isnan(waits)]) >= _MIN_WAITS:
        limit = max(float(np.quantile(waits, 0.99)), 1)
    if not limit:
        return {"overdue": None, "overdue_after_days": None}
    limits = np.where(np.isnan(store["maturity"]), limit, store["maturity"])
    overdue = (store["status"] == Status.PENDING) & (store["decided_at"] <= today() - limits)
    return {"overdue": int(overdue.sum()), "overdue_after_days": limit}


def _drifted(connection: sa.Connection, planner: Planner) -> dict[str, float]:
    store = planner.store
    newest = sa.select(DECISIONS.c.cells).order_by(DECISIONS.c.entry.desc(), DECISIONS.c.place.desc()).limit(_RECENT)
    cells = [{fold(name): cell for name, cell in json.loads(text).items()} for text in connection.scalars(newest)]
    if store.schema is None or not cells:
        return {}
    seen: Cases = store.sample.cases(planner.columns.features(store.schema)).without_prior()
    recent, _ = intake(
        [{name: case.get(fold(name)) for name in seen.names} for case in cells], seen.schema, store.formats
    )
    earlier = seen[: max(len(seen) - int(len(recent) * store.sample.rate), 0)]
    return drifted(earlier, recent)
