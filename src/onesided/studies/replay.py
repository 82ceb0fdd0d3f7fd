"""One run of a policy over a table: cases arrive in batches, and only accepted ones report an outcome."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from onesided.history.signals import PastSignals
from onesided.history.table import Labelled, as_dates
from onesided.metrics.effects import main_effects
from onesided.policies import Policy
from onesided.policies.base import view_of
from onesided.policies.studying import allow_young_history, weigh_latest_accepts
from onesided.studies.stream import Stream
from onesided.training.payoff.offers import trial_shares
from onesided.utils.arrays import Flags, Floats


def replay(policy: Policy, table: Labelled, stream: Stream, advance: Callable[[int], None]) -> pl.DataFrame:
    """Run `policy` from a fresh start and return its book. `advance` is called with the size of each batch."""
    accepted = np.zeros(len(table.rows), dtype=bool)
    accepted[stream.past] = True if table.incumbent is None else table.incumbent[stream.past]
    allow_young_history(policy)
    _fit_on_history(policy, table, stream, accepted)

    order = np.r_[stream.past, stream.arriving]
    order = order[stream.due[order].argsort(kind="stable")]
    reports = np.split(order, stream.due[order].searchsorted(np.arange(len(stream.starts) + 1)))[1:]
    count = len(accepted)
    record: dict[str, Any] = {"accept": accepted, "explored": np.zeros(count, dtype=bool)}
    record |= {"p_good": np.zeros(count), "p_accept": np.zeros(count), "settled_by": np.full(count, "", dtype=object)}
    account = {name: np.zeros(count) for name in ("reserved", "lost", "worst")}
    share = np.ones(count)
    trial_share = trial_shares(table.cases, policy)
    today = -np.inf
    calendar = np.unique(np.r_[[], *(each for each in (table.date, table.known) if each is not None)])
    for (start, stop), due in zip(pairwise([*stream.starts, len(stream.arriving)]), reports, strict=False):
        rows = stream.arriving[start:stop]
        due = due[accepted[due]]
        if start and table.date is not None:
            since = table.date[stream.arriving[start - 1]]
            signals = _signals_between(table, since, rows[0], accepted)
            if signals:
                policy.signal(signals.case, signals.cells, at=signals.at.astype("datetime64[D]"))
        new_day = table.known is not None and table.date is not None and table.date[rows[0]] > today
        today = -np.inf if table.date is None else table.date[rows[0]]
        if len(due) or new_day:
            profit = table.reported(due, share)
            as_of = _date_before(calendar, today) if new_day else None
            at = as_dates(table.known, due)
            # The whole table's profits have been checked, so a day's few must not be refused for their sign.
            policy.observe(due, table.outcome[due], profit=profit, correct=True, at=at, as_of=as_of)
        decided = policy.decide(table.cases[rows], ids=rows, at=as_dates(table.date, rows[:1]))
        share[rows] = np.where(decided.explored, trial_share[rows], 1)
        if table.weight is not None:
            weigh_latest_accepts(policy, table.weight[rows[decided.accept]])
        for source, columns in ((decided, record), (view_of(policy).account, account)):
            for name, cells in columns.items():
                cells[rows] = getattr(source, name)
        advance(stop - start)
    as_lent = table.lending(share)
    account["worst"][stream.arriving[-1]] = _final_worst_loss(policy, as_lent, stream, record["explored"])
    if policy.budget is not None:
        exposure = table.loss if table.exposure is None else table.exposure
        record["budget_spent"] = policy.budget - account["reserved"] - account["lost"] < exposure * trial_share
    record |= account
    if policy.trial_amount is None:
        return book(table, stream, **record)
    in_full = book(table, stream, **record, share=share)
    scaled = book(as_lent, stream, accepted).select(pl.selectors.by_name("profit", "amount", require_all=False))
    return in_full.with_columns(*scaled, profit_in_full="profit")


def _date_before(calendar: Floats, today: float) -> np.datetime64:
    """The table's last date before today, up to which outcomes are known, also if there were none.

    That need not be yesterday: a table that dates by the month has nothing to tell of the days in between.
    """
    earlier = calendar[: calendar.searchsorted(today)]
    return np.datetime64(int(earlier[-1] if len(earlier) else today - 1), "D")


def replay_and_describe(
    policy: Policy, table: Labelled, stream: Stream, advance: Callable[[int], None]
) -> tuple[pl.DataFrame, dict[str, float]]:
    """As `replay`. Also returns the `main_effects` of the version that was active at the end."""
    return replay(policy, table, stream, advance), main_effects(view_of(policy))


def _final_worst_loss(policy: Policy, table: Labelled, stream: Stream, explored: Flags) -> float:
    """Return the worst net loss on explored cases, counting outcomes that come after the last decision too."""
    rows = stream.arriving[(explored & table.finished & (stream.due >= len(stream.starts)))[stream.arriving]]
    times = np.full(len(rows), np.nan) if table.known is None else table.known[rows]
    period = view_of(policy).guards.budget_period
    return view_of(policy).account.after(np.full(len(rows), np.nan), table.earned[rows], times, period).worst


def _fit_on_history(policy: Policy, table: Labelled, stream: Stream, funded: Flags) -> None:
    past = stream.past[funded[stream.past]]
    finished = past[stream.due[past] < 0]
    pending = past[stream.due[past] >= 0]
    known = replace(table, signals=_signals_between(table, -np.inf, stream.arriving[0], funded))
    cases = table.cases
    rejected = table.cases[stream.past[~funded[stream.past]]]
    arguments = known.history(finished, pending, np.arange(len(cases)))
    policy.fit(cases[finished], pending=cases[pending], rejected=rejected, **arguments)


def _signals_between(table: Labelled, since: float, row: int, accepted: Flags) -> PastSignals | None:
    """The signals, if any, on accepted cases from the day `since` until the day before `row` is decided."""
    if table.signals is None or table.date is None:
        return None
    signals = table.signals.only(slice(*table.signals.at.searchsorted([since, table.date[row]])))
    return signals.only(theirs) if (theirs := accepted[signals.case]).any() else None


def book(table: Labelled, stream: Stream, accept: Flags, **decided: Any) -> pl.DataFrame:
    """Build a book: a row per arriving case, in order, with its decision and outcome. Arrays cover the whole table.

    An open case has no `good`. Its `p_bad` and its `profit` are those that are expected at the end.
    """
    columns = {
        "row": table.rows,
        "date": None if table.date is None else table.date.astype("datetime64[D]"),
        "accept": accept,
        "explored": np.zeros_like(accept),
        "p_good": np.full(len(accept), np.nan),
        **decided,
        "good": table.outcome,
        "p_bad": 1 - table.outcome,
        "gain": table.gain,
        "loss": table.loss,
        "profit": table.earned,
        "amount": table.amount,
        "reference": table.reference,
    }
    if table.book and table.book.open.any():
        forecast = table.book.forecast
        columns["good"] = np.where(table.book.open, np.nan, table.outcome)
        columns |= {"p_bad": forecast.chance, "profit": forecast.profit}
    if table.weight is not None:
        money = (name for name in ("gain", "loss", "profit", "amount") if columns[name] is not None)
        columns |= {name: columns[name] * table.weight for name in money}
        columns["weight"] = table.weight
    rows = {name: cells[stream.arriving] for name, cells in columns.items() if cells is not None}
    frame = pl.DataFrame({n: c.tolist() if c.dtype == object else c for n, c in rows.items()}, nan_to_null=True)
    return frame.with_columns(pl.col("good").cast(pl.Boolean))
