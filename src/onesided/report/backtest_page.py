"""The HTML report of a backtest."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from onesided.metrics.blind_spots import blind_spots
from onesided.metrics.calibration import calibration
from onesided.metrics.figures import Figures
from onesided.metrics.profit import WORTHWHILE
from onesided.policies.building import EVERYONE, INCUMBENT
from onesided.report import backtest_text, charts, guards, text
from onesided.report.page import Bars, Section, html
from onesided.report.summary import GREEDY, answer, lead, rivals_of, running

_BANDS = "Lines are means over the seeds, and bands run from the lowest to the highest."
_POLICY_DESCRIPTIONS = {
    "fast-plot": "a model that is retrained as outcomes come, and also tries a few cases that it is unsure of",
    GREEDY: "plain retraining: the same model, with no such trials",
    "epsilon-greedy": "plain retraining, plus accepts at random",
    INCUMBENT: "today's rule",
    EVERYONE: "accepting everyone",
}


def page(result: Figures) -> str:
    first, evidence = next(iter(result.books)), result.evidence
    assert evidence is not None
    calibration_chart = charts.inline(
        charts.calibration(calibration(result.books[first][0], 10)),
        "Estimates at the time of each decision, in the first run, against the outcomes of all cases, accepted or not.",
    )
    importance_caption = (
        f"How far each column moves a case's log odds, in the model with which {first} ended the first run:"
    )
    sections = [
        Section(
            "The figures",
            [
                backtest_text.figures_table(result),
                " ".join(
                    f"{name} is {meaning}." for name, meaning in _POLICY_DESCRIPTIONS.items() if name in result.books
                ),
                backtest_text.differences(result)[1],
                *_gain_attribution(result),
                f"{result.setting} Means over seeds: {result.seeds}.",
            ],
        ),
        Section("Over time", list(_over_time(result, first))),
        Section("The budget", list(_budget(result, first))),
        Section("Blind spots", list(_blind_spots(result, first))),
        Section("Who is decided differently", list(_swap_set(result, first))),
        Section("By period of decision", [backtest_text.years_table(result) if result.years else _quarters(result)]),
        Section(
            "The model",
            [(calibration_chart,), *([importance_caption, Bars(evidence.effects)] if evidence.effects else [])],
        ),
        Section("Protected groups", guards.group_tables(result.groups[first], first) if result.groups else []),
        Section("The random audit", [backtest_text.audits(result)] if result.audits else []),
        Section("Warnings", [list(result.notices) or "Reading the table and checking it for leaks raised none."]),
        Section("What this cannot tell", [backtest_text.limits(result)]),
        Section("To reproduce this page", [list(evidence.provenance)]),
    ]
    return html(evidence.title, answer(result), sections)


def _time_axis(result: Figures) -> Any:
    book = result.books[EVERYONE][0]
    return book["date"].to_numpy() if "date" in book.columns else np.arange(1, len(book) + 1)


def regret_figure(result: Figures) -> Any:
    best = running(result, EVERYONE, WORTHWHILE)
    regrets = {name: best - running(result, name) for name in _charted(result)}
    return charts.over_time(_time_axis(result), regrets, "Regret so far, in your money")


def _charted(result: Figures) -> list[str]:
    """List the policies to chart, without accept-all if its regret is so large that it would flatten the others."""
    regrets = {name: figures["regret"] or 0 for name, figures in result.policies.items()}
    others = max(abs(regret) for name, regret in regrets.items() if name != EVERYONE)
    return [name for name in regrets if name != EVERYONE or regrets[name] <= 1.5 * others]


def _gain_attribution(result: Figures) -> Iterator[str]:
    if rivals_of(result).keys() >= {INCUMBENT, GREEDY}:
        first, money = next(iter(result.books)), partial(backtest_text.money, result)
        yield (
            f"Of the difference from today's rule, {money(result.difference(GREEDY, INCUMBENT).mean)} is the model's: "
            f"plain retraining (greedy) gets that too. The other {money(result.difference(first, GREEDY).mean)} is "
            f"that of {first}'s trials. Both have explored accepts, since those are all that go beyond today's rule."
        )


def _over_time(result: Figures, first: str) -> Iterator[Any]:
    x, ahead = _time_axis(result), lead(result)
    lines = {name: running(result, name) for name in _charted(result)}
    profits = charts.over_time(x, lines, "Profit so far, in your money")
    figures = [
        charts.inline(profits, f"Each case's final profit is counted when it is decided. {_BANDS}"),
        charts.inline(
            regret_figure(result), "What was missed against the reference. A line that flattens has learned."
        ),
    ]
    if ahead is not None:
        (behind,) = (ahead.mean(axis=0) <= 0).nonzero()
        if len(behind) and behind[-1] == len(x) - 1:
            paid = "By the end, exploring had not paid for itself."
        elif result.difference(first, GREEDY).within_noise is not False:
            paid = "The lead at the end could be luck, so exploring has not been shown to pay for itself."
        else:
            since = x[behind[-1] + 1 if len(behind) else 0]
            since = f"case {since:,}" if x.dtype.kind == "i" else since
            paid = f"Exploring had paid for itself from {since} on, if each final profit is counted at its decision."
        figures.append(charts.inline(charts.over_time(x, {first: ahead}, "Profit beyond plain retraining"), paid))
    yield tuple(figures)


def _budget(result: Figures, first: str) -> Iterator[Any]:
    budget = result.guarded.budget
    lost, reserved = (
        np.array([book[name].to_numpy() for book in result.books[first]]) for name in ("lost", "reserved")
    )
    used = charts.over_time(
        _time_axis(result),
        {"Lost and reserved": lost + reserved, "Lost": lost},
        "At stake, in your money",
        level=budget,
    )
    if budget is None:
        yield "No budget was set, so nothing capped exploring. This is how much of one it would have used."
    else:
        yield from guards.budget_table(budget, result.policies)
    caption = f"Explored cases of {first}, up to the last decision. The worst loss also counts later outcomes."
    yield (charts.inline(used, caption + " The black line is the budget." * (budget is not None)),)


def _blind_spots(result: Figures, first: str) -> Iterator[Any]:
    evidence, known, rows = result.evidence, result.books[first][0]["good"].is_not_null(), []
    assert evidence is not None
    ours = result.books[first][0].filter(known)
    cases = evidence.features[evidence.rows.searchsorted(ours["row"].to_numpy())].without_prior()
    baselines = {name: words for name, words in rivals_of(result).items() if name != EVERYONE}
    for name, words in baselines.items():
        rejected = ~result.books[name][0]["accept"].filter(known).to_numpy()
        for spot in blind_spots(cases, rejected, ours["good"].to_numpy(), ours["profit"].to_numpy()):
            profit = "{} ({} to {})".format(*map(partial(backtest_text.money, result), spot.profit))
            served = text.share(ours["accept"].to_numpy()[spot.measured].mean())
            rate = "{:.0%} ({:.0%} to {:.0%})".format(*spot.good_rate)
            rows.append([spot.words, words, f"{spot.measured.sum():,}", rate, profit, served])
    if not baselines:
        yield "These are looked for among a rival's rejections: today's rule's, or greedy's. There is no rival here."
    elif not rows:
        yield f"None was found: no simple segment that {' or '.join(baselines.values())} rejects clearly paid."
    else:
        yield (
            "Segments that were rejected, and would have paid. They were searched for in a random half of the first "
            "run's rejections. The figures, with 95% intervals, are of the other half alone."
        )
        yield text.Table(
            ["Segment", "Rejected by", "Cases", "Good", "Profit missed\non this half", f"Accepted by {first}"],
            rows,
            (0, 1),
        )


def _swap_set(result: Figures, first: str) -> Iterator[Any]:
    """Yield the swap set: the cases that the policy `first` accepts and a baseline rejects, and the reverse."""
    rows, ours = [], pl.concat(result.books[first])
    for name, words in rivals_of(result).items():
        theirs = pl.concat(result.books[name])["accept"]
        for change, sign, part in (
            ("accepted", 1, ours["accept"] & ~theirs),
            ("rejected", -1, ~ours["accept"] & theirs),
        ):
            count, bad, profit = ours.filter(part).select(pl.len(), (~pl.col("good")).mean(), pl.sum("profit")).row(0)
            cells = [
                text.amount(count / result.seeds),
                text.share(bad),
                backtest_text.money(result, sign * profit / result.seeds),
            ]
            rows.append([words.capitalize(), f"Newly {change}", *cells])
    yield text.Table(["Against", "Group", "Cases", "Ended bad", "Change in profit"], rows, (0, 1))


def _quarters(result: Figures) -> text.Table:
    ends = np.arange(1, 5) * len(_time_axis(result)) // 4
    profits = {name: np.diff(running(result, name).mean(axis=0)[ends - 1], prepend=0) for name in result.books}
    rows = [[name, *(backtest_text.money(result, profit) for profit in each)] for name, each in profits.items()]
    return text.Table(["Profit", *(f"{order} quarter" for order in ("First", "Second", "Third", "Last"))], rows)
