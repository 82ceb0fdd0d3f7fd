"""The first screen of a backtest's page, and the paragraphs that explain it."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from onesided.metrics.figures import Figures, running_profit, time_axis
from onesided.policies.building import EVERYONE, INCUMBENT
from onesided.report import attention, backtest_text, charts, text
from onesided.report.page import Answer, Chart, KeyFigure
from onesided.report.wording import Wording

GREEDY = "greedy"
_WORDS = {INCUMBENT: "today's rule", GREEDY: "plain retraining", EVERYONE: "accepting everyone"}


def wording_of(result: Figures) -> Wording:
    assert result.origin is not None
    return Wording.of(result.origin.wording, result.origin.options, backtest_text.scale_of(result))


def of_backtest(result: Figures) -> Answer:
    first, rival = _compared(result)
    words = wording_of(result)
    figures = list(_figures(result, first, rival, words))
    findings = list(_attention(result, first, rival, words))
    return Answer(_verdict(result, first, rival, words), figures, _chart(result, first, rival), findings)


def in_full(result: Figures) -> list[str]:
    """Three paragraphs: what changes, what it earns, and what it can lose."""
    first, rival = _compared(result)
    parts = (_changes(result, first, rival), _earnings(result, first, rival), _losses(result, first))
    return [" ".join(sentences) for sentences in parts]


def _compared(result: Figures) -> tuple[str, str]:
    """The new policy, and the one that it is set against."""
    first = next(iter(result.books))
    return first, next(name for name in (INCUMBENT, GREEDY, EVERYONE) if name in result.books and name != first)


def _verdict(result: Figures, first: str, rival: str, words: Wording) -> str:
    if result.origin and result.origin.doubt:
        return result.origin.doubt
    gap = result.difference(first, rival)
    theirs = result.policies[rival]["profit"] or 0
    share = f" ({abs(gap.mean) / theirs:.1%})" if theirs > 0 else ""
    found = f"{words.round_money(abs(gap.mean))}{share} {'less' if gap.mean < 0 else 'more'} than {_WORDS[rival]}"
    if gap.within_noise is not False:
        luck = "that could be luck" if gap.within_noise else "one run cannot tell that from luck"
        return f"The case for a pilot is not made: the new policy would have earned {found}, and {luck}."
    verdict = "speaks for" if gap.mean > 0 else "speaks against"
    return f"This replay {verdict} a pilot: the new policy would have earned {found}."


def _figures(result: Figures, first: str, rival: str, words: Wording) -> Iterator[KeyFigure]:
    ours = result.policies[first]
    theirs = result.policies[rival]
    money = words.round_money

    def gain_over(label: str, other: str) -> KeyFigure:
        gap = result.difference(first, other)
        ends = "" if gap.low is None or gap.high is None else f"{money(gap.low)} to {money(gap.high)}"
        return KeyFigure(label, money(gap.mean), ends)

    yield gain_over(f"Profit over {_WORDS[rival]}", rival)
    if GREEDY in result.books and GREEDY not in (first, rival):
        yield gain_over("Of which by exploring", GREEDY)
    for key, label in (("accept_rate", f"{words.applications.capitalize()} accepted"), ("bad_rate", "Bad rate")):
        yield KeyFigure(label, text.share(ours[key]), f"{text.share(theirs[key])} for {_WORDS[rival]}")
    budget = result.guarded.budget
    cap = "with no budget" if budget is None else f"under a budget of {money(budget)}"
    yield KeyFigure("Worst loss from exploring", money(ours["worst_loss"] or 0), cap)


def _chart(result: Figures, first: str, rival: str) -> Chart:
    ahead = {"The new policy": first}
    if GREEDY in result.books and GREEDY not in (first, rival):
        ahead["Its model, never exploring"] = GREEDY
    gaps = {label: running_profit(result, name) - running_profit(result, rival) for label, name in ahead.items()}
    figure = charts.over_time(time_axis(result), gaps, f"Profit over {_WORDS[rival]}")
    return charts.inline(figure, "Each case's final profit is counted when it is decided. Bands span the runs.")


def _changes(result: Figures, first: str, rival: str) -> Iterator[str]:
    ours = result.policies[first]
    theirs = result.policies[rival]
    book = result.books[first][0]
    words = wording_of(result)
    period = " from {:%B %Y} to {:%B %Y}".format(*book["date"][[0, -1]]) if "date" in book.columns else ""
    earlier = len(result.origin.history) if result.origin else 0
    history = f", after learning from {earlier:,} earlier ones" * bool(earlier)
    accepted, bad = ([text.share(each[key]) for each in (ours, theirs)] for key in ("accept_rate", "bad_rate"))
    yield (
        f"The new policy decided {len(book):,} past {words.applications}{period}{history}. "
        f"It accepts {accepted[0]}, of which {bad[0]} go bad. "
        f"{_WORDS[rival].capitalize()} accepts {accepted[1]}, of which {bad[1]} go bad."
    )
    if rival == INCUMBENT and result.origin:
        pairs = [(a["accept"], b["accept"]) for a, b in zip(result.books[first], result.books[rival], strict=True)]
        added, dropped = np.array([((a & ~b).sum(), (b & ~a).sum()) for a, b in pairs]).mean(axis=0)
        options = result.origin.options
        behind = ", behind the same hard rules" * bool(options.must_reject or options.must_refer or options.must_accept)
        yield (
            f"Today's rule is {options.incumbent}{behind}. Against it, {added:,.0f} {words.applications} are newly "
            f"accepted, and {dropped:,.0f} newly declined."
        )


def _earnings(result: Figures, first: str, rival: str) -> Iterator[str]:
    money = partial(backtest_text.money, result)
    gap = result.difference(first, rival)
    ours, theirs = (money(result.policies[name]["profit"]) for name in (first, rival))
    yield f"It earns {ours}, against {theirs} for {_WORDS[rival]}."
    if result.first_run and result.first_run.open.any():
        so_far = money(result.policies[first]["profit_so_far"])
        yield f"Those are the profits expected at the end. Its accepts that have ended have earned {so_far}."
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
        yield f"Exploring, which means accepting doubtful cases in order to learn from them, {effect}{luck}."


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
    held_back = f", and the budget turned away {refused:,.0f} cases" if refused else ""
    yield f"At their worst, in any run, they had lost {money(figures['worst_loss'])}{held_back}."
    if INCUMBENT in result.books:
        yield "The other accepts are ones that you would make today. Their losses have no cap."
    else:
        yield "Losses on the other accepts have no cap."


def _attention(result: Figures, first: str, rival: str, words: Wording) -> Iterator[str]:
    if result.whole and result.whole.is_valued_by_terms:
        yield attention.NO_PROFITS
    yield from attention.in_tables(result.tables())
    if result.origin and not len(result.origin.history):
        yield "Every policy started with no history, as a new lender would. If you have one, pass --history 0.3."
    gap = result.difference(EVERYONE, first).mean
    if rival != EVERYONE and gap > 0:
        yield (
            f"Accepting everyone in this file would have earned {words.round_money(gap)} more. A file of accepted "
            f"{words.accepts} cannot show how those that were really declined would do."
        )
    if result.notices:
        others = " More are under Warnings, at the end." * (len(result.notices) > 1)
        yield result.notices[0] + others


def limits(result: Figures) -> list[str]:
    """The limits of a backtest, without those about the researchers' measure of regret, which the page leaves out."""
    return [limit for limit in result.limits if not re.search("regret|reference", limit, re.IGNORECASE)]
