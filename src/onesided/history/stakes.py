"""A table's gains and losses, as stated and as realised, and checks that they are plausible."""

from collections.abc import Iterator

import numpy as np

from onesided.data.cases import Cases
from onesided.data.formulas import parse
from onesided.history.table import Labelled
from onesided.options.declare import MAX_MONEY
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


def stakes_of(table: Labelled) -> dict[str, float | None]:
    """Return the range of break-evens, and the mean gain (if good) and loss (if bad), as stated and as realised."""
    break_even, good, bad = _break_evens(table), table.outcome == 1, table.outcome == 0
    return {
        "lowest_break_even": float(break_even.min()),
        "highest_break_even": float(break_even.max()),
        "stated_gain": float(table.gain[good].mean()),
        "stated_loss": float(table.loss[bad].mean()),
        "realised_gain": None if table.profit is None else float(table.profit[good].mean()),
        "realised_loss": None if table.profit is None else float(-table.profit[bad].mean()),
    }


def notices_of_units(table: Labelled) -> Iterator[str]:
    typical, worthwhile = np.median(_break_evens(table)), np.mean(table.reference >= _break_evens(table))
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
        stated, realised = stakes[f"stated_{name}"], stakes[f"realised_{name}"]
        if stated is not None and realised is not None and not stated / _MAX_RATIO <= realised <= stated * _MAX_RATIO:
            yield (
                f"The stated {name} is {stated:,.4g} on average, but by --profit it was {realised:,.4g}. Check the "
                "units, and that --profit is negative for a loss."
            )


def notices_of_exposure(table: Labelled, budget: float | None) -> Iterator[str]:
    exposure = table.loss if table.exposure is None else table.exposure
    if budget is not None and (beyond := (-table.earned / (1 + 1e-9) > exposure).sum()):
        yield (
            f"{beyond:,} cases lost more than their exposure, so the budget is no strict cap, and may be overdrawn. "
            "Set --exposure to the most that a case can lose, such as the amount lent."
        )


def _break_evens(table: Labelled) -> Floats:
    return np.asarray(table.loss / np.maximum(table.gain + table.loss, 1e-300))
