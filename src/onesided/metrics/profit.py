"""Profit, regret and rates of a book of decisions."""

from collections.abc import Sequence

import polars as pl

from onesided.utils.arrays import Flags

_accept, _bad, _explored, _payoff = pl.col("accept"), pl.col("p_bad"), pl.col("explored"), pl.col("profit")
_expected = pl.col("reference") * pl.col("gain") - (1 - pl.col("reference")) * pl.col("loss")
WORTHWHILE = _expected >= 0
"""True for the cases that the reference model accepts: those whose expected profit is not negative."""


def summarise(book: pl.DataFrame, *, exact: bool = False) -> dict[str, float | None]:
    """Compute the figures of one run. A rate over no cases is None.

    With `exact`, the reference holds the true probabilities, which gives the expected regret too.

    >>> book = pl.DataFrame(
    ...     {"accept": [True, True, False], "p_bad": [0.0, 1.0, 0.0], "reference": [0.9, 0.5, 0.9]}
    ... ).with_columns(gain=1.0, loss=4.0, explored=False, p_good=0.5, profit=1 - 5 * _bad, good=_bad == 0)
    >>> figures = summarise(book)
    >>> figures["profit"], figures["regret"], figures["bad_rate"], figures["good_rejected"]
    (-3.0, 5.0, 0.5, 1.0)
    """
    profit = _payoff.filter(_accept).sum()
    in_full = pl.col("profit_in_full") if "profit_in_full" in book.columns else _payoff
    figures = {"profit": profit, "regret": in_full.filter(WORTHWHILE).sum() - profit}
    if book["good"].has_nulls():
        figures["profit_so_far"] = _payoff.filter(_accept & pl.col("good").is_not_null()).sum()
    if exact:
        figures["expected_regret"] = _expected.clip(0).sum() - _expected.filter(_accept).sum()
    figures |= {
        "accept_rate": _accept.mean(),
        "bad_rate": _bad.filter(_accept).mean(),
        "good_rejected": (1 - _bad).filter(~_accept).sum(),
        "explored": _explored.sum(),
        "explored_profit": _payoff.filter(_explored).sum(),
        "mean_p_good": pl.col("p_good").mean(),
    }
    if "worst" in book.columns:
        figures["worst_loss"] = pl.col("worst").max()
    if "budget_spent" in book.columns:
        figures |= {
            "refused_for_budget": (pl.col("settled_by") == "budget").sum(),
            "peak_exposure": pl.col("reserved").max(),
            "budget_spent": pl.col("budget_spent").mean(),
        }
    if "amount" in book.columns:
        lent = pl.col("amount").filter(_accept).sum()
        figures |= {"lent": lent, "return": pl.when(lent > 0).then(profit / lent)}
    return book.select(**figures).row(0, named=True)


def by_year(book: pl.DataFrame) -> dict[int, dict[str, float | None]]:
    """Compute the figures of each vintage (year of decision), with its number of cases and its overall bad rate."""
    years = book.with_columns(year=pl.col("date").dt.year()).partition_by("year", as_dict=True)
    facts = {"cases": pl.len(), "bad_among_all": _bad.mean()}
    return {year: part.select(**facts).row(0, named=True) | summarise(part) for (year,), part in years.items()}


def variance_over_cases(first: Sequence[pl.DataFrame], second: Sequence[pl.DataFrame]) -> float:
    """Estimate the variance that the sample of cases gives to the mean profit difference between two sets of runs.

    The difference is a sum over cases, so its variance is their number times the variance of one case's part.
    """
    parts = [
        book.select("row", part=sign * _payoff * _accept / len(books))
        for sign, books in ((1, first), (-1, second))
        for book in books
    ]
    by_case = pl.concat(parts).group_by("row", maintain_order=True).sum()["part"].to_numpy()
    return float(len(by_case) * by_case.var())


def segment_figures(book: pl.DataFrame, member: Flags) -> dict[str, float]:
    """Measure how a run treated a segment; `member` marks the segment's rows in the table.

    "served" is the share of its worthwhile cases that were accepted in the last quarter of the run, and
    "found" whether that is most of them. "cost" is the expected loss on those accepts, in or outside the
    segment, that went against the policy's own estimate and were indeed not worthwhile.
    """
    inside = pl.lit(pl.Series(member[book["row"].to_numpy()]))
    late = pl.int_range(pl.len()) >= 0.75 * pl.len()
    served = _accept.filter(inside & late & (_expected > 0)).mean()
    doubted = pl.col("p_good") * pl.col("gain") < (1 - pl.col("p_good")) * pl.col("loss")
    return book.select(
        found=served > 0.5,
        served=served,
        cost=(-_expected).clip(0).filter(_accept & doubted).sum(),
        profit=_payoff.filter(_accept & inside).sum(),
    ).row(0, named=True)
