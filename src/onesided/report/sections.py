"""The sections that a backtest's page and a desk's share. Each is laid out from the tables of the pack."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from onesided.metrics.pack import ALL, SCORE, Tables
from onesided.report import charts, text
from onesided.report.page import Bars, Code, Section

Money = Callable[[float | None], str]
_MAX_VINTAGES, _MAX_DRIFTED, _MIN_OUTCOMES = 6, 6, 30
_SHOWN_APPROVAL_RATES = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


def rows_of(tables: Tables, name: str, **equal: Any) -> list[dict[str, Any]]:
    frame = tables.get(name)
    return [] if frame is None else (frame.filter(**equal) if equal else frame).to_dicts()


def shared(tables: Tables, money: Money, *, rule: str | None, knows_all: bool) -> list[Section]:
    """Lay out the pack. `knows_all` says that the outcomes of declined cases are known too, as in a backtest."""
    return [
        Section("Approval rate, bad rate and profit", list(_cut_offs(tables, money, knows_all))),
        Section("The swap set against today's rule", list(_swap_set(tables, money, knows_all))),
        Section(
            "What exploring has cost and found",
            [*_exploring(tables, money), *_proposal(tables, money, rule, knows_all)],
        ),
        Section("Ranking and calibration, out of time", list(_ranking(tables, knows_all))),
        Section("Vintages", list(_vintages(tables))),
        Section("Stability", list(_stability(tables))),
    ]


def _ranged(row: Mapping[str, Any], key: str, form: Callable[[float], str]) -> str:
    return "-" if row[key] is None else "{} ({} to {})".format(*(form(row[key + end]) for end in ("", "_low", "_high")))


def _cut_offs(tables: Tables, money: Money, knows_all: bool) -> Iterator[Any]:
    rows = rows_of(tables, "cut_offs")
    if max((row["ended"] for row in rows), default=0) < _MIN_OUTCOMES:
        yield from ["Too few cases have ended to compare cut-offs."] * bool(rows)
        return
    known = (
        "" if knows_all else " Only accepted cases that have ended count, so the line flattens where few were tried."
    )
    yield (
        charts.inline(charts.cut_offs(rows, "bad_rate", "Bad among accepted"), f"The bad rate at each cut-off.{known}"),
        charts.inline(
            charts.cut_offs(rows, "profit", "Profit"), "The profit. The best cut-off here is picked with hindsight."
        ),
    )
    limits = [row for row in rows if row["p_good"] is not None]
    nearest = {
        min(range(len(limits)), key=lambda i: abs(limits[i]["approval_rate"] - rate))
        for rate in _SHOWN_APPROVAL_RATES
        if limits
    }
    cells = [
        [
            row["choice"].capitalize() if row["p_good"] is None else f"P(good) from {row['p_good']:.3f}",
            *(text.share(row[key]) for key in ("approval_rate", "bad_rate")),
            money(row["profit"]),
            *(f"{text.share(row[key])} / {text.share(row[f'{key}_by_amount'])}" for key in ("precision", "recall")),
        ]
        for row in [*(limits[i] for i in sorted(nearest)), *rows[len(limits) :]]
    ]
    header = [
        "Accept",
        "Approval rate",
        "Bad rate",
        "Profit",
        "Precision, by count / amount",
        "Recall, by count / amount",
    ]
    yield text.Table(header, cells)
    among = "" if knows_all else " Both cover only cases that were in fact accepted, and have ended."
    yield (
        "Precision is the share of the declined that were bad, and recall the share of the bad that were "
        f"declined.{among}"
    )


def _swap_set(tables: Tables, money: Money, knows_all: bool) -> Iterator[Any]:
    cells = [
        [
            row["cell"].capitalize(),
            *(text.amount(row[key]) for key in ("cases", "ended")),
            text.share(row["bad_rate"]),
            text.share(row["expected_bad_rate"]),
            money(row["profit"]),
        ]
        for row in rows_of(tables, "swap_set")
    ]
    if cells:
        profit = "Their profit, if accepted" if knows_all else "Their profit so far"
        yield text.Table(["Group", "Cases", "With an outcome", "Known bad rate", "Expected bad rate", profit], cells)


def _exploring(tables: Tables, money: Money) -> Iterator[Any]:
    cells = [
        [
            row["segment"][:1].upper() + row["segment"][1:],
            *(text.amount(row[key]) for key in ("explored", "ended")),
            _ranged(row, "bad_rate", "{:.0%}".format),
            text.share(row["break_even_bad_rate"]),
            *(money(row[key]) for key in ("lost_on_bad", "profit", "open_loss")),
        ]
        for row in rows_of(tables, "exploring")
    ]
    header = [
        "Explored accepts",
        "Cases",
        "Ended",
        "Bad rate",
        "Pays below",
        "Lost on bad",
        "Net profit",
        "Open, at risk",
    ]
    yield text.Table(header, cells) if cells else "No accept has been explored."


def _proposal(tables: Tables, money: Money, rule: str | None, knows_all: bool) -> Iterator[Any]:
    rows = rows_of(tables, "proposal")
    if rule is None:
        yield "Give today's rule as --incumbent, and this section will propose how to widen it."
        return
    if not rows:
        yield "No simple segment that today's rule declines has clearly paid, so no change to the rule is proposed."
        return
    among = "all that it declines" if knows_all else "the tried cases that have ended, which are the likelier ones"
    yield (
        f"Blind spots of the rule were sought in a random half of {among}. The figures, with 95% intervals, are of "
        "the other half."
    )
    cells = [
        [
            row["segment"],
            *(text.amount(row[key]) for key in ("applicants", "measured")),
            _ranged(row, "good_rate", "{:.0%}".format),
            _ranged(row, "profit", money),
            text.share(row["accepted"]),
        ]
        for row in rows
    ]
    yield text.Table(["Segment", "Applicants", "Measured", "Good", "Their profit", "Now accepted"], cells)
    if all(row["widened_rule"] for row in rows):
        yield "Proposal: widen today's rule to this. onesided evaluate shows what it would have earned on a desk."
        yield Code(rows[-1]["widened_rule"])
    else:
        yield "Proposal: review today's rule as a whole. What it declines paid throughout, and no segment stands apart."


def _ranking(tables: Tables, knows_all: bool) -> Iterator[Any]:
    rows = rows_of(tables, "ranking")
    if not rows:
        return
    cells = [
        [
            row["period"],
            text.amount(row["ended"]),
            *(_ranged(row, key, "{:z.2f}".format) for key in ("gini", "ks")),
            *(text.share(row[key]) for key in ("predicted_bad", "actual_bad")),
        ]
        for row in rows
    ]
    among = (
        "all cases, accepted or not" if knows_all else "accepted cases that have ended, and bad ones tend to end first"
    )
    yield f"Each estimate was made before its outcome was known. The figures, with 95% intervals, cover {among}."
    yield text.Table(["Decided in", "Outcomes", "Gini", "KS", "Predicted bad", "Actual bad"], cells)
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
        f"The population stability index (PSI) of each period, against the cases up to {frame['against'][0]}. Over "
        f"0.2 beyond chance counts as drift, which {drifted} of the model's columns have shown. The workbook has every "
        "figure."
    )
    yield text.Table(["", "Latest", "Worst", "First drifted"], cells)
