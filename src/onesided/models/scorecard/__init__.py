"""A Bayesian scorecard, with boosted trees on top and a drift detector for segments that shift."""

from onesided.models.scorecard.model import Scorecard as Scorecard
