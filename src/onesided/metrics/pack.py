"""The tables of a committee's pack. docs/report.md says what each column means."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from onesided.data.units import MONTH
from onesided.metrics import exploring
from onesided.metrics.drift import MIN_ROWS, binned, is_drift, psi
from onesided.metrics.intervals import interval
from onesided.metrics.loan_book import LoanBook
from onesided.metrics.performance import calibration, gini, ks
from onesided.utils.arrays import Flags

SCORE, ALL = "(score)", "All"
TODAY, DECIDED = "today's rule", "as decided"
_BASELINE_CASES, _MIN_VINTAGE = 500, 20

Tables = dict[str, pl.DataFrame]
Row = dict[str, Any]


def pack(book: LoanBook) -> Tables:
    """Work out every table that the book has the facts for."""
    of_age = book.of_age()
    rows = {
        "cut_offs": _cut_offs(of_age),
        "swap_set": _swap_set(of_age),
        "ranking": _ranking(of_age),
        "calibration": _calibration(of_age),
        "vintages": _vintages(book),
        "stability": _stability(book),
        "exploring": exploring.segments(book),
        "proposal": exploring.proposal(of_age),
    }
    return frames({name: list(each) for name, each in rows.items()}) if len(book) else {}


def frames(tables: Mapping[str, list[Row]]) -> Tables:
    """Turn lists of rows into frames, and leave out the empty ones."""
    return {name: pl.DataFrame(rows, infer_schema_length=None).fill_nan(None) for name, rows in tables.items() if rows}


def group_rows(groups: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> Iterator[Row]:
    """Flatten the figures of protected groups, by column and group."""
    for column, figures in groups.items():
        for name, group in figures.items():
            row: Row = {"column": column, "group": name}
            for key, value in group.items():
                row |= interval(key, value) if isinstance(value, list | None) else {key: value}
            yield row


def _share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None


def _outcomes(book: LoanBook, rows: Flags) -> Row:
    ended = rows & book.ended
    return {
        "cases": int(rows.sum()),
        "ended": int(ended.sum()),
        "bad_rate": _share((rows & book.bad).sum(), ended.sum()),
        "profit": float(book.profit[ended].sum()) if ended.any() else None,
    }


def _cut_offs(book: LoanBook) -> Iterator[Row]:
    """Accept the best tenth by P(good), the best two tenths, and so on. Precision and recall are of the declines."""
    scored = np.sort(book.p_good[~np.isnan(book.p_good)])[::-1]
    shares = np.r_[np.arange(1, 10) / 10, 0.95, 0.99, 1]
    limits = np.unique(scored[np.ceil(shares * len(scored) - 1e-9).astype(int) - 1])[::-1] if len(scored) else ()
    choices: list[tuple[str, float | None, Flags]] = [("cut-off", float(p), book.p_good >= p) for p in limits]
    choices += [] if book.by_rule is None else [(TODAY, None, book.by_rule)]
    for name, limit, accept in [*choices, (DECIDED, None, book.accept)]:
        row: Row = {"choice": name, "p_good": limit, "approval_rate": float(accept.mean()), **_outcomes(book, accept)}
        declined = ~accept & book.ended
        for suffix, weight in (("", np.ones(len(book))), ("_by_amount", book.amount)):
            caught = weight[declined & book.bad].sum()
            row[f"precision{suffix}"] = _share(caught, weight[declined].sum())
            row[f"recall{suffix}"] = _share(caught, weight[book.bad].sum())
        yield row


def _swap_set(book: LoanBook) -> Iterator[Row]:
    if book.by_rule is None:
        return
    cells = {"both accept": (1, 1), "newly accepted": (1, 0), "newly declined": (0, 1), "both decline": (0, 0)}
    for name, (ours, theirs) in cells.items():
        rows = (book.accept == ours) & (book.by_rule == theirs)
        risks = 1 - book.p_good[rows & ~np.isnan(book.p_good)]
        yield {"cell": name, **_outcomes(book, rows), "expected_bad_rate": _share(risks.sum(), len(risks))}


def _by_period(book: LoanBook) -> Iterator[tuple[str, Flags]]:
    """Yield the cases of each period that have an estimate and an outcome, and then those of all periods."""
    judged = book.ended & ~np.isnan(book.p_good)
    periods = np.unique(book.periods).tolist()
    parts = [(period, judged & (book.periods == period)) for period in periods] * (len(periods) > 1)
    yield from ((period, rows) for period, rows in [*parts, (ALL, judged)] if rows.any())


def _ranking(book: LoanBook) -> Iterator[Row]:
    for period, rows in _by_period(book):
        p_good = book.p_good[rows]
        good = ~book.bad[rows]
        rates = {"predicted_bad": float(1 - p_good.mean()), "actual_bad": float(1 - good.mean())}
        yield {
            "period": period,
            "ended": len(good),
            **interval("gini", gini(p_good, good)),
            **interval("ks", ks(p_good, good)),
            **rates,
        }


def _calibration(book: LoanBook) -> Iterator[Row]:
    for period, rows in _by_period(book):
        for band in calibration(pl.DataFrame({"p_good": book.p_good[rows], "good": ~book.bad[rows]}), 10):
            yield {
                "period": period,
                "cases": band["cases"],
                "predicted_good": band["predicted"],
                **interval("good_rate", band["good_rate"]),
            }


def _vintages(book: LoanBook) -> Iterator[Row]:
    """The share of each period's accepts that had turned bad by each month on book, among those that are that old."""
    if book.curves is None:
        return
    taken = book.accept & (book.ended | book.open) & ~np.isnan(book.p_good)
    age = book.now - book.at
    delay = np.where(book.bad, book.known_at - book.at, np.inf)
    last = float(min(age.max(), np.fmax.reduce(delay[book.bad], initial=max(np.max(book.maturity), 1))))
    months = np.arange(1, last / MONTH + 1) if last > 3 * MONTH else np.arange(1, 7) * last / 6 / MONTH
    groups = [(period, False, book.periods == period) for period in np.unique(book.periods).tolist()]
    for period, explored, members in [*groups, (ALL, False, True), (ALL, True, True)]:
        (rows,) = (taken & members & (book.explored == explored)).nonzero()
        for month in months.tolist():
            old = rows[age[rows] >= month * MONTH - 1e-9]
            if len(old) >= _MIN_VINTAGE:
                expected = (1 - book.p_good[old]) * book.curves[old].shown(month * MONTH)
                rates = {"actual": float((delay[old] <= month * MONTH).mean()), "expected": float(expected.mean())}
                yield {"vintage": period, "explored": explored, "months_on_book": month, "cases": len(old), **rates}


def _stability(book: LoanBook) -> Iterator[Row]:
    """The PSI of the score and of each column in each month, against the first months that hold enough cases."""
    months, place, counts = np.unique(book.months, return_inverse=True, return_counts=True)
    first = int(counts.cumsum().searchsorted(min(_BASELINE_CASES, len(book) / 4)))
    baseline = place <= first
    kinds = book.features.schema.kind
    later = [(month, place == i) for i, month in enumerate(months.tolist()) if i > first and counts[i] >= MIN_ROWS]
    columns = {SCORE: book.p_good} | {
        name: book.features.column(name) for name in kinds if kinds[name] in ("number", "text")
    }
    for name, cells in columns.items() if later and baseline.sum() >= MIN_ROWS else ():
        bins = binned(cells[baseline], cells)
        usable = ~np.isnan(cells) if name == SCORE else np.ones(len(book), bool)
        for month, rows in later:
            before = bins[baseline & usable]
            after = bins[rows & usable]
            if min(len(before), len(after)) >= MIN_ROWS:
                index = psi(before, after)
                drifted = bool(is_drift(index, len(before), len(after)))
                yield {"column": name, "month": month, "psi": index, "drifted": drifted, "against": months[first]}
