"""What is at stake in each case."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.data.formulas import parse
from onesided.options.declare import MAX_MONEY
from onesided.options.groups import PolicyOptions
from onesided.training.status import Status
from onesided.utils.arrays import Flags, Floats, Integers
from onesided.utils.compiled import compiled
from onesided.utils.errors import refuse_rows

_MIN_STAKE = 1e-300


class Fixed(NamedTuple):
    """The parts of a gain and of a loss that stay the same if another amount is lent, such as a cost per loan."""

    gain: float
    loss: float

    def stakes_at(self, share: Floats, gain: Floats, loss: Floats) -> tuple[Floats, Floats]:
        """The gain and the loss of lending this share of each amount."""
        return gain + (share - 1) * (gain - self.gain), loss + (share - 1) * (loss - self.loss)

    def profit_at(self, share: Floats, profit: Floats, good: Flags) -> Floats:
        gain, loss = self.stakes_at(share, profit, -profit)
        return np.where(good, gain, -loss)


def fixed_part(option: float | str | None, schema: Schema) -> float:
    """What a formula gives when all its columns are 0."""
    if not isinstance(option, str):
        return option or 0.0
    zeros = Cases.blank(schema, 1)
    zeros.numbers[:] = 0
    amount = parse(option, schema.names).amounts(zeros).item()
    return float(amount) if np.isfinite(amount) else 0.0


class Payoff(ABC):
    """Gives each case a gain, for if it ends good, and a loss, for if it ends bad.

    Its methods refuse a case whose amounts are empty or out of range. With `strict=False` they impute those instead.
    """

    @property
    @abstractmethod
    def formulas(self) -> tuple[float | str | None, ...]:
        """The options that it evaluates on the cases."""

    @abstractmethod
    def gain_and_loss(self, cases: Cases, *, strict: bool = True) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def fixed(self, schema: Schema) -> Fixed: ...

    def thresholds(self, cases: Cases, *, strict: bool = True) -> Floats:
        """The logit of each case's break-even, which is ln(loss / gain)."""
        return threshold_of(*self.gain_and_loss(cases, strict=strict))

    def realised(self, cases: Cases, good: Flags, profit: Floats, days: Floats) -> Floats:
        """Put reported profits on the scale of the gain and the loss. `days` is each case's age at its outcome."""
        return profit

    def if_still_open(self, cases: Cases, days: Floats) -> tuple[Floats, Floats] | None:
        """The gain and the loss of cases that are still open at these ages; None if they do not depend on age."""
        return None


@dataclass(frozen=True)
class Stated(Payoff):
    """A gain and a loss that the user states."""

    gain: float | str
    loss: float | str

    @property
    def formulas(self) -> tuple[float | str, ...]:
        return self.gain, self.loss

    def gain_and_loss(self, cases: Cases, *, strict: bool = True) -> tuple[Floats, Floats]:
        return amounts_in(cases, "gain", self.gain, strict=strict), amounts_in(cases, "loss", self.loss, strict=strict)

    def fixed(self, schema: Schema) -> Fixed:
        return Fixed(fixed_part(self.gain, schema), fixed_part(self.loss, schema))


class Stakes(NamedTuple):
    """Each case's gain and loss, the logit of its break-even, and the most that it can lose."""

    gain: Floats
    loss: Floats
    threshold: Floats
    exposure: Floats


def stakes_in(cases: Cases, payoff: Payoff, options: PolicyOptions, reserve_factor: float = 1.0) -> Stakes:
    gain, loss = payoff.gain_and_loss(cases)
    exposure = reserve_factor * exposures_in(cases, options, loss)
    return Stakes(gain, loss, threshold_of(gain, loss), exposure)


def exposures_in(cases: Cases, options: PolicyOptions, loss: Floats, *, strict: bool = True) -> Floats:
    """The most that each case is said to be able to lose: its exposure, or else its amount, or else its loss."""
    if options.exposure is not None:
        return amounts_in(cases, "exposure", options.exposure, strict=strict)
    if options.amount is not None:
        return amounts_in(cases, "amount", options.amount, strict=strict)
    return loss.clip(min=0)


def expected_profit(p_good: Floats, gain: Floats, loss: Floats) -> Floats:
    return p_good * gain - (1 - p_good) * loss


def earned(status: Integers, profit: Floats, gain: Floats, loss: Floats) -> Floats:
    """What each accepted case has earned so far. One that is only presumed good has earned nothing."""
    stated = np.where(status == Status.GOOD, gain, -loss)
    if_ended = np.where(np.isnan(profit), stated, profit)
    return np.where(status <= Status.GOOD, if_ended, 0)


def amounts_in(cases: Cases, name: str, option: float | str, *, strict: bool = True) -> Floats:
    """Evaluate the option `name` for each case. An unusable amount is refused if `strict`, and else is the median."""
    if not isinstance(option, str):
        return np.full(len(cases), option, dtype=float)
    amounts = parse(option, cases.names).amounts(cases) if len(cases) else np.empty(0)
    usable = (amounts >= 0) & (amounts < MAX_MONEY)
    if not strict:
        typical = np.median(amounts[usable]) if usable.any() else 1.0
        return np.where(usable, amounts, typical)

    def describe(amount: float, where: str) -> str:
        shown = "empty" if np.isnan(amount) else f"{amount:g}"
        return f"{name} must be an amount of 0 or more and below {MAX_MONEY:g}, but {option!r} is {shown}{where}."

    refuse_rows(~usable, amounts, describe, name)
    return amounts


@compiled
def threshold_of(gain: Floats, loss: Floats) -> Floats:
    """The logit of the break-even, ln(loss / gain), clipped to +-100 so that it is finite if either of them is 0."""
    threshold = np.empty(len(gain))
    for i in range(len(gain)):
        log_ratio = np.log(np.maximum(loss[i], 0.0) + _MIN_STAKE) - np.log(np.maximum(gain[i], 0.0) + _MIN_STAKE)
        threshold[i] = np.minimum(np.maximum(log_ratio, -100.0), 100.0)
    return threshold
