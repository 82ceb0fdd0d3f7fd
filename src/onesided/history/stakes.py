"""A table's gains and losses, as stated and as realised, and checks that they are plausible."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from onesided.data.cases import Cases
from onesided.data.formulas import parse
from onesided.data.loan_terms import months_in
from onesided.data.units import MONTH
from onesided.history.table import Labelled
from onesided.io.parsing.typed import Style
from onesided.options.declare import MAX_MONEY, option_values
from onesided.options.groups import PolicyOptions
from onesided.training.payoff import Loans, are_dated, learned_from, payoff_of
from onesided.training.status import Status
from onesided.training.timing import Lives, fit_timing
from onesided.utils.arrays import Flags, Floats, Integers
from onesided.utils.errors import refuse_rows, rows_among

_EXTREME_BREAK_EVEN = 0.005
_MAX_RATIO = 3


def amounts_in(name: str, formula: str | float | None, cases: Cases, rows: Integers, needed: Flags) -> Floats | None:
    """Evaluate the formula of the option `name` for each case, and refuse `needed` rows that get no usable amount."""
    if formula is None:
        return None
    amounts = parse(str(formula), cases.names).amounts(cases)
    with rows_among(rows):
        wrong = needed & ~(abs(amounts) < MAX_MONEY)
        refuse_rows(
            wrong, amounts, lambda _, where: f"{name} {formula!r} is empty or beyond {MAX_MONEY:g}{where}.", name
        )
    return amounts


def with_payoff(table: Labelled, features: Cases, options: PolicyOptions, styles: Mapping[str, Style]) -> Labelled:
    """Value a table of loans by how all of them were repaid. Runs are judged by this, and no policy sees it."""
    settings = option_values(options)
    loans = payoff_of(settings, styles)
    if not isinstance(loans, Loans):
        return replace(table, payoff=loans)
    unknown = np.full(len(features), np.nan)
    at, known_at, profit = (unknown if each is None else each for each in (table.date, table.known, table.profit))
    lives = Lives(
        features.without_prior(),
        np.nan_to_num(table.outcome, nan=Status.PENDING).astype(np.int8),
        at,
        known_at,
        heard_until=np.full(len(at), np.fmax.reduce(known_at)),
        maturity=months_in(table.cases, loans.term) * MONTH,
        weight=np.ones(len(at)) if table.weight is None else table.weight,
    )
    timing = fit_timing(lives, float(np.median(loans.thresholds(table.cases))))
    loans = learned_from(loans, table.cases, lives, profit, timing, recovery_is_stated=options.recovery is not None)
    gain, loss = loans.gain_and_loss(table.cases)
    days = lives.delay if are_dated(lives, loans.contracts(table.cases)) else unknown
    worth = None if table.profit is None else loans.realised(table.cases, table.outcome == 1, profit, days)
    return replace(table, gain=gain, loss=loss, worth=worth, payoff=loans)


def stakes_of(table: Labelled) -> dict[str, float | None]:
    """Return the range of break-evens, and the mean gain (if good) and loss (if bad), as stated and as realised."""
    break_even = _break_evens(table)
    good = table.outcome == 1
    bad = table.outcome == 0
    return {
        "lowest_break_even": float(break_even.min()),
        "highest_break_even": float(break_even.max()),
        "stated_gain": float(table.gain[good].mean()),
        "stated_loss": float(table.loss[bad].mean()),
        "realised_gain": None if table.profit is None else float(table.earned[good].mean()),
        "realised_loss": None if table.profit is None else float(-table.earned[bad].mean()),
    }


def notices_of_units(table: Labelled) -> Iterator[str]:
    typical = np.median(_break_evens(table))
    worthwhile = np.mean(table.reference >= _break_evens(table))
    if (typical > 1 - 2 * _EXTREME_BREAK_EVEN and worthwhile < 0.05) or (
        typical < _EXTREME_BREAK_EVEN and worthwhile > 0.95
    ):
        fate = "rejected" if typical > 0.5 else "accepted"
        yield (
            f"The typical break-even is {typical:.2%}, so nearly everyone is {fate}. "
            'Check that gain and loss are in the same units: a rate needs an amount, as in "rate / 100 * amount".'
        )
    stakes = stakes_of(table)
    for name in ("gain", "loss"):
        stated = stakes[f"stated_{name}"]
        realised = stakes[f"realised_{name}"]
        if stated is not None and realised is not None and not stated / _MAX_RATIO <= realised <= stated * _MAX_RATIO:
            yield (
                f"The stated {name} is {stated:,.4g} on average, but by --profit it was {realised:,.4g}. Check the "
                "units, and that --profit is negative for a loss."
            )


def notices_of_exposure(table: Labelled, budget: float | None) -> Iterator[str]:
    exposure = table.loss if table.exposure is None else table.exposure
    if budget is not None and (beyond := (-table.earned / (1 + 1e-9) > exposure).sum()):
        yield (
            f"{beyond:,} cases lost more than their exposure, so later cases reserve more once such losses are known. "
            "For a strict cap, set --amount or --exposure to the most that a case can lose."
        )


def _break_evens(table: Labelled) -> Floats:
    return np.asarray(table.loss / np.maximum(table.gain + table.loss, 1e-300)).clip(0, 1)
