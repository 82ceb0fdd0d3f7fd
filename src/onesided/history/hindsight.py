"""How a table's open cases are expected to end, given all its outcomes. Runs are judged by this; no policy sees it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from onesided.data.cases import Cases
from onesided.data.maturities import maturities_in
from onesided.history.reference import cross_fitted
from onesided.history.table import Labelled
from onesided.io.parsing.typed import Style
from onesided.metrics.book import Book
from onesided.metrics.realised import Realised
from onesided.options.groups import PolicyOptions
from onesided.options.times import in_days
from onesided.training.status import Status
from onesided.utils.arrays import Integers


def with_book(
    table: Labelled, features: Cases, options: PolicyOptions, styles: Mapping[str, Style], *, timed: bool
) -> Labelled:
    """Give the table its `book`. `timed` says whether the dates of its outcomes are real, and not an assumed delay."""
    status = _status(table, in_days(options.good_after))
    maturity = maturities_in(table.cases, options.maturity, options.term, styles)
    facts: dict[str, Any] = {
        "accept": np.ones(len(status), dtype=bool),
        "status": status,
        "gain": table.gain,
        "loss": table.loss,
        "amount": None if table.amount is None else np.nan_to_num(table.amount),
        "profit": np.where(status == Status.PENDING, np.nan, table.earned),
        "at": table.date,
        "known_at": table.known if timed else None,
        "maturity": in_days(options.maturity or options.good_after) if maturity is None else maturity,
        "weight": table.weight,
        "payoff": table.payoff,
        "knows_all": True,
    }
    if timed and table.date is not None and table.known is not None and table.profit is not None:
        reported = np.where(status == Status.PRESUMED, np.nan, table.profit)
        facts["realised"] = Realised.of(status, table.date, table.known, table.gain, table.loss, reported)
    if not (status == Status.PENDING).any():
        return replace(table, book=Book.of(table.cases, features, p_good=table.reference, **facts))

    # The ended cases are not typical, so the reference is fitted again, on all cases as far as each has been followed.
    alike = Book.of(table.cases, features, p_good=np.full(len(status), np.mean(status != Status.BAD)), **facts)
    labels = alike.labels()
    p_good = cross_fitted(features, labels.good, table.weight, counts=labels.weight / alike.weight)
    book = Book.of(table.cases, features, p_good=p_good, known_timing=alike.timing, **facts)
    book = replace(book, known_forecast=book.forecast)
    return replace(table, reference=1 - book.forecast.risk, book=book)


def _status(table: Labelled, good_after: float) -> Integers:
    """Where only bad outcomes are reported, a silent case is presumed good once it is old enough, and else open."""
    status = np.nan_to_num(table.outcome, nan=Status.PENDING).astype(np.int8)
    if good_after and table.date is not None and table.known is not None:
        silent = (status == Status.GOOD) & np.isnan(table.known)
        status[silent] = Status.PRESUMED
        end = np.fmax.reduce(table.known, initial=table.date.max())
        if end < table.date.max() + good_after / 2:  # Otherwise the table was drawn long after its last case.
            status[silent & (table.date + good_after > end)] = Status.PENDING
    return status
