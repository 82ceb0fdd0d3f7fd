"""Charts. Each line has its own dashes or marks, so that none needs colour."""

import io
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from onesided.metrics.effects import EffectCurve
from onesided.report.page import Chart
from onesided.utils.arrays import Floats
from onesided.utils.errors import printable

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#555555", "#cc79a7", "#e69f00")
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))
_MARKS = "os^Dvx"
_MAX_POINTS = 200


def over_time(x: Any, runs: Mapping[str, Floats], ylabel: str, *, level: float | None = 0) -> Figure:
    """Plot the mean of each name's runs (a row per run) as a line, in a band from the lowest run to the highest."""
    dated = np.issubdtype(x.dtype, np.datetime64)
    (ends,) = np.append(x[1:] != x[:-1], True).nonzero()
    shown = ends[np.unique(np.linspace(0, len(ends) - 1, _MAX_POINTS).astype(int))]
    axes = _axes("Date of decision" if dated else "Cases decided", ylabel)
    for (name, values), colour, dashes in zip(runs.items(), cycle(_COLOURS), cycle(_DASHES)):
        axes.plot(x[shown], values[:, shown].mean(axis=0), color=colour, linestyle=dashes, label=_label(name))
        axes.fill_between(
            x[shown], values[:, shown].min(axis=0), values[:, shown].max(axis=0), color=colour, alpha=0.15, lw=0
        )
    if level is not None:
        axes.axhline(level, color="black", linewidth=0.7)
    if dated:
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))  # type: ignore[no-untyped-call]
    return _with_legend(axes)


