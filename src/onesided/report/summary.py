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
_MISCALIBRATION, _MAX_WARNINGS = 1.2, 3


def of_backtest(result: Figures) -> Answer:
    first = next(iter(result.books))
    money = partial(backtest_text.money, result)
    rival = next(name for name in (INCUMBENT, GREEDY, EVERYONE) if name in result.books and name != first)
    lines = {
        "What changes": list(_changes(result, first, rival)),
        "What it earns": list(_earnings(result, first, rival)),
        "What it can lose": list(_losses(result, first)),
        "Needs attention": list(_attention(result, first, rival)) or ["The checks on this page found nothing."],
    }
    gap = result.difference(first, rival)
    theirs = result.policies[rival]["profit"] or 0
    share = f" ({abs(gap.mean) / theirs:.1%})" if theirs > 0 else ""
    found = f"{money(abs(gap.mean))}{share} {'less' if gap.mean < 0 else 'more'} than {_WORDS[rival]}"
    if result.evidence and result.evidence.leaky:
        return Answer("These figures may be far too good: a column seems to give the outcome away.", lines)
    if gap.within_noise is not False:
        luck = "that could be luck" if gap.within_noise else "one run cannot tell that from luck"
        return Answer(f"The case for a pilot is not made: the new policy would have earned {found}, and {luck}.", lines)
    verdict = "speaks for" if gap.mean > 0 else "speaks against"
    return Answer(f"This replay {verdict} a pilot: the new policy would have earned {found}.", lines)


def _changes(result: Figures, first: str, rival: str) -> Iterator[str]:
    ours = result.policies[first]
    theirs = result.policies[rival]
    book = result.books[first][0]
    period = " from {:%B %Y} to {:%B %Y}".format(*book["date"][[0, -1]]) if "date" in book.columns else ""
    history = f", after learning from {result.rows - len(book):,} earlier ones" * (result.rows > len(book))
    accepted, bad = ([text.share(each[key]) for each in (ours, theirs)] for key in ("accept_rate", "bad_rate"))
    yield (
        f"The new policy decided {len(book):,} past applications{period}{history}. It accepts {accepted[0]}, of which "
        f"{bad[0]} go bad. {_WORDS[rival].capitalize()} accepts {accepted[1]}, of which {bad[1]} go bad."
    )
    if rival == INCUMBENT and result.evidence:
        pairs = [(a["accept"], b["accept"]) for a, b in zip(result.books[first], result.books[rival], strict=True)]
        added, dropped = np.array([((a & ~b).sum(), (b & ~a).sum()) for a, b in pairs]).mean(axis=0)
        options = result.evidence.options
        behind = ", behind the same hard rules" * bool(options.must_reject or options.must_refer or options.must_accept)
        yield (
            f"Today's rule is {options.incumbent}{behind}. Against it, {added:,.0f} applications are newly "
            f"accepted, and {dropped:,.0f} newly declined."
        )


def _earnings(result: Figures, first: str, rival: str) -> Iterator[str]:
    money = partial(backtest_text.money, result)
    gap = result.difference(first, rival)
    ours, theirs = (money(result.policies[name]["profit"]) for name in (first, rival))
    yield f"{ours} in the file's unit of money, against {theirs} for {_WORDS[rival]}."
    if gap.low is not None:
        yield f"Over {result.seeds} runs, the difference has a 95% interval of {money(gap.low)} to {money(gap.high)}."
    if first == GREEDY:
        yield "The new policy is plain retraining, which accepts what its model accepts, and never tests its doubts."
    elif GREEDY not in result.books:
        yield "Only a run of greedy beside it can show how much of that is the model's, and how much the exploring's."
    else:
        added = result.difference(first, GREEDY)
        if rival == INCUMBENT:
            yield f"Its model alone gives about {money(gap.mean - added.mean)} of the difference."
        luck = ", which could be luck" * (added.within_noise is not False)
        effect = f"did not pay: it cost {money(-added.mean)}" if added.mean <= 0 else f"adds {money(added.mean)}"
        yield f"Against that model alone, trying applications that it doubts, to learn from them, {effect}{luck}."


def _losses(result: Figures, first: str) -> Iterator[str]:
    money = partial(backtest_text.money, result)
    figures = result.policies[first]
    budget = result.guarded.budget
    which = "that today's rule would decline" if INCUMBENT in result.books else "that the model does not yet support"
    if budget is None:
        yield f"No budget caps the net loss on accepts {which}, here called explored accepts."
    else:
        yield (
            f"A budget of {text.amount(budget, budget)} caps the net loss on accepts {which}, here called explored "
            "accepts. Each open one counts against it in full, and they stop by themselves while it is used up."
        )
    refused = figures.get("refused_for_budget")
    held_back = f", and the budget turned away {refused:,.0f} applications" if refused else ""
    yield f"At their worst, in any run, they had lost {money(figures['worst_loss'])}{held_back}."
    if INCUMBENT in result.books:
        yield "The other accepts are ones that you would make today. Their losses have no cap."
    else:
        yield "Losses on the other accepts have no cap."


def _attention(result: Figures, first: str, rival: str) -> Iterator[str]:
    if result.evidence and result.evidence.leaky:
        yield "A column seems to give the outcome away: see Warnings."
    yield from attention(result.tables(), final=True)
    if rival != EVERYONE and (gap := result.difference(EVERYONE, first).mean) > 0:
        yield (
            f"Accepting everyone in this file would have earned {backtest_text.money(result, gap)} more than the new "
            "policy, with no cap. If the file holds only loans that were made, it cannot show how applicants who were "
            "really declined would do."
        )
    yield from (re.split(r"(?<=\.) ", notice)[0] for notice in result.notices[:_MAX_WARNINGS])
    more = len(result.notices) - _MAX_WARNINGS
    if more > 0:
        yield f"See Warnings for those in full, and for {more} more."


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
        predicted = row["predicted_bad"]
        actual = row["actual_bad"]
        beyond_luck = abs(actual - predicted) > 3 * np.sqrt(predicted * (1 - predicted) / row["ended"])
        if beyond_luck and max(predicted, actual) > _MISCALIBRATION * min(predicted, actual):
            yield f"In the latest period the model expected {predicted:.1%} of cases to go bad, and {actual:.1%} did."
    names = ["the score" if name == SCORE else name for name in drifted_columns(tables)]
    if names:
        more = f" and {len(names) - 3} more" * (len(names) > 3)
        yield (
            f"The latest applicants differ markedly from the first (a stability index over 0.2) in "
            f"{', '.join(names[:3])}{more}: see Stability."
        )


def limits(result: Figures) -> list[str]:
    """The limits of a backtest, without those about the researchers' measure of regret, which the page leaves out."""
    return [limit for limit in result.limits if not re.search("regret|reference", limit, re.IGNORECASE)]
