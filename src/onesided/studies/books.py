"""One run of a backtest as a `Book`."""

from dataclasses import replace

import polars as pl

from onesided.engine.hard_rules import HardRules
from onesided.history.table import Labelled
from onesided.metrics.book import Book
from onesided.options.groups import PolicyOptions
from onesided.studies.stream import Stream
from onesided.training.payoff.offers import trial_shares


def book_of_run(run: pl.DataFrame, table: Labelled, stream: Stream, options: PolicyOptions) -> Book:
    """Join a policy's decisions in `run` to the table's own book, which knows the declined cases' outcomes too."""
    assert table.book is not None
    rows = stream.arriving
    book = table.book[rows]
    if "share" in run.columns:
        book = book.lending(run["share"].to_numpy())
    today = table.incumbent if table.today is None else table.today
    p_good = run["p_good"].to_numpy()
    explored = run["explored"].to_numpy()
    return replace(
        book,
        accept=run["accept"].to_numpy(),
        p_good=p_good,
        estimate=p_good,
        explored=explored,
        p_accept=run["p_accept"].to_numpy(),
        trial_share=trial_shares(book.cases, options),
        sure=explored & (run["settled_by"] == "model").to_numpy(),
        barred=HardRules(options).match(book.cases).reject,
        rule=options.incumbent,
        by_rule=None if today is None else today[rows],
    )
