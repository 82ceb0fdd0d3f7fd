"""What each ending of a case earns: as the user states it, or from a loan's terms and the book."""

from onesided.training.payoff.choosing import PAYOFF_OPTIONS, payoff_of
from onesided.training.payoff.learning import are_dated, learned_from
from onesided.training.payoff.loans import Loans
from onesided.training.payoff.stakes import Fixed, Payoff, Stakes, Stated, earned, expected_profit, stakes_in

__all__ = [
    "PAYOFF_OPTIONS",
    "Fixed",
    "Loans",
    "Payoff",
    "Stakes",
    "Stated",
    "are_dated",
    "earned",
    "expected_profit",
    "learned_from",
    "payoff_of",
    "stakes_in",
]
