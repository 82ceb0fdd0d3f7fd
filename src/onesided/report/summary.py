"""The first screen of a backtest's page, and the warnings that open a desk's too."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from onesided.metrics.figures import Figures
from onesided.metrics.pack import ALL, SCORE, Tables
from onesided.policies.building import EVERYONE, INCUMBENT
from onesided.report import backtest_text, text
from onesided.report.page import Answer
from onesided.report.sections import drifted_columns, rows_of

GREEDY = "greedy"
FOUR_FIFTHS = 0.8
_WORDS = {INCUMBENT: "today's rule", GREEDY: "plain retraining", EVERYONE: "accepting everyone"}
_MISCALIBRATION = 1.2


def of_backtest(result: Figures) -> Answer:
    first, money = next(iter(result.books)), partial(backtest_text.money, result)
    rival = next(name for name in (INCUMBENT, GREEDY, EVERYONE) if name in result.books and name != first)
    lines = {
        "What changes": list(_changes(result, first, rival)),
        "What it earns": list(_earnings(result, first, rival)),
        "What it can lose": list(_losses(result, first)),
        "Needs attention": list(_attention(result, first, rival)) or ["The checks on this page found nothing."],
    }
    gap = result.difference(first, rival)
    found = f"{money(abs(gap.mean))} {'less' if gap.mean < 0 else 'more'} than {_WORDS[rival]}"
    if result.evidence and result.evidence.leaky:
        return Answer("These figures may be far too good: a column seems to give the outcome away.", lines)
    if gap.within_noise is not False:
        luck = "that could be luck" if gap.within_noise else "one run cannot tell that from luck"
        return Answer(f"The case for a pilot is not made: the policy would have earned {found}, and {luck}.", lines)
    verdict = "speaks for" if gap.mean > 0 else "speaks against"
    return Answer(f"This replay {verdict} a pilot: the policy would have earned {found}.", lines)


def _changes(result: Figures, first: str, rival: str) -> Iterator[str]:
    ours, theirs, book = result.policies[first], result.policies[rival], result.books[first][0]
    period = " from {:%B %Y} to {:%B %Y}".format(*book["date"][[0, -1]]) if "date" in book.columns else ""
    yield (
        f"On {len(book):,} applications{period}, the policy ({first}) accepts {text.share(ours['accept_rate'])}, "
        "against "
        f"{text.share(theirs['accept_rate'])} for {_WORDS[rival]}. Of its accepts {text.share(ours['bad_rate'])} go "
        "bad, "
        f"against {text.share(theirs['bad_rate'])}."
    )
    if rival == INCUMBENT and result.evidence:
        pairs = [(a["accept"], b["accept"]) for a, b in zip(result.books[first], result.books[rival], strict=True)]
        added, dropped = np.array([((a & ~b).sum(), (b & ~a).sum()) for a, b in pairs]).mean(axis=0)
        yield (
            f"Today's rule is {result.evidence.options.incumbent}. The policy accepts {added:,.0f} cases that it "
            f"declines, and declines {dropped:,.0f} that it accepts."
        )


def _earnings(result: Figures, first: str, rival: str) -> Iterator[str]:
    money, gap = partial(backtest_text.money, result), result.difference(first, rival)
    ours, theirs = (money(result.policies[name]["profit"]) for name in (first, rival))
    spread = "" if gap.low is None else f" (95% interval: {money(gap.low)} to {money(gap.high)})"
    yield f"{ours}, against {theirs} for {_WORDS[rival]}. The difference is {money(gap.mean)}{spread}."
    if first == GREEDY:
        yield "This is plain retraining, which accepts what its model accepts, and makes no trials."
    elif GREEDY not in result.books:
        yield "Only a run of greedy beside it can show how much of that is the model's, and how much its trials'."
    else:
        trials = result.difference(first, GREEDY)
        paid = (
            "did not pay"
            if trials.mean <= 0
            else "paid"
            if trials.within_noise is False
            else "have not been shown to pay"
        )
        model = f"{money(gap.mean - trials.mean)} of that comes from the model alone, and " * (rival == INCUMBENT)
        yield f"{model}{money(trials.mean)} from its trials of cases that the model doubts. So the trials {paid}."


def _losses(result: Figures, first: str) -> Iterator[str]:
    money, figures, budget = partial(backtest_text.money, result), result.policies[first], result.guarded.budget
    which = "beyond today's rule" if INCUMBENT in result.books else "that the model does not yet support"
    cap = "No budget caps" if budget is None else f"A budget of {text.amount(budget, budget)} caps"
    yield (
        f"{cap} the net loss on accepts {which} (explored accepts). At their worst, in any run, they had lost "
        f"{money(figures['worst_loss'])}."
    )
    yield f"Losses on the other accepts are not capped{', as they are not today' * (INCUMBENT in result.books)}."


def _attention(result: Figures, first: str, rival: str) -> Iterator[str]:
    if result.evidence and result.evidence.leaky:
        yield "A column seems to give the outcome away: see Warnings."
    yield from attention(result.tables(), final=True)
    if rival != EVERYONE and (gap := result.difference(EVERYONE, first).mean) > 0:
        yield (
            f"Accepting everyone in this file would have earned {backtest_text.money(result, gap)} more still. If the "
            "file "
            "holds only loans that were made, it cannot show how applicants who were really declined would do."
        )
    if result.notices:
        yield f"The data or the runs raised {len(result.notices)} of the warnings at the end of this page."


def attention(tables: Tables, *, final: bool) -> Iterator[str]:
    """Yield what a committee must not miss. Calibration is judged only if the outcomes are `final`."""
    for row in rows_of(tables, "groups"):
        if row["ratio_to_highest"] is not None and row["ratio_to_highest"] < FOUR_FIFTHS:
            few = f", though it has only {row['cases']:,.0f} cases" * row["small"]
            yield (
                f"Under four fifths: the protected group {row['column']} {row['group']} is accepted "
                f"{np.floor(100 * row['ratio_to_highest']) / 100:.2f} times as often as the highest{few}."
            )
    rows = [
        row for row in rows_of(tables, "ranking") if final and (row["period"] != ALL or len(tables["ranking"]) == 1)
    ]
    for row in rows[-1:]:
        predicted, actual = row["predicted_bad"], row["actual_bad"]
        beyond_luck = abs(actual - predicted) > 3 * np.sqrt(predicted * (1 - predicted) / row["ended"])
        if beyond_luck and max(predicted, actual) > _MISCALIBRATION * min(predicted, actual):
            yield f"In the latest period the model expected {predicted:.1%} of cases to go bad, and {actual:.1%} did."
    if names := ["the score" if name == SCORE else name for name in drifted_columns(tables)]:
        more = f" and {len(names) - 3} more" * (len(names) > 3)
        yield f"The latest applicants differ from the first in {', '.join(names[:3])}{more}: see Stability."


def limits(result: Figures) -> list[str]:
    """The limits of a backtest, without those about the researchers' measure of regret, which the page leaves out."""
    return [limit for limit in result.limits if not re.search("regret|reference", limit, re.IGNORECASE)]
