"""How a desk is doing."""

import json
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa

from onesided.live.auditing import frame_of, latest_reports
from onesided.live.clock import moment, today
from onesided.live.replica import Replica
from onesided.live.schema import DECISIONS
from onesided.measures.books import in_force, latest
from onesided.measures.calibration import calibration
from onesided.measures.drift import drifted
from onesided.policies import Policy
from onesided.policies.core.portfolio import Status
from onesided.tables.cases import Cases
from onesided.tables.intake import intake
from onesided.tables.spelling.labels import fold

_RECENT = 1000
_BANDS = 5
_LEAST_WAITS = 30


def status(connection: sa.Connection, replica: Replica) -> dict[str, Any]:
    """Counts are of the desk's own cases, except `pending` and `observed`, which the history's loans may join."""
    policy, state = replica.policy, replica.policy._state
    columns = sa.select(*DECISIONS.c["id", "kind", "accept", "explored", "p_good"])
    rows = frame_of(connection, columns.order_by(DECISIONS.c.entry, DECISIONS.c.place))
    real = in_force(rows)
    reports = latest_reports(connection)
    scored = latest(rows.drop_nulls("p_good")).join(reports, on="id", maintain_order="left")
    scored = scored.with_columns(pl.col("good").fill_null(pl.when(report="presumed").then(True)))
    return {
        "policy": policy.name(),
        "entries": replica.entry,
        "model_entry": replica.model,
        "time": moment(state.time),
        "decided": len(real),
        "accepted": int(real["accept"].sum()),
        "explored": int(real["explored"].sum()),
        "shadow": int((rows["kind"] == "shadow").sum()),
        "pending": int(state.portfolio.counts[Status.PENDING]),
        "observed": reports["good"].count(),
        "withdrawn": int(state.portfolio.counts[Status.WITHDRAWN]),
        "presumed_good": int(state.portfolio.counts[Status.PRESUMED]),
        "budget": policy.budget,
        "budget_left": budget_left(policy),
        **_overdue(policy),
        "calibration": calibration(scored, _BANDS),
        "drifted": _drifted(connection, policy),
    }


def budget_left(policy: Policy) -> float | None:
    """As of now, which may be a later period than that of the last call."""
    purse = policy._state.purse.at(today(), policy._planner.terms.budget_period)
    return None if policy.budget is None else purse.left(policy.budget)


def _overdue(policy: Policy) -> dict[str, Any]:
    """Pending for longer than the maturity, or with none, than 99% of the known outcomes took."""
    portfolio, limit = policy._state.portfolio, policy._planner.terms.maturity
    waits = (portfolio["known_at"] - portfolio["decided_at"])[portfolio["status"] <= Status.GOOD]
    if not limit and len(waits := waits[~np.isnan(waits)]) >= _LEAST_WAITS:
        limit = max(float(np.quantile(waits, 0.99)), 1)
    if not limit:
        return {"overdue": None, "overdue_after_days": None}
    return {"overdue": len(portfolio.pending_since(today() - limit)), "overdue_after_days": limit}


def _drifted(connection: sa.Connection, policy: Policy) -> dict[str, float]:
    state = policy._state
    newest = sa.select(DECISIONS.c.cells).order_by(DECISIONS.c.entry.desc(), DECISIONS.c.place.desc()).limit(_RECENT)
    cells = [{fold(name): cell for name, cell in json.loads(text).items()} for text in connection.scalars(newest)]
    if state.schema is None or not cells:
        return {}
    seen: Cases = state.sample.cases(policy._planner.terms.columns.features(state.schema)).without_prior()
    recent, _ = intake(
        [{name: case.get(fold(name)) for name in seen.names} for case in cells], seen.schema, state.habits
    )
    earlier = seen[: max(len(seen) - int(len(recent) * state.sample.rate), 0)]
    return drifted(earlier, recent)
