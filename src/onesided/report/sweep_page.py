"""The HTML report of a sweep."""

from collections.abc import Sequence
from typing import Any

from onesided.metrics.figures import Figures
from onesided.report import backtest_text, charts, summary, sweep_text
from onesided.report.page import Section, html
from onesided.report.sweep_text import Combinations, in_words, shown


def figure(options: Combinations, results: Sequence[Figures]) -> Any:
    """Plot profit against worst loss: a line through the first option's values for each combination of the rest."""
    first = next(iter(results[0].books))
    curves: dict[str, list[tuple[float, float, str]]] = {}
    for change, result in zip(options, results, strict=True):
        (_, value), *others = change.items()
        point = result.policies[first]["worst_loss"] or 0, result.policies[first]["profit"] or 0, shown(value)
        curves.setdefault(in_words(dict(others)) or first, []).append(point)
    return charts.trade_off(curves, "Worst loss from exploring, in your money", "Profit, in your money")


def page(options: Combinations, results: Sequence[Figures]) -> str:
    first = next(iter(results[0].books))
    origin = results[0].origin
    assert origin is not None
    assumes = bool(sweep_text.assumed(options, results))
    opening = summary.of_backtest(results[0 if assumes else sweep_text.best(results)])
    headline = sweep_text.verdict(options, results) + f" Below is the first: {in_words(options[0])}." * assumes
    caption = f"{first}: mean profit, and the worst loss in any run. Points show the {next(iter(options[0]))}."
    picked = "The best of many combinations looks a little better than it is, since luck helped to pick it."
    varied = " ".join(f"--vary={n}={','.join(dict.fromkeys(str(o[n]) for o in options))}" for n in options[0])
    sections = [
        Section(
            "Profit against the worst loss from exploring",
            [
                (charts.inline(figure(options, results), caption),),
                sweep_text.table(options, results),
                backtest_text.explored_means(results[0]),
            ],
        ),
        Section("The first combination", [results[0].setting]),
        Section("Warnings", [notices] if (notices := sweep_text.notices(results)) else []),
        Section("What this cannot tell", [[*[picked] * (not assumes), *summary.limits(results[0])]]),
        Section("To reproduce this page", [[*origin.provenance, f"Added to that command: {varied}"]]),
    ]
    return html(origin.title, opening._replace(headline=headline), sections)
