"""The HTML report of a backtest."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from onesided.metrics.figures import Figures
from onesided.metrics.profit import WORTHWHILE
from onesided.policies.building import EVERYONE, INCUMBENT
from onesided.report import backtest_text, charts, guards, sections, summary
from onesided.report.page import Section, html
from onesided.report.summary import GREEDY
from onesided.utils.arrays import Floats

_POLICY_DESCRIPTIONS = {
    "fast-plot": "a model that is retrained as outcomes come, and also tries a few cases that it is unsure of",
    GREEDY: "plain retraining: the same model, with no such trials",
    "epsilon-greedy": "plain retraining, plus accepts at random",
    INCUMBENT: "today's rule",
    EVERYONE: "accepting everyone",
}


def page(result: Figures) -> str:
    first = next(iter(result.books))
    evidence = result.evidence
    assert evidence is not None
    money = partial(backtest_text.money, result)
    rule = evidence.options.incumbent
    first_run = f" The sections that follow are about the first of {result.seeds} runs." * (result.seeds > 1)
    parts = [
        Section("The policies side by side", [*_side_by_side(result, first), f"{result.setting}{first_run}"]),
        *sections.shared(result.tables(), money, rule=rule, knows_all=True),
        Section("Protected groups", guards.group_tables(result.groups[first], first) if result.groups else []),
        Section("The random audit", [backtest_text.audits(result)] if result.audits else []),
        Section("Warnings", [list(result.notices)] if result.notices else []),
        Section("What this cannot tell", [summary.limits(result)]),
        Section("To reproduce this page", [list(evidence.provenance)]),
    ]
    return html(evidence.title, summary.of_backtest(result), parts)


def regret_figure(result: Figures) -> Any:
    best = _running(result, EVERYONE, WORTHWHILE)
    regrets = {name: best - _running(result, name) for name in _charted(result)}
    return charts.over_time(_time_axis(result), regrets, "Regret so far, in your money")


def _side_by_side(result: Figures, first: str) -> Iterator[Any]:
    yield backtest_text.figures_table(result, regret=False)
    meanings = (f"{name} is {meaning}." for name, meaning in _POLICY_DESCRIPTIONS.items() if name in result.books)
    yield " ".join([f"The new policy is {first}.", *meanings, backtest_text.explored_means(result)])
    x = _time_axis(result)
    budget = result.guarded.budget
    profits = charts.over_time(x, {name: _running(result, name) for name in _charted(result)}, "Profit so far")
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


def _running(result: Figures, name: str, accept: pl.Expr | None = None) -> Floats:
    """Return the cumulative profit after each case, a row per seed. `accept` replaces the policy's decisions."""
    earned = (pl.col("profit") * (pl.col("accept") if accept is None else accept)).fill_null(0).cum_sum()
    return np.array([book.select(earned).to_series().to_numpy() for book in result.books[name]])


def _time_axis(result: Figures) -> Any:
    book = result.books[EVERYONE][0]
    return book["date"].to_numpy() if "date" in book.columns else np.arange(1, len(book) + 1)


def _charted(result: Figures) -> list[str]:
    """List the policies to chart, without accept-all if its regret is so large that it would flatten the others."""
    regrets = {name: figures["regret"] or 0 for name, figures in result.policies.items()}
    others = max(abs(regret) for name, regret in regrets.items() if name != EVERYONE)
    return [name for name in regrets if name != EVERYONE or regrets[name] <= 1.5 * others]
