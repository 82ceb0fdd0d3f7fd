"""The tables of a committee's pack. docs/report.md says what each column means."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from onesided.data.units import MONTH
from onesided.metrics import exploring
from onesided.metrics.book import Book
from onesided.metrics.intervals import interval
from onesided.metrics.outcomes import Row, outcomes, share
from onesided.metrics.performance import Labels, calibration, gini, ks
from onesided.metrics.periods import months_of, whole_months
from onesided.metrics.pilot import pilot
from onesided.metrics.stability import Baseline, stability
from onesided.utils.arrays import Flags

ALL = "All"
TODAY, DECIDED = "today's rule", "as decided"
_MIN_VINTAGE = 20
_NOT_FLOATS: dict[str, Any] = {"known_by": pl.String, "promoted": pl.Int64}
_APPROVAL_RATES = np.r_[np.arange(1, 10) / 10, 0.95, 0.99, 1]

Tables = dict[str, pl.DataFrame]


def pack(book: Book, baselines: Sequence[Baseline], since: float = -np.inf) -> Tables:
    """Work out every table that the book has the facts for, on the cases that were decided from `since` on.

    The verdicts on the pilot use the earlier trials too.
    """
    period = book[~(book.at < since)] if (book.at < since).any() else book
    if not len(period):
        return {}
    labels = period.labels()
    first_month = months_of(period.at[:1])[0] if period.dated else ""
    rows = {
        "pilot": pilot(book),
        "months": _months(period),
        "beyond_rule": exploring.by_route(period),
        "exploring": exploring.by_segment(period),
        "cut_offs": _cut_offs(period),
        "swap_set": _swap_set(period),
        "ranking": _ranking(period, labels),
        "calibration": _calibration(period, labels),
        "vintages": _vintages(period),
        "stability": (row for row in stability(book, baselines) if row["month"] >= first_month),
    }
    return frames({name: list(table) for name, table in rows.items()})


def frames(tables: Mapping[str, list[Row]]) -> Tables:
    """Turn lists of rows into frames, and leave out the empty ones."""
    return {name: _frame(rows) for name, rows in tables.items() if rows}


def _frame(rows: list[Row]) -> pl.DataFrame:
    """A column that is empty throughout still gets its type."""
    frame = pl.DataFrame(rows, infer_schema_length=None)
    empty = [name for name, kind in frame.schema.items() if kind == pl.Null]
    return frame.cast({name: _NOT_FLOATS.get(name, pl.Float64) for name in empty}).fill_nan(None)


def group_rows(groups: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> Iterator[Row]:
    """Flatten the figures of protected groups, by column and group."""
    for column, figures in groups.items():
        for name, group in figures.items():
            row: Row = {"column": column, "group": name}
            for key, value in group.items():
                is_range = isinstance(value, list | None) and key != "good_rejected"
                row |= interval(key, value) if is_range else {key: value}
            yield row


def _months(book: Book) -> Iterator[Row]:
    taken_up = book.accept & book.followed
    for month in np.unique(book.months).tolist():
        rows = book.months == month
        flags = {
            "decided": rows,
            "accepted": book.accept,
            "taken_up": taken_up,
            "referred": book.referred,
            "overridden": book.overridden,
            "explored": book.explored,
            "good": taken_up & book.ended & ~book.bad,
            "bad": taken_up & book.bad,
        }
        figures = outcomes(book, rows & taken_up)
        yield {
            "month": month,
            **{name: book.count(rows & flag) for name, flag in flags.items()},
            "amount": float(book.weight[rows & taken_up] @ book.amount[rows & taken_up]),
            **{name: value for name, value in figures.items() if name not in ("cases", "ended", "bad_so_far")},
        }


def _cut_offs(book: Book) -> Iterator[Row]:
    """Accept the best tenth by P(good), the best two tenths, and so on. Precision and recall are of the declines."""
    (scored,) = (~np.isnan(book.p_good)).nonzero()
    choices: list[tuple[str, float | None, Flags]] = []
    if len(scored):
        best_first = scored[(-book.p_good[scored]).argsort()]
        passed = book.weight[best_first].cumsum()
        last_accepted = best_first[passed.searchsorted(_APPROVAL_RATES * passed[-1] * (1 - 1e-12))]
        limits = np.unique(book.p_good[last_accepted])[::-1]
        choices += [("cut-off", float(limit), book.p_good >= limit) for limit in limits]
    if book.by_rule is not None:
        choices.append((TODAY, None, book.by_rule))
    choices.append((DECIDED, None, book.accept))

    chance = book.forecast.chance
    for name, limit, accept in choices:
        approval_rate = float(np.average(accept, weights=book.weight))
        row: Row = {"choice": name, "p_good": limit, "approval_rate": approval_rate, **outcomes(book, accept)}
        row["known_approval_rate"] = float(np.average(accept & (book.accept | book.followed), weights=book.weight))
        for suffix, size in (("", 1), ("_by_amount", book.amount)):
            weight = book.weight * book.followed * size
            caught = weight @ (chance * ~accept)
            declined = weight @ ~accept
            row[f"precision{suffix}"] = share(caught, declined)
            row[f"recall{suffix}"] = share(caught, weight @ chance) if declined or book.knows_all else None
        yield row


def _swap_set(book: Book) -> Iterator[Row]:
    if book.by_rule is None:
        return
    cells = {"both accept": (1, 1), "newly accepted": (1, 0), "newly declined": (0, 1), "both decline": (0, 0)}
    for name, (ours, theirs) in cells.items():
        rows = (book.accept == ours) & (book.by_rule == theirs)
        scored = rows & ~np.isnan(book.p_good)
        at_decision = share(book.weight[scored] @ (1 - book.p_good[scored]), book.weight[scored].sum())
        yield {"cell": name, **outcomes(book, rows), "expected_bad_rate": at_decision}


def _by_period(book: Book, labels: Labels) -> Iterator[tuple[str, Labels]]:
    """Yield the labels of each period that has any, and then those of all periods."""
    periods = np.unique(book.periods).tolist()
    parts = {period: labels[book.periods == period] for period in periods} if len(periods) > 1 else {}
    for period, part in (parts | {ALL: labels}).items():
        counted = part.counted()
        if len(counted):
            yield period, counted


def _ranking(book: Book, labels: Labels) -> Iterator[Row]:
    for period, part in _by_period(book, labels):
        yield {
            "period": period,
            "ended": part.count(part.ended),
            "open": part.count(~part.ended),
            **interval("gini", gini(part)),
            **interval("ks", ks(part)),
            "predicted_bad": 1 - part.predicted_good,
            **interval("actual_bad", part.bad_rate()),
        }


def _calibration(book: Book, labels: Labels) -> Iterator[Row]:
    for period, part in _by_period(book, labels):
        for band in calibration(part, 10):
            yield {
                "period": period,
                "cases": band["cases"],
                "predicted_good": band["predicted"],
                **interval("good_rate", band["good_rate"]),
            }


def _vintages(book: Book) -> Iterator[Row]:
    """The share of each period's accepts that had turned bad by each calendar month on book.

    Each month adds the share that turned bad in it, among the accepts that have been followed so far. So a curve uses
    its young cases for as long as it can, and never falls.
    """
    if book.curves is None or not book.dated:
        return
    dated_bad = book.bad & ~np.isnan(book.known_at)
    taken = book.accept & book.followed & ~np.isnan(book.p_good) & (dated_bad | ~book.bad)
    followed_for = whole_months(book.at, book.at + book.age)
    bad_in = whole_months(book.at, np.where(dated_bad, book.known_at, book.at), round_up=True).clip(min=1) * dated_bad
    longest = book.maturity[np.isfinite(book.maturity)].max(initial=0)
    last_month = max(bad_in.max(), round(longest / MONTH))

    curves = [(period, False, book.periods == period) for period in np.unique(book.periods).tolist()]
    for period, explored, members in [*curves, (ALL, False, True), (ALL, True, True)]:
        (rows,) = (taken & members & (book.explored == explored)).nonzero()
        actual = 0.0
        expected = 0.0
        for month in range(1, last_month + 1):
            rows = rows[followed_for[rows] >= month]
            if len(rows) < _MIN_VINTAGE:
                break
            timing = book.curves[rows]
            shows = timing.shown(month * MONTH) - (timing.shown((month - 1) * MONTH) if month > 1 else 0)
            actual += float(np.average(bad_in[rows] == month, weights=book.weight[rows]))
            expected += float(np.average((1 - book.p_good[rows]) * shows, weights=book.weight[rows]))
            curve = {
                "vintage": period,
                "explored": explored,
                "months_on_book": month,
                "cases": int(book.merged[rows].sum()),
            }
            yield curve | {"actual": actual, "expected": expected}
