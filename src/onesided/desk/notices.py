"""The applicants who are owed a notice of adverse action: those who were declined, or offered less than they asked."""

from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa

from onesided.desk.auditing import frame_of
from onesided.desk.ledger import grounds, journal
from onesided.desk.ledger.schema import DECISIONS
from onesided.engine import arguments
from onesided.engine.reasons import MAX_REASONS
from onesided.io.parsing.columns import as_times
from onesided.metrics.logs import in_force
from onesided.utils.errors import listed, notify

_REASONS = [f"{part}_{place}" for place in range(1, MAX_REASONS + 1) for part in ("code", "reason")]
_COLUMNS: dict[str, Any] = {
    "id": pl.String,
    "date": pl.Float64,
    "decision": pl.String,
    "requested": pl.Float64,
    "offer": pl.Float64,
    "p_good": pl.Float64,
    "score": pl.Int64,
    "by": pl.String,
    **dict.fromkeys(_REASONS, pl.String),
}


def notices(connection: sa.Connection, since: Any, until: Any) -> pl.DataFrame:
    """A row for each case whose decision in force is adverse, and was made from `since` and before `until`."""
    _, first = arguments.times(since, 1, -np.inf, "since")
    last = np.inf if until is None else arguments.times(until, 1, -np.inf, "until")[1]
    lately = [] if since is None else [DECISIONS.c.id.in_(sa.select(DECISIONS.c.id).where(DECISIONS.c.at >= first))]
    columns = DECISIONS.c["id", "kind", "at", "accept", "referred", "settled_by", "p_good", "reasons", "salt"]
    rows = frame_of(connection, sa.select(*columns).where(*lately).order_by(DECISIONS.c.entry, DECISIONS.c.place))
    is_real = pl.col("kind") != "shadow"
    scored = rows.filter(is_real & pl.col("p_good").is_not_null()).select("id", "p_good", scored_as="reasons")
    is_final = ~pl.col("referred").fill_null(False) & (pl.col("settled_by") != journal.VOID)
    final = in_force(rows).filter(is_final, pl.col("salt") != "", pl.col("at").is_between(first, last, "left"))
    final = final.drop("p_good").join(scored.unique("id", keep="last"), on="id", how="left", maintain_order="left")

    owed = filter(None, map(_notice, final.iter_rows(named=True)))
    frame = pl.DataFrame(list(owed), schema=_COLUMNS).sort("date", maintain_order=True)
    silent = frame.filter(pl.col("code_1").is_null())["id"].to_list()
    if silent:
        notify(
            "no-reasons",
            f"{len(silent):,} of these decisions came with no reason: {listed(silent)}. Record each again with its "
            "reason (reason=, or the column reason) before a notice goes out.",
            ids=silent,
        )
    return frame.with_columns(as_times(pl.col("date")).dt.date())


def _notice(row: dict[str, Any]) -> dict[str, Any] | None:
    why = grounds.read(row["reasons"])
    is_reduced = why["offer"] is not None and why["offer"] < why["requested"]
    if row["accept"] and not is_reduced:
        return None
    reasons = [
        part for code, reason in zip(why["codes"], why["reasons"], strict=True) for part in (code, reason["text"])
    ]
    return {
        "id": row["id"],
        "date": row["at"],
        "decision": "reduced offer" if row["accept"] else "declined",
        "requested": why["requested"],
        "offer": why["offer"] or None,
        "p_good": row["p_good"],
        "score": grounds.score_in(grounds.read(row["scored_as"])) if row["scored_as"] else None,
        "by": why["by"],
        **dict(zip(_REASONS, reasons, strict=False)),
    }
