"""Fitting a policy on one of `helpers.dated_loans` as it stood on some day."""

import datetime as dt

import polars as pl

START, YEAR = dt.date(2020, 1, 1), dt.timedelta(360)


def day(number):
    return START + dt.timedelta(int(number))


def fitted(policy, book, today, columns=("x", "z")):
    """`policy`, fitted on the book as it stood that day."""
    book = book.filter(pl.col("made") <= today)
    ended, still_open = book.filter(pl.col("ended") <= today), book.filter(pl.col("ended") > today)
    return policy.fit(
        ended.select(columns),
        ended["good"],
        at=ended["made"],
        known_at=ended["ended"],
        pending=still_open.select(columns),
        pending_ids=range(len(still_open)),
        pending_at=still_open["made"],
    )
