"""One run: cases arrive in batches, and only the accepted ones ever report."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from onesided.backtesting.stream import Stream
from onesided.history.table import Labelled
from onesided.policies import Policy
from onesided.policies.base import planner_of
from onesided.utils.arrays import Flags, Floats, Integers


def replay(policy: Policy, table: Labelled, stream: Stream, advance: Callable[[int], None]) -> pl.DataFrame:
    """The book of `policy`, which starts afresh. `advance` is told how many cases each batch had."""
    accepted = np.zeros(len(table.rows), dtype=bool)
    accepted[stream.past] = True if table.incumbent is None else table.incumbent[stream.past]
    _start(policy, table, stream, accepted)

    order = np.r_[stream.past, stream.arriving]
    order = order[stream.due[order].argsort(kind="stable")]
    reports = np.split(order, stream.due[order].searchsorted(np.arange(len(stream.starts) + 1)))[1:]
    count = len(accepted)
    record: dict[str, Any] = {"accept": accepted, "explored": np.zeros(count, dtype=bool)}
    record |= {"p_good": np.zeros(count), "p_accept": np.zeros(count), "settled_by": np.full(count, "", dtype=object)}
    account = {name: np.zeros(count) for name in ("reserved", "lost", "worst")}
    for (start, stop), due in zip(pairwise([*stream.starts, len(stream.arriving)]), reports, strict=False):
        rows, due = stream.arriving[start:stop], due[accepted[due]]
        if len(due):
            profit = None if table.profit is None else table.profit[due]
            policy.observe(due, table.outcome[due], profit=profit, at=_dates(table.known, due))
        decided = policy.decide(table.cases[rows], ids=rows, at=_dates(table.date, rows[:1]))
        for source, columns in ((decided, record), (planner_of(policy).state.account, account)):
            for name, cells in columns.items():
                cells[rows] = getattr(source, name)
        advance(stop - start)
    account["worst"][stream.arriving[-1]] = _worst_in_the_end(policy, table, stream, record["explored"])
    if policy.budget is not None:
        exposure = table.loss if table.exposure is None else table.exposure
        record["budget_spent"] = policy.budget - account["reserved"] - account["lost"] < exposure
    record |= account
    return book(table, stream, **record)


def _worst_in_the_end(policy: Policy, table: Labelled, stream: Stream, explored: Flags) -> float:
    """The worst net loss on explored cases, with the outcomes that come after the last decision."""
    rows = stream.arriving[(explored & table.finished & (stream.due >= len(stream.starts)))[stream.arriving]]
    times = np.full(len(rows), np.nan) if table.known is None else table.known[rows]
    period = planner_of(policy).guards.budget_period
    return planner_of(policy).state.account.after(np.full(len(rows), np.nan), table.earned[rows], times, period).worst


def _start(policy: Policy, table: Labelled, stream: Stream, funded: Flags) -> None:
    past = stream.past[funded[stream.past]]
    finished, still_open = past[stream.due[past] < 0], past[stream.due[past] >= 0]
    policy.fit(
        table.cases[finished],
        table.outcome[finished],
        at=_dates(table.date, finished),
        known_at=_dates(table.known, finished),
        pending=table.cases[still_open],
        pending_ids=still_open,
        pending_at=_dates(table.date, still_open),
        rejected=table.cases[stream.past[~funded[stream.past]]],
    )


def _dates(days: Floats | None, rows: Integers) -> Any:
    return None if days is None or not len(rows) else days[rows].astype("datetime64[D]")


def book(table: Labelled, stream: Stream, accept: Flags, **decided: Any) -> pl.DataFrame:
    """A row per arriving case, in order: what was decided, and the truth. The arrays have an entry per table row."""
    columns = {
        "row": table.rows,
        "date": None if table.date is None else table.date.astype("datetime64[D]"),
        "accept": accept,
        "explored": np.zeros_like(accept),
        "p_good": np.full(len(accept), np.nan),
        **decided,
        "good": table.outcome,
        "gain": table.gain,
        "loss": table.loss,
        "profit": table.earned,
        "amount": table.amount,
        "reference": table.reference,
    }
    rows = {name: cells[stream.arriving] for name, cells in columns.items() if cells is not None}
    frame = pl.DataFrame({n: c.tolist() if c.dtype == object else c for n, c in rows.items()}, nan_to_null=True)
    return frame.with_columns(pl.col("good").cast(pl.Boolean))
