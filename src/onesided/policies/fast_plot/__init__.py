"""The default policy."""

from onesided.policies.fast_plot.policy import FastPLOT

__all__ = ["FastPLOT"]
