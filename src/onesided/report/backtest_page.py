"""The HTML report of a backtest."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from onesided.metrics.figures import Figures, running_profit, time_axis
from onesided.metrics.profit import WORTHWHILE
from onesided.policies.building import EVERYONE, INCUMBENT
from onesided.report import backtest_text, charts, guards, pilot_sections, sections, summary
from onesided.report.page import Section, html
from onesided.report.summary import GREEDY

_POLICY_DESCRIPTIONS = {
    "fast-plot": "a model that is retrained as outcomes come, and also tries a few cases that it is unsure of",
    GREEDY: "plain retraining: the same model, with no such trials",
    "epsilon-greedy": "plain retraining, plus accepts at random",
    INCUMBENT: "today's rule",
    EVERYONE: "accepting everyone",
}


def page(result: Figures) -> str:
    first = next(iter(result.books))
    origin = result.origin
    assert origin is not None
    words = summary.wording_of(result)
    tables = result.tables()
    first_run = [f"The sections that follow are about the first of {result.seeds} runs."] if result.seeds > 1 else []
    unit = [f"Amounts are in {words.currency}."] if words.currency else []
    parts = [
        Section("What changes, what it earns, and what it can lose", [*summary.in_full(result), *unit, *first_run]),
        *pilot_sections.sections(tables, words, origin.options.incumbent),
        *sections.shared(tables, words, knows_all=True),
        Section("Protected groups", guards.group_tables(result.groups[first], first) if result.groups else []),
        Section("The random audit", [backtest_text.audits(result)] if result.audits else []),
        Section("The policies side by side", [*_side_by_side(result, first), result.setting]),
        Section("Warnings", [list(result.notices)] if result.notices else []),
        Section("What this cannot tell", [summary.limits(result)]),
        Section("To reproduce this page", [list(origin.provenance)]),
    ]
    return html(origin.title, summary.of_backtest(result), parts)


def regret_figure(result: Figures) -> Any:
    best = running_profit(result, EVERYONE, WORTHWHILE)
    regrets = {name: best - running_profit(result, name) for name in _charted(result)}
    return charts.over_time(time_axis(result), regrets, "Regret so far, in your money")


def _side_by_side(result: Figures, first: str) -> Iterator[Any]:
    yield backtest_text.figures_table(result, regret=False)
    meanings = (f"{name} is {meaning}." for name, meaning in _POLICY_DESCRIPTIONS.items() if name in result.books)
    yield " ".join([f"The new policy is {first}.", *meanings, backtest_text.explored_means(result)])
    x = time_axis(result)
    budget = result.guarded.budget
    profits = charts.over_time(x, {name: running_profit(result, name) for name in _charted(result)}, "Profit so far")
    lost, reserved = (
        np.array([book[name].to_numpy() for book in result.books[first]]) for name in ("lost", "reserved")
    )
    used = charts.over_time(
        x, {"Lost and still at risk": lost + reserved, "Lost": lost}, "Explored accepts", level=budget
    )
    refused = result.policies[first].get("refused_for_budget") or 0
    capped = f"The black line is the budget, for lack of which {refused:,.0f} cases were declined."
    yield (
        charts.inline(profits, "Each case's final profit is counted when it is decided. Bands span the runs."),
        charts.inline(
            used, "No budget was set. This is how much of one it would have used." if budget is None else capped
        ),
    )


def _charted(result: Figures) -> list[str]:
    """List the policies to chart, without accept-all if its regret is so large that it would flatten the others."""
    regrets = {name: figures["regret"] or 0 for name, figures in result.policies.items()}
    others = max(abs(regret) for name, regret in regrets.items() if name != EVERYONE)
    return [name for name in regrets if name != EVERYONE or regrets[name] <= 1.5 * others]
