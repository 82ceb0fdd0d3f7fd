"""The three sentences with which a backtest's page opens."""

from functools import partial

import numpy as np
import polars as pl

from onesided.metrics.figures import Figures
from onesided.policies.building import EVERYONE, INCUMBENT
from onesided.report import backtest_text
from onesided.utils.arrays import Floats

GREEDY = "greedy"
_WORDS = {INCUMBENT: "today's rule", GREEDY: "plain retraining", EVERYONE: "accepting everyone"}


def rivals_of(result: Figures) -> dict[str, str]:
    """Return the baselines that the first policy is compared with, each with its name in plain words."""
    first = next(iter(result.books))
    names = [name for name in (INCUMBENT, GREEDY) if name in result.books and name != first]
    if not names or result.difference(first, EVERYONE).mean < 0:  # Never hide that accepting everyone did better.
        names.append(EVERYONE)
    return {name: _WORDS[name] for name in names}


def running(result: Figures, name: str, accept: pl.Expr | None = None) -> Floats:
    """Return the cumulative profit after each case, a row per seed. `accept` replaces the policy's decisions."""
    earned = (pl.col("profit") * (pl.col("accept") if accept is None else accept)).fill_null(0).cum_sum()
    return np.array([book.select(earned).to_series().to_numpy() for book in result.books[name]])


def lead(result: Figures) -> Floats | None:
    """Return the first policy's cumulative profit minus greedy's, or None if greedy is not one of its baselines."""
    first = next(iter(result.books))
    return running(result, first) - running(result, GREEDY) if GREEDY in rivals_of(result) else None


def answer(result: Figures) -> list[str]:
    first, rivals, money = next(iter(result.books)), rivals_of(result), partial(backtest_text.money, result)
    others = " and ".join(f"{money(result.policies[name]['profit'])} for {words}" for name, words in rivals.items())
    cases = result.books[first][0]["good"].count()
    earned = (
        f"On {cases:,} cases, {first} would have earned {money(result.policies[first]['profit'])}, against {others}."
    )

    verdicts = []
    for name, words in rivals.items():
        gap = result.difference(first, name)
        side = "ahead of" if gap.mean >= 0 else "behind"
        if gap.low is None or gap.high is None:
            verdicts.append(f"{money(abs(gap.mean))} {side} {words}")
        elif gap.within_noise:
            verdicts.append(f"not clearly different from {words} ({money(gap.low)} to {money(gap.high)})")
        else:
            low, high = sorted([abs(gap.low), abs(gap.high)])
            verdicts.append(f"clearly {side} {words} (by {money(low)} to {money(high)})")
    sure = "From a single run, which gives no interval," if result.seeds == 1 else "With 95% intervals,"
    if result.evidence and result.evidence.leaky:
        earned = f"These figures may be far too good: a column seems to give the outcome away (see Warnings). {earned}"
    return [earned, f"{sure} it is {', and '.join(verdicts)}.", _exploration_verdict(result, first)]


def _exploration_verdict(result: Figures, first: str) -> str:
    money, ahead = partial(backtest_text.money, result), lead(result)
    lost = f"at their low point in any run, explored cases were {money(result.policies[first]['worst_loss'])} in loss"
    if first == GREEDY:
        return f"This is plain retraining, which does not set out to explore; {lost}."
    if ahead is None:
        return f"Only a run of greedy beside it can show whether exploring paid; {lost}."
    gap = result.difference(first, GREEDY)
    paid = "did not pay" if gap.mean <= 0 else "paid" if gap.within_noise is False else "has not been shown to pay"
    behind = f"at most {money(-float(ahead.min()))}" if ahead.min() < 0 else "never"
    return f"In the end, exploring {paid} here. On the way, it was {behind} behind plain retraining, and {lost}."