def calibration(bands: Sequence[Mapping[str, Any]]) -> Figure:
    """Plot each band's observed `good_rate`, with its interval, against its `predicted` rate."""
    axes = _axes("Predicted good", "Truly good")
    x = [band["predicted"] for band in bands]
    y, low, high = np.array([band["good_rate"] for band in bands]).T
    ends = [min(*x, *low), max(*x, *high)]
    axes.plot(ends, ends, color="black", linewidth=0.7, linestyle=":", label="Perfect")
    axes.errorbar(
        x, y, np.abs([y - low, high - y]), fmt="o", color=_COLOURS[0], markersize=4, label="Cases, with 95% intervals"
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _with_legend(axes)


def cut_offs(rows: Sequence[Mapping[str, Any]], key: str, ylabel: str) -> Figure:
    """Plot one figure of the cut-offs against their approval rates. The rows with no cut-off are marked apart."""
    axes = _axes("Approval rate", ylabel)
    rows = [row for row in rows if row[key] is not None]
    line = [(row["approval_rate"], row[key]) for row in rows if row["p_good"] is not None]
    if line:
        axes.plot(*zip(*line, strict=True), color=_COLOURS[0], marker=".", label="A cut-off on the model")
    for row, colour, mark in zip(
        (row for row in rows[::-1] if row["p_good"] is None), _COLOURS[2:0:-1], "sD", strict=False
    ):
        axes.plot(row["approval_rate"], row[key], mark, color=colour, markersize=8, label=row["choice"].capitalize())
    for axis in (axes.xaxis, axes.yaxis) if key.endswith("rate") else (axes.xaxis,):
        axis.set_major_formatter(PercentFormatter(1))
    return _with_legend(axes, columns=3)


def vintages(curves: Mapping[str, Sequence[Mapping[str, Any]]]) -> Figure:
    """Plot each group's actual bad rate by months on book, and dotted in the same colour the expected one."""
    axes = _axes("Months on book", "Turned bad so far")
    for (name, rows), colour, mark in zip(curves.items(), cycle(_COLOURS), cycle(_MARKS)):
        months, actual, expected = ([row[key] for row in rows] for key in ("months_on_book", "actual", "expected"))
        axes.plot(months, actual, color=colour, marker=mark, markersize=4, markevery=len(rows) // 6 + 1, label=name)
        axes.plot(months, expected, color=colour, linestyle=":")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _with_legend(axes, columns=4)


def verdicts(rows: Sequence[Mapping[str, Any]], currency: str | None) -> Figure:
    """Plot each segment's profit per case with its interval. Each verdict has a mark of its own."""
    axes = _axes(_in_unit("Expected profit per case", currency), "", size=(6, 0.8 + 0.38 * len(rows)))
    styles = {"widen": (_COLOURS[2], "^"), "stop": (_COLOURS[1], "v"), "wait": (_COLOURS[3], "o")}
    for place, row in enumerate(rows):
        colour, mark = styles[row["verdict"]]
        axes.plot([row["profit_per_case_low"], row["profit_per_case_high"]], [place, place], color=colour)
        axes.plot(row["profit_per_case"], place, mark, color=colour)
    names = [printable(f"{row['verdict'].capitalize()}: {row['segment']}") for row in rows]
    labels = [textwrap.fill(name, 40, max_lines=2, placeholder="…") for name in names]
    axes.set_yticks(range(len(rows)), labels, parse_math=False, fontsize=9)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.axvline(0, color="black", linewidth=0.7)
    return _figure_of(axes)


def months(rows: Sequence[Mapping[str, Any]], currency: str | None) -> Figure:
    """Plot each month's expected final profit with its interval, and what its ended cases have earned."""
    axes = _axes("Month of decision", _in_unit("Profit", currency), size=(6, 3))
    places = np.arange(len(rows))
    final, low, high, so_far = (
        np.array([row[key] for row in rows]) for key in ("profit", "profit_low", "profit_high", "profit_so_far")
    )
    axes.errorbar(places, final, [final - low, high - final], fmt="o", color=_COLOURS[0], label="At the end")
    axes.plot(places, so_far, "x", color=_COLOURS[1], label="So far")
    named = places[:: -(-len(rows) // 6)]
    axes.set_xticks(named, [rows[place]["month"] for place in named])
    axes.axhline(0, color="black", linewidth=0.7)
    return _with_legend(axes)


def _in_unit(label: str, currency: str | None) -> str:
    return f"{label} ({_label(currency)})" if currency else label


def effect(curve: EffectCurve, reach: float, *, dates: bool) -> Figure:
    """Plot a column's effect within plus or minus `reach`: a line over its numbers, and a bar for each other value."""
    figure = Figure(figsize=(5, 2.6), layout="constrained")
    widths = [width for width in (8 * bool(len(curve.numbers)), len(curve.apart)) if width] or [1]
    panels = figure.subplots(1, len(widths), sharey=True, width_ratios=widths, squeeze=False)[0]
    if len(curve.numbers):
        x = curve.numbers.astype("datetime64[D]") if dates else curve.numbers
        panels[0].plot(x, curve.along, color=_COLOURS[0], marker="o" if len(x) < 12 else "", markersize=4)
        panels[0].xaxis.set_major_locator(MaxNLocator(3 if dates else 4))
        if not dates:
            panels[0].xaxis.set_major_formatter(FuncFormatter(lambda value, _: _short(value)))
    if curve.apart:
        panels[-1].bar(range(len(curve.apart)), list(curve.apart.values()), color=_COLOURS[0], width=0.6)
        labels = [_label(value or "empty", 16) for value in curve.apart]
        upright = len(curve.apart) <= 4
        slant: dict[str, Any] = {} if upright else {"rotation": 35, "ha": "right"}
        panels[-1].set_xticks(range(len(labels)), labels, parse_math=False, fontsize=9, **slant)
    for axes in panels:
        axes.axhline(0, color="black", linewidth=0.7)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set(ylim=(-1.1 * reach, 1.1 * reach), ylabel="Log odds of good")
    return figure


def trade_off(curves: Mapping[str, Sequence[tuple[float, float, str]]], xlabel: str, ylabel: str) -> Figure:
    """Plot curves whose points are each given as x, y and a short label."""
    axes = _axes(xlabel, ylabel)
    for (name, points), colour, dashes, mark in zip(curves.items(), cycle(_COLOURS), cycle(_DASHES), cycle(_MARKS)):
        x, y, _ = zip(*points, strict=True)
        axes.plot(x, y, color=colour, linestyle=dashes, marker=mark, label=_label(name))
        for point in dict.fromkeys(zip(x, y, strict=True)):
            label = ", ".join(text for *at, text in points if tuple(at) == point)
            axes.annotate(_label(label, 20), point, (4, 4), textcoords="offset points", fontsize=8, parse_math=False)
    axes.margins(0.15)
    return _with_legend(axes)


def inline(figure: Figure, caption: str) -> Chart:
    """Render a figure as SVG. Text stays text, so that the reader's own fonts draw any writing system."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": caption}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(
            svg := io.StringIO(), format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    return Chart("<svg" + svg.getvalue().partition("<svg")[2], caption)


def _axes(xlabel: str, ylabel: str, size: tuple[float, float] = (5, 3.2)) -> Axes:
    axes = Figure(figsize=size, layout="constrained").subplots()
    axes.set_xlabel(xlabel, parse_math=False)
    axes.set_ylabel(ylabel, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e3e7ec", linewidth=0.6)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5))
        axis.set_major_formatter(FuncFormatter(lambda value, _: _short(value)))
    return axes


def _short(value: float) -> str:
    return f"{value / 1e6:,.6g}M" if abs(value) >= 1e6 else f"{value:z,.6g}"


def _label(name: str, width: int = 26) -> str:
    """Shorten a label to `width`. A leading underscore gets a space before it, or matplotlib would hide the label."""
    name = printable(name)
    return " " * name.startswith("_") + (name if len(name) <= width else textwrap.wrap(name, width - 1)[0] + "…")


def _figure_of(axes: Axes) -> Figure:
    figure = axes.get_figure(root=True)
    assert figure is not None
    return figure


def _with_legend(axes: Axes, columns: int = 2) -> Figure:
    figure = _figure_of(axes)
    legend = figure.legend(loc="outside upper center", ncols=columns, frameon=False, fontsize=9)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
