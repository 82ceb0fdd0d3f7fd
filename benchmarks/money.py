"""What a loan's own terms are worth on Lending Club, beside one gain and loss for all, and beside accepting everyone.

    ONESIDED_DATA=folder python benchmarks/money.py

docs/benchmarks.md has the method.
"""

import os
import warnings
from pathlib import Path

import polars as pl

import onesided
from onesided.report import text

COSTS_OF_FUNDS = (0.0, 0.03, 0.06)
POLICY = "does not meet the credit policy. status:"
REPLAY = {
    "target": "loan_status",
    "good": ["Fully Paid", f"{POLICY}fully paid"],
    "bad": ["Charged Off", f"{POLICY}charged off"],
    "features": [
        *("funded_amnt", "term", "int_rate", "grade", "emp_length", "home_ownership", "annual_inc", "purpose", "dti"),
        *("verification_status", "delinq_2yrs", "inq_last_6mths", "open_acc", "pub_rec", "revol_bal", "revol_util"),
    ],
    "amount": "funded_amnt",
    "term": "term",
    "profit": "total_pymnt - funded_amnt",
    "date": "issue_d",
    "outcome_date": "last_pymnt_d",
    "history": "2010-01-01",
    "seeds": 1,
}


def decided(source, policy, **stakes):
    """The book of one policy, in the order of the table."""
    return onesided.backtest(source, policy=policy, **REPLAY, **stakes).books[policy][0].sort("row")


def compared(source, cost_of_funds):
    terms = {"interest": "int_rate", "cost_of_funds": cost_of_funds}
    by_terms = decided(source, "fast-plot", **terms)
    worth = by_terms["profit"]

    # The best that one gain and one loss can be: the true means per unit lent, known by hindsight.
    means = by_terms.group_by("good").agg(share=pl.sum("profit") / pl.sum("amount")).sort("good")["share"]
    by_means = decided(source, "fast-plot", gain=f"{means[1]} * funded_amnt", loss=f"{-means[0]} * funded_amnt")

    books = (by_terms, decided(source, "greedy", **terms), by_means)
    cells = [f"{worth.filter(book['accept']).sum() / 1e6:.1f} ({book['accept'].mean():.0%})" for book in books]
    return [f"{cost_of_funds:.0%}", *cells, f"{worth.sum() / 1e6:.1f}"]


def main():
    source = Path(os.environ["ONESIDED_DATA"]) / "lending-club-2007-2011.csv.gz"
    with warnings.catch_warnings(action="ignore", category=onesided.Notice):
        rows = [compared(source, cost) for cost in COSTS_OF_FUNDS]
    print("Net present value in millions, and the share accepted")
    print(text.table(["Cost of funds", "By its terms", "The same, Greedy", "One gain and loss", "Everyone"], rows))


if __name__ == "__main__":
    main()
