"""A log of past decisions, from a desk or from a table, as `evaluate` needs it."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onesided.data.cases import Cases
from onesided.data.excluded_columns import excluded_columns
from onesided.data.intake import to_cases
from onesided.data.maturities import maturities_in
from onesided.data.sample import Sample
from onesided.data.targets import outcomes_in
from onesided.desk import Desk, reporting
from onesided.desk.desk import session_of
from onesided.desk.feeds.applications import ACCEPT_WORDS
from onesided.engine import arguments
from onesided.history.reading import days_of, read_outcomes, typed_cases
from onesided.history.stakes import amounts_in
from onesided.io.parsing.columns import as_series, numbers_in, texts_in
from onesided.io.parsing.labels import find, fold
from onesided.metrics.loan_book import LoanBook
from onesided.models.protocols import estimate
from onesided.models.scorecard.boosted.offline import fitted_on
from onesided.options import groups
from onesided.options.declare import from_options, option_values
from onesided.options.times import in_days
from onesided.training.payoff import payoff_of
from onesided.training.status import Status
from onesided.utils.arrays import Flags, Floats, Integers, expit, thinned
from onesided.utils.errors import InputError, listed, notify, refuse_rows


class Log(NamedTuple):
    """A book with each case's chance of an accept.

    Attributes:
        draw: Equal for the cases that the audit drew together, if there are any.
        usable: The cases whose cells are still there.
        received: Returns the cases in the named columns, whether or not a policy used those.
    """

    book: LoanBook
    p_accept: Floats
    draw: Integers | None
    usable: Flags
    received: Callable[[Sequence[str]], Cases]


def of_desk(desk: Desk) -> Log:
    facts = reporting.read(session_of(desk))
    book = facts.book
    rows = facts.rows
    view = facts.view
    if book is None:
        raise InputError("The desk has no real decision yet, so there is nothing to evaluate.")
    unscored = np.isnan(book.p_good)
    if unscored.any():  # They were recorded, and not decided.
        p_good = book.p_good.copy()
        p_good[unscored] = view.probabilities(book.cases[unscored].without_prior())[:, 1]
        book = replace(book, p_good=p_good)

    def received(names: Sequence[str]) -> Cases:
        if set(map(fold, names)) <= set(map(fold, book.cases.names)):
            return book.cases
        cells = [{fold(name): cell for name, cell in json.loads(case).items()} for case in rows["case"]]
        cells = [{"p_good": p_good} | case for p_good, case in zip(book.p_good.tolist(), cells, strict=True)]
        sent = dict.fromkeys(name for case in cells for name in case)
        return to_cases(
            pl.DataFrame(
                [
                    as_series(name, [case.get(key) for case in cells])
                    for name in names
                    for key in [find(fold(name), sent)]
                ]
            )
        )

    by = view.options.audit_by
    return Log(book, rows["p_accept"].to_numpy(), _draws(book.cases, by), ~rows["erased"].to_numpy(), received)


def of_table(source: Any, options: Mapping[str, Any]) -> Log:
    """Read a table with a row per decision. If it has no estimates, a scorecard is fitted on its sure accepts."""
    names = from_options(groups.LogOptions, options)
    money = from_options(groups.EconomicsOptions, options)
    target = from_options(groups.TargetOptions, options)
    ages = from_options(groups.MaturityOptions, options)
    if options.get("profit") and money.interest is None and not {"gain", "loss"} <= options.keys():
        raise InputError(
            "With --profit, give --gain and --loss in the same unit. They value the cases with no outcome."
        )
    table = read_outcomes(source, options)
    columns = table.found.columns
    count = len(table.frame)
    for notice in table.checked():
        notify("reading", notice)

    def numbers(name: str | None, usual: str) -> Floats:
        name = name or next((each for each in columns if re.sub("[ .-]", "_", fold(each)) == usual), None)
        return numbers_in(usual, columns[find(name, columns)]) if name else np.full(count, np.nan)

    words = texts_in("accept", columns[find(names.accept or "accept", columns)])
    unclear = [fold(word) not in ACCEPT_WORDS for word in words]
    refuse_rows(
        unclear,
        words,
        lambda word, where: f"The decision {word!r}{where} is not one of {listed(ACCEPT_WORDS, 14)}.",
        "accept",
    )
    accept = np.array([ACCEPT_WORDS[fold(word)] for word in words], dtype=bool)
    p_accept = arguments.chances(numbers(names.p_accept, "p_accept"), 1.0 * accept)
    found = outcomes_in(table.frame.filter(accept), target, silence_is_good=bool(ages.good_after))
    status = np.full(count, Status.WITHDRAWN)
    status[accept] = np.where(found.empty | np.isnan(found.labels), Status.PENDING, found.labels)
    at, known_at = (
        days_of(table, options[n]) if options.get(n) else np.full(count, np.nan) for n in ("date", "outcome_date")
    )
    now = float(np.fmax.reduce(np.r_[at, known_at]))
    if ages.good_after:
        status[(status == Status.PENDING) & (at + in_days(ages.good_after) <= now)] = Status.PRESUMED

    cases = typed_cases(table, columns.keys() - {find(str(target.target), columns)})
    payoff = payoff_of(option_values(money), table.found.styles)
    gain, loss = payoff.gain_and_loss(cases)
    real = amounts_in("profit", options.get("profit"), cases, np.arange(count), status <= Status.GOOD)
    real = None if real is None else payoff.realised(cases, status == Status.GOOD, real, known_at - at)
    stated = np.select(
        [status == Status.BAD, (status == Status.GOOD) | (status == Status.PRESUMED)], [-loss, gain], np.nan
    )
    p_good = numbers(names.p_good, "p_good")
    refuse_rows(
        (p_good < 0) | (p_good > 1),
        p_good,
        lambda p, where: f"p_good is {p:g}{where}, which is no probability.",
        "p_good",
    )
    features = cases.select(cases.schema.only(_features(cases.names, names, options)))
    if np.isnan(p_good).any():
        p_good = np.where(np.isnan(p_good), _guessed(features, status, accept & ~(p_accept < 1)), p_good)
    maturity = maturities_in(cases, ages.maturity, money.term, table.found.styles)
    book = LoanBook(
        cases,
        features,
        accept,
        np.zeros(count, dtype=bool),
        status,
        p_good,
        gain,
        loss,
        profit=stated if real is None else np.where(status <= Status.GOOD, real, stated),
        amount=loss,
        at=at,
        known_at=np.where(status <= Status.GOOD, known_at, np.nan),
        now=now,
        maturity=in_days(ages.maturity or ages.good_after) if maturity is None else maturity,
        rule=None,
        by_rule=None,
        barred=np.zeros(count, dtype=bool),
    )
    return Log(book, p_accept, _draws(cases, options.get("audit_by")), np.ones(count, dtype=bool), lambda _: cases)


def _features(columns: Sequence[str], names: groups.LogOptions, options: Mapping[str, Any]) -> list[str]:
    chosen = from_options(groups.FeatureOptions, options)
    roles = (getattr(names, role) or role for role in ("accept", "p_accept", "p_good"))
    hidden = {*map(fold, (*roles, *excluded_columns(options), *chosen.drop, *chosen.ignore, names.audit_by or ""))}
    return [find(name, columns) for name in chosen.features] or [name for name in columns if fold(name) not in hidden]


def _guessed(features: Cases, status: Integers, sure: Flags) -> Floats:
    """Estimate P(good) from the sure accepts alone, so that it does not depend on the audit's draws."""
    rows = np.flatnonzero(sure & ((status <= Status.GOOD) | (status == Status.PRESUMED)))
    good = status[rows] != Status.BAD
    if not (features.names and len(rows)):
        return np.full(len(status), (good.sum() + 1) / (len(good) + 2))
    sample = Sample().plus(features).cases(features.schema)
    some = thinned(rows, 50_000)
    return np.asarray(
        expit(estimate(fitted_on(features[rows[some]], good[some], sample, np.random.default_rng(0)), features))
    )


def _draws(cases: Cases, by: str | None) -> Integers | None:
    return np.unique(list(map(fold, texts_in(by, cases.column(by).tolist()))), return_inverse=True)[1] if by else None
