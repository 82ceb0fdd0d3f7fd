"""Policies: a short file for each rule, and in `core` all that they share."""

from onesided.policies.ad_opt import AdOpt
from onesided.policies.core.decisions import Decisions
from onesided.policies.core.policy import Policy, load
from onesided.policies.core.rule import Block, Proposal
from onesided.policies.fast_plot import FastPLOT
from onesided.policies.greedy import EpsilonGreedy, Greedy
from onesided.policies.local_plot import LocalPLOT
from onesided.policies.neural_ucb import NeuralUCB
from onesided.policies.plot import PLOT

BUILT_IN: dict[str, type[Policy]] = {
    policy.name(): policy for policy in (FastPLOT, PLOT, LocalPLOT, Greedy, EpsilonGreedy, NeuralUCB, AdOpt)
}

__all__ = [
    "BUILT_IN",
    "PLOT",
    "AdOpt",
    "Block",
    "Decisions",
    "EpsilonGreedy",
    "FastPLOT",
    "Greedy",
    "LocalPLOT",
    "NeuralUCB",
    "Policy",
    "Proposal",
    "load",
]
