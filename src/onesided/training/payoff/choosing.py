"""Which payoff the options ask for."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from onesided.data.units import with_units
from onesided.io.parsing.typed import Style
from onesided.options.declare import option_names
from onesided.options.groups import EconomicsOptions
from onesided.training.payoff.loans import Loans
from onesided.training.payoff.repayment import USUAL_RECOVERY, Repayment
from onesided.training.payoff.stakes import Payoff, Stated
from onesided.utils.errors import InputError, listed

PAYOFF_OPTIONS = tuple(option_names(EconomicsOptions))
_ONLY_FOR_LOANS = ("cost_of_funds", "fee", "cost_per_loan", "recovery")
_usual_repayment = lru_cache(Repayment.usual)


def payoff_of(options: Mapping[str, Any], styles: Mapping[str, Style]) -> Payoff:
    """The payoff before anything is learned of the book. Refuses options that do not go together."""
    if options["interest"] is None:
        misplaced = [name for name in _ONLY_FOR_LOANS if options[name] is not None]
        if misplaced:
            raise InputError(f"{listed(misplaced)} is for instalment loans, and needs amount, interest and term.")
        return Stated(options["gain"], options["loss"])
    missing = [name for name in ("amount", "term") if options[name] is None]
    if missing:
        raise InputError(f"To value a loan by its interest, also give {listed(missing)}.")
    stated = [name for name in ("gain", "loss") if options[name] != 1]
    if stated:
        raise InputError(f"With interest, each loan's gain and loss follow from its terms. Unset {listed(stated)}.")
    units = with_units(options, styles)
    recovery = USUAL_RECOVERY if options["recovery"] is None else options["recovery"]
    return Loans(
        amount=options["amount"],
        interest=units["interest"],
        term=units["term"],
        cost_of_funds=options["cost_of_funds"] or 0.0,
        fee=options["fee"],
        cost_per_loan=options["cost_per_loan"],
        repayment=_usual_repayment(recovery),
    )
