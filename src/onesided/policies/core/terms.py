"""A policy's options, applied to cases: what is at stake in each, and which guards hold."""

from datetime import timedelta

import numpy as np

from onesided._base.arrays import Flags, Floats, Integers
from onesided._base.compiled import compiled
from onesided._base.errors import InputError, notify
from onesided.options.declare import MOST_MONEY
from onesided.options.groups import PolicyOptions
from onesided.policies.core.selection import Selection
from onesided.policies.guards.budget import Purse
from onesided.policies.guards.overruling import Overruling, customer_draws
from onesided.policies.guards.rules import Rules
from onesided.tables.cases import Cases
from onesided.tables.columns import texts_in
from onesided.tables.formulas import parse

_LEAST_STAKE = 1e-300


@compiled
def _threshold(gain: Floats, loss: Floats) -> Floats:
    """Bounded, so that a gain or a loss of 0 still gives a finite logit."""
    ratio = np.log(loss + _LEAST_STAKE) - np.log(gain + _LEAST_STAKE)
    bounded: Floats = np.minimum(np.maximum(ratio, -100), 100)
    return bounded


def _days(span: timedelta | None) -> float:
    return span / timedelta(days=1) if span else 0.0


def _check_together(options: PolicyOptions) -> None:
    if options.maturity and options.good_after and options.maturity > options.good_after:
        raise InputError("maturity must not be longer than good_after, at which a silent case counts as good.")
    if options.keep_incumbent and not options.incumbent:
        raise InputError("keep_incumbent needs incumbent, today's rule.")
    if options.budget_period and options.budget is None:
        raise InputError("budget_period needs a budget.")


class Terms:
    """Times are in days, and 0 if not set. It remembers nothing that could change a decision."""

    def __init__(self, options: PolicyOptions) -> None:
        self.options, self.columns = options, Selection(options)
        self.good_after, self.budget_period = _days(options.good_after), _days(options.budget_period)
        self.maturity = _days(options.maturity) or self.good_after
        self.rules = Rules(options.must_reject, options.must_accept)
        self._incumbent = parse(options.incumbent) if options.incumbent else None
        self._guarded = (
            bool(self.rules.formulas or options.budget is not None or options.explore_floor or options.audit_rate)
            or options.keep_incumbent
        )
        self._told: set[str] = set()
        _check_together(options)

    def overruling(self, cases: Cases, incumbent: Flags | None, exposure: Floats, seed: int) -> Overruling | None:
        """The guards for these cases; None if there are none."""
        if not self._guarded:
            return None
        by = self.options.audit_by
        draws = customer_draws(texts_in(by, cases.column(by).tolist()), seed) if by else None
        return Overruling(self.options, self.rules.ruling(cases), incumbent, exposure, draws)

    def left(self, purse: Purse) -> float:
        return np.inf if self.options.budget is None else purse.left(self.options.budget)

    def exposures(self, cases: Cases, loss: Floats, rows: Integers | None = None) -> Floats:
        return loss if self.options.exposure is None else self._amount("exposure", cases, rows)

    def stakes(self, cases: Cases, rows: Integers | None = None) -> tuple[Floats, Floats, Floats]:
        """Each case's gain, its loss, and the logit of its break-even, which is ln(loss / gain).

        `rows` are the cases' places in their table, for messages, if they are not all of it.
        """
        gain, loss = (self._amount(name, cases, rows) for name in ("gain", "loss"))
        return gain, loss, _threshold(gain, loss)

    def incumbent_accepts(self, cases: Cases) -> Flags | None:
        """What today's rule accepts, if there is one. A case that it leaves undecided is not accepted."""
        return self._incumbent.holds(cases) == 1 if self._incumbent else None

    def notify_once(self, topic: str, message: str) -> None:
        if topic not in self._told:
            notify(message)
            self._told.add(topic)

    def _amount(self, name: str, cases: Cases, rows: Integers | None) -> Floats:
        amount = getattr(self.options, name)
        if not isinstance(amount, str):
            return np.full(len(cases), amount, dtype=float)
        amounts = parse(amount, cases.names).amounts(cases) if len(cases) else np.empty(0)
        if (wrong := ~((amounts >= 0) & (amounts < MOST_MONEY))).any():
            found, row = amounts[wrong][0], wrong.argmax() if rows is None else rows[wrong][0]
            raise InputError(
                f"{name} must be an amount of 0 or more and below {MOST_MONEY:g}, but {amount!r} is "
                f"{'empty' if np.isnan(found) else format(found, 'g')} in row {row + 1}."
            )
        return amounts
