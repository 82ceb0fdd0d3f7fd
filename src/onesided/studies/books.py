"""One run of a backtest as a `Book`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from onesided.data.cases import Cases
from onesided.data.maturities import maturities_in
from onesided.engine.hard_rules import HardRules
from onesided.history.table import Labelled
from onesided.io.parsing.typed import Style
from onesided.metrics.book import Book
from onesided.options.declare import option_values
from onesided.options.groups import PolicyOptions
from onesided.options.times import in_days
from onesided.studies.stream import Stream
from onesided.training.payoff import payoff_of
from onesided.training.status import Status


def book_of_run(
    run: pl.DataFrame,
    table: Labelled,
    stream: Stream,
    features: Cases,
    options: PolicyOptions,
    styles: Mapping[str, Style],
) -> Book:
    """Join a policy's decisions in `run` to the table's facts. A backtest knows the declined cases' outcomes too."""
    rows = stream.arriving
    status = np.nan_to_num(table.outcome, nan=Status.PENDING).astype(np.int8)
    if options.good_after and table.known is not None:
        silent = (status == Status.GOOD) & np.isnan(table.known)
        status[silent] = Status.PRESUMED
        if table.too_young is not None:
            status[silent & table.too_young] = Status.PENDING
    status = status[rows]

    cases = table.cases[rows]
    maturity = maturities_in(cases, options.maturity, options.term, styles)
    today = table.incumbent if table.today is None else table.today
    where_known = {
        "at": table.date,
        "known_at": table.known,
        "amount": table.amount,
        "weight": table.weight,
        "by_rule": today,
    }
    facts: dict[str, Any] = {name: values[rows] for name, values in where_known.items() if values is not None}
    if "amount" in facts:
        facts["amount"] = np.nan_to_num(facts["amount"])
    explored = run["explored"].to_numpy()
    return Book.of(
        cases,
        features[rows],
        accept=run["accept"].to_numpy(),
        status=status,
        p_good=run["p_good"].to_numpy(),
        gain=table.gain[rows],
        loss=table.loss[rows],
        profit=np.where(status == Status.PENDING, np.nan, table.earned[rows]),
        maturity=in_days(options.maturity or options.good_after) if maturity is None else maturity,
        explored=explored,
        sure=explored & (run["settled_by"] == "model").to_numpy(),
        barred=HardRules(options).match(cases).reject,
        rule=options.incumbent,
        payoff=payoff_of(option_values(options), styles),
        knows_all=True,
        **facts,
    )
