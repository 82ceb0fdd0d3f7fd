"""What a backtest, a simulation or a check needs of a policy, and no live caller does."""

from collections.abc import Mapping

from onesided.engine.events import SampleWeighted, StylesNoted
from onesided.io.parsing.typed import Style
from onesided.policies.base import Policy, planner_of
from onesided.utils.arrays import Floats


def allow_young_history(policy: Policy) -> None:
    """Let `fit` take a history that is too young to tell its level of risk, as a replay of the past must."""
    planner_of(policy).guessing = True


def stop_learning(policy: Policy) -> None:
    """Let the policy go on with the model that it has."""
    planner_of(policy).deferring = True


def reseed(policy: Policy, seed: int) -> None:
    """Give a policy other random draws, and leave all that it has learned."""
    planner_of(policy).seed = seed


def weigh_latest_accepts(policy: Policy, weights: Floats) -> None:
    """Say how many cases each of the latest accepts stands for. Live cases are no sample, so `decide` cannot."""
    planner_of(policy).state.apply(SampleWeighted(weights))


def note_styles(policy: Policy, styles: Mapping[str, Style]) -> None:
    """Tell a policy that was fitted on a typed table how the table's file wrote its numbers and dates."""
    planner_of(policy).state.apply(StylesNoted(dict(styles)))
