"""A backtest's result as tables and sentences, for the terminal and the page alike."""

from typing import Any

from onesided.metrics.figures import Figures
from onesided.policies.building import EVERYONE, INCUMBENT
from onesided.report import guards, text

_MONEY = {"profit", "profit_so_far", "regret", "expected_regret", "explored_profit", "lent"}
_HEADINGS = {
    "profit": "Profit",
    "profit_so_far": "On ended\ncases",
    "regret": "Regret",
    "expected_regret": "Expected\nregret",
    "lent": "Lent",
    "return": "Return",
    "accept_rate": "Accepted",
    "bad_rate": "Bad among\naccepted",
    "good_rejected": "Good turned\naway",
    "explored": "Explored\naccepts",
    "explored_profit": "Their\nprofit",
}
_REGRET = "Regret is the reference's profit minus the policy's."


def as_text(result: Figures) -> str:
    means = f"Means over {result.seeds} seeds." if result.seeds > 1 else "One seed."
    parts: list[Any] = [
        text.paragraph(f"{result.setting} {means}"),
        figures_table(result),
        text.bullets(*differences(result)),
    ]
    if result.years:
        parts += ["By year of decision", years_table(result)]
    if result.guarded.budget is not None:
        parts += guards.budget_table(result.guarded.budget, result.policies)
    if result.groups:
        parts += guards.group_tables(result.groups[first := next(iter(result.groups))], first)
    if result.audits:
        parts.append(text.bullets("The audit of the first run, once all its outcomes are in", audits(result)))
    if result.notices:
        parts.append(text.bullets("Warnings", result.notices))
    return "\n\n".join(map(str, [*parts, text.bullets("How to read this", limits(result))]))


def audits(result: Figures) -> list[str]:
    return [f"{name}: {audit}" for name, audit in result.audits.items()]


def limits(result: Figures) -> list[str]:
    return [f"{_REGRET} {explored_means(result)}", *result.limits]


def explored_means(result: Figures) -> str:
    if INCUMBENT in result.books:
        greedy = " So greedy has them too: its model alone goes beyond that rule."
        return "An accept is explored if today's rule would not have made it." + greedy * ("greedy" in result.books)
    greedy = " Those of greedy are only its first, from before ten good outcomes were known."
    return "An accept is explored if the policy's own model did not yet support it." + greedy * (
        "greedy" in result.books
    )


def scale_of(result: Figures) -> float:
    """The largest sum in the table of policies, by which all sums are rounded alike."""
    return max(abs(figures[key] or 0) for figures in result.policies.values() for key in ("profit", "regret"))


def money(result: Figures, value: float | None) -> str:
    return text.amount(value, scale_of(result))


def _cell(result: Figures, key: str, value: float | None) -> str:
    if key in _MONEY:
        return money(result, value)
    return text.share(value) if key.endswith(("rate", "return")) else text.amount(value)


def years_table(result: Figures) -> text.Table:
    keys = [key for key in ("profit", "return", "accept_rate") if key in result.policies[EVERYONE]]
    rows = [
        [
            str(year),
            name,
            *(_cell(result, key, figures[key]) for key in keys),
            text.share(None if figures["mean_p_good"] is None else 1 - figures["mean_p_good"]),
            text.share(figures["bad_among_all"]),
        ]
        for year, policies in result.years.items()
        for name, figures in policies.items()
    ]
    header = [
        "Year",
        "Policy",
        *(_HEADINGS[key] for key in keys),
        "Bad among all,\npredicted",
        "Bad among\nall, truly",
    ]
    return text.Table(header, rows, left=(0, 1))


def figures_table(result: Figures, *, regret: bool = True) -> text.Table:
    keys = [key for key in _HEADINGS if key in result.policies[EVERYONE] and (regret or "regret" not in key)]
    rows = [[name, *(_cell(result, key, figures[key]) for key in keys)] for name, figures in result.policies.items()]
    return text.Table(["Policy", *(_HEADINGS[key] for key in keys)], rows)


def differences(result: Figures) -> tuple[str, list[str]]:
    """Return a heading and lines comparing the first policy with every other row, and the rest with the incumbent."""
    first, *others = result.books
    pairs = [(first, other) for other in others]
    if INCUMBENT in others:
        pairs += [(other, INCUMBENT) for other in others[: others.index(INCUMBENT)]]
    lines = []
    for ours, theirs in pairs:
        gap = result.difference(ours, theirs)
        line = f"{ours} earned {money(result, abs(gap.mean))} {'less' if gap.mean < 0 else 'more'} than {theirs}"
        if gap.low is not None and gap.high is not None:
            low, high = (gap.low, gap.high) if gap.mean >= 0 else (-gap.high, -gap.low)
            line += f" ({money(result, low)} to {money(result, high)})"
        lines.append(line + (": within the noise." if gap.within_noise else "."))
    if result.seeds == 1:
        return "Differences (one seed gives no interval, so any may be noise: raise --seeds)", lines
    return "Differences on the same streams (95% intervals, for the luck of both order and cases)", lines
