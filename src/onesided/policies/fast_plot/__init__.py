"""The default policy."""

from onesided.policies.fast_plot.policy import FastPLOT as FastPLOT
