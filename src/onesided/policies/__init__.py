"""Policies: a short file for each rule, and in `base` the methods that they share."""

from onesided.engine.decisions import Decisions as Decisions
from onesided.engine.rule import Block as Block, Proposal as Proposal
from onesided.policies.ad_opt import AdOpt as AdOpt
from onesided.policies.base import Policy as Policy, load as load
from onesided.policies.fast_plot import FastPLOT as FastPLOT
from onesided.policies.greedy import EpsilonGreedy as EpsilonGreedy, Greedy as Greedy
from onesided.policies.local_plot import LocalPLOT as LocalPLOT
from onesided.policies.neural_ucb import NeuralUCB as NeuralUCB
from onesided.policies.plot import PLOT as PLOT

BUILT_IN: dict[str, type[Policy]] = {
    policy.name(): policy for policy in (FastPLOT, PLOT, LocalPLOT, Greedy, EpsilonGreedy, NeuralUCB, AdOpt)
}
