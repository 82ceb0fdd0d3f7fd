"""The points scorecard: a table of bins and whole points, which a person can add up by hand."""

from onesided.models.scorecard.points.model import PointsScorecard
from onesided.models.scorecard.points.table import BASE

__all__ = ["BASE", "PointsScorecard"]
