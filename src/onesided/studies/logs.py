"""A file of past decisions as a `Book`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onesided.data.cases import Cases
from onesided.data.excluded_columns import excluded_columns
from onesided.data.maturities import maturities_in
from onesided.data.sample import Sample
from onesided.data.targets import outcomes_in
from onesided.desk.feeds.applications import ACCEPT_WORDS
from onesided.engine import arguments
from onesided.history.reading import days_of, read_outcomes, typed_cases
from onesided.history.stakes import amounts_in
from onesided.io.parsing.columns import numbers_in, texts_in
from onesided.io.parsing.labels import find, fold
from onesided.metrics.audit import draws_by
from onesided.metrics.book import Book
from onesided.metrics.realised import Realised
from onesided.models.protocols import estimate
from onesided.models.scorecard.boosted.offline import fitted_on
from onesided.options import groups
from onesided.options.declare import from_options, option_values
from onesided.options.times import in_days
from onesided.training.payoff import payoff_of
from onesided.training.status import Status, has_ended
from onesided.utils.arrays import Flags, Floats, Integers, expit, thinned
from onesided.utils.errors import InputError, listed, notify, refuse_rows


def of_table(source: Any, options: Mapping[str, Any]) -> Book:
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
    stated = np.select([status == Status.BAD, has_ended(status)], [-loss, gain], np.nan)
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
    return Book.of(
        cases,
        features,
        accept=accept,
        status=status,
        p_good=p_good,
        gain=gain,
        loss=loss,
        profit=stated if real is None else np.where(status <= Status.GOOD, real, stated),
        at=at,
        known_at=np.where(status <= Status.GOOD, known_at, np.nan),
        now=now,
        maturity=in_days(ages.maturity or ages.good_after) if maturity is None else maturity,
        explored=accept & (p_accept < 1),
        p_accept=p_accept,
        draw=draws_by(cases, options.get("audit_by")),
        payoff=payoff,
        realised=None if real is None else Realised.of(status, at, known_at, gain, loss, real),
    )


def _features(columns: Sequence[str], names: groups.LogOptions, options: Mapping[str, Any]) -> list[str]:
    chosen = from_options(groups.FeatureOptions, options)
    roles = (getattr(names, role) or role for role in ("accept", "p_accept", "p_good"))
    hidden = {*map(fold, (*roles, *excluded_columns(options), *chosen.drop, *chosen.ignore, names.audit_by or ""))}
    return [find(name, columns) for name in chosen.features] or [name for name in columns if fold(name) not in hidden]


def _guessed(features: Cases, status: Integers, sure: Flags) -> Floats:
    """Estimate P(good) from the sure accepts alone, so that it does not depend on the audit's draws."""
    rows = np.flatnonzero(sure & has_ended(status))
    good = status[rows] != Status.BAD
    if not (features.names and len(rows)):
        return np.full(len(status), (good.sum() + 1) / (len(good) + 2))
    sample = Sample().plus(features).cases(features.schema)
    sampled = thinned(rows, 50_000)
    return np.asarray(
        expit(estimate(fitted_on(features[rows[sampled]], good[sampled], sample, np.random.default_rng(0)), features))
    )
