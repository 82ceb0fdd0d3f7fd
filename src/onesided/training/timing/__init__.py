"""A competing-risks survival model of when a case ends, bad or good. docs/method.md has the method."""

from onesided.training.timing.curves import Curves as Curves, Timing as Timing
from onesided.training.timing.fitting import fit_timing as fit_timing
from onesided.training.timing.lives import Lives as Lives
