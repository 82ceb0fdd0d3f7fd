"""What is at stake in each case."""

from typing import NamedTuple

import numpy as np

from onesided.data.cases import Cases
from onesided.data.formulas import parse
from onesided.options.declare import MAX_MONEY
from onesided.options.groups import PolicyOptions
from onesided.training.status import Status
from onesided.utils.arrays import Floats, Integers
from onesided.utils.compiled import compiled
from onesided.utils.errors import refuse_rows

_MIN_STAKE = 1e-300


class Economics(NamedTuple):
    """The options that say what is at stake."""

    gain: float | str
    loss: float | str
    exposure: float | str | None


class Stakes(NamedTuple):
    """Each case's gain and loss, the logit of its break-even, and the most that it can lose."""

    gain: Floats
    loss: Floats
    threshold: Floats
    exposure: Floats


def stakes_in(cases: Cases, options: Economics | PolicyOptions) -> Stakes:
    """Evaluate the options `gain`, `loss` and `exposure` for each case."""
    gain, loss = _amounts("gain", options.gain, cases), _amounts("loss", options.loss, cases)
    exposure = loss if options.exposure is None else _amounts("exposure", options.exposure, cases)
    return Stakes(gain, loss, _threshold(gain, loss), exposure)


def thresholds_in(cases: Cases, options: Economics | PolicyOptions) -> Floats:
    """The logit of each case's break-even, which is ln(loss / gain)."""
    return _threshold(_amounts("gain", options.gain, cases), _amounts("loss", options.loss, cases))


def earned(status: Integers, profit: Floats, gain: Floats, loss: Floats) -> Floats:
    """What each accepted case has earned so far. One that is only presumed good has earned nothing."""
    stated = np.where(status == Status.GOOD, gain, -loss)
    return np.where(status <= Status.GOOD, np.where(np.isnan(profit), stated, profit), 0)


def _amounts(name: str, amount: float | str, cases: Cases) -> Floats:
    if not isinstance(amount, str):
        return np.full(len(cases), amount, dtype=float)
    amounts = parse(amount, cases.names).amounts(cases) if len(cases) else np.empty(0)

    def describe(found: float, where: str) -> str:
        shown = "empty" if np.isnan(found) else f"{found:g}"
        return f"{name} must be an amount of 0 or more and below {MAX_MONEY:g}, but {amount!r} is {shown}{where}."

    refuse_rows(~((amounts >= 0) & (amounts < MAX_MONEY)), amounts, describe, name)
    return amounts


@compiled
def _threshold(gain: Floats, loss: Floats) -> Floats:
    """The result is bounded, so that a gain or a loss of 0 still gives a finite logit."""
    ratio = np.log(loss + _MIN_STAKE) - np.log(gain + _MIN_STAKE)
    bounded: Floats = np.minimum(np.maximum(ratio, -100), 100)
    return bounded


def amounts_or_typical(cases: Cases, options: Economics | PolicyOptions) -> tuple[Floats, Floats]:
    """Return each case's gain and loss. A missing amount is taken to be typical."""
    amounts = []
    for amount in (options.gain, options.loss):
        cells = parse(amount, cases.names).amounts(cases) if isinstance(amount, str) else np.full(len(cases), amount)
        usable = (cells >= 0) & (cells < MAX_MONEY)
        amounts.append(
            cells if usable.all() else np.where(usable, cells, np.median(cells[usable]) if usable.any() else 1.0)
        )
    return amounts[0], amounts[1]


def stakes_or_typical(cases: Cases, options: Economics | PolicyOptions) -> tuple[Floats, Floats]:
    """Return each case's gain plus loss, and the logit of its break-even, by `amounts_or_typical`."""
    gain, loss = amounts_or_typical(cases, options)
    return gain + loss, _threshold(gain, loss)
