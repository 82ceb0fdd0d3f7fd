"""The sections that a backtest's page and a desk's share. Each is laid out from the tables of the pack."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from onesided.metrics.pack import ALL, Tables
from onesided.metrics.stability import SCORE
from onesided.report import charts, text
from onesided.report.page import Bars, Section
from onesided.report.wording import Wording, ranged

_MAX_VINTAGES, _MAX_DRIFTED, _MIN_OUTCOMES = 6, 6, 30
_SHOWN_APPROVAL_RATES = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


def rows_of(tables: Tables, name: str, **equal: Any) -> list[dict[str, Any]]:
    frame = tables.get(name)
    return [] if frame is None else (frame.filter(**equal) if equal else frame).to_dicts()


def shared(tables: Tables, words: Wording, *, knows_all: bool) -> list[Section]:
    """Lay out the pack. `knows_all` says that the outcomes of declined cases are known too, as in a backtest."""
    return [
        Section("Approval rate, bad rate and profit", list(_cut_offs(tables, words, knows_all))),
        Section("The swap set against today's rule", list(_swap_set(tables, words, knows_all))),
        Section("Ranking and calibration, out of time", list(_ranking(tables, knows_all))),
        Section("Vintages", list(_vintages(tables))),
        Section("Stability", list(_stability(tables))),
    ]


def _cut_offs(tables: Tables, words: Wording, knows_all: bool) -> Iterator[Any]:
    rows = rows_of(tables, "cut_offs")
    if not rows:
        return
    if max(row["ended"] + row["open"] for row in rows) < _MIN_OUTCOMES:
        yield "There are too few cases to compare cut-offs."
        return
    known = (
        "" if knows_all else " A cut-off keeps only cases that were in fact accepted, as the others have no outcome."
    )
    rows = [row | {"approval_rate": row["known_approval_rate"]} for row in rows]
    yield (
        charts.inline(charts.cut_offs(rows, "bad_rate", "Final bad rate"), f"The bad rate at each cut-off.{known}"),
        charts.inline(
            charts.cut_offs(rows, "profit", "Final profit"), "The profit. Its peak is picked with hindsight."
        ),
    )

    limits = [row for row in rows if row["p_good"] is not None]
    rates = np.array([row["approval_rate"] for row in limits])
    nearest = sorted({int(abs(rates - rate).argmin()) for rate in _SHOWN_APPROVAL_RATES if limits})
    has_open = any(row["open"] for row in rows)
    header = ["Accept", "Approval rate", "Final bad rate", "Final profit"]
    header += ["On ended cases"] if has_open else []
    header += ["Precision, by count / amount", "Recall, by count / amount"] if words.fraud else []
    cells = []
    for row in [*(limits[i] for i in nearest), *rows[len(limits) :]]:
        name = row["choice"].capitalize() if row["p_good"] is None else f"P(good) from {row['p_good']:.3f}"
        line = [name, text.share(row["approval_rate"]), text.share(row["bad_rate"]), ranged(row, "profit", words.money)]
        if has_open:
            line.append(words.money(row["profit_so_far"]))
        if words.fraud:
            line += [
                f"{text.share(row[key])} / {text.share(row[f'{key}_by_amount'])}" for key in ("precision", "recall")
            ]
        cells.append(line)
    yield text.Table(header, cells)
    if words.fraud:
        among = "" if knows_all else " Both cover only the payments that were in fact accepted."
        yield (
            "Precision is the share of the declined payments that were bad, and recall the share of the bad ones that "
            f"were declined.{among}"
        )


def _swap_set(tables: Tables, words: Wording, knows_all: bool) -> Iterator[Any]:
    cells = [
        [
            row["cell"].capitalize(),
            *(text.amount(row[key]) for key in ("cases", "ended")),
            *(text.share(row[key]) for key in ("expected_bad_rate", "bad_rate")),
            ranged(row, "profit", words.money),
        ]
        for row in rows_of(tables, "swap_set")
    ]
    if cells:
        profit = "Their profit, if accepted" if knows_all else "Their final profit"
        yield text.Table(["Group", "Cases", "Ended", "Predicted bad rate", "Final bad rate", profit], cells)


def _ranking(tables: Tables, knows_all: bool) -> Iterator[Any]:
    rows = rows_of(tables, "ranking")
    if not rows:
        return
    cells = [
        [
            row["period"],
            text.amount(row["ended"]),
            *(ranged(row, key, "{:z.2f}".format) for key in ("gini", "ks")),
            text.share(row["predicted_bad"]),
            ranged(row, "actual_bad", text.share),
        ]
        for row in rows
    ]
    among = "all cases, accepted or not" if knows_all else "the accepted cases"
    ageing = ""
    if rows[-1]["open"]:
        ageing = (
            " The last column scales each period's own bad outcomes up to the end of its life. For a young period "
            "that is rougher than the final bad rate, which also draws on the other periods."
        )
    yield f"Each estimate was made before its outcome. The figures, with 95% intervals, cover {among}.{ageing}"
    yield text.Table(
        ["Decided in", "Outcomes", "Gini", "KS", "Predicted bad", "Bad, scaled up" if ageing else "Actual bad"], cells
    )
    bands = [
        {"predicted": row["predicted_good"], "good_rate": [row[f"good_rate{end}"] for end in ("", "_low", "_high")]}
        for row in rows_of(tables, "calibration", period=ALL)
    ]
    sizes = {row["column"]: row["log_odds"] for row in rows_of(tables, "importance")}
    bars = [Bars(sizes, "How far each column moves the log odds, in the latest model that decided.")] * bool(sizes)
    yield (charts.inline(charts.calibration(bands), "Calibration, over all periods."), *bars)


def _vintages(tables: Tables) -> Iterator[Any]:
    if "vintages" not in tables:
        return
    names = [name for name in tables["vintages"]["vintage"].unique(maintain_order=True) if name != ALL]
    step = -(-len(names) // _MAX_VINTAGES) or 1
    by_period = {name: rows_of(tables, "vintages", vintage=name) for name in names[::step]}
    apart = {
        name: rows
        for name, flag in (("Ordinary accepts", False), ("Explored accepts", True))
        if (rows := rows_of(tables, "vintages", vintage=ALL, explored=flag))
    }
    captions = (
        "Ordinary accepts by period of decision. Dotted lines are expected: the model's estimates, at this book's "
        "pace.",
        "All periods together, with the explored accepts apart.",
    )
    yield tuple(
        charts.inline(charts.vintages(curves), words)
        for curves, words in zip((by_period, apart), captions, strict=True)
        if curves
    )


def drifted_columns(tables: Tables) -> Sequence[str]:
    """The columns, and perhaps the score, that had drifted in the latest month; the largest drift first."""
    frame = tables.get("stability")
    if frame is None:
        return []
    return frame.filter(pl.col("month") == pl.max("month"), "drifted").sort("psi", descending=True)["column"].to_list()


def _stability(tables: Tables) -> Iterator[Any]:
    frame = tables.get("stability")
    if frame is None:
        return
    month = pl.col("month")
    psi = pl.col("psi")
    columns = frame.group_by("column", maintain_order=True).agg(
        latest=psi.last(), worst=psi.max(), when=month.get(psi.arg_max()), since=month.filter("drifted").first()
    )
    columns = columns.sort(pl.col("column") == SCORE, "worst", descending=True)
    shown = columns.filter((pl.col("column") == SCORE) | pl.col("since").is_not_null())[: _MAX_DRIFTED + 1]
    cells = [
        ["The score" if name == SCORE else name, f"{latest:.2f}", f"{worst:.2f} in {when}", since or "never"]
        for name, latest, worst, when, since in shown.iter_rows()
    ]
    drifted = columns.filter(pl.col("column") != SCORE)["since"].count()
    yield (
        f"The population stability index (PSI) of each month, against {frame['against'][-1]}. Over 0.2 beyond chance "
        f"counts as drift, which {drifted} of the model's columns have shown. The workbook has every figure."
    )
    for first_month, version in frame.drop_nulls("promoted").select("month", "promoted").unique().sort("month").rows():
        yield f"Version {version} took over in {first_month}. From then on, months are set against its training period."
    yield text.Table(["", "Latest", "Worst", "First drifted"], cells)
