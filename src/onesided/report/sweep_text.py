"""A sweep as a table and sentences. Each function takes the combinations of options, and the result of each."""

from collections.abc import Mapping, Sequence
from typing import Any

from onesided.metrics.figures import Figures
from onesided.report import backtest_text, text

Combinations = Sequence[Mapping[str, Any]]


_ASSUMPTIONS = ("profit", "amount", "history", "delay", "batch", "sample_weight")


def as_text(options: Combinations, results: Sequence[Figures]) -> str:
    setting = text.paragraph(f"The first combination: {results[0].setting} Means over seeds: {results[0].seeds}.")
    warnings = [text.bullets("Warnings", notices(results))] if notices(results) else []
    limits = text.bullets("How to read this", [backtest_text.explored_means(results[0]), *results[0].limits])
    parts = [setting, str(table(options, results)), text.paragraph(verdict(options, results)), *warnings, limits]
    return "\n\n".join(parts)


def best(results: Sequence[Figures]) -> int:
    """Return the index of the combination in which the first policy earned most."""
    profits = [next(iter(result.policies.values()))["profit"] or 0 for result in results]
    return profits.index(max(profits))


def assumed(options: Combinations, results: Sequence[Figures]) -> list[str]:
    """List the varied options that are assumptions about the world, and not choices. No value of those is best."""
    stakes = () if results[0].stakes.get("realised_gain") is not None else ("gain", "loss")
    return [name for name in options[0] if name in (*stakes, *_ASSUMPTIONS)]


def verdict(options: Combinations, results: Sequence[Figures]) -> str:
    names = assumed(options, results)
    if names:
        return (
            f"No combination is named as the winner, since {' and '.join(names)} cannot be chosen: the profit depends "
            "on what is assumed there. Compare only rows that assume the same."
        )
    figures = next(iter(results[best(results)].policies.values()))
    slack = ", a budget that never refused a case" * (figures.get("refused_for_budget") == 0)
    return f"The best of {len(results)} combinations is {in_words(options[best(results)])}{slack}."


def notices(results: Sequence[Figures]) -> list[str]:
    return list(dict.fromkeys(notice for result in results for notice in result.notices))


def table(options: Combinations, results: Sequence[Figures]) -> text.Table:
    counts = {"explored": "Explored\naccepts"}
    if any(result.guarded.budget is not None for result in results):
        counts["refused_for_budget"] = "Refused\nfor budget"
    rows = [
        [
            *map(shown, change.values()),
            name,
            *(backtest_text.money(result, figures.get(key)) for key in ("profit", "worst_loss")),
            *(text.amount(figures.get(key)) for key in counts),
            text.share(figures["accept_rate"]),
        ]
        for change, result in zip(options, results, strict=True)
        for name, figures in result.policies.items()
        if "worst_loss" in figures or result is results[0] or figures != results[0].policies.get(name)
    ]
    header = [*options[0], "Policy", "Profit", "Worst loss\nfrom exploring", *counts.values(), "Accepted"]
    return text.Table(header, rows, left=(len(options[0]),))


def in_words(change: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {shown(value)}" for name, value in change.items())


def shown(value: Any) -> str:
    return f"{value:,.10g}" if type(value) in (int, float) else "none" if value is None else str(value)
